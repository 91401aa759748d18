"""Scores a forest's out-of-bag values, as its `oob_score` asks."""

import copy
import math
import warnings
from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import get_scorer

from fasttree._base import Classes
from fasttree._base.model import data_attributes
from fasttree._core.records import Targets
from fasttree._input.targets import plain_labels
from fasttree._schema import Schema

# What scikit-learn's metrics call an argument that is to hold probabilities.
_NAMES_OF_PROBABILITIES = {"y_score", "y_prob", "y_proba", "probas_pred"}
_MadeScorer = type(get_scorer("accuracy"))  # what `make_scorer` returns


def out_of_bag_score(
    forest: Any, value: NDArray[np.float64], targets: Targets, schema: Schema, classes: Classes
) -> Any:
    """The score of the rows that have both votes and weight; NaN if there are none.

    The scorer is handed a stand-in for the forest, whose X is the out-of-bag values themselves.
    """
    is_scored = ~np.isnan(value[:, 0, 0])
    if targets.weights is not None:
        is_scored &= targets.weights > 0
    if not is_scored.any():
        return math.nan
    truth, _, weights = targets.at(np.flatnonzero(is_scored))
    scoring = forest.oob_score
    scorer = get_scorer(scoring) if isinstance(scoring, str) else scoring
    if classes is not None and isinstance(scorer, _MadeScorer):
        classes = [plain_labels(each, keep_text=len(classes) == 1)[:-1] for each in classes]
        truth = np.stack([labels[codes] for labels, codes in zip(classes, truth, strict=True)])
    elif classes is not None:
        classes = [np.arange(len(each)) for each in classes]
    stand_in = copy.copy(forest)
    vars(stand_in).update(data_attributes(schema, classes, len(truth)), _mean_value=np.asarray)

    X, y = value[is_scored], truth[0] if len(truth) == 1 else truth.T
    if isinstance(scorer, _MadeScorer):
        return _with_weights(partial(scorer, stand_in, X, y), weights)
    if not callable(scorer):
        return stand_in.score(X, y, weights)
    if classes is None or not _takes_probabilities(scorer):
        return _with_weights(partial(scorer, y, stand_in.predict(X)), weights)
    is_binary = all(len(each) == 2 for each in classes)
    shares = X[:, :, 1] if is_binary else X
    return _with_weights(partial(scorer, y, shares[:, 0] if len(classes) == 1 else shares), weights)


def _takes_probabilities(metric: Callable[..., Any]) -> bool:
    return not _NAMES_OF_PROBABILITIES.isdisjoint(signature(metric).parameters)


def _with_weights(score: Callable[..., Any], weights: NDArray[np.float64] | None) -> Any:
    if weights is None or weights.min() == weights.max():
        return score()
    try:
        return score(sample_weight=weights)
    except TypeError as error:
        if "unexpected keyword argument 'sample_weight'" not in str(error):
            raise
    warnings.warn(
        "The function given as oob_score takes no sample_weight, so the score is not weighted.",
        UserWarning,
        stacklevel=5,
    )
    return score()
