"""A node's summary: its value, its cost and the units in which its cuts are scored."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from .sorting cimport argsort
from .worker cimport Scratch, spend, take

cdef enum:
    SMALL_COUNTS = 16
    OUTLIER_FROM = 8  # times the typical deviation


cdef inline double unit_for(double size) noexcept nogil:
    """The power of two that brings `size` near one, so that scaling by it is exact."""
    cdef uint64_t bits
    memcpy(&bits, &size, 8)
    bits = (2046 - min(max(bits >> 52, <uint64_t>23), <uint64_t>2045)) << 52
    memcpy(&size, &bits, 8)
    return size


cdef int summarize(
    Worker* worker, const Problem* problem, const Node* node, Summary* summary
) except -1 nogil:
    cdef intp n = node.n_rows, row, heavy = 0
    cdef double weight = n, most = 0
    summary.problem, summary.node, summary.criterion = problem, node, problem.criterion
    summary.n_rows, summary.n_outputs, summary.stride = n, problem.n_outputs, problem.n_rows
    summary.labels = problem.labels + node.start if problem.labels else NULL
    summary.values = problem.values + node.start if problem.values else NULL
    summary.weights = problem.weights + node.start if problem.weights else NULL
    summary.shape, summary.weight_scale, summary.scale = ANY_SHAPE, 1, 1
    summary.base = summary.cost = summary.squares = summary.most_squares = 0
    summary.bulk_cost = summary.n_effective = 0
    if summary.weights:
        weight = 0
        for row in range(n):
            weight, most = weight + summary.weights[row], max(most, summary.weights[row])
        while summary.weights[heavy] < most / 1024:
            heavy += 1
        summary.weight_scale = unit_for(weight)
    summary.width = CHANNELS + (
        problem.n_classes if summary.labels
        else problem.n_outputs * (2 if problem.criterion == POISSON else 1)
    )
    summary.totals = <double*>take(worker, summary.width * 8)
    summary.totals[ROWS], summary.totals[WEIGHT] = n, weight * summary.weight_scale
    if summary.labels:
        summarize_classes(worker, summary)
    else:
        summarize_values(worker, summary, heavy)
    if summary.criterion != ABSOLUTE_ERROR:
        summary.bulk_cost = summary.cost
    return spend(worker, n + summary.width)


cdef inline int summarize_classes(Worker* worker, Summary* summary) except -1 nogil:
    cdef const Problem* problem = summary.problem
    cdef intp n = summary.n_rows, n_classes = problem.n_classes, slot = CHANNELS, output, label, row
    cdef int32_t* counts = <int32_t*>take(worker, (2 * n_classes + CHANNELS) * 4)
    cdef double* weights = summary.totals + CHANNELS
    cdef const int32_t* labels
    cdef int32_t n_second = 0
    for label in range(n_classes):
        counts[label], weights[label] = 0, 0
    for output in range(summary.n_outputs):
        labels = summary.labels + output * summary.stride
        if summary.weights:
            for row in range(n):
                counts[labels[row]] = 1
                weights[labels[row]] += summary.weights[row] * summary.weight_scale
        elif n_classes == 2 and summary.n_outputs == 1:
            for row in range(n):
                n_second += labels[row]
            counts[0], counts[1] = n - n_second, n_second
        else:
            for row in range(n):
                counts[labels[row]] += 1

    # Slots never overtake classes, so both arrays are rewritten in place.
    summary.slot_of_class, summary.class_of_slot = counts, counts + n_classes
    summary.first_slot = <intp*>take(worker, (summary.n_outputs + 1) * sizeof(intp))
    summary.first_slot[0] = slot
    for output in range(summary.n_outputs):
        for label in range(problem.first_class[output], problem.first_class[output + 1]):
            if counts[label]:
                summary.totals[slot] = weights[label] if summary.weights else counts[label]
                summary.slot_of_class[label], summary.class_of_slot[slot] = slot, label
                slot += 1
        summary.first_slot[output + 1] = slot
    summary.width = slot
    summary.is_pure = slot - CHANNELS == summary.n_outputs
    if summary.n_outputs == 1 and slot == CHANNELS + 2:
        summary.shape = TWO_CLASSES
    if not summary.is_pure:
        summary.base = summary.cost = -score(summary, summary.totals, ANY_SHAPE)
    return 0


cdef inline int summarize_values(Worker* worker, Summary* summary, intp heavy) except -1 nogil:
    cdef intp n = summary.n_rows, n_outputs = summary.n_outputs, output
    cdef double spread = 0, squares
    summary.centre = <double*>take(worker, 2 * n_outputs * 8)
    summary.residual = summary.centre + n_outputs
    for output in range(n_outputs):
        summary.centre[output] = summary.values[output * summary.stride + heavy]
        summary.residual[output] = 0
        if n > 1:
            spread = max(spread, find_mean(summary, output))
            spend(worker, n)
    summary.is_pure = spread == 0
    if summary.is_pure:
        return 0
    summary.scale = unit_for(spread)
    if n_outputs == 1 and summary.criterion != ABSOLUTE_ERROR:
        summary.shape = ONE_POISSON if summary.criterion == POISSON else ONE_SQUARED_ERROR
    if summary.criterion == ABSOLUTE_ERROR:
        summary.ranks = <int32_t*>take(worker, n_outputs * n * 4)
        summary.ranked = <Ranked*>take(worker, n_outputs * (n + 2) * sizeof(Ranked))
        summary.n_lower = <intp*>take(worker, n_outputs * sizeof(intp))
        summary.trees, summary.reach = NULL, 0
    for output in range(n_outputs):
        summary.totals[CHANNELS + output] = 0
        if summary.criterion == ABSOLUTE_ERROR:
            rank_and_centre(worker, summary, output)
            continue
        squares = sum_squares(summary, output)
        summary.squares += squares
        summary.most_squares = max(summary.most_squares, squares)
        if summary.criterion == POISSON:
            summary.cost += sum_deviance(summary, output)
        else:
            summary.cost = summary.squares
    return 0


cdef inline double find_mean(Summary* summary, intp output) noexcept nogil:
    """Returns the largest distance from the centre, a heavy row that keeps offsets out of sums."""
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


cdef double sum_squares(const Summary* summary, intp output) noexcept nogil:
    cdef double even_sum = 0, odd_sum = 0, even, odd
    cdef intp n = summary.n_rows, pair
    for pair in range(n // 2):
        even, odd = deviation_of(summary, output, 2 * pair), deviation_of(
            summary, output, 2 * pair + 1
        )
        even_sum += weight_of(summary, 2 * pair) * even * even
        odd_sum += weight_of(summary, 2 * pair + 1) * odd * odd
    even = deviation_of(summary, output, n - 1) * (n & 1)
    return even_sum + odd_sum + weight_of(summary, n - 1) * even * even


cdef double sum_deviance(Summary* summary, intp output) noexcept nogil:
    cdef const double* values = summary.values + output * summary.stride
    cdef double mean = mean_of(summary, output), total = 0, value
    cdef double weight_by_count[SMALL_COUNTS]  # equal targets share a logarithm
    cdef intp row, count, highest = -1
    summary.totals[CHANNELS + summary.n_outputs + output] = mean * summary.totals[WEIGHT]
    if not mean > 0:
        return 0
    memset(weight_by_count, 0, sizeof(weight_by_count))
    for row in range(summary.n_rows):
        value = values[row]
        if value < SMALL_COUNTS and value == <intp>value:
            weight_by_count[<intp>value] += weight_of(summary, row)
            highest = max(highest, <intp>value)
        else:
            total += weight_of(summary, row) * deviance_of(summary, output, value, mean)
    for count in range(highest + 1):
        if weight_by_count[count]:
            total += weight_by_count[count] * deviance_of(summary, output, count, mean)
    return total


cdef inline double deviance_of(
    const Summary* summary, intp output, double value, double mean
) noexcept nogil:
    return poisson_deviance(value * summary.scale, deviation_from(summary, output, value), mean)


cdef int rank_and_centre(Worker* worker, Summary* summary, intp output) except -1 nogil:
    """Ranks the rows by target, centres them on the weighted median and adds their cost."""
    cdef intp n = summary.n_rows, i, middle = 0
    cdef const double* values = summary.values + output * summary.stride
    cdef Ranked* ranked = ranked_rows(summary, output)
    cdef Scratch mark = worker.scratch
    cdef int32_t* order = <int32_t*>take(worker, n * 4)
    cdef double cost = 0, off_centre = 0, weight, deviation
    argsort(worker, values, n, order)
    cdef double below = weight_of(summary, order[0])
    while below < median_weight(summary.totals[WEIGHT], -1) and middle < n - 1:
        middle += 1
        below += weight_of(summary, order[middle])
    summary.centre[output], summary.residual[output] = values[order[middle]], 0
    summary.n_lower[output] = middle + 1
    if below <= median_weight(summary.totals[WEIGHT], 1) and middle < n - 1:
        summary.residual[output] = (values[order[middle + 1]] - values[order[middle]]) / 2
    ranked[0], ranked[n + 1] = Ranked(0, 0, [1, 0]), Ranked(0, 0, [n + 1, n])
    for i in range(n):
        weight, deviation = weight_of(summary, order[i]), deviation_of(summary, output, order[i])
        summary.ranks[output * n + order[i]] = i + 1
        ranked[i + 1] = Ranked(deviation, weight, [i + 2, i])
        summary.totals[CHANNELS + output] += weight * sign_of(deviation)
        cost, off_centre = cost + weight * fabs(deviation), off_centre + weight * (deviation != 0)
        spend(worker, 1)
    cdef double reach = OUTLIER_FROM * typical_deviation(ranked, n, middle + 1, off_centre)
    for i in range(1, n + 1):
        summary.bulk_cost += ranked[i].weight * min(fabs(ranked[i].deviation), reach)
    summary.cost, summary.reach = summary.cost + cost, max(summary.reach, reach)
    summary.squares += off_centre  # of the signs
    worker.scratch = mark
    return 0


cdef inline double typical_deviation(
    const Ranked* ranked, intp n, intp n_lower, double off_centre
) noexcept nogil:
    """The weighted median of the distances that are not zero, whose weight is `off_centre`."""
    cdef intp low = n_lower, high = n_lower + 1
    cdef const Ranked* row = ranked
    cdef double passed = 0
    cdef bint goes_down
    while passed < median_weight(off_centre, -1) and (low > 0 or high <= n):
        goes_down = (high > n) | (low > 0) & (-ranked[low].deviation < ranked[high].deviation)
        row = ranked + (low if goes_down else high)
        low, high = low - goes_down, high + 1 - goes_down
        passed += row.weight * (row.deviation != 0)
    return fabs(row.deviation)
