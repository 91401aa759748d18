# Sorts a list with a bitonic network, which has no branches on the data and fills every lane.
#
# A *key* is a value, scaled to a whole number, above its row. Sorting the keys orders all but the
# few values that the scaling could not tell apart, and those are mended one by one.
#
# From vectors/totals.pxi: find_extremes, find_range_along, run_on

cdef enum:
    KEY_BITS = 31
    MENDING_STEPS_PER_ROW = 1  # with more, as under heavy tails, another sort is quicker

cdef const double ROUNDS_TO_WHOLE = 2.0 ** 52  # a sum with it has no bits left for a fraction


cdef inline ints exchange(ints keys, int partner, int higher) noexcept nogil:
    """Compares each lane with the one whose number differs in the bits of `partner`.

    The larger key goes to the lane whose number has the bit `higher`.
    """
    cdef ints other = swap_lanes(keys, partner)
    return pick_lanes(higher, larger_ints(keys, other), smaller_ints(keys, other))


cdef inline ints merge_lanes(ints keys, int size) noexcept nogil:
    """Sorts each run of `size` lanes that rises and then falls, or is a rotation of such a run."""
    if size > 8:
        keys = exchange(keys, 8, 8)
    if size > 4:
        keys = exchange(keys, 4, 4)
    if size > 2:
        keys = exchange(keys, 2, 2)
    return exchange(keys, 1, 1)


cdef inline ints sort_lanes(ints keys) noexcept nogil:
    keys = merge_lanes(exchange(exchange(keys, 1, 1), 3, 2), 2)
    keys = merge_lanes(exchange(keys, 7, 4), 4)
    return merge_lanes(exchange(keys, 15, 8), 8) if LANES > 8 else keys


cdef inline void sort_keys(int32_t* keys, intp n) noexcept nogil:
    """Sorts a whole number of vectors.

    The network is for a power of two. The keys that are lacking count as infinite, so they would
    never move, and their comparisons are skipped.
    """
    cdef intp size = LANES, gap, first, second, pair
    cdef ints low, high
    for pair in range(n // LANES):
        store_ints(keys + pair * LANES, sort_lanes(load_ints(keys + pair * LANES)))
    while size < n:
        # Two sorted runs become bitonic halves by meeting each other end to end ...
        second = size
        while second < n:
            first = second ^ (2 * size - LANES)  # its mirror image in the run before
            low, high = load_ints(keys + first), swap_lanes(load_ints(keys + second), LANES - 1)
            store_ints(keys + first, smaller_ints(low, high))
            store_ints(keys + second, swap_lanes(larger_ints(low, high), LANES - 1))
            second = (second + LANES) | size  # skips the first run of each pair
        # ... and each is then halved again and again: between vectors, and within them.
        gap = size // 2
        while gap >= LANES:
            second = gap
            while second < n:
                low, high = load_ints(keys + second - gap), load_ints(keys + second)
                store_ints(keys + second - gap, smaller_ints(low, high))
                store_ints(keys + second, larger_ints(low, high))
                second = (second + LANES) | gap
            gap //= 2
        for pair in range(n // LANES):
            store_ints(keys + pair * LANES, merge_lanes(load_ints(keys + pair * LANES), LANES))
        size *= 2


cdef inline bint write_keys(
    const double* values, intp n, double lowest, double scale, int row_bits, int32_t* keys
) noexcept nogil:
    """Missing values get the highest key. Says whether each other key gives back its value."""
    cdef doubles top = splat_double(INT32_MAX >> row_bits), rounder = splat_double(ROUNDS_TO_WHOLE)
    cdef doubles origin = splat_double(lowest), rows = double_lane_numbers(), own, key, error
    cdef doubles worst = splat_double(0)
    cdef double least, most
    cdef intp row = 0
    while row < n:
        own = load_doubles(values + row)
        key = least_of((own - origin) * splat_double(scale), top) + rounder - rounder
        error = origin + key * splat_double(1 / scale) - own
        worst = greatest_of(error, greatest_of(-error, worst))
        store_whole(keys + row, key * splat_double(1 << row_bits) + rows)
        rows, row = rows + splat_double(DOUBLE_LANES), row + DOUBLE_LANES
    find_extremes(worst, worst, &least, &most)
    return most == 0


cdef inline bint mend_list(
    const double* values, uint32_t* entries, const int32_t* suspects, intp n_suspects, intp n
) noexcept nogil:
    """Orders and ranks the entries that shared a key with the one before. Says if it could."""
    cdef intp steps_left = MENDING_STEPS_PER_ROW * n, place, hole
    cdef int32_t row
    for place in suspects[:n_suspects]:
        row, hole = row_of(entries[place]), place
        while hole > 0 and values[row_of(entries[hole - 1])] > values[row]:
            entries[hole], hole = (hole << ROW_BITS) | row_of(entries[hole - 1]), hole - 1
        entries[hole], steps_left = (hole << ROW_BITS) | row, steps_left - (place - hole)
        if steps_left < 0:
            return False
    for place in suspects[:n_suspects]:
        row = row_of(entries[place])
        if values[row_of(entries[place - 1])] == values[row]:
            entries[place] = (rank_of(entries[place - 1]) << ROW_BITS) | row
    return True


cdef intp sort_list(double* values, intp n, int32_t* room, uint32_t* entries) noexcept nogil:
    """Writes a list's entries, and returns how many have a value; or -1, having given up.

    `values` and `entries` need padding, and `room` holds twice as much.
    """
    cdef double lowest, highest
    cdef intp n_present = find_range_along(values, n, &lowest, &highest)
    cdef intp padded = (n + LANES - 1) & -LANES, n_suspects = 0, i = 0
    cdef int row_bits = 1, exponent
    while n >> row_bits:
        row_bits += 1
    if not (highest - lowest == 0 or 1e-290 < highest - lowest < 1e290):
        return -1
    frexp(highest - lowest, &exponent)  # a power of two keeps whole numbers whole
    cdef double scale = ldexp(1, KEY_BITS - row_bits - exponent)
    if (highest - lowest) * scale + 1 >= (INT32_MAX >> row_bits):
        scale /= 2
    cdef int32_t* keys = room + LANES
    cdef int32_t* suspects = keys + padded
    cdef bint is_exact = write_keys(values, padded, lowest, scale, row_bits, keys)
    store_ints(keys + n, splat_int(INT32_MAX))
    if lowest < highest or n_present < n:
        sort_keys(keys, padded)

    cdef ints own, is_new, places, ranks
    cdef int32_t n_distinct = -1
    room[LANES - 1] = -1  # before the first key
    while i < n:
        own, places = load_ints(keys + i), plus(lane_numbers(), splat_int(i))
        is_new = ~equal(own >> row_bits, load_ints(keys + i - 1) >> row_bits)
        if is_exact:
            ranks = run_on(-is_new, &n_distinct)
        else:
            ranks = places
            n_suspects += store_selected(
                suspects + n_suspects, places, ~is_new & less_ints(places, splat_int(n_present))
            )
        own = (ranks << ROW_BITS) | (own & splat_int((1 << row_bits) - 1))
        store_ints(entries + i, own & less_ints(places, splat_int(n)))
        i += LANES
    return n_present if mend_list(values, entries, suspects, n_suspects, n) else -1
