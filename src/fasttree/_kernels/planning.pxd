from .problem cimport Problem
from .worker cimport Worker, intp


cdef class Plan:
    cdef Problem problem
    cdef readonly intp max_classes
    cdef Worker store
    cdef list borrowed
    cdef intp forced_bins_above

    cdef int set_size_limits(self, rules, weights, bint weights_are_counts) except -1
    cdef void* borrow(self, array) except? NULL
    cdef int describe_features(self, level_counts) except -1
    cdef int choose_methods(self, Worker* worker) except -1 nogil
