"""Counts the rows that `RandomState(seed).randint(n_rows, size=n_draws)` draws.

NumPy and `bincount` take a tenth of a tree's time over this, much of it with the GIL. Their stream
is frozen: words of the Mersenne Twister (Matsumoto and Nishimura, 1998), each cut to the bits of
the last row, and dropped if it is beyond. Here the words come in blocks, and none costs a branch.
"""

from libc.stdint cimport int32_t, uint32_t

import numpy as np

cdef enum:  # the generator's published parameters, as are the numbers in the next three functions
    STATE_WORDS = 624
    MIDDLE_WORD = 397


cdef void seed_state(uint32_t* state, uint32_t seed) noexcept nogil:
    cdef int place
    for place in range(STATE_WORDS):
        state[place] = seed
        seed = 1812433253U * (seed ^ seed >> 30) + place + 1


cdef inline uint32_t twisted(uint32_t word, uint32_t next, uint32_t middle) noexcept nogil:
    cdef uint32_t joined = word & 0x80000000U | next & 0x7FFFFFFFU
    return middle ^ joined >> 1 ^ -(joined & 1) & 0x9908B0DFU


cdef inline uint32_t tempered(uint32_t word) noexcept nogil:
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680U
    word ^= word << 15 & 0xEFC60000U
    return word ^ word >> 18


cdef void advance(uint32_t* state) noexcept nogil:
    """Replaces every word. Indices wrap around, in three parts so that each loop is plain."""
    cdef Py_ssize_t i, last = STATE_WORDS - 1
    for i in range(STATE_WORDS - MIDDLE_WORD):
        state[i] = twisted(state[i], state[i + 1], state[i + MIDDLE_WORD])
    for i in range(STATE_WORDS - MIDDLE_WORD, STATE_WORDS - 1):
        state[i] = twisted(state[i], state[i + 1], state[i + MIDDLE_WORD - STATE_WORDS])
    state[last] = twisted(state[last], state[0], state[MIDDLE_WORD - 1])


def count_draws(uint32_t seed, uint32_t n_rows, Py_ssize_t n_draws):
    """Returns how often each row is drawn."""
    result = np.zeros(n_rows, np.int32)
    cdef int32_t[::1] counts = result
    cdef uint32_t state[STATE_WORDS]
    cdef uint32_t rows[STATE_WORDS]
    cdef uint32_t row, mask = 0
    cdef Py_ssize_t i, n_kept
    while mask < n_rows - 1:
        mask = mask << 1 | 1
    with nogil:
        seed_state(state, seed)
        while n_draws > 0:
            advance(state)
            for i in range(STATE_WORDS):
                rows[i] = tempered(state[i]) & mask
            n_kept = 0
            for i in range(STATE_WORDS):
                row = rows[n_kept] = rows[i]
                n_kept += row < n_rows
            for i in range(min(n_kept, n_draws)):
                counts[rows[i]] += 1
            n_draws -= n_kept
    return result


def drawn_rows(const int32_t[::1] counts):
    """Returns the rows whose counts are not zero, and those counts as weights."""
    cdef Py_ssize_t row, n_found = 0
    all_rows, all_weights = np.empty(counts.shape[0], np.int32), np.empty(counts.shape[0])
    cdef int32_t[::1] rows = all_rows
    cdef double[::1] weights = all_weights
    with nogil:
        for row in range(counts.shape[0]):
            rows[n_found], weights[n_found] = row, counts[row]
            n_found += counts[row] != 0
    return all_rows[:n_found], all_weights[:n_found]
