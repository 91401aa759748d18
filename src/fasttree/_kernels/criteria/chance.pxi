# What chance alone gives the best subset of a nominal feature's levels. `level_penalty` is a
# multiple of it, and docs/method.md has the formula and its reasons.
#
# From criteria/losses.pxi: LEAST_DIVISOR, Loss, QUANTILE, SQUARED_ERROR, chance_of_classes,
#     chance_of_output, gini_cost
# From criteria/sides.pxi: CHANNELS, WEIGHT
# From criteria/summary.pxi: Summary, mean_of, weight_of

from libc.math cimport M_PI_4, pow, sqrt
from libc.stdint cimport int32_t

from fasttree._kernels.runtime.worker cimport intp

cdef enum:
    PRIOR_ROWS = 5  # imagined rows with the node's own variance, to steady that within levels

# With less impurity than this, the terms of the classes' spread cancel, and they count as one axis.
cdef const double LEAST_SPREAD = 1e-6


cdef struct Chance:
    double n_rows  # the effective rows: so many of equal weight would vary as much. 0 until known
    # If levels explain nothing, each adds `unit / n_rows` to the best gain. Several classes let a
    # subset pick among several axes, for `unit_of_axes / n_rows` times the root of the levels.
    double unit, unit_of_axes


cdef double count_axes(const double* counts, intp n_classes, double weight) noexcept nogil:
    """The effective number of directions in which classes vary: K - 1 for K equal classes.

    It is the squared trace of the indicators' covariance matrix, over the sum of its squares.
    """
    cdef double spread = gini_cost(counts, n_classes, weight), squares = 0, cubes = 0, share
    cdef intp i
    if n_classes <= 2 or spread <= LEAST_SPREAD * weight:
        return 1
    for i in range(n_classes):
        share = counts[i] / weight
        squares, cubes = squares + share * share, cubes + share * share * share
    return max((spread / weight) ** 2 / (squares - 2 * cubes + squares * squares), 1.0)


cdef double count_effective_rows(const Summary* summary) noexcept nogil:
    cdef double weight = summary.totals[WEIGHT], squares = 0
    cdef const double* repeats = summary.problem.store.counts
    cdef intp row
    if summary.weights == NULL or summary.problem.store.weights_are_counts:
        return weight / summary.weight_scale
    for row in range(summary.n_rows):
        squares += weight_of(summary, row) ** 2 / (
            repeats[summary.node.start + row] if repeats else 1
        )
    return weight * weight / squares


cdef Chance chance_among(const Summary* summary, double effective_rows) noexcept nogil:
    """Outputs add up as if they moved together, which is the worst case."""
    cdef double weight = summary.totals[WEIGHT], unit, axes
    cdef Chance chance = Chance(n_rows=effective_rows, unit=0, unit_of_axes=0)
    cdef Loss loss = summary.criterion.loss
    cdef const double* counts
    cdef intp output, n_classes
    for output in range(summary.n_outputs):
        if summary.labels:
            counts = summary.totals + summary.first_slot[output]
            n_classes = summary.first_slot[output + 1] - summary.first_slot[output]
            axes = count_axes(counts, n_classes, weight)
            unit = chance_of_classes(loss, counts, n_classes, weight, axes)
            chance.unit += unit
            chance.unit_of_axes += unit * 2 * (sqrt(axes) - 1)
        elif loss != SQUARED_ERROR and loss != QUANTILE:
            chance.unit += chance_of_output(
                loss, summary.squares_by_output[output], mean_of(summary, output)
            )
    if summary.criterion.needs_ranks:  # for normal targets, 1 / (4 * density) over the mean |d|
        chance.unit = M_PI_4 * summary.bulk_cost
    elif summary.values:
        chance.unit = max(chance.unit, summary.cost)
    return chance


cdef double unexplained_share(
    const Summary* summary, const double* all_sums, const int32_t* groups, intp n_levels
) noexcept nogil:
    """The share of the node's squared error that lies within levels."""
    cdef double total = summary.squares, within = total
    cdef const double* sums
    cdef intp output, level, first = 0, n_classes = 0
    for output in range(summary.n_outputs):
        if summary.labels:
            first = summary.first_slot[output]
            n_classes = summary.first_slot[output + 1] - first
            total += gini_cost(summary.totals + first, n_classes, summary.totals[WEIGHT])
        else:
            total -= summary.totals[CHANNELS + output] ** 2 / summary.totals[WEIGHT]
        for level in range(n_levels):
            sums = all_sums + groups[level] * summary.width
            if not sums[WEIGHT] > LEAST_DIVISOR:
                continue
            if summary.labels:
                within += gini_cost(sums + first, n_classes, sums[WEIGHT])
            else:
                within -= sums[CHANNELS + output] * (sums[CHANNELS + output] / sums[WEIGHT])
    return min(max(within / total, 0.0), 1.0) if total > 0 else 1


cdef inline double tail_factor(const Summary* summary, double levels_per_row) noexcept nogil:
    """How many times the median's share of the cost chance gains at another quantile.

    For normal targets that is q(1 - q) / density^2 over the median's, which this power follows to
    a tenth from 0.01 to 0.99. It stops growing once a level's quantile is its outermost row.
    """
    cdef double quantile = summary.criterion.quantile
    return pow(max(4 * quantile * (1 - quantile), min(levels_per_row, 1.0)), -2.0 / 3)


cdef double chance_gain(
    Summary* summary, const double* sums, const int32_t* groups, intp n_levels
) noexcept nogil:
    """What chance gains with these levels beyond what it gains with two.

    Level i's sums are those of group `groups[i]`.
    """
    if summary.chance.n_rows == 0:
        summary.chance = chance_among(summary, count_effective_rows(summary))
    cdef double n = summary.chance.n_rows
    cdef double noise = (n * unexplained_share(summary, sums, groups, n_levels) + PRIOR_ROWS) / (
        max(n - n_levels, 0.0) + PRIOR_ROWS
    )
    if summary.criterion.needs_ranks:
        noise *= tail_factor(summary, n_levels / n)
    return noise / n * (
        summary.chance.unit * (n_levels - 2)
        + summary.chance.unit_of_axes * (sqrt(n_levels - 1) - 1)
    )
