from libc.stdint cimport uint16_t

from .criteria cimport Summary
from .problem cimport Cut, Lists, Node, Problem, Screen
from .worker cimport Worker, intp


cdef int sort_lists(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef int copy_lists(const Problem* problem, Node* node) except -1 nogil
cdef void release_lists(Node* node) noexcept nogil
cdef int screen_lists(Worker* worker, const Summary* summary, Screen* screen) except -1 nogil
cdef int scan_list(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil
cdef int scan_whole_list(Worker* worker, Summary* summary, intp feature, Cut* best) except -1 nogil
cdef void mark_by_list(
    const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) noexcept nogil
cdef int split_lists(
    Worker* worker, const Problem* problem, const Node* node, const uint16_t* branches, intp n_left
) except -1 nogil
