"""Forests for numbers."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
import sklearn.ensemble
from numpy.typing import ArrayLike, NDArray

from fasttree._base import BaseRegressor
from fasttree._base.dask_tables import lazy_on_dask
from fasttree._base.regressor import current_criterion
from fasttree._cart import LEVEL_PENALTY, BaseCart, DecisionTreeRegressor
from fasttree._core.parameters import FOREST, REGRESSION, Constraint, row_count
from fasttree._forest.base import BaseForest
from fasttree._input.table import read_grid

# A leaf of one row predicts that row's target at any quantile, so a forest of such leaves would
# predict the mean. A leaf needs about four rows beyond its quantile to estimate it. Near the median
# it needs twice as many, because skew pulls a small leaf's median towards the mean.
_ROWS_PER_TAIL = 4


def _predictions(value: NDArray[np.float64]) -> NDArray[np.float64]:
    return value[:, 0, 0] if value.shape[1] == 1 else value[:, :, 0]


class ForestRegressor(BaseRegressor, BaseForest):
    """The mean of the members' predictions."""

    _member_type = DecisionTreeRegressor
    _oob_name = "oob_prediction_"
    _constraints: ClassVar[Mapping[str, Constraint]] = REGRESSION | FOREST

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict the mean of the trees' predictions.

        Parameters
        ----------
        X
            As for `apply`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        """
        return _predictions(self._mean_value(X))

    def _compute_partial_dependence_recursion(
        self, grid: NDArray[Any], target_features: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        """The hook that `sklearn.inspection.partial_dependence` calls, kept in float64."""
        self._require_alike("Partial dependence by recursion")
        sums, numbers = np.zeros(len(grid)), read_grid(grid, self.schema_, target_features)
        for member in self.estimators_:
            member.tree_.compute_partial_dependence(numbers, target_features, sums)
        return sums / len(self.estimators_)

    def _template_for(self, n_rows: int) -> BaseCart:
        template = self._template()
        if self.criterion == "quantile":
            least = round(min(_ROWS_PER_TAIL / (self.quantile * (1 - self.quantile)), n_rows))
            asked = row_count(self.min_samples_leaf, n_rows, least=1)
            template.min_samples_leaf = max(asked, least)
        return template

    _oob_layout = staticmethod(_predictions)


class RandomForestRegressor(ForestRegressor, sklearn.ensemble.RandomForestRegressor):
    """Exact trees for numbers, each on a bootstrap sample: a drop-in for scikit-learn's forest.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion, quantile, monotonic_cst
        As in `DecisionTreeRegressor`. The forest predicts the mean of its trees' quantiles. So that
        a leaf has one, `min_samples_leaf` is raised to `4 / (quantile * (1 - quantile))`.
    max_features : int, float, "sqrt", "log2" or None, default=1.0
        How many features a node draws, or what share of them. By default it tries all.
    oob_score : bool, str or callable, default=False
        Predict each training row by the trees that did not draw it, and score that under
        `sample_weight`: by R², by a scorer or its name, or by a metric `oob_score(y, predicted)`.
        It needs `bootstrap`.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_leaf_nodes, \
min_impurity_decrease, ccp_alpha
        Limits on each tree's size, as in `RandomForestClassifier`.
    bootstrap, max_samples, random_state, warm_start, categorical_features, level_penalty, \
unseen_levels, smoothing, n_jobs, verbose
        As in `RandomForestClassifier`.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
        The trees. Predictions follow any change to the list.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The out-of-bag predictions, with `oob_score`. NaN for a row that every tree drew.
    estimator_, estimators_samples_, feature_importances_, oob_score_, schema_, \
feature_names_in_, is_categorical_, n_features_in_, n_outputs_
        As in `RandomForestClassifier`.

    Examples
    --------
    >>> from fasttree import RandomForestRegressor
    >>> X, y = [[1], [2], [8], [9]] * 10, [2, 2, 11, 11] * 10
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[0], [10]])
    array([ 2., 11.])
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        quantile: float = 0.5,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | str | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        level_penalty: float = LEVEL_PENALTY,
        unseen_levels: str = "average",
        smoothing: float = 0.0,
    ) -> None:
        criterion = current_criterion(criterion)
        self._store_arguments(locals())


class ExtraTreesRegressor(ForestRegressor, sklearn.ensemble.ExtraTreesRegressor):
    """Trees for numbers that draw their cuts at random: a drop-in for scikit-learn's extra trees.

    A node draws one cut of each feature that it draws, and takes the best. The parameters and
    attributes are those of `RandomForestRegressor`, except that `bootstrap` is False by default.

    Examples
    --------
    >>> from fasttree import ExtraTreesRegressor
    >>> model = ExtraTreesRegressor(random_state=0).fit([[1], [2], [8], [9]], [1, 3, 10, 12])
    >>> model.predict([[0], [10]])
    array([ 1., 12.])
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        quantile: float = 0.5,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | str | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        level_penalty: float = LEVEL_PENALTY,
        unseen_levels: str = "average",
        smoothing: float = 0.0,
    ) -> None:
        criterion = current_criterion(criterion)
        self._store_arguments(locals())
