from libc.stdint cimport int32_t, uint16_t

from ._kernels.criteria cimport Summary
from ._kernels.problem cimport Cut, Node, Problem
from ._kernels.worker cimport Worker


cdef int find_cut(
    Worker* worker, Summary* summary, Node* node, int32_t* deck, Cut* best
) except -1 nogil
cdef int mark_branches(
    Worker* worker, const Problem* problem, const Node* node, Cut* cut, uint16_t* branches
) except -1 nogil
