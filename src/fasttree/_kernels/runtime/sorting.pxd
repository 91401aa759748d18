from libc.stdint cimport int32_t

from .worker cimport Worker, intp


cdef intp argsort(Worker* worker, const double* values, intp n, int32_t* order) except -1 nogil
