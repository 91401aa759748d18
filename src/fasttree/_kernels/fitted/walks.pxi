# Takes rows from the root to the nodes where they stop.
#
# From fitted/forks.pxi: Fork, Test, child_for, feature_of
# From fitted/cells.pxi: CellLayout, Probe, ProbeRows, ROWS_AHEAD, cell_at, number_in, prefetch_rows

cdef enum:
    LANES = 128  # their rows fit in the first-level cache
    STEPS_PER_CHECK = 3  # between looks for lanes that have arrived
    TOP_LANES = 16  # enough to hide the waits on the second-level cache
    CACHED_DEPTH = 14  # the levels above it fit in that cache
    CACHED_FORKS = 1 << 18  # a tree of up to this size fits whole in the third-level cache


cdef struct Forks:
    Fork* forks
    int32_t* node_ids  # one a fork
    uint32_t* maps
    Py_ssize_t n_forks
    Py_ssize_t top_depth  # the training rows' mean depth, rounded up; at most CACHED_DEPTH


cdef inline Py_ssize_t step(
    Forks tree, CellLayout cells, Py_ssize_t row, Py_ssize_t place, bint look_ahead
) noexcept nogil:
    cdef const Fork* fork = &tree.forks[place]
    cdef const char* cell = cell_at(cells, row, fork, look_ahead)
    cdef Test test = fork.test
    if CellLayout is ProbeRows:
        test.bits &= (<const Probe*>cell).keeps
    return child_for(fork, tree.maps, number_in(cells, cell, feature_of(fork)), test.threshold)


cdef inline void step_four(
    Forks tree, CellLayout cells, Py_ssize_t row, Py_ssize_t* places
) noexcept nogil:
    places[0] = step(tree, cells, row, places[0], True)
    places[1] = step(tree, cells, row + 1, places[1], True)
    places[2] = step(tree, cells, row + 2, places[2], True)
    places[3] = step(tree, cells, row + 3, places[3], True)


cdef inline void walk_top(
    Forks tree, CellLayout cells, Py_ssize_t row, uint32_t* places
) noexcept nogil:
    """Takes TOP_LANES rows through the levels that most rows pass, with no loop over the lanes."""
    cdef Py_ssize_t reached[TOP_LANES]
    cdef Py_ssize_t lane
    for lane in range(TOP_LANES):
        reached[lane] = 0
    for _ in range(tree.top_depth):
        step_four(tree, cells, row, reached)
        step_four(tree, cells, row + 4, reached + 4)
        step_four(tree, cells, row + 8, reached + 8)
        step_four(tree, cells, row + 12, reached + 12)
    for lane in range(TOP_LANES):
        places[lane] = reached[lane]


cdef void walk(
    Forks tree, CellLayout cells, Py_ssize_t start, Py_ssize_t end, Py_ssize_t* stops
) noexcept nogil:
    """Routes at most LANES rows down one tree. `stops` begins with that of row `start`."""
    cdef Py_ssize_t rows[LANES]
    cdef uint32_t places[LANES]
    cdef Py_ssize_t n_lanes = end - start, group, lane, n_moving
    cdef uint32_t place
    for lane in range(n_lanes):
        rows[lane], places[lane] = start + lane, 0
    for group in range(n_lanes // TOP_LANES):
        lane = group * TOP_LANES
        prefetch_rows(cells, start + lane + ROWS_AHEAD, TOP_LANES)
        walk_top(tree, cells, start + lane, &places[lane])
    while n_lanes:
        n_moving = 0
        for lane in range(n_lanes):
            place = places[lane]
            stops[rows[lane] - start] = place
            rows[n_moving], places[n_moving] = rows[lane], place
            n_moving += tree.forks[place].first_child != place
        n_lanes = n_moving
        for _ in range(STEPS_PER_CHECK):
            for lane in range(n_lanes):
                places[lane] = step(tree, cells, rows[lane], places[lane], False)
                prefetch(&tree.forks[places[lane]])
    for lane in range(end - start):
        stops[lane] = tree.node_ids[stops[lane]]


cdef void walk_across(
    const Forks* trees, Py_ssize_t n_trees, CellLayout cells, Py_ssize_t row, Py_ssize_t* stops
) noexcept nogil:
    """Routes one row down at most LANES trees, each of which is a lane."""
    cdef Py_ssize_t moving[LANES]
    cdef Py_ssize_t n_lanes = n_trees, lane, tree, n_moving
    cdef uint32_t place
    for tree in range(n_trees):
        moving[tree], stops[tree] = tree, 0
    while n_lanes:
        n_moving = 0
        for lane in range(n_lanes):
            tree = moving[n_moving] = moving[lane]
            place = step(trees[tree], cells, row, stops[tree], False)
            prefetch(&trees[tree].forks[place])
            n_moving += place != stops[tree]
            stops[tree] = place
        n_lanes = n_moving
    for tree in range(n_trees):
        stops[tree] = trees[tree].node_ids[stops[tree]]
