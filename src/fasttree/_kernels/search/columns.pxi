# The search by SORTING, straight from X: the plain sort-and-scan, or one random cut.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint16_t, uint64_t

from fasttree._kernels.runtime.columns cimport gather
from fasttree._kernels.runtime.hashing cimport mix
from fasttree._kernels.runtime.scratch cimport take, take_doubles, take_uint16s
from fasttree._kernels.runtime.worker cimport Worker, intp, note_work, run_jobs

cdef enum:
    MISSING_GROUP = 2  # after LEFT and RIGHT
    N_SIDE_GROUPS = 3
    DOUBLE_DIGITS = 53


cdef struct ColumnSearch:
    Summary* summary
    const int32_t* features
    Cut* cuts  # the best of each


cdef inline double* gather_node(
    Worker* worker, const Problem* problem, const Node* node, intp feature
) except NULL nogil:
    cdef double* values = take_doubles(worker, node.n_rows)
    gather(problem.table.columns[feature], problem.store.ids + node.start, node.n_rows, values)
    return values


cdef inline double random_share(uint64_t bits) noexcept nogil:
    """A number from 0 up to 1."""
    return (bits >> 64 - DOUBLE_DIGITS) * 2.0 ** -DOUBLE_DIGITS


cdef inline double draw_threshold(
    const Summary* summary, intp feature, double lowest, double highest
) noexcept nogil:
    """A uniform draw from `lowest` up to `highest`, fixed by the node's path and the feature."""
    cdef double share = random_share(mix(feature_hash(summary.node, feature), 0))
    cdef double threshold = lowest * (1 - share) + highest * share
    return (threshold if lowest <= threshold < highest else lowest) + 0.0


cdef int scan_at_random(Worker* worker, Summary* summary, intp feature, Cut* best) except -1 nogil:
    """Scores one random cut, for which three groups suffice: left, right and missing."""
    cdef intp n = summary.n_rows, row, group
    cdef const double* values = gather_node(worker, summary.problem, summary.node, feature)
    cdef double* sums = take_doubles(worker, N_SIDE_GROUPS * summary.width)
    cdef uint16_t* groups = take_uint16s(worker, n)
    cdef double lowest = INFINITY, highest = -INFINITY
    for row in range(n):
        lowest, highest = min(lowest, values[row]), max(highest, values[row])
    if lowest > highest:
        return 0
    cdef double threshold = draw_threshold(summary, feature, lowest, highest)
    for row in range(n):
        groups[row] = (values[row] > threshold) + MISSING_GROUP * (values[row] != values[row])
    sum_groups(summary, <const uint16_t*>groups, 1, N_SIDE_GROUPS, sums)

    cdef int32_t items[N_SIDE_GROUPS]
    cdef int32_t position = 1
    cdef Sequence sequence = sequence_for(summary, feature, items, &position)
    cdef Choice choice
    for group in range(N_SIDE_GROUPS):
        items[sequence.n_items] = ~group
        sequence.n_items += sums[group * summary.width + ROWS] > 0
    sequence.groups, sequence.n_present = sums, 1 + (lowest < highest)
    sequence.n_cuts = sequence.n_items > 1
    # The missing values' branch is drawn too, unless they are all that a cut can part.
    sequence.missing_branch = mix(feature_hash(summary.node, feature), 1) & 1 | (lowest == highest)
    scan_groups(worker, summary, &sequence, groups, 1, N_SIDE_GROUPS, &choice)
    if takes_lead(summary, feature, &choice, best):
        best.threshold = threshold if lowest < highest else INFINITY
    return note_work(worker, n)


cdef int search_column(Worker* worker, void* context, intp candidate) except -1 nogil:
    cdef ColumnSearch* search = <ColumnSearch*>context
    cdef Cut* cut = search.cuts + candidate
    clear_cut(cut)
    if search.summary.problem.rules.random_splits:
        return scan_at_random(worker, search.summary, search.features[candidate], cut)
    return scan_plainly(worker, search.summary, search.features[candidate], cut)


cdef int search_columns(
    Worker* worker, Summary* summary, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Searches each feature as a job of its own, and lets their cuts compete."""
    cdef ColumnSearch search = ColumnSearch(
        summary=summary, features=features, cuts=<Cut*>take(worker, count, sizeof(Cut))
    )
    cdef Cut* cut
    cdef intp candidate
    run_jobs(worker, search_column, &search, count, WORK_A_SORTED_CELL * count * summary.n_rows)
    for candidate in range(count):
        cut = search.cuts + candidate
        if cut.feature >= 0 and takes_lead(summary, cut.feature, &cut.choice, best):
            best.threshold, best.below, best.above = cut.threshold, cut.below, cut.above
    return 0


cdef int mark_by_values(
    Worker* worker, const Problem* problem, const Node* node, Cut* cut, uint16_t* branches
) except -1 nogil:
    """Also finds the values next to the threshold, which a random draw does not know."""
    cdef const double* values = gather_node(worker, problem, node, cut.feature)
    cdef double below = -INFINITY, above = INFINITY, value
    cdef double sides[2]  # the value on its own side and NaN on the other, without a branch
    cdef intp row
    for row in range(node.n_rows):
        value = values[row]
        sides[LEFT] = sides[RIGHT] = NAN
        sides[value > cut.threshold] = value
        below, above = max(below, sides[LEFT]), min(above, sides[RIGHT])
        branches[row] = (value > cut.threshold) | (value != value) & cut.choice.missing_branch
    cut.below, cut.above = below + 0.0, above + 0.0 if cut.threshold < INFINITY else NAN
    return 0
