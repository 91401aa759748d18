"""Takes a large node from its first tally to its split, a round at a time.

The first round tallies every feature by bins. Each later one divides the cells that may still hide
the best cut: into finer cells if they have many rows, and otherwise into the rows themselves.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fasttree._core.records import LEAF, NO_SPLIT, Rules, Start, Targets
from fasttree._distributed.cells import CHANNELS, HIGH, LOW, ROWS, WEIGHT, Array, FeatureCells, Mask
from fasttree._distributed.parts import Layout, changed_table_error
from fasttree._distributed.search import Found, LargeNode, mended_units
from fasttree._distributed.tallies import Answer, NodeTally, OpenRows, Query, Ranges, Totals, Units
from fasttree._kernels.engine import sums_targets
from fasttree._kernels.fitted.weakest_link import gaining_enough
from fasttree._tree.growth import Arrays

_FEWEST_PIECES = 8
_MOST_PIECES = 128


class FitSetup(NamedTuple):
    """What every node of a fit shares. Limits on weight and gain are those of the whole tree."""

    layout: Layout
    rules: Rules
    root_weight: float

    def rules_for(self, weight: float) -> Rules:
        """The rules as a subtree of this weight states them."""
        return self.rules.for_part(self.root_weight / weight)

    @property
    def cell_bytes(self) -> int:
        n_classes, n_outputs = self.layout.n_classes, self.layout.n_outputs
        sums_per_output = 3 if sums_targets(self.rules.criterion) else 2
        return 8 * (CHANNELS + (sum(n_classes) if n_classes else sums_per_output * n_outputs))


@dataclass(frozen=True)
class NodeSearch:
    """A node whose split is not known yet."""

    start: Start
    n_rows: int
    units: Units
    may_split: bool
    totals: Totals | None = None
    features: dict[int, FeatureCells] = field(default_factory=dict)  # those that may still win
    chosen: dict[int, Mask] = field(default_factory=dict)  # the cells that this round divides
    additions: int = 0

    @property
    def open_ranges(self) -> Ranges:
        """Where the best cut may still hide. Later rounds need no other rows."""
        open_cells = {key: cells.present[cells.is_open] for key, cells in self.features.items()}
        return {key: _ranges(cells) for key, cells in open_cells.items() if len(cells)}

    @property
    def n_open_rows(self) -> int:
        """At most so many rows are in those ranges."""
        counts = (cells.present[cells.is_open, ROWS].sum() for cells in self.features.values())
        return min(int(sum(counts)), self.n_rows)


class Child(NamedTuple):
    n_rows: int
    units: Units


class Decision(NamedTuple):
    """A node as a tree of its own, but for its children, of which only a little is known."""

    records: Arrays
    children: list[Child]


def first_query(search: NodeSearch, bins: dict[int, Array], setup: FitSetup) -> tuple[Query, int]:
    """A node's first query, and the bytes of its answer."""
    edges = bins if search.may_split else {}
    n_cells = sum(len(each) + 2 for each in edges.values()) + 1
    return Query(search.units, True, edges, {}), n_cells * setup.cell_bytes


