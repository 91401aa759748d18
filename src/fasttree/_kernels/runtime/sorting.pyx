"""A stable argsort that runs without the GIL and is quick on a few hundred values.

It sorts by a short key in one or two counting passes, then mends the runs of equal keys.
"""

from libc.math cimport INFINITY
from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from .scratch cimport take_doubles, take_int32s, take_uint32s
from .worker cimport Scratch, note_work

cdef enum:
    INSERTION_UP_TO = 12
    FEWEST_DIGIT_BITS = 4  # a key has two digits
    MOST_DIGIT_BITS = 11
    KEYS_PER_VALUE = 64  # so that few values share one
    # Whole numbers are their own keys if their range is under both of these.
    WHOLE_KEYS_PER_VALUE = 2
    MOST_WHOLE_KEYS = 1 << 17


cdef intp argsort(Worker* worker, const double* values, intp n, int32_t* order) except -1 nogil:
    """Puts NaN last, and returns how many values come before it."""
    cdef intp i, n_present = 0, n_placed
    if n > INSERTION_UP_TO:
        sort_by_keys(worker, values, n, order, True)
        while n > 0 and values[order[n - 1]] != values[order[n - 1]]:
            n -= 1
        return n
    for i in range(n):
        order[n_present] = i
        n_present += values[i] == values[i]
    insertion_sort(values, order, n_present)
    n_placed, i = n_present, 0
    while n_placed < n:
        order[n_placed] = i
        n_placed, i = n_placed + (values[i] != values[i]), i + 1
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


