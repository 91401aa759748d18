"""Builds a binary tree from given cuts, each in the form that the engine would give it."""

import math
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import CRITERIA, LEVEL, Rules, Targets, leaf_record
from fasttree._tree import growth
from fasttree._tree.cuts import Cells, Cut
from fasttree._tree.grafting import blank_like
from fasttree._tree.samples import Sample
from fasttree._tree.tree import Tree

_SPLIT_FIELDS = ("threshold", "below", "above", "missing_branch")
_ONE_CUT = Rules(CRITERIA["gini"])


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


class _Waiting(NamedTuple):
    outline: Outline
    rows: NDArray[np.int32]
    parent: int


def assemble(outline: Outline, sample: Sample, like: Tree) -> Tree:
    """Return a tree of the same kind that divides the rows as the outline does, in pre-order.

    Each cut is restated for the rows in its node: a threshold moves midway between its nearest
    values, and a subset lists the levels that are present. Every branch must get a row. The
    figures are blank until the tree is refreshed.
    """
    cells = Cells(sample.shared.table)
    nodes: list[NDArray[Any]] = []
    levels = [np.empty(0, LEVEL)]
    waiting = [_Waiting(outline, sample.rows, -1)]
    while waiting:
        outline, rows, parent = waiting.pop()
        index, node = len(nodes), leaf_record(parent=parent)
        nodes.append(node)
        if (cut := outline.cut) is None:
            continue
        go_right = cells.go_right(cut, rows)
        stump = _restated(cells, cut.feature, rows, go_right)
        for field in _SPLIT_FIELDS:
            node[field] = stump.nodes[field][0]
        node["feature"] = cut.feature
        levels.append(stump.levels.copy())
        levels[-1]["node"] = index
        parts = rows[~go_right], rows[go_right]
        for side in stump.winners[:0:-1, 0]:  # the engine may have swapped the branches
            waiting.append(_Waiting(outline.sides[side], parts[side], index))  # noqa: PERF401
    return blank_like(like, np.concatenate(nodes), np.concatenate(levels))


def _restated(
    cells: Cells, feature: int, rows: NDArray[np.int32], go_right: NDArray[np.bool_]
) -> Tree:
    """The engine's own form of a cut: the stump that predicts each row's side from the feature."""
    sides = Targets(go_right.astype(np.int32)[None], (2,), None)
    stump = growth.split_once(cells.columns([feature], rows), sides, _ONE_CUT)
    if stump.node_count == 1:
        raise ValueError(f"A cut on feature {feature} sends all its node's rows down one branch.")
    return stump
