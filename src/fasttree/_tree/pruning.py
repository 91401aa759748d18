"""Cutting a grown tree back to the tree that tighter limits would have grown.

A cut-back is described by a mask, `splits`, of the nodes that still split. A mask that holds a
node holds all its ancestors.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import NO_SPLIT
from fasttree._kernels.fitted import topology, weakest_link
from fasttree._tree.tree import Tree

Mask = NDArray[np.bool_]

# Alphas this close, relatively, are equal up to rounding: their splits collapse together.
SAME_ALPHA = 1e-10


class PruningPath(NamedTuple):
    """The full tree at alpha 0, and then the tree after each collapse of a weakest link."""

    ccp_alphas: NDArray[np.float64]
    impurities: NDArray[np.float64]


def cut_back(
    tree: Tree,
    *,
    max_depth: int | None = None,
    min_samples_split: int = 2,
    min_impurity_decrease: float = 0.0,
    max_leaf_nodes: int | None = None,
    ccp_alpha: float = 0.0,
    merge_same_class: bool = False,
) -> Tree:
    """Return the tree that these limits would grow, if `tree` contains it.

    Nodes are numbered as a fit numbers them: in pre-order after cost-complexity pruning, else
    best-first under a leaf budget. Otherwise they keep their order.
    """
    splits, order = _regrow(
        tree, max_depth, min_samples_split, min_impurity_decrease, max_leaf_nodes, ccp_alpha
    )
    if ccp_alpha > 0:
        order = topology.preorder(tree.parents)
    if merge_same_class:
        splits = _splits_between_classes(tree, splits)
    return _extract(tree, splits, order)


def kept_splits(
    tree: Tree,
    *,
    max_depth: int | None = None,
    min_samples_split: int = 2,
    min_impurity_decrease: float = 0.0,
    max_leaf_nodes: int | None = None,
    ccp_alpha: float = 0.0,
) -> Mask:
    """Return the mask of the nodes that `cut_back` would leave split."""
    splits, _ = _regrow(
        tree, max_depth, min_samples_split, min_impurity_decrease, max_leaf_nodes, ccp_alpha
    )
    return splits


def keep_splits(tree: Tree, splits: Mask) -> Tree:
    """Return the cut-back that a mask describes, with its nodes in their old order."""
    return _extract(tree, splits, None)


def renumbered(tree: Tree, order: NDArray[Any]) -> Tree:
    """Return the tree with its nodes in this order, in which each must follow its parent."""
    return _extract(tree, ~tree.is_leaf, order)


def snipped(tree: Tree, nodes: list[int]) -> Tree:
    """Return the tree with leaves in place of these nodes' subtrees."""
    splits = ~tree.is_leaf
    splits[nodes] = False
    return keep_splits(tree, topology.reachable(tree.parents, splits))


def with_impurities(tree: Tree, impurities: NDArray[np.float64]) -> Tree:
    """Return a binary tree with another measure of impurity, which pruning then goes by."""
    nodes = tree.nodes.copy()
    costs = impurities * (nodes["weight"] / nodes["weight"][0])
    nodes["impurity"], nodes["gain"] = (
        impurities,
        weakest_link.gains_from_costs(tree.parents, costs),
    )
    return tree._with(nodes=nodes)


def collapse_alphas(tree: Tree, splits: Mask | None = None) -> NDArray[np.float64]:
    """Return, for each node of the tree or of a cut-back, the alpha at which it stops splitting.

    A node survives a positive `ccp_alpha` exactly when its entry is greater, the allowance for
    rounding being included. No entry exceeds its parent's, and those of leaves are 0.
    """
    splits = ~tree.is_leaf if splits is None else splits
    return weakest_link.Links(tree.parents, tree.decreases, splits, SAME_ALPHA).collapse_alphas()


def pruning_path(tree: Tree, splits: Mask | None = None) -> PruningPath:
    """Return the cost-complexity path of the tree, or of a cut-back."""
    splits = ~tree.is_leaf if splits is None else splits
    alphas, rises = weakest_link.Links(tree.parents, tree.decreases, splits, SAME_ALPHA).collapses()

    # Alphas equal up to rounding become equal, and collapse in order of id.
    order = np.argsort(alphas)
    alphas = alphas[order]
    is_new = np.ones(len(alphas), bool)
    is_new[1:] = alphas[1:] * (1 - SAME_ALPHA) > alphas[:-1]
    tie = np.cumsum(is_new, dtype=np.int64) - 1
    order = np.sort((tie << 32) | order) & 0xFFFFFFFF

    leaves_cost = tree.costs[_present(tree, splits) & ~splits].sum()
    return PruningPath(
        np.append(0.0, alphas[is_new][tie]), np.cumsum(np.append(leaves_cost, rises[order]))
    )


def _regrow(
    tree: Tree,
    max_depth: int | None,
    min_samples_split: int,
    min_impurity_decrease: float,
    max_leaf_nodes: int | None,
    ccp_alpha: float,
) -> tuple[Mask, NDArray[np.int32] | None]:
    """Return the splits that a fit would keep, and its order of growth if that is best-first."""
    splits = ~tree.is_leaf
    if max_depth is not None and max_depth < tree.max_depth:
        splits &= tree.depths < max_depth
    if min_samples_split > 2:
        splits &= tree.n_node_samples >= min_samples_split
    if min_impurity_decrease > 0:
        splits &= weakest_link.gaining_enough(tree.nodes, min_impurity_decrease)
    if max_leaf_nodes is None:
        splits, order = topology.reachable(tree.parents, splits), None
    else:
        budget = min(max_leaf_nodes, tree.node_count)
        splits, order = weakest_link.best_first(
            tree.nodes, tree.child_starts, tree.child_ids, splits, budget
        )
    if ccp_alpha > 0:
        splits = collapse_alphas(tree, splits) > ccp_alpha
    return splits, order


def _present(tree: Tree, splits: Mask) -> Mask:
    present = splits[tree.parents]
    present[0] = True
    return present


def _splits_between_classes(tree: Tree, splits: Mask) -> Mask:
    """Keep the splits under which some node predicts other classes than its parent."""
    differs = (tree.winners != tree.winners[tree.parents]).any(axis=1)
    return topology.ancestors(tree.parents, differs & _present(tree, splits))


def _extract(tree: Tree, splits: Mask, order: NDArray[np.int32] | None) -> Tree:
    """Copy a cut-back's nodes into a tree of their own, in the given order or in the old one."""
    present = _present(tree, splits)
    kept = np.flatnonzero(present) if order is None else order[present[order]]
    new_ids = np.empty(tree.node_count, np.int32)
    new_ids[kept] = np.arange(len(kept))

    nodes = tree.nodes.take(kept)
    nodes["parent"][1:] = new_ids[nodes["parent"][1:]]
    new_leaves = np.flatnonzero(~(splits | tree.is_leaf)[kept])
    for field, blank in NO_SPLIT.items():
        nodes[field][new_leaves] = blank

    levels = tree.levels[splits[tree.levels["node"]]]
    levels["node"] = new_ids[levels["node"]]
    own = tree.unsmoothed_value
    return tree._with(
        nodes=nodes,
        value=tree.value.take(kept, axis=0),
        levels=levels.take(np.argsort(levels["node"], kind="stable")),
        unsmoothed_value=None if own is None else own.take(kept, axis=0),
    )
