"""Sends rows down a tree, or down all the trees of a forest.

A walk waits on memory and on branches that no predictor can guess. So the nodes are repacked into
16-byte *forks* with siblings side by side, which makes a step an addition, and many rows (*lanes*)
take each step together, which overlaps their waits. A leaf is a fork that leads to itself.
"""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport UINT32_MAX, UINT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from ..runtime.columns cimport Column, Columns, value_at
from ..runtime.hints cimport CACHE_LINE, prefetch, prefetch_far, rarely
from ..runtime.records cimport LEAF, NO_BRANCH, LevelRecord, NodeRecord

import numpy as np

include "forks.pxi"
include "cells.pxi"
include "walks.pxi"
include "votes.pxi"
include "trips.pxi"


cdef inline Py_ssize_t count_listed(
    const LevelRecord[::1] levels, Py_ssize_t first, Py_ssize_t node
) noexcept nogil:
    """How many of the records from `first` on are the node's."""
    cdef Py_ssize_t end = first
    while end < levels.shape[0] and levels[end].node == node:
        end += 1
    return end - first


cdef class Router:
    """A checked tree packed for routing. It never changes, so threads may share it.

    `child_starts` is None for a binary tree. A split that stops unseen levels gets a dead end for
    those rows, after its children. A mask has only two outcomes, so there the dead end hangs from a
    *gate*, one more fork that lets the levels which the split saw pass on to it.
    """

    cdef Forks tree
    cdef Py_ssize_t n_features, n_nodes
    cdef bint is_multiway
    cdef readonly Py_ssize_t depth  # the most splits that a row can pass
    cdef object memory

    def __cinit__(
        self,
        const NodeRecord[::1] nodes,
        const LevelRecord[::1] levels,
        Py_ssize_t n_features,
        const int32_t[::1] child_starts,
    ):
        self.n_features, self.n_nodes = n_features, nodes.shape[0]
        self.is_multiway = child_starts is not None
        cdef const int32_t* starts = &child_starts[0] if self.is_multiway else NULL
        cdef Py_ssize_t node, n_forks = self.n_nodes
        if levels.shape[0]:
            for node in range(self.n_nodes):
                n_forks += 2 * nodes[node].stops_unseen
        cdef uint64_t[:, ::1] forks = np.empty((n_forks, 2), np.uint64)
        cdef int32_t[::1] node_ids = np.empty(n_forks, np.int32)
        cdef uint32_t[::1] maps = np.zeros(MAP_WORDS_PER_LEVEL * levels.shape[0] + 1, np.uint32)
        cdef uint32_t[::1] next_child = np.empty(self.n_nodes, np.uint32)
        cdef int32_t[::1] depths = np.zeros(self.n_nodes, np.int32)
        cdef Py_ssize_t n_words
        self.tree.forks, self.tree.node_ids, self.tree.maps = (
            <Fork*>&forks[0, 0], &node_ids[0], &maps[0]
        )
        with nogil:
            n_words = self.pack(nodes, levels, starts, &next_child[0], &depths[0])
        if levels.shape[0]:  # masks leave most of the room unused
            maps = maps.base[:n_words + 1].copy()
            self.tree.maps = &maps[0]
        self.memory = forks.base, node_ids.base, maps.base

    cdef Py_ssize_t pack(
        self,
        const NodeRecord[::1] nodes,
        const LevelRecord[::1] levels,
        const int32_t* child_starts,
        uint32_t* next_child,
        int32_t* depths,
    ) noexcept nogil:
        """Gives each split's children the next free forks, and returns the words of the maps.

        The last two arguments are room.
        """
        cdef Py_ssize_t node, n_listed, level = 0, n_words = 0
        cdef uint32_t place = 0, n_used = 1, n_branches = 2, missing, unseen
        cdef int64_t n_steps = 0
        cdef bint is_masked
        cdef const LevelRecord* listed = NULL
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
            if child_starts:
                n_branches = child_starts[node + 1] - child_starts[node]
            missing = min(<uint32_t>record.missing_branch, n_branches)
            fork.feature_and_missing = <uint32_t>record.feature << MISSING_BITS
            n_listed = count_listed(levels, level, node)
            if n_listed:
                listed, level = &levels[level], level + n_listed
            is_masked = n_listed and not child_starts and listed[n_listed - 1].code < MASKED_CODES
            if is_masked and record.stops_unseen:
                fork = self.add_gate(fork, node, n_used, listed, n_listed, missing == n_branches)
                n_used += 2
            fork.first_child = next_child[node] = n_used
            n_used += n_branches
            if not n_listed:
                fork.test.threshold = record.threshold
                fork.feature_and_missing |= missing
            elif is_masked:
                fork.test = mask_of(listed, n_listed, missing == 1)
            else:
                unseen = n_branches if record.stops_unseen else missing
                fork.feature_and_missing |= MAPPED
                fork.test.bits = QUIET_NAN | <uint64_t>n_words
                n_words += write_map(
                    <LevelMap*>(self.tree.maps + n_words), listed, n_listed, missing, unseen
                )
                if record.stops_unseen:
                    self.add_dead_end(n_used, node)
                    n_used += 1
        self.tree.n_forks = n_used
        self.tree.top_depth = min(
            (n_steps + nodes[0].n_rows - 1) // nodes[0].n_rows,
            CACHED_DEPTH if self.n_nodes > CACHED_FORKS else self.depth,
        )
        return n_words

    cdef void add_dead_end(self, uint32_t place, Py_ssize_t node) noexcept nogil:
        self.tree.forks[place], self.tree.node_ids[place] = dead_end(place), node

    cdef Fork* add_gate(
        self, Fork* gate, Py_ssize_t node, uint32_t place, const LevelRecord* listed,
        Py_ssize_t n_listed, bint stops_gaps
    ) noexcept nogil:
        """Turns a node's fork into a gate with children at `place`, and returns its new fork."""
        self.tree.forks[place], self.tree.node_ids[place] = gate[0], node
        self.add_dead_end(place + 1, node)
        gate.first_child, gate.test = place, gate_mask_of(listed, n_listed, stops_gaps)
        return &self.tree.forks[place]

    def route(
        self, data, const int32_t[::1] rows, Py_ssize_t[::1] stops, Py_ssize_t start, Py_ssize_t end
    ):
        """Writes the nodes that a table's rows reach into `stops`, from `start` to `end`.

        With `rows`, those places in `stops` are for the rows that it lists.
        """
        cdef Trip trip = Trip(
            trees=&self.tree, n_trees=1, n_features=self.n_features, block_rows=max(end - start, 1),
            stops=&stops[0], votes=NULL, sums=NULL, width=0, scale=0,
        )
        make_trip(&trip, data, None, rows, stops.shape[0], start, end)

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
                    column = grid_columns[feature_of(fork)]
                    if fork.first_child == place:
                        means[point] += share * values[node]
                    elif column >= 0:
                        stack[size] = child_for(
                            fork, self.tree.maps, grid[point, column], fork.test.threshold
                        )
                        size += 1
                    elif self.tree.node_ids[fork.first_child] == node:  # a gate
                        stack[size] = fork.first_child
                        size += 1
                    else:
                        for branch in range(child_starts[node + 1] - child_starts[node]):
                            place = stack[size] = fork.first_child + branch
                            shares[size] = share * (
                                weights[self.tree.node_ids[place]] / weights[node]
                            )
                            size += 1
        return result


