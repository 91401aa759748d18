# The best subset of a nominal feature's levels: by their order, by trying all, or by a knapsack.
#
# From criteria/sides.pxi: ANY_SHAPE, CHANNELS, ONE_POISSON, ROWS, TWO_CLASSES, WEIGHT, add_sums,
#     score
# From criteria/ranking.pxi: Ranked, lean_of, needs_lean, ranked_rows, ranks_of, slack_at_quantile
# From criteria/summary.pxi: Summary, tolerance
# From criteria/scanner.pxi: Choice, Sequence, gain_of_sides, is_large_enough, scan_groups,
#     unlimited_sequence
# From criteria/subset_quantiles.pxi: score_subset_quantiles
# From search/levels.pxi: Levels, sums_of
# From search/subset_screen.pxi: can_screen_subsets, screen_subsets
# From search/audit.pxi: audit_cut

from libc.math cimport INFINITY, ceil
from libc.stdint cimport int32_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from fasttree._kernels.runtime.hashing cimport mix
from fasttree._kernels.runtime.hints cimport rarely
from fasttree._kernels.runtime.scratch cimport (
    take_doubles, take_int32s, take_uint16s, take_zeros
)
from fasttree._kernels.runtime.sorting cimport argsort
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp, note_work

# These limits are part of the documented search: they can change a tree.
cdef enum:
    EXHAUSTIVE_UP_TO = 14  # levels, besides the missing values
    MAX_STARTS = 8
    MAX_REFINEMENTS = 4
    KNAPSACK_CELLS = 1 << 18  # levels * sizes of a side, above which sizes are rounded
    FEWEST_SIZES = 64

cdef enum:
    EVERY_CUT = 0
    NOT_TAKEN = 0xFFFF  # in the knapsack: the level did not join the best set of this size

# Multiplying by 2^14 + 1 and subtracting twice drops a double's last 14 bits (Veltkamp).
cdef const double DROPS_14_BITS = 2.0 ** 14 + 1


cdef inline double rounded(double key) noexcept nogil:
    """Drops the last bits, so that keys equal up to rounding keep the order of their codes."""
    cdef double coarse = key * DROPS_14_BITS
    return coarse - (coarse - key) if -1e300 < key < 1e300 else key


cdef inline bint improves(
    const Summary* summary, const Levels* levels, double gain, double lean
) noexcept nogil:
    """Whether a cut beats the feature's best so far. On a tie, the first stays."""
    if lean and levels.choice.lean:
        return lean > levels.choice.lean
    return gain > levels.choice.gain + tolerance(summary, gain) and gain >= 0


cdef inline bint has_limits(const Levels* levels) noexcept nogil:
    return levels.limits.min_rows > 1 or levels.limits.min_weight > 0


cdef int scan_order(
    Worker* worker, Summary* summary, const Levels* levels, Sequence sequence,
    const int32_t* order, intp only_cut, Choice* choice
) except -1 nogil:
    """Scans the levels in an order, at one cut or EVERY_CUT. `sequence` brings the limits."""
    cdef intp n = levels.count, i
    sequence.items, sequence.cuts = take_int32s(worker, n), take_int32s(worker, n)
    for i in range(n):
        sequence.items[i] = ~levels.groups[order[i]]
        sequence.cuts[i] = i + 1 if only_cut == EVERY_CUT else only_cut
    sequence.n_items = sequence.n_present = n
    sequence.groups, sequence.n_cuts = levels.sums, n - 1 if only_cut == EVERY_CUT else 1
    return scan_groups(
        worker, summary, &sequence, levels.group_of_row, levels.step, levels.n_groups, choice
    )


