"""What a pass asks of each part about a large node, and the answers, which add up."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import Criterion, Targets
from fasttree._distributed.cells import Array, add_cells
from fasttree._distributed.parts import Part, Routes
from fasttree._kernels.engine import NodeRows
from fasttree._kernels.runtime.columns import Columns

_ROWS_PER_BLOCK = 4096  # that is summed by itself, unless the cells are too many for that
_ROWS_PER_CELL = 4
_NO_EDGES = np.empty(0)

# By feature: the first range's lowest value, and then edges that end each range and each gap.
Ranges = dict[int, Array]


class Units(NamedTuple):
    """In which a node's sums are taken, so that nothing overflows, vanishes or cancels."""

    centre: Array  # of each output: near its mean. Empty for classes
    scale: float  # of the deviations from it; like the next, a power of two
    weight_scale: float


class Query(NamedTuple):
    """What is wanted of one node."""

    units: Units
    wants_totals: bool
    edges: dict[int, Array]  # for some features, those of the cells to tally
    ranges: Ranges  # for others, those whose rows are wanted


class Totals(NamedTuple):
    """A node's rows as a whole. The extremes are each real output's, and then the weights'."""

    cell: Array
    lowest: Array
    highest: Array
    squared_weights: float
    cost: float  # about the centre, if the cell does not tell it

    @classmethod
    def merge(cls, parts: list[Self]) -> Self:
        cells, lowest, highest, squared_weights, costs = zip(*parts, strict=True)
        extremes = np.min(lowest, axis=0), np.max(highest, axis=0)
        return cls(add_cells(cells), *extremes, sum(squared_weights), sum(costs))


class OpenRows(NamedTuple):
    """Some rows' values of one feature, and their targets."""

    values: Array
    targets: Targets


class Answer(NamedTuple):
    """To a query, from the parts that have rows of its node."""

    totals: Totals | None
    cells: dict[int, Array]
    rows: dict[int, list[OpenRows]]
    additions: int  # the most that any sum has been through, which bounds its rounding


class NodeTally:
    """Sums some rows of a node by the cells of any feature."""

    def __init__(self, targets: Targets, criterion: Criterion, units: Units) -> None:
        values, n_classes, weights = targets
        self._weights = None if weights is None else weights * units.weight_scale
        self._targets = targets
        own, centre = np.array(values, order="C"), units.centre.copy()
        self._rows = NodeRows(own, self._weights, n_classes, criterion, centre, units.scale)
        self.additions = 0

    def cells(self, column: NDArray[np.floating], rows: NDArray[np.int32], edges: Array) -> Array:
        """The cells that these edges make, given where in a column the rows are."""
        block = min(max(_ROWS_PER_BLOCK, _ROWS_PER_CELL * len(edges)), len(rows))
        self.additions = max(self.additions, block + len(rows) // block)
        return self._rows.tally(Columns([column]), rows, edges.copy(), block)

    def totals(self) -> Totals:
        values, n_classes, weights = self._targets
        n_rows = self._targets.n_rows
        numbers = [
            *(values if n_classes is None else ()),
            np.ones(1) if weights is None else weights,
        ]
        with np.errstate(over="ignore"):  # in units that are then mended
            squares = n_rows if self._weights is None else np.square(self._weights).sum()
        return Totals(
            self.cells(np.zeros(1), np.zeros(n_rows, np.int32), _NO_EDGES)[0],
            np.array([each.min() for each in numbers]),
            np.array([each.max() for each in numbers]),
            float(squares),
            self._rows.cost(),
        )


def answer_queries(
    part: Part, routes: Routes, queries: dict[int, Query], criterion: Criterion
) -> dict[int, Answer]:
    """One part's answer to each query whose node has rows in it."""
    part = part.aligned()
    return {
        place: _answer(part, rows, queries[place], criterion)
        for place, rows in part.rows_by_node(routes)
        if place in queries
    }


def _answer(part: Part, rows: NDArray[np.intp], query: Query, criterion: Criterion) -> Answer:
    tally = NodeTally(part.targets.at(rows), criterion, query.units)
    totals = tally.totals() if query.wants_totals else None
    places = rows.astype(np.int32)
    cells = {key: tally.cells(part.columns[key], places, each) for key, each in query.edges.items()}
    found = {}
    for feature, edges in query.ranges.items():
        own = _in_ranges(part.columns[feature], rows, edges)
        found[feature] = [
            OpenRows(part.columns[feature][own].astype(np.float64), part.targets.at(own))
        ]
    return Answer(totals, cells, found, tally.additions)


def _in_ranges(column: NDArray[Any], rows: NDArray[np.intp], edges: Array) -> NDArray[np.intp]:
    values = column.take(rows).astype(np.float64, copy=False)
    near = np.flatnonzero((edges[0] <= values) & (values <= edges[-1]))
    within: NDArray[np.intp] = rows[near[edges[1:].searchsorted(values[near]) % 2 == 0]]
    return within


def narrowed_part(part: Part, routes: Routes, ranges: list[Ranges] | None) -> Part:
    """The rows of the wanted nodes or, given each node's ranges, only those in any of them."""
    is_kept = np.zeros(part.targets.n_rows, np.bool_)
    for place, rows in part.rows_by_node(routes):
        if ranges is None:
            is_kept[rows] = True
            continue
        for feature, edges in ranges[place].items():
            is_kept[_in_ranges(part.columns[feature], rows, edges)] = True
    return part.at(np.flatnonzero(is_kept))


def merge_answers(*parts: dict[int, Answer]) -> dict[int, Answer]:
    """The answers of several parts together."""
    places = sorted(set().union(*parts))
    return {place: _merge([part[place] for part in parts if place in part]) for place in places}


def _merge(answers: list[Answer]) -> Answer:
    first, totals = answers[0], [each.totals for each in answers if each.totals is not None]
    with np.errstate(invalid="ignore", over="ignore"):  # in units that are then mended
        return Answer(
            Totals.merge(totals) if totals else None,
            {key: add_cells([each.cells[key] for each in answers]) for key in first.cells},
            {key: [rows for each in answers for rows in each.rows[key]] for key in first.rows},
            max(each.additions for each in answers) + len(answers),
        )
