"""Moves one split, and keeps those below it. The figures are stale until the tree is refreshed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import NO_BRANCH
from fasttree._tree import pruning
from fasttree._tree.tree import Tree

_CODE_AND_BRANCH = ["code", "branch"]


def is_adjustment(tree: Tree, node: int, stump: Tree) -> bool:
    """Whether the split at the top of `stump` can stand above the subtrees that a node has."""
    n_branches = len(tree.children(node))
    if stump.feature[0] != tree.feature[node] or stump.n_leaves != n_branches:
        return False
    listed = tree.levels[tree.levels["node"] == node]
    return n_branches == 2 or np.array_equal(
        listed[_CODE_AND_BRANCH], stump.levels[_CODE_AND_BRANCH]
    )


def adjusted(
    tree: Tree, node: int, stump: Tree, column: NDArray[Any], *, keeps_missing: bool
) -> Tree:
    """Return the tree with that split at the node, whose rows hold `column` in its feature."""
    nodes, is_own = tree.nodes.copy(), tree.levels["node"] == node
    old, new = nodes[node], stump.nodes[0]
    # Either side's levels describe the same split, so a subtree goes where most of its rows go.
    is_mirrored = stump.n_leaves == 2 and _is_mirrored(tree.levels[is_own], stump.levels, column)
    if not keeps_missing:
        old["missing_branch"] = new["missing_branch"]
    elif is_mirrored and old["missing_branch"] != NO_BRANCH:
        old["missing_branch"] = 1 - old["missing_branch"]
    if new["threshold"] != old["threshold"]:
        for field in "threshold", "below", "above":
            old[field] = new[field]
    listed = stump.levels.copy()
    listed["node"] = node
    levels = np.insert(tree.levels[~is_own], tree.levels["node"].searchsorted(node), listed)
    moved = tree._with(nodes=nodes, levels=levels)
    return with_children_swapped(moved, node) if is_mirrored else moved


def _is_mirrored(old: NDArray[Any], new: NDArray[Any], column: NDArray[Any]) -> bool:
    """Whether more of the rows change sides, between two lists of levels, than stay."""
    (old_left, old_right), (new_left, new_right) = (
        [np.isin(column, listed["code"][listed["branch"] == side]) for side in (0, 1)]
        for listed in (old, new)
    )
    crossing = (old_left & new_right) | (old_right & new_left)
    staying = (old_left & new_left) | (old_right & new_right)
    return bool(crossing.sum() > staying.sum())


def with_children_swapped(tree: Tree, node: int) -> Tree:
    """Ids number the branches, so the first subtree's nodes move to just after the second's."""
    first, second = map(tree._subtree_mask, tree.children(node))
    places = np.where(first, np.flatnonzero(second)[-1] + 1 / 2, np.arange(tree.node_count))
    return pruning.renumbered(tree, places.argsort(kind="stable"))
