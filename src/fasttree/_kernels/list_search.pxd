from .criteria cimport Summary
from .problem cimport Cut, Screen
from .worker cimport Worker, intp


cdef int screen_lists(Worker* worker, const Summary* summary, Screen* screen) except -1 nogil
cdef int scan_list(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil
cdef int scan_whole_list(Worker* worker, Summary* summary, intp feature, Cut* best) except -1 nogil
