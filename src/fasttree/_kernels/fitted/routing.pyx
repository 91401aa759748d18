"""Sends rows down a tree.

A walk waits on memory and on branches that no predictor can guess. So the nodes are repacked into
16-byte *forks* with siblings side by side, which makes a step an addition, and many rows (*lanes*)
take each step together, which overlaps their waits. A leaf is a fork that leads to itself.
"""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint32_t, uint64_t

from ..runtime.columns cimport Column, Columns
from ..runtime.hints cimport prefetch, rarely
from ..runtime.records cimport LEAF, NO_BRANCH, LevelRecord, NodeRecord

import numpy as np

cdef extern from "<math.h>" nogil:
    bint isgreater(double, double)
    bint isunordered(double, double)

cdef enum:
    LANES = 128  # their rows fit in the first-level cache
    STEPS_PER_CHECK = 3  # between looks for lanes that have arrived
    CACHED_DEPTH = 14  # the levels above it fit in the second-level cache
    ROWS_AHEAD = 32  # how far ahead cells are prefetched
    SCATTER_CELLS = 1 << 21  # the most that a block of several sparse rows spreads over
    MISSING_BITS = 2  # of a fork's `feature_and_missing`
    MISSING_MASK = (1 << MISSING_BITS) - 1
    BRANCH_BITS = 16  # of an entry in a LevelMap
    BRANCH_MASK = (1 << BRANCH_BITS) - 1
    MAP_WORDS_A_LEVEL = 5  # at most, with the map's header

cdef const uint64_t QUIET_NAN = 0x7FF8000000000000ULL
cdef const uint32_t GOLDEN_32 = 0x9E3779B1U  # 2^32 over the golden ratio, which spreads codes


cdef union Test:
    double threshold  # infinity at a leaf
    uint64_t bits  # at a nominal split, a NaN that carries the place of its LevelMap


cdef struct Fork:
    Test test
    uint32_t first_child
    uint32_t feature_and_missing  # the feature, above the branch for NaN at a threshold


cdef struct LevelMap:  # an open-addressed hash table, at most half full
    uint32_t shift
    uint32_t missing_branch
    uint32_t unseen_branch
    # Then 2 ** (32 - shift) entries: code + 1 above the branch, or 0 if vacant.


cdef inline uint32_t* entry_for(LevelMap* map, uint32_t code) noexcept nogil:
    """Finds a code's entry, or the vacancy where it belongs."""
    cdef uint32_t* entries = <uint32_t*>(map + 1)
    cdef uint32_t place = <uint32_t>(code * GOLDEN_32) >> map.shift
    while entries[place] >> BRANCH_BITS != code + 1 and entries[place]:
        place = (place + 1) & (UINT32_MAX >> map.shift)
    return &entries[place]


cdef inline uint32_t branch_without_order(
    const Fork* fork, uint32_t* maps, double x
) noexcept nogil:
    """Routes a missing value, or a level's code."""
    if not isnan(fork.test.threshold):
        return fork.feature_and_missing & MISSING_MASK
    cdef LevelMap* map = <LevelMap*>(maps + (fork.test.bits ^ QUIET_NAN))
    if not 0 <= x < NO_BRANCH:
        return map.missing_branch if isnan(x) else map.unseen_branch
    cdef uint32_t entry = entry_for(map, <uint32_t>x)[0]
    return entry & BRANCH_MASK if entry else map.unseen_branch


cdef inline uint32_t child_for(const Fork* fork, uint32_t* maps, double x) noexcept nogil:
    # One comparison picks the side, and sets aside both missing values and nominal splits.
    if rarely(isunordered(x, fork.test.threshold)):
        return fork.first_child + branch_without_order(fork, maps, x)
    return fork.first_child + isgreater(x, fork.test.threshold)


cdef struct Floats:
    const char* data
    Py_ssize_t row_stride
    Py_ssize_t feature_stride


cdef struct Doubles:
    const char* data
    Py_ssize_t row_stride
    Py_ssize_t feature_stride


cdef struct Mixed:
    const Column* columns


cdef struct Picked:
    const Column* columns
    const int32_t* rows


ctypedef fused Cells:
    Floats
    Doubles
    Mixed
    Picked


cdef union Number:
    double wide
    float narrow


cdef Number ZERO  # static, so all its bytes are zero


