# A trip: some rows of a table go down some trees, and where they stop is recorded or added up.
#
# From fitted/forks.pxi: Fork, MASKED_CODES
# From fitted/cells.pxi: CellLayout, DoubleCells, DoubleRows, FloatCells, FloatRows, Mixed, Picked,
#     Probe, ProbeRows, SHORT_ROW_BYTES, prefetch_all, probe_of
# From fitted/walks.pxi: CACHED_FORKS, Forks, LANES, TOP_LANES, walk, walk_across
# From fitted/votes.pxi: NodeVotes, add_vote, add_votes

cdef enum:
    SCATTER_CELLS = 1 << 21  # the most that a block of several sparse rows spreads over
    CELLS_PER_WALK = 8  # copying this many cells of a row costs what it saves one tree's walk
    FORKS_PER_ROW = 16  # with no more, the rows reach most of a tree, so it is fetched in one sweep
    FEW_ROWS = 16  # fewer do not fill the lanes, so the trees take their place


cdef struct Trip:
    const Forks* trees
    Py_ssize_t n_trees
    Py_ssize_t n_features
    Py_ssize_t block_rows
    Py_ssize_t* stops  # gets each row's node in the only tree; NULL if votes are wanted instead
    const NodeVotes* votes  # of each tree
    double* sums  # get the votes, times `scale`, in the order of the trees
    Py_ssize_t width  # of a row of values or sums
    double scale


cdef void travel_by_tree(
    const Trip* trip, CellLayout cells, Py_ssize_t start, Py_ssize_t end, Py_ssize_t offset
) noexcept nogil:
    """A tree takes all the rows before the next does, so it is fetched into the cache once."""
    cdef Py_ssize_t nodes[LANES]
    cdef Py_ssize_t tree, row, n_rows
    cdef double* sums
    for tree in range(trip.n_trees):
        if trip.trees[tree].n_forks <= min(CACHED_FORKS, FORKS_PER_ROW * (end - start)):
            prefetch_all(trip.trees[tree].forks, trip.trees[tree].n_forks * sizeof(Fork))
        row = start
        while row < end:
            n_rows = min(LANES, end - row)
            if trip.stops:
                walk(trip.trees[tree], cells, row, row + n_rows, trip.stops + row + offset)
            else:
                walk(trip.trees[tree], cells, row, row + n_rows, nodes)
                sums = trip.sums + (row + offset) * trip.width
                add_votes(sums, trip.votes[tree], nodes, n_rows, trip.width, trip.scale)
            row += n_rows


cdef void travel_by_row(
    const Trip* trip, CellLayout cells, Py_ssize_t start, Py_ssize_t end, Py_ssize_t offset
) noexcept nogil:
    cdef Py_ssize_t nodes[LANES]
    cdef Py_ssize_t row, first, n_trees, lane
    cdef double* sums
    for row in range(start, end):
        first, sums = 0, trip.sums + (row + offset) * trip.width
        while first < trip.n_trees:
            n_trees = min(LANES, trip.n_trees - first)
            walk_across(trip.trees + first, n_trees, cells, row, nodes)
            for lane in range(n_trees):
                add_vote(sums, trip.votes[first + lane], nodes[lane], trip.width, trip.scale)
            first += n_trees


cdef void travel(
    const Trip* trip, CellLayout cells, Py_ssize_t start, Py_ssize_t end, Py_ssize_t offset
) noexcept nogil:
    """Takes rows down the trees. The results of `row` belong at `row + offset`."""
    cdef Py_ssize_t n_rows
    while start < end:
        n_rows = min(trip.block_rows, end - start)
        if n_rows < min(trip.n_trees, FEW_ROWS):
            travel_by_row(trip, cells, start, start + n_rows, offset)
        else:
            travel_by_tree(trip, cells, start, start + n_rows, offset)
        start += n_rows