cdef class Voter:
    """A tree's router with its values, which have a row for each node."""

    cdef Router router
    cdef NodeVotes votes
    cdef Py_ssize_t width
    cdef object memory

    def __cinit__(self, Router router not None, const double[:, ::1] values not None):
        if values.shape[0] != router.n_nodes:
            raise ValueError("The values need a row for each node.")
        self.router, self.width, self.memory = router, values.shape[1], values.base
        self.votes = NodeVotes(values=&values[0, 0], sole_columns=NULL)
        if not NARROW_WIDTH < self.width <= SEVERAL:
            return
        cdef uint8_t[::1] sole_columns = np.empty(router.n_nodes, np.uint8)
        cdef Py_ssize_t node
        with nogil:
            for node in range(router.n_nodes):
                sole_columns[node] = sole_column(&values[node, 0], self.width)
        self.votes.sole_columns, self.memory = &sole_columns[0], (values.base, sole_columns.base)


cdef class Adder:
    """Adds up the values that trees give rows. It never changes, so threads may share it.

    All the trees take `block_rows` rows before any takes more.
    """

    cdef Trip trip
    cdef bint has_multiway  # whose nominal splits have no masks
    cdef object memory

    def __cinit__(self, tuple voters, double scale, Py_ssize_t block_rows):
        cdef Voter voter = <Voter?>voters[0]
        cdef Py_ssize_t place, n_trees = len(voters)
        cdef uint8_t[::1] forks_room = np.empty(n_trees * sizeof(Forks), np.uint8)
        cdef uint8_t[::1] votes_room = np.empty(n_trees * sizeof(NodeVotes), np.uint8)
        cdef Forks* trees = <Forks*>&forks_room[0]
        cdef NodeVotes* votes = <NodeVotes*>&votes_room[0]
        self.memory = forks_room, votes_room, voters
        self.trip = Trip(
            trees=trees, n_trees=n_trees, n_features=voter.router.n_features,
            block_rows=block_rows, stops=NULL, votes=votes, sums=NULL, width=voter.width,
            scale=scale,
        )
        for place in range(n_trees):
            voter = <Voter?>voters[place]
            if voter.router.n_features != self.trip.n_features or voter.width != self.trip.width:
                raise ValueError("The trees differ in their features, outputs or classes.")
            trees[place], votes[place] = voter.router.tree, voter.votes
            self.has_multiway |= voter.router.is_multiway

    def add(
        self, table, const int32_t[::1] rows, double[:, ::1] sums, Py_ssize_t start, Py_ssize_t end
    ):
        """Adds `scale` times each tree's values to `sums`, whose rows are as in `Router.route`."""
        cdef Trip trip = self.trip
        if sums.shape[1] != trip.width:
            raise ValueError("The sums do not have the values' shape.")
        trip.sums = &sums[0, 0]
        n_levels = None if self.has_multiway else table.n_levels
        make_trip(&trip, table.data, n_levels, rows, sums.shape[0], start, end)
