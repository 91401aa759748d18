# Bounds every cut of sorted lists, a list a lane. `search/list_screen.pxi` prepares the tables,
# and accounts for their rounding.
#
# From vectors/deviance.pxi: deviance
# From vectors/quantile_screen.pxi: walk_bands

# Keeps a division finite where a side's weights have all rounded down to zero. The screen's
# `rounding` is at least 1000, so that bound is far above 1, which stands for the whole weight.
cdef const float LEAST_WEIGHT_PRODUCT = 1e-6


cdef inline floats term_of(
    floats deviation, floats left, floats right, const Channel* channel, bint is_deviance,
    bint is_weighted
) noexcept nogil:
    """A channel's term at a cut. The sum of the squares has yet to be divided by the weights."""
    if is_deviance:
        return deviance(deviation, left, right, channel, is_weighted)
    return deviation * deviation


cdef inline ints has_rows_enough(ints n_left, int32_t n, int32_t least) noexcept nogil:
    return less_ints(splat_int(least - 1), n_left) & less_ints(n_left, splat_int(n - least + 1))


cdef void screen_lists(
    const ListScreen* screen, const uint32_t** lists, intp n_lists, float* bounds, float* best
) noexcept nogil:
    """Bounds the cut before each entry of each list, and finds each list's highest bound.

    The flags are passed as constants, so that each case compiles to a loop of its own.
    """
    if screen.bands:
        while n_lists > 0:
            store(best, walk_bands(screen[0], lists, n_lists))
            lists, best, n_lists = lists + LANES, best + LANES, n_lists - LANES
    elif screen.is_deviance and screen.weights:
        screen_lists_as(screen, lists, n_lists, bounds, best, True, True, False)
    elif screen.is_deviance:
        screen_lists_as(screen, lists, n_lists, bounds, best, True, False, False)
    elif screen.weights and screen.n_channels == 1:
        screen_lists_as(screen, lists, n_lists, bounds, best, False, True, True)
    elif screen.weights:
        screen_lists_as(screen, lists, n_lists, bounds, best, False, True, False)
    elif screen.n_channels == 1:
        screen_lists_as(screen, lists, n_lists, bounds, best, False, False, True)
    else:
        screen_lists_as(screen, lists, n_lists, bounds, best, False, False, False)


cdef inline void screen_lists_as(
    const ListScreen* screen, const uint32_t** lists, intp n_lists, float* bounds, float* best,
    bint is_deviance, bint is_weighted, bint is_single
) noexcept nogil:
    while n_lists > 0:
        store(
            best, walk_lists(screen[0], lists, n_lists, bounds, is_deviance, is_weighted, is_single)
        )
        lists, best, n_lists = lists + LANES, best + LANES, n_lists - LANES
        bounds += (screen.n_rows + OVERRUN) * LANES


cdef inline floats walk_lists(
    ListScreen screen, const uint32_t** lists, intp n_lists, float* bounds, bint is_deviance,
    bint is_weighted, bint is_single
) noexcept nogil:
    """Walks down LANES lists together, BLOCK entries at a time, and returns their best bounds.

    The bound on the cut before entry i goes to `bounds[i * LANES + lane]`. It is 0 where there is
    no cut. `is_single` means one channel of deviations, whose running sum stays in a register.
    """
    cdef intp n = screen.n_rows, first = 0, j, k
    cdef ints entries[BLOCK]
    cdef ints weights[BLOCK]
    cdef ints found[BLOCK]  # the entries' rows, looked up in a channel's table
    cdef ints outputs[BLOCK][BLOCK]
    cdef floats left[BLOCK]
    cdef floats right[BLOCK]
    cdef floats gains[BLOCK]
    cdef floats count = splat(0), highest = splat(0), deviation
    cdef ints previous = splat_int(0), weight = splat_int(0), total = splat_int(0), rank, is_class
    cdef ints positive = splat_int(0)
    cdef Channel channel = screen.channels[0]
    while first < n:
        # 1. The weight on either side of each cut. Equal weights leave that to `factors`.
        transpose(lists, first, entries)
        if is_weighted:
            lookup(screen.weights, n, lists, n_lists, first, entries, weights)
        for j in range(BLOCK):
            gains[j] = splat(screen.rounding)
            if is_weighted:
                left[j] = to_floats(weight)
                right[j] = to_floats(minus(splat_int(screen.total_weight), weight))
                weight = plus(weight, weights[j])
            elif not is_single:
                left[j], count = count, count + splat(1)
                right[j] = splat(n) - left[j]

        # 2. Each channel's S at each cut, and its term: S^2 or a deviance.
        for k in range(1 if is_single else screen.n_channels):
            if not is_single:
                channel = screen.channels[k]
                total = load_ints(screen.running + k * LANES) if first else splat_int(0)
            if screen.shares_tables and not (is_single or is_deviance):
                if k % BLOCK == 0:
                    for j in range(BLOCK):
                        lookup_row(channel.table, lists, first + j, outputs[j])
                for j in range(BLOCK):
                    found[j] = outputs[j][k % BLOCK]
            elif k == 0 or channel.table != screen.channels[k - 1].table:
                lookup(channel.table, n, lists, n_lists, first, entries, found)
            for j in range(BLOCK):
                deviation = to_floats(total)
                if is_single or channel.label < 0:
                    total = plus(total, found[j])
                else:
                    deviation = deviation - splat(channel.mean) * left[j]
                    is_class = equal(found[j], splat_int(channel.label))
                    if is_weighted:
                        total = plus(total, is_class & weights[j])
                    else:
                        total = minus(total, is_class)  # a mask is -1
                gains[j] += term_of(
                    deviation, left[j], right[j], &channel, is_deviance, is_weighted
                )
            if not is_single:
                store_ints(screen.running + k * LANES, total)

        # 3. Divide by the weights, and wipe out the cuts that are not allowed or not there.
        for j in range(BLOCK):
            if is_deviance and screen.n_positive:
                gains[j] = keep(less_ints(splat_int(0), positive), gains[j])
                gains[j] = keep(less_ints(positive, splat_int(screen.n_positive)), gains[j])
                positive = plus(positive, found[j] & splat_int(1))
            if is_weighted and not is_deviance:
                gains[j] = gains[j] / larger(left[j] * right[j], splat(LEAST_WEIGHT_PRODUCT))
            rank = entries[j] >> ROW_BITS
            gains[j] = keep(~equal(rank, previous), gains[j] * splat(screen.factors[first + j]))
            store(bounds + (first + j) * LANES, gains[j])
            highest, previous = larger(highest, gains[j]), rank
        first += BLOCK
    return highest
