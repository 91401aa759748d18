"""What each version of the saved format holds.

It is spelled out here, not derived from the tree's records or the estimators' parameters, so that
a change to those cannot change what a released file means.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

VERSION = 3  # the one that `save` writes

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
    "unsmoothed": np.dtype("f8"),
    "weights": np.dtype("f8"),
    "out_of_bag": np.dtype("f8"),
}
_TREE_ARRAYS = ("nodes", "values", "levels", "unsmoothed")
_COMMON_KEYS = (
    *("format", "version", "estimator", "parameters"),
    *("features", "classes", "n_outputs", "fields", "sha256"),
)
MEMBER_KEYS = ("estimator", "parameters", "merged", "edited", "n_nodes", "n_levels", "sampling")
SAMPLING_KEYS = ("n_rows", "n_draws", "weighted")

_FIRST_VERSION_WITH = {
    **dict.fromkeys(("level_penalty", "trees"), 2),
    **dict.fromkeys(("smoothing", "quantile", "unsmoothed", "edited"), 3),
}


class Content(NamedTuple):
    """A saved model, whichever its format."""

    header: dict[str, Any]  # JSON data
    arrays: dict[str, NDArray[Any]]  # some of ARRAYS, in that order


def names_in(header: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The keys that a header must have, and the arrays that go with it."""
    version = header["version"]
    is_forest = "trees" in header and version >= _FIRST_VERSION_WITH["trees"]
    own_keys = ("trees", "samplings", "oob_score") if is_forest else ("merged", "edited")
    arrays = ARRAYS if is_forest else _TREE_ARRAYS
    return held_in(version, (*_COMMON_KEYS, *own_keys)), held_in(version, arrays)


def held_in(version: int, names: Iterable[str]) -> list[str]:
    """Those of some keys, arrays or parameters that a version holds."""
    return [name for name in names if _FIRST_VERSION_WITH.get(name, 1) <= version]
