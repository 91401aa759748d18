# The score of every subset of a few groups under a quantile loss, by the formula of
# `quantiles.pxi`. A subset is a bit mask.
#
# From criteria/ranking.pxi: ABOVE, BELOW, Mass, Ranked, ranks_of, weight_slack
# From criteria/summary.pxi: Summary
# From criteria/quantiles.pxi: Half, add_mass, half_of, score_at, surplus_below

from libc.math cimport fabs
from libc.stdint cimport uint16_t
from libc.string cimport memcpy, memset

from fasttree._kernels.runtime.scratch cimport take, take_uint16s
from fasttree._kernels.runtime.worker cimport Scratch, Worker, count_groups, intp, note_work


cdef struct Checkpoints:
    # A half's rows by group, and each group's sums before every CHECKPOINT-th row and at the end.
    Half half
    const uint16_t* groups  # the i-th row's is at `i * half.step`
    intp n_groups, last
    Mass* sums


cdef int score_subset_quantiles(
    Worker* worker, const Summary* summary, const uint16_t* groups, intp n_groups, double* scores
) except -1 nogil:
    """Adds to the score of each proper subset. `groups` has each row's."""
    cdef intp n = summary.n_rows, output, row, side, subset
    cdef Scratch mark = worker.scratch
    cdef uint16_t* group_at = take_uint16s(worker, n + 2)
    cdef Checkpoints halves[2]
    for output in range(summary.n_outputs):
        for row in range(n):
            group_at[ranks_of(summary, output)[row]] = groups[row]
        for side in range(2):
            halves[side].half, halves[side].n_groups = half_of(summary, output, side), n_groups
            halves[side].groups = group_at + summary.ranking.n_lower[output] + (side == ABOVE)
            sum_checkpoints(worker, halves + side)
        for subset in range(1, (1 << n_groups) - 1):
            scores[subset] += score_subset(summary, halves, subset)
        note_work(worker, n + ((2 * CHECKPOINT) << n_groups))
    worker.scratch = mark
    return 0


cdef int sum_checkpoints(Worker* worker, Checkpoints* points) except -1 nogil:
    cdef size_t size = points.n_groups * sizeof(Mass)
    cdef intp i
    points.last = count_groups(points.half.n_rows, CHECKPOINT)
    points.sums = <Mass*>take(worker, points.last + 1, size)
    cdef Mass* sums = <Mass*>memset(points.sums, 0, size)
    for i in range(points.half.n_rows):
        if i % CHECKPOINT == 0:
            sums = <Mass*>memcpy(sums + points.n_groups, sums, size)
        add_mass(
            sums + points.groups[i * points.half.step], points.half.nearest + i * points.half.step
        )
    return 0


cdef inline Mass sum_subset(const Checkpoints* points, intp point, intp subset) noexcept nogil:
    cdef const Mass* sums = points.sums + point * points.n_groups
    cdef Mass total = Mass(0, 0)
    while subset:
        total.weight += (subset & 1) * sums.weight
        total.moment += (subset & 1) * sums.moment
        sums, subset = sums + 1, subset >> 1
    return total


cdef inline double score_subset(
    const Summary* summary, const Checkpoints* halves, intp subset
) noexcept nogil:
    """Bisects the checkpoints of the quantile's half, and walks the last few rows to it."""
    cdef double above = sum_subset(halves + ABOVE, halves[ABOVE].last, subset).weight
    cdef double below = sum_subset(halves + BELOW, halves[BELOW].last, subset).weight
    cdef double surplus = surplus_below(summary.criterion.quantile, above, below)
    cdef double target = fabs(surplus) / 2 - weight_slack(summary, above, below)
    cdef const Checkpoints* points = halves + (BELOW if surplus >= 0 else ABOVE)
    cdef intp low = 0, high = points.last, middle, i
    while high - low > 1:
        middle = (low + high) // 2
        if sum_subset(points, middle, subset).weight < target:
            low = middle
        else:
            high = middle
    cdef Mass between = sum_subset(points, low, subset)
    cdef const Ranked* row = points.half.nearest + low * CHECKPOINT * points.half.step
    for i in range(low * CHECKPOINT, points.half.n_rows - 1):
        if (subset >> points.groups[i * points.half.step]) & 1:
            if between.weight + row.weight >= target:
                break
            add_mass(&between, row)
        row += points.half.step
    return score_at(row, between, surplus)
