from libc.stdint cimport int32_t, uint8_t

from .criteria cimport Summary
from .problem cimport Histogram, Node, Problem
from .worker cimport Worker, intp


cdef struct Drift:
    # From a histogram's units to a node's, with a total weight of one.
    double weight, deviation
    double noise, weight_noise  # bounds on rounding, as shares of the node's sums


cdef inline intp bin_width(const Problem* problem) noexcept nogil:
    """A weight a class and, with weights, the rows; or (rows, w, w d, w d d) an output."""
    return (
        problem.n_classes + (problem.weights != NULL) if problem.labels else 4 * problem.n_outputs
    )


cdef inline double shift_of(
    const Histogram* histogram, const Summary* summary, intp output
) noexcept nogil:
    """The node's mean, as a deviation in the histogram's units."""
    return histogram.scale * (
        summary.centre[output] - histogram.centre[output] + summary.residual[output]
    )


cdef void start_histogram(
    Histogram* histogram, const Summary* summary, double* centre
) noexcept nogil
cdef Drift drift_of(const Histogram* histogram, const Summary* summary) noexcept nogil
cdef int tally_features(
    Worker* worker, const Problem* problem, const Node* node, const Histogram* histogram,
    const int32_t* features, intp n_features, double** bins
) except -1 nogil
cdef int tally_rows(
    Worker* worker, const Summary* summary, const Histogram* histogram, const int32_t* rows, intp n,
    const uint8_t* codes, double* bins, intp n_bins
) except -1 nogil
cdef int refresh_histogram(Worker* worker, const Summary* summary, Node* node) except -1 nogil
cdef int hand_down_histogram(
    Worker* worker, const Problem* problem, Node* parent, Node* children
) except -1 nogil
cdef void release_histogram(Node* node) noexcept nogil
