"""Cuts on nominal features: a subset of the levels, or a branch for each.

A missing value counts as one more level, the last.
"""

from libc.math cimport INFINITY, M_LOG2E, M_PI_4, ceil, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from .criteria cimport (
    ANY_SHAPE, CHANNELS, ROWS, TWO_CLASSES, WEIGHT, Ranked, add_sums, entropy_cost, gini_cost,
    mean_of, median_weight, score, sum_squares, tolerance, weight_of
)
from .groups cimport sum_groups
from .medians cimport score_subset_medians
from .nodes cimport NO_BRANCH, LevelRecord
from .problem cimport ABSOLUTE_ERROR, GINI, POISSON, Sequence, feature_hash, level_codes, mix
from .scanner cimport (
    Choice, is_gainless_median_cut, is_large_enough, lean_of, scan_groups, sequence_for, takes_lead
)
from .sorting cimport argsort
from .worker cimport Scratch, spend, take

cdef enum:
    EXHAUSTIVE_UP_TO = 14
    MAX_STARTS = 8
    MAX_REFINEMENTS = 4
    FILLING_CELLS = 1 << 18  # levels * sizes of a side, above which sizes are rounded
    FEWEST_SIZES = 64
    NOT_TAKEN = 0xFFFF
    PRIOR_ROWS = 5


cdef struct Levels:
    # The levels present in a node, in order of code.
    intp feature, count, n_groups
    int32_t* codes
    int32_t* groups  # where each level's sums are
    double* sums
    const uint16_t* group_of_row  # at `step * row`
    intp step
    bint has_missing
    Sequence rules  # without items
    uint16_t* branches  # of the best cut so far
    Choice choice


cdef inline const double* sums_of(
    const Summary* summary, const Levels* levels, intp level
) noexcept nogil:
    return levels.sums + levels.groups[level] * summary.width


cdef inline int find_levels(Worker* worker, const Summary* summary, Levels* levels) except -1 nogil:
    cdef intp n = summary.n_rows, missing = summary.problem.features[levels.feature].n_levels, i
    cdef const uint16_t* codes = level_codes(summary.problem, levels.feature, summary.node.start)
    cdef intp room = min(n, missing + 1) + 1, count = 0
    cdef double* values
    cdef int32_t* order
    cdef uint16_t* renumbered = NULL
    levels.codes = levels.groups = <int32_t*>take(worker, room * 4)
    levels.group_of_row, levels.step, levels.n_groups = codes, 4, missing + 1
    if missing > 4 * n:  # most levels are absent: number those that are not
        values, order = <double*>take(worker, n * 8), <int32_t*>take(worker, n * 4)
        renumbered, levels.groups = <uint16_t*>take(worker, n * 2), <int32_t*>take(worker, room * 4)
        for i in range(n):
            values[i] = codes[4 * i]
        argsort(worker, values, n, order)
        for i in range(n):
            levels.codes[count], levels.groups[count] = codes[4 * order[i]], count
            count += i == 0 or values[order[i]] > values[order[i - 1]]
            renumbered[order[i]] = count - 1
        levels.group_of_row, levels.step, levels.n_groups = renumbered, 1, count
    levels.sums = <double*>take(worker, levels.n_groups * summary.width * 8)
    sum_groups(summary, levels.group_of_row, levels.step, levels.n_groups, levels.sums)
    if renumbered == NULL:
        for i in range(missing + 1):
            levels.codes[count] = i
            count += levels.sums[i * summary.width + ROWS] > 0
    levels.count, levels.has_missing = count, levels.codes[count - 1] == missing
    return spend(worker, n + levels.n_groups * summary.width)


cdef inline bint improves(
    const Summary* summary, const Levels* levels, double gain, double lean
) noexcept nogil:
    if lean and levels.choice.lean:
        return lean > levels.choice.lean
    return gain > levels.choice.gain + tolerance(summary, gain) and gain >= 0


