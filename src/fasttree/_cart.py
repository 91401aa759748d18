"""Binary trees with scikit-learn's interface.

The estimators derive from scikit-learn's so that its tools recognise them. They inherit that
identity and nothing else: every method that touches a tree is defined here or in `_base`.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.tree
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier

from fasttree._base import BaseTree, BaseTreeClassifier, BaseTreeRegressor, Classes
from fasttree._base.regressor import current_criterion
from fasttree._core.parameters import (
    CART,
    CLASS_WEIGHT,
    REGRESSION,
    ClassWeight,
    Constraint,
    feature_count,
    monotonic_signs,
    one_of,
    seed_of,
)
from fasttree._core.records import Criterion, Rules, Table, Targets, criterion_named
from fasttree._input.frames import is_dask
from fasttree._input.table import read_grid
from fasttree._schema import Schema
from fasttree._tree import Tree

LEVEL_PENALTY = 1.25  # chosen by held-out scores on real tables; docs/method.md has the rule


class BaseCart(BaseTree):
    """What the classifier and the regressor share beyond `BaseTree`."""

    def to_sklearn(self) -> Any:
        """Return the same tree as one of scikit-learn's own, for tools such as shap.

        Returns
        -------
        sklearn.tree.DecisionTreeClassifier or sklearn.tree.DecisionTreeRegressor
            A fitted estimator, which rounds its input to float32.

        Raises
        ------
        ValueError
            If scikit-learn cannot represent the tree, or would route training values differently.
        """
        from fasttree._convert.to_sklearn import twin_tree

        return twin_tree(self)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        if not is_dask(X):
            return super()._fit(X, y, sample_weight)
        from fasttree._distributed.fitting import fit_tree
        from fasttree._distributed.parts import Reading

        reading = Reading(
            self.categorical_features,
            keep_identifiers=self._keeps_identifiers(),
            has_classes=is_classifier(self),
            class_weight=getattr(self, "class_weight", None),
            is_poisson=self.criterion == "poisson",
        )
        self._check_suits_dask()
        execution = {"n_threads": self._thread_count(), "verbose": self.verbose}
        tree, layout = fit_tree(X, y, sample_weight, reading, self._rules, **execution)
        return self._finish_fit(tree, layout.schema, layout.classes)

    def _check_suits_dask(self) -> None:
        if self.criterion in ("absolute_error", "quantile"):
            setting = f"criterion={self.criterion!r}"
            reason = "a median or other quantile cannot be found from sums over partitions"
        elif self.splitter == "random":
            setting, reason = "splitter='random'", "only the best cut is searched for by sums"
        elif self.monotonic_cst is not None and np.any(self.monotonic_cst):
            setting, reason = "monotonic_cst", "the bounds on sums do not allow for constraints"
        else:
            return
        raise ValueError(
            f"A Dask table cannot be fitted with {setting}: {reason}. If the table fits in memory, "
            "pass X.compute() and y.compute()."
        )

    def _keeps_identifiers(self) -> bool:
        return bool(self.level_penalty == 0)

    def _criterion(self) -> Criterion:
        return criterion_named(self.criterion)

    def _rules(self, table: Table, targets: Targets) -> Rules:
        n_drawn = feature_count(self.max_features, table.n_features)
        draws_features, draws_cuts = n_drawn < table.n_features, self.splitter == "random"
        return self._size_rules(
            self._criterion(),
            targets.n_rows,
            max_features=n_drawn if draws_features else None,
            random_splits=draws_cuts,
            seed=seed_of(self.random_state, draws=draws_features or draws_cuts),
            monotonic=monotonic_signs(self.monotonic_cst, table, targets),
            level_penalty=float(self.level_penalty),
            averages_unseen=self.unseen_levels == "average",
        )

    def _fitted_attributes(self, tree: Tree, schema: Schema, classes: Classes) -> dict[str, Any]:
        fitted = super()._fitted_attributes(tree, schema, classes)
        fitted["max_features_"] = feature_count(self.max_features, tree.n_features)
        return fitted


class DecisionTreeClassifier(BaseCart, BaseTreeClassifier, sklearn.tree.DecisionTreeClassifier):
    """An exact binary decision tree for labels, and a drop-in for scikit-learn's.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. The last two are the same, in bits.
    splitter : {"best", "random"}, default="best"
        Whether a node tries every cut of a feature, or one drawn at random.
    max_depth : int, optional
        The most splits on a path from the root.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to be split. A float is a share of all rows, rounded up.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf, at most 0.5.
    max_features : int, float, "sqrt" or "log2", optional
        How many features a node draws, or what share of them. It draws on while none of them has
        a valid split. By default it tries all.
    random_state : int or numpy.random.RandomState, optional
        Seeds the draws and the choice among equally good features. With None, a fit that draws
        (by `splitter` or `max_features`) is seeded from NumPy's global generator, and any other
        fit always repeats.
    max_leaf_nodes : int, optional
        Grow best-first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, that earns a split.
    class_weight : dict, list of dicts or "balanced", optional
        A weight for each label, in one dict an output. It multiplies `sample_weight`.
        "balanced" is inversely proportional to each class's row count.
    ccp_alpha : float, default=0.0
        The cost of a leaf in cost-complexity pruning. Zero does not prune.
    monotonic_cst : array-like of shape (n_features,), optional
        1 where the probability of `classes_[1]` must not fall as the feature rises, -1 where it
        must not rise, and 0 elsewhere. It needs one output and at most two classes.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        The columns that split on subsets of their levels, by name, index or mask. By default they
        are the text and category columns.
    level_penalty : float, default=1.25
        The best of many subsets always looks good, so such a column competes on its gain less
        this multiple of what chance would give it. With 0 it competes on its plain gain, and an
        identifier column is kept.
    unseen_levels : {"missing", "average"}, default="missing"
        Where a row goes if a node never saw its level. With "missing" it follows the missing
        values. With "average", which suits a member of an ensemble, it stops at a small node and
        takes that node's value, and at a large one it goes to a child drawn at random.
    smoothing : float, default=0.0
        Divide each step from a parent's value to its child's by `1 + smoothing / rows in the
        parent`, so that small leaves lean on their ancestors. The splits stay the same.
    n_jobs : int, optional
        Threads for fit and predict. By default large inputs use the usable cores, up to
        `OMP_NUM_THREADS`. The tree is the same for any number.
    verbose : bool, default=False
        Show a progress bar during long fits.

    Attributes
    ----------
    tree_ : Tree
        The nodes, as read-only arrays with scikit-learn's names.
    schema_ : Schema
        The name, kind and levels of each feature.
    classes_ : ndarray, or a list of one for each output
        The sorted labels.
    n_classes_ : int, or an ndarray of one for each output
        The number of labels.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the total fall in impurity.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if all were strings.
    is_categorical_ : ndarray of shape (n_features,), or None
        Which features are split on subsets of their levels; None if none is.
    n_features_in_, n_outputs_, max_features_ : int
        The numbers of features, of outputs, and of features that a node draws.

    Examples
    --------
    >>> from fasttree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[1, "red"], [2, "blue"], [3, "red"]], [0, 1, 0])
    >>> model.predict([[9, "blue"]])
    array([1])
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "criterion": one_of("gini", "entropy", "log_loss"),
        "class_weight": CLASS_WEIGHT,
        **CART,
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        level_penalty: float = LEVEL_PENALTY,
        unseen_levels: str = "missing",
        smoothing: float = 0.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_arguments(locals())


