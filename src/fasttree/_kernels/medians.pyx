"""Absolute error, the one criterion that sums do not give: running weighted medians.

A side's score is what it saves by moving its prediction from the node's median to its own, m.
With deviations d from the node's median, a row beyond m saves |m|, a row on the other side of zero
loses |m|, and a row between them saves 2|d| - |m|. So

    score = 2 * (the sum of w|d| over the rows between) + |m| * (weight beyond - the other weight)

No row beyond m appears by its size, so an outlier cannot round the other rows' gains away. Every
sum here therefore runs outwards from the node's median, in one *half* of its ranked rows.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from .criteria cimport Mass, Ranked, median_weight, ranked_rows
from .worker cimport Scratch, spend, take

cdef enum:
    ABOVE = 0
    BELOW = 1
    STEPS_A_ROW = 16  # what a walking median may take before the tree takes over
    FARTHEST_WALK = 128  # in units of `reach`: rows beyond it would leave rounding in the sums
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


cdef struct Half:
    # The ranked rows above or below the node's median. The i-th outwards is `nearest[i * step]`.
    const Ranked* nearest
    intp step, n_rows
    intp first_sum  # where its sums start in a tree


cdef inline Half half_of(const Summary* summary, intp output, intp side) noexcept nogil:
    cdef const Ranked* rows = ranked_rows(summary, output)
    cdef intp n_lower = summary.n_lower[output]
    if side == BELOW:
        return Half(nearest=rows + n_lower, step=-1, n_rows=n_lower, first_sum=0)
    return Half(
        nearest=rows + n_lower + 1, step=1, n_rows=summary.n_rows - n_lower, first_sum=n_lower + 1
    )


cdef inline void add_mass(Mass* mass, const Ranked* row) noexcept nogil:
    mass.weight += row.weight
    mass.moment += row.weight * fabs(row.deviation)


cdef inline double score_at(
    const Ranked* median, Mass between, double surplus
) noexcept nogil:
    """The formula above. `surplus` is the side's weight in the median's half, less the rest."""
    return 2 * between.moment + fabs(median.deviation) * (surplus - 2 * between.weight)


cdef int score_medians(
    Worker* worker, const Summary* summary, const Sequence* sequence, intp missing_branch,
    Sides left, Sides right
) except -1 nogil:
    """Adds to both sides' scores, and sets their values.

    The only group allowed in the sequence is a sparse feature's zeros.
    """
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
    """Follows the median along a linked list.

    Says whether it finished: uneven weights can make it jump too far, or it may meet an outlier.
    """
    cdef intp n = summary.n_rows, i, rank = prefixes.ranks[0], scored = 0
    cdef intp n_lower = summary.n_lower[prefixes.output], steps_left = STEPS_A_ROW * n
    cdef Scratch mark = worker.scratch
    cdef Ranked* rows = <Ranked*>take(worker, (n + 2) * sizeof(Ranked))
    cdef double* scores = <double*>take(worker, prefixes.n_lengths * 8)
    cdef Ranked* median = rows + rank
    cdef Ranked* other
    memcpy(rows, ranked_rows(summary, prefixes.output), (n + 2) * sizeof(Ranked))
    # Unlinking the rows backwards leaves each knowing its neighbours at the time when it joins.
    for i in range(n - 1, 0, -1):
        other = rows + prefixes.ranks[i]
        rows[other.links[BELOW]].links[ABOVE] = other.links[ABOVE]
        rows[other.links[ABOVE]].links[BELOW] = other.links[BELOW]
        if i & POLL_MASK == 0:
            spend(worker, 4 * POLL_MASK)

    cdef double weight = median.weight
    cdef double balance = 0  # weight below the median, less weight above it
    # The sum of w|d| between the two medians: of w d below this one, less that below the node's.
    cdef double moment = -(rank <= n_lower) * median.weight * median.deviation
    cdef double sign, farthest = fabs(median.deviation), limit = FARTHEST_WALK * summary.reach
    cdef intp is_below
    for i in range(1, n + 1):
        if steps_left < 0 or farthest > limit:
            break
        while scored < prefixes.n_lengths and prefixes.lengths[scored] <= i:
            scores[scored] = 2 * moment + median.deviation * (median.weight - balance)
            if summary.problem.monotonic:
                prefixes.values[scored * prefixes.step] = median_value(
                    rows, median, balance, weight, n
                )
            scored += 1
        if scored == prefixes.n_lengths:
            break
        rank = prefixes.ranks[i]
        other = rows + rank
        rows[other.links[BELOW]].links[ABOVE] = rows[other.links[ABOVE]].links[BELOW] = rank
        is_below = <size_t>(<char*>other - <char*>median) >> (8 * sizeof(size_t) - 1)
        sign = 2 * is_below - 1
        weight, balance = weight + other.weight, balance + sign * other.weight
        moment += (is_below - (rank <= n_lower)) * other.weight * other.deviation
        while sign * balance > median.weight:
            rank = median.links[is_below]
            if rank == 0 or rank > n:
                break
            other = rows + rank
            balance -= sign * (median.weight + other.weight)
            median = other if is_below else median  # the lower of the two changes sides
            moment -= sign * median.weight * median.deviation
            median, farthest = other, max(farthest, fabs(other.deviation))
            steps_left -= 1
        if i & POLL_MASK == 0:
            spend(worker, 4 * POLL_MASK)
    if scored == prefixes.n_lengths:
        for i in range(scored):
            prefixes.scores[i * prefixes.step] += scores[i]
    worker.scratch = mark
    return scored == prefixes.n_lengths


cdef inline double median_value(
    const Ranked* rows, const Ranked* median, double balance, double weight, intp n
) noexcept nogil:
    """Midway to a neighbour if the weight halves exactly between them."""
    cdef intp rank = median.links[balance > 0]
    cdef double heavier_side = (weight - median.weight + fabs(balance)) / 2
    cdef bint halves = heavier_side >= median_weight(weight, -1) and 0 < rank <= n
    return (median.deviation + rows[rank].deviation) / 2 if halves else median.deviation


# A *tree* is a Fenwick tree for each half, over places from 1 outwards, with the total at place 0.

cdef inline void add_to_tree(Mass* tree, const Half* halves, const Ranked* row) noexcept nogil:
    cdef const Half* half = halves + (row <= halves[BELOW].nearest)
    cdef intp place = (row - half.nearest) * half.step + 1
    add_mass(tree + half.first_sum, row)
    while place <= half.n_rows:
        add_mass(tree + half.first_sum + place, row)
        place += place & -place


cdef inline void clear_from_tree(Mass* tree, const Half* halves, const Ranked* row) noexcept nogil:
    cdef const Half* half = halves + (row <= halves[BELOW].nearest)
    cdef intp place = (row - half.nearest) * half.step + 1
    tree[half.first_sum] = Mass(0, 0)
    while place <= half.n_rows:
        tree[half.first_sum + place] = Mass(0, 0)
        place += place & -place


cdef int plant_trees(Worker* worker, Summary* summary) except -1 nogil:
    """Builds an empty tree and, for each output, one of all rows, as sparse features need."""
    cdef intp n = summary.n_rows, size = (summary.n_outputs + 1) * (n + 2), output, rank
    cdef Half halves[2]
    summary.trees = <Mass*>memset(take(worker, size * sizeof(Mass)), 0, size * sizeof(Mass))
    for output in range(summary.n_outputs):
        halves[:] = [half_of(summary, output, ABOVE), half_of(summary, output, BELOW)]
        for rank in range(1, n + 1):
            add_to_tree(
                summary.trees + (output + 1) * (n + 2), halves, ranked_rows(summary, output) + rank
            )
    return 0


cdef inline Mass tree_sum(const Mass* part, const Mass* whole, intp i) noexcept nogil:
    if whole == NULL:
        return part[i]
    return Mass(whole[i].weight - part[i].weight, whole[i].moment - part[i].moment)


cdef inline const Ranked* find_row(
    const Half* half, const Mass* part, const Mass* whole, double target, Mass* between
) noexcept nogil:
    """The row at which a half's weight reaches `target`; `between` gets the sums before it."""
    cdef intp place = 0, step = 1
    cdef Mass more
    between[0] = Mass(0, 0)
    while 2 * step <= half.n_rows:
        step *= 2
    while step:
        if place + step < half.n_rows:
            more = tree_sum(part, whole, half.first_sum + place + step)
            if between.weight + more.weight < target:
                place += step
                between[0] = Mass(between.weight + more.weight, between.moment + more.moment)
        step //= 2
    return half.nearest + place * half.step


