"""Method B: bound the gain within each bin, and sort only the bins that might hold the best cut."""

from libc.float cimport FLT_MIN
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from .bin_bounds cimport (
    Bins, Frame, Peaks, bound_bins, least_weight, rows_in, weight_in
)
from .columns cimport Column, value_at
from .criteria cimport ANY_SHAPE, CHANNELS, ROWS, WEIGHT, add_row, count_channels, screen_unit
from .groups cimport sum_groups
from .hints cimport prefetch_far
from .histograms cimport bin_width, drift_of, start_histogram, tally_features, tally_rows
from .problem cimport MAX_BINS, Feature, Histogram, Sequence, bin_codes, gather
from .scanner cimport Choice, find_cuts, scan, sequence_for, set_threshold, takes_lead
from .sorting cimport argsort
from .worker cimport Scratch, run_jobs, spend, take

cdef enum:
    ROWS_A_BLOCK = 128
    ZOOM_FROM = 192  # opened rows


cdef struct Details:
    Frame frame  # its histogram has no sums if each feature is tallied when needed
    Screen* screen
    float* bounds  # MAX_BINS a feature
    float* edges  # each feature's best


cdef struct Opening:
    # A feature's bins, some of them divided, and the rows of those that may hold the best cut.
    Bins bins
    intp first_part[MAX_BINS + 1]  # of each of the feature's own bins, in `bins`
    intp n_rows
    int32_t* rows
    double* values
    uint8_t* codes
    uint16_t* parts  # each row's place in `bins`, if any are divided


cdef int find_sums(
    Worker* worker, const Details* details, intp first, intp count, double** sums
) except -1 nogil:
    cdef const Problem* problem = details.frame.summary.problem
    cdef const Histogram* histogram = details.frame.histogram
    cdef const int32_t* features = details.screen.features + first
    cdef intp width = bin_width(problem), i
    for i in range(count):
        if histogram.sums:
            sums[i] = histogram.sums + problem.features[features[i]].first_bin * width
        else:
            sums[i] = <double*>take(worker, (problem.features[features[i]].n_bins + 1) * width * 8)
    if not histogram.sums:
        tally_features(
            worker, problem, details.frame.summary.node, histogram, features, count, sums
        )
    return 0


cdef inline Bins bins_of(const Details* details, intp candidate, const double* sums) noexcept nogil:
    cdef const Feature* feature = (
        details.frame.summary.problem.features + details.screen.features[candidate]
    )
    return Bins(feature.n_bins, sums, feature.lone_value, details.bounds + candidate * MAX_BINS)


