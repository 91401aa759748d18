"""Absolute error, the one criterion that sums do not give: running weighted medians.

Deviations are from the node's median, so every sum here is no larger than the node's cost.
"""

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from .criteria cimport Ranked
from .worker cimport Scratch, spend, take

cdef enum:
    ABOVE = 0
    BELOW = 1
    STEPS_A_ROW = 16  # what a walking median may take before the tree takes over
    CHECKPOINT = 16
    POLL_MASK = 0xFFFF


cdef struct Prefixes:
    # Rows in the order in which they join a side, and the lengths at which to score it.
    intp output, n_items, n_lengths
    int32_t* ranks  # 0 stands for all the rows that are not listed
    int32_t* lengths
    double* scores
    double* values
    intp step  # through the last two


cdef int score_medians(
    Worker* worker, const Summary* summary, const Sequence* sequence, intp missing_branch,
    Sides left, Sides right
) except -1 nogil:
    """Sets both sides' scores and values. The only group allowed is a sparse feature's zeros."""
    cdef intp n = sequence.n_items, n_cuts = sequence.n_cuts, i, item, output, side
    cdef intp n_first = n - sequence.n_present if missing_branch == 0 else 0
    cdef Scratch mark = worker.scratch
    cdef int32_t* ranks = <int32_t*>take(worker, n * 4)
    cdef int32_t* lengths = <int32_t*>take(worker, n_cuts * 4)
    cdef Prefixes prefixes
    cdef bint is_complete = True
    for output in range(summary.n_outputs):
        for i in range(n):
            item = sequence.items[i - n_first if i >= n_first else sequence.n_present + i]
            ranks[i] = summary.ranks[output * summary.n_rows + item] if item >= 0 else 0
            is_complete &= item >= 0
        spend(worker, n)
        for i in range(n_cuts):
            lengths[i] = n_first + sequence.cuts[i]
        prefixes = Prefixes(output, n, n_cuts, ranks, lengths, left.scores, left.values, 1)
        for side in range(2):
            if not (is_complete and walk_medians(worker, summary, &prefixes)):
                search_medians(worker, summary, &prefixes)
            if side == 0:
                reverse(ranks, n)
                reverse(lengths, n_cuts)
                for i in range(n_cuts):
                    lengths[i] = n - lengths[i]
                prefixes.scores, prefixes.step = right.scores + n_cuts - 1, -1
                prefixes.values = right.values + n_cuts - 1
    worker.scratch = mark
    return 0


