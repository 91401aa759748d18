# Bounds every cut of one feature from its ranks, a *place* a lane. `search/rank_search.pxi` gives
# the idea. The tables and the terms are those of the lists' screen.
#
# From vectors/totals.pxi: run_on
# From vectors/list_screen.pxi: LEAST_WEIGHT_PRODUCT, has_rows_enough, term_of

cdef enum:
    DIGIT_BITS = 6  # a word of 64 bits has one for each value of a digit
    DIGIT_MASK = (1 << DIGIT_BITS) - 1
    COMPARED_VECTORS_UP_TO = 12  # of rows: with more, comparing all pairs is the slower way
    COMPARED_CUTS_UP_TO = 24
    ROWS_PER_COPIED_SUM = 2
    ROWS_PER_RANK_BLOCK = 256  # whose ranks are read before any of them is tallied
    NO_PLACE = -1  # in the lanes after the last row


cdef inline void gather_ranks(
    RankColumn column, const int32_t* ids, intp n, int32_t* ranks, intp size
) noexcept nogil:
    cdef intp row
    for row in range(n):
        ranks[row] = rank_at(column, ids[row], size)


cdef void read_ranks(
    const RankColumn* column, const int32_t* ids, intp n, int32_t* ranks
) noexcept nogil:
    """Reads some rows' ranks, and pads them so that they can serve as places."""
    if column.size == sizeof(uint8_t):
        gather_ranks(column[0], ids, n, ranks, sizeof(uint8_t))
    elif column.size == sizeof(uint16_t):
        gather_ranks(column[0], ids, n, ranks, sizeof(uint16_t))
    else:
        gather_ranks(column[0], ids, n, ranks, sizeof(uint32_t))
    store_ints(ranks + n, splat_int(NO_PLACE))


cdef inline void count_lower_ranks(const int32_t* ranks, intp n, int32_t* places) noexcept nogil:
    """A row's place is the number of rows with a lower rank, so equal ranks leave gaps."""
    cdef ints first, second, n_first, n_second, other
    cdef intp start = 0, row
    while start < n:
        first, second = load_ints(ranks + start), load_ints(ranks + start + LANES)
        n_first = n_second = splat_int(0)
        for row in range(n):
            other = splat_int(ranks[row])
            n_first = plus_if_less(n_first, other, first, 1)
            n_second = plus_if_less(n_second, other, second, 1)
        store_ints(places + start, n_first)
        store_ints(places + start + LANES, n_second)
        start += 2 * LANES


cdef inline intp number_distinct_ranks(
    const RankScreen* screen, intp n, int32_t lowest, intp span, int32_t* places
) noexcept nogil:
    """A row's place is the number of distinct lower ranks. Returns the number of places.

    Each row sets a bit for its rank, and counts the bits before it. If that would take too many
    words, it is done a digit at a time, with a word for each place that the higher digits gave.
    """
    cdef const int32_t* ranks = screen.ranks
    cdef uint64_t* words = screen.words
    cdef int32_t* before = screen.bits_before
    cdef intp shift = 0, count, row, i, total
    cdef int32_t digit
    cdef uint64_t up_to_digit
    while (span >> (shift + DIGIT_BITS)) >= WORDS_PER_PLACED_ROW * n:
        shift += DIGIT_BITS
    for row in range(n):
        places[row] = (ranks[row] - lowest) >> (shift + DIGIT_BITS)
    count = (span >> (shift + DIGIT_BITS)) + 1
    while shift >= 0:
        memset(words, 0, count * sizeof(uint64_t))
        for row in range(n):
            digit = ((ranks[row] - lowest) >> shift) & DIGIT_MASK
            words[places[row]] |= 1ULL << digit
        total = 0
        for i in range(count):
            before[i], total = total, total + count_bits(words[i])
        for row in range(n):
            i, digit = places[row], ((ranks[row] - lowest) >> shift) & DIGIT_MASK
            up_to_digit = words[i] << (DIGIT_MASK - digit)  # the higher bits fall off
            places[row] = before[i] - 1 + count_bits(up_to_digit)
        count, shift = total, -1 if total == n else shift - DIGIT_BITS
    return count


