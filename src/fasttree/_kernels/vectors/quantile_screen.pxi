# Bounds the cuts of sorted lists under a quantile loss, a list a lane.
# `search/quantile_screen.pxi` derives the bound, and prepares its bands.


cdef floats walk_bands(ListScreen screen, const uint32_t** lists, intp n_lists) noexcept nogil:
    """Like `walk_lists`, but keeps only each list's highest bound."""
    cdef intp n = screen.n_rows, first = 0, j, k
    cdef ints entries[BLOCK]
    cdef ints weights[BLOCK]
    cdef ints ranks[BLOCK]  # of the entries' targets
    cdef floats expected[BLOCK]  # the left side's weight above a band, if it has no surplus
    cdef floats gains[BLOCK]
    cdef floats highest = splat(0), surplus
    cdef ints previous = splat_int(0), weight = splat_int(0), above, rank
    cdef Band band
    for k in range(screen.n_channels):
        store_ints(screen.running + k * LANES, splat_int(screen.bands[k].start))
    while first < n:
        transpose(lists, first, entries)
        lookup(screen.weights, n, lists, n_lists, first, entries, weights)
        lookup(screen.ranks, n, lists, n_lists, first, entries, ranks)
        for j in range(BLOCK):
            gains[j] = splat(screen.rounding)
            expected[j] = to_floats(weight) * splat(screen.share_above)
            weight = plus(weight, weights[j])
        for k in range(screen.n_channels):
            band, above = screen.bands[k], load_ints(screen.running + k * LANES)
            for j in range(BLOCK):
                surplus = absolute(to_floats(above) - expected[j]) - splat(band.margin)
                gains[j] += larger(surplus, splat(0)) * splat(band.width)
                above = plus(above, less_ints(splat_int(band.rank), ranks[j]) & weights[j])
            store_ints(screen.running + k * LANES, above)
        for j in range(BLOCK):
            rank = entries[j] >> ROW_BITS
            gains[j] = keep(~equal(rank, previous), gains[j] * splat(screen.factors[first + j]))
            highest, previous = larger(highest, gains[j]), rank
        first += BLOCK
    return highest
