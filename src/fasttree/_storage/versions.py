"""What each version of the saved format holds.

It is spelled out here, not derived from the tree's records or the estimators' parameters, so that
a change to those cannot change what a released file means.
"""

from collections.abc import Iterable

import numpy as np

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

_FIRST_VERSION_WITH = {"level_penalty": 2}


def saved_parameters(names: Iterable[str], version: int) -> list[str]:
    """Those of an estimator's parameters that a version holds, sorted."""
    return sorted(name for name in names if _FIRST_VERSION_WITH.get(name, 1) <= version)
