# Sums by bin: tallied for the smaller child, and left over for the larger.
#
# Subtraction loses digits, so these sums serve only for bounds, which allow for the loss.
#
# From criteria/sides.pxi: WEIGHT
# From criteria/summary.pxi: Summary

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from fasttree._kernels.runtime.counts cimport finish_counts
from fasttree._kernels.runtime.hints cimport CACHE_LINE
from fasttree._kernels.runtime.scratch cimport (
    CHECKED_SCRATCH, allocate, round_up, take_doubles, take_int32s
)
from fasttree._kernels.runtime.worker cimport Worker, count_groups, intp, note_work, run_jobs
from fasttree._kernels.table.prepared cimport PreparedFeature, bin_codes
from fasttree._kernels.vectors.loops cimport FEATURES_PER_TALLY, BinSums, Tally

cdef enum:
    SUMS_PER_OUTPUT = 4  # in BinSums
    OTHER_OPERATIONS = 1024  # on a sum besides its rows' additions, such as adding up the bins

# An addition in float64 errs by at most 2^-53 of its result. A row is added to a sum once, and is
# subtracted at most once, with a child's sum in which it was added too: under four roundings.
cdef const double ROUNDING_PER_ROW = 2.0 ** -51
# A fresh tally's own noise is about n * ROUNDING_PER_ROW, so less than this is not worth one.
cdef const double FRESH_NOISE_PER_ROW = 2.0 ** -47


cdef struct Drift:
    # From a histogram's units to a node's, with a total weight of one.
    double weight, deviation
    double noise, weight_noise  # bounds on rounding, as shares of the node's sums


cdef struct Tallying:
    const Problem* problem
    const Node* node
    Histogram* remainder  # what to subtract the node's sums from, if anything


cdef inline intp bin_width(const RowStore* store) noexcept nogil:
    """A bin's sums: a weight a class and, with weights, the rows; or BinSums for each output."""
    if store.labels:
        return store.n_classes + (store.weights != NULL)
    return SUMS_PER_OUTPUT * store.n_outputs


cdef inline double weight_in(const RowStore* store, const double* sums) noexcept nogil:
    """A bin's weight: that of the first output's classes, if it has classes."""
    cdef double total = sums[0]
    cdef intp label
    if store.values:
        return (<const BinSums*>sums).weight
    if store.first_class[1] == 2:
        return total + sums[1]
    for label in range(1, store.first_class[1]):
        total += sums[label]
    return total


cdef inline double rows_in(const RowStore* store, const double* sums) noexcept nogil:
    if store.values:
        return (<const BinSums*>sums).rows
    if store.weights:  # each output has counted them
        return sums[store.n_classes] / store.n_outputs
    return weight_in(store, sums)


cdef inline double shift_of(
    const Histogram* histogram, const Summary* summary, intp output
) noexcept nogil:
    """The node's mean, as a deviation in the histogram's units."""
    return histogram.scale * (
        summary.centre[output] - histogram.centre[output] + summary.residual[output]
    )


cdef void start_histogram(Histogram* histogram, const Summary* summary) noexcept nogil:
    """Takes the node's units."""
    cdef double weight = summary.totals[WEIGHT]
    cdef intp output
    histogram.n_rows, histogram.weight, histogram.squares = summary.n_rows, weight, summary.squares
    histogram.weight_scale, histogram.scale = summary.weight_scale, summary.scale
    if summary.values:
        for output in range(summary.n_outputs):
            histogram.centre[output] = summary.centre[output] + summary.residual[output]
            histogram.squares += weight * shift_of(histogram, summary, output) ** 2


