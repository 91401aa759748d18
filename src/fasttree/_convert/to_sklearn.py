"""A CART tree as one of scikit-learn's own, for tools that demand that class."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import sklearn.tree
from numpy.typing import NDArray
from sklearn.tree._tree import NODE_DTYPE
from sklearn.tree._tree import Tree as SklearnTree

from fasttree._describe.named import NamedTree

_FITTED = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "max_features_",
    "classes_",
    "n_classes_",
)


def to_sklearn(subject: NamedTree, own: Mapping[str, Any]) -> Any:
    """A fitted scikit-learn tree that sends every training row to the same leaf."""
    tree = subject.tree
    for name, feature in zip(subject.names, subject.features, strict=True):
        if feature.kind not in ("number", "boolean"):
            kind = feature.kind if feature.unit else "categorical"
            raise ValueError(
                f"scikit-learn's trees take only numbers, but column {name!r} is {kind}. "
                "Encode it as numbers and refit."
            )
    fields = {
        "left_child": tree.children_left,
        "right_child": tree.children_right,
        "feature": tree.feature,
        "threshold": _float32_thresholds(subject),
        "impurity": tree.impurity,
        "n_node_samples": tree.n_node_samples,
        "weighted_n_node_samples": tree.weighted_n_node_samples,
        "missing_go_to_left": tree.missing_go_to_left,
    }
    if unknown := set(NODE_DTYPE.names) - fields.keys():
        raise ValueError(
            f"scikit-learn {sklearn.__version__} has node fields that fasttree does not know: "
            f"{sorted(unknown)}."
        )
    nodes = np.zeros(tree.node_count, NODE_DTYPE)
    for name in NODE_DTYPE.names:
        nodes[name] = fields[name]

    is_classifier = subject.classes is not None
    twin = (
        sklearn.tree.DecisionTreeClassifier if is_classifier else sklearn.tree.DecisionTreeRegressor
    )()
    vars(twin).update(
        {name: deepcopy(own[name]) for name in (*vars(twin), *_FITTED) if name in own}
    )
    twin.tree_ = SklearnTree(tree.n_features, tree.n_classes.copy(), tree.n_outputs)
    twin.tree_.__setstate__(
        {
            "max_depth": tree.max_depth,
            "node_count": tree.node_count,
            "nodes": nodes,
            "values": tree.value.copy(),
        }
    )
    return twin


def _float32_thresholds(subject: NamedTree) -> NDArray[np.float64]:
    """Thresholds that still part the training values after scikit-learn has rounded those."""
    nodes = subject.tree.nodes
    with np.errstate(over="ignore"):
        below, above = (nodes[side].astype(np.float32).astype(float) for side in ("below", "above"))
    for faulty, reason in (
        (np.isinf(below) | np.isinf(above), "cannot hold"),
        (below == above, "cannot tell apart"),
    ):
        if faulty.any():
            node = nodes[faulty.argmax()]
            raise ValueError(
                f"scikit-learn rounds its input to float32, which {reason} the values "
                f"{node['below']} and {node['above']} of column "
                f"{subject.names[node['feature']]!r} that node {faulty.argmax()} separates. "
                "Shift or scale the column and refit."
            )
    threshold = nodes["threshold"]
    return np.where((threshold < below) | (threshold >= above), below / 2 + above / 2, threshold)