cdef int scan_order(
    Worker* worker, Summary* summary, const Levels* levels, Sequence sequence,
    const int32_t* order, intp only_cut, Choice* choice
) except -1 nogil:
    """Scans the levels in an order, at one cut or, given 0, all. `sequence` brings the limits."""
    cdef intp n = levels.count, i
    sequence.items, sequence.cuts = <int32_t*>take(worker, n * 4), <int32_t*>take(worker, n * 4)
    for i in range(n):
        sequence.items[i] = ~levels.groups[order[i]]
        sequence.cuts[i] = only_cut if only_cut else i + 1
    sequence.n_items = sequence.n_present = n
    sequence.groups, sequence.n_cuts = levels.sums, 1 if only_cut else n - 1
    return scan_groups(
        worker, summary, &sequence, levels.group_of_row, levels.step, levels.n_groups, choice
    )


cdef int try_order(
    Worker* worker, Summary* summary, Levels* levels, const double* keys, intp only_cut
) except -1 nogil:
    """Scans the levels in order of key, and says if that improved the best cut."""
    cdef Scratch mark = worker.scratch
    cdef intp n = levels.count, i
    cdef int32_t* order = <int32_t*>take(worker, n * 4)
    cdef Choice choice
    argsort(worker, keys, n, order)
    scan_order(worker, summary, levels, levels.rules, order, only_cut, &choice)
    cdef bint is_better = improves(summary, levels, choice.gain, choice.lean)
    if is_better:
        levels.choice = choice
        for i in range(n):
            levels.branches[order[i]] = i >= choice.position
    worker.scratch = mark
    return is_better


cdef inline bint has_limits(const Levels* levels) noexcept nogil:
    return levels.rules.min_rows > 1 or levels.rules.min_weight > 0


cdef int limits_bind(
    Worker* worker, Summary* summary, const Levels* levels, const double* keys
) except -1 nogil:
    """Whether a prefix in order of key, were there no limits on leaves, would beat the best cut."""
    cdef Sequence unlimited = levels.rules
    cdef Choice choice
    if not has_limits(levels):
        return False
    cdef int32_t* order = <int32_t*>take(worker, levels.count * 4)
    unlimited.min_rows = unlimited.min_weight = 0
    argsort(worker, keys, levels.count, order)
    scan_order(worker, summary, levels, unlimited, order, 0, &choice)
    return improves(summary, levels, choice.gain, choice.lean)