cdef make_trip(
    const Trip* trip, data, n_levels, const int32_t[::1] rows, Py_ssize_t n_results,
    Py_ssize_t start, Py_ssize_t end
):
    """Fills the results from `start` to `end`: those of a table's rows, or of the `rows` listed.

    `n_levels` is the table's if the trees are binary, and otherwise None.
    """
    cdef const int32_t* picked = NULL
    if rows is not None:
        picked = &rows[0]
    if isinstance(data, tuple):
        travel_sparse(trip, data.indptr, data.indices, data.values, picked, start, end)
        return
    cdef Columns table = Columns(data)
    if table.n_features != trip.n_features or (not picked and table.n_rows != n_results):
        raise ValueError("The table's data does not have the table's shape.")
    cdef bint is_mixed = isinstance(data, list)
    cdef Column first = table.columns[0]
    cdef Py_ssize_t stride = 0 if is_mixed else table.buffers[0].strides[1]
    cdef bint has_rows = not is_mixed and stride == table.buffers[0].itemsize
    cdef bint repays_copy = trip.n_trees > 1 + trip.n_features // CELLS_PER_WALK
    if repays_copy and not (has_rows or picked) and end - start >= FEW_ROWS:
        travel_copied(trip, table, n_levels, start, end)
        return
    has_rows &= first.stride <= SHORT_ROW_BYTES
    cdef FloatRows float_rows = FloatRows(first.data, first.stride)
    cdef DoubleRows double_rows = DoubleRows(first.data, first.stride)
    cdef FloatCells floats = FloatCells(first.data, first.stride, stride)
    cdef DoubleCells doubles = DoubleCells(first.data, first.stride, stride)
    cdef Mixed mixed = Mixed(table.columns)
    cdef Picked listed = Picked(table.columns, picked)
    with nogil:
        if picked:
            travel(trip, listed, start, end, 0)
        elif is_mixed:
            travel(trip, mixed, start, end, 0)
        elif has_rows and first.is_double:
            travel(trip, double_rows, start, end, 0)
        elif has_rows:
            travel(trip, float_rows, start, end, 0)
        elif first.is_double:
            travel(trip, doubles, start, end, 0)
        else:
            travel(trip, floats, start, end, 0)


cdef travel_copied(
    const Trip* trip, Columns table, const int32_t[::1] n_levels, Py_ssize_t start, Py_ssize_t end
):
    """Copies a block of rows at a time so that their cells are side by side, and walks that."""
    cdef bint has_levels = n_levels is not None
    cdef Py_ssize_t width = trip.n_features * (sizeof(Probe) // sizeof(double) if has_levels else 1)
    cdef Py_ssize_t n_rows = min(trip.block_rows, end - start)
    cdef double[:, ::1] block = np.empty((n_rows, width))
    cdef DoubleRows doubles = DoubleRows(<const char*>&block[0, 0], block.strides[0])
    cdef ProbeRows probes = ProbeRows(doubles.data, doubles.row_stride)
    cdef Py_ssize_t part, feature, row
    cdef double x
    with nogil:
        while start < end:
            n_rows = min(n_rows, end - start)
            for part in range((n_rows + TOP_LANES - 1) // TOP_LANES):
                for feature in range(trip.n_features):
                    for row in range(part * TOP_LANES, min((part + 1) * TOP_LANES, n_rows)):
                        x = value_at(&table.columns[feature], start + row)
                        if has_levels:
                            (<Probe*>&block[row, 0])[feature] = probe_of(
                                x, 0 <= n_levels[feature] <= MASKED_CODES
                            )
                        else:
                            block[row, feature] = x
            if has_levels:
                travel(trip, probes, 0, n_rows, start)
            else:
                travel(trip, doubles, 0, n_rows, start)
            start += n_rows


cdef travel_sparse(
    const Trip* trip, const int64_t[::1] indptr, const int32_t[::1] indices,
    const double[::1] values, const int32_t* rows, Py_ssize_t start, Py_ssize_t end
):
    """Spreads a few rows at a time over a block of zeros, walks it, and wipes them off."""
    cdef Py_ssize_t n_lanes = max(min(SCATTER_CELLS // trip.n_features, LANES, end - start), 1)
    cdef double[:, ::1] block = np.zeros((trip.n_features, n_lanes))
    cdef DoubleCells cells = DoubleCells(
        <const char*>&block[0, 0], block.strides[1], block.strides[0]
    )
    cdef Py_ssize_t lane, row, entry
    with nogil:
        while start < end:
            n_lanes = min(n_lanes, end - start)
            for lane in range(n_lanes):
                row = rows[start + lane] if rows else start + lane
                for entry in range(indptr[row], indptr[row + 1]):
                    block[indices[entry], lane] = values[entry]
            travel(trip, cells, 0, n_lanes, start)
            for lane in range(n_lanes):
                row = rows[start + lane] if rows else start + lane
                for entry in range(indptr[row], indptr[row + 1]):
                    block[indices[entry], lane] = 0
            start += n_lanes
