"""A search's `scoring` as scikit-learn scorers, and how to call one on any targets."""

import copy
from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import check_scoring, get_scorer

from fasttree._base import BaseTree, BaseTreeClassifier, Classes
from fasttree._cart import DecisionTreeRegressor
from fasttree._core.parameters import InvalidParameterError
from fasttree._input.targets import class_positions, label_codes, plain_labels, read_values

_METRIC_OF_SCORE = {BaseTreeClassifier.score: "accuracy", DecisionTreeRegressor.score: "r2"}
_MadeScorer = type(get_scorer("accuracy"))  # what `make_scorer` returns


class Scorer(NamedTuple):
    """One scorer, with what the search may assume of it."""

    call: Callable[..., Any]
    metric: str | None  # scikit-learn's name for it, where that is known
    by_predictions: bool  # whether equal trees are sure to get equal scores

    @property
    def may_take_weights(self) -> bool:
        """A scorer from `make_scorer` takes any keyword, though its metric may then refuse it."""
        return self.by_predictions or "sample_weight" in signature(self.call).parameters


Scorers = dict[str | None, Scorer]  # a lone scorer is under None


def read_scoring(estimator: BaseTree, scoring: Any) -> Scorers:
    """Check `scoring`, and list its scorers by name."""
    if not isinstance(scoring, (list, tuple, set, dict)):
        return {None: _scorer(estimator, scoring)}
    if not all(isinstance(name, str) for name in scoring):
        raise InvalidParameterError(
            "Several metrics need names: pass scoring as a list of strings, or as a dict with "
            f"string keys. Got {scoring!r} instead."
        )
    named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
    return {name: _scorer(estimator, each) for name, each in named.items()}


def call_scorer(
    scorer: Callable[..., Any],
    model: BaseTree,
    X: Any,
    y: Any,
    classes: Classes,
    metadata: dict[str, Any],
) -> Any:
    """Score a fitted model, whose labels are among `classes`.

    A scorer sees the user's own targets first. A tree takes many that scikit-learn's metrics do
    not, so a scorer that refuses them is asked again with plain arrays that stand for them.
    """
    try:
        return scorer(model, X, y, **metadata)
    except TypeError, ValueError:
        model, y = _with_plain_targets(model, y, len(model.apply(X)), classes)
        return scorer(model, X, y, **metadata)


def _scorer(estimator: BaseTree, scoring: Any) -> Scorer:
    call = check_scoring(estimator, scoring)
    if scoring is None:
        metric = _METRIC_OF_SCORE.get(type(estimator).score)
    else:
        metric = scoring if isinstance(scoring, str) else None
    return Scorer(call, metric, by_predictions=bool(metric) or isinstance(call, _MadeScorer))


def _with_plain_targets(
    model: BaseTree, y: Any, n_rows: int, classes: Classes
) -> tuple[BaseTree, NDArray[Any]]:
    """`y` as an array that any metric reads, and a model that predicts in the same terms."""
    if classes is None:
        outputs = list(read_values(y, n_rows).values)
    else:
        stand_ins = [plain_labels(labels, keep_text=len(classes) == 1) for labels in classes]
        codes = label_codes(y, classes, n_rows)
        outputs = [plain[each] for plain, each in zip(stand_ins, codes, strict=True)]
        # A fold's model may know only some of the classes.
        known = class_positions(model._class_lists() or (), classes, "the model")
        fitted = [plain[each] for plain, each in zip(stand_ins, known, strict=True)]
        model = copy.copy(model)._adopt(model.tree_, model.schema_, fitted)
    return model, outputs[0] if len(outputs) == 1 else np.column_stack(outputs)