cdef inline bint find_range(const double* values, intp n, double* low, double* high) noexcept nogil:
    """Finds the extremes, unless the values are in order already."""
    cdef intp i = 1
    while i < n and values[i - 1] <= values[i]:
        i += 1
    if i == n:
        return False
    cdef double low1 = INFINITY, high1 = -INFINITY, low2 = low1, high2 = high1
    for i in range((n + 1) // 2):  # two chains, because each comparison waits for the last
        low1, high1 = min(low1, values[i]), max(high1, values[i])
        low2, high2 = min(low2, values[n - 1 - i]), max(high2, values[n - 1 - i])
    low[0], high[0] = min(low1, low2), max(high1, high2)
    return True


cdef inline void spread_evenly(
    const double* values, intp n, double low, double scale, double last_key, int32_t* keys
) noexcept nogil:
    cdef intp i
    for i in range(n):
        keys[i] = <int32_t>min(last_key, (values[i] - low) * scale)  # NaN gets the last key


cdef inline uint64_t ordered_bits(double value) noexcept nogil:
    """An integer that rises with the value."""
    cdef int64_t bits
    value += 0.0  # -0.0 equals 0.0
    memcpy(&bits, &value, sizeof(bits))
    return <uint64_t>bits ^ (<uint64_t>(bits >> 63) | (1ULL << 63))


cdef void spread_by_bits(
    const double* values, intp n, double low, double high, int32_t last_key, int32_t* keys
) noexcept nogil:
    """Keys from the bits separate any values within a few rounds, however they are spread."""
    cdef uint64_t lowest = ordered_bits(low)
    cdef intp i, shift = 0
    while ((ordered_bits(high) - lowest) >> shift) >= <uint64_t>last_key:
        shift += 1
    for i in range(n):
        keys[i] = (
            (ordered_bits(values[i]) - lowest) >> shift if values[i] == values[i] else last_key
        )


cdef inline bint is_whole(double value) noexcept nogil:
    return -1e9 < value < 1e9 and value == <int32_t>value


cdef inline bint has_fractions(
    const double* values, const int32_t* keys, intp n, double low
) noexcept nogil:
    """Whether any value is other than `low` plus its key."""
    cdef uint64_t differences = 0, bits
    cdef double difference
    cdef intp i
    for i in range(n):  # through the bits, to become vector code
        difference = values[i] - (low + keys[i])
        memcpy(&bits, &difference, sizeof(bits))
        differences |= bits
    return differences != 0


cdef int sort_by_keys(
    Worker* worker, const double* values, intp n, int32_t* order, bint is_first
) except -1 nogil:
    """Keys follow the values evenly in the first round, and their bits in the runs after it."""
    cdef double low, high
    cdef intp i, bits = FEWEST_DIGIT_BITS
    if not find_range(values, n, &low, &high):
        for i in range(n):
            order[i] = i
        return 0
    while bits < MOST_DIGIT_BITS and (1LL << (2 * bits)) < KEYS_PER_VALUE * <int64_t>n:
        bits += 1
    cdef int32_t last_key = (1 << (2 * bits)) - 1
    cdef double scale = (last_key - 1) / (high - low)
    cdef Scratch mark = worker.scratch
    cdef int32_t* keys = take_int32s(worker, n)
    if is_first and is_whole(low) and is_whole(high) and is_whole(values[n // 2]) and (
        high - low < min(WHOLE_KEYS_PER_VALUE * n + KEYS_PER_VALUE, <intp>MOST_WHOLE_KEYS)
    ):
        spread_evenly(values, n, low, 1, high - low + 1, keys)  # likely a key for each value
        count_once(worker, keys, n, <intp>(high - low) + 2, order)
        if not has_fractions(values, keys, n, low):
            worker.scratch = mark
            return note_work(worker, n)
    else:
        if is_first and 0 < scale < INFINITY:
            spread_evenly(values, n, low, scale, last_key, keys)
        else:
            spread_by_bits(values, n, low, high, last_key, keys)
        count_twice(worker, keys, n, bits, order)

    cdef intp start
    i = 1
    while i < n:
        if values[order[i - 1]] > values[order[i]]:
            start = i - 1
            while start > 0 and keys[order[start - 1]] == keys[order[i]]:
                start -= 1
            while i < n and keys[order[i]] == keys[order[start]]:
                i += 1
            sort_run(worker, values, order + start, i - start)
        i += 1
    worker.scratch = mark
    return note_work(worker, n)


cdef int sort_run(Worker* worker, const double* values, int32_t* order, intp n) except -1 nogil:
    """Sorts a part of the order whose values shared a key."""
    if n <= INSERTION_UP_TO:
        insertion_sort(values, order, n)
        return 0
    cdef Scratch mark = worker.scratch
    cdef double* run = take_doubles(worker, n)
    cdef int32_t* within = take_int32s(worker, n)
    cdef intp i
    for i in range(n):
        run[i] = values[order[i]]
    sort_by_keys(worker, run, n, within, False)
    for i in range(n):
        within[i] = order[within[i]]
    memcpy(order, within, n * sizeof(int32_t))
    worker.scratch = mark
    return 0


cdef inline int count_digit(
    Worker* worker, const int32_t* keys, intp n, uint32_t mask, intp n_digits,
    uint32_t* starts, uint32_t* places
) except -1 nogil:
    """Finds where each digit starts, and each key's place among those with its digit.

    Counting and moving in one loop would make each count wait for the move before it.
    """
    cdef uint32_t total = 0, digit
    cdef intp i
    memset(starts, 0, n_digits * sizeof(uint32_t))
    for i in range(n):
        digit = keys[i] & mask
        places[i] = starts[digit]
        starts[digit] = places[i] + 1
    for i in range(n_digits):
        starts[i], total = total, total + starts[i]
    return note_work(worker, n)


cdef inline int count_once(
    Worker* worker, const int32_t* keys, intp n, intp n_keys, int32_t* order
) except -1 nogil:
    """A counting sort."""
    cdef uint32_t* places = take_uint32s(worker, n)
    cdef uint32_t* starts = take_uint32s(worker, n_keys)
    cdef intp i
    count_digit(worker, keys, n, UINT32_MAX, n_keys, starts, places)
    for i in range(n):
        order[starts[keys[i]] + places[i]] = i
    return 0


cdef inline int count_twice(
    Worker* worker, const int32_t* keys, intp n, int bits, int32_t* order
) except -1 nogil:
    """A radix sort on two digits of `bits` each, the low one first."""
    cdef intp i, n_digits = 1 << bits
    cdef uint32_t* places = take_uint32s(worker, n)
    cdef int32_t* high_digits = take_int32s(worker, n)
    cdef int32_t* rows = take_int32s(worker, n)
    cdef uint32_t* starts = take_uint32s(worker, n_digits)
    cdef uint32_t slot, mask = n_digits - 1
    cdef int32_t key
    count_digit(worker, keys, n, mask, n_digits, starts, places)
    for i in range(n):
        key = keys[i]
        slot = starts[key & mask] + places[i]
        high_digits[slot], rows[slot] = key >> bits, i
    count_digit(worker, high_digits, n, UINT32_MAX, n_digits, starts, places)
    for i in range(n):
        order[starts[high_digits[i]] + places[i]] = rows[i]
    return 0
