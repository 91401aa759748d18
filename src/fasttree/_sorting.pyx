"""A stable argsort that runs without the GIL and is quick on a few hundred values.

It sorts by a short key, in two counting passes, and then sorts each run of equal keys.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ._worker cimport Scratch, spend, take

cdef enum:
    INSERTION_UP_TO = 12
    MAX_DIGIT_BITS = 11


cdef intp argsort(Worker* worker, const double* values, intp n, int32_t* order) except -1 nogil:
    """Puts NaN last, and returns how many values come before it."""
    cdef intp i, n_present = 0, n_placed
    for i in range(n):
        order[n_present] = i
        n_present += values[i] == values[i]
    n_placed = n_present
    i = 0
    while n_placed < n:
        order[n_placed] = i
        n_placed += values[i] != values[i]
        i += 1
    sort_run(worker, values, order, n_present, True)
    return n_present


cdef inline void insertion_sort(const double* values, int32_t* order, intp n) noexcept nogil:
    cdef intp i, hole
    cdef int32_t moving
    for i in range(1, n):
        moving, hole = order[i], i
        while hole > 0 and values[order[hole - 1]] > values[moving]:
            order[hole] = order[hole - 1]
            hole -= 1
        order[hole] = moving


cdef inline uint64_t ordered_bits(double value) noexcept nogil:
    cdef int64_t bits
    value += 0.0  # -0.0 equals 0.0
    memcpy(&bits, &value, 8)
    return <uint64_t>bits ^ (<uint64_t>(bits >> 63) | 1ULL << 63)


cdef int sort_run(
    Worker* worker, const double* values, int32_t* order, intp n, bint is_first
) except -1 nogil:
    if n <= INSERTION_UP_TO:
        insertion_sort(values, order, n)
        return 0
    cdef intp i = 1
    while i < n and values[order[i - 1]] <= values[order[i]]:
        i += 1
    if i == n:
        return 0

    cdef double low = INFINITY, high = -INFINITY, low2 = low, high2 = high
    for i in range((n + 1) // 2):  # two chains, because each comparison waits for the last
        low, high = min(low, values[order[i]]), max(high, values[order[i]])
        low2, high2 = min(low2, values[order[n - 1 - i]]), max(high2, values[order[n - 1 - i]])
    low, high = min(low, low2), max(high, high2)

    cdef int bits = 5, shift = 0
    while bits < MAX_DIGIT_BITS and 1LL << 2 * bits < 64 * <int64_t>n:
        bits += 1
    cdef intp n_digits = 1 << bits, last_key = n_digits * n_digits - 1
    cdef Scratch mark = worker.scratch
    cdef uint32_t* keys = <uint32_t*>take(worker, n * 4)
    cdef double scale = last_key / (high - low)
    cdef uint64_t lowest = ordered_bits(low)
    if is_first and 0 < scale < INFINITY:
        for i in range(n):
            keys[i] = <uint32_t>((values[order[i]] - low) * scale)
    else:
        # Keys from the bits separate any values within a few rounds, however they are spread.
        while (ordered_bits(high) - lowest) >> shift > <uint64_t>last_key:
            shift += 1
        for i in range(n):
            keys[i] = <uint32_t>((ordered_bits(values[order[i]]) - lowest) >> shift)
    sort_by_keys(worker, keys, order, n, bits)

    cdef intp start
    i = 1
    while i < n:
        if keys[i] == keys[i - 1]:
            start = i - 1
            while i < n and keys[i] == keys[start]:
                i += 1
            sort_run(worker, values, order + start, i - start, False)
        i += 1
    worker.scratch = mark
    return 0


cdef inline int sort_by_keys(
    Worker* worker, uint32_t* keys, int32_t* order, intp n, int bits
) except -1 nogil:
    cdef Scratch mark = worker.scratch
    cdef intp i, n_digits = 1 << bits, mask = n_digits - 1
    cdef uint64_t* pairs = <uint64_t*>take(worker, n * 8)
    cdef uint32_t* low_slots = <uint32_t*>take(worker, 2 * n_digits * 4)
    cdef uint32_t* high_slots = low_slots + n_digits
    cdef uint32_t key, slot, low_total = 0, high_total = 0
    cdef uint64_t pair
    memset(low_slots, 0, 2 * n_digits * 4)
    for i in range(n):
        key = keys[i]
        low_slots[key & mask] += 1
        high_slots[key >> bits] += 1
    for i in range(n_digits):
        low_slots[i], low_total = low_total, low_total + low_slots[i]
        high_slots[i], high_total = high_total, high_total + high_slots[i]
    spend(worker, n)
    for i in range(n):
        key = keys[i]
        slot = low_slots[key & mask]
        low_slots[key & mask] = slot + 1
        pairs[slot] = <uint64_t>key << 32 | <uint32_t>order[i]
    spend(worker, n)
    for i in range(n):
        pair = pairs[i]
        key = pair >> 32
        slot = high_slots[key >> bits]
        high_slots[key >> bits] = slot + 1
        keys[slot], order[slot] = key, <int32_t>pair
    worker.scratch = mark
    return spend(worker, n)
