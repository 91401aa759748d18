"""Finds a node's best cut.

Glossary
    row store  the targets, weights and codes, reordered so that a node is a range of rows
    row        a position within a node; its id is the row of X
    cut        a way to divide a node's rows; the chosen one becomes the node's split
    cost       weight * impurity; a cut's gain is the fall in cost
    summary    a node's value and cost, and the units in which its cuts are scored
    sequence   a node's rows, or groups of them, in the order of a feature
    scanner    scores cuts of a sequence exactly; nothing else decides between cuts
    screen     bounds the gains of many cuts cheaply, so that few need scoring
    ceiling    a feature's highest bound
    floor      a gain that the best cut is known, or hoped, to reach

Invariants
    Partitions are stable, so ids increase within a node, and its sums do not depend on how the
    search went. A cut lies between two distinct values, or before the missing ones. Random draws
    and ties depend on the node's path alone.

Sequences come from sorted lists in small nodes (method A, `list_search`), from bins in large ones
(method B, `bin_search`), from stored entries (`entries`), from levels (`levels`) or, when none
of those applies, from sorting the column here.
"""

from libc.float cimport FLT_MIN
from libc.math cimport INFINITY, NAN
from libc.stdint cimport UINT64_MAX, uint64_t

from ._kernels.bin_search cimport mark_by_bins, scan_bins, screen_bins
from ._kernels.criteria cimport ONE_SQUARED_ERROR, ROWS, TWO_CLASSES, can_screen, tolerance
from ._kernels.entries cimport collect_entries, mark_by_entries, search_entries
from ._kernels.groups cimport sum_groups
from ._kernels.histograms cimport refresh_histogram, release_histogram
from ._kernels.levels cimport mark_by_levels, search_levels
from ._kernels.list_search cimport scan_list, scan_whole_list, screen_lists
from ._kernels.lists cimport copy_lists, mark_by_list, sort_lists
from ._kernels.nodes cimport LevelRecord
from ._kernels.problem cimport MAX_LIST_ROWS, Screen, Sequence, feature_hash, gather, mix
from ._kernels.scanner cimport (
    Choice, draw_threshold, ideal_gain, priority_of, scan, scan_groups, sequence_for, set_threshold,
    takes_lead
)
from ._kernels.sorting cimport argsort
from ._kernels.worker cimport Scratch, intp, run_jobs, spend, take

cdef enum:
    TINY = 4  # rows; so few that one of the first features tried is likely to be ideal
    TINY_TRIES = 8
    SMALL = 10  # rows; so few that several features often make the same cut
    CACHED_ENTRIES = 1 << 16  # in a larger block, a small node's lists lie too far apart

cdef enum Method:
    SORTING, LISTS, BINS, ENTRIES

ctypedef int (*ScanFeature)(Worker*, Summary*, const Screen*, intp, float, Cut*) except -1 nogil


cdef struct Sorting:
    Summary* summary
    const int32_t* features
    Cut* cuts


cdef inline void clear_cut(Cut* cut) noexcept nogil:
    cut.feature, cut.priority, cut.gain, cut.locator = -1, UINT64_MAX, -1, -1
    cut.merit = cut.top_merit = -INFINITY
    cut.lean, cut.is_unsettled, cut.signature = 0, False, 0


