"""Method B: bound the gain within each bin, and sort only the bins that might hold the best cut."""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from ._columns cimport value_at
from ._criteria cimport (
    CHANNELS, ROWS, WEIGHT, count_channels, is_deviance, mean_of, screen_unit, sum_groups
)
from ._histograms cimport Drift, bin_width, drift_of, shift_of, start_histogram, tally_features
from ._lanes cimport MAX_LANES, BinScreen, Channel
from ._problem cimport MAX_BINS, POISSON, Feature, Histogram, Sequence, bin_codes, gather
from ._scanner cimport Choice, scan, sequence_for, set_threshold, takes_lead
from ._sorting cimport argsort
from ._worker cimport Scratch, run_jobs, spend, take

cdef enum:
    ROOM = MAX_BINS + 2 * MAX_LANES


cdef struct Details:
    const Summary* summary
    Screen* screen
    const Histogram* histogram  # without sums if each feature is tallied when it is screened
    Drift drift
    float* bounds  # MAX_BINS a feature
    float* estimates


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


cdef inline double rows_in(const Problem* problem, const double* sums) noexcept nogil:
    if problem.values:
        return sums[0]
    if problem.weights:
        return sums[problem.n_classes] / problem.n_outputs
    return weight_in(problem, sums)


cdef inline double weight_in(const Problem* problem, const double* sums) noexcept nogil:
    cdef double total = sums[0]
    cdef intp label
    if problem.values:
        return sums[1]
    if problem.first_class[1] == 2:
        return total + sums[1]
    for label in range(1, problem.first_class[1]):
        total += sums[label]
    return total


cdef inline void weigh_bins(const Details* details, Profile* profile) noexcept nogil:
    """Finds the rows and weight on each side of each edge, erring on the light side."""
    cdef Problem problem = details.summary.problem[0]
    cdef intp i, n = profile.n_bins
    cdef double unit = details.drift.weight, noise = 2 * details.drift.weight_noise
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
        rows += <int32_t>(weight if is_count else rows_in(&problem, profile.bins + i * profile.width))
        profile.weight[i] = weight * unit
        left += weight * unit
    profile.rows_before[n] = rows
    for i in range(n, n + MAX_LANES + 1):
        profile.left[i], profile.right[i] = left - noise, 0
        profile.deviation[i] = profile.own[i] = profile.rest[i] = 0


cdef inline void trace_class(
    const Details* details, Profile* profile, intp slot, BinScreen* screen
) noexcept nogil:
    cdef const Summary* summary = details.summary
    cdef intp label = summary.class_of_slot[slot], i
    cdef double share = summary.totals[slot] / summary.totals[WEIGHT], unit = details.drift.weight
    cdef double deviation = 0, own
    for i in range(profile.n_bins):
        own = profile.bins[i * profile.width + label] * unit
        profile.deviation[i], profile.own[i] = deviation, own
        profile.rest[i] = profile.weight[i] - own
        deviation += own - share * profile.weight[i]
    profile.deviation[profile.n_bins] = deviation
    screen.channel = Channel(NULL, label, share, 4 * details.drift.noise + 1e-13)
    screen.more_deviation = -deviation


cdef inline void trace_output(
    const Details* details, Profile* profile, intp output, BinScreen* screen
) noexcept nogil:
    cdef const Summary* summary = details.summary
    cdef Drift drift = details.drift
    cdef double shift = shift_of(details.histogram, summary, output), deviation = 0, excess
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
    screen.channel = Channel(NULL, -1, mean, 2 * drift.noise * variance ** 0.5)
    screen.more_deviation = -deviation
    # A deviance is at most the squared excess over the expectation.
    mean = mean if summary.criterion == POISSON else 1
    profile.first_cap += profile.own[0] / mean
    profile.last_cap += profile.own[profile.n_bins - 1] / mean


cdef inline void bound_bins(const Details* details, Profile* profile, bint edges_only) noexcept nogil:
    cdef const Summary* summary = details.summary
    cdef intp channel, branch, n = profile.n_bins
    cdef float missing = max(profile.missing_weight - 2 * details.drift.weight_noise, 0.0)
    cdef float missing_deviation
    cdef BinScreen screen = BinScreen(
        n, is_deviance(summary), edges_only, Channel(NULL, 0, 0, 0), &profile.left[0],
        &profile.right[0], &profile.deviation[0], &profile.own[0], &profile.rest[0], 0, 0, 0,
        least_weight(details) if summary.labels else -1,
    )
    profile.first_cap = profile.last_cap = 0
    for branch in range(profile.n_missing == 0, 2):
        memset(profile.edges[branch], 0, (n + MAX_LANES) * 4)
        memset(profile.bounds[branch], 0, (n + MAX_LANES) * 4)
    for channel in range(count_channels(summary)):
        if summary.labels:
            trace_class(details, profile, CHANNELS + channel, &screen)
        else:
            trace_output(details, profile, channel, &screen)
        missing_deviation = screen.more_deviation
        for branch in range(profile.n_missing == 0, 2):
            screen.more_left, screen.more_right = missing * (1 - branch), missing * branch
            screen.more_deviation = missing_deviation * (1 - branch)
            summary.problem.lanes.screen_bins(&screen, profile.edges[branch], profile.bounds[branch])
    if summary.values:
        # Corners fail where a side may be empty, but it cannot gain more than its squared error.
        branch = profile.n_missing == 0
        profile.bounds[1][0] = min(
            profile.bounds[1][0], profile.first_cap / (profile.right[1] + missing)
        )
        profile.bounds[branch][n - 1] = min(
            profile.bounds[branch][n - 1], profile.last_cap / (profile.left[n - 1] + missing)
        )


