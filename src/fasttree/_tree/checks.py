"""The checks that stand between arrays from outside and the kernels, which trust their input."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._core.history import current_nodes
from fasttree._core.records import LEAF, LEVEL, MAX_FEATURES, MAX_LEVELS, MAX_ROWS, NO_BRANCH, NODE


def checked_arrays(
    nodes: object,
    value: object,
    levels: object,
    n_features: Any,
    n_classes: Any,
    multiway: Any,
) -> tuple[NDArray[Any], NDArray[np.float64], NDArray[Any]]:
    """Return native copies of a tree's arrays, or raise ValueError naming the first fault."""
    _require(isinstance(multiway, bool | np.bool_), "multiway must be True or False")
    own_nodes = _native_copy("nodes", current_nodes(nodes, multiway), NODE, 1)
    own_value = _native_copy("value", value, np.dtype(np.float64), 3)
    own_levels = _native_copy("levels", levels, LEVEL, 1)
    _require(1 <= len(own_nodes) <= 2 * MAX_ROWS, f"it must have 1 to {2 * MAX_ROWS} nodes")
    _require(_is_count(n_features, MAX_FEATURES), f"n_features must be from 1 to {MAX_FEATURES}")
    n_branches = _count_branches(own_nodes)
    _check_splits(own_nodes, n_branches, n_features, multiway)
    _check_levels(own_levels, own_nodes, n_branches)
    _check_statistics(own_nodes)
    _check_value(own_value, len(own_nodes), n_classes)
    return own_nodes, own_value, own_levels


def checked_value(value: object, shape: tuple[int, ...], n_classes: Any) -> NDArray[np.float64]:
    """Return a native copy of a tree's second array of values, which has the shape of its first."""
    own = _native_copy("unsmoothed_value", value, np.dtype(np.float64), 3)
    _require(own.shape == shape, f"unsmoothed_value must have shape {shape}, not {own.shape}")
    _check_value(own, len(own), n_classes)
    return own


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise ValueError(f"Invalid tree: {rule}.")


def _refuse(faulty: NDArray[np.bool_], fault: str, record: str = "node") -> None:
    if faulty.any():
        raise ValueError(f"Invalid tree: {record} {np.nonzero(faulty)[0][0]} {fault}.")


def _is_count(number: object, most: int) -> bool:
    return isinstance(number, Integral) and 1 <= int(number) <= most


def _native_copy(name: str, array: Any, dtype: np.dtype[Any], ndim: int) -> NDArray[Any]:
    _require(
        isinstance(array, np.ndarray)
        and array.ndim == ndim
        and array.dtype.newbyteorder("=") == dtype,
        f"{name} must be a {ndim}-dimensional array of dtype {dtype}",
    )
    return np.array(array, dtype, order="C")


def _count_branches(nodes: NDArray[Any]) -> NDArray[np.intp]:
    """Parents that precede their children also rule out cycles and unreachable nodes."""
    parents = nodes["parent"].astype(np.intp)
    _require(parents[0] == -1, "node 0 is the root, and its parent must be -1")
    misplaced = (parents < 0) | (parents >= np.arange(len(nodes)))
    misplaced[0] = False
    _refuse(misplaced, "has a parent that is not an earlier node")
    return np.bincount(parents[1:], minlength=len(nodes))


def _check_splits(
    nodes: NDArray[Any], n_branches: NDArray[np.intp], n_features: int, multiway: bool
) -> None:
    feature, missing = nodes["feature"].copy(), nodes["missing_branch"].copy()
    is_leaf = feature == LEAF
    _refuse(~is_leaf & ((feature < 0) | (feature >= n_features)), "has a feature out of range")
    _refuse(is_leaf & (n_branches > 0), "is a leaf with children")
    _refuse(is_leaf & (nodes["threshold"] != LEAF), f"is a leaf whose threshold is not {LEAF}")
    _refuse(~is_leaf & (n_branches < 2), "is a split with fewer than two children")
    is_nominal, stops_unseen = np.isnan(nodes["threshold"]), nodes["stops_unseen"].copy()
    _refuse(n_branches > np.where(is_nominal & multiway, NO_BRANCH, 2), "has too many children")
    _refuse(stops_unseen > is_nominal, "has a stops_unseen flag that does not suit its split")
    _refuse(stops_unseen < (is_nominal & multiway), "is multiway, but does not stop unseen levels")
    stops = (missing == NO_BRANCH) & (is_leaf | (stops_unseen == 1))
    _refuse(~stops & (missing >= n_branches), "sends missing values down a branch that it lacks")
    _refuse(nodes["saw_missing"] > 1, "has a saw_missing flag other than 0 or 1")


def _check_levels(levels: NDArray[Any], nodes: NDArray[Any], n_branches: NDArray[np.intp]) -> None:
    owner = levels["node"].astype(np.int64)
    _refuse((owner < 0) | (owner >= len(nodes)), "has a node out of range", "level record")
    _refuse(levels["code"] >= MAX_LEVELS, "has a code out of range", "level record")
    _refuse(levels["branch"] >= n_branches[owner], "has a branch out of range", "level record")
    unsorted = np.diff((owner << 16) | levels["code"], prepend=-1) <= 0
    _refuse(unsorted, "is repeated or out of order", "level record")
    has_levels = np.bincount(owner, minlength=len(nodes)) > 0
    _refuse(has_levels != np.isnan(nodes["threshold"]), "needs either a threshold or levels")


def _check_statistics(nodes: NDArray[Any]) -> None:
    # In a refreshed tree, there may be nodes that none of the new rows reach.
    is_reached = (nodes["n_rows"] != 0) | (nodes["weight"] != 0)
    is_reached[0] = True
    _refuse(is_reached & (nodes["n_rows"] < 1), "has no rows")
    _refuse(is_reached & ~(nodes["weight"] > 0), "has a weight that is not positive")
    _refuse(~(nodes["impurity"] >= 0), "has a negative or NaN impurity")
    gain = nodes["gain"].copy()
    _refuse(~np.isfinite(gain) | (gain < 0), "has a gain that is negative or not finite")


def _check_value(value: NDArray[np.float64], n_nodes: int, n_classes: Any) -> None:
    if n_classes is None:
        shape = (n_nodes, max(value.shape[1], 1), 1)
    else:
        _require(
            isinstance(n_classes, tuple | list)
            and n_classes
            and all(_is_count(count, MAX_ROWS) for count in n_classes),
            "n_classes must be None, or a positive integer for each output",
        )
        shape = (n_nodes, len(n_classes), max(n_classes))
    _require(value.shape == shape, f"value must have shape {shape}, not {value.shape}")
    _refuse(~np.isfinite(value), "has a value that is not finite")
    for output, count in enumerate(n_classes or ()):
        shares = value[:, output]
        _refuse(shares < 0, "has a negative class share")
        _refuse(shares[:, count:] != 0, "has a share for a class that does not exist")
        _refuse(shares.max(axis=1) == 0, "has no share for any class")
