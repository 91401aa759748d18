"""A tree or a forest as the trees whose mean it predicts."""

from fasttree._base import BaseTree
from fasttree._forest import BaseForest
from fasttree._tree import Tree


def trees_of(estimator: BaseTree | BaseForest, caller: str) -> list[Tree]:
    """The trees, which `caller` needs to read columns and number classes as the estimator does."""
    if isinstance(estimator, BaseTree):
        return [estimator.tree_]
    estimator._require_alike(caller)
    return [member.tree_ for member in estimator.estimators_]
