# The search by BINS: bound the gain within each bin, and sort only those that may hold the best.
#
# From criteria/sides.pxi: ANY_SHAPE, CHANNELS, ROWS, WEIGHT, add_row
# From criteria/summary.pxi: Summary
# From criteria/groups.pxi: sum_groups
# From criteria/scanner.pxi: Choice, Sequence, find_cuts, scan, sequence_for
# From search/cuts.pxi: Cut, set_threshold, takes_lead
# From search/screening.pxi: Screen
# From search/histograms.pxi: bin_width, drift_of, rows_in, start_histogram, tally_features,
#     tally_rows, weight_in
# From search/bin_bounds.pxi: Bins, HistogramView, Peaks, bound_bins, set_bin_units

from libc.float cimport FLT_MIN
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memcpy, memset

from fasttree._kernels.runtime.columns cimport Column, gather, value_at
from fasttree._kernels.runtime.hints cimport prefetch_far
from fasttree._kernels.runtime.scratch cimport (
    take, take_doubles, take_floats, take_int32s, take_uint8s, take_uint16s
)
from fasttree._kernels.runtime.sorting cimport argsort
from fasttree._kernels.runtime.worker cimport (
    Scratch, Worker, count_groups, intp, note_work, run_jobs
)
from fasttree._kernels.table.prepared cimport MAX_BINS, PreparedFeature, bin_codes, is_lone
from fasttree._kernels.vectors.loops cimport (
    BIN_CODES_PER_WORD, FEATURES_PER_TALLY, PADDING, CodeSet, add_code
)


cdef struct BinBounds:
    HistogramView view  # its histogram has no sums if each feature is tallied when needed
    Screen* screen
    float* of_bins  # MAX_BINS for each candidate
    float* best_edges  # of each candidate


cdef struct Opening:
    # A feature's bins, some of them divided into parts, and the rows of those that are *open*:
    # that may hold the best cut, and more than one value.
    Bins bins
    intp first_part[MAX_BINS + 1]  # of each of the feature's own bins, in `bins`
    intp n_rows
    int32_t* rows
    double* values
    uint8_t* codes  # each row's own bin
    uint16_t* parts  # each row's place in `bins`; NULL if no bin is divided


cdef inline const uint8_t* bin_codes_of(
    const Problem* problem, const Node* node, intp feature
) noexcept nogil:
    return bin_codes(&problem.store.codes, problem.table.features + feature, node.start)


cdef int find_sums(
    Worker* worker, const BinBounds* bounds, intp first, intp count, double** sums
) except -1 nogil:
    """Points to some candidates' bins in the node's histogram, or tallies them if it has none."""
    cdef const Summary* summary = bounds.view.summary
    cdef const Histogram* histogram = bounds.view.histogram
    cdef const PreparedFeature* described = summary.problem.table.features
    cdef const int32_t* features = bounds.screen.features + first
    cdef intp width = bin_width(&summary.problem.store), i
    for i in range(count):
        if histogram.sums:
            sums[i] = histogram.sums + described[features[i]].first_bin * width
        else:
            sums[i] = take_doubles(worker, (described[features[i]].n_bins + 1) * width)
    if not histogram.sums:
        tally_features(worker, summary.problem, summary.node, histogram, features, count, sums)
    return 0


cdef inline Bins bins_of(
    const BinBounds* bounds, intp candidate, const double* sums
) noexcept nogil:
    cdef const PreparedFeature* feature = (
        bounds.view.summary.problem.table.features + bounds.screen.features[candidate]
    )
    return Bins(
        n_bins=feature.n_bins, sums=sums, lone_value=feature.lone_value,
        bounds=bounds.of_bins + candidate * MAX_BINS,
    )


cdef int screen_some_features(Worker* worker, void* context, intp job) except -1 nogil:
    cdef BinBounds* bounds = <BinBounds*>context
    cdef intp first = FEATURES_PER_TALLY * job, i
    cdef intp count = min(<intp>FEATURES_PER_TALLY, bounds.screen.n_features - first)
    cdef double* sums[FEATURES_PER_TALLY]
    cdef Bins bins
    cdef Peaks peaks
    find_sums(worker, bounds, first, count, sums)
    for i in range(count):
        bins = bins_of(bounds, first + i, sums[i])
        peaks = bound_bins(&bounds.view, &bins)
        bounds.screen.ceilings[first + i], bounds.best_edges[first + i] = peaks.bound, peaks.edge
    return note_work(worker, count * MAX_BINS * bounds.view.summary.width)


