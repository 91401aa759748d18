# Cuts on nominal features: a subset of the levels, or a branch for each.
#
# A missing value counts as one more level, the last. `subsets.pxi` chooses among the subsets.
#
# From criteria/losses.pxi: entropy_cost
# From criteria/sides.pxi: ANY_SHAPE, ROWS, WEIGHT, score
# From criteria/chance.pxi: chance_gain
# From criteria/summary.pxi: Summary
# From criteria/groups.pxi: sum_groups
# From criteria/scanner.pxi: Choice, Sequence, is_large_enough, no_choice, sequence_for
# From search/cuts.pxi: Cut, floor_under, priority_of, takes_lead
# From search/screening.pxi: is_ideal
# From search/subsets.pxi: choose_subset, draw_subset

from libc.stdint cimport int32_t, uint16_t, uint32_t

from fasttree._kernels.runtime.bits cimport BITS_PER_WORD, add_to_set, lowest_bit
from fasttree._kernels.runtime.records cimport NO_BRANCH, LevelRecord
from fasttree._kernels.runtime.scratch cimport take_doubles, take_int32s, take_uint16s, take_zeroed
from fasttree._kernels.runtime.worker cimport Scratch, Worker, count_groups, intp, note_work
from fasttree._kernels.table.prepared cimport LEVEL_CODES_PER_WORD, level_codes


cdef struct Levels:
    # The levels present in a node, in order of code.
    intp feature, count
    bint has_missing
    int32_t* codes
    int32_t* groups  # where each level's sums are, among `n_groups`
    intp n_groups
    double* sums
    const uint16_t* group_of_row  # at `step * row`
    intp step
    Sequence limits  # without items
    double floor  # a cut that gains less has lost to another feature
    Choice choice  # the best so far
    uint16_t* branches  # of each level, under that choice


cdef inline const double* sums_of(
    const Summary* summary, const Levels* levels, intp level
) noexcept nogil:
    return levels.sums + levels.groups[level] * summary.width


cdef inline const uint16_t* level_codes_of(
    const Problem* problem, const Node* node, intp feature
) noexcept nogil:
    return level_codes(&problem.store.codes, problem.table.features + feature, node.start)


cdef inline int renumber_levels(Worker* worker, intp n, Levels* levels) except -1 nogil:
    """Makes a group of each level that is present, so that the absent ones cost next to nothing."""
    cdef intp n_words = count_groups(levels.n_groups, BITS_PER_WORD), i, count = 0
    cdef uint32_t* is_present = <uint32_t*>take_zeroed(worker, n_words, sizeof(uint32_t))
    cdef uint16_t* group_of_code = take_uint16s(worker, levels.n_groups)
    cdef uint16_t* group_of_row = take_uint16s(worker, n)
    cdef uint32_t word
    levels.groups = take_int32s(worker, n)
    for i in range(n):
        add_to_set(is_present, levels.group_of_row[levels.step * i], True)
    for i in range(n_words):
        word = is_present[i]
        while word:
            levels.codes[count], levels.groups[count] = BITS_PER_WORD * i + lowest_bit(word), count
            group_of_code[levels.codes[count]] = count
            count += 1
            word &= word - 1  # clears the lowest bit
    for i in range(n):
        group_of_row[i] = group_of_code[levels.group_of_row[levels.step * i]]
    levels.group_of_row, levels.step, levels.n_groups = group_of_row, 1, count
    return count


cdef inline bint has_one_level(const Summary* summary, intp feature) noexcept nogil:
    cdef const uint16_t* codes = level_codes_of(summary.problem, summary.node, feature)
    cdef intp row = 1
    while row < summary.n_rows and codes[LEVEL_CODES_PER_WORD * row] == codes[0]:
        row += 1
    return row == summary.n_rows


