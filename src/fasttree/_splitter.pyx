"""Finds a node's best cut: by the plain sort-and-scan, or by a faster method that agrees with it.

This file is also the root of the hot path's one compilation unit, so that the calls which every
node makes can be inlined. Each included file has one job, and they come in the order of the layers.

Glossary
    row store  one tree's targets, weights and codes, reordered so that a node is a range of rows
    row        a position within a node; its id is the row of X
    cut        a way to divide a node's rows; the chosen one becomes the node's split
    cost       weight * impurity; a cut's gain is the fall in cost
    summary    a node's value and cost, and the units in which its cuts are scored
    channel    a class or a real output. S is its sum of weighted deviations left of a cut
    sequence   a node's rows, or groups of them, in the order of a feature
    scanner    scores cuts of a sequence exactly; nothing else decides between cuts
    screen     bounds the gains of many cuts cheaply, so that few need scoring
    ceiling    a feature's highest bound
    floor      a gain that the best cut is known, or hoped, to reach

Invariants
    Partitions are stable, so a node's sums do not depend on how the search went. A cut lies between
    two distinct values, or before the missing ones. Draws and ties depend on the node's path alone.

`search/methods.pxi` lists the methods, and chooses among them. Every included file may use
`problem.pxi` and `tuning.pxi`, and opens with a list of what it uses from the others.
"""

from cython cimport floating
from libc.stdint cimport int32_t, uint16_t, uint64_t

from fasttree._kernels.runtime.hashing cimport mix
from fasttree._kernels.runtime.hints cimport rarely
from fasttree._kernels.runtime.records cimport LevelRecord
from fasttree._kernels.runtime.scratch cimport take, take_doubles, take_int32s, take_uint16s
from fasttree._kernels.runtime.sorting cimport argsort
from fasttree._kernels.runtime.worker cimport Worker, intp
from fasttree._kernels.table.prepared cimport PreparedTable
from fasttree._kernels.vectors.loops cimport PADDING

include "_kernels/runtime/tuning.pxi"
include "_kernels/criteria/losses.pxi"
include "_kernels/problem.pxi"

include "_kernels/criteria/sides.pxi"
include "_kernels/criteria/ranking.pxi"
include "_kernels/criteria/chance.pxi"
include "_kernels/criteria/summary.pxi"
include "_kernels/criteria/groups.pxi"
include "_kernels/criteria/scanner.pxi"
include "_kernels/criteria/quantiles.pxi"
include "_kernels/criteria/subset_quantiles.pxi"

include "_kernels/search/cuts.pxi"
include "_kernels/search/screening.pxi"
include "_kernels/search/lists.pxi"
include "_kernels/search/list_screen.pxi"
include "_kernels/search/quantile_screen.pxi"
include "_kernels/search/list_search.pxi"
include "_kernels/search/masks.pxi"
include "_kernels/search/rank_search.pxi"
include "_kernels/search/histograms.pxi"
include "_kernels/search/bin_bounds.pxi"
include "_kernels/search/bin_search.pxi"
include "_kernels/search/columns.pxi"
include "_kernels/search/draws.pxi"
include "_kernels/search/levels.pxi"
include "_kernels/search/subsets.pxi"
include "_kernels/search/subset_screen.pxi"
include "_kernels/search/entries.pxi"
include "_kernels/search/sums.pxi"
include "_kernels/search/methods.pxi"
include "_kernels/search/audit.pxi"


# The plain sort-and-scan

