# Growth from sums that add up across the parts of a table: one class to tally a part's rows of a
# node, and one to search the node from all parts' tallies.
#
# A *cell* is a row of doubles: its lowest and highest value, a side's sums (`criteria/sides.pxi`)
# with a slot for every class, and each real output's squared deviations.

import numpy as np

from libc.math cimport INFINITY, NAN, isfinite
from libc.stdint cimport int32_t
from libc.string cimport memset

from fasttree._kernels.runtime.columns cimport Columns, gather
from fasttree._kernels.runtime.records cimport LevelRecord, NodeRecord
from fasttree._kernels.runtime.scratch cimport (
    take, take_doubles, take_floats, take_int32s, take_intps, take_zeroed, take_zeros
)
from fasttree._kernels.runtime.worker cimport Scratch, Team, Worker, intp, note_work
from fasttree._kernels.table.prepared cimport PreparedTable
from fasttree._kernels.vectors.loops cimport BinSums

cdef enum:
    LOW, HIGH, SIDE  # where a cell's parts are

cdef enum:
    SLOTS_AN_EDGE = 8  # enough to part the quantiles of a normal column


cdef int start_summary(
    Worker* worker, const Problem* problem, const Node* node, Summary* summary
) except -1 nogil:
    """Like `summarize` without a look at the rows: every class has a slot, and all sums are 0."""
    cdef const RowStore* store = &problem.store
    cdef intp i
    memset(summary, 0, sizeof(Summary))
    describe_rows(problem, node, summary)
    summary.totals = take_zeros(worker, summary.width)
    summary.centre = take_zeros(worker, store.n_outputs)
    summary.residual = take_zeros(worker, store.n_outputs)
    summary.slot_of_class = take_int32s(worker, store.n_classes)
    summary.class_of_slot = take_int32s(worker, summary.width)
    summary.first_slot = take_intps(worker, store.n_outputs + 1)
    for i in range(store.n_classes):
        summary.slot_of_class[i], summary.class_of_slot[CHANNELS + i] = CHANNELS + i, i
    for i in range(store.n_outputs + 1 if store.labels else 0):
        summary.first_slot[i] = CHANNELS + store.first_class[i]
    summary.shape = shape_of(summary)
    return 0


cdef struct Guide:
    # Shortens the search among some edges. Their range is cut into even slots, and since a higher
    # value never has a lower slot, only the edges in a value's own are compared with it.
    double* edges  # followed by `most_in_slot` infinities
    int32_t* before  # for each slot, the edges in earlier ones
    double low, scale, last_slot
    intp n_edges, most_in_slot


cdef inline intp slot_of(const Guide* guide, double value) noexcept nogil:
    cdef double place = (value - guide.low) * guide.scale
    place = place if place > 0 else 0
    return <intp>(place if place < guide.last_slot else guide.last_slot)


cdef int start_guide(Worker* worker, const double[::1] edges, intp n_rows, Guide* guide) except -1:
    cdef intp n_edges = edges.shape[0], n_slots = min(SLOTS_AN_EDGE * n_edges, n_rows) + 1, i
    cdef double scale = n_slots / (edges[n_edges - 1] - edges[0]) if n_edges else 0
    guide[0] = Guide(
        edges=take_doubles(worker, 2 * n_edges),
        before=<int32_t*>take_zeroed(worker, n_slots + 1, sizeof(int32_t)),
        low=edges[0] if n_edges else 0, scale=scale if isfinite(scale) else 0,
        last_slot=n_slots - 1, n_edges=n_edges, most_in_slot=0,
    )
    for i in range(n_edges):
        guide.edges[i], guide.edges[n_edges + i] = edges[i], INFINITY
        guide.before[slot_of(guide, edges[i]) + 1] += 1
    for i in range(n_slots):
        guide.most_in_slot = max(guide.most_in_slot, guide.before[i + 1])
        guide.before[i + 1] += guide.before[i]
    return 0


cdef void locate(Guide guide, const double* values, intp n, int32_t* cells) noexcept nogil:
    """Counts the edges below each value. A missing one gets the cell after all others."""
    cdef intp size = guide.most_in_slot + 1, half, i
    for i in range(n):
        cells[i] = <int32_t>slot_of(&guide, values[i])
    for i in range(n):
        cells[i] = guide.before[cells[i]]
    while size > 1:  # each step of a bisection waits for the last, so the values take turns
        half = size // 2
        for i in range(n):
            cells[i] += half & -<intp>(guide.edges[cells[i] + half - 1] < values[i])
        size -= half
    for i in range(n):
        cells[i] = cells[i] if values[i] == values[i] else <int32_t>guide.n_edges + 1


cdef void note_extremes(
    const double* values, const int32_t* own, intp n, double* cells, intp cell_width
) noexcept nogil:
    cdef double* cell
    cdef intp i
    for i in range(n):
        cell = cells + own[i] * cell_width
        cell[LOW], cell[HIGH] = min(cell[LOW], values[i]), max(cell[HIGH], values[i])