cdef Drift drift_of(const Histogram* histogram, const Summary* summary) noexcept nogil:
    """How a node reads a histogram that was tallied for it or for an ancestor.

    Rounding is in proportion to the ancestor's sums, so its share of the node's grows as the node
    gets lighter, as its targets close up, and as its mean moves away. Counts have no rounding.
    """
    cdef double weight = summary.totals[WEIGHT] * (histogram.weight_scale / summary.weight_scale)
    cdef double rounding = (histogram.n_rows + OTHER_OPERATIONS) * ROUNDING_PER_ROW
    cdef double of_weight = rounding * histogram.weight / weight, shift = 0, squares
    cdef Drift drift = Drift(
        weight=1 / weight, deviation=summary.scale / histogram.scale, noise=of_weight,
        weight_noise=of_weight if summary.weights else 0,
    )
    cdef intp output
    if summary.labels:
        drift.noise = drift.weight_noise
        return drift
    for output in range(summary.n_outputs):
        shift += shift_of(histogram, summary, output) ** 2
    squares = summary.squares / summary.totals[WEIGHT] * weight / drift.deviation ** 2
    drift.noise += rounding * (
        sqrt(histogram.squares) + sqrt(shift * histogram.weight)
    ) ** 2 / squares
    return drift


cdef inline Tally start_tally(
    const RowStore* store, const Histogram* histogram, intp n_features
) noexcept nogil:
    cdef Tally tally
    memset(&tally, 0, sizeof(Tally))
    tally.n_features, tally.width = n_features, bin_width(store)
    tally.weight_scale, tally.scale = histogram.weight_scale, histogram.scale
    return tally


cdef inline void finish_tally(const RowStore* store, double* bins, intp n_bins) noexcept nogil:
    if store.labels and not store.weights:
        finish_counts(bins, n_bins * store.n_classes)


cdef int tally_features(
    Worker* worker, const Problem* problem, const Node* node, const Histogram* histogram,
    const int32_t* features, intp n_features, double** bins
) except -1 nogil:
    """Sums a node's rows for up to FEATURES_PER_TALLY features, in a histogram's units."""
    cdef const RowStore* store = &problem.store
    cdef const PreparedFeature* described = problem.table.features
    cdef Tally tally = start_tally(store, histogram, n_features)
    cdef intp start = node.start, end = node.start + node.n_rows, i, output, first
    for i in range(n_features):
        memset(bins[i], 0, (described[features[i]].n_bins + 1) * tally.width * sizeof(double))
    while start < end:
        tally.n_rows = min(end - start, <intp>ROWS_PER_TALLY)
        tally.weights = store.weights + start if store.weights else NULL
        for output in range(store.n_outputs):
            first = output * store.n_rows + start
            tally.labels = store.labels + first if store.labels else NULL
            tally.values = store.values + first if store.values else NULL
            tally.centre = histogram.centre[output] if store.values else 0
            for i in range(n_features):
                tally.codes[i] = bin_codes(&store.codes, described + features[i], start)
                tally.bins[i] = bins[i] + (SUMS_PER_OUTPUT * output if store.values else 0)
            problem.table.loops.tally(&tally)
            note_work(worker, tally.n_rows * n_features)
        start += tally.n_rows
    for i in range(n_features):
        finish_tally(store, bins[i], described[features[i]].n_bins + 1)
    return 0


cdef int tally_rows(
    Worker* worker, const Summary* summary, const Histogram* histogram, const int32_t* rows, intp n,
    const uint8_t* codes, double* bins, intp n_bins
) except -1 nogil:
    """Sums some of a node's rows. Their codes lie as far apart as in the row store."""
    cdef const RowStore* store = &summary.problem.store
    cdef int32_t* labels = take_int32s(worker, n) if summary.labels else NULL
    cdef double* values = take_doubles(worker, n) if summary.values else NULL
    cdef double* weights = take_doubles(worker, n) if summary.weights else NULL
    cdef Tally tally = start_tally(store, histogram, 1)
    cdef intp output, i
    tally.n_rows, tally.labels, tally.values, tally.weights = n, labels, values, weights
    tally.codes[0] = codes
    memset(bins, 0, n_bins * tally.width * sizeof(double))
    if weights:
        for i in range(n):
            weights[i] = summary.weights[rows[i]]
    for output in range(summary.n_outputs):
        for i in range(n):
            if labels:
                labels[i] = summary.labels[output * summary.stride + rows[i]]
            else:
                values[i] = summary.values[output * summary.stride + rows[i]]
        tally.centre = histogram.centre[output] if values else 0
        tally.bins[0] = bins + (SUMS_PER_OUTPUT * output if values else 0)
        summary.problem.table.loops.tally(&tally)
    finish_tally(store, bins, n_bins)
    return 0