cdef int screen_bins(Worker* worker, const Summary* summary, Screen* screen) except -1 nogil:
    """Bounds every bin of every candidate, and sets the rest of the screen."""
    cdef BinBounds* bounds = <BinBounds*>take(worker, 1, sizeof(BinBounds))
    cdef Histogram* histogram = summary.node.histogram
    cdef intp count = screen.n_features, work = count * MAX_BINS * summary.width, candidate
    if histogram == NULL:
        histogram = <Histogram*>take(worker, 1, sizeof(Histogram))
        histogram.centre, histogram.sums = take_doubles(worker, summary.n_outputs), NULL
        start_histogram(histogram, summary)
        work += count * summary.n_rows
    bounds.view = HistogramView(
        summary=summary, histogram=histogram, drift=drift_of(histogram, summary)
    )
    bounds.screen, bounds.of_bins = screen, take_floats(worker, count * MAX_BINS)
    bounds.best_edges = take_floats(worker, count)
    screen.bounds = bounds
    set_bin_units(&bounds.view, screen)
    run_jobs(worker, screen_some_features, bounds, count_groups(count, FEATURES_PER_TALLY), work)
    for candidate in range(count):
        screen.highest = max(screen.highest, screen.ceilings[candidate])
        screen.estimate = max(screen.estimate, FLOOR_UNDER_EDGES * bounds.best_edges[candidate])
    screen.is_loose = (
        summary.n_rows <= summary.problem.methods.lists_up_to and is_mostly_open(bounds)
    )
    return 0


cdef bint is_mostly_open(const BinBounds* bounds) noexcept nogil:
    """As with many channels and a weak signal, or a node that lies within a few bins."""
    cdef const Screen* screen = bounds.screen
    cdef float limit = max(screen.estimate, FLT_MIN)
    cdef intp candidate, code, n_open, n_usable
    cdef double open_features = 0
    cdef Bins bins
    for candidate in range(screen.n_features):
        if screen.ceilings[candidate] >= limit:
            bins, n_open, n_usable = bins_of(bounds, candidate, NULL), 0, 0
            for code in range(bins.n_bins):
                n_open += is_open(&bins, code, limit)
                n_usable += bins.bounds[code] > 0
            open_features += n_open / <double>n_usable
    return open_features > screen.n_features * (
        MOSTLY_OPEN if screen.n_features > 2 else MOSTLY_OPEN_IF_FEW
    )


cdef inline bint is_open(const Bins* bins, intp code, float limit) noexcept nogil:
    return (bins.bounds[code] >= limit) & (not is_lone(bins.lone_value[code]))


cdef int open_bins(
    Worker* worker, const BinBounds* bounds, intp candidate, float limit, Opening* opening
) except -1 nogil:
    """Collects the rows of a candidate's open bins, and reads their values."""
    cdef const Summary* summary = bounds.view.summary
    cdef const Problem* problem = summary.problem
    cdef intp feature = bounds.screen.features[candidate], width = bin_width(&problem.store)
    cdef const uint8_t* codes = bin_codes_of(problem, summary.node, feature)
    cdef const int32_t* ids = problem.store.ids + summary.node.start
    cdef intp n = 0, code, i, first, start = 0, count = 0
    cdef CodeSet opens
    cdef double* sums
    find_sums(worker, bounds, candidate, 1, &sums)
    opening.bins = bins_of(bounds, candidate, sums)
    memset(&opens, 0, sizeof(opens))
    for code in range(opening.bins.n_bins):
        if is_open(&opening.bins, code, limit):
            add_code(&opens, code, True)
            n += <intp>rows_in(&problem.store, sums + code * width)
    for code in range(opening.bins.n_bins + 2):
        opening.first_part[code] = code
    cdef int32_t* rows = take_int32s(worker, n + PADDING)
    cdef int32_t* opened_ids = take_int32s(worker, n)
    cdef Column column = problem.table.columns[feature]
    opening.codes = take_uint8s(worker, n)
    while count < n:  # in blocks, so that X arrives from memory while the next block is searched
        first = count
        count += problem.table.loops.find_coded_rows(
            codes + BIN_CODES_PER_WORD * start, min(<intp>ROWS_PER_BLOCK, summary.n_rows - start),
            &opens, start, rows + count,
        )
        start += ROWS_PER_BLOCK
        for i in range(first, count):
            opened_ids[i], opening.codes[i] = ids[rows[i]], codes[BIN_CODES_PER_WORD * rows[i]]
            prefetch_far(column.data + opened_ids[i] * column.stride)
    opening.n_rows, opening.rows, opening.parts = n, rows, NULL
    opening.values = take_doubles(worker, n)
    gather(column, opened_ids, n, opening.values)
    return note_work(worker, summary.n_rows)


