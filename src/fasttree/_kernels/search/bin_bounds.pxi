# Bounds on the gain within each bin of a feature, from the bins' sums alone.
#
# This file lays the sums out for the vector screen, with their errors; `vectors/bin_screen.pxi`
# visits the corners. Everything is for a total weight of one.
#
# From criteria/sides.pxi: CHANNELS, WEIGHT
# From criteria/summary.pxi: Summary, mean_of
# From search/screening.pxi: Screen, count_channels, screen_unit, screens_deviances
# From search/histograms.pxi: Drift, bin_width, rows_in, shift_of, weight_in

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from fasttree._kernels.runtime.worker cimport intp
from fasttree._kernels.table.prepared cimport is_lone
from fasttree._kernels.vectors.loops cimport MAX_LANES, BinScreen, BinSums, Channel

cdef extern from *:
    enum:
        # `zoom` can leave up to twice MAX_BINS. Two vectors more are padding.
        PROFILE_ROOM "(512 + 2 * FT_MAX_LANES)"

# Adding up at most 512 bins' shares errs by under 512 * 2^-53, which is 6e-14.
cdef const double ROUNDING_OVER_BINS = 1e-13
# Under classes, a side with less than this share, plus a few times the noise in it, counts as
# empty: its S would be mostly error, and dividing by its weight would open every outer bin.
cdef const double LIGHTEST_SIDE = 1e-12
cdef const double NOISES_IN_A_LIGHT_SIDE = 8
# What that hides is added as slack. A side of share w gains at most w ln(e / w) in a channel, which
# is under 32 w from LIGHTEST_SIDE up. Its stored weight errs low by at most four noises, so w is
# under twice `least_weight`. That makes 64 times it, doubled for safety.
cdef const double GAIN_OF_A_LIGHT_SIDE = 128
cdef const float BIN_ABOVE_NO_CUT = 1e-30  # keeps the bound of a gainless cut from zero


cdef struct HistogramView:
    # How a node reads a histogram's sums.
    const Summary* summary
    const Histogram* histogram
    Drift drift


cdef struct Bins:  # of one feature
    intp n_bins  # the sums have one more, for missing values
    const double* sums
    const double* lone_value
    float* bounds  # on the cuts in each bin and at its two edges


cdef struct Peaks:  # of one feature
    float bound  # the highest of any bin
    float edge  # the highest at an edge, where a bound is all but exact


cdef struct Profile:
    # One feature's bins from the first occupied to the last. `BinScreen` describes the floats.
    const double* bins
    const double* missing
    intp n_bins, width
    double n_missing, missing_weight
    double first_cap, last_cap  # on the gain of a side within the outermost bins
    double weight[PROFILE_ROOM]
    int32_t rows_before[PROFILE_ROOM]
    float left[PROFILE_ROOM]
    float right[PROFILE_ROOM]
    float deviation[PROFILE_ROOM]
    float own[PROFILE_ROOM]
    float rest[PROFILE_ROOM]
    float edges[2][PROFILE_ROOM]  # for each branch that missing values may take
    float bounds[2][PROFILE_ROOM]


cdef inline double least_weight(const HistogramView* view) noexcept nogil:
    return NOISES_IN_A_LIGHT_SIDE * view.drift.weight_noise + LIGHTEST_SIDE


cdef inline void set_bin_units(const HistogramView* view, Screen* screen) noexcept nogil:
    cdef const Summary* summary = view.summary
    screen.unit, screen.slack = screen_unit(summary) * summary.totals[WEIGHT], 0
    if summary.labels:
        screen.slack = (
            GAIN_OF_A_LIGHT_SIDE * least_weight(view) * screen.unit * count_channels(summary)
        )


cdef inline intp first_branch_of(const Profile* profile) noexcept nogil:
    """The first branch worth trying for the missing values."""
    return LEFT if profile.n_missing else RIGHT


