# A node's best cut so far, and the one rule by which another takes its place.
#
# From criteria/summary.pxi: Summary, tolerance
# From criteria/scanner.pxi: Choice

from libc.math cimport INFINITY, NAN
from libc.stdint cimport UINT64_MAX, int32_t, uint16_t, uint64_t

from fasttree._kernels.runtime.columns cimport Column, value_at
from fasttree._kernels.runtime.hashing cimport hashed_priority
from fasttree._kernels.runtime.hints cimport prefetch
from fasttree._kernels.runtime.records cimport LevelRecord
from fasttree._kernels.runtime.worker cimport intp

cdef enum:
    FEATURES_PER_WORD = 64


cdef struct Cut:
    intp feature  # negative until a cut is found
    Choice choice
    double merit  # its gain less its penalty
    double top_merit  # the highest merit of any cut so far, with which this one ties
    uint64_t priority
    bint is_unsettled  # a cut that lost a tie to an earlier leader may tie with this one
    bint gave_up  # the method failed: bins rule out too little, or cells must first be divided
    intp n_branches
    double threshold, below, above
    int32_t beside[2]  # the ids of rows with those two values, if they have yet to be read; else -1
    intp locator  # lists: how many entries go left; bins: the bin of `below`; else -1
    uint16_t* branches  # room for each row's branch
    bint is_marked  # whether the search has already filled in `branches`
    LevelRecord* levels
    intp n_levels


cdef inline void clear_cut(Cut* cut) noexcept nogil:
    cut.feature, cut.priority, cut.locator = -1, UINT64_MAX, -1
    cut.merit = cut.top_merit = -INFINITY
    cut.choice.lean, cut.is_unsettled = 0, False
    cut.beside[LEFT] = -1


cdef inline uint64_t bit_of(intp feature) noexcept nogil:
    """A feature's bit in a node's `constant`; 0 if the word has no room for it."""
    return <uint64_t>(feature < FEATURES_PER_WORD) << (<size_t>feature % FEATURES_PER_WORD)


cdef inline void note_constant(Summary* summary, intp feature, bint is_constant) noexcept nogil:
    """Remembers a constant feature, so that a descendant which draws it need not read it."""
    summary.constant |= bit_of(feature) * is_constant


cdef inline bint goes_by_index(const Summary* summary) noexcept nogil:
    return summary.node.depth == 0 or summary.problem.rules.multiway


cdef inline uint64_t priority_of(const Summary* summary, intp feature) noexcept nogil:
    """Among tied features the lowest priority wins."""
    if goes_by_index(summary):
        return feature
    return hashed_priority(summary.node.path, summary.problem.table.features[feature].salt)


cdef inline double least_tied(const Summary* summary, double merit) noexcept nogil:
    return merit - tolerance(summary, max(merit, 0.0))


cdef inline bint takes_lead(
    const Summary* summary, intp feature, const Choice* choice, Cut* best
) noexcept nogil:
    """Makes `choice` the best cut if it now is. The caller then adds where it lies.

    Among the cuts that tie with the top merit, the best has the most lean and the lowest priority.
    """
    if choice.gain < 0:
        return False
    cdef double old_top = best.top_merit, merit = choice.gain - choice.penalty
    best.top_merit = max(old_top, merit)
    cdef double tied = least_tied(summary, best.top_merit)
    if merit < tied:
        return False
    cdef uint64_t priority = priority_of(summary, feature)
    if best.merit >= tied and (
        priority > best.priority if choice.lean == best.choice.lean
        else choice.lean < best.choice.lean
    ):
        return False
    best.is_unsettled |= best.feature >= 0 and best.merit < tied <= old_top
    best.feature, best.choice, best.merit, best.priority = feature, choice[0], merit, priority
    best.n_branches, best.n_levels, best.is_marked = 2, 0, False
    best.beside[LEFT] = -1
    return True


cdef inline double floor_under(const Summary* summary, const Cut* best) noexcept nogil:
    """No cut that gains less can tie with the best so far."""
    return best.top_merit - 2 * tolerance(summary, max(best.top_merit, 0.0))


cdef inline void set_threshold(Cut* cut, double below, double above) noexcept nogil:
    """Cuts midway, where `above` is NaN if only missing values go right."""
    cdef double middle = below / 2 + above / 2
    cut.below, cut.above = below + 0.0, above + 0.0  # a zero's sign would depend on the search
    if above != above:
        cut.threshold = INFINITY
    else:
        cut.threshold = (middle if below <= middle < above else below) + 0.0


cdef inline void cut_between_rows(
    const Summary* summary, Cut* cut, intp below, intp above
) noexcept nogil:
    """Notes the rows beside a cut; `above` is negative if only missing values go right.

    Their values are seldom in the cache, so they are sent for now, and read as late as can be.
    """
    cdef const int32_t* ids = summary.problem.store.ids + summary.node.start
    cdef const Column* column = summary.problem.table.columns + cut.feature
    cut.beside[LEFT], cut.beside[RIGHT] = ids[below], ids[above] if above >= 0 else -1
    prefetch(column.data + cut.beside[LEFT] * column.stride)
    prefetch(column.data + max(cut.beside[RIGHT], 0) * column.stride)


cdef inline void set_threshold_from_rows(const Problem* problem, Cut* cut) noexcept nogil:
    """Sets the threshold from the values in X of the rows beside the cut."""
    cdef const Column* column = problem.table.columns + cut.feature
    set_threshold(
        cut, value_at(column, cut.beside[LEFT]),
        value_at(column, cut.beside[RIGHT]) if cut.beside[RIGHT] >= 0 else NAN,
    )


cdef inline void read_threshold(const Problem* problem, Cut* cut) noexcept nogil:
    """Sets the threshold, if it has been left for later."""
    if cut.beside[LEFT] >= 0:
        set_threshold_from_rows(problem, cut)
        cut.beside[LEFT] = -1


cdef inline intp branch_for(const Cut* cut, double value) noexcept nogil:
    return (value > cut.threshold) | ((value != value) & cut.choice.missing_branch)


cdef inline bint lies_between(const Cut* cut) noexcept nogil:
    """Whether a threshold parts the values beside it, as it must unless X has changed."""
    if cut.above != cut.above:
        return cut.below == cut.below and cut.threshold == INFINITY
    return cut.below <= cut.threshold < cut.above


cdef int report_changed_table() except -1 with gil:
    raise RuntimeError("X changed during the fit. Pass a copy if another thread writes to it.")
