# What a quantile loss knows of a node: its rows in order of target, centred on their quantile.
#
# A row at deviation d costs 2q * d above the quantile and 2(1 - q) * |d| below it. That is twice
# the pinball loss and, for the median, q = 1/2, the absolute error.
#
# From criteria/sides.pxi: CHANNELS, WEIGHT
# From criteria/summary.pxi: Summary, deviation_of, tolerance, weight_of

from libc.math cimport fabs, floor
from libc.stdint cimport int32_t

from fasttree._kernels.runtime.scratch cimport take, take_int32s, take_intps
from fasttree._kernels.runtime.sorting cimport argsort
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp, note_work

cdef enum:
    ABOVE = 0
    BELOW = 1
    OUTLIER_FROM = 8  # times the typical deviation: 5 sigma for normal targets

# A running sum of weights is taken to equal a quantile's share if it is this near, relative to its
# size, or as near as the rounding of an addition a row can bring it. So an exact half is found.
cdef const double SAME_WEIGHT = 1e-13
cdef const double ROUNDING_PER_WEIGHT = 2.0 ** -52
# The quantile is rounded too, and 0.9999 should end with row 9,999 of 10,000. That is allowed for
# only up to a share of the upper tail that no gain would notice.
cdef const double ROUNDING_OF_QUANTILE = 2.0 ** -54
cdef const double SPARE_SHARE_OF_TAIL = 1e-10
cdef const double LEAN_STEPS = 2.0 ** 30  # far coarser than rounding, and finer than any real gap


cdef struct Ranked:  # a row in order of its target
    double deviation, weight
    int32_t links[2]  # to the ranks ABOVE and BELOW


cdef struct Mass:  # of some ranked rows
    double weight
    double moment  # the sum of weight * |deviation|


cdef struct Ranking:
    int32_t* ranks  # for each output, each row's rank, from 1
    Ranked* rows  # for each output, the rows by rank, with a stop at either end
    intp* n_lower  # for each output, the rank of the quantile
    double reach  # deviations beyond it are outliers
    Mass* trees  # Fenwick trees, for sparse X: see `plant_trees`


cdef inline double slope_of(double quantile, intp side) noexcept nogil:
    """The cost of a unit of deviation ABOVE or BELOW the quantile."""
    return 2 * quantile if side == ABOVE else 2 * (1 - quantile)


cdef inline double slope_at(const Summary* summary, double deviation) noexcept nogil:
    """The deviation's sign, times the slope on its side."""
    cdef double quantile = summary.criterion.quantile
    return (deviation > 0) * slope_of(quantile, ABOVE) - (deviation < 0) * slope_of(quantile, BELOW)


cdef inline double weight_slack(const Summary* summary, double above, double below) noexcept nogil:
    """How near two sums of weights count as equal, in a side with this much in either half.

    The halves count by their slopes, so that the slack stays far under the share of a thin tail.
    """
    cdef double quantile = summary.criterion.quantile
    cdef double doubt = min(ROUNDING_OF_QUANTILE * quantile, SPARE_SHARE_OF_TAIL * (1 - quantile))
    return doubt * (above + below) + (
        max(SAME_WEIGHT, ROUNDING_PER_WEIGHT * summary.n_rows if summary.weights else 0)
        * (slope_of(quantile, ABOVE) * above + slope_of(quantile, BELOW) * below)
    )


cdef inline double slack_at_quantile(const Summary* summary, double weight) noexcept nogil:
    """The slack for rows of this weight, if the halves meet at their own quantile."""
    cdef double quantile = summary.criterion.quantile
    return weight_slack(summary, (1 - quantile) * weight, quantile * weight)


cdef inline double tail_share(const Summary* summary) noexcept nogil:
    """The share of the weight between the quantile and the nearer end."""
    return min(summary.criterion.quantile, 1 - summary.criterion.quantile)


cdef inline Ranked* ranked_rows(const Summary* summary, intp output) noexcept nogil:
    return summary.ranking.rows + output * (summary.n_rows + 2)


cdef inline const int32_t* ranks_of(const Summary* summary, intp output) noexcept nogil:
    return summary.ranking.ranks + output * summary.n_rows


cdef inline bint needs_lean(const Summary* summary, double gain) noexcept nogil:
    """Where most targets are equal, most cuts leave both quantiles as they were, and gain nothing.

    The lowest of them would peel off a row a level, so they are ranked by their lean instead.
    """
    return summary.criterion.needs_ranks and 0 <= gain <= tolerance(summary, 0)