cdef inline void weigh_bins(const HistogramView* view, Profile* profile) noexcept nogil:
    """Finds the rows and weight on each side of each edge, erring on the light side."""
    cdef RowStore store = view.summary.problem.store  # a copy, which the stores cannot alias
    cdef intp i, n = profile.n_bins
    cdef double unit = view.drift.weight, noise = 2 * view.drift.weight_noise
    cdef double left = 0, weight
    cdef int32_t rows = 0
    cdef bint is_count = store.labels and not store.weights
    profile.n_missing = rows_in(&store, profile.missing)
    profile.missing_weight = weight_in(&store, profile.missing) * unit if profile.n_missing else 0
    cdef double present = 1 - profile.missing_weight - noise - ROUNDING_OVER_BINS
    for i in range(n):
        profile.rows_before[i] = rows
        profile.left[i], profile.right[i] = max(left - noise, 0.0), max(present - left, 0.0)
        weight = weight_in(&store, profile.bins + i * profile.width)
        rows += <int32_t>(weight if is_count else rows_in(&store, profile.bins + i * profile.width))
        profile.weight[i] = weight * unit
        left += weight * unit
    profile.rows_before[n] = rows
    for i in range(n, n + MAX_LANES + 1):
        profile.left[i], profile.right[i] = left - noise, 0
        profile.deviation[i] = profile.own[i] = profile.rest[i] = 0


cdef inline void trace_class(
    const HistogramView* view, Profile* profile, intp slot, BinScreen* screen
) noexcept nogil:
    """Finds a class's S at each edge, and its weight in each bin."""
    cdef const Summary* summary = view.summary
    cdef intp label = summary.class_of_slot[slot], i
    cdef double share = summary.totals[slot] / summary.totals[WEIGHT], unit = view.drift.weight
    cdef double deviation = 0, own
    cdef bint edges_only = screen.edges_only
    for i in range(profile.n_bins):
        own = profile.bins[i * profile.width + label] * unit
        profile.deviation[i] = deviation
        if not edges_only:
            profile.own[i], profile.rest[i] = own, profile.weight[i] - own
        deviation += own - share * profile.weight[i]
    profile.deviation[profile.n_bins] = deviation
    # A corner's S holds two noisy sums, the class's and the weight, up to a bin and within it.
    screen.channel = Channel(
        table=NULL, label=label, mean=share, error=4 * view.drift.noise + ROUNDING_OVER_BINS
    )
    screen.more_deviation = -deviation  # all rows' deviations add up to zero


cdef inline void trace_output(
    const HistogramView* view, Profile* profile, intp output, BinScreen* screen
) noexcept nogil:
    """Finds a real output's S at each edge and its squares in each bin, about the node's mean."""
    cdef const Summary* summary = view.summary
    cdef Drift drift = view.drift
    cdef double shift = shift_of(view.histogram, summary, output), deviation = 0, excess, squares
    cdef double unit = drift.weight * drift.deviation, square_unit = unit * drift.deviation
    cdef double variance = summary.squares / summary.totals[WEIGHT]
    cdef double mean = mean_of(summary, output), noise = drift.noise * variance
    cdef const BinSums* sums = <const BinSums*>profile.bins + output
    cdef intp i, n_outputs = summary.n_outputs
    for i in range(profile.n_bins):
        excess = sums.deviation - shift * sums.weight
        squares = sums.squares - shift * (sums.deviation + excess)
        profile.deviation[i] = deviation
        profile.own[i] = max(squares * square_unit + noise, 0.0)
        profile.rest[i] = max(profile.weight[i] + drift.weight_noise, 0.0)
        deviation += excess * unit
        sums += n_outputs
    profile.deviation[profile.n_bins] = deviation
    # S holds two noisy sums, the deviations and the shifted weight.
    screen.channel = Channel(
        table=NULL, label=-1, mean=mean, error=2 * drift.noise * sqrt(variance)
    )
    screen.more_deviation = -deviation
    # A deviance is at most the squared excess over the expectation.
    mean = mean if screens_deviances(summary) else 1
    profile.first_cap += profile.own[0] / mean
    profile.last_cap += profile.own[profile.n_bins - 1] / mean


