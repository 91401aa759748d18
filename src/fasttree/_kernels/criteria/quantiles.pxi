# The score of a side under a quantile loss: running weighted quantiles, along a sequence.
#
# A side's score is what it saves by moving its prediction from the node's quantile to its own, m.
# Take the median, with deviations d from the node's. A row beyond m saves |m|, a row on the other
# side of zero loses |m|, and a row between them saves 2|d| - |m|. So
#
#     score = 2 * (the sum of w|d| between) + |m| * (surplus - 2 * the weight between)
#
# where `surplus` is the side's weight in m's *half* of the node's ranked rows, less that in the
# other half. Any other quantile only weighs the halves by their slopes. The quantile is where the
# weight between reaches half of the surplus.
#
# No row beyond m appears by its size, so an outlier cannot round the other rows' gains away. That
# is why every sum here runs outwards from the node's quantile.
#
# From criteria/ranking.pxi: ABOVE, BELOW, Mass, Ranked, ranked_rows, ranks_of, slack_at_quantile,
#     slope_of, tail_share, weight_slack
# From criteria/summary.pxi: Summary
# From criteria/scanner.pxi: Sequence, Sides

from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fasttree._kernels.runtime.scratch cimport take, take_doubles, take_int32s, take_zeroed
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp, note_work

cdef enum:
    FARTHEST_WALK = 128  # in units of `reach`: rows beyond it would leave rounding in the sums
    STEPS_BETWEEN_POLLS = 1 << 16
    WORK_PER_STEP = 4  # in cells
    WORK_PER_TREE_STEP = 64

# A walk adds and removes whole rows. Costs shrink with the tail's share and that rounding does not,
# so with a thinner tail than this it would outgrow the width of a tie.
cdef const double THINNEST_WALKED_TAIL = 2.0 ** -8


cdef struct Prefixes:
    # Rows in the order in which they join a side, and the lengths at which to score it.
    intp output, n_items, n_lengths
    int32_t* ranks  # 0 stands for all the rows that are not listed
    int32_t* lengths
    double* scores
    double* values  # NULL unless wanted
    intp step  # through the last two


cdef struct Half:
    # The ranked rows above or below the node's quantile. The i-th outwards is `nearest[i * step]`.
    const Ranked* nearest
    intp step, n_rows
    intp first_sum  # where its sums start in a tree
    double least_weight  # of any row


cdef inline Half half_of(const Summary* summary, intp output, intp side) noexcept nogil:
    cdef const Ranked* rows = ranked_rows(summary, output)
    cdef intp n_lower = summary.ranking.n_lower[output]
    if side == BELOW:
        return Half(
            nearest=rows + n_lower, step=-1, n_rows=n_lower, first_sum=0,
            least_weight=summary.least_weight,
        )
    return Half(
        nearest=rows + n_lower + 1, step=1, n_rows=summary.n_rows - n_lower, first_sum=n_lower + 1,
        least_weight=summary.least_weight,
    )


cdef inline void add_mass(Mass* mass, const Ranked* row) noexcept nogil:
    mass.weight += row.weight
    mass.moment += row.weight * fabs(row.deviation)


cdef inline double surplus_below(double quantile, double above, double below) noexcept nogil:
    """For a side with these weights in the two halves. If negative, its quantile lies above."""
    return slope_of(quantile, BELOW) * below - slope_of(quantile, ABOVE) * above


cdef inline double score_at(const Ranked* quantile, Mass between, double surplus) noexcept nogil:
    return 2 * between.moment + fabs(quantile.deviation) * (fabs(surplus) - 2 * between.weight)


cdef int score_quantiles(
    Worker* worker, const Summary* summary, const Sequence* sequence, intp missing_branch,
    Sides left, Sides right
) except -1 nogil:
    """Adds to both sides' scores, and sets their values if those are wanted.

    The only group allowed in the sequence is a sparse feature's zeros.
    """
    cdef intp n = sequence.n_items, n_cuts = sequence.n_cuts, i, item, output
    cdef intp n_first = n - sequence.n_present if missing_branch == LEFT else 0
    cdef Scratch mark = worker.scratch
    cdef int32_t* ranks = take_int32s(worker, n)
    cdef int32_t* lengths = take_int32s(worker, n_cuts)
    cdef Prefixes prefixes
    cdef bint lists_all_rows = True
    for output in range(summary.n_outputs):
        for i in range(n):
            item = sequence.items[i - n_first if i >= n_first else sequence.n_present + i]
            ranks[i] = ranks_of(summary, output)[item] if item >= 0 else 0
            lists_all_rows &= item >= 0
        note_work(worker, n)
        for i in range(n_cuts):
            lengths[i] = n_first + sequence.cuts[i]
        prefixes = Prefixes(
            output=output, n_items=n, n_lengths=n_cuts, ranks=ranks, lengths=lengths,
            scores=left.scores, values=left.values, step=1,
        )
        score_prefixes(worker, summary, &prefixes, lists_all_rows)

        reverse(ranks, n)
        reverse(lengths, n_cuts)
        for i in range(n_cuts):
            lengths[i] = n - lengths[i]
        prefixes.scores, prefixes.step = right.scores + n_cuts - 1, -1
        prefixes.values = right.values + n_cuts - 1 if right.values else NULL
        score_prefixes(worker, summary, &prefixes, lists_all_rows)
    worker.scratch = mark
    return 0


