# A node's summary: its value, its cost, and the units in which its cuts are scored.
#
# From criteria/losses.pxi: Criterion, SQUARED_ERROR, divergence
# From criteria/sides.pxi: ANY_SHAPE, CHANNELS, ROWS, Shape, WEIGHT, score, shape_of
# From criteria/ranking.pxi: Ranking, rank_targets
# From criteria/chance.pxi: Chance

from libc.math cimport fabs
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from fasttree._kernels.runtime.scratch cimport take_doubles, take_int32s, take_intps
from fasttree._kernels.runtime.worker cimport Worker, intp, note_work

cdef enum:
    SMALL_COUNTS = 16  # whole targets below it are grouped, and their divergence is found once
    HEAVY_FROM = 1024  # a row with one in this many of the largest weight counts as heavy
    EXPONENT_SHIFT = 52  # of a double's bits
    EXPONENT_BIAS = 1023

# Gains are tied if they differ by less than the sum of these shares: of the gain, for the rounding
# of its own terms, and of the node's cost, for what cancels in them. Both cover the random rounding
# of a million additions. Weights that repeat a few fractions round in step, and can outgrow them.
cdef const double TIED_SHARE_OF_GAIN = 2e-11
cdef const double TIED_SHARE_OF_COST = 1e-13


cdef struct Summary:
    # A node's targets in units of its own, so that nothing overflows, vanishes or cancels.
    const Problem* problem
    const Node* node
    Criterion criterion
    Shape shape
    intp n_rows, n_outputs
    intp stride  # between outputs, in `labels` or `values`
    intp width  # how many sums a side has
    const int32_t* labels
    const double* values
    const double* weights
    double weight_scale, scale  # powers of two, for weights and for deviations
    double least_weight  # no row weighs less, in those units
    double* totals  # the sums of all rows
    double cost  # weight * impurity, summed over outputs
    double bulk_cost  # the cost, with outliers clipped if their size cannot change a gain
    double base  # gain = base + score(left) + score(right)
    double squares, most_squares  # weighted squared deviations: over all outputs, and the largest
    double* squares_by_output  # not kept under squared error, nor for a quantile
    bint is_pure
    uint64_t constant  # the node's constant features, and any more that its search has found
    # Regression. An output's value is centre + residual.
    double* centre
    double* residual
    # Classification. Only the classes present get a slot among the sums.
    int32_t* slot_of_class
    int32_t* class_of_slot
    intp* first_slot  # of each output, and the end
    Ranking ranking  # if the criterion needs ranks
    Chance chance


cdef inline double tolerance(const Summary* summary, double gain) noexcept nogil:
    """Gains that differ by no more than this are tied."""
    return TIED_SHARE_OF_GAIN * gain + TIED_SHARE_OF_COST * summary.bulk_cost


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


cdef inline double unit_for(double size) noexcept nogil:
    """The power of two that brings `size` near one, so that scaling by it is exact.

    It stays between 2^-1022 and 2^1000, which leaves room above a subnormal size.
    """
    cdef uint64_t bits
    memcpy(&bits, &size, sizeof(bits))
    cdef int exponent = <int>(bits >> EXPONENT_SHIFT) - EXPONENT_BIAS
    bits = <uint64_t>(EXPONENT_BIAS - min(max(exponent, -1000), 1022)) << EXPONENT_SHIFT
    memcpy(&size, &bits, sizeof(bits))
    return size


cdef inline void describe_rows(
    const Problem* problem, const Node* node, Summary* summary
) noexcept nogil:
    """Starts a summary with what needs no look at the rows."""
    cdef const RowStore* store = &problem.store
    summary.problem, summary.node, summary.criterion = problem, node, problem.criterion
    summary.n_rows, summary.n_outputs, summary.stride = node.n_rows, store.n_outputs, store.n_rows
    summary.labels = store.labels + node.start if store.labels else NULL
    summary.values = store.values + node.start if store.values else NULL
    summary.weights = store.weights + node.start if store.weights else NULL
    summary.shape, summary.weight_scale, summary.scale = ANY_SHAPE, 1, 1
    summary.base = summary.cost = summary.squares = summary.most_squares = 0
    summary.bulk_cost = summary.chance.n_rows = 0
    summary.width = CHANNELS + (
        store.n_classes if summary.labels
        else store.n_outputs * (2 if problem.criterion.needs_positive_sides else 1)
    )