cdef inline void bound_channels(
    const HistogramView* view, Profile* profile, bint edges_only
) noexcept nogil:
    """Fills the profile's `edges` and `bounds` with the sum of every channel's term."""
    cdef const Summary* summary = view.summary
    cdef intp channel, branch, n = profile.n_bins
    cdef float missing = max(profile.missing_weight - 2 * view.drift.weight_noise, 0.0)
    cdef float missing_deviation
    cdef BinScreen screen
    screen.n_bins, screen.edges_only = n, edges_only
    screen.is_deviance = screens_deviances(summary)
    screen.left, screen.right = &profile.left[0], &profile.right[0]
    screen.deviation = &profile.deviation[0]
    screen.own, screen.rest = &profile.own[0], &profile.rest[0]
    screen.least_weight = least_weight(view) if summary.labels else -1
    profile.first_cap = profile.last_cap = 0
    for branch in range(first_branch_of(profile), 2):
        memset(profile.edges[branch], 0, (n + MAX_LANES) * sizeof(float))
        memset(profile.bounds[branch], 0, (n + MAX_LANES) * sizeof(float))
    for channel in range(count_channels(summary)):
        if summary.labels:
            trace_class(view, profile, CHANNELS + channel, &screen)
        else:
            trace_output(view, profile, channel, &screen)
        missing_deviation = screen.more_deviation
        for branch in range(first_branch_of(profile), 2):
            screen.more_left = missing * (branch == LEFT)
            screen.more_right = missing * (branch == RIGHT)
            screen.more_deviation = missing_deviation * (branch == LEFT)
            summary.problem.table.loops.screen_bins(
                &screen, profile.edges[branch], profile.bounds[branch]
            )
    if summary.values:
        # Corners fail where a side may be empty, but it cannot gain more than its squared error.
        branch = first_branch_of(profile)
        profile.bounds[RIGHT][0] = min(
            profile.bounds[RIGHT][0], profile.first_cap / (profile.right[1] + missing)
        )
        profile.bounds[branch][n - 1] = min(
            profile.bounds[branch][n - 1], profile.last_cap / (profile.left[n - 1] + missing)
        )


cdef Peaks bound_bins(const HistogramView* view, const Bins* feature) noexcept nogil:
    """Bounds the gain of the cuts in each bin and at its edges, as far as limits allow."""
    cdef const Problem* problem = view.summary.problem
    cdef const double* bins = feature.sums
    cdef float* bounds = feature.bounds
    cdef intp width = bin_width(&problem.store), first = 0, end = feature.n_bins, i, branch
    cdef Profile profile
    while first < end and rows_in(&problem.store, bins + first * width) == 0:
        first += 1
    while first < end and rows_in(&problem.store, bins + (end - 1) * width) == 0:
        end -= 1
    memset(bounds, 0, feature.n_bins * sizeof(float))
    if first == end:
        return Peaks(bound=0, edge=0)
    cdef const double* lone = feature.lone_value + first
    cdef bint all_lone = True
    for i in range(end - first):
        all_lone &= is_lone(lone[i])
    profile.bins, profile.missing = bins + first * width, bins + feature.n_bins * width
    profile.n_bins, profile.width = end - first, width
    weigh_bins(view, &profile)
    bound_channels(view, &profile, all_lone)

    cdef float ceiling = 0, best_edge = 0, edge, last_edge, bound
    cdef intp fewest, most, n_missing_left
    cdef bint has_cuts
    for branch in range(first_branch_of(&profile), 2):
        # How many of the rows that have a value may go left.
        n_missing_left = <intp>profile.n_missing * (branch == LEFT)
        fewest = max(problem.rules.min_samples_leaf - n_missing_left, 1)
        most = view.summary.n_rows - problem.rules.min_samples_leaf - n_missing_left
        edge = 0
        for i in range(profile.n_bins):
            last_edge, edge = edge, 0
            if fewest <= profile.rows_before[i + 1] <= most:
                edge = profile.edges[branch][i] + BIN_ABOVE_NO_CUT
            bound = max(edge, last_edge)
            has_cuts = profile.rows_before[i + 1] > fewest and profile.rows_before[i] < most
            if has_cuts and not is_lone(lone[i]):
                bound = max(bound, profile.bounds[branch][i] + BIN_ABOVE_NO_CUT)
            bounds[first + i] = max(bounds[first + i], bound)
            ceiling, best_edge = max(ceiling, bound), max(best_edge, edge)
    return Peaks(bound=ceiling, edge=best_edge)
