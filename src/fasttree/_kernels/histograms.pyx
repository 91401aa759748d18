"""Sums by bin for method B: tallied for the smaller child, and left over for the larger.

Subtraction loses digits, so these sums serve only for bounds, which allow for the loss.
"""

from libc.math cimport sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .counts cimport finish_counts
from .criteria cimport WEIGHT
from .lanes cimport Tally
from .problem cimport bin_codes
from .worker cimport allocate, run_jobs, spend, take

cdef enum:
    ROWS_A_STEP = 1 << 20


cdef struct Tallying:
    const Problem* problem
    const Node* node
    Histogram* histogram
    Histogram* remainder  # what to subtract the sums from, if anything


cdef void start_histogram(
    Histogram* histogram, const Summary* summary, double* centre
) noexcept nogil:
    """Takes the node's units. `centre` is room for a value an output."""
    cdef double weight = summary.totals[WEIGHT]
    cdef intp output
    histogram.n_rows, histogram.weight, histogram.squares = summary.n_rows, weight, summary.squares
    histogram.weight_scale, histogram.scale = summary.weight_scale, summary.scale
    histogram.centre = centre
    for output in range(summary.n_outputs if summary.values else 0):
        centre[output] = summary.centre[output] + summary.residual[output]
        histogram.squares += weight * shift_of(histogram, summary, output) ** 2


cdef Drift drift_of(const Histogram* histogram, const Summary* summary) noexcept nogil:
    cdef double weight = summary.totals[WEIGHT] * (histogram.weight_scale / summary.weight_scale)
    cdef double rounding = (histogram.n_rows + 1024) * 2.0 ** -51, shift = 0, squares
    cdef Drift drift = Drift(1 / weight, summary.scale / histogram.scale, 0, 0)
    cdef intp output
    drift.noise = rounding * histogram.weight / weight
    drift.weight_noise = drift.noise if summary.weights else 0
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
    const Problem* problem, const Histogram* histogram, intp n_features
) noexcept nogil:
    cdef Tally tally
    memset(&tally, 0, sizeof(Tally))
    tally.n_features, tally.width = n_features, bin_width(problem)
    tally.weight_scale, tally.scale = histogram.weight_scale, histogram.scale
    return tally


cdef inline void finish_tally(const Problem* problem, double* bins, intp n_bins) noexcept nogil:
    if problem.labels and not problem.weights:
        finish_counts(bins, n_bins * problem.n_classes)


cdef int tally_features(
    Worker* worker, const Problem* problem, const Node* node, const Histogram* histogram,
    const int32_t* features, intp n_features, double** bins
) except -1 nogil:
    """Sums up to four features, whose bins together fit in the fastest cache."""
    cdef Tally tally = start_tally(problem, histogram, n_features)
    cdef intp start = node.start, end = node.start + node.n_rows, i, output, first
    for i in range(n_features):
        memset(bins[i], 0, (problem.features[features[i]].n_bins + 1) * tally.width * 8)
    while start < end:
        tally.n_rows = min(end - start, <intp>ROWS_A_STEP)
        tally.weights = problem.weights + start if problem.weights else NULL
        for output in range(problem.n_outputs):
            first = output * problem.n_rows + start
            tally.labels = problem.labels + first if problem.labels else NULL
            tally.values = problem.values + first if problem.values else NULL
            tally.centre = histogram.centre[output] if problem.values else 0
            for i in range(n_features):
                tally.codes[i] = bin_codes(problem, features[i], start)
                tally.bins[i] = bins[i] + (4 * output if problem.values else 0)
            problem.lanes.tally(&tally)
            spend(worker, tally.n_rows * n_features)
        start += tally.n_rows
    for i in range(n_features):
        finish_tally(problem, bins[i], problem.features[features[i]].n_bins + 1)
    return 0