cdef inline bint repays_zoom(const Summary* summary, intp n_opened) noexcept nogil:
    """Zooming spares sorting most opened rows and, if no part is left, summing all rows."""
    cdef intp rows_to_sum = summary.n_rows if summary.values or summary.weights else 0
    return n_opened > 0 and n_opened + rows_to_sum // SUMS_PER_SORTED_ROW > min(
        <intp>ZOOM_FROM, summary.problem.methods.bins_above
    )


cdef struct OpenBin:
    double lowest, highest  # of its values; the wrong way round if it is not open
    double scale  # parts for each unit of value; 0 if it stays whole
    intp first_tallied  # its first part, among those of the open bins alone


cdef int zoom(
    Worker* worker, const HistogramView* view, float limit, Opening* opening
) except -1 nogil:
    """Divides the open bins evenly and bounds the parts. Says if any still reaches the limit.

    The open bins share MAX_BINS parts. If bins 1 and 3 of four are open, each gets 128, and
    `first_part` becomes 0, 1, 129, 130, 258: the closed bins and the missing values keep one part
    each, with the sums that they had. Only the open bins' 256 parts are tallied.
    """
    cdef Bins coarse = opening.bins
    cdef intp n = opening.n_rows, width = bin_width(&view.summary.problem.store), code, i
    cdef intp n_open = 0, n_tallied = 0, n_fine = 0, n_parts, count
    cdef OpenBin opened[MAX_BINS]
    cdef OpenBin* each
    for code in range(coarse.n_bins + 1):
        opened[code].lowest, opened[code].highest = INFINITY, -INFINITY
    for i in range(n):
        each = opened + opening.codes[i]
        opening.values[i] = max(-INFINITY, opening.values[i])  # NaN only if X has changed
        each.lowest = min(each.lowest, opening.values[i])
        each.highest = max(each.highest, opening.values[i])
    for code in range(coarse.n_bins):
        n_open += opened[code].lowest <= opened[code].highest
    n_parts = MAX_BINS // n_open
    for code in range(coarse.n_bins + 1):
        each = opened + code
        each.scale = (n_parts - 0.5) / (each.highest - each.lowest)  # the highest stays inside
        opening.first_part[code], each.first_tallied = n_fine, n_tallied
        count = n_parts if 0 < each.scale < INFINITY else 1
        n_fine, n_tallied = n_fine + count, n_tallied + count * (each.lowest <= each.highest)
        if count == 1:
            each.scale = 0
    opening.first_part[coarse.n_bins + 1] = n_fine

    cdef uint8_t* tally_codes = take_uint8s(worker, BIN_CODES_PER_WORD * n)
    cdef double* tallied = take_doubles(worker, n_tallied * width)
    opening.parts = take_uint16s(worker, n)
    for i in range(n):
        code = opening.codes[i]
        each = opened + code
        count = <intp>((opening.values[i] - each.lowest) * each.scale) if each.scale else 0
        tally_codes[BIN_CODES_PER_WORD * i] = each.first_tallied + count
        opening.parts[i] = opening.first_part[code] + count
    tally_rows(
        worker, view.summary, view.histogram, opening.rows, n, tally_codes, tallied, n_tallied
    )

    cdef double* sums = take_doubles(worker, n_fine * width)
    cdef double* lone_value = take_doubles(worker, n_fine + 1)  # the last is a sink
    cdef const double* source
    for code in range(coarse.n_bins + 1):
        i, count = opening.first_part[code], opening.first_part[code + 1] - opening.first_part[code]
        source = coarse.sums + code * width
        if opened[code].lowest <= opened[code].highest:
            source = tallied + opened[code].first_tallied * width
        memcpy(sums + i * width, source, count * width * sizeof(double))
        for i in range(i, i + count):
            lone_value[i] = coarse.lone_value[code]
    for i in range(n):
        lone_value[opening.parts[i]] = opening.values[i]
    for i in range(n):
        code = opening.parts[i]
        lone_value[code if lone_value[code] != opening.values[i] else n_fine] = NAN
    opening.bins = Bins(
        n_bins=n_fine - 1, sums=sums, lone_value=lone_value, bounds=take_floats(worker, n_fine)
    )
    bound_bins(view, &opening.bins)
    cdef bint reaches = False
    for code in range(coarse.n_bins):  # both bounds hold, and only open bins' rows are at hand
        for i in range(opening.first_part[code], opening.first_part[code + 1]):
            opening.bins.bounds[i] = min(opening.bins.bounds[i], coarse.bounds[code])
            reaches |= opening.bins.bounds[i] >= limit
    return reaches


