"""Puts trees together. The figures in the result are stale until it is refreshed."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import LEVEL, NO_BRANCH, leaf_record
from fasttree._tree.tree import Tree


def blank_like(tree: Tree, nodes: NDArray[Any], levels: NDArray[Any]) -> Tree:
    """Return a tree of the same kind with these splits, and no values."""
    nodes = nodes.copy()
    nodes["n_rows"] = 1  # routing divides by the root's
    value = np.zeros((len(nodes), *tree.value.shape[1:]))
    return tree._with(nodes=nodes, value=value, levels=levels, unsmoothed_value=None)


def stump_like(
    tree: Tree,
    feature: int,
    threshold: float,
    branches: Mapping[int, int],
    missing_branch: int = NO_BRANCH,
) -> Tree:
    """Return a tree of one split: at a threshold, or, for NaN, by the branch of each level code."""
    n_branches = 1 + max(
        1, *branches.values(), 0 if missing_branch == NO_BRANCH else missing_branch
    )
    root = leaf_record(feature=feature, threshold=threshold, missing_branch=missing_branch)
    root["stops_unseen"] = tree.multiway and bool(branches)
    nodes = np.concatenate([root, leaf_record(parent=0).repeat(n_branches)])
    return blank_like(
        tree, nodes, np.array([(0, *each) for each in sorted(branches.items())], LEVEL)
    )


def grafted(tree: Tree, leaves: Iterable[int], subtrees: Iterable[Tree]) -> Tree:
    """Return the tree with subtrees in place of some leaves. Later ids move up to make room."""
    grafts = dict(zip(leaves, subtrees, strict=True))
    sizes = np.ones(tree.node_count, np.intp)
    sizes[list(grafts)] = [subtree.node_count for subtree in grafts.values()]
    new_ids = sizes.cumsum() - sizes
    nodes, value = tree.nodes.repeat(sizes), tree.value.repeat(sizes, axis=0)
    nodes["parent"][new_ids[1:]] = new_ids[tree.parents[1:]]
    levels = [tree.levels.copy()]
    levels[0]["node"] = new_ids[tree.levels["node"]]
    for leaf, subtree in grafts.items():
        top = new_ids[leaf]
        span, parents = slice(top, top + subtree.node_count), subtree.parents + top
        parents[0] = nodes["parent"][top]
        nodes[span], value[span] = subtree.nodes, subtree.value
        nodes["parent"][span] = parents
        levels.append(subtree.levels.copy())
        levels[-1]["node"] += top
    joined = np.concatenate(levels)
    joined = joined[joined["node"].argsort(kind="stable")]
    return tree._with(nodes=nodes, value=value, levels=joined, unsmoothed_value=None)