cdef int tally_rows(
    Worker* worker, const Summary* summary, const Histogram* histogram, const int32_t* rows, intp n,
    const uint8_t* codes, double* bins, intp n_bins
) except -1 nogil:
    """Sums some of a node's rows, the i-th in bin `codes[8 * i]`."""
    cdef int32_t* labels = <int32_t*>take(worker, n * 4) if summary.labels else NULL
    cdef double* values = <double*>take(worker, n * 8) if summary.values else NULL
    cdef double* weights = <double*>take(worker, n * 8) if summary.weights else NULL
    cdef Tally tally = start_tally(summary.problem, histogram, 1)
    cdef intp output, i
    tally.n_rows, tally.labels, tally.values, tally.weights = n, labels, values, weights
    tally.codes[0] = codes
    memset(bins, 0, n_bins * tally.width * 8)
    for i in range(n if weights else 0):
        weights[i] = summary.weights[rows[i]]
    for output in range(summary.n_outputs):
        for i in range(n):
            if labels:
                labels[i] = summary.labels[output * summary.stride + rows[i]]
            else:
                values[i] = summary.values[output * summary.stride + rows[i]]
        tally.centre = histogram.centre[output] if values else 0
        tally.bins[0] = bins + (4 * output if values else 0)
        summary.problem.lanes.tally(&tally)
    finish_tally(summary.problem, bins, n_bins)
    return 0


cdef int tally_some(Worker* worker, void* context, intp job) except -1 nogil:
    cdef Tallying* tallying = <Tallying*>context
    cdef const Problem* problem = tallying.problem
    cdef const int32_t* features = problem.ordered_then_nominal + 4 * job
    cdef intp count = min(4, problem.n_ordered - 4 * job), width = bin_width(problem), i, size = 0
    cdef double* bins[4]
    cdef double* remainder
    for i in range(count):
        bins[i] = tallying.histogram.sums + problem.features[features[i]].first_bin * width
        size += (problem.features[features[i]].n_bins + 1) * width
    tally_features(worker, problem, tallying.node, tallying.histogram, features, count, bins)
    if tallying.remainder:
        remainder = tallying.remainder.sums + (bins[0] - tallying.histogram.sums)
        for i in range(size):
            remainder[i] -= bins[0][i]
    return 0


cdef int tally_node(
    Worker* worker, const Problem* problem, const Node* node, Histogram* remainder
) except -1 nogil:
    cdef Tallying tallying = Tallying(problem, node, node.histogram, remainder)
    return run_jobs(
        worker, tally_some, &tallying, (problem.n_ordered + 3) // 4,
        node.n_rows * problem.n_ordered + problem.total_bins * bin_width(problem),
    )


cdef Histogram* new_histogram(const Problem* problem) except NULL nogil:
    cdef Histogram* histogram = <Histogram*>allocate(
        sizeof(Histogram) + (problem.n_outputs + problem.total_bins * bin_width(problem)) * 8 + 64
    )
    histogram.centre = <double*>(histogram + 1)
    histogram.sums = <double*>((<size_t>(histogram.centre + problem.n_outputs) + 63) // 64 * 64)
    return histogram


cdef int refresh_histogram(Worker* worker, const Summary* summary, Node* node) except -1 nogil:
    """Tallies the node's rows unless it has inherited sums that are still accurate enough."""
    cdef double allowed = max(1e-3 / node.n_rows, node.n_rows * 2.0 ** -47)
    if node.histogram == NULL:
        node.histogram = new_histogram(summary.problem)
    elif drift_of(node.histogram, summary).noise < allowed:
        return 0
    start_histogram(node.histogram, summary, node.histogram.centre)
    return tally_node(worker, summary.problem, node, NULL)


cdef int hand_down_histogram(
    Worker* worker, const Problem* problem, Node* parent, Node* children
) except -1 nogil:
    cdef Node* smaller = children + (children[1].n_rows < children[0].n_rows)
    cdef Node* larger = children + (smaller == children)
    cdef Histogram* histogram
    if parent.n_children == 2 and larger.is_binned:
        smaller.histogram = histogram = new_histogram(problem)
        memcpy(histogram.centre, parent.histogram.centre, problem.n_outputs * 8)
        histogram[0] = Histogram(
            parent.histogram.n_rows, parent.histogram.weight, parent.histogram.weight_scale,
            parent.histogram.scale, parent.histogram.squares, histogram.centre, histogram.sums,
        )
        tally_node(worker, problem, smaller, parent.histogram)
        larger.histogram, parent.histogram = parent.histogram, NULL
        if not smaller.is_binned:
            release_histogram(smaller)
    release_histogram(parent)
    return 0


cdef void release_histogram(Node* node) noexcept nogil:
    free(node.histogram)
    node.histogram = NULL
