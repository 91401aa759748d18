"""Forests for labels."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import sklearn.ensemble
from numpy.typing import ArrayLike, NDArray

from fasttree._base import BaseClassifier, Classes
from fasttree._base.dask_tables import lazy_on_dask
from fasttree._cart import LEVEL_PENALTY, DecisionTreeClassifier
from fasttree._core.parameters import FOREST, FOREST_CLASS_WEIGHT, ClassWeight, Constraint
from fasttree._core.records import Table, Targets
from fasttree._forest.base import BaseForest
from fasttree._forest.sampling import balancing_weights
from fasttree._input.targets import read_labels, read_weights
from fasttree._tree.tree import likeliest


class ForestClassifier(BaseClassifier, BaseForest):
    """Labels and probabilities from the members' mean class shares."""

    _member_type = DecisionTreeClassifier
    _oob_name = "oob_decision_function_"
    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "criterion": DecisionTreeClassifier._constraints["criterion"],
        "class_weight": FOREST_CLASS_WEIGHT,
        **FOREST,
    }

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's likeliest class, the first in `classes_` on a tie.

        Parameters
        ----------
        X
            As for `apply`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The labels.
        """
        return self._labels(likeliest(self._mean_value(X)))

    @lazy_on_dask
    def predict_proba(self, X: Any) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        """Predict the mean of the trees' probabilities.

        Parameters
        ----------
        X
            As for `apply`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of one for each output
            Probabilities, in the order of `classes_`.
        """
        return self._by_output(self._mean_value(X))

    def _read_targets(
        self, y: Any, n_rows: int, sample_weight: Any, fitted: Classes = None
    ) -> tuple[Targets, Classes]:
        if not isinstance(self.class_weight, str):
            return super()._read_targets(y, n_rows, sample_weight, fitted)
        if self.warm_start:
            # scikit-learn's tests expect a warning.
            warnings.warn(
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for '
                "warm_start: each fit balances its own rows. For one set of weights, pass a dict.",
                UserWarning,
                stacklevel=3,
            )
        targets, classes = read_labels(y, n_rows, sample_weight, fitted=fitted)
        if self._balances_samples():
            return targets, classes
        with np.errstate(over="ignore", invalid="ignore"):
            weights = balancing_weights(targets)
        return targets._replace(weights=read_weights(weights, n_rows)), classes

    def _balances_samples(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _check_out_of_bag(self, kept: Sequence[Any], table: Table, targets: Targets) -> None:
        super()._check_out_of_bag(kept, table, targets)
        if len(targets.values) > 1 and max(targets.n_classes or ()) > 2:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several "
                "outputs, each may have two classes at most."
            )

    @staticmethod
    def _oob_layout(value: NDArray[np.float64]) -> NDArray[np.float64]:
        return value[:, 0] if value.shape[1] == 1 else value.swapaxes(1, 2)


class RandomForestClassifier(ForestClassifier, sklearn.ensemble.RandomForestClassifier):
    """Exact trees for labels, each on a bootstrap sample: a drop-in for scikit-learn's forest.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As in `DecisionTreeClassifier`. A tree counts a row once, however often it drew it, and a
        share of the rows is a share of all of X.
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        How many features a node draws, or what share of them.
    max_leaf_nodes, min_impurity_decrease
        As in `DecisionTreeClassifier`.
    bootstrap : bool, default=True
        Whether each tree draws its rows, with replacement and in proportion to their weights.
        Otherwise it takes them all, with their weights.
    oob_score : bool, str or callable, default=False
        Predict each training row by the trees that did not draw it, and score that under
        `sample_weight`: by accuracy, by a scorer or its name, or by a metric
        `oob_score(y, predicted)` on positions in `classes_`. A metric such as `roc_auc_score` gets
        probabilities. It needs `bootstrap`.
    n_jobs : int, optional
        Threads for fit and predict. By default large inputs use the usable cores, up to
        `OMP_NUM_THREADS`. The forest and its predictions are the same for any number.
    random_state : int or numpy.random.RandomState, optional
        Seeds the trees. With None they are seeded from NumPy's global generator.
    verbose : bool or int, default=0
        Show a progress bar during the fit.
    warm_start : bool, default=False
        Let `fit` keep the trees that there are, and add more up to `n_estimators`.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        A weight for each label, in one dict an output. It multiplies `sample_weight`. "balanced"
        gives every class the same total weight, and "balanced_subsample" does so within each
        tree's sample.
    ccp_alpha : float, default=0.0
        The cost of a leaf, by which each tree is pruned.
    max_samples : int or float, optional
        How many rows a tree draws; by default as many as X has. A float is a share of the rows,
        or of their total weight. It needs `bootstrap`.
    unseen_levels : {"average", "missing"}, default="average"
        A row whose level a node never saw gets the average of the node's two sides or, with
        "missing", follows the missing values.
    monotonic_cst, categorical_features, level_penalty, smoothing
        As in `DecisionTreeClassifier`.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
        The trees. Predictions follow any change to the list.
    estimator_ : DecisionTreeClassifier
        An unfitted tree with their parameters.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    feature_importances_ : ndarray of shape (n_features,)
        The mean of the trees' importances.
    oob_score_ : float
        The out-of-bag score, with `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes) or \
(n_samples, n_classes, n_outputs)
        The out-of-bag probabilities, with `oob_score`. NaN for a row that every tree drew.
    schema_, classes_, n_classes_, feature_names_in_, is_categorical_, n_features_in_, n_outputs_
        As in `DecisionTreeClassifier`.

    Examples
    --------
    >>> from fasttree import RandomForestClassifier
    >>> X, y = [[1, "red"], [2, "blue"], [3, "red"], [4, "blue"]] * 5, ["no", "yes"] * 10
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[2, "blue"]]).tolist()
    ['yes']
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | str | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        level_penalty: float = LEVEL_PENALTY,
        unseen_levels: str = "average",
        smoothing: float = 0.0,
    ) -> None:
        self._store_arguments(locals())


class ExtraTreesClassifier(ForestClassifier, sklearn.ensemble.ExtraTreesClassifier):
    """Trees for labels that draw their cuts at random: a drop-in for scikit-learn's extra trees.

    A node draws one cut of each feature that it draws, and takes the best. The parameters and
    attributes are those of `RandomForestClassifier`, except that `bootstrap` is False by default.

    Examples
    --------
    >>> from fasttree import ExtraTreesClassifier
    >>> model = ExtraTreesClassifier(random_state=0).fit([[1], [2], [8], [9]], [0, 0, 1, 1])
    >>> model.predict([[0], [10]])
    array([0, 1])
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | str | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        level_penalty: float = LEVEL_PENALTY,
        unseen_levels: str = "average",
        smoothing: float = 0.0,
    ) -> None:
        self._store_arguments(locals())
