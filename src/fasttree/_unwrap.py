"""Finding the fitted tree inside a Pipeline or a search."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fasttree._base import BaseTree


def unwrap(model: Any) -> tuple[BaseTree, list[Any]]:
    """The fitted tree in a model, and the transformers that rows pass on their way to it."""
    transformers: list[Any] = []
    while not isinstance(model, BaseTree):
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


def whole_tree(model: Any, caller: str) -> BaseTree:
    """The fitted tree in a model, unless `caller` would silently leave out earlier steps."""
    estimator, transformers = unwrap(model)
    if transformers:
        raise ValueError(
            f"{caller} cannot include the Pipeline's {type(transformers[0]).__name__}. "
            "Fit the tree on the raw columns, or pass pipeline[-1] for the tree alone."
        )
    return estimator