class DecisionTreeRegressor(BaseCart, BaseTreeRegressor, sklearn.tree.DecisionTreeRegressor):
    """An exact binary decision tree for numbers, and a drop-in for scikit-learn's.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson", "quantile"}, default="squared_error"
        The impurity that splits reduce: the variance, the mean distance to the median, half the
        mean Poisson deviance, or the mean pinball loss. Leaves predict the mean, the median, the
        mean and the quantile.
    quantile : float, default=0.5
        The quantile that `criterion="quantile"` predicts, strictly between 0 and 1.
    splitter, max_features, random_state
        How cuts are drawn, as in `DecisionTreeClassifier`.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_leaf_nodes
        Limits on the tree's size, as in `DecisionTreeClassifier`.
    min_impurity_decrease, ccp_alpha : float, default=0.0
        The least gain of a split and the cost of a leaf, in the criterion's units.
    monotonic_cst : array-like of shape (n_features,), optional
        1 where the prediction must not fall as the feature rises, -1 where it must not rise, and
        0 elsewhere. It needs one output.
    categorical_features, level_penalty, unseen_levels, smoothing, n_jobs, verbose
        As in `DecisionTreeClassifier`.

    Attributes
    ----------
    tree_, schema_, feature_importances_, feature_names_in_, n_features_in_, n_outputs_, \
max_features_, is_categorical_
        As in `DecisionTreeClassifier`.

    Examples
    --------
    >>> from fasttree import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [1, 3, 10, 12])
    >>> model.predict([[0], [7]])
    array([ 2., 11.])
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = REGRESSION | CART

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        quantile: float = 0.5,
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | None = None,
        categorical_features: ArrayLike | None = "from_dtype",
        level_penalty: float = LEVEL_PENALTY,
        unseen_levels: str = "missing",
        smoothing: float = 0.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        criterion = current_criterion(criterion)
        self._store_arguments(locals())

    def _criterion(self) -> Criterion:
        return criterion_named(self.criterion, self.quantile)

    def _compute_partial_dependence_recursion(
        self, grid: NDArray[Any], target_features: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        """The hook that `sklearn.inspection.partial_dependence` calls, kept in float64."""
        averages = np.zeros(len(grid))
        numbers = read_grid(grid, self.schema_, target_features)
        self.tree_.compute_partial_dependence(numbers, target_features, averages)
        return averages