cdef int try_order(
    Worker* worker, Summary* summary, Levels* levels, const double* keys, intp only_cut
) except -1 nogil:
    """Scans the levels in order of key, and says if that improved the best cut."""
    cdef Scratch mark = worker.scratch
    cdef int32_t* order = take_int32s(worker, levels.count)
    cdef Choice choice
    cdef intp i
    argsort(worker, keys, levels.count, order)
    scan_order(worker, summary, levels, levels.limits, order, only_cut, &choice)
    cdef bint is_better = improves(summary, levels, choice.gain, choice.lean)
    if is_better:
        levels.choice = choice
        for i in range(levels.count):
            levels.branches[order[i]] = i >= choice.position
    worker.scratch = mark
    return is_better


cdef int limits_bind(
    Worker* worker, Summary* summary, const Levels* levels, const double* keys
) except -1 nogil:
    """Whether a prefix in order of key, were there no limits on leaves, would beat the best cut."""
    if not has_limits(levels):
        return False
    cdef int32_t* order = take_int32s(worker, levels.count)
    cdef Choice choice
    argsort(worker, keys, levels.count, order)
    scan_order(worker, summary, levels, unlimited_sequence(NULL, NULL), order, EVERY_CUT, &choice)
    return improves(summary, levels, choice.gain, choice.lean)


cdef int find_keys(
    Worker* worker, const Summary* summary, const Levels* levels, intp channel, double* keys
) except -1 nogil:
    """Each level's mean in a channel; its odds for one of two classes; or its quantile."""
    cdef const double* sums
    cdef intp level
    if summary.criterion.needs_ranks:
        return find_quantiles(worker, summary, levels, channel, keys)
    for level in range(levels.count):
        sums = sums_of(summary, levels, level)
        if summary.shape == TWO_CLASSES:
            keys[level] = rounded(sums[CHANNELS + 1] / sums[CHANNELS])
        else:
            keys[level] = rounded(sums[CHANNELS + channel] / sums[WEIGHT])
    return 0


cdef int find_quantiles(
    Worker* worker, const Summary* summary, const Levels* levels, intp output, double* keys
) except -1 nogil:
    """Each level's lower quantile, from one pass over the ranked rows."""
    cdef intp n = summary.n_rows, group, row, rank, level
    cdef const Ranked* rows = ranked_rows(summary, output)
    cdef Scratch mark = worker.scratch
    cdef uint16_t* group_at = take_uint16s(worker, n + 1)
    cdef double* quantiles = take_zeros(worker, levels.n_groups)
    cdef double* to_go = take_doubles(worker, levels.n_groups)
    cdef double weight
    for group in range(levels.n_groups):
        weight = levels.sums[group * summary.width + WEIGHT]
        to_go[group] = summary.criterion.quantile * weight - slack_at_quantile(summary, weight)
    for row in range(n):
        group_at[ranks_of(summary, output)[row]] = levels.group_of_row[levels.step * row]
    for rank in range(1, n + 1):
        if to_go[group_at[rank]] > 0:
            quantiles[group_at[rank]] = rows[rank].deviation
        to_go[group_at[rank]] -= rows[rank].weight
    for level in range(levels.count):
        keys[level] = quantiles[levels.groups[level]]
    worker.scratch = mark
    return 0


