# What the screens share: their units, and the search that scans only what they leave open.
#
# From criteria/losses.pxi: BANDS, DEVIANCES, NO_SCREEN, SQUARES
# From criteria/sides.pxi: CHANNELS, TWO_CLASSES, WEIGHT
# From criteria/summary.pxi: Summary, mean_of, tolerance
# From search/cuts.pxi: Cut, floor_under, priority_of
# From search/methods.pxi: run_screen, scan_candidate
# From search/audit.pxi: audit_screen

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
# logarithm that errs by 2e-6. The first figure covers those five times over, and the second covers
# the three operations that add each further channel's term.
cdef const double ROUNDING_OF_A_TERM = 2e-5
cdef const double ROUNDING_PER_CHANNEL = 2e-7


cdef struct Screen:
    # Upper bounds for some features: gain <= bound * unit + slack. A bound of zero means no cut.
    const int32_t* features  # a *candidate* is a place in this list
    intp n_features
    float* ceilings  # each candidate's highest bound
    float highest  # the highest ceiling
    float estimate  # a guess, in units of the bounds, at a little under the best gain
    double unit, slack
    bint is_loose  # so much is left open that sorted lists would be quicker
    void* bounds  # of each cut: ListBounds, Places or BinBounds


cdef inline bint screens_deviances(const Summary* summary) noexcept nogil:
    return summary.criterion.screen == DEVIANCES


cdef inline bint can_screen(const Summary* summary) noexcept nogil:
    """Whether there is a bound on this node's gains, and float32 has the range for it."""
    cdef intp output
    if summary.criterion.screen == NO_SCREEN:
        return False
    if summary.criterion.screen == BANDS and summary.n_outputs > 1:
        return False
    if summary.criterion.needs_positive_sides:
        for output in range(summary.n_outputs):
            if not LEAST_SCREENED < mean_of(summary, output) < MOST_SCREENED:
                return False
    return summary.problem.methods.screens and (
        summary.cost > LEAST_SCREENED * summary.totals[WEIGHT]
    )


cdef inline bint has_twin_channels(const Summary* summary) noexcept nogil:
    """Under Gini, two classes' terms are equal, so a screen finds one and doubles it."""
    return summary.shape == TWO_CLASSES and summary.criterion.screen == SQUARES


cdef inline intp count_channels(const Summary* summary) noexcept nogil:
    """How many terms a screen adds up."""
    if summary.values:
        return summary.n_outputs
    return 1 if has_twin_channels(summary) else summary.width - CHANNELS


cdef inline double screen_unit(const Summary* summary) noexcept nogil:
    """Turns a screen's sum of terms into a gain, with room for its rounding."""
    cdef double unit = 1 + ROUNDING_OF_A_TERM + ROUNDING_PER_CHANNEL * count_channels(summary)
    if summary.labels and screens_deviances(summary):
        return unit * M_LOG2E
    return 2 * unit if has_twin_channels(summary) else unit


cdef inline float limit_for(const Screen* screen, double floor) noexcept nogil:
    """The least bound that a cut with this gain can have."""
    return max(<float>((floor - screen.slack) / screen.unit), FLT_MIN)


cdef inline bint is_ideal(const Summary* summary, const Cut* best) noexcept nogil:
    """Nothing beats a cut that removes all cost, and only a lower priority takes its place."""
    return best.merit + tolerance(summary, summary.cost) >= summary.cost


cdef inline int scan_contenders(
    Worker* worker, Summary* summary, const Screen* screen, Method method, double floor, Cut* best
) except -1 nogil:
    """Scans the features that might reach the floor, the likeliest winner first."""
    cdef float limit = limit_for(screen, floor), likely = LIKELY_TIED * screen.highest
    cdef uint64_t* priorities = take_uint64s(worker, screen.n_features)
    cdef int32_t* contenders = take_int32s(worker, screen.n_features)
    cdef intp candidate, i, count = 0, leader = 0
    cdef uint64_t priority, first_priority = UINT64_MAX
    cdef bint has_ideal = False
    for candidate in range(screen.n_features):
        contenders[count] = candidate
        count += screen.ceilings[candidate] >= limit
    for i in range(count):
        priorities[i] = priority = priority_of(summary, screen.features[contenders[i]])
        # The leader is the first by priority of those near the top. Masks stand in for branches.
        priority |= -<uint64_t>(screen.ceilings[contenders[i]] < likely)
        leader += (i - leader) & -<intp>(priority < first_priority)
        first_priority = min(first_priority, priority)
    if count:
        contenders[0], contenders[leader] = contenders[leader], contenders[0]
        priorities[0], priorities[leader] = priorities[leader], priorities[0]
    for i in range(count):
        candidate = contenders[i]
        if screen.ceilings[candidate] < limit:
            continue
        if has_ideal and priorities[i] > best.priority:
            continue
        scan_candidate(worker, summary, method, screen, candidate, limit, best)
        if i + 1 < count:
            limit = limit_for(screen, max(floor, floor_under(summary, best)))
            has_ideal = is_ideal(summary, best)
    return 0


cdef inline int search_screened(
    Worker* worker, Summary* summary, Method method, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Searches ordered features by a method that has a screen."""
    cdef Screen screen = Screen(
        features=features, n_features=count, ceilings=take_floats(worker, count), highest=0,
        estimate=0, unit=1, slack=0, is_loose=False, bounds=NULL,
    )
    run_screen(worker, summary, method, &screen)
    if rarely(summary.problem.methods.audits):
        audit_screen(worker, summary, &screen, method)
    if screen.is_loose:
        best.gave_up = True
        return 0
    # Screens know nothing of most limits on a cut, so their estimate is only a hope. If the best
    # cut falls short of it, the second round has a floor that is certain.
    cdef double floor = max(screen.estimate * screen.unit, floor_under(summary, best))
    while True:
        scan_contenders(worker, summary, &screen, method, floor, best)
        if floor <= max(floor_under(summary, best), 0.0):
            return 0
        floor = floor_under(summary, best)
