from libc.math cimport floor
from libc.stdint cimport int32_t, uint16_t, uint64_t

from .criteria cimport ROWS, WEIGHT, Summary, tolerance
from .problem cimport ABSOLUTE_ERROR, Cut, Problem, Sequence
from .worker cimport Worker, intp


cdef struct Choice:
    double gain  # negative if no cut is allowed
    intp position, missing_branch
    bint saw_missing
    double split_entropy
    double lean  # of a gainless cut under absolute error; else 0
    double penalty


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


cdef inline bint is_gainless_median_cut(const Summary* summary, double gain) noexcept nogil:
    """Where most targets are equal, most cuts leave both medians as they were, and gain nothing.

    The lowest of them would peel off a row a level, so they are ranked by their lean instead.
    """
    return summary.criterion == ABSOLUTE_ERROR and 0 <= gain <= tolerance(summary, 0)


cdef inline double lean_of(const Summary* summary, double sign_scores) noexcept nogil:
    """How well a cut parts the rows above the median from those below, from 1 to 2^30 + 1.

    It is a whole number, so that cuts which are equal up to rounding tie.
    """
    return floor(sign_scores / summary.squares * 2.0 ** 30 + 1.5) if summary.squares else 1


cdef inline uint64_t priority_of(const Summary* summary, intp feature) noexcept nogil:
    """Among tied features the lowest priority wins."""
    if summary.node.depth == 0 or summary.problem.multiway:
        return feature
    return (summary.node.path ^ summary.problem.features[feature].salt) * 0x9E3779B97F4A7C15ULL


cdef inline bint takes_lead(
    const Summary* summary, intp feature, const Choice* choice, Cut* best
) noexcept nogil:
    """Makes `choice` the best cut if it now is. The caller adds the details.

    Among the cuts that tie with the top merit, the best has the most lean and the lowest priority.
    """
    if choice.gain < 0:
        return False
    cdef double old_top = best.top_merit, merit = choice.gain - choice.penalty
    best.top_merit = max(old_top, merit)
    cdef double tied = best.top_merit - tolerance(summary, max(best.top_merit, 0.0))
    if merit < tied:
        return False
    cdef uint64_t priority = priority_of(summary, feature)
    if best.merit >= tied and (
        priority > best.priority if choice.lean == best.lean else choice.lean < best.lean
    ):
        return False
    best.is_unsettled |= best.feature >= 0 and best.merit < tied <= old_top
    best.feature, best.priority, best.gain = feature, priority, choice.gain
    best.merit, best.lean = merit, choice.lean
    best.n_branches, best.missing_branch = 2, choice.missing_branch
    best.saw_missing, best.split_entropy = choice.saw_missing, choice.split_entropy
    best.n_levels = best.signature = 0
    return True
