from libc.stdint cimport uint16_t

from .criteria cimport Summary
from .problem cimport Cut, Node, Problem
from .worker cimport Worker, intp


cdef int search_levels(Worker* worker, Summary* summary, intp feature, Cut* best) except -1 nogil
cdef int mark_by_levels(
    Worker* worker, const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) except -1 nogil
