# The criteria, as functions of one side's sums: its rows, its weight, and then its channels.
#
#     classes        the weight of each class that is in the node
#     squared error  each output's weighted deviations
#     Poisson        those, and then each output's weighted targets, whose sum is exact when zero
#     quantile       each output's weighted signs of the deviations: see `ranking.pxi`
#
# Each side is summed by itself, never found by subtraction, so a side that weighs 1e-200 of the
# node is scored as accurately as any other.

from libc.math cimport INFINITY, M_LOG2E, fabs, log, log1p, log2

from fasttree._kernels.runtime.worker cimport intp

cdef enum:
    ROWS, WEIGHT, CHANNELS  # where a side's sums are

# Hot loops are inlined once for each shape, so that the commonest sums can stay in registers.
cdef enum Shape:
    ANY_SHAPE, ONE_SQUARED_ERROR, ONE_POISSON, TWO_CLASSES, NO_CHANNELS

cdef enum:
    FIXED_WIDTH = 4  # room for the sums of any particular shape

cdef const double LEAST_DIVISOR = 1e-307  # whose inverse is still finite
# Under this, eight terms of the deviance's series are right to 1e-14 of it. Above it, the direct
# formula is right to 2e-13.
cdef const double SERIES_UP_TO = 0.03
cdef const double MAJORITY_FROM = 0.75  # a share whose logarithm would lose digits to rounding


cdef inline intp width_of(const Summary* summary, Shape shape) noexcept nogil:
    if shape == ANY_SHAPE:
        return summary.width
    return CHANNELS + (0 if shape == NO_CHANNELS else 1 if shape == ONE_SQUARED_ERROR else 2)


cdef inline intp outputs_of(const Summary* summary, Shape shape) noexcept nogil:
    return summary.n_outputs if shape == ANY_SHAPE else shape != NO_CHANNELS


cdef inline bint is_poisson(const Summary* summary, Shape shape) noexcept nogil:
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
            if is_poisson(summary, shape):
                sums[CHANNELS + n_outputs + output] += weight * (
                    summary.values[output * summary.stride + row] * summary.scale
                )


cdef inline void add_sums(intp width, const double* more, double* sums) noexcept nogil:
    cdef intp i
    for i in range(width):
        sums[i] += more[i]


cdef inline double poisson_deviance(double actual, double excess, double mean) noexcept nogil:
    """a log(a / b) - a + b, given a - b as `excess`, which keeps its digits when a is near b."""
    cdef double t = excess / mean
    if fabs(t) < SERIES_UP_TO:
        return excess * t * (
            1.0 / 2 - t * (1.0 / 6 - t * (1.0 / 12 - t * (1.0 / 20 - t * (
                1.0 / 30 - t * (1.0 / 42 - t * (1.0 / 56 - t / 72))))))
        )
    actual /= mean
    return (actual * mean * log(actual) if actual > 0 else 0) - excess


cdef inline double gini_cost(const double* counts, intp n, double weight) noexcept nogil:
    """As a sum over pairs of classes, in which nothing cancels."""
    cdef double pairs = 0, seen = counts[0], share = 2 / weight
    cdef intp i
    for i in range(1, n):
        pairs += counts[i] * share * seen
        seen += counts[i]
    return pairs


cdef inline double entropy_cost(const double* counts, intp n, double weight) noexcept nogil:
    """In bits. A majority's term comes from the others' weight, which keeps its digits."""
    cdef double cost = 0, majority = 0, others = 0
    cdef intp i
    for i in range(n):
        if counts[i] > MAJORITY_FROM * weight:
            majority = counts[i]
        elif counts[i] > LEAST_DIVISOR * weight:
            others += counts[i]
            cost += counts[i] * log2(weight / counts[i])
    if majority > 0 and others > 0:
        cost += majority * log1p(others / majority) * M_LOG2E
    return cost


cdef inline double class_score(
    const Summary* summary, const double* counts, intp n, double weight
) noexcept nogil:
    if summary.criterion.is_deviance:
        return -entropy_cost(counts, n, weight)
    return -gini_cost(counts, n, weight)


cdef inline double score(const Summary* summary, const double* sums, Shape shape) noexcept nogil:
    """A side's part of the gain; -inf if it is not allowed.

    A quantile loss has `quantiles.pxi` for that. Its score here is the squared error's for the
    signs of the deviations, which says how near a side is to having a quantile of its own.
    """
    cdef double weight = sums[WEIGHT], total = 0, excess, actual
    cdef intp output, first, n_outputs = outputs_of(summary, shape)
    if not weight > LEAST_DIVISOR:
        return 0
    if shape == TWO_CLASSES:
        return class_score(summary, sums + CHANNELS, 2, weight)
    cdef double inverse = 1 / weight
    for output in range(n_outputs):
        if is_poisson(summary, shape):
            excess, actual = sums[CHANNELS + output], sums[CHANNELS + n_outputs + output]
            if not actual > 0:
                return -INFINITY
            total += weight * poisson_deviance(
                actual * inverse, excess * inverse, mean_of(summary, output)
            )
        elif shape == ONE_SQUARED_ERROR or summary.values != NULL:
            excess = sums[CHANNELS + output]
            total += excess * (excess * inverse)
        else:
            first = summary.first_slot[output]
            total += class_score(
                summary, sums + first, summary.first_slot[output + 1] - first, weight
            )
    return total
