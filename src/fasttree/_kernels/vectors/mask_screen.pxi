# Bounds every cut of a node that is a mask of rows, a feature a lane. The tables and the terms are
# those of the lists' screen. Only the running sums differ: here each cut adds up its own rows.
#
# From vectors/list_screen.pxi: LEAST_WEIGHT_PRODUCT, has_rows_enough, term_of


cdef float screen_masks(const ListScreen* tables, MaskScreen* screen) noexcept nogil:
    """Finds each lane's two highest bounds, and the cut with the first. Returns the highest."""
    if tables.is_deviance and tables.weights:
        return screen_masks_as(tables, screen, True, True, False)
    if tables.is_deviance:
        return screen_masks_as(tables, screen, True, False, False)
    if tables.weights:
        return screen_masks_as(tables, screen, False, True, False)
    if tables.n_channels == 1:
        return screen_masks_as(tables, screen, False, False, True)
    return screen_masks_as(tables, screen, False, False, False)


cdef float screen_pair(MaskScreen* screen) noexcept nogil:
    """Like `screen_masks` for two rows, with a bound of 1 on any cut."""
    cdef ints members = splat_int(screen.members), left
    cdef floats ceiling, highest = splat(0)
    cdef intp lane = 0
    while lane < screen.n_lanes:
        left = members & load_ints(screen.masks_of[0] + lane) & load_ints(screen.masks_of[1] + lane)
        ceiling = keep(~(equal(left, members) | equal(left, splat_int(0))), splat(1))
        store(screen.ceilings + lane, ceiling)
        store(screen.runners_up + lane, splat(0))
        store_ints(screen.leaders + lane, left)
        highest, lane = larger(highest, ceiling), lane + LANES
    return largest_lane(highest)


cdef intp find_sole_lane(
    const MaskScreen* screen, float limit, uint64_t path, const uint64_t* salts
) noexcept nogil:
    """If the cuts that reach the limit all divide the rows alike, the first lane by priority."""
    cdef ints members = splat_int(screen.members), contends, left, lacks_first, division
    cdef ints first_member = splat_int(screen.members & -screen.members)
    cdef ints in_any = splat_int(0), not_in_all = splat_int(0)
    cdef uint64_t first = UINT64_MAX, priority
    cdef intp start = 0, lane, chosen = -1
    cdef uint32_t lanes
    while start < screen.n_lanes:
        contends = ~less(load(screen.ceilings + start), splat(limit))
        left = load_ints(screen.leaders + start)
        # A division of the rows is known by the side that holds the first member.
        lacks_first = equal(left & first_member, splat_int(0))
        division = left ^ (members & lacks_first)
        in_any |= (contends & division) | ~less(load(screen.runners_up + start), splat(limit))
        not_in_all |= contends & ~division
        lanes = lane_bits(contends)
        while lanes:
            lane, lanes = start + lowest_bit(lanes), lanes & (lanes - 1)
            priority = hashed_priority(path, salts[lane])
            chosen += (lane - chosen) & -<intp>(priority <= first)  # without a branch
            first = min(first, priority)
        start += LANES
    return -1 if union_of_lanes(in_any) & union_of_lanes(not_in_all) else chosen


cdef inline void sum_sides(
    const MaskScreen* screen, intp n, const ints* sides, const int32_t* table, intp step, ints* sums
) noexcept nogil:
    """Adds up a table's values over the rows of each of BLOCK sides."""
    cdef intp row, j
    for j in range(BLOCK):
        sums[j] = splat_int(0)
    for row in range(n):
        for j in range(BLOCK):
            sums[j] = plus_if_in(sums[j], sides[j], screen.bits[row], table[row * step])


cdef inline uint32_t rows_where(
    const MaskScreen* screen, intp n, const int32_t* table, int32_t tested, int32_t wanted
) noexcept nogil:
    cdef uint32_t rows = 0
    cdef intp row
    for row in range(n):
        rows |= screen.bits[row] & -<uint32_t>((table[row] & tested) == wanted)
    return rows


