"""Counts the rows that `RandomState.randint(n_rows, size=n_draws)` draws.

That and `bincount` take a tenth of a tree's time, in branches that no predictor can guess and with
the GIL. Its stream is frozen: each of the generator's words is cut to the bits of the last row, and
dropped if it is beyond. Here the words come in blocks, and none costs a branch.
"""

from libc.stdint cimport int32_t, uint32_t

import numpy as np

cdef enum:
    WORDS_PER_BLOCK = 1 << 15  # which stay in the second-level cache


def count_draws(generator, uint32_t n_rows, Py_ssize_t n_draws):
    """Returns how often each row is drawn. The generator is left further on than it need be."""
    result = np.zeros(n_rows, np.int32)
    cdef int32_t[::1] counts = result
    cdef uint32_t[::1] rows
    cdef uint32_t row, mask = 0
    cdef Py_ssize_t i, n_kept
    while mask < n_rows - 1:
        mask = (mask << 1) | 1
    while n_draws > 0:
        rows = generator.randint(2**32, size=min(2 * n_draws, WORDS_PER_BLOCK), dtype=np.uint32)
        with nogil:
            n_kept = 0
            for i in range(rows.shape[0]):
                row = rows[n_kept] = rows[i] & mask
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