cdef inline intp count_sizes(const Summary* summary, const Levels* levels) noexcept nogil:
    """How many sizes of a side that is too small the knapsack tells apart: one a row, if it can."""
    cdef double row_weight = summary.totals[WEIGHT] / summary.n_rows
    if summary.problem.store.weights_are_counts:
        row_weight = summary.weight_scale
    return <intp>min(
        ceil(max(levels.limits.min_rows, levels.limits.min_weight / row_weight)),
        max(KNAPSACK_CELLS // levels.count, <intp>FEWEST_SIZES),
    )


cdef inline intp size_of(const Sequence* limits, const double* sums, intp n_sizes) noexcept nogil:
    """How far a side is on its way to meeting both limits, from 0 to `n_sizes - 1`."""
    cdef double size = n_sizes - 1
    if limits.min_rows > 1:
        size = min(size, sums[ROWS] * (n_sizes / limits.min_rows))
    if limits.min_weight > 0:
        size = min(size, sums[WEIGHT] * (n_sizes / limits.min_weight))
    return <intp>size


cdef int try_knapsack(
    Worker* worker, Summary* summary, Levels* levels, intp slot, int direction
) except -1 nogil:
    """Finds the side that only just meets the limits with the highest (1) or lowest (-1) mean.

    If the best allowed subset is no prefix, one of its sides would be too small without its least
    extreme level: otherwise a level could cross over and gain. So take the levels from the most
    extreme, keep the best set of each size that is still too small, and score every set that a
    level completes. The scanner has the last word on the winner.
    """
    cdef Scratch mark = worker.scratch
    cdef intp n = levels.count, width = summary.width, n_sizes = count_sizes(summary, levels)
    cdef double mean = summary.totals[slot] / summary.totals[WEIGHT]
    cdef double* keys = take_doubles(worker, n)
    cdef int32_t* order = take_int32s(worker, n)
    cdef double* sets = take_zeros(worker, n_sizes * width)  # the sums of the best of each size
    cdef double* profits = take_doubles(worker, n_sizes)  # their deviations, in the direction
    cdef uint16_t* sources = take_uint16s(worker, n * n_sizes)  # the size before a level joined
    cdef double* whole = take_zeros(worker, width)
    cdef double* side = take_doubles(worker, width)
    cdef double* rest = take_doubles(worker, width)
    cdef const double* sums
    cdef double profit, gain, highest = -INFINITY
    cdef intp level, size, target, turn, i, best_turn = -1, best_size = 0
    for level in range(n):
        sums = sums_of(summary, levels, level)
        keys[level] = -direction * rounded(sums[slot] / sums[WEIGHT])
        add_sums(width, sums, whole)
    argsort(worker, keys, n, order)
    for size in range(n_sizes):
        profits[size] = -INFINITY if size else 0
    for turn in range(n):
        sums = sums_of(summary, levels, order[turn])
        profit = direction * (sums[slot] - mean * sums[WEIGHT])
        for size in range(n_sizes - 1, -1, -1):  # downwards, so that a level joins only once
            sources[turn * n_sizes + size] = NOT_TAKEN
            if profits[size] == -INFINITY:
                continue
            for i in range(width):
                side[i] = sets[size * width + i] + sums[i]
                rest[i] = whole[i] - side[i]
            if not is_large_enough(&levels.limits, side):
                target = max(size, size_of(&levels.limits, side, n_sizes))
                if profits[size] + profit > profits[target]:
                    profits[target], sources[turn * n_sizes + target] = profits[size] + profit, size
                    memcpy(sets + target * width, side, width * sizeof(double))
            elif is_large_enough(&levels.limits, rest):
                gain = score(summary, side, ANY_SHAPE) + score(summary, rest, ANY_SHAPE)
                if gain > highest:
                    highest, best_turn, best_size = gain, turn, size
        note_work(worker, n_sizes * width)

    cdef intp n_taken = 1
    if best_turn >= 0:
        memset(keys, 0, n * sizeof(double))
        keys[order[best_turn]] = direction
        for turn in range(best_turn - 1, -1, -1):
            if sources[turn * n_sizes + best_size] != NOT_TAKEN:
                keys[order[turn]], best_size = direction, sources[turn * n_sizes + best_size]
                n_taken += 1
        try_order(worker, summary, levels, keys, n_taken if direction < 0 else n - n_taken)
    worker.scratch = mark
    return 0


cdef int try_both_knapsacks(
    Worker* worker, Summary* summary, Levels* levels, intp slot
) except -1 nogil:
    try_knapsack(worker, summary, levels, slot, -1)
    return try_knapsack(worker, summary, levels, slot, 1)


cdef int refine(Worker* worker, Summary* summary, Levels* levels, double* keys) except -1 nogil:
    """Reorders the levels along the line between the means of the best cut's sides."""
    cdef intp width = summary.width, level, slot
    cdef intp end = CHANNELS + summary.n_outputs if summary.values else width
    cdef double* left = take_zeros(worker, width)
    cdef double* right = take_zeros(worker, width)
    cdef const double* sums
    for level in range(levels.count):
        add_sums(width, sums_of(summary, levels, level), right if levels.branches[level] else left)
    for level in range(levels.count):
        sums, keys[level] = sums_of(summary, levels, level), 0
        for slot in range(CHANNELS, end):
            keys[level] += sums[slot] / sums[WEIGHT] * (
                right[slot] / right[WEIGHT] - left[slot] / left[WEIGHT]
            )
        keys[level] = rounded(keys[level])
    return try_order(worker, summary, levels, keys, EVERY_CUT)


cdef int try_heuristic(
    Worker* worker, Summary* summary, Levels* levels, double* keys
) except -1 nogil:
    """Orders by each of the heaviest classes or first outputs, then refines the best cut."""
    cdef intp n_channels = summary.n_outputs if summary.values else summary.width - CHANNELS
    cdef intp n_starts = min(n_channels, <intp>MAX_STARTS), i, _
    cdef double* lightness = take_doubles(worker, n_channels)
    cdef int32_t* channels = take_int32s(worker, n_channels)
    for i in range(n_channels):
        lightness[i] = 0 if summary.values else -rounded(summary.totals[CHANNELS + i])
    argsort(worker, lightness, n_channels, channels)
    for i in range(n_starts):
        find_keys(worker, summary, levels, channels[i], keys)
        try_order(worker, summary, levels, keys, EVERY_CUT)
    for _ in range(MAX_REFINEMENTS):
        if levels.choice.gain < 0 or not refine(worker, summary, levels, keys):
            break
    if has_limits(levels):
        for i in range(n_starts):
            find_keys(worker, summary, levels, channels[i], keys)
            if limits_bind(worker, summary, levels, keys):
                try_both_knapsacks(worker, summary, levels, CHANNELS + channels[i])
    return 0


cdef double* sum_subsets(
    Worker* worker, const Summary* summary, const Levels* levels, intp first, intp count
) except NULL nogil:
    """The sums of every subset of some levels, in order of bit mask."""
    cdef intp width = summary.width, level, subset, i
    cdef double* table = take_doubles(worker, width << count)
    cdef const double* sums
    memset(table, 0, width * sizeof(double))
    for level in range(count):
        sums = sums_of(summary, levels, first + level)
        for subset in range(1 << level):
            for i in range(width):
                table[((1 << level) + subset) * width + i] = table[subset * width + i] + sums[i]
    return table


cdef double* score_subsets(
    Worker* worker, const Summary* summary, const Levels* levels
) except NULL nogil:
    """The `score` of every proper subset. Its sums join those of its low and high levels."""
    cdef intp n_low = levels.count // 2, width = summary.width, subset, of_low, of_high, i
    cdef const double* low = sum_subsets(worker, summary, levels, 0, n_low)
    cdef const double* high = sum_subsets(worker, summary, levels, n_low, levels.count - n_low)
    cdef double* scores = take_doubles(worker, 1 << levels.count)
    cdef double* sums = take_doubles(worker, width)
    for subset in range(1, (1 << levels.count) - 1):
        of_low, of_high = subset & ((1 << n_low) - 1), subset >> n_low
        for i in range(width):
            sums[i] = low[of_low * width + i] + high[of_high * width + i]
        scores[subset] = -INFINITY
        if is_large_enough(&levels.limits, sums):
            scores[subset] = score(summary, sums, ANY_SHAPE)
    note_work(worker, width << levels.count)
    return scores


cdef double* score_subsets_by_ranks(
    Worker* worker, const Summary* summary, const Levels* levels, const double* sign_scores
) except NULL nogil:
    """The quantile score of each subset that `sign_scores` allows."""
    cdef double* scores = take_doubles(worker, 1 << levels.count)
    cdef uint16_t* level_of_row = take_uint16s(worker, summary.n_rows)
    cdef uint16_t* level_of_group = take_uint16s(worker, levels.n_groups)
    cdef intp i
    for i in range(1, (1 << levels.count) - 1):
        scores[i] = min(sign_scores[i], 0.0)
    for i in range(levels.count):
        level_of_group[levels.groups[i]] = i
    for i in range(summary.n_rows):
        level_of_row[i] = level_of_group[levels.group_of_row[levels.step * i]]
    score_subset_quantiles(worker, summary, level_of_row, levels.count, scores)
    return scores


cdef double gain_of_subset(
    const Summary* summary, const Levels* levels, intp right, double* sums
) noexcept nogil:
    """Of the cut that sends the levels in a bit mask right. `sums` is room for both sides'."""
    cdef intp level, width = summary.width
    memset(sums, 0, 2 * width * sizeof(double))
    for level in range(levels.count):
        add_sums(width, sums_of(summary, levels, level), sums + width * ((right >> level) & 1))
    return gain_of_sides(summary, sums, ANY_SHAPE)


cdef inline void send_right(Levels* levels, intp subset) noexcept nogil:
    """Sets the levels' branches from a bit mask of those that go right."""
    cdef intp level
    for level in range(levels.count):
        levels.branches[level] = (subset >> level) & 1


cdef int try_screened_subsets(Worker* worker, Summary* summary, Levels* levels) except -1 nogil:
    """Like `try_all_subsets`, but scores only those whose bounds reach the best gain known."""
    cdef double unit, gain
    cdef const float* bounds = screen_subsets(worker, summary, levels, &unit)
    cdef double* sums = take_doubles(worker, 2 * summary.width)
    cdef const Loops* loops = summary.problem.table.loops
    cdef intp n_cuts = 1 << (levels.count - 1), cut, chosen = 0
    cdef int32_t* cuts = take_int32s(worker, n_cuts + MAX_LANES)
    cdef float highest = loops.find_highest(bounds, n_cuts)
    if rarely(summary.problem.methods.audits):
        for cut in range(1, n_cuts):
            gain = gain_of_subset(summary, levels, 2 * cut, sums)
            audit_cut(summary, gain if gain >= 0 else -INFINITY, bounds[cut] * unit)
    if highest * unit < levels.floor:
        return 0
    loops.find_reaching(bounds, n_cuts, highest, cuts)
    gain = max(levels.choice.gain, gain_of_subset(summary, levels, 2 * cuts[0], sums))
    cdef float limit = max(levels.floor, gain - 2 * tolerance(summary, gain), 0.0) / unit
    for cut in cuts[:loops.find_reaching(bounds, n_cuts, limit, cuts)]:
        if bounds[cut] >= limit:
            gain = gain_of_subset(summary, levels, 2 * cut, sums)
            if improves(summary, levels, gain, 0):
                levels.choice.gain, chosen = gain, 2 * cut
                limit = max(limit, <float>((gain - 2 * tolerance(summary, gain)) / unit))
    if chosen:
        send_right(levels, chosen)
    return 0


cdef int try_all_subsets(Worker* worker, Summary* summary, Levels* levels) except -1 nogil:
    """Takes the first of the best subsets, in order of bit mask, if it beats the best cut."""
    if can_screen_subsets(summary, levels):
        return try_screened_subsets(worker, summary, levels)
    cdef intp everything = (1 << levels.count) - 1, right, chosen = 0
    cdef const double* sign_scores = score_subsets(worker, summary, levels)
    cdef const double* scores = sign_scores
    cdef double gain, lean
    if summary.criterion.needs_ranks:
        scores = score_subsets_by_ranks(worker, summary, levels, sign_scores)
    for right in range(2, everything, 2):  # the first level stays left
        gain, lean = summary.base + scores[right] + scores[everything - right], 0
        if gain == -INFINITY:
            continue
        gain = max(gain, 0.0)
        if needs_lean(summary, gain):
            gain, lean = 0, lean_of(summary, sign_scores[right] + sign_scores[everything - right])
        if improves(summary, levels, gain, lean):
            levels.choice.gain, levels.choice.lean, chosen = gain, lean, right
    if chosen:
        send_right(levels, chosen)
    return 0


cdef inline bint is_barren(const Summary* summary, const Levels* levels, intp level) noexcept nogil:
    """Whether a level's targets are all zero, so that under Poisson it cannot be a side alone."""
    return sums_of(summary, levels, level)[CHANNELS + 1] == 0


cdef inline bint has_barren_level(const Summary* summary, const Levels* levels) noexcept nogil:
    cdef intp level
    if summary.criterion.needs_positive_sides:
        for level in range(levels.count):
            if is_barren(summary, levels, level):
                return True
    return False


cdef int try_barren_with_one(Worker* worker, Summary* summary, Levels* levels) except -1 nogil:
    """Where the barren levels alone would be the best side, they are best joined by one other."""
    cdef intp width = summary.width, level, other, chosen = -1
    cdef double* sums = take_doubles(worker, 2 * width)
    cdef double* barren = take_zeros(worker, width)
    cdef double* before = take_zeros(worker, width)
    cdef double* after = take_zeros(worker, (levels.count + 1) * width)  # the others from each on
    cdef double gain
    for level in range(levels.count - 1, -1, -1):
        memcpy(after + level * width, after + (level + 1) * width, width * sizeof(double))
        add_sums(
            width, sums_of(summary, levels, level),
            barren if is_barren(summary, levels, level) else after + level * width,
        )
    for other in range(levels.count):
        if is_barren(summary, levels, other):
            continue
        memcpy(sums, barren, width * sizeof(double))
        memcpy(sums + width, before, width * sizeof(double))
        add_sums(width, sums_of(summary, levels, other), sums)
        add_sums(width, after + (other + 1) * width, sums + width)
        add_sums(width, sums_of(summary, levels, other), before)
        gain = gain_of_sides(summary, sums, ONE_POISSON)
        if improves(summary, levels, gain, 0):
            levels.choice.gain, chosen = gain, other
    if chosen >= 0:
        for level in range(levels.count):
            levels.branches[level] = not (level == chosen or is_barren(summary, levels, level))
    return 0


cdef int choose_subset(Worker* worker, Summary* summary, Levels* levels) except -1 nogil:
    """Sets the levels' `choice` and `branches` to the best subset that the search finds."""
    cdef double* keys = take_doubles(worker, levels.count)
    cdef bint is_few = levels.count - levels.has_missing <= EXHAUSTIVE_UP_TO
    if summary.shape == ANY_SHAPE:
        if is_few:
            return try_all_subsets(worker, summary, levels)
        return try_heuristic(worker, summary, levels, keys)
    # With one channel the best subset is a prefix in order of mean, unless a rule forbids that one.
    find_keys(worker, summary, levels, 0, keys)
    try_order(worker, summary, levels, keys, EVERY_CUT)
    cdef bint has_barren = has_barren_level(summary, levels)
    if has_barren and not (is_few and has_limits(levels)):
        try_barren_with_one(worker, summary, levels)
    if not has_limits(levels) or not (has_barren or limits_bind(worker, summary, levels, keys)):
        return 0
    if is_few:
        return try_all_subsets(worker, summary, levels)
    return try_both_knapsacks(worker, summary, levels, CHANNELS + (summary.shape == TWO_CLASSES))


cdef int draw_subset(Worker* worker, Summary* summary, Levels* levels) except -1 nogil:
    """Scores one random subset: each level tosses a coin, again if they all fall alike."""
    cdef double* keys = take_doubles(worker, levels.count)
    cdef uint64_t seed = feature_hash(summary.node, levels.feature)
    cdef intp level, n_right = 0
    while n_right == 0 or n_right == levels.count:
        seed, n_right = mix(seed, 0), 0
        for level in range(levels.count):
            keys[level] = mix(seed, levels.codes[level] + 1) & 1
            n_right += <intp>keys[level]
    return try_order(worker, summary, levels, keys, levels.count - n_right)
