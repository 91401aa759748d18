"""A search's `scoring` as scikit-learn scorers, with what the search may assume of each."""

import warnings
from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring

from fasttree._base import BaseTree
from fasttree._core.parameters import InvalidParameterError

_METRIC_OF_SCORE = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}


class Scorer(NamedTuple):
    """One scorer."""

    call: Callable[..., Any]
    metric: str | None  # scikit-learn's name for it, where that is known
    weighted: bool  # whether to pass it `sample_weight`
    by_predictions: bool  # whether equal trees are sure to get equal scores


Scorers = dict[str | None, Scorer]  # a lone scorer is under None


def read_scoring(estimator: BaseTree, scoring: Any, *, weighted: bool) -> Scorers:
    """Check `scoring`, and warn of a scorer that would ignore the weights."""
    if not isinstance(scoring, (list, tuple, set, dict)):
        return {None: _scorer(estimator, scoring, weighted)}
    if not all(isinstance(name, str) for name in scoring):
        raise InvalidParameterError(
            "Several metrics need names: pass scoring as a list of strings, or as a dict with "
            f"string keys. Got {scoring!r} instead."
        )
    named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
    return {name: _scorer(estimator, each, weighted) for name, each in named.items()}


def _scorer(estimator: BaseTree, scoring: Any, weighted: bool) -> Scorer:
    call = check_scoring(estimator, scoring)
    if scoring is None:
        metric = _METRIC_OF_SCORE.get(type(estimator).score)
    else:
        metric = scoring if isinstance(scoring, str) else None
    # What `make_scorer` returns takes any keyword, and hands it to the function that it wraps.
    wrapped = getattr(call, "_score_func", None)
    function = wrapped or scoring or estimator.score
    if weighted and "sample_weight" not in signature(function).parameters:
        message = f"The scorer {call} takes no sample_weight, so its scores ignore the weights."
        warnings.warn(message, UserWarning, stacklevel=4)
        weighted = False
    return Scorer(call, metric, weighted, by_predictions=bool(metric or wrapped))