cdef int screen_some(Worker* worker, void* context, intp job) except -1 nogil:
    cdef Details* details = <Details*>context
    cdef intp count = min(4, details.screen.n_features - 4 * job), i
    cdef double* sums[4]
    cdef Bins bins
    cdef Peaks peaks
    find_sums(worker, details, 4 * job, count, sums)
    for i in range(count):
        bins = bins_of(details, 4 * job + i, sums[i])
        peaks = bound_bins(&details.frame, &bins)
        details.screen.ceilings[4 * job + i], details.edges[4 * job + i] = peaks.bound, peaks.edge
    return spend(worker, count * MAX_BINS * details.frame.summary.width)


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
        Frame(summary, histogram, drift_of(histogram, summary)), screen,
        <float*>take(worker, count * MAX_BINS * 4), <float*>take(worker, count * 4),
    )
    screen.details, screen.unit = details, screen_unit(summary) * summary.totals[WEIGHT]
    if summary.labels:  # what sides that count as empty could gain
        screen.slack = 128 * least_weight(&details.frame) * screen.unit * count_channels(summary)
    run_jobs(worker, screen_some, details, (count + 3) // 4, work)
    for candidate in range(count):
        screen.estimate = max(screen.estimate, <float>0.999 * details.edges[candidate])
    screen.is_loose = summary.n_rows <= summary.problem.lists_up_to and is_mostly_open(details)
    return 0


cdef bint is_mostly_open(const Details* details) noexcept nogil:
    """As with many channels and a weak signal, or a node that lies within a few bins."""
    cdef const Screen* screen = details.screen
    cdef intp candidate, code, n_open, n_usable
    cdef double open_features = 0
    cdef Bins bins
    for candidate in range(screen.n_features):
        if screen.ceilings[candidate] >= max(screen.estimate, FLT_MIN):
            bins, n_open, n_usable = bins_of(details, candidate, NULL), 0, 0
            for code in range(bins.n_bins):
                n_open += is_open(&bins, code, max(screen.estimate, FLT_MIN))
                n_usable += bins.bounds[code] > 0
            open_features += n_open / <double>n_usable
    return open_features > (0.6 if screen.n_features > 2 else 0.2) * screen.n_features


cdef inline bint is_open(const Bins* bins, intp code, float limit) noexcept nogil:
    return (bins.bounds[code] >= limit) & (bins.lone_value[code] != bins.lone_value[code])


cdef inline int open_bins(
    Worker* worker, const Summary* summary, intp feature, float limit, Opening* opening
) except -1 nogil:
    """Collects the rows of the bins that are open, and reads their values."""
    cdef const Problem* problem = summary.problem
    cdef const uint8_t* codes = bin_codes(problem, feature, summary.node.start)
    cdef const int32_t* ids = problem.ids + summary.node.start
    cdef intp n = 0, width = bin_width(problem), code, i, row, first, start = 0, count = 0
    cdef uint8_t opens[MAX_BINS]
    for code in range(opening.bins.n_bins):
        opens[code], opening.first_part[code] = is_open(&opening.bins, code, limit), code
        if opens[code]:
            n += <intp>rows_in(problem, opening.bins.sums + code * width)
    code = opening.bins.n_bins
    opens[code], opening.first_part[code], opening.first_part[code + 1] = False, code, code + 1
    cdef int32_t* rows = <int32_t*>take(worker, (2 * n + 1) * 4)
    cdef int32_t* opened_ids = rows + n + 1
    cdef Column column = problem.columns[feature]
    opening.codes = <uint8_t*>take(worker, n)
    while count < n:  # in blocks, so that X arrives from memory while the next block is searched
        first = count
        for row in range(start, min(start + ROWS_A_BLOCK, summary.n_rows)):
            rows[count] = row
            count += opens[codes[8 * row]]
        start += ROWS_A_BLOCK
        for i in range(first, count):
            opened_ids[i], opening.codes[i] = ids[rows[i]], codes[8 * rows[i]]
            prefetch_far(column.data + opened_ids[i] * column.stride)
    opening.n_rows, opening.rows, opening.parts = n, rows, NULL
    opening.values = <double*>take(worker, n * 8)
    gather(problem, feature, opened_ids, n, opening.values)
    return spend(worker, summary.n_rows)


cdef inline bint repays_zoom(const Summary* summary, intp n_opened) noexcept nogil:
    """Zooming spares sorting most opened rows and, if no part is left, summing all rows."""
    cdef intp rows_to_sum = summary.n_rows if summary.values or summary.weights else 0
    return n_opened > 0 and n_opened + rows_to_sum // 16 > min(
        <intp>ZOOM_FROM, summary.problem.bins_above
    )