cdef class NodeRows(Plan):
    """Some rows of a node, whose deviations are `(value - centre) * scale`. It takes them over."""

    cdef Node node
    cdef Summary summary
    cdef Team team

    def __init__(
        self, int32_t[:, ::1] labels, double[:, ::1] values, double[::1] weights, n_classes,
        criterion, const double[::1] centre, double scale
    ):
        cdef intp output
        self.team = Team()
        self.team.enlist(&self.memory)
        self.borrowed = [labels, values, weights]
        self.problem.store.n_rows = self.node.n_rows = (
            values.shape[1] if labels is None else labels.shape[1]
        )
        self.read_targets(labels, values, weights, n_classes)
        self.read_criterion(criterion)
        start_summary(&self.memory, &self.problem, &self.node, &self.summary)
        self.summary.scale = scale
        for output in range(self.summary.n_outputs if labels is None else 0):
            self.summary.centre[output] = centre[output]

    def deviance(self):
        """Return the rows' Poisson cost about the centre."""
        cdef double total = 0
        cdef intp output
        for output in range(self.summary.n_outputs):
            total += sum_deviance(&self.summary, output)
        return total

    def tally(
        self, Columns column, const int32_t[::1] places, const double[::1] edges, intp block
    ):
        """Return the cells of a column, given each row's place in it.

        Cell i has the values above edge i - 1 and up to edge i, and the last has the missing ones.
        Each `block` of rows is summed by itself first, which keeps the rounding small.
        """
        cdef Summary rows = self.summary
        cdef intp n_cells = edges.shape[0] + 2, n_squares = rows.n_outputs if rows.values else 0
        result = np.zeros((n_cells, SIDE + rows.width + n_squares))
        result[:, LOW], result[:, HIGH] = INFINITY, -INFINITY
        cdef double[:, ::1] cells = result
        cdef Scratch mark = self.memory.scratch
        cdef int32_t* own = take_int32s(&self.memory, block)
        cdef double* sides = take_doubles(&self.memory, n_cells * rows.width)
        cdef double* squares = take_doubles(&self.memory, n_cells * n_squares)
        cdef double* values = take_doubles(&self.memory, block)
        cdef intp start = 0, cell
        cdef Guide guide
        start_guide(&self.memory, edges, rows.n_rows, &guide)
        with nogil:
            while start < self.summary.n_rows:
                rows.n_rows = min(block, self.summary.n_rows - start)
                gather(column.columns[0], &places[start], rows.n_rows, values)
                locate(guide, values, rows.n_rows, own)
                note_extremes(values, own, rows.n_rows, &cells[0, 0], cells.shape[1])
                sum_groups(&rows, own, 1, n_cells, sides)
                sum_squares_by_cell(rows, own, n_cells, n_squares, squares)
                for cell in range(n_cells):
                    add_sums(rows.width, sides + cell * rows.width, &cells[cell, SIDE])
                    add_sums(n_squares, squares + cell * n_squares, &cells[cell, SIDE] + rows.width)
                start += rows.n_rows
                rows.labels += rows.n_rows if rows.labels else 0
                rows.values += rows.n_rows if rows.values else 0
                rows.weights += rows.n_rows if rows.weights else 0
                note_work(&self.memory, rows.n_rows)
        self.memory.scratch = mark
        return result


cdef inline void sum_squares_by_cell(
    Summary rows, const int32_t* cells, intp n_cells, intp n_outputs, double* squares
) noexcept nogil:
    cdef intp output, row
    memset(squares, 0, n_cells * n_outputs * sizeof(double))
    for output in range(n_outputs):
        for row in range(rows.n_rows):
            squares[cells[row] * n_outputs + output] += (
                weight_of(&rows, row) * deviation_of(&rows, output, row) ** 2
            )


