# Growth from sums that add up across the parts of a table: one class to tally a part's rows of a
# node, and one to search the node from all parts' tallies.
#
# A *cell* is a row of doubles: its lowest and highest value, a side's sums (`criteria/sides.pxi`)
# with a slot for every class, and each real output's squared deviations.
#
# From engine.pyx: search_by_rules
# From criteria/losses.pxi: SQUARED_ERROR, divergence, read_criterion, rescaled
# From criteria/sides.pxi: CHANNELS, ROWS, WEIGHT, add_sums, shape_of
# From criteria/chance.pxi: chance_among
# From criteria/summary.pxi: Summary, describe_rows, deviation_of, give_slots, sum_divergences,
#     summarize_classes, summarize_values, unit_for, weight_of
# From criteria/groups.pxi: sum_groups
# From search/cuts.pxi: Cut, clear_cut, floor_under
# From search/screening.pxi: Screen, can_screen
# From search/histograms.pxi: bin_width, drift_of, start_histogram
# From search/bin_bounds.pxi: Bins, HistogramView, bound_bins, set_bin_units
# From search/methods.pxi: choose_methods
# From growth/planning.pxi: Plan
# From growth/fragments.pxi: Fragment, detach_records
# From growth/recording.pxi: Growth, growth_of, write_record, write_split
# From growth/nodes.pxi: is_splittable, share_gained

import numpy as np

from libc.math cimport INFINITY, NAN, isfinite, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fasttree._kernels.runtime.columns cimport Columns, gather
from fasttree._kernels.runtime.records cimport LevelRecord
from fasttree._kernels.runtime.scratch cimport (
    take, take_doubles, take_floats, take_int32s, take_intps, take_zeroed, take_zeros
)
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp, note_work
from fasttree._kernels.table.prepared cimport PreparedTable
from fasttree._kernels.vectors.loops cimport BinSums

cdef enum:
    LOW, HIGH, SIDE  # where a cell's parts are

cdef enum:
    SLOTS_PER_EDGE = 8  # enough to part the quantiles of a normal column