cdef int zoom(Worker* worker, const Frame* frame, float limit, Opening* opening) except -1 nogil:
    """Divides the open bins evenly and bounds the parts. Says if any still reaches the limit."""
    cdef Bins coarse = opening.bins
    cdef intp n = opening.n_rows, width = bin_width(frame.summary.problem), code, i
    cdef intp n_open = 0, n_fine = 0, n_parts, count
    cdef double lowest[MAX_BINS]
    cdef double highest[MAX_BINS]
    cdef double scale[MAX_BINS]
    cdef intp first_code[MAX_BINS]
    cdef uint8_t* part_codes = <uint8_t*>take(worker, 8 * n)
    for code in range(coarse.n_bins + 1):
        lowest[code], highest[code] = INFINITY, -INFINITY
    for i in range(n):
        code = opening.codes[i]
        opening.values[i] = max(-INFINITY, opening.values[i])  # NaN only if X has changed
        lowest[code] = min(lowest[code], opening.values[i])
        highest[code] = max(highest[code], opening.values[i])
    for code in range(coarse.n_bins):
        n_open += lowest[code] <= highest[code]
    n_parts, n_open = MAX_BINS // n_open, 0
    for code in range(coarse.n_bins + 1):
        scale[code] = (n_parts - 0.5) / (highest[code] - lowest[code])
        opening.first_part[code], first_code[code] = n_fine, n_open
        count = n_parts if 0 < scale[code] < INFINITY else 1
        n_fine, n_open = n_fine + count, n_open + count * (lowest[code] <= highest[code])
        if count == 1:
            scale[code] = 0
    opening.first_part[coarse.n_bins + 1] = n_fine
    opening.parts = <uint16_t*>take(worker, n * 2)
    for i in range(n):
        code = opening.codes[i]
        count = <intp>((opening.values[i] - lowest[code]) * scale[code]) if scale[code] else 0
        part_codes[8 * i], opening.parts[i] = (
            first_code[code] + count, opening.first_part[code] + count
        )

    cdef double* tallied = <double*>take(worker, n_open * width * 8)
    cdef double* sums = <double*>take(worker, n_fine * width * 8)
    cdef double* lone_value = <double*>take(worker, (n_fine + 1) * 8)  # the last is a sink
    tally_rows(worker, frame.summary, frame.histogram, opening.rows, n, part_codes, tallied, n_open)
    for code in range(coarse.n_bins + 1):
        i, count = opening.first_part[code], opening.first_part[code + 1] - opening.first_part[code]
        if lowest[code] <= highest[code]:
            memcpy(sums + i * width, tallied + first_code[code] * width, count * width * 8)
        else:
            memcpy(sums + i * width, coarse.sums + code * width, width * 8)
        for i in range(i, i + count):
            lone_value[i] = coarse.lone_value[code]
    for i in range(n):
        lone_value[opening.parts[i]] = opening.values[i]
    for i in range(n):
        code = opening.parts[i]
        lone_value[code if lone_value[code] != opening.values[i] else n_fine] = NAN
    opening.bins = Bins(n_fine - 1, sums, lone_value, <float*>take(worker, n_fine * 4))
    bound_bins(frame, &opening.bins)
    cdef bint reaches = False
    for code in range(coarse.n_bins):  # both bounds hold, and only open bins' rows are at hand
        for i in range(opening.first_part[code], opening.first_part[code + 1]):
            opening.bins.bounds[i] = min(opening.bins.bounds[i], coarse.bounds[code])
            reaches |= opening.bins.bounds[i] >= limit
    return reaches


cdef inline double* sum_bins(
    Worker* worker, const Summary* summary, const uint8_t* codes, intp n_codes,
    const Opening* opening
) except NULL nogil:
    """Accurate sums for each bin: the histogram's if they are whole numbers, else the rows'."""
    cdef const Problem* problem = summary.problem
    cdef intp width = summary.width, i, slot, code, first, count
    cdef double* groups = <double*>take(worker, (opening.bins.n_bins + 1) * width * 8)
    cdef const double* counts
    if summary.labels and not summary.weights:
        for i in range(opening.bins.n_bins + 1):
            counts = opening.bins.sums + i * problem.n_classes
            groups[i * width + ROWS] = groups[i * width + WEIGHT] = weight_in(problem, counts)
            for slot in range(CHANNELS, width):
                groups[i * width + slot] = counts[summary.class_of_slot[slot]]
        return groups
    sum_groups(summary, codes, 8, n_codes, groups)
    if opening.parts == NULL:
        return groups
    for code in range(n_codes - 1, -1, -1):
        first, count = (
            opening.first_part[code], opening.first_part[code + 1] - opening.first_part[code]
        )
        if first > code:
            memcpy(groups + first * width, groups + code * width, width * 8)
        if count > 1:
            memset(groups + first * width, 0, count * width * 8)
    for i in range(opening.n_rows):
        code = opening.codes[i]
        if opening.first_part[code + 1] - opening.first_part[code] > 1:
            add_row(summary, opening.rows[i], groups + opening.parts[i] * width, ANY_SHAPE)
    return groups


cdef inline void drop_closed_rows(Opening* opening, float limit) noexcept nogil:
    cdef intp i, kept = 0
    for i in range(opening.n_rows):
        opening.rows[kept], opening.values[kept] = opening.rows[i], opening.values[i]
        kept += is_open(&opening.bins, opening.parts[i], limit)
    opening.n_rows = kept


