from libc.stdint cimport uint8_t, uint16_t

from .criteria cimport Summary
from .worker cimport intp

ctypedef fused code_t:
    uint8_t
    uint16_t


cdef void sum_groups(
    const Summary* summary, const code_t* groups, intp step, intp n_groups, double* sums
) noexcept nogil
