"""The engine: grows a tree, by finding each node's best cut with the method that suits it.

Small nodes go in batches to the sort-and-scan of `_splitter.pyx`. Larger ones are screened, so that
few of their cuts need scoring. This file is the root of one compilation unit, so that the calls
which every node makes can be inlined. Each included file has one job.

Glossary
    row store  one tree's targets, weights and codes, reordered so that a node is a range of rows
    row        a position within a node; its id is the row of X
    cut        a way to divide a node's rows; the chosen one becomes the node's split
    cost       weight * impurity; a cut's gain is the fall in cost
    summary    a node's value and cost, and the units in which its cuts are scored
    channel    a class or a real output. S is its sum of weighted deviations left of a cut
    sequence   a node's rows, or groups of them, in the order of a feature
    scanner    scores cuts of a sequence exactly, and decides between them outside batches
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

include "runtime/tuning.pxi"
include "criteria/losses.pxi"
include "problem.pxi"

include "criteria/sides.pxi"
include "criteria/ranking.pxi"
include "criteria/chance.pxi"
include "criteria/summary.pxi"
include "criteria/groups.pxi"
include "criteria/scanner.pxi"
include "criteria/quantiles.pxi"
include "criteria/subset_quantiles.pxi"

include "search/cuts.pxi"
include "search/screening.pxi"
include "search/lists.pxi"
include "search/list_screen.pxi"
include "search/quantile_screen.pxi"
include "search/list_search.pxi"
include "search/local_ranks.pxi"
include "search/rank_search.pxi"
include "search/histograms.pxi"
include "search/bin_bounds.pxi"
include "search/bin_search.pxi"
include "search/columns.pxi"
include "search/draws.pxi"
include "search/levels.pxi"
include "search/subsets.pxi"
include "search/subset_screen.pxi"
include "search/entries.pxi"
include "search/sums.pxi"
include "search/batch_targets.pxi"
include "search/trials.pxi"
include "search/methods.pxi"
include "search/audit.pxi"


# One feature of one node, by the textbook: the reference for all other methods

cdef int sort_and_scan_column(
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
    """Makes the views that `sort_and_scan_column` takes, which needs the GIL."""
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
            sort_and_scan_column(worker, summary, feature, doubles, ids, values, order, cuts, best)
    else:
        floats = column
        with nogil:
            sort_and_scan_column(worker, summary, feature, floats, ids, values, order, cuts, best)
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


cdef inline int32_t draw_feature(
    const Node* node, int32_t* features, int32_t* swaps, intp n_drawn, intp n_features
) noexcept nogil:
    """The node's next draw, by one step of a shuffle that `put_features_back` undoes."""
    cdef uint64_t bits = mix(node.path + 1, n_drawn) >> 32
    cdef intp other = n_drawn + <intp>((bits * (n_features - n_drawn)) >> 32)
    features[n_drawn], features[other], swaps[n_drawn] = features[other], features[n_drawn], other
    return features[n_drawn]


cdef inline void put_features_back(
    int32_t* features, const int32_t* swaps, intp n_drawn
) noexcept nogil:
    cdef intp i
    for i in range(n_drawn - 1, -1, -1):
        features[i], features[swaps[i]] = features[swaps[i]], features[i]


cdef int search_drawn_features(
    Worker* worker, Summary* summary, Method method, int32_t* features, intp n, Cut* best
) except -1 nogil:
    """Draws `max_features`, then one at a time until there is a cut."""
    cdef intp n_drawn = 0, n_searched = 0
    cdef int32_t* swaps = take_int32s(worker, n)
    while best.feature < 0 and n_drawn < n and not best.gave_up:
        draw_feature(summary.node, features, swaps, n_drawn, n)
        n_drawn += 1
        if n_drawn >= summary.problem.rules.max_features:
            search_features(
                worker, summary, method, features + n_searched, n_drawn - n_searched, best
            )
            n_searched = n_drawn
    put_features_back(features, swaps, n_drawn)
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


include "growth/planning.pxi"
include "growth/partition.pxi"
include "growth/fragments.pxi"
include "growth/recording.pxi"
include "growth/nodes.pxi"
include "growth/ordering.pxi"
include "growth/batches.pxi"
include "growth/loops.pxi"
include "growth/rivals.pxi"
include "growth/replay.pxi"
include "growth/leaves.pxi"
include "growth/summed.pxi"