cdef inline double* sum_bins(
    Worker* worker, const Summary* summary, intp feature, const Opening* opening
) except NULL nogil:
    """A side's sums for each bin or part: the histogram's if they are counts, else the rows'."""
    cdef const Problem* problem = summary.problem
    cdef intp width = summary.width, i, slot, code, first, count
    cdef intp n_codes = problem.table.features[feature].n_bins + 1
    cdef double* groups = take_doubles(worker, (opening.bins.n_bins + 1) * width)
    cdef const double* counts
    if summary.labels and not summary.weights:
        for i in range(opening.bins.n_bins + 1):
            counts = opening.bins.sums + i * problem.store.n_classes
            groups[i * width + WEIGHT] = weight_in(&problem.store, counts)
            groups[i * width + ROWS] = groups[i * width + WEIGHT]
            for slot in range(CHANNELS, width):
                groups[i * width + slot] = counts[summary.class_of_slot[slot]]
        return groups
    sum_groups(
        summary, bin_codes_of(problem, summary.node, feature), BIN_CODES_PER_WORD, n_codes, groups
    )
    if opening.parts == NULL:
        return groups
    for code in range(n_codes - 1, -1, -1):  # spreads the bins out to their first parts
        first = opening.first_part[code]
        count = opening.first_part[code + 1] - first
        if first > code:
            memcpy(groups + first * width, groups + code * width, width * sizeof(double))
        if count > 1:
            memset(groups + first * width, 0, count * width * sizeof(double))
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
    """Lists open bins row by row and the others whole, with the cuts between known values.

    Returns each item's value, which is NaN for a bin whose bound is under the limit.
    """
    cdef const Bins* bins = &opening.bins
    cdef intp room = opening.n_rows + bins.n_bins + 1, n = 0, i = 0, code, count, _
    cdef int32_t* order = take_int32s(worker, opening.n_rows)
    cdef double* values = take_doubles(worker, room)
    sequence.items, sequence.cuts = take_int32s(worker, room), take_int32s(worker, room)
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
    cdef const BinBounds* bounds = <BinBounds*>screen.bounds
    cdef intp feature = screen.features[candidate], item
    cdef Scratch mark = worker.scratch
    cdef Opening opening
    open_bins(worker, bounds, candidate, limit, &opening)
    if repays_zoom(summary, opening.n_rows) and not zoom(worker, &bounds.view, limit, &opening):
        worker.scratch = mark
        return 0

    cdef Sequence sequence = sequence_for(summary, feature, NULL, NULL)
    cdef Choice choice
    sequence.groups = sum_bins(worker, summary, feature, &opening)
    if opening.parts:
        drop_closed_rows(&opening, limit)
    cdef const double* values = line_up(worker, summary, &opening, limit, &sequence)
    scan(worker, summary, &sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        item, best.locator = sequence.items[choice.position - 1], 0
        if item >= 0:
            best.locator = bin_codes_of(summary.problem, summary.node, feature)[
                BIN_CODES_PER_WORD * item
            ]
        while opening.first_part[best.locator + 1] <= ~item:
            best.locator += 1
        set_threshold(best, values[choice.position - 1], values[choice.position])
    worker.scratch = mark
    return 0


cdef int mark_by_bins(
    Worker* worker, const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) except -1 nogil:
    """Bins decide for all rows but those in the bin of the cut, whose values are read."""
    cdef const PreparedFeature* feature = problem.table.features + cut.feature
    cdef const Column* column = problem.table.columns + cut.feature
    cdef const uint8_t* codes = bin_codes_of(problem, node, cut.feature)
    cdef const int32_t* ids = problem.store.ids + node.start
    cdef CodeSet wanted
    cdef intp code, row
    memset(&wanted, 0, sizeof(wanted))
    for code in range(cut.locator + 1, feature.n_bins + 1):
        add_code(&wanted, code, code < feature.n_bins or cut.choice.missing_branch == RIGHT)
    problem.table.loops.mark_coded_rows(codes, node.n_rows, &wanted, branches)
    if is_lone(feature.lone_value[cut.locator]):
        return 0
    cdef int32_t* undecided = take_int32s(worker, node.n_rows + PADDING)
    memset(&wanted, 0, sizeof(wanted))
    add_code(&wanted, cut.locator, True)
    cdef intp count = problem.table.loops.find_coded_rows(codes, node.n_rows, &wanted, 0, undecided)
    for row in undecided[:count]:
        branches[row] = value_at(column, ids[row]) > cut.threshold
    return 0
