"""Exact path-dependent Shapley values of one tree.

A feature that is *known* sends a row down its own branch, and one that is not sends it down every
branch by the training weight. If each is known with probability t, the row reaches a node with a
probability, its *reach*, that is a product of one factor for each feature on the path:

    t * follows + (1 - t) * cover

`follows` is 1 if the row passes all the path's tests of that feature, and otherwise 0. `cover` is
the product of those branches' shares of the weight. A feature's Shapley value is the integral, over
t from 0 to 1, of what knowing it adds to the mean prediction, which is the sum over the leaves of

    value * reach * lift,  where lift = (follows - cover) / factor.

That is a polynomial in t, so a few Gauss-Legendre *points* give the integral exactly. A leaf's lift
is the sum of the changes that the steps on its path make to it. So each step credits its feature
with its own change times the *mass* below it, the sum of value * reach, and one walk of the tree
does for all features. Factors are positive and never grow, so depth costs no precision.

Several rows (*lanes*) take the walk together, and share its divisions.
"""

from libc.math cimport isnan
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memset

from ..runtime.columns cimport Column, Columns, value_at
from ..runtime.records cimport LEAF, NO_BRANCH, LevelRecord, NodeRecord, find_level, unseen_branch

import numpy as np

cdef enum:
    LANES = 64
    ROOM_CELLS = 1 << 21  # a walk takes fewer lanes rather than more masses than this


cdef struct Descent:  # from a split to one of its children, in the order of a depth-first walk
    double share  # of the split's weight
    double cover  # of the split's feature, with this step
    int32_t split
    int32_t node  # the split itself, if the step is for the rows that stop there
    int32_t depth  # 1 for a step from the root
    int32_t earlier  # the depth of the path's previous step on the same feature, or 0
    uint16_t branch
    uint8_t is_last  # on its path


cdef struct Frame:  # what a walk holds at one depth
    const Descent* step
    double cover
    double* reach  # points by lanes
    double* mass  # columns of the values, by points, by lanes
    uint8_t* has_mass  # for each column: most nodes lack most classes, and skip them
    double follows[LANES]
    uint16_t branches[LANES]  # that the rows take from the step's node


cdef struct Walk:
    Frame* frames
    const double* points
    const double* weights
    Py_ssize_t n_points
    const Column* columns
    Py_ssize_t first_row
    Py_ssize_t n_lanes
    double* sums  # of the first row
    double* credit  # room for points by lanes


