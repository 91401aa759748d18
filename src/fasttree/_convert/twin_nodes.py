"""A tree's nodes in the layout of scikit-learn's."""

from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.tree._tree import NODE_DTYPE

from fasttree._core.records import LEAF
from fasttree._tree import Tree

MOST_CATEGORIES = 256  # the bits in a node's `left_cat_bitset`


def tree_state(
    tree: Tree, thresholds: NDArray[np.float64], is_categorical: NDArray[np.bool_]
) -> dict[str, Any]:
    """What scikit-learn's tree takes in `__setstate__`. Every node keeps its id."""
    by_level = ~tree.is_leaf & np.isin(tree.feature, np.flatnonzero(is_categorical))
    fields = {
        "left_child": tree.children_left,
        "right_child": tree.children_right,
        "feature": tree.feature,
        "threshold": np.where(by_level, -np.inf, thresholds),
        "impurity": tree.impurity,
        "n_node_samples": tree.n_node_samples,
        "weighted_n_node_samples": tree.covers,
        "missing_go_to_left": tree.missing_go_to_left,
        "left_cat_bitset": _left_bitsets(tree, np.flatnonzero(by_level)),
        "split_kind": np.where(by_level, 1, tree.split_kind),  # an ordered feature's too
    }
    if unknown := set(NODE_DTYPE.names) - fields.keys():
        raise ValueError(
            f"scikit-learn {sklearn.__version__} has node fields that fasttree does not know: "
            f"{sorted(unknown)}."
        )
    nodes = np.zeros(tree.node_count, NODE_DTYPE)
    for name in NODE_DTYPE.names:
        nodes[name] = fields[name]
    values, depth = tree.value.copy(), tree.max_depth
    if len(stops := np.flatnonzero(tree.nodes["stops_unseen"])):
        nodes = _with_leaves_for_stops(nodes, tree, stops)
        values = np.concatenate([values, values[stops], values[stops]])
        depth = _depth_of(nodes)
    return {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}


def _left_bitsets(tree: Tree, splits: NDArray[np.intp]) -> NDArray[np.uint32]:
    """For each node, a bit for each code that goes left."""
    thresholds = tree.nodes["threshold"][splits, None]
    # A level that a nominal split does not list follows the missing values.
    goes_left = np.where(
        np.isnan(thresholds),
        tree.missing_go_to_left[splits, None] == 1,
        np.arange(MOST_CATEGORIES) <= thresholds,
    )
    listed = tree.levels
    goes_left[splits.searchsorted(listed["node"]), listed["code"]] = listed["branch"] == 0
    bitsets = np.zeros((tree.node_count, MOST_CATEGORIES // 32), np.uint32)
    bitsets[splits] = _as_bitsets(goes_left)
    return bitsets


def _as_bitsets(flags: NDArray[np.bool_]) -> NDArray[np.uint32]:
    return np.packbits(flags, axis=1, bitorder="little").view("<u4")


def _with_leaves_for_stops(
    nodes: NDArray[Any], tree: Tree, stops: NDArray[np.intp]
) -> NDArray[Any]:
    """Only a leaf can stop a row here, so each split that stops unseen levels becomes three nodes.

    A new *gate* takes its place. That sends the levels which the split saw on to a copy of it, and
    the others to a leaf. The leaf keeps the split's id, so that `apply` gives the same.
    """
    gate_ids = len(nodes) + np.arange(len(stops))
    entrances = np.arange(len(nodes))
    entrances[stops] = gate_ids
    for side in "left_child", "right_child":
        nodes[side][~tree.is_leaf] = entrances[nodes[side][~tree.is_leaf]]
    gates, copies = nodes[stops], nodes[stops]
    listed = tree.levels[np.isin(tree.levels["node"], stops)]
    is_listed = np.zeros((len(stops), MOST_CATEGORIES), np.bool_)
    is_listed[stops.searchsorted(listed["node"]), listed["code"]] = True
    gates["left_cat_bitset"] = _as_bitsets(is_listed)
    gates["missing_go_to_left"] = tree.nodes["missing_branch"][stops] <= 1
    gates["left_child"], gates["right_child"] = gate_ids + len(stops), stops

    leaf = nodes[tree.is_leaf][0]
    leaf["impurity"] = leaf["n_node_samples"] = 0
    leaf["weighted_n_node_samples"] = tree.covers.min() * np.finfo(float).eps  # tools divide by it
    nodes[stops] = leaf
    return np.concatenate([nodes, gates, copies], dtype=NODE_DTYPE)


def _depth_of(nodes: NDArray[Any]) -> int:
    depth, generation = 0, nodes[:1]
    while len(splits := generation[generation["feature"] != LEAF]):
        depth, generation = depth + 1, nodes[np.append(splits["left_child"], splits["right_child"])]
    return depth
