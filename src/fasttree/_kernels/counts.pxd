# Counting in zeroed doubles as integers, whose additions are cheaper and wait less for each other.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from .worker cimport intp


cdef inline void count_one(double* cell) noexcept nogil:
    cdef uint64_t count
    memcpy(&count, cell, 8)
    count += 1
    memcpy(cell, &count, 8)


cdef inline void finish_counts(double* cells, intp n) noexcept nogil:
    """Turns the counts into doubles by way of 2^52 + count, which every vector unit can do."""
    cdef uint64_t bits
    cdef double value
    cdef intp i
    for i in range(n):
        memcpy(&bits, cells + i, 8)
        bits |= 0x433ULL << 52
        memcpy(&value, &bits, 8)
        cells[i] = value - 2.0 ** 52
