# One side of a cut: its sums, and its score. The sums are its rows, its weight, and its channels.
#
#     classes         the weight of each class that is in the node
#     real outputs    each one's weighted deviations
#     positive sides  those, and then each one's weighted targets, whose sum is exact when zero
#     a quantile      each output's weighted signs of the deviations: see `ranking.pxi`
#
# Each side is summed by itself, never found by subtraction, so a side that weighs 1e-200 of the
# node is scored as accurately as any other.
#
# From criteria/losses.pxi: LEAST_DIVISOR, Loss, POISSON, QUANTILE, SQUARED_ERROR, class_cost,
#     divergence
# From criteria/ranking.pxi: slope_at
# From criteria/summary.pxi: Summary, deviation_of, is_second_class, mean_of, weight_of

from libc.math cimport INFINITY

from fasttree._kernels.runtime.worker cimport intp

cdef enum:
    ROWS, WEIGHT, CHANNELS  # where a side's sums are

# Hot loops are inlined once for each shape, so that the commonest sums can stay in registers.
cdef enum Shape:
    ANY_SHAPE, ONE_SQUARED_ERROR, ONE_POISSON, TWO_CLASSES, NO_CHANNELS

cdef enum:
    FIXED_WIDTH = 4  # room for the sums of any particular shape


cdef inline intp width_of(const Summary* summary, Shape shape) noexcept nogil:
    if shape == ANY_SHAPE:
        return summary.width
    return CHANNELS + (0 if shape == NO_CHANNELS else 1 if shape == ONE_SQUARED_ERROR else 2)


cdef inline intp outputs_of(const Summary* summary, Shape shape) noexcept nogil:
    return summary.n_outputs if shape == ANY_SHAPE else shape != NO_CHANNELS


cdef inline Shape shape_of(const Summary* summary) noexcept nogil:
    if summary.n_outputs > 1:
        return ANY_SHAPE
    if summary.labels:
        return TWO_CLASSES if summary.width == CHANNELS + 2 else ANY_SHAPE
    if summary.criterion.loss == SQUARED_ERROR:
        return ONE_SQUARED_ERROR
    return ONE_POISSON if summary.criterion.loss == POISSON else ANY_SHAPE


cdef inline bint has_plain_sums(const Summary* summary, Shape shape) noexcept nogil:
    """Whether the sums of the targets follow those of the deviations."""
    return shape == ONE_POISSON or (shape == ANY_SHAPE and summary.criterion.needs_positive_sides)


cdef inline void add_row(
    const Summary* summary, intp row, double* sums, Shape shape
) noexcept nogil:
    cdef double weight = weight_of(summary, row), second
    cdef intp output, n_outputs = outputs_of(summary, shape)
    sums[ROWS] += 1
    sums[WEIGHT] += weight
    if shape == TWO_CLASSES:
        second = weight * is_second_class(summary, row)
        sums[CHANNELS] += weight - second
        sums[CHANNELS + 1] += second
    elif shape == ANY_SHAPE and summary.labels != NULL:
        for output in range(n_outputs):
            sums[summary.slot_of_class[summary.labels[output * summary.stride + row]]] += weight
    elif shape == ANY_SHAPE and summary.criterion.needs_ranks:
        for output in range(n_outputs):
            sums[CHANNELS + output] += weight * slope_at(
                summary, deviation_of(summary, output, row)
            )
    else:
        for output in range(n_outputs):
            sums[CHANNELS + output] += weight * deviation_of(summary, output, row)
            if has_plain_sums(summary, shape):
                sums[CHANNELS + n_outputs + output] += weight * (
                    summary.values[output * summary.stride + row] * summary.scale
                )


cdef inline void add_sums(intp width, const double* more, double* sums) noexcept nogil:
    cdef intp i
    for i in range(width):
        sums[i] += more[i]


cdef inline double score(const Summary* summary, const double* sums, Shape shape) noexcept nogil:
    """A side's part of the gain; -inf if it is not allowed.

    A quantile loss has `quantiles.pxi` for that. Its score here is the squared error's for the
    signs of the deviations, which says how near a side is to having a quantile of its own.
    """
    cdef double weight = sums[WEIGHT], total = 0, excess, actual, mean
    cdef intp output, first, n_outputs = outputs_of(summary, shape)
    cdef Loss loss = POISSON if shape == ONE_POISSON else summary.criterion.loss
    if not weight > LEAST_DIVISOR:
        return 0
    if shape == TWO_CLASSES:
        return -class_cost(loss, sums + CHANNELS, 2, weight)
    cdef double inverse = 1 / weight
    for output in range(n_outputs):
        if shape == ANY_SHAPE and summary.labels:
            first = summary.first_slot[output]
            total -= class_cost(loss, sums + first, summary.first_slot[output + 1] - first, weight)
            continue
        excess = sums[CHANNELS + output]
        if shape == ONE_SQUARED_ERROR or loss == SQUARED_ERROR or loss == QUANTILE:
            total += excess * (excess * inverse)
            continue
        mean = mean_of(summary, output)
        actual = mean * weight + excess
        if has_plain_sums(summary, shape):
            actual = sums[CHANNELS + n_outputs + output]
            if not actual > 0:
                return -INFINITY
        total += weight * divergence(loss, actual * inverse, excess * inverse, mean)
    return total