cdef inline double least_weight(const Details* details) noexcept nogil:
    return 8 * details.drift.weight_noise + 1e-12


cdef void screen_feature(const Details* details, intp candidate, const double* bins) noexcept nogil:
    cdef const Problem* problem = details.summary.problem
    cdef const Feature* feature = problem.features + details.screen.features[candidate]
    cdef float* bounds = details.bounds + candidate * MAX_BINS
    cdef intp width = bin_width(problem), first = 0, end = feature.n_bins, i, branch
    cdef Profile profile
    details.screen.ceilings[candidate] = details.estimates[candidate] = 0
    while first < end and rows_in(problem, bins + first * width) == 0:
        first += 1
    while first < end and rows_in(problem, bins + (end - 1) * width) == 0:
        end -= 1
    if first == end:
        return
    cdef const double* lone = feature.lone_value + first
    cdef bint all_lone = True
    for i in range(end - first):
        all_lone &= lone[i] == lone[i]
    profile.bins, profile.missing = bins + first * width, bins + feature.n_bins * width
    profile.n_bins, profile.width = end - first, width
    weigh_bins(details, &profile)
    bound_bins(details, &profile, all_lone)

    cdef float ceiling = 0, estimate = 0, edge, last_edge, bound
    cdef intp fewest, most
    memset(bounds, 0, feature.n_bins * 4)
    for branch in range(profile.n_missing == 0, 2):
        # How many of the rows that have a value may go left.
        fewest = max(problem.min_samples_leaf - <intp>profile.n_missing * (1 - branch), 1)
        most = details.summary.n_rows - problem.min_samples_leaf - <intp>profile.n_missing * (1 - branch)
        edge = 0
        for i in range(profile.n_bins):
            last_edge, edge = edge, 0
            if fewest <= profile.rows_before[i + 1] <= most:
                edge = profile.edges[branch][i] + 1e-30
            bound = max(edge, last_edge)
            if lone[i] != lone[i] and profile.rows_before[i + 1] > fewest and profile.rows_before[i] < most:
                bound = max(bound, profile.bounds[branch][i] + <float>1e-30)
            bounds[first + i] = max(bounds[first + i], bound)
            ceiling, estimate = max(ceiling, bound), max(estimate, edge)
    details.screen.ceilings[candidate], details.estimates[candidate] = ceiling, estimate


cdef int screen_some(Worker* worker, void* context, intp job) except -1 nogil:
    cdef Details* details = <Details*>context
    cdef const Problem* problem = details.summary.problem
    cdef const int32_t* features = details.screen.features + 4 * job
    cdef intp count = min(4, details.screen.n_features - 4 * job), width = bin_width(problem), i
    cdef double* bins[4]
    for i in range(count):
        if details.histogram.sums:
            bins[i] = details.histogram.sums + problem.features[features[i]].first_bin * width
        else:
            bins[i] = <double*>take(worker, (problem.features[features[i]].n_bins + 1) * width * 8)
    if not details.histogram.sums:
        tally_features(
            worker, problem, details.summary.node, details.histogram, features, count, bins
        )
    for i in range(count):
        screen_feature(details, 4 * job + i, bins[i])
    return spend(worker, count * MAX_BINS * width)


