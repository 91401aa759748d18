from ._problem cimport Problem
from ._worker cimport Worker


cdef int assign_bins(Worker* worker, Problem* problem, double* lone_values) except -1 nogil
cdef int assign_levels(Worker* worker, const Problem* problem) except -1 nogil