cdef inline void bound_sides(
    const ListScreen* tables, const MaskScreen* screen, const ints* sides, floats* gains,
    bint is_deviance, bint is_weighted, bint is_single
) noexcept nogil:
    """Bounds BLOCK cuts in each lane, given their left sides."""
    cdef intp n = tables.n_rows, step = OUTPUTS_PER_TABLE if tables.shares_tables else 1, j, k
    cdef ints counts[BLOCK]
    cdef ints sums[BLOCK]
    cdef ints parts[BLOCK]
    cdef floats left[BLOCK]
    cdef floats right[BLOCK]
    cdef floats deviation
    cdef Channel channel
    cdef ints is_allowed
    if is_weighted:
        sum_sides(screen, n, sides, tables.weights, 1, sums)
    for j in range(BLOCK):
        counts[j], gains[j] = count_bits(sides[j]), splat(tables.rounding)
        sums[j] = sums[j] if is_weighted else counts[j]
        left[j] = to_floats(sums[j])
        right[j] = to_floats(minus(splat_int(tables.total_weight), sums[j]))
    for k in range(1 if is_single else tables.n_channels):
        channel = tables.channels[k]
        if is_single or channel.label < 0:
            sum_sides(screen, n, sides, channel.table, 1 if is_single else step, sums)
        else:
            for j in range(BLOCK):
                parts[j] = sides[j] & splat_int(tables.running[k])
                sums[j] = count_bits(parts[j])
            if is_weighted:
                sum_sides(screen, n, parts, tables.weights, 1, sums)
        for j in range(BLOCK):
            deviation = to_floats(sums[j])
            if not is_single and channel.label >= 0:
                deviation = deviation - splat(channel.mean) * left[j]
            gains[j] += term_of(deviation, left[j], right[j], &channel, is_deviance, is_weighted)
    for j in range(BLOCK):
        if not is_deviance:
            gains[j] = gains[j] / larger(left[j] * right[j], splat(LEAST_WEIGHT_PRODUCT))
        is_allowed = has_rows_enough(counts[j], n, screen.least_rows)
        if is_deviance and tables.n_positive:
            parts[j] = sides[j] & splat_int(screen.positive)
            is_allowed &= ~equal(parts[j], splat_int(0))
            is_allowed &= ~equal(parts[j], splat_int(screen.positive))
        gains[j] = keep(is_allowed, gains[j])


cdef inline float screen_masks_as(
    const ListScreen* tables, MaskScreen* screen, bint is_deviance, bint is_weighted, bint is_single
) noexcept nogil:
    cdef intp n = tables.n_rows, lane = 0, first, j, k, n_branches = 2 if screen.missing else 1, _
    cdef ints sides[BLOCK]
    cdef floats gains[BLOCK]
    cdef ints members = splat_int(screen.members), leader, missing
    cdef floats highest = splat(0), ceiling, runner_up
    cdef const Channel* channel = tables.channels
    if not is_single:
        for k in range(tables.n_channels):  # each class's rows
            channel = tables.channels + k
            if channel.label >= 0:
                tables.running[k] = rows_where(screen, n, channel.table, -1, channel.label)
    if is_deviance and tables.n_positive:
        screen.positive = rows_where(screen, n, channel.table, 1, 1)
    while lane < screen.n_lanes:
        ceiling = runner_up = splat(0)
        leader = missing = splat_int(0)
        for _ in range(n_branches):  # with the missing values on the right, then on the left
            first = 0
            while first < n:
                for j in range(BLOCK):  # a last block that is not full repeats a row
                    sides[j] = members & (
                        load_ints(screen.masks_of[min(first + j, n - 1)] + lane) | missing
                    )
                bound_sides(tables, screen, sides, gains, is_deviance, is_weighted, is_single)
                for j in range(BLOCK):
                    runner_up = larger(
                        runner_up, keep(~equal(sides[j], leader), smaller(gains[j], ceiling))
                    )
                    leader = select_ints(less(ceiling, gains[j]), sides[j], leader)
                    ceiling = larger(ceiling, gains[j])
                first += BLOCK
            if screen.missing:
                missing = load_ints(screen.missing + lane)
        store(screen.ceilings + lane, ceiling)
        store(screen.runners_up + lane, runner_up)
        store_ints(screen.leaders + lane, leader)
        highest = larger(highest, ceiling)
        lane += LANES
    return largest_lane(highest)
