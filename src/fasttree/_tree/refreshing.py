"""Keeps a tree's splits, and recomputes all its other records from given rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import Rules, Start, Table, Targets
from fasttree._kernels.fitted import topology
from fasttree._tree import growth
from fasttree._tree.cuts import Cells
from fasttree._tree.figures import Floats, Layout, Places, figures_of
from fasttree._tree.tree import Tree


def refreshed(
    tree: Tree,
    table: Table,
    rows: NDArray[np.int32],
    targets: Targets,
    rules: Rules,
    n_threads: int = 1,
) -> Tree:
    """Return the tree with the figures of these rows, which have weight, and without smoothing.

    Every row goes where it went. A node that the rows give no value takes its parent's.
    """
    layout = Layout(tree, tree.route(table, n_threads, rows))
    value, *figures = figures_of(layout, targets, rules.criterion)
    nodes = tree.nodes.copy()
    nodes["impurity"], nodes["weight"], nodes["gain"] = figures
    nodes["n_rows"] = layout.counts
    _note_cells(nodes, layout, Cells(table), rows)

    is_unknown = np.broadcast_to(layout.counts[:, None, None] == 0, value.shape)
    if targets.n_classes is None and rules.criterion.loss == "deviance":
        is_unknown = value == 0  # a Poisson rate of 0 would make any count impossible
    for each in layout.generations[1:] if is_unknown.any() else ():
        value[each] = np.where(is_unknown[each], value[tree.parents[each]], value[each])

    if rules.monotonic is not None and tree.class_counts != (1,):
        free = value[:, 0, -1]
        bounded = free.clip(*_bounds(tree, free, rules.monotonic))
        if targets.n_classes is not None:
            value[:, 0, 0] = np.where(bounded == free, value[:, 0, 0], 1 - bounded)
        value[:, 0, -1] = bounded
    return tree._with(nodes=nodes, value=value, unsmoothed_value=None)


def start_of(tree: Tree, node: int, rules: Rules) -> Start:
    """Return where growth under these rules would stand at a node."""
    is_on_path = topology.ancestors(tree.parents, np.arange(tree.node_count) == node)
    is_on_path[node] = True
    start = growth.root_of(rules)
    for child in np.flatnonzero(is_on_path)[1:]:
        siblings = tree.children(tree.parents[child])
        start = growth.child_of(start, int(siblings.searchsorted(child)))
    if rules.monotonic is None or tree.class_counts == (1,):
        return start
    lower, upper = _bounds(tree, tree.unsmoothed.value[:, 0, -1], rules.monotonic)
    return start._replace(lower=lower[node], upper=upper[node])


def _bounds(tree: Tree, values: Floats, signs: NDArray[np.int8]) -> tuple[Floats, Floats]:
    """The least and the most that each node may predict.

    As in growth, the point midway between two siblings bounds all their descendants. Growth would
    refuse siblings that are out of order. Here they meet at their parent's value.
    """
    lower, upper = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    for nodes in tree.generations():
        splits = nodes[~tree.is_leaf[nodes]]
        sides = np.array([tree.children_left[splits], tree.children_right[splits]])
        lower[sides], upper[sides] = lower[splits], upper[splits]
        sign = signs[tree.feature[splits]]
        low, high = np.where(sign > 0, sides, sides[::-1])[:, sign != 0]
        splits = splits[sign != 0]
        less, own, more = (
            values[each].clip(lower[splits], upper[splits]) for each in (low, splits, high)
        )
        upper[low] = lower[high] = np.where(less <= more, less / 2 + more / 2, own)
    return lower, upper


def _note_cells(nodes: NDArray[Any], layout: Layout, cells: Cells, rows: NDArray[np.int32]) -> None:
    """Record what each split sees of its feature: gaps, and the values beside its threshold."""
    tree, starts, counts = layout.tree, layout.starts, layout.counts
    nodes["saw_missing"] = 0
    is_by_hand = np.isnan(nodes["below"])
    splits = np.flatnonzero(~tree.is_leaf & (counts > 0))
    splits = splits[np.lexsort((starts[splits], tree.feature[splits]))]
    features, firsts = np.unique(tree.feature[splits], return_index=True)
    for feature, own in zip(features.tolist(), np.split(splits, firsts[1:]), strict=False):
        # A split below another on the same feature finds its cells among that one's.
        ends = starts[own] + counts[own]
        is_outer = starts[own] >= np.append(0, np.maximum.accumulate(ends)[:-1])
        outer = own[is_outer]
        column = cells.values(feature, rows[layout.rows_in(outer)])
        shifts = (counts[outer].cumsum() - ends[is_outer])[is_outer.cumsum() - 1]

        gaps = np.flatnonzero(np.isnan(column))
        gaps_before, gaps_to_end = gaps.searchsorted([starts[own] + shifts, ends + shifts])
        nodes["saw_missing"][own] = gaps_to_end > gaps_before
        if tree.split_kind[own[0]] == 1:
            continue
        for branch, (field, nearest) in enumerate([("below", np.fmax), ("above", np.fmin)]):
            side = tree.child_ids[tree.child_starts[own] + branch]
            found = _reduced(nearest, column, starts[side] + shifts, counts[side])
            # The gap only narrows, so a threshold is printed as before unless a new row forbids it.
            nodes[field][own] = nearest(nodes[field][own], found)
    nodes["below"][is_by_hand] = np.nan


def _reduced(reduce: np.ufunc, column: NDArray[Any], starts: Places, counts: Places) -> Floats:
    """A reduction of each of some spans of a column, which may overlap; NaN for an empty span."""
    # `reduceat` also reduces what lies between spans, which in this order is little.
    order = starts.argsort()
    edges = np.column_stack([starts, starts + counts])[order]
    found = np.empty(len(starts))
    padded = np.append(column, column[:1])  # since a span may end where the column does
    found[order] = reduce.reduceat(padded, edges.ravel())[::2]
    return np.where(counts > 0, found, np.nan)
