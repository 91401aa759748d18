# Counting in zeroed doubles as integers, whose additions are cheaper and wait less for each other.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from .worker cimport intp


cdef inline uint64_t count_in(const double* cell) noexcept nogil:
    cdef uint64_t count
    memcpy(&count, cell, sizeof(count))
    return count


cdef inline void add_count(double* cell, uint64_t count) noexcept nogil:
    count += count_in(cell)
    memcpy(cell, &count, sizeof(count))


cdef inline void finish_counts(double* cells, intp n) noexcept nogil:
    """Turns the counts into doubles by way of 2^52 + count, which every vector unit can do."""
    cdef uint64_t bits, bits_of_2_to_the_52 = (1023 + 52ULL) << 52
    cdef double value
    cdef intp i
    for i in range(n):
        memcpy(&bits, cells + i, sizeof(bits))
        bits |= bits_of_2_to_the_52
        memcpy(&value, &bits, sizeof(bits))
        cells[i] = value - 2.0 ** 52