cdef inline void reverse(int32_t* values, intp n) noexcept nogil:
    cdef intp i
    for i in range(n // 2):
        values[i], values[n - 1 - i] = values[n - 1 - i], values[i]


cdef int score_prefixes(
    Worker* worker, const Summary* summary, Prefixes* prefixes, bint may_walk
) except -1 nogil:
    cdef double quantile = summary.criterion.quantile
    if may_walk and tail_share(summary) >= THINNEST_WALKED_TAIL and (
        walk_quantiles(worker, summary, prefixes, 0.5) if quantile == 0.5  # compiles without slopes
        else walk_quantiles(worker, summary, prefixes, quantile)
    ):
        return 0
    return search_quantiles(worker, summary, prefixes)


cdef inline int walk_quantiles(
    Worker* worker, const Summary* summary, Prefixes* prefixes, double quantile
) except -1 nogil:
    """Follows the quantile along a linked list of the rows that have joined.

    Says whether it finished: uneven weights can make it jump too far, or it may meet an outlier.
    """
    cdef intp n = summary.n_rows, i, rank = prefixes.ranks[0], scored = 0
    cdef intp n_lower = summary.ranking.n_lower[prefixes.output], steps_left = STEPS_PER_ROW * n
    cdef Scratch mark = worker.scratch
    cdef Ranked* rows = <Ranked*>take(worker, n + 2, sizeof(Ranked))
    cdef double* scores = take_doubles(worker, prefixes.n_lengths)
    cdef Ranked* at = rows + rank
    cdef Ranked* other
    memcpy(rows, ranked_rows(summary, prefixes.output), (n + 2) * sizeof(Ranked))
    # Unlinking the rows backwards leaves each knowing its neighbours at the time when it joins.
    for i in range(n - 1, 0, -1):
        other = rows + prefixes.ranks[i]
        rows[other.links[BELOW]].links[ABOVE] = other.links[ABOVE]
        rows[other.links[ABOVE]].links[BELOW] = other.links[BELOW]
        if i % STEPS_BETWEEN_POLLS == 0:
            note_work(worker, WORK_PER_STEP * STEPS_BETWEEN_POLLS)

    cdef double weight = at.weight
    cdef double balance = 0  # `surplus_below`, for the rows on either side of the one it is at
    # The sum of w|d| between the two quantiles: of w d below this one, less that below the node's.
    cdef double moment = -(rank <= n_lower) * at.weight * at.deviation
    cdef double farthest = fabs(at.deviation), limit = FARTHEST_WALK * summary.ranking.reach
    cdef double sign, slope, other_slope
    cdef intp side
    for i in range(1, n + 1):
        if steps_left < 0 or farthest > limit:
            break
        while scored < prefixes.n_lengths and prefixes.lengths[scored] <= i:
            scores[scored] = 2 * moment + at.deviation * (
                slope_of(quantile, ABOVE) * at.weight - balance
            )
            if prefixes.values:
                prefixes.values[scored * prefixes.step] = value_at_walk(
                    summary, rows, at, balance, weight
                )
            scored += 1
        if scored == prefixes.n_lengths:
            break
        rank = prefixes.ranks[i]
        other = rows + rank
        rows[other.links[BELOW]].links[ABOVE] = rows[other.links[ABOVE]].links[BELOW] = rank
        # It is BELOW if it lies before `at`. Reading the sign bit avoids a branch.
        side = <size_t>(<char*>other - <char*>at) >> (8 * sizeof(size_t) - 1)
        sign, slope = 2 * side - 1, slope_of(quantile, side)
        other_slope = slope_of(quantile, 1 - side)
        weight, balance = weight + other.weight, balance + sign * slope * other.weight
        moment += (side - (rank <= n_lower)) * other.weight * other.deviation
        while sign * balance > other_slope * at.weight:
            rank = at.links[side]
            if rank == 0 or rank > n:
                break
            other = rows + rank
            balance -= sign * (other_slope * at.weight + slope * other.weight)
            at = other if side == BELOW else at  # the lower of the two changes sides
            moment -= sign * at.weight * at.deviation
            at, farthest = other, max(farthest, fabs(other.deviation))
            steps_left -= 1
        if i % STEPS_BETWEEN_POLLS == 0:
            note_work(worker, WORK_PER_STEP * STEPS_BETWEEN_POLLS)
    if scored == prefixes.n_lengths:
        for i in range(scored):
            prefixes.scores[i * prefixes.step] += scores[i]
    worker.scratch = mark
    return scored == prefixes.n_lengths


cdef inline double value_at_walk(
    const Summary* summary, const Ranked* rows, const Ranked* at, double balance, double weight
) noexcept nogil:
    """Midway to a neighbour if the quantile's share ends exactly between them."""
    cdef double quantile = summary.criterion.quantile, slack = slack_at_quantile(summary, weight)
    cdef intp rank = 0
    if balance / 2 >= quantile * at.weight - slack:
        rank = at.links[BELOW]
    elif -balance / 2 >= (1 - quantile) * at.weight - slack:
        rank = at.links[ABOVE]
    return (at.deviation + rows[rank].deviation) / 2 if 0 < rank <= summary.n_rows else at.deviation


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
    cdef intp size = summary.n_rows + 2, output, rank
    cdef Mass* trees = <Mass*>take_zeroed(worker, (summary.n_outputs + 1) * size, sizeof(Mass))
    cdef Half halves[2]
    summary.ranking.trees = trees
    for output in range(summary.n_outputs):
        halves[:] = [half_of(summary, output, ABOVE), half_of(summary, output, BELOW)]
        for rank in range(1, summary.n_rows + 1):
            add_to_tree(trees + (output + 1) * size, halves, ranked_rows(summary, output) + rank)
    return 0


cdef inline Mass tree_sum(
    const Half* half, const Mass* part, const Mass* whole, intp place
) noexcept nogil:
    """One sum of the rows in `part` or, if `whole` is given, of all the others.

    A difference that is lighter than any row is only rounding, and would mislead a thin tail.
    """
    cdef intp i = half.first_sum + place
    if whole == NULL:
        return part[i]
    if whole[i].weight - part[i].weight < half.least_weight / 2:
        return Mass(0, 0)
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
            more = tree_sum(half, part, whole, place + step)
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
    cdef double above = tree_sum(halves + ABOVE, part, whole, 0).weight
    cdef double below = tree_sum(halves + BELOW, part, whole, 0).weight
    cdef double surplus = surplus_below(summary.criterion.quantile, above, below)
    cdef double target = fabs(surplus) / 2, slack = weight_slack(summary, above, below)
    cdef intp side = BELOW if surplus >= 0 else ABOVE
    cdef Mass between
    cdef const Ranked* nearer = find_row(halves + side, part, whole, target - slack, &between)
    prefixes.scores[cut * prefixes.step] += score_at(nearer, between, surplus)
    if prefixes.values:
        if target <= slack:  # the share ends between the halves
            nearer = find_row(halves + 1 - side, part, whole, slack - target, &between)
        # A tail thinner than the slack must not lead past the side's last row.
        target = min(target + slack, (below if side == BELOW else above) - slack)
        prefixes.values[cut * prefixes.step] = (
            nearer.deviation + find_row(halves + side, part, whole, target, &between).deviation
        ) / 2


cdef int search_quantiles(
    Worker* worker, const Summary* summary, Prefixes* prefixes
) except -1 nogil:
    """Finds each quantile in a tree: slower than walking, but O(log n) whatever the weights."""
    cdef intp size = summary.n_rows + 2, output = prefixes.output, i = 0, cut = 0, first_unscored
    cdef const Ranked* rows = ranked_rows(summary, output)
    cdef Half[2] halves = [half_of(summary, output, ABOVE), half_of(summary, output, BELOW)]
    cdef Scratch mark = worker.scratch
    cdef Mass* part = summary.ranking.trees
    if part == NULL:
        part = <Mass*>take_zeroed(worker, size, sizeof(Mass))
    while cut < prefixes.n_lengths:
        if prefixes.lengths[cut] == i:
            score_tree(summary, halves, part, NULL, prefixes, cut)
            cut += 1
        elif prefixes.ranks[i]:
            add_to_tree(part, halves, rows + prefixes.ranks[i])
            i += 1
        else:
            break
        note_work(worker, WORK_PER_TREE_STEP)
    for i in range(i):
        clear_from_tree(part, halves, rows + prefixes.ranks[i])

    # A side that holds the unlisted rows is all rows less the other side.
    first_unscored, i = cut, prefixes.n_items
    for cut in range(prefixes.n_lengths - 1, first_unscored - 1, -1):
        while i > prefixes.lengths[cut]:
            i -= 1
            add_to_tree(part, halves, rows + prefixes.ranks[i])
        score_tree(summary, halves, part, part + (output + 1) * size, prefixes, cut)
    for i in range(i, prefixes.n_items):
        clear_from_tree(part, halves, rows + prefixes.ranks[i])
    worker.scratch = mark
    return 0