cdef inline int find_levels(Worker* worker, const Summary* summary, Levels* levels) except -1 nogil:
    """Sums the node's rows by level, and lists the levels that have any."""
    cdef intp n = summary.n_rows, code, count = 0
    cdef intp missing = summary.problem.table.features[levels.feature].n_levels
    levels.codes = levels.groups = take_int32s(worker, min(n, missing + 1) + 1)
    levels.group_of_row = level_codes_of(summary.problem, summary.node, levels.feature)
    levels.step, levels.n_groups = LEVEL_CODES_PER_WORD, missing + 1
    if n <= RENUMBER_UP_TO * missing:
        count = renumber_levels(worker, n, levels)
    levels.sums = take_doubles(worker, levels.n_groups * summary.width)
    sum_groups(summary, levels.group_of_row, levels.step, levels.n_groups, levels.sums)
    if count == 0:
        for code in range(missing + 1):
            levels.codes[count] = code
            count += levels.sums[code * summary.width + ROWS] > 0
    levels.count, levels.has_missing = count, levels.codes[count - 1] == missing
    return note_work(worker, n + levels.n_groups * summary.width)


cdef inline int branch_on_each(
    Worker* worker, const Summary* summary, Levels* levels
) except -1 nogil:
    """Chooses ID3's cut, if every level is large enough for a leaf."""
    cdef double* weights = take_doubles(worker, levels.count)
    cdef double gain = summary.base
    cdef const double* sums
    cdef intp level
    for level in range(levels.count):
        sums, levels.branches[level] = sums_of(summary, levels, level), level
        if not is_large_enough(&levels.limits, sums):
            return 0
        gain, weights[level] = gain + score(summary, sums, ANY_SHAPE), sums[WEIGHT]
    levels.choice.gain = max(gain, 0.0)
    if summary.problem.rules.gain_ratio:
        levels.choice.split_entropy = entropy_cost(weights, levels.count, summary.totals[WEIGHT])
    return 0


cdef inline int offer_levels(
    Worker* worker, Summary* summary, Levels* levels, Cut* best
) except -1 nogil:
    """Lets the best cut compete, of levels that have been summed."""
    cdef const Rules* rules = &summary.problem.rules
    cdef intp level
    levels.floor, levels.choice = floor_under(summary, best), no_choice()
    levels.limits = sequence_for(summary, levels.feature, NULL, NULL)
    levels.branches = take_uint16s(worker, levels.count)
    if rules.multiway:
        branch_on_each(worker, summary, levels)
    elif rules.random_splits:
        draw_subset(worker, summary, levels)
    else:
        choose_subset(worker, summary, levels)
        if rules.level_penalty and levels.count > 2 and levels.choice.gain >= levels.floor:
            levels.choice.penalty = rules.level_penalty * chance_gain(
                summary, levels.sums, levels.groups, levels.count
            )
    if takes_lead(summary, levels.feature, &levels.choice, best):
        best.n_levels = levels.count - levels.has_missing
        for level in range(best.n_levels):
            best.levels[level] = LevelRecord(
                node=0, code=levels.codes[level], branch=levels.branches[level]
            )
        best.choice.saw_missing, best.choice.missing_branch = levels.has_missing, NO_BRANCH
        if levels.has_missing:
            best.choice.missing_branch = levels.branches[levels.count - 1]
        if rules.multiway:
            best.n_branches = levels.count
    return 0


cdef int search_levels(Worker* worker, Summary* summary, intp feature, Cut* best) except -1 nogil:
    """Lets a nominal feature's best cut compete."""
    cdef Scratch mark = worker.scratch
    cdef Levels levels
    if is_ideal(summary, best) and priority_of(summary, feature) > best.priority:
        return 0
    if has_one_level(summary, feature):
        return 0
    levels.feature = feature
    find_levels(worker, summary, &levels)
    offer_levels(worker, summary, &levels, best)
    worker.scratch = mark
    return 0


cdef int mark_by_levels(
    Worker* worker, const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) except -1 nogil:
    cdef const uint16_t* codes = level_codes_of(problem, node, cut.feature)
    cdef intp missing = problem.table.features[cut.feature].n_levels, i
    cdef uint16_t* branch_of = take_uint16s(worker, missing + 1)
    for i in range(cut.n_levels):
        branch_of[cut.levels[i].code] = cut.levels[i].branch
    branch_of[missing] = cut.choice.missing_branch
    for i in range(node.n_rows):
        branches[i] = branch_of[codes[LEVEL_CODES_PER_WORD * i]]
    return 0