cdef void place_rows(
    const RankScreen* screen, const RankColumn* column, const int32_t* ids, intp n, Places* places
) noexcept nogil:
    """Gives each row a place, in the order of its rank. A constant feature gets none."""
    cdef int32_t* ranks = screen.ranks
    read_ranks(column, ids, n, ranks)
    store_ints(ranks + n, splat_int(ranks[0]))
    cdef ints lows = splat_int(INT32_MAX), highs = splat_int(0)
    cdef intp row = 0
    while row < n:
        lows = smaller_ints(lows, load_ints(ranks + row))
        highs = larger_ints(highs, load_ints(ranks + row))
        row += LANES
    cdef int32_t lowest = ~largest_int(~lows)
    cdef intp span = largest_int(highs) - lowest + 1
    places.has_missing = lowest == 0
    if span == 1:
        places.count = 0
    elif span <= screen.most_places:
        row, places.count = 0, span
        while row < n:
            store_ints(places.of_row + row, minus(load_ints(ranks + row), splat_int(lowest)))
            row += LANES
    elif n <= COMPARED_VECTORS_UP_TO * LANES:
        count_lower_ranks(ranks, n, places.of_row)
        places.count = n
    else:
        places.count = number_distinct_ranks(screen, n, lowest, span, places.of_row)
    store_ints(places.of_row + n, splat_int(NO_PLACE))


cdef inline void add_to_place(
    const ListScreen* tables, intp row, int32_t* sums, intp stride, bint has_classes,
    bint is_weighted
) noexcept nogil:
    cdef int32_t weight = tables.weights[row] if is_weighted else 1
    if has_classes:
        sums[tables.channels[0].table[row] * stride] += weight
    else:
        sums[0] += tables.channels[0].table[row]
        sums[stride] += weight


cdef inline void tally_places_as(
    ListScreen tables, int32_t* sums, const int32_t* places, intp stride, intp apart,
    bint has_classes, bint is_weighted
) noexcept nogil:
    cdef Channel channel = tables.channels[0]
    cdef intp row = 0, copy
    tables.channels = &channel  # copies, which the stores cannot alias
    while apart and row + COPIES_OF_SUMS <= tables.n_rows:
        for copy in range(COPIES_OF_SUMS):
            add_to_place(
                &tables, row + copy, sums + copy * apart + places[row + copy], stride, has_classes,
                is_weighted,
            )
        row += COPIES_OF_SUMS
    for row in range(row, tables.n_rows):
        add_to_place(&tables, row, sums + places[row], stride, has_classes, is_weighted)


cdef inline void tally_places(
    const ListScreen* tables, const RankScreen* screen, const int32_t* places, intp stride
) noexcept nogil:
    """Fills an array of sums by place for each class, or for the deviations and the weight.

    With many rows to a place, successive rows use different copies of the sums, or each would wait
    for the last one's addition.
    """
    cdef int32_t* sums = screen.sums
    cdef intp size = screen.n_sums * stride, i = 0, copy, row
    cdef intp apart = size if tables.n_rows >= ROWS_PER_COPIED_SUM * size else 0
    cdef ints total
    while i < size + (COPIES_OF_SUMS - 1) * apart:
        store_ints(sums + i, splat_int(0))
        i += LANES
    if tables.channels[0].label < 0:
        tally_places_as(tables[0], sums, places, stride, apart, False, tables.weights != NULL)
    elif tables.weights:
        tally_places_as(tables[0], sums, places, stride, apart, True, True)
    else:
        tally_places_as(tables[0], sums, places, stride, apart, True, False)
    i = 0
    while i < apart:
        total = load_ints(sums + i)
        for copy in range(1, COPIES_OF_SUMS):
            total = plus(total, load_ints(sums + copy * apart + i))
        store_ints(sums + i, total)
        i += LANES
    if screen.counts_rows:
        memset(sums + size, 0, stride * sizeof(int32_t))
        for row in range(tables.n_rows):
            sums[size + places[row]] += 1