cdef void score_tree(
    const Summary* summary, const Half* halves, const Mass* part, const Mass* whole,
    Prefixes* prefixes, intp cut
) noexcept nogil:
    """Scores the rows in `part` or, if `whole` is given, all the others."""
    cdef double above = tree_sum(part, whole, halves[ABOVE].first_sum).weight
    cdef double below = tree_sum(part, whole, halves[BELOW].first_sum).weight
    cdef double lighter = min(above, below), heavier = max(above, below)
    cdef double reached = median_weight(above + below, -1), passed = median_weight(above + below, 1)
    cdef intp side = BELOW if below >= above else ABOVE
    cdef Mass between
    cdef const Ranked* median = find_row(halves + side, part, whole, reached - lighter, &between)
    prefixes.scores[cut * prefixes.step] += score_at(median, between, heavier - lighter)
    if summary.problem.monotonic:
        if lighter >= reached:  # the halves weigh the same, so each holds a median
            median = find_row(halves + 1 - side, part, whole, passed - heavier, &between)
        prefixes.values[cut * prefixes.step] = (
            median.deviation
            + find_row(halves + side, part, whole, passed - lighter, &between).deviation
        ) / 2


cdef int search_medians(Worker* worker, const Summary* summary, Prefixes* prefixes) except -1 nogil:
    """Finds each median in a tree: slower than walking, but O(log n) whatever the weights."""
    cdef intp size = summary.n_rows + 2, output = prefixes.output, i = 0, cut = 0, first_unscored
    cdef const Ranked* rows = ranked_rows(summary, output)
    cdef Half[2] halves = [half_of(summary, output, ABOVE), half_of(summary, output, BELOW)]
    cdef Scratch mark = worker.scratch
    cdef Mass* part = summary.trees
    if part == NULL:
        part = <Mass*>memset(take(worker, size * sizeof(Mass)), 0, size * sizeof(Mass))
    while cut < prefixes.n_lengths:
        if prefixes.lengths[cut] == i:
            score_tree(summary, halves, part, NULL, prefixes, cut)
            cut += 1
        elif prefixes.ranks[i]:
            add_to_tree(part, halves, rows + prefixes.ranks[i])
            i += 1
        else:
            break
        spend(worker, 64)
    for i in range(i):
        clear_from_tree(part, halves, rows + prefixes.ranks[i])

    # A side that holds the unlisted rows is all rows less the other side.
    first_unscored, i = cut, prefixes.n_items
    for cut in range(prefixes.n_lengths - 1, first_unscored - 1, -1):
        while i > prefixes.lengths[cut]:
            i -= 1
            add_to_tree(part, halves, rows + prefixes.ranks[i])
        score_tree(summary, halves, part, summary.trees + (output + 1) * size, prefixes, cut)
    for i in range(i, prefixes.n_items):
        clear_from_tree(part, halves, rows + prefixes.ranks[i])
    worker.scratch = mark
    return 0


