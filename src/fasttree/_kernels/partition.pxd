from libc.stdint cimport uint16_t

from .problem cimport Node, Problem
from .worker cimport Worker


cdef int divide_rows(
    Worker* worker, const Problem* problem, Node* node, const uint16_t* branches, Node* children
) except -1 nogil