cdef inline void tally_ranks_as(
    ListScreen tables, const int32_t* ids, const RankColumn* given, int32_t* sums, intp stride,
    intp apart, intp count, intp size
) noexcept nogil:
    """`count` and `size` are constants. Successive rows use two copies of the sums, `apart`.

    Each block is read before it is tallied. Otherwise a load that might follow a store to the same
    place would wait for it, and cache misses would not overlap.
    """
    cdef const int32_t* slots = tables.channels[0].table
    cdef const int32_t* weights = tables.weights
    cdef RankColumn column = given[0]
    cdef void* data[FEATURES_PER_TALLY]
    cdef int32_t cells[FEATURES_PER_TALLY][ROWS_PER_RANK_BLOCK]
    cdef int32_t block_weights[ROWS_PER_RANK_BLOCK]
    cdef intp first = 0, n, row, i
    cdef int32_t weight, class_stride = count * stride, odd = apart, own
    for i in range(count):
        data[i] = given[i].data
    while first < tables.n_rows:
        n = min(tables.n_rows - first, <intp>ROWS_PER_RANK_BLOCK)
        for row in range(n):
            for i in range(count):
                column.data = data[i]
                cells[i][row] = rank_at(column, ids[first + row], size)
        for row in range(<int32_t>n):
            own = slots[first + row] * class_stride + (odd & -<int32_t>(row & 1))
            for i in range(count):
                cells[i][row] += own + <int32_t>(i * stride)
            block_weights[row] = weights[first + row] if weights else 1
        for row in range(n):
            weight = block_weights[row]
            for i in range(count):
                sums[cells[i][row]] += weight
        first += n


cdef inline void tally_ranks_of(
    const ListScreen* tables, const int32_t* ids, const RankColumn* columns, int32_t* sums,
    intp stride, intp apart, intp count, intp size
) noexcept nogil:
    if count == 1:
        tally_ranks_as(tables[0], ids, columns, sums, stride, apart, 1, size)
    elif count == 2:
        tally_ranks_as(tables[0], ids, columns, sums, stride, apart, 2, size)
    elif count == 3:
        tally_ranks_as(tables[0], ids, columns, sums, stride, apart, 3, size)
    else:
        tally_ranks_as(tables[0], ids, columns, sums, stride, apart, FEATURES_PER_TALLY, size)


cdef void tally_ranks(
    const ListScreen* tables, const RankScreen* screen, const int32_t* ids,
    const RankColumn* columns, Places** places, intp count, int32_t* sums
) noexcept nogil:
    """Weighs the classes by rank in one pass over the rows, for a few columns of one layout.

    The sums are by class, then by column, then by rank. `sums` has room for two copies of them.
    """
    cdef intp stride = 0, cells = 0, i, k, start
    cdef int32_t* own
    cdef ints total
    for i in range(count):
        stride = max(stride, (places[i].count + LANES - 1) & -LANES)
        cells += places[i].count * screen.n_sums
    cdef intp apart = screen.n_sums * count * stride if tables.n_rows >= cells else 0
    for i in range(count):
        places[i].sums, places[i].stride = sums + i * stride, count * stride
        for k in range(screen.n_sums):
            own, start = places[i].sums + k * count * stride, 0
            while start < places[i].count:
                store_ints(own + start, splat_int(0))
                store_ints(own + apart + start, splat_int(0))
                start += LANES
    if columns[0].size == sizeof(uint8_t):
        tally_ranks_of(tables, ids, columns, sums, stride, apart, count, sizeof(uint8_t))
    elif columns[0].size == sizeof(uint16_t):
        tally_ranks_of(tables, ids, columns, sums, stride, apart, count, sizeof(uint16_t))
    else:
        tally_ranks_of(tables, ids, columns, sums, stride, apart, count, sizeof(uint32_t))
    for i in range(count):
        places[i].has_missing = False
        for k in range(screen.n_sums):
            own, start = places[i].sums + k * count * stride, 0
            while apart and start < places[i].count:
                total = plus(load_ints(own + start), load_ints(own + apart + start))
                store_ints(own + start, total)
                start += LANES
            places[i].has_missing |= own[0] != 0


