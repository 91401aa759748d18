# The two passes of the random splitter over a tile of rows, in float64, a feature a lane.


cdef void find_ranges(Draws* draws) noexcept nogil:
    """Widens each lane's range to the tile's values, and counts the missing ones."""
    cdef doubles lowest, highest, n_missing, values
    cdef intp lane = 0, row
    while lane < draws.stride:
        lowest, highest = load_doubles(draws.lowest + lane), load_doubles(draws.highest + lane)
        n_missing = load_doubles(draws.n_missing + lane)
        for row in range(draws.n_rows):
            values = load_doubles(draws.tile + row * draws.stride + lane)
            lowest = pick_if_at_most(values, lowest, values, lowest)
            highest = pick_if_at_most(highest, values, values, highest)
            n_missing += pick_if_at_most(values, values, splat_double(0), splat_double(1))
        store_doubles(draws.lowest + lane, lowest)
        store_doubles(draws.highest + lane, highest)
        store_doubles(draws.n_missing + lane, n_missing)
        lane += DOUBLE_LANES


cdef inline void sum_slots(const Draws* draws, intp lane, intp first, intp count) noexcept nogil:
    """Adds up to four neighbouring sums of each row to its side, in the order of the rows."""
    cdef doubles threshold = load_doubles(draws.thresholds + lane), zero = splat_double(0)
    cdef doubles missing_as = load_doubles(draws.missing_as + lane), values, more
    cdef double* lefts = draws.sums + first * draws.stride + lane
    cdef double* rights = lefts + draws.width * draws.stride
    cdef doubles left[BLOCK]
    cdef doubles right[BLOCK]
    cdef intp row, slot
    for slot in range(count):
        left[slot] = load_doubles(lefts + slot * draws.stride)
        right[slot] = load_doubles(rights + slot * draws.stride)
    for row in range(draws.n_rows):
        values = load_doubles(draws.tile + row * draws.stride + lane)
        values = pick_if_at_most(values, values, values, missing_as)
        for slot in range(count):
            more = splat_double(draws.row_sums[row * draws.width + first + slot])
            left[slot] += pick_if_at_most(values, threshold, more, zero)
            right[slot] += pick_if_at_most(values, threshold, zero, more)
    for slot in range(count):
        store_doubles(lefts + slot * draws.stride, left[slot])
        store_doubles(rights + slot * draws.stride, right[slot])


cdef void sum_drawn_sides(const Draws* draws) noexcept nogil:
    """Adds the tile's rows to the sums of the side that they take in each lane."""
    cdef intp lane = 0, first
    while lane < draws.stride:
        first = 0
        while first + BLOCK <= draws.width:
            sum_slots(draws, lane, first, BLOCK)
            first += BLOCK
        if draws.width - first == BLOCK - 1:  # as for one squared error
            sum_slots(draws, lane, first, BLOCK - 1)
        else:
            for first in range(first, draws.width):
                sum_slots(draws, lane, first, 1)
        lane += DOUBLE_LANES
