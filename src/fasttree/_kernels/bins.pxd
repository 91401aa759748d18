from .problem cimport Problem
from .worker cimport Worker, intp


cdef int assign_bins(
    Worker* worker, Problem* problem, intp max_bins, double* lone_values
) except -1 nogil
cdef int assign_levels(Worker* worker, const Problem* problem) except -1 nogil