cdef int sort_and_scan(
    Worker* worker, Summary* summary, intp feature, const floating[:] column,
    const int32_t[::1] ids, double[::1] values, int32_t[::1] order, int32_t[::1] cuts, Cut* best
) except -1 nogil:
    """Lets a feature's best cut compete, found as the textbook finds it.

    `column` is the feature in X, and `ids` the node's rows there. The next three arguments are room
    for a number a row.
    """
    cdef intp n_rows = ids.shape[0], n_present, n_cuts = 0, i

    # Sort the rows by their values, with the missing ones last.
    for i in range(n_rows):
        values[i] = column[ids[i]]
    n_present = argsort(worker, &values[0], n_rows, &order[0])

    # There is a cut wherever the value rises, and one before the missing values.
    for i in range(1, min(n_present + 1, n_rows)):
        cuts[n_cuts] = i
        n_cuts += values[order[i - 1]] != values[order[i]]

    # Score every cut from running sums, one sweep from each end, and keep the best.
    cdef Sequence sequence = sequence_for(summary, feature, &order[0], &cuts[0])
    cdef Choice choice
    sequence.n_items, sequence.n_present, sequence.n_cuts = n_rows, n_present, n_cuts
    scan(worker, summary, &sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        set_threshold(best, values[order[choice.position - 1]], values[order[choice.position]])
    return 0


cdef int scan_plainly(Worker* worker, Summary* summary, intp feature, Cut* best) except -1 with gil:
    """Makes the views that `sort_and_scan` takes, which needs the GIL."""
    cdef const Problem* problem = summary.problem
    cdef intp n = summary.n_rows
    cdef const int32_t[::1] ids = <int32_t[:n]>(problem.store.ids + summary.node.start)
    cdef double[::1] values = <double[:n]>take_doubles(worker, n)
    cdef int32_t[::1] order = <int32_t[:n]>take_int32s(worker, n)
    cdef int32_t[::1] cuts = <int32_t[:n]>take_int32s(worker, n)
    cdef const double[:] doubles
    cdef const float[:] floats
    column = (<PreparedTable>problem.table.owner).column(feature)
    if problem.table.columns[feature].is_double:
        doubles = column
        with nogil:
            sort_and_scan(worker, summary, feature, doubles, ids, values, order, cuts, best)
    else:
        floats = column
        with nogil:
            sort_and_scan(worker, summary, feature, floats, ids, values, order, cuts, best)
    return 0


# A node's best cut, under the rules for choosing among features

cdef int search_features(
    Worker* worker, Summary* summary, Method method, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Lets each feature's best cut compete with `best`.

    A tie can be settled wrongly while the top gain is still rising. Once it is known, the order of
    the search no longer matters, so a second round settles it.
    """
    cdef intp _
    for _ in range(2):
        search_once(worker, summary, method, features, count, best)
        if not best.is_unsettled:
            break
    return 0


cdef int search_drawn_features(
    Worker* worker, Summary* summary, Method method, int32_t* features, intp n, Cut* best
) except -1 nogil:
    """Draws `max_features`, then one at a time until there is a cut.

    The draws shuffle the front of `features`, which is put back afterwards.
    """
    cdef intp n_drawn = 0, n_searched = 0, other
    cdef int32_t* swaps = take_int32s(worker, n)
    cdef uint64_t bits
    while best.feature < 0 and n_drawn < n and not best.gave_up:
        bits = mix(summary.node.path + 1, n_drawn) >> 32
        other = swaps[n_drawn] = n_drawn + <intp>((bits * (n - n_drawn)) >> 32)
        features[n_drawn], features[other] = features[other], features[n_drawn]
        n_drawn += 1
        if n_drawn >= summary.problem.rules.max_features:
            search_features(
                worker, summary, method, features + n_searched, n_drawn - n_searched, best
            )
            n_searched = n_drawn
    for n_drawn in range(n_drawn - 1, -1, -1):
        other = swaps[n_drawn]
        features[n_drawn], features[other] = features[other], features[n_drawn]
    return 0


cdef inline double mean_gain(const Choice* choices, intp n) noexcept nogil:
    """The mean gain of the features that have a cut."""
    cdef double total = 0
    cdef intp i, n_cuts = 0
    for i in range(n):
        if choices[i].gain >= 0:
            total, n_cuts = total + choices[i].gain, n_cuts + 1
    return total / max(n_cuts, 1)


cdef inline bint gains_the_mean(
    const Summary* summary, const Choice* choice, double mean
) noexcept nogil:
    return choice.gain >= max(mean - tolerance(summary, choice.gain), 0.0)


cdef inline double gain_ratio_of(double gain, const Choice* choice) noexcept nogil:
    return gain / max(choice.split_entropy, 1e-300)


cdef int search_by_gain_ratio(
    Worker* worker, Summary* summary, Method method, const int32_t* features, intp n, Cut* best
) except -1 nogil:
    """C4.5's rule: the best ratio among the features whose gain is at least the mean."""
    cdef Choice* choices = <Choice*>take(worker, n, sizeof(Choice))
    cdef const Choice* choice
    cdef intp candidate, chosen = -1
    for candidate in range(n):
        clear_cut(best)
        search_features(worker, summary, method, features + candidate, 1, best)
        choices[candidate] = best.choice if best.feature >= 0 else no_choice()
    clear_cut(best)
    cdef double mean = mean_gain(choices, n), highest = -INFINITY
    for candidate in range(n):
        choice = choices + candidate
        if gains_the_mean(summary, choice, mean) and (
            gain_ratio_of(choice.gain - tolerance(summary, choice.gain), choice) > highest
        ):
            chosen, highest = candidate, gain_ratio_of(choice.gain, choice)
    if chosen >= 0:
        search_features(worker, summary, method, features + chosen, 1, best)
    return 0


cdef inline int search_by_rules(
    Worker* worker, Summary* summary, Method method, int32_t* features, intp count, Cut* best
) except -1 nogil:
    if summary.problem.rules.gain_ratio:
        return search_by_gain_ratio(worker, summary, method, features, count, best)
    if summary.problem.rules.max_features < count:
        return search_drawn_features(worker, summary, method, features, count, best)
    return search_features(worker, summary, method, features, count, best)


cdef int find_cut(
    Worker* worker, Summary* summary, Node* node, int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Finds the best allowed cut among some features, and says whether there is one."""
    cdef const Problem* problem = summary.problem
    cdef Method method
    best.levels = <LevelRecord*>take(worker, problem.table.max_levels, sizeof(LevelRecord))
    best.branches = take_uint16s(worker, node.n_rows + PADDING)
    while True:
        method, best.gave_up = <Method>prepare_method(worker, summary, node), False
        if rarely(problem.methods.counts != NULL):
            problem.methods.counts.nodes[<intp>method] += 1
        clear_cut(best)
        search_by_rules(worker, summary, method, features, count, best)
        if not best.gave_up:
            break
        node.is_binned = False
    forget_unkept_lists(node, method, best)
    return best.feature >= 0


include "_kernels/growth/planning.pxi"
include "_kernels/growth/partition.pxi"
include "_kernels/growth/fragments.pxi"
include "_kernels/growth/recording.pxi"
include "_kernels/growth/nodes.pxi"
include "_kernels/growth/loops.pxi"
include "_kernels/growth/rivals.pxi"
include "_kernels/growth/replay.pxi"
include "_kernels/growth/leaves.pxi"
include "_kernels/growth/summed.pxi"
