"""scikit-learn's own trees in fasttree's form, for the views that stand in for its functions."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import check_is_fitted

from fasttree._base import BaseTree
from fasttree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._core.records import LEAF, LEVEL, NO_BRANCH, NODE
from fasttree._schema import Feature, Schema
from fasttree._tree import Tree


def drawable(model: Any) -> Any:
    """A look-alike of a scikit-learn tree; any other model as it is.

    It is only for showing: it does not round its input to float32, as the original does.
    """
    if isinstance(model, BaseTree) or not isinstance(model, BaseDecisionTree):
        return model
    check_is_fitted(model)
    twin: BaseTree
    if is_classifier(model):
        twin = DecisionTreeClassifier()
        classes = [model.classes_] if model.n_outputs_ == 1 else list(model.classes_)
    else:
        twin, classes = DecisionTreeRegressor(), None
    twin.set_params(criterion=model.criterion if isinstance(model.criterion, str) else "impurity")
    source = model.tree_
    tree = Tree(
        _nodes(source),
        source.value,
        np.empty(0, LEVEL),
        n_features=source.n_features,
        n_classes=None if classes is None else tuple(map(len, classes)),
        multiway=False,
    )
    names = getattr(model, "feature_names_in_", [None] * source.n_features)
    return twin._adopt(tree, Schema(tuple(map(Feature, names))), classes)


def _nodes(source: Any) -> Any:
    is_split = source.children_left >= 0
    splits = np.flatnonzero(is_split)
    nodes = np.zeros(source.node_count, NODE)
    nodes["parent"][0] = -1
    for children in (source.children_left, source.children_right):
        nodes["parent"][children[splits]] = splits
    nodes["feature"] = np.where(is_split, source.feature, LEAF)
    nodes["threshold"] = np.where(is_split, source.threshold, LEAF)
    # The training values beside a threshold are not recorded, so no rounding is ruled out.
    nodes["below"], nodes["above"] = -np.inf, np.inf
    nodes["impurity"] = source.impurity.clip(min=0)
    nodes["weight"] = source.weighted_n_node_samples
    nodes["n_rows"] = source.n_node_samples
    nodes["missing_branch"] = NO_BRANCH
    nodes["missing_branch"][splits] = source.missing_go_to_left[splits] == 0
    nodes["saw_missing"] = np.isinf(nodes["threshold"])
    return nodes
