"""What each version of the stored format added, for files and pickles alike.

It is spelled out here, not derived from the tree's records or the estimators' parameters, so that
a change to those cannot change what a stored model means.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import require_fields
from numpy.typing import NDArray

from fasttree._core.records import NODE

_FIELDS_OF_EVERY_NODE = [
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
]
NODE_SINCE_1 = np.dtype([*_FIELDS_OF_EVERY_NODE, ("saw_missing", "u2")])
NODE_SINCE_4 = np.dtype([*_FIELDS_OF_EVERY_NODE, ("saw_missing", "u1"), ("stops_unseen", "u1")])


class Addition(NamedTuple):
    """A parameter that some estimators gained."""

    version: int
    name: str
    earlier_value: Any  # which describes the fits of the versions before
    estimators: tuple[str, ...]


_CART = "DecisionTreeClassifier", "DecisionTreeRegressor"
_OTHER_TREES = "ID3Classifier", "LookaheadTreeClassifier", "LookaheadTreeRegressor"
_FOREST_REGRESSORS = "RandomForestRegressor", "ExtraTreesRegressor"
_FORESTS = "RandomForestClassifier", "ExtraTreesClassifier", *_FOREST_REGRESSORS

_ADDITIONS = (
    Addition(2, "level_penalty", 0.0, _CART),
    Addition(3, "smoothing", 0.0, (*_CART, *_OTHER_TREES, *_FORESTS)),
    Addition(3, "quantile", 0.5, ("DecisionTreeRegressor", *_FOREST_REGRESSORS)),
    Addition(4, "unseen_levels", "missing", (*_CART, *_FORESTS)),
)


def parameters_added(estimator: type, after_version: int = 1) -> dict[str, Any]:
    """The parameters that a class gained after a version, each with its earlier value."""
    lineage = {each.__name__ for each in estimator.__mro__}
    return {
        addition.name: addition.earlier_value
        for addition in _ADDITIONS
        if addition.version > after_version and not lineage.isdisjoint(addition.estimators)
    }


def current_nodes(nodes: Any, multiway: Any) -> Any:
    """Stored node records in today's form. Anything else is returned as it is, to be checked."""
    if not isinstance(nodes, np.ndarray) or nodes.dtype.newbyteorder("=") != NODE_SINCE_1:
        return nodes
    current: NDArray[Any] = require_fields(nodes, NODE)
    current["saw_missing"] = nodes["saw_missing"].clip(max=2)  # so that a bad flag stays bad
    current["stops_unseen"] = np.isnan(nodes["threshold"]) & bool(multiway)
    return current