cdef inline double read(
    Cells cells, Py_ssize_t row, Py_ssize_t feature, bint look_ahead
) noexcept nogil:
    """A row's value of a feature. With `look_ahead`, a later row's is prefetched."""
    cdef const char* cell
    cdef const void* choices[2]
    cdef Py_ssize_t stride
    cdef bint is_double
    if Cells is Picked:
        row, look_ahead = cells.rows[row], False
    if Cells is Mixed or Cells is Picked:
        stride = cells.columns[feature].stride
        cell = cells.columns[feature].data + row * stride
    else:
        stride = cells.row_stride
        cell = cells.data + row * stride + feature * cells.feature_stride
    if look_ahead:
        prefetch(cell + ROWS_AHEAD * stride)
    if Cells is Floats:
        return (<const float*>cell)[0]
    elif Cells is Doubles:
        return (<const double*>cell)[0]
    else:
        # The column's type is as hard to guess as the feature, so add a zero of the other type.
        is_double = cells.columns[feature].is_double
        choices[0], choices[1] = &ZERO, cell
        return (<const double*>choices[is_double])[0] + (<const float*>choices[1 - is_double])[0]


cdef struct Forks:
    Fork* forks
    int32_t* node_ids  # one a fork
    uint32_t* maps
    Py_ssize_t usual_depth  # the training rows' mean, rounded up


cdef inline uint32_t step(
    Forks tree, Cells cells, Py_ssize_t row, uint32_t place, bint look_ahead
) noexcept nogil:
    cdef const Fork* fork = &tree.forks[place]
    cdef double x = read(cells, row, fork.feature_and_missing >> MISSING_BITS, look_ahead)
    return child_for(fork, tree.maps, x)


cdef inline void walk_top(
    Forks tree, Cells cells, Py_ssize_t row, uint32_t* places
) noexcept nogil:
    """Takes eight rows through the levels that stay in cache, each in a register of its own."""
    cdef uint32_t a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0
    for _ in range(min(tree.usual_depth, CACHED_DEPTH)):
        a, b = step(tree, cells, row, a, True), step(tree, cells, row + 1, b, True)
        c, d = step(tree, cells, row + 2, c, True), step(tree, cells, row + 3, d, True)
        e, f = step(tree, cells, row + 4, e, True), step(tree, cells, row + 5, f, True)
        g, h = step(tree, cells, row + 6, g, True), step(tree, cells, row + 7, h, True)
    places[0], places[1], places[2], places[3] = a, b, c, d
    places[4], places[5], places[6], places[7] = e, f, g, h


cdef void walk(
    Forks tree, Cells cells, Py_ssize_t start, Py_ssize_t end, Py_ssize_t* stops
) noexcept nogil:
    """Routes at most LANES rows."""
    cdef Py_ssize_t rows[LANES]
    cdef uint32_t places[LANES]
    cdef Py_ssize_t n_lanes = end - start, lane, n_moving
    cdef uint32_t place
    for lane in range(n_lanes):
        rows[lane], places[lane] = start + lane, 0
    for lane in range(0, n_lanes - 7, 8):
        walk_top(tree, cells, start + lane, &places[lane])
    while n_lanes:
        n_moving = 0
        for lane in range(n_lanes):
            place = places[lane]
            stops[rows[lane]] = place
            rows[n_moving], places[n_moving] = rows[lane], place
            n_moving += tree.forks[place].first_child != place
        n_lanes = n_moving
        for _ in range(STEPS_PER_CHECK):
            for lane in range(n_lanes):
                places[lane] = step(tree, cells, rows[lane], places[lane], False)
                prefetch(&tree.forks[places[lane]])
    for lane in range(start, end):
        stops[lane] = tree.node_ids[stops[lane]]


cdef inline Fork dead_end(uint32_t place) noexcept nogil:
    cdef Fork fork
    fork.test.threshold, fork.first_child, fork.feature_and_missing = INFINITY, place, 0
    return fork