cdef struct Checkpoints:
    # A half's rows by group, and each group's sums before every CHECKPOINT-th row and at the end.
    Half half
    const uint16_t* groups  # the i-th row's is at `i * half.step`
    intp n_groups, last
    Mass* sums


cdef int score_subset_medians(
    Worker* worker, const Summary* summary, const uint16_t* members, intp n_members, double* scores
) except -1 nogil:
    """Adds the score of each subset of a few groups, as a bit mask; `members` has each row's."""
    cdef intp n = summary.n_rows, output, row, side, subset
    cdef Scratch mark = worker.scratch
    cdef uint16_t* member_at = <uint16_t*>take(worker, (n + 2) * 2)
    cdef Checkpoints halves[2]
    for output in range(summary.n_outputs):
        for row in range(n):
            member_at[summary.ranks[output * n + row]] = members[row]
        for side in range(2):
            halves[side].half, halves[side].n_groups = half_of(summary, output, side), n_members
            halves[side].groups = member_at + summary.n_lower[output] + (side == ABOVE)
            sum_checkpoints(worker, halves + side)
        for subset in range(1, (1 << n_members) - 1):
            scores[subset] += score_subset(halves, subset)
        spend(worker, n + (32 << n_members))
    worker.scratch = mark
    return 0


cdef int sum_checkpoints(Worker* worker, Checkpoints* points) except -1 nogil:
    cdef size_t size = points.n_groups * sizeof(Mass)
    cdef intp i
    points.last = (points.half.n_rows + CHECKPOINT - 1) // CHECKPOINT
    points.sums = <Mass*>take(worker, (points.last + 1) * size)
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


cdef inline double score_subset(const Checkpoints* halves, intp subset) noexcept nogil:
    """Bisects the heavier half's checkpoints, and walks the last few rows to the median."""
    cdef double above = sum_subset(halves + ABOVE, halves[ABOVE].last, subset).weight
    cdef double below = sum_subset(halves + BELOW, halves[BELOW].last, subset).weight
    cdef double target = median_weight(above + below, -1) - min(above, below)
    cdef const Checkpoints* points = halves + (BELOW if below >= above else ABOVE)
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
        if subset >> points.groups[i * points.half.step] & 1:
            if between.weight + row.weight >= target:
                break
            add_mass(&between, row)
        row += points.half.step
    return score_at(row, between, fabs(above - below))
