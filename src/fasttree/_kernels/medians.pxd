from libc.stdint cimport uint16_t

from .criteria cimport Summary
from .problem cimport Sequence, Sides
from .worker cimport Worker, intp


cdef int plant_trees(Worker* worker, Summary* summary) except -1 nogil
cdef int score_medians(
    Worker* worker, const Summary* summary, const Sequence* sequence, intp missing_branch,
    Sides left, Sides right
) except -1 nogil
cdef int score_subset_medians(
    Worker* worker, const Summary* summary, const uint16_t* members, intp n_members, double* scores
) except -1 nogil
