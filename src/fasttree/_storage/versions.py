"""The keys and arrays that each version of a saved file holds."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.history import NODE_SINCE_1, NODE_SINCE_4

VERSION = 4  # the one that `save` writes

_LEVEL = np.dtype([("node", "i4"), ("code", "u2"), ("branch", "u2")])
_TREE_ARRAYS = ("nodes", "values", "levels", "unsmoothed")
_FOREST_ARRAYS = (*_TREE_ARRAYS, "weights", "out_of_bag")
_COMMON_KEYS = (
    *("format", "version", "estimator", "parameters"),
    *("features", "classes", "n_outputs", "fields", "sha256"),
)
MEMBER_KEYS = ("estimator", "parameters", "merged", "edited", "n_nodes", "n_levels", "sampling")
SAMPLING_KEYS = ("n_rows", "n_draws", "weighted")

_FIRST_VERSION_WITH = {"trees": 2, "unsmoothed": 3, "edited": 3}


class SavedModel(NamedTuple):
    """A saved model, whichever its format."""

    header: dict[str, Any]  # JSON data
    arrays: dict[str, NDArray[Any]]  # in the order that `names_in` gives


def names_in(header: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The keys that a header must have, and the arrays that go with it."""
    version = header["version"]
    is_forest = "trees" in header and version >= _FIRST_VERSION_WITH["trees"]
    own_keys = ("trees", "samplings", "oob_score") if is_forest else ("merged", "edited")
    arrays = _FOREST_ARRAYS if is_forest else _TREE_ARRAYS
    return held_in(version, (*_COMMON_KEYS, *own_keys)), held_in(version, arrays)


def held_in(version: int, names: Iterable[str]) -> list[str]:
    """Those of some keys or arrays that a version holds."""
    return [name for name in names if _FIRST_VERSION_WITH.get(name, 1) <= version]


def dtype_in(version: int, array: str) -> np.dtype[Any]:
    """The type of an array's items. Records come as a vector, and plain numbers as a matrix."""
    if array == "nodes":
        return NODE_SINCE_4 if version >= 4 else NODE_SINCE_1
    return _LEVEL if array == "levels" else np.dtype("f8")


def fields_in(version: int) -> dict[str, list[str]]:
    """The names of the entries in each kind of record."""
    return {array: list(dtype_in(version, array).names or ()) for array in ("nodes", "levels")}