cdef int try_filling(
    Worker* worker, Summary* summary, Levels* levels, intp channel, int direction
) except -1 nogil:
    """Finds the side that only just meets the limits with the highest (1) or lowest (-1) mean.

    If the best allowed subset is no prefix, one of its sides would be too small without its least
    extreme level. So this is a knapsack: take the levels from the most extreme, keep the best set
    of each size that is still too small, and score every set that a level completes.
    """
    cdef Scratch mark = worker.scratch
    cdef intp n = levels.count, width = summary.width, level, size, target, turn, i
    cdef const Sequence* rules = &levels.rules
    cdef double mean = summary.totals[channel] / summary.totals[WEIGHT], gain, highest = -INFINITY
    cdef double row_weight = summary.totals[WEIGHT] / summary.n_rows
    if summary.problem.weights_are_counts:
        row_weight = summary.weight_scale
    cdef intp n_sizes = <intp>min(
        ceil(max(rules.min_rows, rules.min_weight / row_weight)),
        max(FILLING_CELLS // n, <intp>FEWEST_SIZES),
    )
    cdef double* keys = <double*>take(worker, n * 8)
    cdef int32_t* order = <int32_t*>take(worker, n * 4)
    cdef double* sets = <double*>memset(take(worker, n_sizes * width * 8), 0, n_sizes * width * 8)
    cdef double* profits = <double*>take(worker, n_sizes * 8)
    cdef uint16_t* sources = <uint16_t*>memset(take(worker, n * n_sizes * 2), 0xFF, n * n_sizes * 2)
    cdef double* whole = <double*>memset(take(worker, width * 8), 0, width * 8)
    cdef double* side = <double*>take(worker, width * 8)
    cdef double* rest = <double*>take(worker, width * 8)
    cdef const double* sums
    cdef double profit, filled
    cdef intp best_turn = -1, best_size = 0
    for level in range(n):
        sums = sums_of(summary, levels, level)
        keys[level] = -direction * rounded(sums[channel] / sums[WEIGHT])
        add_sums(width, sums, whole)
    argsort(worker, keys, n, order)
    for size in range(n_sizes):
        profits[size] = -INFINITY if size else 0
    for turn in range(n):
        sums = sums_of(summary, levels, order[turn])
        profit = direction * (sums[channel] - mean * sums[WEIGHT])
        for size in range(n_sizes - 1, -1, -1):
            if profits[size] == -INFINITY:
                continue
            for i in range(width):
                side[i] = sets[size * width + i] + sums[i]
                rest[i] = whole[i] - side[i]
            if not is_large_enough(rules, side):
                filled = INFINITY
                if rules.min_rows > 1:
                    filled = side[ROWS] * (n_sizes / rules.min_rows)
                if rules.min_weight > 0:
                    filled = min(filled, side[WEIGHT] * (n_sizes / rules.min_weight))
                target = max(size, <intp>min(filled, n_sizes - 1))
                if profits[size] + profit > profits[target]:
                    profits[target], sources[turn * n_sizes + target] = profits[size] + profit, size
                    memcpy(sets + target * width, side, width * 8)
            elif is_large_enough(rules, rest):
                gain = score(summary, side, ANY_SHAPE) + score(summary, rest, ANY_SHAPE)
                if gain > highest:
                    highest, best_turn, best_size = gain, turn, size
        spend(worker, n_sizes * width)

    cdef intp n_taken = 1
    if best_turn >= 0:
        memset(keys, 0, n * 8)
        keys[order[best_turn]] = direction
        for turn in range(best_turn - 1, -1, -1):
            if sources[turn * n_sizes + best_size] != NOT_TAKEN:
                keys[order[turn]], best_size = direction, sources[turn * n_sizes + best_size]
                n_taken += 1
        try_order(worker, summary, levels, keys, n_taken if direction < 0 else n - n_taken)
    worker.scratch = mark
    return 0


cdef inline double rounded(double key) noexcept nogil:
    """Drops the last bits, so that keys equal up to rounding keep the order of their codes."""
    cdef double coarse = key * 16385
    return coarse - (coarse - key) if -1e300 < key < 1e300 else key


cdef int find_keys(
    Worker* worker, const Summary* summary, const Levels* levels, intp channel, double* keys
) except -1 nogil:
    """Each level's mean in a channel; its odds for one of two classes; or its median."""
    cdef intp level, row, n = summary.n_rows
    cdef const double* sums
    if summary.criterion != ABSOLUTE_ERROR:
        for level in range(levels.count):
            sums = sums_of(summary, levels, level)
            if summary.shape == TWO_CLASSES:
                keys[level] = rounded(sums[CHANNELS + 1] / sums[CHANNELS])
            else:
                keys[level] = rounded(sums[CHANNELS + channel] / sums[WEIGHT])
        return 0
    cdef const Ranked* ranked = summary.ranked + channel * (n + 2) + 1
    cdef Scratch mark = worker.scratch
    cdef uint16_t* group_at = <uint16_t*>take(worker, n * 2)
    cdef double* medians = <double*>take(worker, 2 * levels.n_groups * 8)
    cdef double* unspent = medians + levels.n_groups
    for level in range(levels.n_groups):
        medians[level], unspent[level] = 0, median_weight(
            levels.sums[level * summary.width + WEIGHT], -1
        )
    for row in range(n):
        group_at[summary.ranks[channel * n + row] - 1] = levels.group_of_row[levels.step * row]
    for row in range(n):
        if unspent[group_at[row]] > 0:
            medians[group_at[row]] = ranked[row].deviation
        unspent[group_at[row]] -= ranked[row].weight
    for level in range(levels.count):
        keys[level] = medians[levels.groups[level]]
    worker.scratch = mark
    return 0


cdef int refine(Worker* worker, Summary* summary, Levels* levels, double* keys) except -1 nogil:
    """Reorders the levels along the line between the means of the best cut's sides."""
    cdef intp width = summary.width, level, channel
    cdef intp end = CHANNELS + summary.n_outputs if summary.values else width
    cdef double* left = <double*>memset(take(worker, 2 * width * 8), 0, 2 * width * 8)
    cdef double* right = left + width
    cdef const double* sums
    for level in range(levels.count):
        add_sums(width, sums_of(summary, levels, level), left + levels.branches[level] * width)
    for level in range(levels.count):
        sums, keys[level] = sums_of(summary, levels, level), 0
        for channel in range(CHANNELS, end):
            keys[level] += sums[channel] / sums[WEIGHT] * (
                right[channel] / right[WEIGHT] - left[channel] / left[WEIGHT]
            )
        keys[level] = rounded(keys[level])
    return try_order(worker, summary, levels, keys, 0)


cdef int try_heuristic(
    Worker* worker, Summary* summary, Levels* levels, double* keys
) except -1 nogil:
    """Orders by each of the heaviest classes or first outputs, then refines the best cut."""
    cdef intp n_channels = summary.n_outputs if summary.values else summary.width - CHANNELS, i, _
    cdef double* lightness = <double*>take(worker, n_channels * 8)
    cdef int32_t* channels = <int32_t*>take(worker, n_channels * 4)
    for i in range(n_channels):
        lightness[i] = 0 if summary.values else -rounded(summary.totals[CHANNELS + i])
    argsort(worker, lightness, n_channels, channels)
    for i in range(min(n_channels, <intp>MAX_STARTS)):
        find_keys(worker, summary, levels, channels[i], keys)
        try_order(worker, summary, levels, keys, 0)
    for _ in range(MAX_REFINEMENTS):
        if levels.choice.gain < 0 or not refine(worker, summary, levels, keys):
            break
    for i in range(min(n_channels, <intp>MAX_STARTS) if has_limits(levels) else 0):
        find_keys(worker, summary, levels, channels[i], keys)
        if limits_bind(worker, summary, levels, keys):
            try_filling(worker, summary, levels, CHANNELS + channels[i], -1)
            try_filling(worker, summary, levels, CHANNELS + channels[i], 1)
    return 0


cdef double* sum_subsets(
    Worker* worker, const Summary* summary, const Levels* levels, intp first, intp count
) except NULL nogil:
    cdef intp width = summary.width, level, subset
    cdef double* table = <double*>memset(take(worker, (width << count) * 8), 0, width * 8)
    for level in range(count):
        memcpy(table + (width << level), table, (width << level) * 8)
        for subset in range(1 << level, 2 << level):
            add_sums(width, sums_of(summary, levels, first + level), table + subset * width)
    return table


cdef int try_all_subsets(Worker* worker, Summary* summary, Levels* levels) except -1 nogil:
    """Each subset's sums are those of a subset of the low levels and one of the high."""
    cdef intp n = levels.count, n_low = n // 2, width = summary.width, everything = (1 << n) - 1
    cdef intp subset, i, chosen = 0
    cdef const double* low = sum_subsets(worker, summary, levels, 0, n_low)
    cdef const double* high = sum_subsets(worker, summary, levels, n_low, n - n_low)
    cdef double* scores = <double*>take(worker, (everything + 1) * 8)
    cdef double* sums = <double*>take(worker, width * 8)
    cdef uint16_t* members
    cdef uint16_t* member_of_group
    for subset in range(1, everything):
        for i in range(width):
            sums[i] = (
                low[(subset & (1 << n_low) - 1) * width + i] + high[(subset >> n_low) * width + i]
            )
        scores[subset] = -INFINITY
        if is_large_enough(&levels.rules, sums):
            scores[subset] = score(summary, sums, ANY_SHAPE)
    cdef const double* sign_scores = scores
    if summary.criterion == ABSOLUTE_ERROR:
        scores = <double*>take(worker, (everything + 1) * 8)
        for subset in range(1, everything):
            scores[subset] = min(sign_scores[subset], 0.0)  # -inf where not allowed
        members = <uint16_t*>take(worker, summary.n_rows * 2)
        member_of_group = <uint16_t*>take(worker, levels.n_groups * 2)
        for i in range(n):
            member_of_group[levels.groups[i]] = i
        for i in range(summary.n_rows):
            members[i] = member_of_group[levels.group_of_row[levels.step * i]]
        score_subset_medians(worker, summary, members, n, scores)
    cdef double gain, lean
    for subset in range(2, everything, 2):  # the right side; the first level stays left
        gain, lean = summary.base + scores[subset] + scores[everything - subset], 0
        if gain == -INFINITY:
            continue
        gain = max(gain, 0.0)
        if is_gainless_median_cut(summary, gain):
            gain, lean = 0, lean_of(summary, sign_scores[subset] + sign_scores[everything - subset])
        if improves(summary, levels, gain, lean):
            levels.choice.gain, levels.choice.lean, chosen = gain, lean, subset
    for i in range(n if chosen else 0):
        levels.branches[i] = chosen >> i & 1
    return spend(worker, width << n)


cdef int choose_subset(Worker* worker, Summary* summary, Levels* levels) except -1 nogil:
    cdef double* keys = <double*>take(worker, levels.count * 8)
    cdef bint is_few = levels.count - levels.has_missing <= EXHAUSTIVE_UP_TO
    cdef intp level
    cdef unsigned long long seed = feature_hash(summary.node, levels.feature)
    if summary.problem.random_splits:
        for level in range(levels.count):
            keys[level] = mix(seed, levels.codes[level] + 1) >> 11
        return try_order(
            worker, summary, levels, keys, 1 + mix(seed, 0) % <size_t>(levels.count - 1)
        )
    if summary.shape == ANY_SHAPE:
        if is_few:
            return try_all_subsets(worker, summary, levels)
        return try_heuristic(worker, summary, levels, keys)
    # The best subset is a prefix in order of mean, unless a rule on leaves forbids that one.
    find_keys(worker, summary, levels, 0, keys)
    try_order(worker, summary, levels, keys, 0)
    if not (has_barren_level(summary, levels) or limits_bind(worker, summary, levels, keys)):
        return 0
    if is_few:
        return try_all_subsets(worker, summary, levels)
    if has_limits(levels):
        try_filling(worker, summary, levels, CHANNELS + (summary.shape == TWO_CLASSES), -1)
        try_filling(worker, summary, levels, CHANNELS + (summary.shape == TWO_CLASSES), 1)
    return 0


cdef inline bint has_barren_level(const Summary* summary, const Levels* levels) noexcept nogil:
    """Under Poisson, no side may be all zeros."""
    cdef intp level
    for level in range(levels.count if summary.criterion == POISSON else 0):
        if sums_of(summary, levels, level)[CHANNELS + 1] == 0:
            return True
    return False


cdef void measure_chance(Summary* summary) noexcept nogil:
    """Finds what chance gives each level, times the effective rows, if levels explain nothing."""
    cdef double weight = summary.totals[WEIGHT], squares = 0, unit, share, cubes, spread, axes
    cdef const double* counts
    cdef intp row, output, n_classes, i
    summary.n_effective = weight / summary.weight_scale
    if summary.weights and not summary.problem.weights_are_counts:
        for row in range(summary.n_rows):
            squares += weight_of(summary, row) ** 2
        summary.n_effective = weight * weight / squares
    summary.chance_gain, summary.chance_gain_of_classes = 0, 0
    for output in range(summary.n_outputs):
        if summary.labels:
            counts = summary.totals + summary.first_slot[output]
            n_classes = summary.first_slot[output + 1] - summary.first_slot[output]
            spread, squares, cubes, axes = gini_cost(counts, n_classes, weight), 0, 0, 1
            for i in range(n_classes):
                share = counts[i] / weight
                squares, cubes = squares + share * share, cubes + share * share * share
            if n_classes > 2 and spread > 1e-6 * weight:
                axes = max((spread / weight) ** 2 / (squares - 2 * cubes + squares * squares), 1.0)
            unit = spread / axes
            if summary.criterion != GINI and n_classes > 1:
                unit = entropy_cost(counts, n_classes, weight)
                unit = max(M_LOG2E / 2 * weight, min(unit, weight))
            summary.chance_gain += unit
            summary.chance_gain_of_classes += unit * 2 * (sqrt(axes) - 1)
        elif summary.criterion == POISSON and mean_of(summary, output) > 0:
            summary.chance_gain += sum_squares(summary, output) / (2 * mean_of(summary, output))
    if summary.criterion == ABSOLUTE_ERROR:
        summary.chance_gain = M_PI_4 * summary.bulk_cost
    elif summary.values:
        summary.chance_gain = max(summary.chance_gain, summary.bulk_cost)


cdef double unexplained_share(const Summary* summary, const Levels* levels) noexcept nogil:
    """The share of the node's squared error that lies within levels."""
    cdef double total = summary.squares, within = total
    cdef const double* sums
    cdef intp output, level, first, n_classes
    for output in range(summary.n_outputs):
        if summary.labels:
            first = summary.first_slot[output]
            n_classes = summary.first_slot[output + 1] - first
            total += gini_cost(summary.totals + first, n_classes, summary.totals[WEIGHT])
        else:
            total -= summary.totals[CHANNELS + output] ** 2 / summary.totals[WEIGHT]
        for level in range(levels.count):
            sums = sums_of(summary, levels, level)
            if not sums[WEIGHT] > 1e-307:
                continue
            if summary.labels:
                within += gini_cost(sums + first, n_classes, sums[WEIGHT])
            else:
                within -= sums[CHANNELS + output] * (sums[CHANNELS + output] / sums[WEIGHT])
    return min(max(within / total, 0.0), 1.0) if total > 0 else 1


cdef double chance_gain(Summary* summary, const Levels* levels) noexcept nogil:
    if summary.n_effective == 0:
        measure_chance(summary)
    cdef double n = summary.n_effective
    cdef double noise = (n * unexplained_share(summary, levels) + PRIOR_ROWS) / (
        max(n - levels.count, 0.0) + PRIOR_ROWS
    )
    return noise / n * (
        summary.chance_gain * (levels.count - 2)
        + summary.chance_gain_of_classes * (sqrt(levels.count - 1) - 1)
    )


cdef inline int branch_on_each(
    Worker* worker, const Summary* summary, Levels* levels
) except -1 nogil:
    cdef double* weights = <double*>take(worker, levels.count * 8)
    cdef double gain = summary.base
    cdef const double* sums
    cdef intp level
    for level in range(levels.count):
        sums, levels.branches[level] = sums_of(summary, levels, level), level
        if not is_large_enough(&levels.rules, sums):
            return 0
        gain, weights[level] = gain + score(summary, sums, ANY_SHAPE), sums[WEIGHT]
    levels.choice.gain = max(gain, 0.0)
    if summary.problem.gain_ratio:
        levels.choice.split_entropy = entropy_cost(weights, levels.count, summary.totals[WEIGHT])
    return 0


cdef int search_levels(Worker* worker, Summary* summary, intp feature, Cut* best) except -1 nogil:
    cdef Scratch mark = worker.scratch
    cdef Levels levels
    cdef intp level
    levels.feature, levels.choice = feature, Choice(-1, 0, 0, False, 0, 0, 0)
    levels.rules = sequence_for(summary, feature, NULL, NULL)
    find_levels(worker, summary, &levels)
    levels.branches = <uint16_t*>take(worker, levels.count * 2)
    if levels.count > 1 and summary.problem.multiway:
        branch_on_each(worker, summary, &levels)
    elif levels.count > 1:
        choose_subset(worker, summary, &levels)
        if summary.problem.level_penalty and levels.count > 2 and not summary.problem.random_splits:
            levels.choice.penalty = summary.problem.level_penalty * chance_gain(summary, &levels)
    if takes_lead(summary, feature, &levels.choice, best):
        best.n_levels, best.saw_missing = levels.count - levels.has_missing, levels.has_missing
        for level in range(best.n_levels):
            best.levels[level] = LevelRecord(0, levels.codes[level], levels.branches[level])
        best.missing_branch = NO_BRANCH
        if summary.problem.multiway:
            best.n_branches = levels.count
        if levels.has_missing:
            best.missing_branch = levels.branches[levels.count - 1]
    worker.scratch = mark
    return 0


cdef int mark_by_levels(
    Worker* worker, const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) except -1 nogil:
    cdef const uint16_t* codes = level_codes(problem, cut.feature, node.start)
    cdef intp missing = problem.features[cut.feature].n_levels, i
    cdef uint16_t* branch_of = <uint16_t*>take(worker, (missing + 1) * 2)
    for i in range(cut.n_levels):
        branch_of[cut.levels[i].code] = cut.levels[i].branch
    branch_of[missing] = cut.missing_branch
    for i in range(node.n_rows):
        branches[i] = branch_of[codes[4 * i]]
    return 0