cdef int summarize(
    Worker* worker, const Problem* problem, const Node* node, Summary* summary
) except -1 nogil:
    """Fills `summary`, whose arrays live in scratch memory."""
    cdef const RowStore* store = &problem.store
    cdef intp n = node.n_rows, heavy = 0
    describe_rows(problem, node, summary)
    summary.totals = take_doubles(worker, summary.width)
    summary.totals[ROWS] = summary.totals[WEIGHT] = n
    summary.least_weight, summary.constant = 1, node.constant
    if summary.weights and not (summary.labels and store.weights_are_whole):
        heavy = weigh_rows(summary)
    if summary.labels:
        summarize_classes(worker, summary)
    else:
        summarize_values(worker, summary, heavy)
    if not summary.criterion.needs_ranks:
        summary.bulk_cost = summary.cost
    return note_work(worker, n + summary.width)


cdef inline void set_weight(Summary* summary, double weight, double least) noexcept nogil:
    summary.weight_scale = unit_for(weight)
    summary.totals[WEIGHT] = weight * summary.weight_scale
    summary.least_weight = least * summary.weight_scale


cdef inline intp weigh_rows(Summary* summary) noexcept nogil:
    """Sets the node's weight, and returns its first heavy row."""
    cdef const double* weights = summary.weights
    cdef double weight = 0, most = 0, least = weights[0]
    cdef intp row, heavy = 0
    for row in range(summary.n_rows):
        weight += weights[row]
        most, least = max(most, weights[row]), min(least, weights[row])
    while weights[heavy] < most / HEAVY_FROM:
        heavy += 1
    set_weight(summary, weight, least)
    return heavy


cdef inline int32_t count_classes(
    const Summary* summary, const int32_t* labels, const double* weights, int32_t* counts
) noexcept nogil:
    """Adds up one output's rows, or their whole weights, by class. Returns the total."""
    cdef int32_t total = 0, n_second = 0, weight
    cdef intp row
    if summary.problem.store.n_classes == 2 and summary.n_outputs == 1:  # becomes vector code
        for row in range(summary.n_rows):
            weight = <int32_t>weights[row] if weights else 1
            total, n_second = total + weight, n_second + (weight & -labels[row])
        counts[0], counts[1] = total - n_second, n_second
        return total
    for row in range(summary.n_rows):
        weight = <int32_t>weights[row] if weights else 1
        counts[labels[row]] += weight
        total += weight
    return total


cdef inline int summarize_classes(Worker* worker, Summary* summary) except -1 nogil:
    """Weighs the classes, and gives a slot among the sums to each that is present."""
    cdef const RowStore* store = &summary.problem.store
    cdef intp n = summary.n_rows, n_classes = store.n_classes, output, label, row
    cdef bint are_counted = summary.weights == NULL or store.weights_are_whole
    cdef int32_t* counts = take_int32s(worker, n_classes)
    cdef double* weights = summary.totals + CHANNELS
    cdef const int32_t* labels
    for label in range(n_classes):
        counts[label], weights[label] = 0, 0
    for output in range(summary.n_outputs):
        labels = summary.labels + output * summary.stride
        if summary.weights == NULL:
            count_classes(summary, labels, NULL, counts)
        elif are_counted:
            set_weight(summary, count_classes(summary, labels, summary.weights, counts), 1)
        else:
            for row in range(n):
                counts[labels[row]] = 1
                weights[labels[row]] += summary.weights[row] * summary.weight_scale
    return give_slots(worker, summary, counts, are_counted)


cdef inline int give_slots(
    Worker* worker, Summary* summary, int32_t* counts, bint are_counted
) except -1 nogil:
    """Completes a summary of classes, of which those with a count are present.

    Their weights are the counts if they `are_counted`, and are otherwise among the totals already.
    Slots never overtake classes, so the counts and the weights are rewritten in place.
    """
    cdef const RowStore* store = &summary.problem.store
    cdef const double* weights = summary.totals + CHANNELS
    cdef intp slot = CHANNELS, output, label
    cdef int32_t count
    summary.slot_of_class, summary.class_of_slot = counts, take_int32s(worker, summary.width)
    summary.first_slot = take_intps(worker, summary.n_outputs + 1)
    summary.first_slot[0] = slot
    for output in range(summary.n_outputs):
        for label in range(store.first_class[output], store.first_class[output + 1]):
            count = counts[label]  # an absent class's writes are overwritten, or never read
            summary.totals[slot] = count * summary.weight_scale if are_counted else weights[label]
            summary.slot_of_class[label], summary.class_of_slot[slot] = slot, label
            slot += count != 0
        summary.first_slot[output + 1] = slot
    summary.width = slot
    summary.is_pure = slot - CHANNELS == summary.n_outputs
    summary.shape = shape_of(summary)
    if not summary.is_pure:
        summary.base = summary.cost = -score(summary, summary.totals, ANY_SHAPE)
    return 0


