"""Finding the fitted tree or forest inside a Pipeline or a search, and the trees inside that."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fasttree._base import BaseTree
from fasttree._forest import BaseForest
from fasttree._tree import Tree


def unwrap(model: Any) -> tuple[BaseTree, list[Any]]:
    """The fitted tree in a model, and the transformers that rows pass on their way to it."""
    estimator, transformers = _innermost(model)
    return _one_tree(estimator), transformers


def whole_model(model: Any, caller: str) -> BaseTree | BaseForest:
    """The fitted tree or forest, unless `caller` would silently leave out earlier steps."""
    estimator, transformers = _innermost(model)
    if transformers:
        raise ValueError(
            f"{caller} cannot include the Pipeline's {type(transformers[0]).__name__}. "
            "Fit the tree on the raw columns, or pass pipeline[-1] for the tree alone."
        )
    return estimator


def whole_tree(model: Any, caller: str) -> BaseTree:
    """Like `whole_model`, for a caller that takes no forest."""
    return _one_tree(whole_model(model, caller))


def trees_of(estimator: BaseTree | BaseForest, caller: str) -> list[Tree]:
    """The trees whose mean it predicts. They must read columns and number classes as it does."""
    if isinstance(estimator, BaseTree):
        return [estimator.tree_]
    estimator._require_alike(caller)
    return [member.tree_ for member in estimator.estimators_]


def _one_tree(estimator: BaseTree | BaseForest) -> BaseTree:
    if isinstance(estimator, BaseForest):
        raise TypeError(
            f"Expected one tree, but this {type(estimator).__name__} has "
            f"{len(estimator.estimators_):,}. Pass one of them, as forest.estimators_[i]."
        )
    return estimator


def _innermost(model: Any) -> tuple[BaseTree | BaseForest, list[Any]]:
    transformers: list[Any] = []
    while not isinstance(model, BaseTree | BaseForest):
        if isinstance(model, Pipeline):
            *earlier, model = (step for _, step in model.steps)
            transformers += [step for step in earlier if hasattr(step, "transform")]
        elif hasattr(model, "refit"):
            check_is_fitted(model)
            if not hasattr(model, "best_estimator_"):
                raise ValueError("This search has no tree to show: it was run with refit=False.")
            model = model.best_estimator_
        else:
            kind = type(model)
            raise TypeError(
                "Expected one of fasttree's trees, or a Pipeline or search that ends in one. "
                f"Got {kind.__module__}.{kind.__name__} instead."
            )
    check_is_fitted(model)
    return model, transformers
