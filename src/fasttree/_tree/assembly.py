"""Builds a binary tree from given cuts, each in the form that the engine would give it."""

import math
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import LEVEL, Rules, Targets, leaf_record
from fasttree._tree import growth
from fasttree._tree.adjusting import with_children_swapped
from fasttree._tree.cuts import Cut
from fasttree._tree.grafting import blank_like
from fasttree._tree.samples import Sample
from fasttree._tree.tree import Tree


class Outline(Protocol):
    """The cuts of a binary tree or subtree, without any figures."""

    @property
    def cut(self) -> Cut | None:
        """The cut at its top; None for a leaf."""

    @property
    def sides(self) -> tuple[Self, ...]:
        """The outlines on branches 0 and 1."""


def assemble(outline: Outline, sample: Sample, targets: Targets, rules: Rules, like: Tree) -> Tree:
    """Return a tree of the same kind that divides the rows as the outline does, in pre-order.

    Each cut is restated for the rows in its node: a threshold moves midway between its nearest
    values, and a subset lists the levels that are present. Every branch must get a row.
    """
    given = blank_like(like, *_records(outline, sample.shared.table.n_levels))
    tree = growth.replay(given, sample, targets, rules, restates=True)
    if not tree.n_node_samples.all():
        feature = tree.feature[tree.parents[tree.n_node_samples.argmin()]]
        raise ValueError(f"A cut on feature {feature} sends all its node's rows down one branch.")
    # Where only gaps went left, growth would have sent them right, above an infinite threshold.
    is_mirrored = (given.split_kind == 0) & np.isnan(tree.nodes["below"])
    if not is_mirrored.any():
        return tree
    nodes = given.nodes.copy()
    nodes["threshold"][is_mirrored], nodes["missing_branch"][is_mirrored] = math.inf, 1
    given = given._with(nodes=nodes)
    for node in np.flatnonzero(is_mirrored)[::-1].tolist():
        given = with_children_swapped(given, node)
    return growth.replay(given, sample, targets, rules, restates=True)


def _records(outline: Outline, n_levels: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The outline's nodes, and every level's branch at each of its subsets."""
    nodes: list[NDArray[Any]] = []
    levels, waiting = [np.empty(0, LEVEL)], [(outline, -1)]
    while waiting:
        outline, parent = waiting.pop()
        index, node = len(nodes), leaf_record(parent=parent)
        nodes.append(node)
        if (cut := outline.cut) is None:
            continue
        node["feature"], node["missing_branch"] = cut.feature, cut.missing_branch
        node["threshold"] = math.nan if cut.threshold is None else cut.threshold
        if cut.threshold is None:
            levels.append(listed := np.empty(n_levels[cut.feature], LEVEL))
            listed["node"], listed["code"] = index, np.arange(len(listed))
            listed["branch"] = cut.missing_branch
            listed["branch"][list(cut.subset)] = 1 - cut.missing_branch
        waiting += [(side, index) for side in reversed(outline.sides)]
    return np.concatenate(nodes), np.concatenate(levels)
