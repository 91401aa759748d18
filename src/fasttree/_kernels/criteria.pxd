# The criteria, as functions of a side's sums: (rows, weight, one or two sums a channel).
#
# gain = summary.base + score(left) + score(right). Each side is summed by itself, never found by
# subtraction, so a side that weighs 1e-200 of the node is scored as accurately as any other.

from libc.math cimport INFINITY, M_LOG2E, fabs, log, log1p, log2
from libc.stdint cimport int32_t

from .problem cimport ABSOLUTE_ERROR, ENTROPY, GINI, POISSON, Criterion, Node, Problem
from .worker cimport Worker, intp

cdef enum:
    ROWS, WEIGHT, CHANNELS  # where a side's sums are

# Hot loops are inlined once for each shape, so that the commonest sums can stay in registers.
cdef enum Shape:
    ANY_SHAPE, ONE_SQUARED_ERROR, ONE_POISSON, TWO_CLASSES, NO_CHANNELS

cdef enum:
    FIXED_WIDTH = 4  # room for the sums of any particular shape


cdef struct Ranked:  # a row in order of its target, for absolute error
    double deviation, weight
    int32_t links[2]  # to the ranks above and below


cdef struct Mass:  # of some ranked rows
    double weight
    double moment  # the sum of weight * |deviation|


cdef struct Summary:
    # A node's targets in units of its own, so that nothing overflows, vanishes or cancels.
    const Problem* problem
    const Node* node
    Criterion criterion
    Shape shape
    intp n_rows, n_outputs, stride, width  # `width` counts a side's sums
    const int32_t* labels
    const double* values
    const double* weights
    double weight_scale, scale  # powers of two, for weights and for deviations
    double* totals
    double cost  # weight * impurity, summed over outputs
    double bulk_cost  # the same without the size of outliers, where gains do not feel it
    double base
    double n_effective, chance_gain, chance_gain_of_classes  # unset while the first is 0
    double squares, most_squares  # the weighted squared deviations of all outputs, and of any one
    bint is_pure
    # Regression. An output's value is centre + residual.
    double* centre
    double* residual
    # Classification. Only the classes present get a slot among the sums.
    int32_t* slot_of_class
    int32_t* class_of_slot
    intp* first_slot
    # Absolute error: for each output n_rows ranks from 1, and n_rows + 2 ranked rows.
    int32_t* ranks
    Ranked* ranked
    intp* n_lower  # for each output, the rank of the median
    double reach  # deviations beyond it are outliers
    Mass* trees


cdef int summarize(
    Worker* worker, const Problem* problem, const Node* node, Summary* summary
) except -1 nogil
cdef double sum_squares(const Summary* summary, intp output) noexcept nogil


cdef inline double tolerance(const Summary* summary, double gain) noexcept nogil:
    """Gains that differ by no more than this are tied."""
    return 2e-11 * gain + 1e-13 * summary.bulk_cost


cdef inline double median_weight(double weight, int lean) noexcept nogil:
    """The weight at or before the lowest median (`lean` -1), or the highest (1).

    They differ by what rounding can do to a sum of weights, so that an exact half is found.
    """
    return weight * (0.5 + lean * 1e-13)


cdef inline Ranked* ranked_rows(const Summary* summary, intp output) noexcept nogil:
    """The rows by rank, from 1, with a stop at either end."""
    return summary.ranked + output * (summary.n_rows + 2)


cdef inline double weight_of(const Summary* summary, intp row) noexcept nogil:
    return summary.weights[row] * summary.weight_scale if summary.weights else 1.0


cdef inline double deviation_from(const Summary* summary, intp output, double value) noexcept nogil:
    return (value - summary.centre[output] - summary.residual[output]) * summary.scale


cdef inline double deviation_of(const Summary* summary, intp output, intp row) noexcept nogil:
    return deviation_from(summary, output, summary.values[output * summary.stride + row])


cdef inline double mean_of(const Summary* summary, intp output) noexcept nogil:
    return (summary.centre[output] + summary.residual[output]) * summary.scale


cdef inline double is_second_class(const Summary* summary, intp row) noexcept nogil:
    return summary.slot_of_class[summary.labels[row]] - CHANNELS  # a comparison would branch


cdef inline intp width_of(const Summary* summary, Shape shape) noexcept nogil:
    if shape == ANY_SHAPE:
        return summary.width
    return CHANNELS + (0 if shape == NO_CHANNELS else 1 if shape == ONE_SQUARED_ERROR else 2)