cdef int sort_and_scan(Worker* worker, Summary* summary, intp feature, Cut* best) except -1 nogil:
    cdef intp n = summary.n_rows, i
    cdef double* values = <double*>take(worker, n * 8)
    cdef int32_t* order = <int32_t*>take(worker, 2 * n * 4)
    cdef Sequence sequence = sequence_for(summary, feature, order, order + n)
    cdef Choice choice
    gather(summary.problem, feature, summary.problem.ids + summary.node.start, n, values)
    sequence.n_items, sequence.n_present = n, argsort(worker, values, n, order)
    for i in range(1, min(sequence.n_present + 1, n)):
        sequence.cuts[sequence.n_cuts] = i
        sequence.n_cuts += values[order[i - 1]] != values[order[i]]
    scan(worker, summary, &sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        set_threshold(best, values[order[choice.position - 1]], values[order[choice.position]])
    return 0


cdef int scan_at_random(Worker* worker, Summary* summary, intp feature, Cut* best) except -1 nogil:
    """Scores one random cut, for which three groups suffice: left, right and missing."""
    cdef intp n = summary.n_rows, row, group
    cdef double* values = <double*>take(worker, n * 8)
    cdef double* sums = <double*>take(worker, 3 * summary.width * 8)
    cdef uint16_t* groups = <uint16_t*>take(worker, n * 2)
    cdef double lowest = INFINITY, highest = -INFINITY
    gather(summary.problem, feature, summary.problem.ids + summary.node.start, n, values)
    for row in range(n):
        lowest, highest = min(lowest, values[row]), max(highest, values[row])
    if lowest > highest:
        return 0
    cdef double threshold = draw_threshold(summary, feature, lowest, highest)
    for row in range(n):
        groups[row] = (values[row] > threshold) + 2 * (values[row] != values[row])
    sum_groups(summary, <const uint16_t*>groups, 1, 3, sums)

    cdef int32_t items[3]
    cdef int32_t position = 1
    cdef Sequence sequence = sequence_for(summary, feature, items, &position)
    cdef Choice choice
    for group in range(3):
        items[sequence.n_items] = ~group
        sequence.n_items += sums[group * summary.width + ROWS] > 0
    sequence.groups, sequence.n_present = sums, 1 + (lowest < highest)
    sequence.n_cuts = sequence.n_items > 1
    sequence.missing_branch = mix(feature_hash(summary.node, feature), 1) & 1 | (lowest == highest)
    scan_groups(worker, summary, &sequence, groups, 1, 3, &choice)
    if takes_lead(summary, feature, &choice, best):
        best.threshold = threshold if lowest < highest else INFINITY
    return spend(worker, n)


cdef int search_column(Worker* worker, void* context, intp candidate) except -1 nogil:
    cdef Sorting* sorting = <Sorting*>context
    cdef Cut* cut = sorting.cuts + candidate
    clear_cut(cut)
    if sorting.summary.problem.random_splits:
        return scan_at_random(worker, sorting.summary, sorting.features[candidate], cut)
    return sort_and_scan(worker, sorting.summary, sorting.features[candidate], cut)


cdef int search_columns(
    Worker* worker, Summary* summary, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Searches each feature straight from X, as a job of its own, and merges their cuts."""
    cdef Sorting sorting = Sorting(summary, features, <Cut*>take(worker, count * sizeof(Cut)))
    cdef Choice choice
    cdef Cut* cut
    cdef intp candidate
    run_jobs(worker, search_column, &sorting, count, 4 * count * summary.n_rows)
    for candidate in range(count):
        cut = sorting.cuts + candidate
        if cut.feature >= 0:
            choice = Choice(
                cut.gain, 0, cut.missing_branch, cut.saw_missing, cut.split_entropy, cut.lean, 0
            )
            if takes_lead(summary, cut.feature, &choice, best):
                best.threshold, best.below, best.above = cut.threshold, cut.below, cut.above
    return 0


cdef inline float limit_for(const Screen* screen, double floor) noexcept nogil:
    return max(<float>((floor - screen.slack) / screen.unit), FLT_MIN)


cdef inline double floor_under(const Summary* summary, const Cut* best) noexcept nogil:
    """No cut that gains less can tie with the best so far."""
    return best.top_merit - 2 * tolerance(summary, max(best.top_merit, 0.0))


cdef inline bint is_ideal(const Summary* summary, const Cut* best, double ideal) noexcept nogil:
    """Nothing beats an ideal cut, and only a lower priority takes its place."""
    return best.feature >= 0 and best.merit + tolerance(summary, ideal) >= ideal


cdef inline int find_ideal_cut(
    Worker* worker, Summary* summary, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Scans a few features in order of priority. Says whether that settled the search."""
    cdef double ideal = ideal_gain(worker, summary)
    cdef uint64_t tried = 0, first, distance
    cdef intp _, candidate, feature = 0
    for _ in range(min(count, <intp>TINY_TRIES)):
        first = UINT64_MAX
        for candidate in range(count):
            distance = priority_of(summary, features[candidate]) - tried  # wraps for those tried
            feature = features[candidate] if distance < first else feature
            first = min(first, distance)
        scan_whole_list(worker, summary, feature, best)
        if is_ideal(summary, best, ideal) and best.feature == feature:
            return True
        tried += first + 1
    return count <= TINY_TRIES


cdef inline int scan_contenders(
    Worker* worker, Summary* summary, const Screen* screen, ScanFeature scan_feature, double floor,
    Cut* best
) except -1 nogil:
    """Scans the features that might reach the floor, the likeliest winner first."""
    cdef uint64_t* priorities = <uint64_t*>take(worker, (screen.n_features + 1) * 12)
    cdef int32_t* contenders = <int32_t*>(priorities + screen.n_features)
    cdef float limit = limit_for(screen, floor), highest = 0
    cdef double ideal = summary.cost
    cdef intp candidate, i, count = 0, leader = 0
    cdef uint64_t priority, first_priority = UINT64_MAX
    for candidate in range(screen.n_features):
        contenders[count] = candidate
        count += screen.ceilings[candidate] >= limit
    if count > 1:
        for i in range(count):
            highest = max(highest, screen.ceilings[contenders[i]])
        highest *= 0.9999
        for i in range(count):
            priorities[i] = priority = priority_of(summary, screen.features[contenders[i]])
            priority |= -<uint64_t>(screen.ceilings[contenders[i]] < highest)
            if priority < first_priority:
                leader, first_priority = i, priority
        contenders[0], contenders[leader] = contenders[leader], contenders[0]
        priorities[leader] = priorities[0]
        if count > 2 and summary.n_rows <= SMALL:
            ideal = ideal_gain(worker, summary)
    for i in range(count):
        if i and priorities[i] > best.priority and is_ideal(summary, best, ideal):
            continue
        if screen.ceilings[contenders[i]] >= limit:
            scan_feature(worker, summary, screen, contenders[i], limit, best)
            limit = limit_for(screen, max(floor, floor_under(summary, best)))
    return 0


cdef inline int search_screened(
    Worker* worker, Summary* summary, Method method, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    if summary.node.lists != NULL and summary.n_rows <= TINY and (
        summary.n_rows == 2 or summary.shape == ONE_SQUARED_ERROR or summary.shape == TWO_CLASSES
    ) and find_ideal_cut(worker, summary, features, count, best):
        return 0
    cdef Screen screen = Screen(
        features, count, <float*>take(worker, count * 4), 0, 1, 0, False, NULL
    )
    cdef ScanFeature scan_feature = scan_list if method == LISTS else scan_bins
    if method == LISTS:
        screen_lists(worker, summary, &screen)
    else:
        screen_bins(worker, summary, &screen)
    if screen.is_loose:
        best.wants_lists = True
        return 0
    # Screens know nothing of most limits on a cut, so their estimate is only a hope.
    cdef double floor = max(screen.estimate * screen.unit, floor_under(summary, best))
    scan_contenders(worker, summary, &screen, scan_feature, floor, best)
    if floor > max(floor_under(summary, best), 0.0):
        floor = floor_under(summary, best)
        scan_contenders(worker, summary, &screen, scan_feature, floor, best)
    return 0


cdef inline int search_features(
    Worker* worker, Summary* summary, Method method, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    search_once(worker, summary, method, features, count, best)
    if best.is_unsettled:  # with the top gain known, the order of the search no longer matters
        search_once(worker, summary, method, features, count, best)
    return 0


cdef int search_once(
    Worker* worker, Summary* summary, Method method, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    cdef const Problem* problem = summary.problem
    cdef int32_t* ordered
    cdef intp candidate, n_ordered = count
    if method == ENTRIES:
        return search_entries(worker, summary, features, count, best)
    cdef Scratch mark = worker.scratch
    if problem.n_nominal:
        ordered, n_ordered = <int32_t*>take(worker, count * 4), 0
        for candidate in range(count):
            if problem.features[features[candidate]].n_levels >= 0:
                search_levels(worker, summary, features[candidate], best)
            else:
                ordered[n_ordered] = features[candidate]
                n_ordered += 1
        features = ordered
    if n_ordered and method == SORTING:
        search_columns(worker, summary, features, n_ordered, best)
    elif n_ordered:
        search_screened(worker, summary, method, features, n_ordered, best)
    worker.scratch = mark
    return 0


cdef int search_drawn_features(
    Worker* worker, Summary* summary, Method method, int32_t* deck, Cut* best
) except -1 nogil:
    """Draws `max_features`, then one at a time until there is a cut. Leaves `deck` as it was."""
    cdef intp n = summary.problem.n_features, n_drawn = 0, n_searched = 0, other
    cdef int32_t* swaps = <int32_t*>take(worker, n * 4)
    while best.feature < 0 and n_drawn < n and not best.wants_lists:
        other = n_drawn + <intp>((mix(summary.node.path + 1, n_drawn) >> 32) * (n - n_drawn) >> 32)
        deck[n_drawn], deck[other], swaps[n_drawn] = deck[other], deck[n_drawn], other
        n_drawn += 1
        if n_drawn >= summary.problem.max_features:
            search_features(worker, summary, method, deck + n_searched, n_drawn - n_searched, best)
            n_searched = n_drawn
    for n_drawn in range(n_drawn - 1, -1, -1):
        deck[n_drawn], deck[swaps[n_drawn]] = deck[swaps[n_drawn]], deck[n_drawn]
    return 0


cdef int search_by_gain_ratio(
    Worker* worker, Summary* summary, Method method, const int32_t* features, Cut* best
) except -1 nogil:
    """C4.5's rule: the best ratio among the features whose gain is at least the average."""
    cdef intp n = summary.problem.n_features, feature, n_cuts = 0, chosen = -1
    cdef double* gains = <double*>take(worker, 2 * n * 8)
    cdef double* entropies = gains + n
    cdef double total = 0, margin, highest = -1
    for feature in range(n):
        clear_cut(best)
        search_features(worker, summary, method, features + feature, 1, best)
        gains[feature] = best.gain
        if best.feature >= 0:
            total, n_cuts = total + best.gain, n_cuts + 1
            entropies[feature] = max(best.split_entropy, 1e-300)
    clear_cut(best)
    for feature in range(n if n_cuts else 0):
        margin = tolerance(summary, gains[feature])
        if gains[feature] >= max(total / n_cuts - margin, 0.0) and (
            chosen < 0 or gains[feature] - margin > highest * entropies[feature]
        ):
            chosen, highest = feature, gains[feature] / entropies[feature]
    if chosen >= 0:
        search_features(worker, summary, method, features + chosen, 1, best)
    return 0


cdef inline int prepare_method(Worker* worker, const Summary* summary, Node* node) except -1 nogil:
    """Returns the node's method, having built the entries, histogram or lists that it needs."""
    cdef const Problem* problem = summary.problem
    if problem.columns == NULL:
        if node.entries == NULL:
            collect_entries(worker, problem, node)
        return ENTRIES
    if node.lists:
        if problem.n_ordered * node.lists.stride > CACHED_ENTRIES and (
            4 * TINY < node.n_rows < node.lists.stride // 6
        ):
            copy_lists(problem, node)
        return LISTS
    if node.is_binned and can_screen(summary):
        if problem.keeps_histograms:
            refresh_histogram(worker, summary, node)
        return BINS
    if node.histogram:
        release_histogram(node)
    if problem.random_splits or problem.n_ordered == 0 or node.n_rows > MAX_LIST_ROWS:
        return SORTING
    if problem.keeps_lists:
        sort_lists(worker, problem, node)
        node.is_binned = False
    return LISTS


cdef int find_cut(
    Worker* worker, Summary* summary, Node* node, int32_t* deck, Cut* best
) except -1 nogil:
    """Says whether the node has an allowed cut. `deck` lists all features, in order."""
    cdef const Problem* problem = summary.problem
    cdef Method method
    best.levels = <LevelRecord*>take(worker, problem.max_levels * sizeof(LevelRecord))
    while True:
        method, best.wants_lists = <Method>prepare_method(worker, summary, node), False
        clear_cut(best)
        if problem.gain_ratio:
            search_by_gain_ratio(worker, summary, method, deck, best)
        elif problem.max_features < problem.n_features:
            search_drawn_features(worker, summary, method, deck, best)
        else:
            search_features(worker, summary, method, deck, problem.n_features, best)
        if not best.wants_lists:
            break
        node.is_binned = False
    if method != BINS and not node.lists:
        best.locator = -1  # it pointed into lists that were not kept
    return best.feature >= 0


cdef int mark_branches(
    Worker* worker, const Problem* problem, const Node* node, Cut* cut, uint16_t* branches
) except -1 nogil:
    """Writes the branch that each of the node's rows takes."""
    if problem.features[cut.feature].n_levels >= 0:
        mark_by_levels(worker, problem, node, cut, branches)
    elif node.entries:
        mark_by_entries(problem, node, cut, branches)
    elif node.lists:
        mark_by_list(problem, node, cut, branches)
    elif cut.locator >= 0:
        mark_by_bins(worker, problem, node, cut, branches)
    else:
        mark_by_values(worker, problem, node, cut, branches)
    return 0


cdef int mark_by_values(
    Worker* worker, const Problem* problem, const Node* node, Cut* cut, uint16_t* branches
) except -1 nogil:
    """Also finds the values next to the threshold, which a random draw does not know."""
    cdef double* values = <double*>take(worker, node.n_rows * 8)
    cdef double below = -INFINITY, above = INFINITY, value
    cdef double sides[2]
    cdef intp row
    gather(problem, cut.feature, problem.ids + node.start, node.n_rows, values)
    for row in range(node.n_rows):
        value = values[row]
        sides[0] = sides[1] = NAN
        sides[value > cut.threshold] = value
        below, above = max(below, sides[0]), min(above, sides[1])
        branches[row] = (value > cut.threshold) | (value != value) & cut.missing_branch
    cut.below, cut.above = below + 0.0, above + 0.0 if cut.threshold < INFINITY else NAN
    return 0
