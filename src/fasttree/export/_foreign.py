"""scikit-learn's own trees in fasttree's form, for the views that stand in for its functions."""

from typing import Any

import numpy as np
from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import check_is_fitted

from fasttree._base import BaseTree
from fasttree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._convert.from_sklearn import from_sklearn
from fasttree._tree import Tree


def drawable(model: Any, *, exact: bool = False) -> Any:
    """A look-alike of a scikit-learn tree, only for showing; any other model as it is.

    If `exact`, its thresholds are not the ones that scikit-learn prints, but those at which a
    float64 changes sides, given that scikit-learn first rounds it to float32.
    """
    if isinstance(model, BaseTree) or not isinstance(model, BaseDecisionTree):
        return model
    check_is_fitted(model)
    tree, schema, classes = from_sklearn(model)
    if exact:
        tree = _before_rounding(tree)
    twin = DecisionTreeRegressor() if classes is None else DecisionTreeClassifier()
    twin.set_params(criterion=model.criterion if isinstance(model.criterion, str) else "impurity")
    return twin._adopt(tree, schema, classes)


def _before_rounding(tree: Tree) -> Tree:
    """The tree with each threshold at the greatest float64 whose float32 is within it."""
    nodes = tree.nodes.copy()
    cuts = ~tree.is_leaf & np.isfinite(nodes["threshold"])
    thresholds = nodes["threshold"][cuts]
    last = thresholds.astype(np.float32)
    last = np.where(last > thresholds, np.nextafter(last, np.float32(-np.inf)), last)
    halfway = (last.astype(np.float64) + np.nextafter(last, np.float32(np.inf))) / 2
    rounds_down = halfway.astype(np.float32) == last  # a tie goes to the even neighbour
    nodes["threshold"][cuts] = np.where(rounds_down, halfway, np.nextafter(halfway, -np.inf))
    return tree._with(nodes=nodes)
