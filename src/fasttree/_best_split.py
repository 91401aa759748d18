"""The best split of one node."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fasttree._cart import BaseCart, DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._core.parameters import REGRESSION, check_parameters, one_of
from fasttree._tree.growth import split_once

_ROOT, _LEFT, _RIGHT = range(3)

_ESTIMATORS: dict[str, type[DecisionTreeClassifier | DecisionTreeRegressor]] = {
    "gini": DecisionTreeClassifier,
    "entropy": DecisionTreeClassifier,
    "log_loss": DecisionTreeClassifier,
    "squared_error": DecisionTreeRegressor,
    "absolute_error": DecisionTreeRegressor,
    "poisson": DecisionTreeRegressor,
    "quantile": DecisionTreeRegressor,
}


@dataclass(frozen=True)
class Split:
    """A division of rows in two, as `best_split` returns it.

    Attributes
    ----------
    feature : int
        The index of the column that decides.
    threshold : float
        A row goes left when its value is at most this. NaN for a split on levels.
    impurity : float
        The weighted mean of the two sides' impurities.
    impurity_left, impurity_right : float
        The impurity of each side.
    gain : float
        The impurity of all the rows together, less `impurity`.
    """

    feature: int
    threshold: float
    impurity: float
    impurity_left: float
    impurity_right: float
    gain: float
    _stump: BaseCart = field(repr=False, compare=False)

    def goes_left(self, X: Any) -> NDArray[np.bool_]:
        """Tell which rows go left, missing values and levels included.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with the columns that `best_split` was given.

        Returns
        -------
        ndarray of shape (n_samples,)
            True for the left side.
        """
        return np.equal(self._stump.apply(X), _LEFT)


def best_split(
    X: Any,
    y: ArrayLike,
    *,
    criterion: str = "gini",
    quantile: float = 0.5,
    sample_weight: ArrayLike | None = None,
) -> Split | None:
    """Find the split of these rows that leaves the least impurity.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The features.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Labels, or numbers for a regressor's criterion.
    criterion : str, default="gini"
        The impurity: any of `DecisionTreeClassifier`'s or `DecisionTreeRegressor`'s.
    quantile : float, default=0.5
        The quantile for `criterion="quantile"`.
    sample_weight : float or array-like of shape (n_samples,), optional
        Finite weights, none negative.

    Returns
    -------
    Split or None
        The best split, of the lowest feature and threshold on a tie. None if y is constant or
        the rows allow no split.

    Examples
    --------
    >>> from fasttree import best_split
    >>> split = best_split([[1], [2], [4]], ["a", "a", "b"])
    >>> split.threshold, split.impurity
    (3.0, 0.0)
    """
    loss = {"criterion": criterion, "quantile": quantile}
    check_parameters("best_split", loss, REGRESSION | {"criterion": one_of(*_ESTIMATORS)})
    stump = _ESTIMATORS[criterion](max_depth=1, level_penalty=0.0)
    stump.__dict__.update(loss)
    table, schema = stump._read_training(X)
    targets, classes = stump._read_targets(y, table.n_rows, sample_weight)
    rules, n_threads = stump._rules(table, targets), stump._thread_count()
    stump._adopt(split_once(table, targets, rules, n_threads=n_threads), schema, classes)
    nodes = stump.tree_.nodes
    if len(nodes) == 1:
        return None
    root, sides = nodes[_ROOT], nodes[_LEFT:]
    return Split(
        feature=int(root["feature"]),
        threshold=float(root["threshold"]),
        impurity=float(sides["impurity"] @ (sides["weight"] / root["weight"])),
        impurity_left=float(nodes["impurity"][_LEFT]),
        impurity_right=float(nodes["impurity"][_RIGHT]),
        gain=float(root["gain"] * root["impurity"]),
        _stump=stump,
    )
