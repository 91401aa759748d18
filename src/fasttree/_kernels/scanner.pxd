from libc.stdint cimport int32_t, uint16_t, uint64_t

from .criteria cimport ROWS, WEIGHT, Summary, tolerance
from .problem cimport Cut, Problem, Sequence
from .worker cimport Worker, intp


cdef struct Choice:
    double gain  # negative if no cut is allowed
    intp position, missing_branch
    bint saw_missing
    double split_entropy


cdef int scan(
    Worker* worker, Summary* summary, const Sequence* sequence, Choice* choice
) except -1 nogil
cdef int scan_groups(
    Worker* worker, Summary* summary, const Sequence* sequence, const uint16_t* groups, intp step,
    intp n_groups, Choice* choice
) except -1 nogil
cdef void sum_rows(const Summary* summary, const int32_t* rows, intp n, double* sums) noexcept nogil
cdef double ideal_gain(Worker* worker, Summary* summary) except -2 nogil
cdef void set_threshold(Cut* cut, double below, double above) noexcept nogil
cdef double draw_threshold(
    const Summary* summary, intp feature, double lowest, double highest
) noexcept nogil


cdef inline Sequence sequence_for(
    const Summary* summary, intp feature, int32_t* items, int32_t* cuts
) noexcept nogil:
    cdef const Problem* problem = summary.problem
    cdef Sequence sequence
    sequence.items, sequence.cuts, sequence.groups, sequence.missing_branch = items, cuts, NULL, -1
    sequence.n_items = sequence.n_present = sequence.n_cuts = 0
    sequence.direction = problem.monotonic[feature] if problem.monotonic else 0
    sequence.min_rows = problem.min_samples_leaf
    sequence.min_weight = problem.min_weight_leaf * summary.weight_scale
    return sequence


cdef inline intp find_cuts(const double* values, intp n, int32_t* cuts) noexcept nogil:
    """Lists and counts the places where sorted values rise."""
    cdef intp i, count = 0
    for i in range(1, n):
        cuts[count] = i
        count += values[i - 1] < values[i]
    return count


cdef inline bint is_large_enough(const Sequence* sequence, const double* sums) noexcept nogil:
    return (sums[ROWS] >= sequence.min_rows) & (sums[WEIGHT] >= sequence.min_weight)


cdef inline uint64_t priority_of(const Summary* summary, intp feature) noexcept nogil:
    """Among tied features the lowest priority wins."""
    if summary.node.depth == 0 or summary.problem.multiway:
        return feature
    return (summary.node.path ^ summary.problem.features[feature].salt) * 0x9E3779B97F4A7C15ULL


cdef inline bint takes_lead(
    const Summary* summary, intp feature, const Choice* choice, Cut* best
) noexcept nogil:
    """Makes `choice` the best cut if it now is. The caller adds the details.

    The best is the one of lowest priority among those that tie with the top gain.
    """
    cdef double old_top = best.top_gain
    best.top_gain = max(old_top, choice.gain)
    cdef double tied = max(best.top_gain - tolerance(summary, best.top_gain), 0.0)
    if choice.gain < tied:
        return False
    cdef uint64_t priority = priority_of(summary, feature)
    if best.gain >= tied and priority > best.priority:
        return False
    best.is_unsettled |= best.feature >= 0 and best.gain < tied <= old_top
    best.feature, best.priority, best.gain = feature, priority, choice.gain
    best.n_branches, best.missing_branch = 2, choice.missing_branch
    best.saw_missing, best.split_entropy = choice.saw_missing, choice.split_entropy
    best.n_levels = best.signature = 0
    return True
