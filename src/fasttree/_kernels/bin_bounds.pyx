"""Bounds on the gain within each bin of a feature, from the bins' sums alone."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from .criteria cimport CHANNELS, WEIGHT, count_channels, is_deviance, mean_of
from .histograms cimport bin_width, shift_of
from .lanes cimport MAX_LANES, BinScreen, Channel
from .problem cimport POISSON

cdef enum:
    ROOM = MAX_FINE_BINS + 2 * MAX_LANES


cdef struct Profile:
    # One feature's bins from the first occupied to the last, for a total weight of one.
    const double* bins
    const double* missing
    intp n_bins, width
    double n_missing, missing_weight
    double first_cap, last_cap  # on the gain of a side within the outermost bins
    double weight[ROOM]
    int32_t rows_before[ROOM]
    float left[ROOM]
    float right[ROOM]
    float deviation[ROOM]
    float own[ROOM]
    float rest[ROOM]
    float edges[2][ROOM]  # for each branch that missing values may take
    float bounds[2][ROOM]


cdef inline void weigh_bins(const Frame* frame, Profile* profile) noexcept nogil:
    """Finds the rows and weight on each side of each edge, erring on the light side."""
    cdef Problem problem = frame.summary.problem[0]
    cdef intp i, n = profile.n_bins
    cdef double unit = frame.drift.weight, noise = 2 * frame.drift.weight_noise
    cdef double left = 0, weight
    cdef int32_t rows = 0
    cdef bint is_count = problem.labels and not problem.weights
    profile.n_missing = rows_in(&problem, profile.missing)
    profile.missing_weight = weight_in(&problem, profile.missing) * unit if profile.n_missing else 0
    cdef double present = 1 - profile.missing_weight - noise - 1e-13
    for i in range(n):
        profile.rows_before[i] = rows
        profile.left[i], profile.right[i] = max(left - noise, 0.0), max(present - left, 0.0)
        weight = weight_in(&problem, profile.bins + i * profile.width)
        rows += (
            <int32_t>(weight if is_count else rows_in(&problem, profile.bins + i * profile.width))
        )
        profile.weight[i] = weight * unit
        left += weight * unit
    profile.rows_before[n] = rows
    for i in range(n, n + MAX_LANES + 1):
        profile.left[i], profile.right[i] = left - noise, 0
        profile.deviation[i] = profile.own[i] = profile.rest[i] = 0


cdef inline void trace_class(
    const Frame* frame, Profile* profile, intp slot, BinScreen* screen
) noexcept nogil:
    cdef const Summary* summary = frame.summary
    cdef intp label = summary.class_of_slot[slot], i
    cdef double share = summary.totals[slot] / summary.totals[WEIGHT], unit = frame.drift.weight
    cdef double deviation = 0, own
    cdef bint edges_only = screen.edges_only
    for i in range(profile.n_bins):
        own = profile.bins[i * profile.width + label] * unit
        profile.deviation[i] = deviation
        if not edges_only:
            profile.own[i], profile.rest[i] = own, profile.weight[i] - own
        deviation += own - share * profile.weight[i]
    profile.deviation[profile.n_bins] = deviation
    screen.channel = Channel(NULL, label, share, 4 * frame.drift.noise + 1e-13)
    screen.more_deviation = -deviation


cdef inline void trace_output(
    const Frame* frame, Profile* profile, intp output, BinScreen* screen
) noexcept nogil:
    cdef const Summary* summary = frame.summary
    cdef Drift drift = frame.drift
    cdef double shift = shift_of(frame.histogram, summary, output), deviation = 0, excess
    cdef double unit = drift.weight * drift.deviation, square_unit = unit * drift.deviation
    cdef double variance = summary.squares / summary.totals[WEIGHT]
    cdef double mean = mean_of(summary, output), noise = drift.noise * variance
    cdef const double* sums = profile.bins + 4 * output
    cdef intp i
    for i in range(profile.n_bins):
        excess = sums[2] - shift * sums[1]
        profile.deviation[i] = deviation
        profile.own[i] = max((sums[3] - shift * (sums[2] + excess)) * square_unit + noise, 0.0)
        profile.rest[i] = max(profile.weight[i] + drift.weight_noise, 0.0)
        deviation += excess * unit
        sums += profile.width
    profile.deviation[profile.n_bins] = deviation
    screen.channel = Channel(NULL, -1, mean, 2 * drift.noise * sqrt(variance))
    screen.more_deviation = -deviation
    # A deviance is at most the squared excess over the expectation.
    mean = mean if summary.criterion == POISSON else 1
    profile.first_cap += profile.own[0] / mean
    profile.last_cap += profile.own[profile.n_bins - 1] / mean


cdef inline void bound_channels(
    const Frame* frame, Profile* profile, bint edges_only
) noexcept nogil:
    cdef const Summary* summary = frame.summary
    cdef intp channel, branch, n = profile.n_bins
    cdef float missing = max(profile.missing_weight - 2 * frame.drift.weight_noise, 0.0)
    cdef float missing_deviation
    cdef BinScreen screen = BinScreen(
        n, is_deviance(summary), edges_only, Channel(NULL, 0, 0, 0), &profile.left[0],
        &profile.right[0], &profile.deviation[0], &profile.own[0], &profile.rest[0], 0, 0, 0,
        least_weight(frame) if summary.labels else -1,
    )
    profile.first_cap = profile.last_cap = 0
    for branch in range(profile.n_missing == 0, 2):
        memset(profile.edges[branch], 0, (n + MAX_LANES) * 4)
        memset(profile.bounds[branch], 0, (n + MAX_LANES) * 4)
    for channel in range(count_channels(summary)):
        if summary.labels:
            trace_class(frame, profile, CHANNELS + channel, &screen)
        else:
            trace_output(frame, profile, channel, &screen)
        missing_deviation = screen.more_deviation
        for branch in range(profile.n_missing == 0, 2):
            screen.more_left, screen.more_right = missing * (1 - branch), missing * branch
            screen.more_deviation = missing_deviation * (1 - branch)
            summary.problem.lanes.screen_bins(
                &screen, profile.edges[branch], profile.bounds[branch]
            )
    if summary.values:
        # Corners fail where a side may be empty, but it cannot gain more than its squared error.
        branch = profile.n_missing == 0
        profile.bounds[1][0] = min(
            profile.bounds[1][0], profile.first_cap / (profile.right[1] + missing)
        )
        profile.bounds[branch][n - 1] = min(
            profile.bounds[branch][n - 1], profile.last_cap / (profile.left[n - 1] + missing)
        )


cdef Peaks bound_bins(const Frame* frame, const Bins* feature) noexcept nogil:
    """Bounds the gain of the cuts in each bin and at its edges."""
    cdef const Problem* problem = frame.summary.problem
    cdef const double* bins = feature.sums
    cdef float* bounds = feature.bounds
    cdef intp width = bin_width(problem), first = 0, end = feature.n_bins, i, branch
    cdef Profile profile
    while first < end and rows_in(problem, bins + first * width) == 0:
        first += 1
    while first < end and rows_in(problem, bins + (end - 1) * width) == 0:
        end -= 1
    if first == end:
        return Peaks(0, 0)
    cdef const double* lone = feature.lone_value + first
    cdef bint all_lone = True
    for i in range(end - first):
        all_lone &= lone[i] == lone[i]
    profile.bins, profile.missing = bins + first * width, bins + feature.n_bins * width
    profile.n_bins, profile.width = end - first, width
    weigh_bins(frame, &profile)
    bound_channels(frame, &profile, all_lone)

    cdef float ceiling = 0, estimate = 0, edge, last_edge, bound
    cdef intp fewest, most
    cdef bint has_cuts
    memset(bounds, 0, feature.n_bins * 4)
    for branch in range(profile.n_missing == 0, 2):
        # How many of the rows that have a value may go left.
        fewest = max(problem.min_samples_leaf - <intp>profile.n_missing * (1 - branch), 1)
        most = (
            frame.summary.n_rows - problem.min_samples_leaf - <intp>profile.n_missing * (1 - branch)
        )
        edge = 0
        for i in range(profile.n_bins):
            last_edge, edge = edge, 0
            if fewest <= profile.rows_before[i + 1] <= most:
                edge = profile.edges[branch][i] + 1e-30
            bound = max(edge, last_edge)
            has_cuts = profile.rows_before[i + 1] > fewest and profile.rows_before[i] < most
            if has_cuts and lone[i] != lone[i]:
                bound = max(bound, profile.bounds[branch][i] + <float>1e-30)
            bounds[first + i] = max(bounds[first + i], bound)
            ceiling, estimate = max(ceiling, bound), max(estimate, edge)
    return Peaks(ceiling, estimate)