cdef inline floats bound_places(
    const ListScreen* tables, const RankScreen* screen, const int32_t* sums, intp stride,
    intp count, float* bounds, intp missing_branch, bint is_deviance
) noexcept nogil:
    """Bounds the cut after each place. Missing values go right by starting the sums lower."""
    cdef const int32_t* row_counts = sums + screen.n_sums * stride
    cdef bint has_classes = tables.channels[0].label >= 0
    cdef intp first_weighed = 0 if has_classes else 1, start = 0, k
    cdef int32_t weight_before = 0
    cdef int32_t rows_before = -row_counts[0] if missing_branch and screen.counts_rows else 0
    cdef ints own, weight, rows, is_cut
    cdef floats left, right, gains, deviation, highest = splat(0)
    for k in range(tables.n_channels):
        tables.running[k] = -sums[k * stride] if missing_branch else 0
    if missing_branch:
        for k in range(first_weighed, screen.n_sums):
            weight_before -= sums[k * stride]
    while start < count:
        own = splat_int(0)
        for k in range(first_weighed, screen.n_sums):
            own = plus(own, load_ints(sums + k * stride + start))
        rows = weight = run_on(own, &weight_before)
        left, right = to_floats(weight), to_floats(minus(splat_int(tables.total_weight), weight))
        gains = splat(tables.rounding)
        for k in range(tables.n_channels):
            deviation = to_floats(run_on(load_ints(sums + k * stride + start), tables.running + k))
            if has_classes:
                deviation = deviation - splat(tables.channels[k].mean) * left
            gains += term_of(
                deviation, left, right, tables.channels + k, is_deviance, tables.weights != NULL
            )
        if not is_deviance:
            gains = gains / larger(left * right, splat(LEAST_WEIGHT_PRODUCT))
        is_cut = less_ints(splat_int(0), own) & less(splat(0), left * right)
        if screen.least_rows > 1:
            if screen.counts_rows:
                rows = run_on(load_ints(row_counts + start), &rows_before)
            is_cut &= has_rows_enough(rows, tables.n_rows, screen.least_rows)
        gains = keep(is_cut, gains)
        if missing_branch:
            gains = larger(gains, load(bounds + start))
        store(bounds + start, gains)
        highest, start = larger(highest, gains), start + LANES
    return highest


cdef float screen_places(
    const ListScreen* tables, const RankScreen* screen, Places* places
) noexcept nogil:
    """Fills the places' `bounds`, with 0 where there is no cut, and returns the highest."""
    cdef intp count = places.count, stride = (count + LANES - 1) & -LANES, branch
    cdef floats highest = splat(0)
    cdef const int32_t* sums = screen.sums
    if places.sums:
        sums, stride = places.sums, places.stride
    else:
        tally_places(tables, screen, places.of_row, stride)
    cdef float* bounds = places.bounds
    for branch in range(1 + places.has_missing):
        if tables.is_deviance:
            highest = bound_places(tables, screen, sums, stride, count, bounds, branch, True)
        else:
            highest = bound_places(tables, screen, sums, stride, count, bounds, branch, False)
    return largest_lane(highest)


cdef void group_places(
    const Places* places, intp n, const int32_t* cuts, intp n_cuts, int32_t* room, int32_t* groups
) noexcept nogil:
    """A row's group is the number of cuts before its place. `room` has a number for each place."""
    cdef intp row = 0, cut = 0, place
    cdef ints own, count
    if n_cuts > COMPARED_CUTS_UP_TO:
        for place in range(places.count):
            room[place] = cut
            cut += cut < n_cuts and cuts[cut] == place
        for row in range(n):
            groups[row] = room[places.of_row[row]]
        return
    while row < n:
        own, count = load_ints(places.of_row + row), splat_int(0)
        for cut in range(n_cuts):
            count = plus_if_less(count, splat_int(cuts[cut]), own, 1)
        store_ints(groups + row, count)
        row += LANES


cdef void mark_places(
    const Places* places, intp n, int32_t cut, bint missing_go_right, uint16_t* marks,
    int32_t* beside
) noexcept nogil:
    """Marks the rows right of the cut after a place, and finds a row on either side next to it.

    The second is -1 if only missing values lie right of the cut.
    """
    cdef ints lowest_above = splat_int(INT32_MAX), own, is_above, rows = lane_numbers()
    cdef ints missing = splat_int(0 if missing_go_right else NO_PLACE)
    cdef ints below = splat_int(-1), above = below
    cdef intp row = 0
    while row < n:
        own = load_ints(places.of_row + row)
        is_above = less_ints(splat_int(cut), own)
        store_narrow(marks + row, (is_above | equal(own, missing)) & splat_int(1))
        lowest_above = smaller_ints(lowest_above, select_ints(is_above, own, lowest_above))
        row += LANES
    lowest_above, row = splat_int(~largest_int(~lowest_above)), 0
    while row < n:
        own = load_ints(places.of_row + row)
        below = select_ints(equal(own, splat_int(cut)), rows, below)
        above = select_ints(equal(own, lowest_above), rows, above)
        rows, row = plus(rows, splat_int(LANES)), row + LANES
    beside[0], beside[1] = largest_int(below), largest_int(above)