cdef inline void reverse(int32_t* values, intp n) noexcept nogil:
    cdef intp i
    for i in range(n // 2):
        values[i], values[n - 1 - i] = values[n - 1 - i], values[i]


cdef int walk_medians(Worker* worker, const Summary* summary, Prefixes* prefixes) except -1 nogil:
    """Follows the median along a linked list. Fails if uneven weights make it jump too far."""
    cdef intp n = summary.n_rows, i, rank, scored = 0, steps_left = STEPS_A_ROW * n
    cdef Scratch mark = worker.scratch
    cdef Ranked* rows = <Ranked*>take(worker, (n + 2) * sizeof(Ranked))
    cdef double* costs = <double*>take(worker, prefixes.n_lengths * 8)
    memcpy(rows, summary.ranked + prefixes.output * (n + 2), (n + 2) * sizeof(Ranked))
    # Unlinking the rows backwards leaves each knowing its neighbours at the time when it joins.
    for i in range(n - 1, 0, -1):
        rank = prefixes.ranks[i]
        rows[rows[rank].links[BELOW]].links[ABOVE] = rows[rank].links[ABOVE]
        rows[rows[rank].links[ABOVE]].links[BELOW] = rows[rank].links[BELOW]
        if i & POLL_MASK == 0:
            spend(worker, 4 * POLL_MASK)

    cdef Ranked* median = rows + prefixes.ranks[0]
    cdef Ranked* other
    cdef double balance = 0  # weight below the median, less weight above it
    cdef double moment = 0  # weighted deviations above it, less those below it
    cdef double sign
    cdef intp is_below
    for i in range(1, n + 1):
        while scored < prefixes.n_lengths and prefixes.lengths[scored] <= i:
            costs[scored] = moment + median.deviation * balance
            if summary.problem.monotonic:
                prefixes.values[scored * prefixes.step] = median_value(rows, median, balance, n)
            scored += 1
        if scored == prefixes.n_lengths or steps_left < 0:
            break
        rank = prefixes.ranks[i]
        other = rows + rank
        rows[other.links[BELOW]].links[ABOVE] = rows[other.links[ABOVE]].links[BELOW] = rank
        is_below = <size_t>(<char*>other - <char*>median) >> (8 * sizeof(size_t) - 1)
        sign = 2 * is_below - 1
        balance += sign * other.weight
        moment -= sign * other.weight * other.deviation
        while sign * balance > median.weight:
            rank = median.links[is_below]
            if rank == 0 or rank > n:
                break
            other = rows + rank
            balance -= sign * (median.weight + other.weight)
            moment += sign * (median.weight * median.deviation + other.weight * other.deviation)
            median = other
            steps_left -= 1
        if i & POLL_MASK == 0:
            spend(worker, 4 * POLL_MASK)
    if scored == prefixes.n_lengths:
        for i in range(scored):
            prefixes.scores[i * prefixes.step] -= costs[i]
    worker.scratch = mark
    return scored == prefixes.n_lengths


cdef inline double median_value(
    const Ranked* rows, const Ranked* median, double balance, intp n
) noexcept nogil:
    """Midway to a neighbour if the weight halves exactly between them."""
    cdef intp rank = median.links[balance > 0]
    cdef bint halves = max(balance, -balance) >= median.weight * (1 - 1e-12) and 0 < rank <= n
    return (median.deviation + rows[rank].deviation) / 2 if halves else median.deviation


# A Fenwick tree over ranks holds (weight, weighted deviation) pairs, the total being at rank 0.

cdef inline void add_to_tree(double* tree, intp n, intp rank, const Ranked* row) noexcept nogil:
    tree[0] += row.weight
    tree[1] += row.weight * row.deviation
    while rank <= n:
        tree[2 * rank] += row.weight
        tree[2 * rank + 1] += row.weight * row.deviation
        rank += rank & -rank


cdef inline void clear_from_tree(double* tree, intp n, intp rank) noexcept nogil:
    tree[0] = tree[1] = 0
    while 0 < rank <= n:
        tree[2 * rank] = tree[2 * rank + 1] = 0
        rank += rank & -rank


cdef int plant_trees(Worker* worker, Summary* summary) except -1 nogil:
    """Builds an empty tree and, for each output, one of all rows, as sparse features need."""
    cdef intp n = summary.n_rows, size = 2 * (n + 1), output, rank
    summary.trees = <double*>take(worker, (summary.n_outputs + 1) * size * 8)
    memset(summary.trees, 0, (summary.n_outputs + 1) * size * 8)
    for output in range(summary.n_outputs):
        for rank in range(1, n + 1):
            add_to_tree(
                summary.trees + (output + 1) * size, n, rank,
                summary.ranked + output * (n + 2) + rank,
            )
    return 0


cdef inline double tree_sum(const double* part, const double* whole, intp i) noexcept nogil:
    return whole[i] - part[i] if whole else part[i]


cdef inline intp find_rank(
    const double* part, const double* whole, intp n, double target, double* below
) noexcept nogil:
    """The rank at which the weight reaches `target`; `below` gets the sums before it."""
    cdef intp rank = 0, step = 1
    below[0] = below[1] = 0
    while 2 * step <= n:
        step *= 2
    while step:
        if rank + step < n and below[0] + tree_sum(part, whole, 2 * (rank + step)) < target:
            rank += step
            below[0] += tree_sum(part, whole, 2 * rank)
            below[1] += tree_sum(part, whole, 2 * rank + 1)
        step //= 2
    return rank + 1


cdef inline double cost_about(
    double median, double weight, double moment, const double* below
) noexcept nogil:
    return (moment - 2 * below[1]) + median * (2 * below[0] - weight)


cdef void score_tree(
    const Ranked* rows, intp n, const double* part, const double* whole, Prefixes* prefixes,
    intp cut
) noexcept nogil:
    """Scores the rows in `part` or, if `whole` is given, all the others."""
    cdef double below[2]
    cdef double weight = tree_sum(part, whole, 0)
    cdef double upper = rows[find_rank(part, whole, n, weight * (0.5 + 1e-13), below)].deviation
    cdef double lower = rows[find_rank(part, whole, n, weight * (0.5 - 1e-13), below)].deviation
    prefixes.scores[cut * prefixes.step] -= cost_about(
        lower, weight, tree_sum(part, whole, 1), below
    )
    prefixes.values[cut * prefixes.step] = (lower + upper) / 2


cdef int search_medians(Worker* worker, const Summary* summary, Prefixes* prefixes) except -1 nogil:
    """Finds each median in a tree: slower than walking, but O(log n) whatever the weights."""
    cdef intp n = summary.n_rows, size = 2 * (n + 1), i = 0, cut = 0, first_unscored
    cdef const Ranked* rows = summary.ranked + prefixes.output * (n + 2)
    cdef Scratch mark = worker.scratch
    cdef double* part = summary.trees
    if part == NULL:
        part = <double*>memset(take(worker, size * 8), 0, size * 8)
    while cut < prefixes.n_lengths and prefixes.ranks[i]:
        add_to_tree(part, n, prefixes.ranks[i], rows + prefixes.ranks[i])
        i += 1
        if prefixes.lengths[cut] == i:
            score_tree(rows, n, part, NULL, prefixes, cut)
            cut += 1
        spend(worker, 64)
    for i in range(i):
        clear_from_tree(part, n, prefixes.ranks[i])

    # A side that holds the unlisted rows is all rows less the other side.
    first_unscored, i = cut, prefixes.n_items
    for cut in range(prefixes.n_lengths - 1, first_unscored - 1, -1):
        while i > prefixes.lengths[cut]:
            i -= 1
            add_to_tree(part, n, prefixes.ranks[i], rows + prefixes.ranks[i])
        score_tree(rows, n, part, summary.trees + (prefixes.output + 1) * size, prefixes, cut)
    for i in range(i, prefixes.n_items):
        clear_from_tree(part, n, prefixes.ranks[i])
    worker.scratch = mark
    return 0


cdef int score_subset_medians(
    Worker* worker, const Summary* summary, const uint16_t* members, intp n_members, double* scores
) except -1 nogil:
    """Adds the score of each subset of a few groups, as a bit mask; `members` has each row's."""
    cdef intp n = summary.n_rows, n_points = (n - 1) // CHECKPOINT + 2, width = 2 * n_members
    cdef Scratch mark = worker.scratch
    cdef uint16_t* member_at = <uint16_t*>take(worker, n * 2)
    cdef double* points = <double*>take(worker, n_points * width * 8)  # each group's sums so far
    cdef double* sums
    cdef const Ranked* rows
    cdef double total[2]
    cdef double below[2]
    cdef intp output, i, subset, low, high, middle
    for output in range(summary.n_outputs):
        rows = summary.ranked + output * (n + 2) + 1
        for i in range(n):
            member_at[summary.ranks[output * n + i] - 1] = members[i]
        sums = <double*>memset(points, 0, width * 8)
        for i in range(n):
            if i % CHECKPOINT == 0:
                sums = <double*>memcpy(sums + width, sums, width * 8)
            sums[2 * member_at[i]] += rows[i].weight
            sums[2 * member_at[i] + 1] += rows[i].weight * rows[i].deviation
        for subset in range(1, (1 << n_members) - 1):
            sum_subset(sums, subset, total)
            low, high = 0, n_points - 1
            while high - low > 1:
                middle = (low + high) // 2
                sum_subset(points + middle * width, subset, below)
                low, high = (middle, high) if 2 * below[0] < total[0] else (low, middle)
            sum_subset(points + low * width, subset, below)
            i = low * CHECKPOINT
            while i < n - 1:
                if subset >> member_at[i] & 1:
                    if 2 * (below[0] + rows[i].weight) >= total[0]:
                        break
                    below[0] += rows[i].weight
                    below[1] += rows[i].weight * rows[i].deviation
                i += 1
            scores[subset] -= cost_about(rows[i].deviation, total[0], total[1], below)
        spend(worker, n + (32 << n_members))
    worker.scratch = mark
    return 0


cdef inline void sum_subset(const double* pairs, intp subset, double* total) noexcept nogil:
    cdef double weight = 0, moment = 0
    while subset:
        weight += (subset & 1) * pairs[0]
        moment += (subset & 1) * pairs[1]
        pairs, subset = pairs + 2, subset >> 1
    total[0], total[1] = weight, moment
