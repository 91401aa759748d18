from libc.stdint cimport uint16_t

from .criteria cimport Summary
from .problem cimport Cut, Node, Problem, Screen
from .worker cimport Worker, intp


cdef int screen_bins(Worker* worker, const Summary* summary, Screen* screen) except -1 nogil
cdef int scan_bins(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil
cdef int mark_by_bins(
    Worker* worker, const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) except -1 nogil