cdef class Explainer:
    """A checked tree laid out for the walk. It never changes, so threads may share it.

    `shares` has a row for each node: its share of its parent's weight, and the share of its own
    that stops there, as some may at a split that stops unseen levels.
    """

    cdef const NodeRecord[::1] nodes
    cdef const LevelRecord[::1] levels
    cdef const double[:, ::1] values, shares
    cdef Py_ssize_t[::1] level_starts
    cdef Descent* steps
    cdef Py_ssize_t n_steps, n_features, width, depth
    cdef readonly Py_ssize_t most_features  # that one path tests
    cdef object memory

    def __cinit__(
        self, nodes, levels, const double[:, ::1] values not None,
        const double[:, ::1] shares not None, Py_ssize_t n_features
    ):
        if values.shape[0] != len(nodes) or (shares.shape[0], shares.shape[1]) != (len(nodes), 2):
            raise ValueError("The values and the shares need a row for each node.")
        self.nodes, self.levels, self.values, self.shares = nodes, levels, values, shares
        self.n_features, self.width = n_features, values.shape[1]
        if len(levels):
            self.level_starts = np.searchsorted(levels["node"], np.arange(len(nodes) + 1))
        cdef Py_ssize_t most_steps = len(nodes) + np.count_nonzero(nodes["stops_unseen"])
        cdef uint8_t[::1] room = np.empty(most_steps * sizeof(Descent), np.uint8)
        cdef int32_t[:, ::1] links = np.zeros((3, len(nodes)), np.int32)
        cdef int32_t[::1] latest = np.zeros(self.n_features, np.int32)
        self.steps, self.memory = <Descent*>&room[0], room
        with nogil:
            self.lay_out(&links[0, 0], &links[1, 0], &links[2, 0], &latest[0])

    cdef void lay_out(
        self, int32_t* next_child, int32_t* sibling, int32_t* path, int32_t* latest
    ) noexcept nogil:
        """Lists the steps. The arguments are zeroed room.

        `path` holds the place of the step at each depth, and `latest` each feature's last depth.
        """
        cdef Py_ssize_t node, split = 0, child, depth = 0, n_tested = 0, feature
        cdef uint16_t branch = 0
        cdef Descent* step
        for node in range(self.nodes.shape[0] - 1, 0, -1):
            sibling[node] = next_child[self.nodes[node].parent]
            next_child[self.nodes[node].parent] = node
        while depth or next_child[0]:
            child = next_child[split]
            if not child:  # back up
                step = &self.steps[path[depth]]
                split, branch, depth = step.split, step.branch + 1, depth - 1
                latest[self.nodes[split].feature] = step.earlier
                n_tested -= not step.earlier
                continue
            feature = self.nodes[split].feature
            if self.nodes[split].stops_unseen and branch == 0:
                self.add_step(split, split, NO_BRANCH, depth + 1, latest[feature], path)
            path[depth + 1] = self.n_steps
            self.add_step(split, child, branch, depth + 1, latest[feature], path)
            n_tested += not latest[feature]
            next_child[split] = sibling[child]
            split, branch, depth = child, 0, depth + 1
            latest[feature] = depth
            self.depth = max(self.depth, depth)
            self.most_features = max(self.most_features, n_tested)

    cdef void add_step(
        self, int32_t split, int32_t node, uint16_t branch, int32_t depth, int32_t earlier,
        const int32_t* path
    ) noexcept nogil:
        cdef double share = self.shares[node, 1] if node == split else self.shares[node, 0]
        self.steps[self.n_steps] = Descent(
            share=share, cover=share * (self.steps[path[earlier]].cover if earlier else 1),
            split=split, node=node, depth=depth, earlier=earlier, branch=branch,
            is_last=node == split or self.nodes[node].feature == LEAF,
        )
        self.n_steps += 1

    def add(
        self, data, const double[::1] points, const double[::1] weights, double[:, :, ::1] sums,
        Py_ssize_t start, Py_ssize_t end
    ):
        """Adds some points' terms of the integral to `sums`, for the rows from `start` to `end`.

        The table is dense, and `sums` has the shape (rows, features, columns of the values).
        """
        cdef Columns table = Columns(data)
        shape = table.n_rows, self.n_features, self.width
        if table.n_features != self.n_features or sums.base.shape != shape:
            raise ValueError("The table, the sums and the tree differ in shape.")
        cdef Py_ssize_t depth, n_frames = self.depth + 1, n_points = points.shape[0]
        cdef Py_ssize_t cells_per_lane = n_frames * (1 + self.width) * n_points
        cdef Py_ssize_t n_lanes = max(min(ROOM_CELLS // cells_per_lane, LANES, end - start), 1)
        cdef uint8_t[::1] frames = np.empty(n_frames * sizeof(Frame), np.uint8)
        cdef uint8_t[:, ::1] has_mass = np.empty((n_frames, self.width), np.uint8)
        cdef double[:, :, ::1] room = np.empty((n_frames, 1 + self.width, n_points * n_lanes))
        cdef double[::1] credit = np.empty(n_points * n_lanes)
        cdef Walk walk = Walk(
            frames=<Frame*>&frames[0], points=&points[0], weights=&weights[0], n_points=n_points,
            columns=table.columns, first_row=start, n_lanes=n_lanes, sums=NULL, credit=&credit[0],
        )
        with nogil:
            for depth in range(n_frames):
                walk.frames[depth].reach = &room[depth, 0, 0]
                walk.frames[depth].mass = &room[depth, 1, 0]
                walk.frames[depth].has_mass = &has_mass[depth, 0]
            while walk.first_row < end:
                walk.n_lanes = min(n_lanes, end - walk.first_row)
                walk.sums = &sums[walk.first_row, 0, 0]
                self.take_walk(&walk)
                walk.first_row += n_lanes

    cdef void take_walk(self, const Walk* walk) noexcept nogil:
        cdef Frame* root = walk.frames
        cdef const Descent* step
        cdef Py_ssize_t place, depth = 0
        root.cover = 1
        for place in range(walk.n_lanes):
            root.follows[place] = 1
        for place in range(walk.n_points * walk.n_lanes):
            root.reach[place] = 1
        self.open_split(walk, root, 0)
        for place in range(self.n_steps):
            step = &self.steps[place]
            while depth >= step.depth:
                self.ascend(walk, &walk.frames[depth])
                depth -= 1
            depth += 1
            descend(walk, &walk.frames[depth], step)
            if not step.is_last:
                self.open_split(walk, &walk.frames[depth], step.node)
        while depth:
            self.ascend(walk, &walk.frames[depth])
            depth -= 1

    cdef void open_split(self, const Walk* walk, Frame* frame, Py_ssize_t node) noexcept nogil:
        """Finds each row's branch, and starts with no mass."""
        cdef NodeRecord split = self.nodes[node]
        cdef const LevelRecord* level
        cdef Py_ssize_t lane, first, end
        cdef double x
        memset(frame.has_mass, 0, self.width)
        if split.feature == LEAF:
            return
        cdef Column column = walk.columns[split.feature]
        for lane in range(walk.n_lanes):
            x = value_at(&column, walk.first_row + lane)
            if isnan(x):
                frame.branches[lane] = split.missing_branch
            elif isnan(split.threshold):
                first, end = self.level_starts[node], self.level_starts[node + 1]
                level = find_level(&self.levels[first], end - first, x)
                frame.branches[lane] = level.branch if level else unseen_branch(&split)
            else:
                frame.branches[lane] = x > split.threshold

    cdef void ascend(self, const Walk* walk, const Frame* frame) noexcept nogil:
        """Credits a step's feature for the mass below the step, and hands that mass up."""
        cdef const Descent* step = frame.step
        cdef Frame* parent = <Frame*>frame - 1
        cdef Py_ssize_t n_lanes = walk.n_lanes, n_cells = walk.n_points * n_lanes
        cdef Py_ssize_t column, lane, row_stride = self.n_features * self.width
        cdef double* sums = walk.sums + self.nodes[step.split].feature * self.width
        cdef const double* mass = frame.reach
        cdef double scale
        cdef double totals[LANES]
        cdef bint has_credit = False
        for column in range(self.width):
            # At a path's end every column's mass is a multiple of the reach.
            scale = self.values[step.node, column] if step.is_last else frame.has_mass[column]
            if scale == 0:
                continue
            if not step.is_last:
                mass = frame.mass + column * n_cells
            if not has_credit:
                find_credit(walk, frame)
            if not (has_credit and step.is_last):
                integrate(walk, mass, totals)
            has_credit = True
            for lane in range(n_lanes):
                sums[lane * row_stride + column] += scale * totals[lane]
            hand_up(parent.mass + column * n_cells, parent.has_mass[column], mass, scale, n_cells)
            parent.has_mass[column] = True


cdef void descend(const Walk* walk, Frame* frame, const Descent* step) noexcept nogil:
    """Takes a step: its feature's new factor replaces the old one in the reach.

    A row has *strayed* at an earlier test of the feature, *turns* off at this one, or follows.
    Each case is a 0 or a 1 to multiply by, so that the loop over the lanes has no branch.
    """
    cdef const Frame* parent = frame - 1
    cdef const Frame* earlier = &walk.frames[step.earlier]
    cdef Py_ssize_t point, lane, n_lanes = walk.n_lanes
    cdef double t, old_factor, if_turns, if_follows
    cdef double strayed[LANES]  # times its ratio, which is the same at every point
    cdef double turns[LANES]
    cdef double follows[LANES]
    cdef const double* above = parent.reach
    cdef double* reach = frame.reach
    frame.step, frame.cover = step, step.cover
    for lane in range(n_lanes):
        follows[lane] = earlier.follows[lane] * <int>(parent.branches[lane] == step.branch)
        turns[lane] = earlier.follows[lane] - follows[lane]
        strayed[lane] = (1 - earlier.follows[lane]) * step.share
    for lane in range(n_lanes):
        frame.follows[lane] = follows[lane]
    for point in range(walk.n_points):
        t = walk.points[point]
        old_factor = t + (1 - t) * earlier.cover
        if_turns = (1 - t) * step.cover / old_factor
        if_follows = (t + (1 - t) * step.cover) / old_factor
        for lane in range(n_lanes):
            reach[lane] = above[lane] * (
                strayed[lane] + turns[lane] * if_turns + follows[lane] * if_follows
            )
        above += n_lanes
        reach += n_lanes


cdef void find_credit(const Walk* walk, const Frame* frame) noexcept nogil:
    """The change that a step makes to the lift, times each point's weight.

    The lift of a row that does not follow is -1 / (1 - t) whatever the cover, so once a row has
    strayed nothing changes.
    """
    cdef const Frame* earlier = &walk.frames[frame.step.earlier]
    cdef Py_ssize_t point, lane
    cdef double t, weight, old_lift, if_turns, if_follows
    cdef double* credit = walk.credit
    for point in range(walk.n_points):
        t, weight = walk.points[point], walk.weights[point]
        old_lift = (1 - earlier.cover) / (t + (1 - t) * earlier.cover)
        if_turns = weight * (-1 / (1 - t) - old_lift)
        if_follows = weight * ((1 - frame.cover) / (t + (1 - t) * frame.cover) - old_lift)
        for lane in range(walk.n_lanes):
            credit[lane] = (
                (earlier.follows[lane] - frame.follows[lane]) * if_turns
                + frame.follows[lane] * if_follows
            )
        credit += walk.n_lanes


cdef inline void integrate(const Walk* walk, const double* mass, double* totals) noexcept nogil:
    """Each lane's sum, over the points, of mass times credit."""
    cdef Py_ssize_t lane
    cdef const double* credit = walk.credit
    for lane in range(walk.n_lanes):
        totals[lane] = 0
    for _ in range(walk.n_points):
        for lane in range(walk.n_lanes):
            totals[lane] += mass[lane] * credit[lane]
        mass += walk.n_lanes
        credit += walk.n_lanes


cdef inline void hand_up(
    double* above, bint has_mass, const double* mass, double scale, Py_ssize_t n_cells
) noexcept nogil:
    cdef Py_ssize_t cell
    if has_mass:
        for cell in range(n_cells):
            above[cell] += scale * mass[cell]
    else:
        for cell in range(n_cells):
            above[cell] = scale * mass[cell]