cdef const double MOST_STRETCH = 2.0 ** 500  # whose square is still finite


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
    if store.labels:
        for i in range(store.n_outputs + 1):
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
    cdef intp n_edges = edges.shape[0], n_slots = min(SLOTS_PER_EDGE * n_edges, n_rows) + 1, i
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

    def __init__(
        self, targets, double[::1] weights, n_classes, criterion, const double[::1] centre,
        double scale
    ):
        cdef intp output
        self.start_without_table(targets, weights, n_classes, criterion)
        self.node.n_rows = self.problem.store.n_rows
        start_summary(&self.memory, &self.problem, &self.node, &self.summary)
        self.summary.scale = scale
        for output in range(centre.shape[0]):
            self.summary.centre[output] = centre[output]

    def cost(self):
        """Return the rows' cost about the centre; 0 where the cells' sums tell it."""
        cdef double total = 0
        cdef intp output
        if self.summary.values and self.summary.criterion.loss != SQUARED_ERROR:
            for output in range(self.summary.n_outputs):
                total += sum_divergences(&self.summary, output)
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
    """A node that is known by its sums alone. It is searched by cells, as `NodeRows` tallies them.

    `totals` is a `Totals` and `units` a `Units`, of `_distributed/tallies.py`. `table` only
    describes the features, and `additions` bounds the roundings in any sum.
    """

    cdef Node node
    cdef Summary summary
    cdef Histogram histogram
    cdef Growth growth
    cdef double* shifts  # of each real output's mean from its centre, in the cells' units
    cdef double stretch  # from those units to the summary's, in which deviations are about 1

    def __init__(
        self, PreparedTable table, request, bint has_weights, totals, units, intp additions
    ):
        cdef RowStore* store = &self.problem.store
        cdef Summary* summary = &self.summary
        cdef const double[::1] whole = totals.cell
        self.work_alone()
        self.request, self.problem.table = request, table.table
        self.borrowed.append(table)
        # The row store is empty. Which of its columns exist still tells the kind of targets.
        if request.n_classes is None:
            store.n_outputs, store.values = len(units.centre), take_doubles(&self.memory, 0)
        else:
            store.n_outputs, store.labels = len(request.n_classes), take_int32s(&self.memory, 0)
            self.number_classes(request.n_classes)
        store.weights = take_doubles(&self.memory, 0) if has_weights else NULL
        store.n_rows = self.node.n_rows = <intp>whole[SIDE + ROWS]
        self.problem.criterion = read_criterion(request.rules.criterion)
        self.read_rules(request.rules, request.start.depth)
        self.read_leaf_limits(request.rules, totals.cell[SIDE + WEIGHT])
        choose_methods(&self.problem, request)
        self.take_census(request.paths)
        self.node.path, self.node.depth = request.start.path, request.start.depth
        self.node.parent, self.stretch = -1, 1
        self.growth = growth_of(&self.problem)
        self.growth.weight_unit = 1 / units.weight_scale

        start_summary(&self.memory, &self.problem, &self.node, summary)
        add_sums(summary.width, &whole[SIDE], summary.totals)
        if summary.labels:
            self.summarize_classes()
        else:
            self.summarize_values(totals, units)
        if summary.is_pure:
            return
        summary.bulk_cost = summary.cost
        summary.chance = chance_among(summary, whole[SIDE + WEIGHT] ** 2 / totals.squared_weights)
        self.histogram.centre = take_doubles(&self.memory, summary.n_outputs)
        start_histogram(&self.histogram, summary)
        self.histogram.n_rows = additions
        self.histogram.squares *= 2  # they were tallied about a point one deviation off, at most

    cdef int summarize_classes(self) except -1:
        cdef intp n_classes = self.problem.store.n_classes, label
        cdef int32_t* is_present = take_int32s(&self.memory, n_classes)
        for label in range(n_classes):
            is_present[label] = self.summary.totals[CHANNELS + label] > 0
        return give_slots(&self.memory, &self.summary, is_present, False)

    cdef int summarize_values(self, totals, units) except -1:
        cdef Summary* summary = &self.summary
        cdef const double[::1] whole = totals.cell, lowest = totals.lowest, centre = units.centre
        cdef intp n_outputs = summary.n_outputs, output
        cdef const double* squares = &whole[SIDE + summary.width]
        cdef double weight = whole[SIDE + WEIGHT], variance = 0, scale = units.scale, mean
        summary.is_pure = (totals.lowest == totals.highest)[:n_outputs].all()
        self.shifts = take_zeros(&self.memory, n_outputs)
        for output in range(n_outputs):
            if summary.is_pure:
                summary.centre[output] = lowest[output]
                continue
            self.shifts[output] = whole[SIDE + CHANNELS + output] / weight
            summary.centre[output] = centre[output] + self.shifts[output] / scale
            variance = max(variance, squares[output] / weight - self.shifts[output] ** 2)
        if summary.is_pure:
            return 0
        self.stretch = min(unit_for(sqrt(variance)), MOST_STRETCH)
        summary.scale = scale * self.stretch
        summary.totals = self.about_the_mean(&whole[0])
        summary.squares_by_output = summary.totals + summary.width
        for output in range(n_outputs):
            summary.squares += summary.squares_by_output[output]
        summary.cost = summary.squares
        if summary.criterion.loss == SQUARED_ERROR:
            return 0
        # The cost was taken about the centre, which adds the mean's divergence for each row.
        summary.cost = totals.cost
        for output in range(n_outputs):
            mean = summary.centre[output]
            if centre[output] > 0 or not summary.criterion.needs_positive_sides:
                summary.cost -= weight * divergence(
                    summary.criterion.loss, mean * scale, (mean - centre[output]) * scale,
                    centre[output] * scale,
                )
        summary.cost = rescaled(&summary.criterion, summary.cost, self.stretch)
        return 0

    cdef double* about_the_mean(self, const double* cell) except NULL:
        """A cell's side and squares, for real outputs, in the summary's units."""
        cdef intp width = self.summary.width, n_outputs = self.summary.n_outputs, output, i
        cdef double* sums = take_doubles(&self.memory, width + n_outputs)
        cdef double shift, deviation, excess
        memcpy(sums, cell + SIDE, (width + n_outputs) * sizeof(double))
        for output in range(n_outputs):
            shift, deviation = self.shifts[output], sums[CHANNELS + output]
            sums[CHANNELS + output] = excess = deviation - shift * sums[WEIGHT]
            sums[width + output] -= shift * (deviation + excess)
            sums[width + output] = max(sums[width + output], 0.0) * self.stretch
        for i in range(CHANNELS, width + n_outputs):
            sums[i] *= self.stretch
        return sums

    cdef int write_side(self, const double* cell, double* sums) except -1:
        """Writes a cell's sums as the scanner takes them."""
        cdef Scratch mark = self.memory.scratch
        cdef intp slot
        if self.summary.values:
            memcpy(sums, self.about_the_mean(cell), self.summary.width * sizeof(double))
            self.memory.scratch = mark
            return 0
        sums[ROWS], sums[WEIGHT] = cell[SIDE + ROWS], cell[SIDE + WEIGHT]
        for slot in range(CHANNELS, self.summary.width):
            sums[slot] = cell[SIDE + CHANNELS + self.summary.class_of_slot[slot]]
        return 0

    cdef CellSums read_cells(self, const double[:, ::1] cells, bint may_hide_cuts) except *:
        cdef intp n_present = cells.shape[0] - 1, width = self.summary.width, i
        cdef intp n_items = n_present + (cells[n_present, SIDE + ROWS] > 0)
        cdef double* low = take_doubles(&self.memory, n_items)
        cdef double* high = take_doubles(&self.memory, n_items)
        cdef double* sums = take_doubles(&self.memory, n_items * width)
        for i in range(n_items):
            low[i], high[i] = cells[i, LOW], cells[i, HIGH]
            self.write_side(&cells[i, 0], sums + i * width)
        return CellSums(
            n_items=n_items, n_present=n_present, low=low, high=high, sums=sums,
            may_hide_cuts=may_hide_cuts, was_drawn=False,
        )

    @property
    def is_pure(self):
        return self.summary.is_pure

    def search(self, dict features):
        """Find the best cut between cells. For some features, give their cells and a flag.

        Every cell has rows, except perhaps the last, which is that of the missing values. The flag
        says whether any cell may hold a cut. Returns the bytes of the node's record, value and
        levels; the gain under which no cut can tie with its split; and the features drawn.
        """
        cdef Worker* worker = &self.memory
        cdef Scratch mark = worker.scratch
        cdef intp n_features = self.problem.table.n_features, feature
        cdef CellSums* cells = <CellSums*>take_zeroed(worker, n_features, sizeof(CellSums))
        cdef int32_t* order = take_int32s(worker, n_features)
        cdef Cut cut
        for feature, (own, may_hide_cuts) in features.items():
            cells[feature] = self.read_cells(own, may_hide_cuts)
        for feature in range(n_features):
            order[feature] = feature
        self.problem.cell_sums, cut.gave_up = cells, False
        cut.levels = <LevelRecord*>take(worker, self.problem.table.max_levels, sizeof(LevelRecord))
        clear_cut(&cut)
        if is_splittable(&self.summary):
            with nogil:
                search_by_rules(worker, &self.summary, SUMS, order, n_features, &cut)

        cdef Fragment written = Fragment(0, ())
        write_record(&self.growth, &written.records, &self.summary)
        if cut.feature >= 0:
            write_split(&self.problem, &written.records, 0, &cut, share_gained(&self.summary, &cut))
        drawn = [feature for feature in features if cells[feature].was_drawn]
        worker.scratch = mark
        return *detach_records(&written.records), floor_under(&self.summary, &cut), drawn

    def bound(self, const double[:, ::1] cells):
        """Bound the gain within each of a feature's cells and at its ends; -inf if it has no cut.

        They are at most 510, in order, and then one for the missing values.
        """
        cdef Summary* summary = &self.summary
        cdef Worker* worker = &self.memory
        cdef Scratch mark = worker.scratch
        cdef intp n = cells.shape[0] - 1, width = bin_width(&self.problem.store), cell
        cdef double* sums = take_doubles(worker, (n + 1) * width)
        cdef const double* side
        cdef double* lone_value = take_doubles(worker, n + 1)
        for cell in range(n + 1):
            side = &cells[cell, SIDE]
            if summary.values:
                side = self.about_the_mean(&cells[cell, 0])
            write_bin(summary, side, sums + cell * width)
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
        if can_screen(summary):
            for cell in range(n):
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
    if summary.values:
        for i in range(summary.n_outputs):
            (<BinSums*>sums)[i] = BinSums(
                rows=side[ROWS], weight=side[WEIGHT], deviation=side[CHANNELS + i],
                squares=side[summary.width + i],
            )
