from libc.stdint cimport uint16_t

from ._problem cimport Node, Problem
from ._worker cimport Worker


cdef int divide_rows(
    Worker* worker, const Problem* problem, Node* node, const uint16_t* branches, Node* children
) except -1 nogil
