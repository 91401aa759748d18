"""The best split of one node."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fasttree._base import BaseTree
from fasttree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._core.parameters import REGRESSION, check_parameters, one_of
from fasttree._core.records import criterion_named
from fasttree._describe.captions import MOST_LEVELS
from fasttree._describe.wording import Wording

_ROOT, _LEFT = range(2)
_DECIMALS = 3

_ESTIMATORS: dict[str, type[DecisionTreeClassifier | DecisionTreeRegressor]] = {
    "gini": DecisionTreeClassifier,
    "entropy": DecisionTreeClassifier,
    "log_loss": DecisionTreeClassifier,
    "squared_error": DecisionTreeRegressor,
    "absolute_error": DecisionTreeRegressor,
    "poisson": DecisionTreeRegressor,
    "quantile": DecisionTreeRegressor,
}


@dataclass(frozen=True, repr=False)
class Split:
    """A division of rows, as `best_split` and `competing_splits` return it.

    It prints as the condition for going left, or as all the branches of a multiway split.

    Attributes
    ----------
    feature : int
        The index of the column that decides.
    name : str
        Its name, or "x0", "x1" and so on.
    levels : tuple or None
        The levels that go left. None for a column without levels, and for a split of over two
        branches.
    threshold : float
        A row goes left when its value is at most this. NaN for a split on levels.
    impurity : float
        The weighted mean of the branches' impurities.
    impurity_left, impurity_right : float
        The impurity of each side. NaN for a split of over two branches.
    gain : float
        The impurity of all the rows together, less `impurity`.
    """

    feature: int
    name: str
    levels: tuple[Any, ...] | None
    threshold: float
    impurity: float
    impurity_left: float
    impurity_right: float
    gain: float
    _stump: BaseTree = field(compare=False)

    def __repr__(self) -> str:
        subject = self._stump._named_tree()
        wording = Wording(subject, _DECIMALS, most_levels=MOST_LEVELS)
        texts = [wording.branch(condition) for _, condition in subject.branches.of(_ROOT)]
        if len(texts) == 2:
            del texts[1]
        elif len(texts) > MOST_LEVELS:
            texts[MOST_LEVELS:] = [f"and {len(texts) - MOST_LEVELS} more"]
        return f"Split({wording.name(self.feature)} {' | '.join(texts)}, gain={self.gain:.4g})"

    def goes_left(self, X: Any) -> NDArray[np.bool_]:
        """Tell which rows go left, missing values and levels included.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with the columns on which the split was found.

        Returns
        -------
        ndarray of shape (n_samples,)
            True for the left side, which is the first branch.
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
    criterion_named(criterion, quantile)  # a classifier would not look at the quantile
    stump = _ESTIMATORS[criterion](max_depth=1, level_penalty=0.0)
    stump.__dict__.update(loss)
    table, schema = stump._read_training(X)
    targets, classes = stump._read_targets(y, table.n_rows, sample_weight)
    stump._adopt(stump._grow(table, targets), schema, classes)
    return split_of(stump) if stump.tree_.node_count > 1 else None


def split_of(stump: BaseTree) -> Split:
    """The one split of a fitted estimator."""
    nodes, listed = stump.tree_.nodes, stump.tree_.levels
    root, branches = nodes[_ROOT], nodes[_LEFT:]
    feature, threshold = int(root["feature"]), float(root["threshold"])
    is_binary = len(branches) == 2
    own = stump.schema_.features[feature]
    if own.kind == "ordered":
        levels = tuple(level for code, level in enumerate(own.levels) if code <= threshold)
    else:
        levels = tuple(own.levels[code] for code in listed["code"][listed["branch"] == 0])
    left, right = branches["impurity"].tolist() if is_binary else (np.nan, np.nan)
    return Split(
        feature=feature,
        name=f"x{feature}" if own.name is None else own.name,
        levels=levels if own.levels and is_binary else None,
        threshold=threshold,
        impurity=float(branches["impurity"] @ (branches["weight"] / root["weight"])),
        impurity_left=left,
        impurity_right=right,
        gain=float(root["gain"] * root["impurity"]),
        _stump=stump,
    )
