"""Builds an ordinary `Tree` from given cuts, with every figure recomputed from the rows.

The engine supplies each node's record, so such a tree follows all the conventions of a grown one.
"""

import math
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import CRITERIA, LEVEL, Criterion, Rules, Targets
from fasttree._tree import growth
from fasttree._tree.cuts import Cells, Cut
from fasttree._tree.samples import Sample
from fasttree._tree.tree import Tree

_SPLIT_FIELDS = ("threshold", "below", "above", "missing_branch", "saw_missing")
_ONE_CUT = Rules(CRITERIA["gini"])
_SMALLEST = float(np.finfo(np.float64).tiny)  # below it, an impurity has lost digits


class Outline(Protocol):
    """The cuts of a binary tree or subtree, without any figures."""

    @property
    def cut(self) -> Cut | None:
        """The cut at its top; None for a leaf."""

    @property
    def sides(self) -> tuple[Self, ...]:
        """The outlines on branches 0 and 1."""


def unit_of(numbers: NDArray[np.float64]) -> float:
    """A power of two near the largest size among the numbers, by which they divide exactly."""
    return math.ldexp(0.5, math.frexp(max(numbers.max(), -numbers.min()))[1])


def summarize(sample: Sample, targets: Targets, criterion: Criterion) -> Tree:
    """Return the tree of one leaf that holds these rows."""
    return growth.grow(sample, targets, Rules(criterion, max_depth=0))


def assemble(outline: Outline, sample: Sample, targets: Targets, criterion: Criterion) -> Tree:
    """Return the tree that divides the rows as the outline does, with its nodes in pre-order.

    Each cut is restated for the rows in its node: a threshold moves midway between its nearest
    values, and a subset lists the levels that are present. Every row must have weight, and every
    branch must get a row.
    """
    tree = _assemble(outline, sample, targets, criterion)
    costs = tree.costs
    if targets.n_classes is None and not _SMALLEST < costs[0] < math.inf:
        # Gains are shares, so they exist even if impurities overflow or vanish in the user's units.
        rescaled = targets._replace(values=targets.values / unit_of(targets.values))
        costs = _assemble(outline, sample, rescaled, criterion).costs
    return _with_fields(tree, gain=_gains(tree, costs))


def with_impurities(tree: Tree, impurities: NDArray[np.float64]) -> Tree:
    """Return the tree with another measure of each node's impurity, which pruning then goes by."""
    tree = _with_fields(tree, impurity=impurities)
    return _with_fields(tree, gain=_gains(tree, tree.costs))


def _gains(tree: Tree, costs: NDArray[np.float64]) -> NDArray[np.float64]:
    falls = costs - np.bincount(tree.parents[1:], costs[1:], len(costs))
    return np.where(tree.is_leaf, 0, falls.clip(min=0) / (costs[0] or 1))


def _with_fields(tree: Tree, **fields: NDArray[np.float64]) -> Tree:
    nodes = tree.nodes.copy()
    for name, column in fields.items():
        nodes[name] = column
    return tree._with(nodes=nodes)


class _Waiting(NamedTuple):
    outline: Outline
    places: NDArray[np.intp]  # in the sample
    parent: int


def _assemble(outline: Outline, sample: Sample, targets: Targets, criterion: Criterion) -> Tree:
    """All but the gains."""
    cells = Cells(sample.shared.table)
    nodes: list[NDArray[Any]] = []
    values, levels = [], [np.empty(0, LEVEL)]
    waiting = [_Waiting(outline, np.arange(targets.n_rows), -1)]
    while waiting:
        outline, places, parent = waiting.pop()
        index, rows = len(nodes), sample.rows[places]
        leaf = summarize(Sample(sample.shared, rows), targets_at(targets, places), criterion)
        node = leaf.nodes.copy()
        node["parent"] = parent
        nodes.append(node)
        values.append(leaf.value)
        if (cut := outline.cut) is None:
            continue
        go_right = cells.go_right(cut, rows)
        stump = _restated(cells, cut.feature, rows, go_right)
        for field in _SPLIT_FIELDS:
            node[field] = stump.nodes[field][0]
        node["feature"] = cut.feature
        levels.append(stump.levels.copy())
        levels[-1]["node"] = index
        parts = places[~go_right], places[go_right]
        for side in stump.winners[:0:-1, 0]:  # the engine may have swapped the branches
            waiting.append(_Waiting(outline.sides[side], parts[side], index))  # noqa: PERF401
    return Tree(
        np.concatenate(nodes),
        np.concatenate(values),
        np.concatenate(levels),
        n_features=cells.table.n_features,
        n_classes=targets.n_classes,
        multiway=False,
        trusted=True,
    )


def _restated(
    cells: Cells, feature: int, rows: NDArray[np.int32], go_right: NDArray[np.bool_]
) -> Tree:
    """The engine's own form of a cut: the stump that predicts each row's side from the feature."""
    sides = Targets(go_right.astype(np.int32)[None], (2,), None)
    stump = growth.split_once(cells.columns([feature], rows), sides, _ONE_CUT)
    if stump.node_count == 1:
        raise ValueError(f"A cut on feature {feature} sends all its node's rows down one branch.")
    return stump


def targets_at(targets: Targets, places: NDArray[np.intp]) -> Targets:
    """The targets and weights of some of the rows."""
    values, n_classes, weights = targets
    weights = None if weights is None else weights.take(places)
    return Targets(values.take(places, axis=1), n_classes, weights)