cdef class SummedNode(Plan):
    """A node that is known by its sums alone. They are about its mean, and every class has weight.

    It is filled like any plan, from one made-up row, and then told of its true `totals`: a cell
    with all its rows. `additions` bounds the roundings in any sum.
    """

    cdef Node node
    cdef Summary summary
    cdef Histogram histogram
    cdef Team team

    def __init__(
        self, PreparedTable table, int32_t[::1] rows, int32_t[:, ::1] labels,
        double[:, ::1] values, double[::1] weights, request, Team team, double[::1] totals,
        double deviance, double effective_rows, intp additions
    ):
        cdef Summary* summary = &self.summary
        cdef intp i
        self.team = team
        team.enlist(&self.memory)
        self.fill(table, rows, labels, values, weights, request, team)
        self.problem.store.n_rows = self.node.n_rows = <intp>totals[SIDE + ROWS]
        self.read_leaf_limits(request.rules, totals.base[SIDE + WEIGHT])
        self.node.path, self.node.depth = request.start.path, request.start.depth
        start_summary(&self.memory, &self.problem, &self.node, summary)
        add_sums(summary.width, &totals[SIDE], summary.totals)
        if labels is None:
            summary.squares_by_output = &totals[SIDE + summary.width]
            self.borrowed.append(totals)
            for i in range(summary.n_outputs):
                summary.centre[i] = values[i, 0]
                summary.squares += summary.squares_by_output[i]
            summary.cost = deviance if summary.criterion.is_deviance else summary.squares
        else:
            summary.base = summary.cost = -score(summary, summary.totals, ANY_SHAPE)
        summary.bulk_cost, summary.chance = summary.cost, chance_among(summary, effective_rows)
        self.histogram.centre = take_doubles(&self.memory, summary.n_outputs)
        start_histogram(&self.histogram, summary)
        self.histogram.n_rows = additions
        self.histogram.squares *= 2  # they were tallied about a point one deviation off, at most

    @property
    def cost(self):
        return self.summary.cost

    def search(self, dict features):
        """Find the best cut between cells. For some features, give their (low, high, sums, bool).

        Only cells with rows are listed, and the sums may have one more, for missing values. The
        flag says whether any cell may hold a cut. Returns the bytes of a node's record and its
        levels, the gain under which no cut can tie with it, and the features that were drawn.
        """
        cdef Worker* worker = &self.memory
        cdef Scratch mark = worker.scratch
        cdef intp n_features = self.problem.table.n_features, feature
        cdef CellSums* cells = <CellSums*>take_zeroed(worker, n_features, sizeof(CellSums))
        cdef int32_t* order = take_int32s(worker, n_features)
        cdef const double[::1] low, high
        cdef const double[:, ::1] sums
        cdef Cut cut
        for feature, (low, high, sums, may_hide_cuts) in features.items():
            if low.shape[0]:
                cells[feature] = CellSums(
                    n_items=sums.shape[0], n_present=low.shape[0], low=&low[0], high=&high[0],
                    sums=&sums[0, 0], may_hide_cuts=may_hide_cuts, was_drawn=False,
                )
        for feature in range(n_features):
            order[feature] = feature
        self.problem.cell_sums, cut.gave_up = cells, False
        cut.levels = <LevelRecord*>take(worker, self.problem.table.max_levels, sizeof(LevelRecord))
        clear_cut(&cut)
        if is_splittable(&self.summary):
            with nogil:
                search_by_rules(worker, &self.summary, SUMS, order, n_features, &cut)

        cdef Fragment written = Fragment(0, ())
        make_leaf(<NodeRecord*>extend(&written.records.nodes, 1, sizeof(NodeRecord)))
        if cut.feature >= 0:
            write_split(&self.problem, &written.records, 0, &cut, share_gained(&self.summary, &cut))
        drawn = [feature for feature in features if cells[feature].was_drawn]
        worker.scratch = mark
        node, _, levels = detach_records(&written.records)
        return node, levels, floor_under(&self.summary, &cut), drawn

    def bound(self, const double[:, ::1] cells):
        """Bound the gain within each of a feature's cells and at its ends; -inf if it has no cut.

        They are at most 510, in order, and then one for the missing values.
        """
        cdef Summary* summary = &self.summary
        cdef Worker* worker = &self.memory
        cdef Scratch mark = worker.scratch
        cdef intp n = cells.shape[0] - 1, width = bin_width(&self.problem.store), cell
        cdef double* sums = take_doubles(worker, (n + 1) * width)
        cdef double* lone_value = take_doubles(worker, n + 1)
        for cell in range(n + 1):
            write_bin(summary, &cells[cell, SIDE], sums + cell * width)
            lone_value[cell] = 0 if cells[cell, LOW] == cells[cell, HIGH] else NAN
        cdef Bins bins = Bins(
            n_bins=n, sums=sums, lone_value=lone_value, bounds=take_floats(worker, n)
        )
        cdef HistogramView view = HistogramView(
            summary=summary, histogram=&self.histogram, drift=drift_of(&self.histogram, summary)
        )
        cdef Screen screen
        bound_bins(&view, &bins)
        set_bin_units(&view, &screen)
        cdef double[::1] gains = np.full(n, INFINITY)
        for cell in range(n if can_screen(summary) else 0):
            gains[cell] = bins.bounds[cell] * screen.unit + screen.slack
            gains[cell] = gains[cell] if bins.bounds[cell] > 0 else -INFINITY
        worker.scratch = mark
        return gains.base


cdef void write_bin(const Summary* summary, const double* side, double* sums) noexcept nogil:
    """Lays a cell's sums out as a histogram has them."""
    cdef intp i, n_classes = summary.problem.store.n_classes
    for i in range(n_classes):
        sums[i] = side[CHANNELS + i]
    if summary.labels and summary.weights:
        sums[n_classes] = side[ROWS] * summary.n_outputs
    for i in range(summary.n_outputs if summary.values else 0):
        (<BinSums*>sums)[i] = BinSums(
            rows=side[ROWS], weight=side[WEIGHT], deviation=side[CHANNELS + i],
            squares=side[summary.width + i],
        )
