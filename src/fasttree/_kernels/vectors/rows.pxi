# The loops that go over rows: into bins, onto the grid, into trials, and to either side of a split.

cdef enum:
    MANTISSA_BITS = 23  # of float32
    SIGN_BIT = 31
    BITS_OF_INFINITY = 0x7F800000  # above them, without the sign, lie those of NaN

cdef const float JUST_UNDER_ONE = 0.9999


cdef void tally(const Tally* rows) noexcept nogil:
    """Adds each row to its bin of each feature: to its class's count or weight, or to BinSums."""
    cdef intp feature
    if rows.n_features == FEATURES_PER_TALLY:
        tally_features(rows[0], 0, FEATURES_PER_TALLY)
    else:
        for feature in range(rows.n_features):
            tally_features(rows[0], feature, feature + 1)


cdef inline double* bin_of(const Tally* rows, intp feature, intp row) noexcept nogil:
    return rows.bins[feature] + rows.codes[feature][BIN_CODES_PER_WORD * row] * rows.width


cdef inline void tally_features(Tally rows, intp first, intp end) noexcept nogil:
    cdef intp row, feature, label
    cdef double weight = 1, deviation
    cdef double* sums
    if rows.labels and not rows.weights:
        for row in range(rows.n_rows):
            label = rows.labels[row]
            for feature in range(first, end):
                add_count(bin_of(&rows, feature, row) + label, 1)
    elif rows.labels:
        for row in range(rows.n_rows):
            label, weight = rows.labels[row], rows.weights[row] * rows.weight_scale
            for feature in range(first, end):
                sums = bin_of(&rows, feature, row)
                sums[label] += weight
                sums[rows.width - 1] += 1  # the rows, which weights do not tell
    else:
        for row in range(rows.n_rows):
            if rows.weights:
                weight = rows.weights[row] * rows.weight_scale
            deviation = (rows.values[row] - rows.centre) * rows.scale
            for feature in range(first, end):
                sums = bin_of(&rows, feature, row)
                add4(sums, 1, weight, weight * deviation, weight * deviation * deviation)


cdef void find_cells(
    const double* values, intp n, double centre, double scale, int32_t* cells
) noexcept nogil:
    """Maps values, in order, to a grid that is logarithmic in their distance from a centre.

    A float's exponent and leading mantissa bits are such a logarithm. Distances of 1 / scale and
    more share the outermost cells. Both arrays need padding.
    """
    cdef ints middle = splat_int(GRID_CELLS // 2), step, sign, is_missing
    cdef floats nearest = splat(2.0 ** -GRID_OCTAVES), distance
    cdef intp i = 0
    while i < n:
        distance = load_scaled(values + i, centre, scale)
        sign = bits_of(distance) >> SIGN_BIT
        is_missing = less_ints(splat_int(BITS_OF_INFINITY), bits_of(absolute(distance)))
        distance = larger(smaller(absolute(distance), splat(JUST_UNDER_ONE)), nearest)
        step = minus(bits_of(distance), bits_of(nearest)) >> (MANTISSA_BITS - GRID_STEP_BITS)
        step = plus(middle, minus(step ^ sign, sign))  # both zeros share the middle cell
        store_ints(cells + i, (is_missing & splat_int(GRID_CELLS)) | (~is_missing & step))
        i += LANES


cdef intp find_coded_rows(
    const uint8_t* codes, intp n, const CodeSet* wanted, intp first_row, int32_t* rows
) noexcept nogil:
    """Lists and counts the rows whose bin codes are in a set. `rows` needs padding."""
    cdef intp row = 0, count = 0
    while TESTS_CODES and row + LANES <= n:
        count += store_selected(
            rows + count, plus(lane_numbers(), splat_int(first_row + row)),
            are_coded(codes + BIN_CODES_PER_WORD * row, wanted.bits),
        )
        row += LANES
    for row in range(row, n):
        rows[count] = first_row + row
        count += wanted.has[codes[BIN_CODES_PER_WORD * row]]
    return count


cdef void mark_coded_rows(
    const uint8_t* codes, intp n, const CodeSet* wanted, uint16_t* marks
) noexcept nogil:
    """Marks each row with 1 if its bin code is in a set, and otherwise with 0."""
    cdef intp row = 0
    while TESTS_CODES and row + LANES <= n:
        store_narrow(marks + row, -are_coded(codes + BIN_CODES_PER_WORD * row, wanted.bits))
        row += LANES
    for row in range(row, n):
        marks[row] = wanted.has[codes[BIN_CODES_PER_WORD * row]]


cdef void partition_column(
    void* items, intp size, intp n, const uint16_t* sides, void* spare
) noexcept nogil:
    """Moves the items of side 0 before those of side 1, keeping their order."""
    if size == sizeof(uint32_t):
        partition(<char*>items, sizeof(uint32_t), n, sides, <char*>spare)
    else:
        partition(<char*>items, sizeof(uint64_t), n, sides, <char*>spare)


cdef void partition_lists(
    uint32_t* entries, intp n_lists, intp stride, intp n, intp n_left, const int32_t* new_rows,
    uint32_t* spare
) noexcept nogil:
    """Splits sorted lists. A constant one is left alone: only its ranks are read again."""
    cdef Renumbering renumbering
    cdef intp _
    start_renumbering(&renumbering, new_rows, n)
    for _ in range(n_lists):
        if not is_constant(entries, n):
            partition_renumber(entries, n, n_left, &renumbering, spare)
        entries += stride


cdef void add_every_trial(
    Batch* batch, const PaddedRows* rows, const int32_t* ranks, const int32_t* features,
    intp n_columns
) noexcept nogil:
    """Adds a trial for each column of a table of ranks, which must be padded."""
    cdef intp stride = batch.stride, n_rows = batch.n_rows, first = batch.n_trials, column = 0, row
    cdef int32_t* keys = batch.keys + first
    cdef ints own
    while column < n_columns:
        for row in range(n_rows):
            own = load_ints(ranks + rows.sources[row] * n_columns + column) << KEY_ROW_BITS
            store_ints(keys + row * stride + column, own | splat_int(rows.tags[row]))
        store_ints(batch.first_rows + first + column, splat_int(rows.first_row))
        store_ints(batch.features + first + column, load_ints(features + column))
        column += LANES
    batch.n_trials += n_columns