cdef Py_ssize_t write_map(
    LevelMap* map, const LevelRecord* levels, Py_ssize_t n_levels, uint32_t missing, uint32_t unseen
) noexcept nogil:
    """Fills zeroed memory. Returns the words used: at most 3, and 4 a level."""
    cdef Py_ssize_t level, n_entries = 2
    map[0] = LevelMap(shift=31, missing_branch=missing, unseen_branch=unseen)
    while n_entries < 2 * n_levels:
        n_entries *= 2
        map.shift -= 1
    for level in range(n_levels):
        entry_for(map, levels[level].code)[0] = (
            (<uint32_t>levels[level].code + 1) << BRANCH_BITS | levels[level].branch
        )
    return sizeof(LevelMap) // sizeof(uint32_t) + n_entries


cdef class Router:
    """A checked tree packed for routing. It never changes, so threads may share it.

    `child_starts` is None for a binary tree. Each split of a multiway tree gets one more fork
    after its children, a dead end for the rows that stop there.
    """

    cdef Forks tree
    cdef Py_ssize_t n_features, n_nodes
    cdef readonly Py_ssize_t depth  # the most steps that a row can take
    cdef object memory

    def __cinit__(
        self,
        const NodeRecord[::1] nodes,
        const LevelRecord[::1] levels,
        Py_ssize_t n_features,
        const int32_t[::1] child_starts,
    ):
        self.n_features, self.n_nodes = n_features, nodes.shape[0]
        cdef bint multiway = child_starts is not None
        cdef Py_ssize_t n_forks = self.n_nodes + (self.n_nodes // 2 if multiway else 0)
        cdef uint64_t[:, ::1] forks = np.empty((n_forks, 2), np.uint64)
        cdef int32_t[::1] node_ids = np.empty(n_forks, np.int32)
        cdef uint32_t[::1] maps = np.zeros(MAP_WORDS_A_LEVEL * levels.shape[0] + 1, np.uint32)
        cdef uint32_t[::1] next_child = np.empty(self.n_nodes, np.uint32)
        cdef int32_t[::1] depths = np.zeros(self.n_nodes, np.int32)
        self.memory = forks, node_ids, maps
        self.tree = Forks(
            forks=<Fork*>&forks[0, 0], node_ids=&node_ids[0], maps=&maps[0], usual_depth=0
        )
        with nogil:
            self.pack(
                nodes, levels, &child_starts[0] if multiway else NULL, &next_child[0], &depths[0]
            )

    cdef void pack(
        self,
        const NodeRecord[::1] nodes,
        const LevelRecord[::1] levels,
        const int32_t* child_starts,
        uint32_t* next_child,
        int32_t* depths,
    ) noexcept nogil:
        """Gives each split's children the next free forks. The last two arguments are room."""
        cdef Py_ssize_t node, level = 0, first_level, n_words = 0
        cdef uint32_t place = 0, n_used = 1, n_branches = 2, missing
        cdef int64_t n_steps = 0
        cdef const NodeRecord* record
        cdef Fork* fork
        for node in range(self.n_nodes):
            record = &nodes[node]
            if node:
                place = next_child[record.parent]
                next_child[record.parent] += 1
                depths[node] = depths[record.parent] + 1
                self.depth = max(self.depth, depths[node])
            self.tree.node_ids[place] = node
            fork = &self.tree.forks[place]
            if record.feature == LEAF:
                fork[0] = dead_end(place)
                continue
            n_steps += record.n_rows
            fork.first_child = next_child[node] = n_used
            if child_starts:
                n_branches = child_starts[node + 1] - child_starts[node]
                self.tree.forks[n_used + n_branches] = dead_end(n_used + n_branches)
                self.tree.node_ids[n_used + n_branches] = node
                n_used += 1
            n_used += n_branches
            missing = min(<uint32_t>record.missing_branch, n_branches)
            fork.feature_and_missing = (
                <uint32_t>record.feature << MISSING_BITS | missing & MISSING_MASK
            )
            fork.test.threshold = record.threshold
            if isnan(record.threshold):
                first_level = level
                while level < levels.shape[0] and levels[level].node == node:
                    level += 1
                fork.test.bits = QUIET_NAN | <uint64_t>n_words
                n_words += write_map(
                    <LevelMap*>(self.tree.maps + n_words),
                    &levels[first_level],
                    level - first_level,
                    missing,
                    n_branches if child_starts else missing,
                )
        self.tree.usual_depth = (n_steps + nodes[0].n_rows - 1) // nodes[0].n_rows

    def route(
        self, data, const int32_t[::1] rows, Py_ssize_t[::1] stops, Py_ssize_t start, Py_ssize_t end
    ):
        """Writes the nodes that a table's rows reach into `stops`, from `start` to `end`.

        With `rows`, those places in `stops` are for the rows that it lists.
        """
        cdef const int32_t* picked = NULL
        if rows is not None:
            picked = &rows[0]
        if isinstance(data, tuple):
            self.route_sparse(data.indptr, data.indices, data.values, picked, &stops[0], start, end)
            return
        cdef Columns table = Columns(data)
        if table.n_features != self.n_features or not picked and table.n_rows != stops.shape[0]:
            raise ValueError("The table's data does not have the table's shape.")
        self.route_dense(table, isinstance(data, list), picked, &stops[0], start, end)

    cdef route_dense(
        self, Columns table, bint is_mixed, const int32_t* rows, Py_ssize_t* stops,
        Py_ssize_t start, Py_ssize_t end
    ):
        cdef Column first = table.columns[0]
        cdef Py_ssize_t block_end, stride = 0 if is_mixed else table.buffers[0].strides[1]
        cdef Floats floats = Floats(first.data, first.stride, stride)
        cdef Doubles doubles = Doubles(first.data, first.stride, stride)
        cdef Mixed mixed = Mixed(table.columns)
        cdef Picked picked = Picked(table.columns, rows)
        with nogil:
            while start < end:
                block_end = min(start + LANES, end)
                if rows:
                    walk(self.tree, picked, start, block_end, stops)
                elif is_mixed:
                    walk(self.tree, mixed, start, block_end, stops)
                elif first.is_double:
                    walk(self.tree, doubles, start, block_end, stops)
                else:
                    walk(self.tree, floats, start, block_end, stops)
                start = block_end

    cdef route_sparse(
        self, const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] values,
        const int32_t* rows, Py_ssize_t* stops, Py_ssize_t start, Py_ssize_t end
    ):
        """Spreads a few rows at a time over a block of zeros, walks it, and wipes them off."""
        cdef Py_ssize_t n_lanes = max(min(SCATTER_CELLS // self.n_features, LANES, end - start), 1)
        cdef double[:, ::1] block = np.zeros((self.n_features, n_lanes))
        cdef Doubles cells = Doubles(<const char*>&block[0, 0], block.strides[1], block.strides[0])
        cdef Py_ssize_t lane, row, entry
        with nogil:
            while start < end:
                n_lanes = min(n_lanes, end - start)
                for lane in range(n_lanes):
                    row = rows[start + lane] if rows else start + lane
                    for entry in range(indptr[row], indptr[row + 1]):
                        block[indices[entry], lane] = values[entry]
                walk(self.tree, cells, 0, n_lanes, stops + start)
                for lane in range(n_lanes):
                    row = rows[start + lane] if rows else start + lane
                    for entry in range(indptr[row], indptr[row + 1]):
                        block[indices[entry], lane] = 0
                start += n_lanes

    def average(
        self,
        const double[:, ::1] grid,
        const int32_t[::1] grid_columns,
        const int32_t[::1] child_starts,
        const double[::1] weights,
        const double[:] values,
    ):
        """Returns each grid point's mean value over the features whose grid column is -1."""
        result = np.zeros(grid.shape[0])
        cdef double[::1] means = result, shares = np.empty(self.n_nodes)
        cdef uint32_t[::1] stack = np.empty(self.n_nodes, np.uint32)
        cdef Py_ssize_t point, size, node, column, branch
        cdef uint32_t place
        cdef const Fork* fork
        cdef double share
        with nogil:
            for point in range(grid.shape[0]):
                stack[0], shares[0], size = 0, 1, 1
                while size:
                    size -= 1
                    place, share = stack[size], shares[size]
                    fork, node = &self.tree.forks[place], self.tree.node_ids[place]
                    column = grid_columns[fork.feature_and_missing >> MISSING_BITS]
                    if fork.first_child == place:
                        means[point] += share * values[node]
                    elif column >= 0:
                        stack[size] = child_for(fork, self.tree.maps, grid[point, column])
                        size += 1
                    else:
                        for branch in range(child_starts[node + 1] - child_starts[node]):
                            place = stack[size] = fork.first_child + branch
                            shares[size] = share * (
                                weights[self.tree.node_ids[place]] / weights[node]
                            )
                            size += 1
        return result