cdef inline double* line_up(
    Worker* worker, const Summary* summary, const Opening* opening, float limit, Sequence* sequence
) except NULL nogil:
    """Lists open bins row by row and the others whole. Returns each item's value, if wanted."""
    cdef const Bins* bins = &opening.bins
    cdef intp room = opening.n_rows + bins.n_bins + 1, n = 0, i = 0, code, _
    cdef int32_t* order = <int32_t*>take(worker, 3 * room * 4)
    cdef double* values = <double*>take(worker, room * 8)
    cdef intp count
    sequence.items, sequence.cuts = order + room, order + 2 * room
    argsort(worker, opening.values, opening.n_rows, order)
    for code in range(bins.n_bins):
        count = <intp>sequence.groups[code * summary.width + ROWS]
        if is_open(bins, code, limit):
            for _ in range(count):
                sequence.items[n], values[n] = opening.rows[order[i]], opening.values[order[i]]
                n, i = n + 1, i + 1
        elif count:
            sequence.items[n] = ~code
            values[n], n = bins.lone_value[code] if bins.bounds[code] >= limit else NAN, n + 1
    sequence.n_cuts = find_cuts(values, n, sequence.cuts)
    sequence.n_present = sequence.n_items = n
    if sequence.groups[bins.n_bins * summary.width + ROWS]:
        sequence.items[n], values[n], sequence.n_items = ~bins.n_bins, NAN, n + 1
        sequence.cuts[sequence.n_cuts] = n
        sequence.n_cuts += values[n - 1] == values[n - 1]
    return values


cdef int scan_bins(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil:
    """Scores the cuts of one feature in and between the bins whose bounds reach `limit`."""
    cdef const Details* details = <Details*>screen.details
    cdef intp feature = screen.features[candidate], item
    cdef const uint8_t* codes = bin_codes(summary.problem, feature, summary.node.start)
    cdef Scratch mark = worker.scratch
    cdef double* sums
    cdef Opening opening
    find_sums(worker, details, candidate, 1, &sums)
    opening.bins = bins_of(details, candidate, sums)
    cdef intp n_codes = opening.bins.n_bins + 1
    open_bins(worker, summary, feature, limit, &opening)
    if repays_zoom(summary, opening.n_rows) and not zoom(worker, &details.frame, limit, &opening):
        worker.scratch = mark
        return 0

    cdef Sequence sequence = sequence_for(summary, feature, NULL, NULL)
    cdef Choice choice
    sequence.groups = sum_bins(worker, summary, codes, n_codes, &opening)
    if opening.parts:
        drop_closed_rows(&opening, limit)
    cdef const double* values = line_up(worker, summary, &opening, limit, &sequence)
    scan(worker, summary, &sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        item = sequence.items[choice.position - 1]
        best.locator = codes[8 * item] if item >= 0 else 0
        while opening.first_part[best.locator + 1] <= ~item:
            best.locator += 1
        set_threshold(best, values[choice.position - 1], values[choice.position])
    worker.scratch = mark
    return 0


cdef int mark_by_bins(
    Worker* worker, const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) except -1 nogil:
    """Bins decide for all rows but those in the bin of the cut, whose values are read."""
    cdef const Feature* feature = problem.features + cut.feature
    cdef const uint8_t* codes = bin_codes(problem, cut.feature, node.start)
    cdef int32_t* undecided = <int32_t*>take(worker, (node.n_rows + 1) * 4)
    cdef uint16_t branch_of[MAX_BINS]
    cdef intp code, row, n = 0, mixed = -1
    for code in range(feature.n_bins):
        branch_of[code] = code > cut.locator
    branch_of[feature.n_bins] = cut.missing_branch
    if feature.lone_value[cut.locator] != feature.lone_value[cut.locator]:
        mixed = cut.locator
    for row in range(node.n_rows):
        code = codes[8 * row]
        branches[row], undecided[n] = branch_of[code], row
        n += code == mixed
    for row in undecided[:n]:
        branches[row] = (
            value_at(problem.columns + cut.feature, problem.ids[node.start + row]) > cut.threshold
        )
    return 0