cdef int tally_some_features(Worker* worker, void* context, intp job) except -1 nogil:
    cdef Tallying* tallying = <Tallying*>context
    cdef const Table* table = &tallying.problem.table
    cdef Histogram* histogram = tallying.node.histogram
    cdef const int32_t* features = table.ordered_then_nominal + FEATURES_PER_TALLY * job
    cdef intp count = min(<intp>FEATURES_PER_TALLY, table.n_ordered - FEATURES_PER_TALLY * job)
    cdef intp width = bin_width(&tallying.problem.store), i, size = 0
    cdef double* bins[FEATURES_PER_TALLY]
    cdef double* remainder
    for i in range(count):
        bins[i] = histogram.sums + table.features[features[i]].first_bin * width
        size += (table.features[features[i]].n_bins + 1) * width
    tally_features(worker, tallying.problem, tallying.node, histogram, features, count, bins)
    if tallying.remainder:  # while these bins are still in cache
        remainder = tallying.remainder.sums + (bins[0] - histogram.sums)
        for i in range(size):
            remainder[i] -= bins[0][i]
    return 0


cdef int tally_node(
    Worker* worker, const Problem* problem, const Node* node, Histogram* remainder
) except -1 nogil:
    """Fills the node's histogram, and takes it from `remainder` if that is given."""
    cdef Tallying tallying = Tallying(problem=problem, node=node, remainder=remainder)
    cdef intp n_ordered = problem.table.n_ordered
    return run_jobs(
        worker, tally_some_features, &tallying, count_groups(n_ordered, FEATURES_PER_TALLY),
        node.n_rows * n_ordered + problem.table.total_bins * bin_width(&problem.store),
    )


cdef Histogram* new_histogram(const Problem* problem) except NULL nogil:
    """One block, in which the sums come last and start on a cache line."""
    cdef intp n_outputs = problem.store.n_outputs
    cdef intp n_doubles = n_outputs + problem.table.total_bins * bin_width(&problem.store)
    cdef Histogram* histogram = <Histogram*>allocate(
        1, sizeof(Histogram) + n_doubles * sizeof(double) + (0 if CHECKED_SCRATCH else CACHE_LINE)
    )
    histogram.centre = <double*>(histogram + 1)
    histogram.sums = <double*>round_up(
        <size_t>(histogram.centre + n_outputs), 1 if CHECKED_SCRATCH else CACHE_LINE
    )
    return histogram


cdef int refresh_histogram(Worker* worker, const Summary* summary, Node* node) except -1 nogil:
    """Tallies the node's rows unless it has inherited sums that are still accurate enough."""
    cdef double allowed = max(STALE_NOISE / node.n_rows, node.n_rows * FRESH_NOISE_PER_ROW)
    if node.histogram == NULL:
        node.histogram = new_histogram(summary.problem)
    elif drift_of(node.histogram, summary).noise < allowed:
        return 0
    start_histogram(node.histogram, summary)
    return tally_node(worker, summary.problem, node, NULL)


cdef int hand_down_histogram(
    Worker* worker, const Problem* problem, Node* parent, Node* children
) except -1 nogil:
    """Tallies the smaller of two children, and gives the larger what remains of the parent's."""
    cdef Node* smaller = children + (children[1].n_rows < children[0].n_rows)
    cdef Node* larger = children + (smaller == children)
    cdef Histogram inherited = parent.histogram[0]
    if parent.n_children == 2 and larger.is_binned:
        smaller.histogram = new_histogram(problem)
        memcpy(smaller.histogram.centre, inherited.centre, problem.store.n_outputs * sizeof(double))
        inherited.centre, inherited.sums = smaller.histogram.centre, smaller.histogram.sums
        smaller.histogram[0] = inherited
        tally_node(worker, problem, smaller, parent.histogram)
        larger.histogram, parent.histogram = parent.histogram, NULL
        if not smaller.is_binned:
            release_histogram(smaller)
    release_histogram(parent)
    return 0


cdef inline void release_histogram(Node* node) noexcept nogil:
    if node.histogram:
        free(node.histogram)
        node.histogram = NULL
