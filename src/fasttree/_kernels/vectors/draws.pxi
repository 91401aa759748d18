# The passes of the random splitter over a node, in float64: across a tile of rows with a feature a
# lane, or along one feature with a row a lane.
#
# From vectors/totals.pxi: find_extremes, total_of

cdef enum:
    ROWS_AHEAD = 12  # how far ahead rows of X are prefetched


cdef inline void copy_row(
    const char* cells, intp count, double* row, bint is_double
) noexcept nogil:
    """The last vector overlaps the one before, so that nothing is read past the row."""
    cdef intp lane = 0, start
    while lane < count:
        start, lane = min(lane, count - DOUBLE_LANES), lane + DOUBLE_LANES
        store_doubles(
            row + start,
            load_doubles(<const double*>cells + start) if is_double
            else load_widened(<const float*>cells + start),
        )


cdef void read_rows(
    const Column* first, intp count, const int32_t* ids, const Draws* draws
) noexcept nogil:
    """Fills the tile from columns that lie side by side, of which there are at least a vector."""
    cdef Column column = first[0]
    cdef intp n = draws.n_rows, stride = draws.stride, row
    cdef intp last = count * (sizeof(double) if column.is_double else sizeof(float)) - 1
    cdef double* tile = draws.tile
    cdef const char* cells
    for row in range(n):
        cells = column.data + ids[min(row + ROWS_AHEAD, n - 1)] * column.stride
        prefetch(cells)
        prefetch(cells + last)
        cells = column.data + ids[row] * column.stride
        if column.is_double:
            copy_row(cells, count, tile + row * stride, True)
        else:
            copy_row(cells, count, tile + row * stride, False)


cdef void find_ranges(Draws* draws) noexcept nogil:
    """Widens each lane's range to the tile's values, and counts the missing ones."""
    cdef doubles lowest, highest, n_missing, values
    cdef intp lane = 0, row
    while lane < draws.stride:
        lowest, highest = load_doubles(draws.lowest + lane), load_doubles(draws.highest + lane)
        n_missing = load_doubles(draws.n_missing + lane)
        for row in range(draws.n_rows):
            values = load_doubles(draws.tile + row * draws.stride + lane)
            lowest, highest = least_of(values, lowest), greatest_of(values, highest)
            n_missing += pick_if_at_most(values, values, splat_double(0), splat_double(1))
        store_doubles(draws.lowest + lane, lowest)
        store_doubles(draws.highest + lane, highest)
        store_doubles(draws.n_missing + lane, n_missing)
        lane += DOUBLE_LANES


cdef inline void add_to_sides(
    const Draws* draws, double* sums, intp lane, doubles left, doubles right
) noexcept nogil:
    if sums:
        store_doubles(sums + lane, load_doubles(sums + lane) + left)
        sums += draws.width * draws.stride
        store_doubles(sums + lane, load_doubles(sums + lane) + right)


cdef inline void sum_term_as(
    const Draws* draws, Term term, bint has_amounts, bint has_missing
) noexcept nogil:
    cdef doubles threshold, missing_as, values, n_left, left, right, amount
    cdef doubles zero = splat_double(0), n_rows = splat_double(term.end - term.first)
    cdef intp lane = 0, row, i
    while lane < draws.stride:
        threshold = load_doubles(draws.thresholds + lane)
        missing_as = load_doubles(draws.missing_as + lane)
        n_left = left = right = zero
        for row in range(term.first, term.end):
            values = load_doubles(draws.tile + row * draws.stride + lane)
            if has_missing:
                values = pick_if_at_most(values, values, values, missing_as)
            n_left += pick_if_at_most(values, threshold, splat_double(1), zero)
            if has_amounts:
                amount = splat_double(term.amounts[row])
                left += pick_if_at_most(values, threshold, amount, zero)
                right += pick_if_at_most(values, threshold, zero, amount)
        if not has_amounts:
            left, right = n_left, n_rows - n_left
        for i in range(2):
            add_to_sides(draws, term.counted[i], lane, n_left, n_rows - n_left)
            add_to_sides(draws, term.summed[i], lane, left, right)
        lane += DOUBLE_LANES


cdef void sum_terms(const Draws* draws, const Term* terms, intp n_terms) noexcept nogil:
    """Adds the tile's rows to the side that they take in each lane."""
    cdef intp i
    for i in range(n_terms):
        if draws.has_missing:
            sum_term_as(draws, terms[i], terms[i].amounts != NULL, True)
        elif terms[i].amounts:
            sum_term_as(draws, terms[i], True, False)
        else:
            sum_term_as(draws, terms[i], False, False)


cdef inline void sum_along_as(
    const Draws* draws, Term term, intp lane, const double* values, bint has_amounts
) noexcept nogil:
    cdef doubles threshold = splat_double(draws.thresholds[lane]), zero = splat_double(0)
    cdef doubles missing_as = splat_double(draws.missing_as[lane]), n_left = zero, left = zero
    cdef doubles right = zero, own, amount, ones = splat_double(1)
    cdef doubles ends = double_lane_numbers() + ones
    cdef intp row = term.first, i
    while row < term.end:
        own = load_doubles(values + row)
        own = pick_if_at_most(own, own, own, missing_as)
        ones = pick_if_at_most(ends, splat_double(term.end - row), ones, zero)
        n_left += pick_if_at_most(own, threshold, ones, zero)
        if has_amounts:
            amount = pick_if_at_most(ones, zero, zero, load_doubles(term.amounts + row))
            left += pick_if_at_most(own, threshold, amount, zero)
            right += pick_if_at_most(own, threshold, zero, amount)
        row += DOUBLE_LANES
    cdef double counts[2]
    cdef double sums[2]
    counts[0] = sums[0] = total_of(n_left)
    counts[1] = sums[1] = term.end - term.first - counts[0]
    if has_amounts:
        sums[0], sums[1] = total_of(left), total_of(right)
    for i in range(2):
        for row in range(2):
            if term.counted[i]:
                term.counted[i][row * draws.width * draws.stride + lane] += counts[row]
            if term.summed[i]:
                term.summed[i][row * draws.width * draws.stride + lane] += sums[row]


cdef void sum_terms_along(
    const Draws* draws, const Term* terms, intp n_terms, intp lane, const double* values
) noexcept nogil:
    """Like `sum_terms` for one lane, whose values lie in a row."""
    cdef intp i
    for i in range(n_terms):
        if terms[i].amounts:
            sum_along_as(draws, terms[i], lane, values, True)
        else:
            sum_along_as(draws, terms[i], lane, values, False)


cdef void mark_values(
    const double* values, intp n, double threshold, bint missing_go_right, uint16_t* marks,
    double* beside
) noexcept nogil:
    """Marks the rows right of a threshold, and finds the nearest value on either side of it.

    `values` is padded with NaN.
    """
    cdef doubles cut = splat_double(threshold), lowest = splat_double(-INFINITY), own
    cdef doubles below = lowest, above = -lowest
    cdef intp row = 0
    while row < n:
        own, row = load_doubles(values + row), row + DOUBLE_LANES
        below = greatest_of(pick_if_at_most(own, cut, own, lowest), below)
        above = least_of(pick_if_at_most(own, cut, -lowest, own), above)
    find_extremes(above, below, beside + 1, beside)
    for row in range((n + MAX_LANES - 1) & -MAX_LANES):  # whole vectors
        marks[row] = (values[row] > threshold) | ((values[row] != values[row]) & missing_go_right)
