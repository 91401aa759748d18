"""What each version of the saved format holds.

It is spelled out here, not derived from the tree's records or the estimators' parameters, so that
a change to those cannot change what a released file means.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

VERSION = 2  # the one that `save` writes

# Every version so far has these fields, in this order.
SAVED_NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("below", "f8"),
        ("above", "f8"),
        ("impurity", "f8"),
        ("weight", "f8"),
        ("gain", "f8"),
        ("parent", "i4"),
        ("feature", "i4"),
        ("n_rows", "i4"),
        ("missing_branch", "u2"),
        ("saw_missing", "u2"),
    ]
)
SAVED_LEVEL = np.dtype([("node", "i4"), ("code", "u2"), ("branch", "u2")])
FIELDS = {"nodes": list(SAVED_NODE.names or ()), "levels": list(SAVED_LEVEL.names or ())}

# Records come as a vector, and plain numbers as a matrix.
ARRAYS: dict[str, np.dtype[Any]] = {
    "nodes": SAVED_NODE,
    "values": np.dtype("f8"),
    "levels": SAVED_LEVEL,
    "weights": np.dtype("f8"),
    "out_of_bag": np.dtype("f8"),
}
_TREE_ARRAYS = ("nodes", "values", "levels")
_COMMON_KEYS = (
    *("format", "version", "estimator", "parameters"),
    *("features", "classes", "n_outputs", "fields", "sha256"),
)
MEMBER_KEYS = ("estimator", "parameters", "merged", "n_nodes", "n_levels", "sampling")
SAMPLING_KEYS = ("n_rows", "n_draws", "weighted")

_FIRST_VERSION_WITH = {"level_penalty": 2, "trees": 2}


class Content(NamedTuple):
    """A saved model, whichever its format."""

    header: dict[str, Any]  # JSON data
    arrays: dict[str, NDArray[Any]]  # some of ARRAYS, in that order


def names_in(header: Mapping[str, Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The keys that a header must have, and the arrays that go with it."""
    if "trees" in header and header["version"] >= _FIRST_VERSION_WITH["trees"]:
        return (*_COMMON_KEYS, "trees", "samplings", "oob_score"), tuple(ARRAYS)
    return (*_COMMON_KEYS, "merged"), _TREE_ARRAYS


def saved_parameters(names: Iterable[str], version: int) -> list[str]:
    """Those of an estimator's parameters that a version holds, sorted."""
    return sorted(name for name in names if _FIRST_VERSION_WITH.get(name, 1) <= version)