def next_query(
    search: NodeSearch, allowance: int, budget: int, setup: FitSetup
) -> tuple[NodeSearch, Query, int]:
    """Choose the cells to divide, the most promising first, and say how.

    The answer should take no more than `allowance` bytes, and must not take more than `budget`.
    """
    features = {key: cells for key, cells in search.features.items() if cells.is_open.any()}
    chosen = {key: cells.is_open for key, cells in features.items()}
    n_rows = sum(int(cells.present[chosen[key], ROWS].sum()) for key, cells in features.items())
    bounds = np.concatenate([cells.bounds[cells.is_open] for cells in features.values()])
    room = max(allowance // setup.cell_bytes, _FEWEST_PIECES * len(bounds))
    room = min(room, max(budget // setup.cell_bytes, _FEWEST_PIECES))
    if n_rows <= room:
        query = Query(search.units, False, {}, search.open_ranges)
        return replace(search, chosen=chosen), query, n_rows * setup.cell_bytes
    if len(bounds) > room // _FEWEST_PIECES:
        is_taken = np.zeros(len(bounds), np.bool_)
        is_taken[bounds.argsort(kind="stable")[-(room // _FEWEST_PIECES) :]] = True
        ends = np.cumsum([np.count_nonzero(mask) for mask in chosen.values()])
        for mask, own in zip(chosen.values(), np.split(is_taken, ends[:-1]), strict=True):
            mask[mask] = own
        chosen = {key: mask for key, mask in chosen.items() if mask.any()}
    n_pieces = min(room // sum(map(np.count_nonzero, chosen.values())), _MOST_PIECES)
    edges = {key: features[key].edges(mask, int(n_pieces)) for key, mask in chosen.items()}
    n_bytes = sum(map(len, edges.values())) * setup.cell_bytes
    return replace(search, chosen=chosen), Query(search.units, False, edges, {}), n_bytes


def _ranges(cells: Array) -> Array:
    edges = cells[:, [LOW, HIGH]].ravel()
    with np.errstate(over="ignore"):
        edges[2::2] = np.nextafter(edges[2::2], -np.inf)
    return edges


def advance(search: NodeSearch, answer: Answer | None, setup: FitSetup) -> NodeSearch | Decision:
    """Use a round's answer: to decide the node, or to narrow down where its best cut may be."""
    if answer is None:
        raise changed_table_error()
    totals, additions = search.totals or answer.totals, max(search.additions, answer.additions)
    assert totals is not None
    if search.totals is None:
        if units := mended_units(totals, search.units, setup.rules.criterion):
            return replace(search, units=units)
        features = {feature: FeatureCells.of(cells) for feature, cells in answer.cells.items()}
    else:
        features = dict(search.features)
        for feature, chosen in search.chosen.items():
            pieces = answer.cells.get(feature)
            if pieces is None:
                pieces = _cells_of_rows(answer.rows[feature], search.units, setup)
            features[feature] = features[feature].with_pieces(chosen, pieces)
    for cells in features.values():
        if cells.present[:, ROWS].sum() + cells.missing[0, ROWS] != search.n_rows:
            raise changed_table_error()

    additions += max((len(cells.present) for cells in features.values()), default=0)
    rules = setup.rules_for(totals.cell[WEIGHT] / search.units.weight_scale)
    node = LargeNode(setup.layout, rules, search.start, totals, search.units, additions)
    if not features or node.is_pure:
        return _decide(node, search, {}, node.search({}), rules)
    while True:
        found = node.search(features)
        features, was_deferred = _narrowed(node, features, found, setup.layout, rules)
        if any(features[feature].is_open.any() for feature in found.drawn if feature in features):
            return replace(search, totals=totals, features=features, additions=additions)
        if not (was_deferred and features):
            return _decide(node, search, features, found, rules)


def _cells_of_rows(parts: list[OpenRows], units: Units, setup: FitSetup) -> Array:
    """A cell for each distinct value."""
    values = np.concatenate([part.values for part in parts])
    if len(values) == 0:
        raise changed_table_error()
    order = values.argsort()
    tally = NodeTally(
        Targets.joined([each.targets for each in parts]).at(order), setup.rules.criterion, units
    )
    return tally.cells(values, order.astype(np.int32), np.unique(values)[:-1])


def _narrowed(
    node: LargeNode, features: dict[int, FeatureCells], found: Found, layout: Layout, rules: Rules
) -> tuple[dict[int, FeatureCells], bool]:
    """The features that may still win, and whether the search stopped for cells now ruled out."""
    best, kept, was_deferred = found.records.nodes["feature"][0], {}, False
    for feature, cells in features.items():
        if feature not in found.drawn:
            if best == LEAF:  # it may yet be drawn
                kept[feature] = cells
        elif layout.schema.features[feature].kind == "nominal":
            if feature == best:
                kept[feature] = cells
        elif len(cells.present):
            was_deferred |= bool(best == LEAF and cells.is_open.any())
            narrowed = cells.narrowed(
                node.bounds(cells, rules.min_weight_fraction_leaf), found.floor
            )
            if feature == best or narrowed.is_open.any() or len(narrowed.present) > 1:
                kept[feature] = narrowed
    return kept, was_deferred


def _decide(
    node: LargeNode,
    search: NodeSearch,
    features: dict[int, FeatureCells],
    found: Found,
    rules: Rules,
) -> Decision:
    record, value, levels = found.records
    if record["feature"][0] == LEAF or not gaining_enough(record, rules.min_impurity_decrease)[0]:
        for name, blank in NO_SPLIT.items():
            record[name] = blank
        return Decision(Arrays(record, value, levels[:0]), [])
    present, missing, _ = features[record["feature"][0]]
    go_right = levels["branch"] == 1 if len(levels) else present[:, LOW] > record["threshold"][0]
    sides = [np.zeros(missing.shape[1]), np.zeros(missing.shape[1])]
    sides[0][ROWS:], sides[1][ROWS:] = (present[own, ROWS:].sum(0) for own in (~go_right, go_right))
    if record["saw_missing"][0]:
        sides[record["missing_branch"][0]][ROWS:] += missing[0, ROWS:]
    else:  # as in the engine: the larger child, and the right one on a tie
        record["missing_branch"] = sides[1][ROWS] >= sides[0][ROWS]
    children = [
        Child(int(side[ROWS]), search.units._replace(centre=node.centre_of(side))) for side in sides
    ]
    return Decision(found.records, children)
