"""When cutting a fitted tree back to tighter limits equals a refit with them."""

from typing import Any

from fasttree._core.parameters import size_limit
from fasttree._tree import Tree, pruning

Limits = dict[str, Any]  # `ccp_alpha`, `max_depth` and `max_leaf_nodes`


def cut_back(
    tree: Tree,
    ccp_alpha: float = 0.0,
    max_depth: int | None = None,
    max_leaf_nodes: int | None = None,
) -> Tree:
    """Cut a tree back to limits given as an estimator's parameters."""
    return pruning.cut_back(
        tree,
        ccp_alpha=float(ccp_alpha),
        max_depth=size_limit(max_depth),
        max_leaf_nodes=size_limit(max_leaf_nodes),
    )


def obstacle_to_cutting(tree: Tree, fitted: Limits, limits: Limits, *, merged: bool) -> str | None:
    """Why a refit with `limits` could hold nodes that `tree` lacks, if it could."""
    if merged:
        return "this model's subtrees were merged by class. Cut back first and merge last"
    for name, old in fitted.items():
        new = limits[name]
        if old is not None and (new < old if name == "ccp_alpha" else new > old):
            return f"{name}={new} is looser than the fitted {name}={old}. Refit instead"
    budget = limits["max_leaf_nodes"]
    new_depth = limits["max_depth"] != fitted["max_depth"]
    if budget is None or (budget == fitted["max_leaf_nodes"] and not new_depth):
        return None
    if fitted["ccp_alpha"] > 0:
        return (
            "max_leaf_nodes counts leaves before ccp_alpha prunes them, and this model has "
            "lost those. Cut back a model fitted with ccp_alpha=0"
        )
    if fitted["max_leaf_nodes"] is None or not new_depth:
        return None
    # Without its deep splits, the recorded best-first order must still fill the budget,
    # unless growth had ended for want of splits. A multiway tree does not show that.
    ran_out = not tree.multiway and tree.n_leaves < fitted["max_leaf_nodes"]
    if ran_out or cut_back(tree, 0.0, limits["max_depth"], budget).n_leaves == budget:
        return None
    return (
        f"with max_depth={limits['max_depth']} a refit may spend max_leaf_nodes on other "
        "splits. Cut back a model fitted without max_leaf_nodes"
    )
