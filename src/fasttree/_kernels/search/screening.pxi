# What the screens share: their units, and the search that scans only what they leave open.

from libc.float cimport FLT_MIN
from libc.math cimport M_LOG2E
from libc.stdint cimport UINT64_MAX, int32_t, uint64_t

from fasttree._kernels.runtime.hints cimport rarely
from fasttree._kernels.runtime.scratch cimport take_floats, take_int32s, take_uint64s
from fasttree._kernels.runtime.worker cimport Worker, intp

# Squares and products of figures within this range stay normal in float32, which ends at 1e-38.
cdef const double LEAST_SCREENED = 1e-15
cdef const double MOST_SCREENED = 1e15
# An operation in float32 errs by at most 6e-8 of its result. A term takes some dozens, and a
# logarithm that errs by 2e-6, which the first figure covers five times over. The second covers the
# three operations that add each further channel's term.
cdef const double ROUNDING_OF_A_TERM = 2e-5
cdef const double ROUNDING_A_CHANNEL = 2e-7


cdef struct Screen:
    # Upper bounds for some features: gain <= bound * unit + slack. A bound of zero means no cut.
    const int32_t* features  # a *candidate* is a place in this list
    intp n_features
    float* ceilings  # each candidate's highest bound
    float estimate  # a little under the best gain, most likely
    double unit, slack
    bint is_loose  # so much is left open that sorted lists would be quicker
    void* bounds  # of each cut: ListBounds or BinBounds


# Scans those cuts of a candidate whose bounds reach a limit.
ctypedef int (*ScanCandidate)(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil


cdef inline bint can_screen(const Summary* summary) noexcept nogil:
    """Whether float32 has the range to bound this node's gains."""
    cdef intp output
    if summary.criterion.needs_positive_sides:
        for output in range(summary.n_outputs):
            if not LEAST_SCREENED < mean_of(summary, output) < MOST_SCREENED:
                return False
    return summary.problem.methods.screens and (
        summary.cost > LEAST_SCREENED * summary.totals[WEIGHT]
    )


cdef inline bint has_twin_channels(const Summary* summary) noexcept nogil:
    """Under Gini, two classes' terms are equal, so a screen finds one and doubles it."""
    return summary.shape == TWO_CLASSES and not summary.criterion.is_deviance


cdef inline intp count_channels(const Summary* summary) noexcept nogil:
    """How many terms a screen adds up."""
    if summary.values:
        return summary.n_outputs
    return 1 if has_twin_channels(summary) else summary.width - CHANNELS


cdef inline double screen_unit(const Summary* summary) noexcept nogil:
    """Turns a screen's sum of terms into a gain, with room for its rounding."""
    cdef double unit = 1 + ROUNDING_OF_A_TERM + ROUNDING_A_CHANNEL * count_channels(summary)
    if summary.labels and summary.criterion.is_deviance:
        return unit * M_LOG2E
    return 2 * unit if has_twin_channels(summary) else unit


cdef inline float limit_for(const Screen* screen, double floor) noexcept nogil:
    """The least bound that a cut with this gain can have."""
    return max(<float>((floor - screen.slack) / screen.unit), FLT_MIN)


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
    Worker* worker, Summary* summary, const Screen* screen, ScanCandidate scan_candidate,
    double floor, Cut* best
) except -1 nogil:
    """Scans the features that might reach the floor, the likeliest winner first."""
    cdef uint64_t* priorities = take_uint64s(worker, screen.n_features)
    cdef int32_t* contenders = take_int32s(worker, screen.n_features)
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
        highest *= LIKELY_TIED
        for i in range(count):
            priorities[i] = priority = priority_of(summary, screen.features[contenders[i]])
            priority |= -<uint64_t>(screen.ceilings[contenders[i]] < highest)  # last, if lower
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
            scan_candidate(worker, summary, screen, contenders[i], limit, best)
            limit = limit_for(screen, max(floor, floor_under(summary, best)))
    return 0


cdef inline int search_screened(
    Worker* worker, Summary* summary, Method method, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Searches ordered features by LISTS or BINS."""
    if summary.node.lists != NULL and summary.n_rows <= TINY and (
        summary.n_rows == 2 or summary.shape == ONE_SQUARED_ERROR or summary.shape == TWO_CLASSES
    ) and find_ideal_cut(worker, summary, features, count, best):
        return 0
    cdef Screen screen = Screen(
        features=features, n_features=count, ceilings=take_floats(worker, count), estimate=0,
        unit=1, slack=0, is_loose=False, bounds=NULL,
    )
    cdef ScanCandidate scan_candidate = scan_list if method == LISTS else scan_bins
    if method == LISTS:
        screen_lists(worker, summary, &screen)
    else:
        screen_bins(worker, summary, &screen)
    if rarely(summary.problem.methods.audits):
        audit_screen(worker, summary, &screen, method)
    if screen.is_loose:
        best.wants_lists = True
        return 0
    # Screens know nothing of most limits on a cut, so their estimate is only a hope. If the best
    # cut falls short of it, the second round has a floor that is certain.
    cdef double floor = max(screen.estimate * screen.unit, floor_under(summary, best))
    scan_contenders(worker, summary, &screen, scan_candidate, floor, best)
    if floor > max(floor_under(summary, best), 0.0):
        scan_contenders(worker, summary, &screen, scan_candidate, floor_under(summary, best), best)
    return 0