cdef inline int summarize_values(Worker* worker, Summary* summary, intp heavy) except -1 nogil:
    """Centres each output, picks the scale of the deviations, and adds up their cost."""
    cdef intp n = summary.n_rows, n_outputs = summary.n_outputs, output
    cdef double spread = 0, squares
    summary.centre = take_doubles(worker, n_outputs)
    summary.residual = take_doubles(worker, n_outputs)
    for output in range(n_outputs):
        summary.centre[output] = summary.values[output * summary.stride + heavy]
        summary.residual[output] = summary.totals[CHANNELS + output] = 0
        if n > 1:
            spread = max(spread, find_mean(summary, output))
            note_work(worker, n)
    summary.is_pure = spread == 0
    if summary.is_pure:
        return 0
    summary.scale = unit_for(spread)
    if summary.criterion.needs_ranks:
        return rank_targets(worker, summary)
    summary.shape = shape_of(summary)
    cdef bint costs_squares = summary.criterion.loss == SQUARED_ERROR
    if not costs_squares:
        summary.squares_by_output = take_doubles(worker, n_outputs)
    for output in range(n_outputs):
        squares = sum_squares(summary, output)
        summary.squares += squares
        summary.most_squares = max(summary.most_squares, squares)
        if costs_squares:
            summary.cost = summary.squares
        else:
            summary.squares_by_output[output] = squares
            summary.cost += sum_divergences(summary, output)
    return 0


cdef inline double find_mean(Summary* summary, intp output) noexcept nogil:
    """Sets the mean's distance from the centre, and returns the largest distance of any row.

    The centre is a heavy row's value, so an offset that all targets share stays out of the sums.
    """
    cdef const double* values = summary.values + output * summary.stride
    cdef double centre = summary.centre[output], even, odd
    cdef double even_sum = 0, odd_sum = 0, even_spread = 0, odd_spread = 0
    cdef intp n = summary.n_rows, pair
    for pair in range(n // 2):  # two chains, because each addition waits for the last
        even, odd = values[2 * pair] - centre, values[2 * pair + 1] - centre
        even_sum += weight_of(summary, 2 * pair) * even
        odd_sum += weight_of(summary, 2 * pair + 1) * odd
        even_spread, odd_spread = max(even_spread, fabs(even)), max(odd_spread, fabs(odd))
    even = (values[n - 1] - centre) * (n & 1)
    even_sum += weight_of(summary, n - 1) * even
    summary.residual[output] = (even_sum + odd_sum) / summary.totals[WEIGHT]
    return max(even_spread, odd_spread, fabs(even))


cdef inline double sum_squares(const Summary* summary, intp output) noexcept nogil:
    cdef double even_sum = 0, odd_sum = 0, even, odd
    cdef intp n = summary.n_rows, pair
    for pair in range(n // 2):
        even = deviation_of(summary, output, 2 * pair)
        odd = deviation_of(summary, output, 2 * pair + 1)
        even_sum += weight_of(summary, 2 * pair) * even * even
        odd_sum += weight_of(summary, 2 * pair + 1) * odd * odd
    even = deviation_of(summary, output, n - 1) * (n & 1)
    return even_sum + odd_sum + weight_of(summary, n - 1) * even * even


cdef double sum_divergences(Summary* summary, intp output) noexcept nogil:
    """Returns an output's cost, and sets its plain sum among the totals if there is one."""
    cdef const double* values = summary.values + output * summary.stride
    cdef double mean = mean_of(summary, output), total = 0, value
    cdef double weight_by_count[SMALL_COUNTS]
    cdef intp row, count, highest = -1
    if summary.criterion.needs_positive_sides:
        summary.totals[CHANNELS + summary.n_outputs + output] = mean * summary.totals[WEIGHT]
        if not mean > 0:
            return 0
    memset(weight_by_count, 0, sizeof(weight_by_count))
    for row in range(summary.n_rows):
        value = values[row]
        if 0 <= value < SMALL_COUNTS and value == <intp>value:
            weight_by_count[<intp>value] += weight_of(summary, row)
            highest = max(highest, <intp>value)
        else:
            total += weight_of(summary, row) * divergence_of(summary, output, value, mean)
    for count in range(highest + 1):
        if weight_by_count[count]:
            total += weight_by_count[count] * divergence_of(summary, output, count, mean)
    return total


cdef inline double divergence_of(
    const Summary* summary, intp output, double value, double mean
) noexcept nogil:
    cdef double excess = deviation_from(summary, output, value)
    return divergence(summary.criterion.loss, value * summary.scale, excess, mean)