cdef inline double lean_of(const Summary* summary, double sign_scores) noexcept nogil:
    """How well a cut parts the rows above the quantile from those below, from both sides' `score`.

    It is rounded to a whole number, from 1, so that cuts which are equal up to rounding tie.
    """
    return floor(sign_scores / summary.squares * LEAN_STEPS + 1.5) if summary.squares else 1


cdef int rank_targets(Worker* worker, Summary* summary) except -1 nogil:
    """Completes the summary of a node whose criterion needs ranks."""
    cdef intp n = summary.n_rows, n_outputs = summary.n_outputs, output
    summary.ranking = Ranking(
        ranks=take_int32s(worker, n_outputs * n),
        rows=<Ranked*>take(worker, n_outputs * (n + 2), sizeof(Ranked)),
        n_lower=take_intps(worker, n_outputs), reach=0, trees=NULL,
    )
    cdef Scratch mark = worker.scratch
    cdef int32_t* order = take_int32s(worker, n)
    for output in range(n_outputs):
        argsort(worker, summary.values + output * summary.stride, n, order)
        centre_on_quantile(summary, output, order)
        add_ranked_rows(summary, output, order)
        note_work(worker, n)
    worker.scratch = mark
    return 0


cdef inline void centre_on_quantile(
    Summary* summary, intp output, const int32_t* order
) noexcept nogil:
    """Finds the row at which the quantile's share of the weight is reached.

    If the share ends exactly with a row, the quantile is midway to the next. Weights are added from
    the nearer end, since the rounding of the others could exceed a thin tail.
    """
    cdef const double* values = summary.values + output * summary.stride
    cdef intp n = summary.n_rows, step = 1 if summary.criterion.quantile <= 0.5 else -1
    cdef intp place = 0 if step > 0 else n - 1, last = n - 1 - place
    cdef double reached = weight_of(summary, order[place]), weight = summary.totals[WEIGHT]
    cdef double tail = tail_share(summary) * weight, slack = slack_at_quantile(summary, weight)
    while reached < tail - slack and place != last:
        place += step
        reached += weight_of(summary, order[place])
    summary.residual[output] = 0
    if reached <= tail + slack and place != last:
        place = min(place, place + step)
        summary.residual[output] = (values[order[place + 1]] - values[order[place]]) / 2
    summary.centre[output], summary.ranking.n_lower[output] = values[order[place]], place + 1


cdef inline void add_ranked_rows(
    Summary* summary, intp output, const int32_t* order
) noexcept nogil:
    """Writes an output's ranks and ranked rows, and adds to the node's costs and sums."""
    cdef intp n = summary.n_rows, rank
    cdef Ranked* rows = ranked_rows(summary, output)
    cdef double cost = 0, off_centre = 0, signs = 0, squares = 0, weight, deviation, slope
    rows[0], rows[n + 1] = Ranked(0, 0, [1, 0]), Ranked(0, 0, [n + 1, n])
    for rank in range(1, n + 1):
        weight = weight_of(summary, order[rank - 1])
        deviation = deviation_of(summary, output, order[rank - 1])
        summary.ranking.ranks[output * n + order[rank - 1]] = rank
        rows[rank] = Ranked(deviation=deviation, weight=weight, links=[rank + 1, rank - 1])
        slope = slope_at(summary, deviation)
        signs, squares = signs + weight * slope, squares + weight * slope * slope
        cost, off_centre = cost + weight * slope * deviation, off_centre + weight * (slope != 0)
    cdef double reach = OUTLIER_FROM * typical_deviation(summary, output, off_centre)
    for rank in range(1, n + 1):
        deviation = min(max(rows[rank].deviation, -reach), reach)
        summary.bulk_cost += rows[rank].weight * slope_at(summary, deviation) * deviation
    summary.totals[CHANNELS + output] = signs
    summary.cost, summary.squares = summary.cost + cost, summary.squares + squares
    summary.ranking.reach = max(summary.ranking.reach, reach)


cdef inline double typical_deviation(
    const Summary* summary, intp output, double off_centre
) noexcept nogil:
    """The distance within which lies half of `off_centre`, the weight of the rows that deviate."""
    cdef const Ranked* rows = ranked_rows(summary, output)
    cdef const Ranked* row = rows
    cdef intp n = summary.n_rows, low = summary.ranking.n_lower[output], high = low + 1
    cdef double passed = 0
    cdef bint goes_down
    while passed < off_centre * (0.5 - SAME_WEIGHT) and (low > 0 or high <= n):
        goes_down = (high > n) | ((low > 0) & (-rows[low].deviation < rows[high].deviation))
        row = rows + (low if goes_down else high)
        low, high = low - goes_down, high + 1 - goes_down
        passed += row.weight * (row.deviation != 0)
    return fabs(row.deviation)