cdef inline intp outputs_of(const Summary* summary, Shape shape) noexcept nogil:
    return summary.n_outputs if shape == ANY_SHAPE else shape != NO_CHANNELS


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
    elif shape == ANY_SHAPE and summary.criterion == ABSOLUTE_ERROR:
        for output in range(n_outputs):
            sums[CHANNELS + output] += weight * sign_of(deviation_of(summary, output, row))
    else:
        for output in range(n_outputs):
            sums[CHANNELS + output] += weight * deviation_of(summary, output, row)
            if is_poisson(summary, shape):  # the plain sum too: it is exact when it is zero
                sums[CHANNELS + n_outputs + output] += weight * (
                    summary.values[output * summary.stride + row] * summary.scale
                )


cdef inline double sign_of(double deviation) noexcept nogil:
    return (deviation > 0) - (deviation < 0)


cdef inline bint is_poisson(const Summary* summary, Shape shape) noexcept nogil:
    return shape == ONE_POISSON or (shape == ANY_SHAPE and summary.criterion == POISSON)


cdef inline void add_sums(intp width, const double* more, double* sums) noexcept nogil:
    cdef intp i
    for i in range(width):
        sums[i] += more[i]


cdef inline double poisson_deviance(double actual, double excess, double mean) noexcept nogil:
    """a log(a / b) - a + b, given a - b as `excess`, which keeps its digits when a is near b."""
    cdef double t = excess / mean
    if fabs(t) < 0.03:
        return excess * t * (
            1.0 / 2 - t * (1.0 / 6 - t * (1.0 / 12 - t * (1.0 / 20 - t * (
                1.0 / 30 - t * (1.0 / 42 - t * (1.0 / 56 - t / 72))))))
        )
    actual /= mean
    return (actual * mean * log(actual) if actual > 0 else 0) - excess


cdef inline double gini_cost(const double* counts, intp n, double weight) noexcept nogil:
    cdef double pairs = 0, seen = counts[0], share = 2 / weight
    cdef intp i
    for i in range(1, n):
        pairs += counts[i] * share * seen
        seen += counts[i]
    return pairs


cdef inline double entropy_cost(const double* counts, intp n, double weight) noexcept nogil:
    cdef double cost = 0, majority = 0, others = 0
    cdef intp i
    for i in range(n):
        if counts[i] > 0.75 * weight:
            majority = counts[i]
        elif counts[i] > 1e-307 * weight:
            others += counts[i]
            cost += counts[i] * log2(weight / counts[i])
    if majority > 0 and others > 0:
        cost += majority * log1p(others / majority) * M_LOG2E
    return cost


cdef inline double class_score(
    const Summary* summary, const double* counts, intp n, double weight
) noexcept nogil:
    if summary.criterion == GINI:
        return -gini_cost(counts, n, weight)
    return -entropy_cost(counts, n, weight)


cdef inline double score(const Summary* summary, const double* sums, Shape shape) noexcept nogil:
    """A side's part of the gain; -inf if it is not allowed.

    Absolute error has `medians` for that. Its score here is the squared error's for the signs of
    the deviations, which says how near a side is to having a median of its own.
    """
    cdef double weight = sums[WEIGHT], total = 0, excess, actual
    cdef intp output, first, n_outputs = outputs_of(summary, shape)
    if not weight > 1e-307:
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
        elif summary.labels:
            first = summary.first_slot[output]
            total += class_score(
                summary, sums + first, summary.first_slot[output + 1] - first, weight
            )
    return total


cdef inline bint can_screen(const Summary* summary) noexcept nogil:
    """Whether float32 has the range to bound this node's gains."""
    cdef intp output
    if summary.criterion == POISSON:
        for output in range(summary.n_outputs):
            if not 1e-15 < mean_of(summary, output) < 1e15:
                return False
    return summary.problem.screens and summary.cost > 1e-15 * summary.totals[WEIGHT]


cdef inline bint is_deviance(const Summary* summary) noexcept nogil:
    return summary.criterion == ENTROPY or summary.criterion == POISSON


cdef inline intp count_channels(const Summary* summary) noexcept nogil:
    """How many terms a screen adds up. Of two classes, Gini needs one: their terms are equal."""
    if summary.values:
        return summary.n_outputs
    if summary.criterion == GINI and summary.shape == TWO_CLASSES:
        return 1
    return summary.width - CHANNELS


cdef inline double screen_unit(const Summary* summary) noexcept nogil:
    """Turns a screen's sum of terms into a gain, with room for its rounding."""
    cdef intp n_channels = count_channels(summary)
    cdef double unit = 1 + 2e-5 + 2e-7 * n_channels
    if summary.criterion == ENTROPY:
        return unit * M_LOG2E
    return 2 * unit if summary.criterion == GINI and n_channels == 1 else unit
