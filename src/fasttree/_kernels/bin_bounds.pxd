from .criteria cimport Summary
from .histograms cimport Drift
from .problem cimport MAX_BINS, Histogram, Problem
from .worker cimport intp

cdef enum:
    MAX_FINE_BINS = 2 * MAX_BINS


cdef struct Frame:
    # How to read a histogram's sums at a node.
    const Summary* summary
    const Histogram* histogram
    Drift drift


cdef struct Bins:
    intp n_bins  # the sums have one more, for missing values
    const double* sums
    const double* lone_value
    float* bounds


cdef struct Peaks:
    float bound, edge


cdef Peaks bound_bins(const Frame* frame, const Bins* feature) noexcept nogil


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


cdef inline double least_weight(const Frame* frame) noexcept nogil:
    return 8 * frame.drift.weight_noise + 1e-12