cdef int screen_bins(Worker* worker, const Summary* summary, Screen* screen) except -1 nogil:
    cdef Details* details = <Details*>take(worker, sizeof(Details))
    cdef Histogram* histogram = summary.node.histogram
    cdef intp count = screen.n_features, work = count * MAX_BINS * summary.width, candidate
    if histogram == NULL:
        histogram = <Histogram*>take(worker, sizeof(Histogram))
        start_histogram(histogram, summary, <double*>take(worker, summary.n_outputs * 8))
        histogram.sums = NULL
        work += count * summary.n_rows
    details[0] = Details(
        summary, screen, histogram, drift_of(histogram, summary),
        <float*>take(worker, count * MAX_BINS * 4), <float*>take(worker, count * 4),
    )
    screen.details, screen.unit = details, screen_unit(summary) * summary.totals[WEIGHT]
    if summary.labels:  # what sides that count as empty could gain
        screen.slack = 128 * least_weight(details) * screen.unit * count_channels(summary)
    run_jobs(worker, screen_some, details, (count + 3) // 4, work)
    for candidate in range(count):
        screen.estimate = max(screen.estimate, details.estimates[candidate])
    return 0


cdef inline void sum_bins(
    const Summary* summary, const Details* details, intp feature, double* groups
) noexcept nogil:
    """Accurate sums for each bin: the histogram's if they are whole numbers, else the rows'."""
    cdef const Problem* problem = summary.problem
    cdef intp n_groups = problem.features[feature].n_bins + 1, group, slot
    cdef const double* bins = details.histogram.sums
    if summary.values or summary.weights or bins == NULL:
        sum_groups(
            summary, <const uint8_t*>bin_codes(problem, feature, summary.node.start), 8, n_groups,
            groups,
        )
        return
    bins += problem.features[feature].first_bin * problem.n_classes
    for group in range(n_groups):
        groups[ROWS] = groups[WEIGHT] = weight_in(problem, bins)
        for slot in range(CHANNELS, summary.width):
            groups[slot] = bins[summary.class_of_slot[slot]]
        groups, bins = groups + summary.width, bins + problem.n_classes


cdef int scan_bins(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil:
    """Scores the cuts of one feature in and between the bins whose bounds reach `limit`."""
    cdef const Problem* problem = summary.problem
    cdef const Details* details = <Details*>screen.details
    cdef const float* bounds = details.bounds + candidate * MAX_BINS
    cdef intp feature = screen.features[candidate], n_bins = problem.features[feature].n_bins
    cdef const double* lone = problem.features[feature].lone_value
    cdef const uint8_t* codes = bin_codes(problem, feature, summary.node.start)
    cdef intp width = summary.width, code, n_opened = 0, i, row
    cdef Scratch mark = worker.scratch
    cdef double* groups = <double*>take(worker, (n_bins + 1) * width * 8)
    cdef uint8_t is_opened[MAX_BINS]
    sum_bins(summary, details, feature, groups)
    for code in range(n_bins + 1):
        is_opened[code] = code < n_bins and bounds[code] >= limit and lone[code] != lone[code]
        n_opened += is_opened[code] * <intp>groups[code * width + ROWS]

    cdef intp room = n_opened + n_bins + 1
    cdef int32_t* rows = <int32_t*>take(worker, 4 * room * 4)
    cdef int32_t* order = rows + room
    cdef double* values = <double*>take(worker, 2 * room * 8)
    cdef double* item_values = values + room  # NaN for a bin that is not wanted
    i = row = 0
    while i < n_opened:
        rows[i] = row
        i, row = i + is_opened[codes[8 * row]], row + 1
    for i in range(n_opened):
        order[i] = problem.ids[summary.node.start + rows[i]]
    gather(problem, feature, order, n_opened, values)
    argsort(worker, values, n_opened, order)

    cdef Sequence sequence = sequence_for(summary, feature, rows + 2 * room, rows + 3 * room)
    cdef intp n = 0
    i = 0
    for code in range(n_bins):
        if is_opened[code]:
            for row in range(<intp>groups[code * width + ROWS]):
                sequence.items[n], item_values[n] = rows[order[i]], values[order[i]]
                n, i = n + 1, i + 1
        elif groups[code * width + ROWS]:
            sequence.items[n], item_values[n] = ~code, lone[code] if bounds[code] >= limit else NAN
            n += 1
    for i in range(1, n):
        sequence.cuts[sequence.n_cuts] = i
        sequence.n_cuts += item_values[i - 1] < item_values[i]
    sequence.groups, sequence.n_present, sequence.n_items = groups, n, n
    if groups[n_bins * width + ROWS]:
        sequence.items[n], item_values[n], sequence.n_items = ~n_bins, NAN, n + 1
        sequence.cuts[sequence.n_cuts] = n
        sequence.n_cuts += item_values[n - 1] == item_values[n - 1]

    cdef Choice choice
    scan(worker, summary, &sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        row = sequence.items[choice.position - 1]
        best.locator = codes[8 * row] if row >= 0 else ~row
        set_threshold(best, item_values[choice.position - 1], item_values[choice.position])
    worker.scratch = mark
    return spend(worker, summary.n_rows)


cdef void mark_by_bins(
    const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) noexcept nogil:
    cdef const Feature* feature = problem.features + cut.feature
    cdef const uint8_t* codes = bin_codes(problem, cut.feature, node.start)
    cdef uint16_t branch_of[MAX_BINS]
    cdef uint16_t undecided = 2
    cdef intp code, row
    for code in range(feature.n_bins):
        branch_of[code] = code > cut.locator
    branch_of[feature.n_bins] = cut.missing_branch
    if feature.lone_value[cut.locator] != feature.lone_value[cut.locator]:
        branch_of[cut.locator] = undecided
    for row in range(node.n_rows):
        branches[row] = branch_of[codes[8 * row]]
        if branches[row] == undecided:
            branches[row] = (
                value_at(problem.columns + cut.feature, problem.ids[node.start + row]) > cut.threshold
            )
