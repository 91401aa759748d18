from libc.stdint cimport int32_t, uint16_t

from .criteria cimport Summary
from .problem cimport Cut, Node, Problem
from .worker cimport Worker, intp


cdef int collect_entries(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef void release_entries(Node* node) noexcept nogil
cdef void hand_down_entries(Node* parent, Node* children) noexcept nogil
cdef int search_entries(
    Worker* worker, Summary* summary, const int32_t* features, intp n_features, Cut* best
) except -1 nogil
cdef void mark_by_entries(
    const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) noexcept nogil
