"""scikit-learn's own trees in fasttree's form, for the views that stand in for its functions."""

from typing import Any

from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import check_is_fitted

from fasttree._base import BaseTree
from fasttree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._convert.from_sklearn import from_sklearn


def drawable(model: Any) -> Any:
    """A look-alike of a scikit-learn tree, only for showing; any other model as it is."""
    if isinstance(model, BaseTree) or not isinstance(model, BaseDecisionTree):
        return model
    check_is_fitted(model)
    tree, schema, classes = from_sklearn(model)
    twin = DecisionTreeRegressor() if classes is None else DecisionTreeClassifier()
    twin.set_params(criterion=model.criterion if isinstance(model.criterion, str) else "impurity")
    return twin._adopt(tree, schema, classes)
