from libc.stdint cimport int32_t, uint16_t, uint64_t

from ._criteria cimport Summary, tolerance
from ._problem cimport Cut, Sequence, feature_hash
from ._worker cimport Worker, intp


cdef struct Choice:
    double gain  # negative if no cut is allowed
    double refused_gain  # the best among the cuts that are not allowed
    intp position, missing_branch
    bint saw_missing
    double left_share


cdef int scan(
    Worker* worker, Summary* summary, const Sequence* sequence, Choice* choice
) except -1 nogil
cdef int scan_groups(
    Worker* worker, Summary* summary, const Sequence* sequence, const uint16_t* groups, intp step,
    intp n_groups, Choice* choice
) except -1 nogil
cdef void set_threshold(Cut* cut, double below, double above) noexcept nogil
cdef double draw_threshold(
    const Summary* summary, intp feature, double lowest, double highest
) noexcept nogil


cdef inline Sequence sequence_for(
    const Summary* summary, intp feature, int32_t* items, int32_t* cuts
) noexcept nogil:
    cdef int direction = summary.problem.monotonic[feature] if summary.problem.monotonic else 0
    return Sequence(items, 0, 0, NULL, cuts, 0, -1, direction)


cdef inline bint is_large_enough(const Summary* summary, double rows, double weight) noexcept nogil:
    return (
        rows >= summary.problem.min_samples_leaf
        and weight >= summary.problem.min_weight_leaf * summary.weight_scale
    )


cdef inline uint64_t priority_of(const Summary* summary, intp feature) noexcept nogil:
    """Among tied features the lowest priority wins."""
    if summary.node.depth == 0 or summary.problem.multiway:
        return feature
    return feature_hash(summary.node, feature)


cdef inline bint takes_lead(
    const Summary* summary, intp feature, const Choice* choice, Cut* best
) noexcept nogil:
    """Makes `choice` the best cut if it beats or outranks it. The caller adds the details."""
    cdef double margin = tolerance(summary, best.gain)
    if choice.gain < 0 or choice.gain < best.gain - margin:
        return False
    cdef uint64_t priority = priority_of(summary, feature)
    if choice.gain <= best.gain + margin and priority > best.priority:
        return False
    best.feature, best.priority, best.gain = feature, priority, choice.gain
    best.n_branches, best.missing_branch = 2, choice.missing_branch
    best.saw_missing, best.left_share, best.n_levels = choice.saw_missing, choice.left_share, 0
    return True
