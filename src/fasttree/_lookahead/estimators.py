"""The lookahead estimators."""

from abc import abstractmethod
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from fasttree._base import BaseTree, BaseTreeClassifier, BaseTreeRegressor
from fasttree._base.limits import Limits
from fasttree._cart import LEVEL_PENALTY
from fasttree._core.parameters import (
    CART,
    CLASS_WEIGHT,
    EXECUTION,
    ClassWeight,
    Constraint,
    one_of,
    row_count,
    size_limit,
)
from fasttree._core.progress import progress_bar
from fasttree._core.records import Rules, Start, Table, Targets, criterion_named
from fasttree._input.targets import check_class_memory
from fasttree._lookahead.budget import PERCENT
from fasttree._lookahead.fitting import search_tree
from fasttree._lookahead.objectives import Errors, LogLoss, Objective, SquaredError
from fasttree._tree import Tree, pruning
from fasttree._tree.pruning import with_impurities
from fasttree._tree.samples import Sample

_AS_IN_CART = (
    "max_depth",
    "max_leaf_nodes",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "ccp_alpha",
    "categorical_features",
    "level_penalty",
    "smoothing",
)
_MOST_EFFORT = 1_000_000
_CONSTRAINTS = {
    "effort": Constraint(
        lambda value: isinstance(value, Real) and 0 < float(value) <= _MOST_EFFORT,
        f"a float in the range (0.0, {_MOST_EFFORT}]",
    ),
    **{name: CART[name] for name in _AS_IN_CART},
    **EXECUTION,
}


class BaseLookahead(BaseTree):
    """What the classifier and the regressor share. Tighter limits give other splits."""

    @property
    @abstractmethod
    def criterion(self) -> str:
        """The impurity that `tree_` records."""

    def cost_complexity_pruning_path(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """Fit with `ccp_alpha=0`, and list that tree's collapses. The estimator is unchanged.

        These are the alphas worth trying. A fit with one of them searches anew, and so need not
        give a pruning of that tree.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        sklearn.utils.Bunch
            `ccp_alphas` holds 0 and then the alpha of each collapse. `impurities` holds the mean
            loss at each step.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        return Bunch(**pruning.pruning_path(unpruned._tree_of_losses())._asdict())

    def to_sklearn(self) -> Any:
        """Return the same tree as one of scikit-learn's own, for tools such as shap.

        Returns
        -------
        sklearn.tree.DecisionTreeClassifier or sklearn.tree.DecisionTreeRegressor
            A fitted estimator, which rounds its input to float32. Refitted, it would be greedy.

        Raises
        ------
        ValueError
            If scikit-learn cannot represent the tree, or would route training values differently.
        """
        from fasttree._convert.to_sklearn import twin_tree

        self._require_fit()
        return twin_tree(self, criterion=self.criterion, max_features_=self.n_features_in_)

    @abstractmethod
    def _objective_type(self) -> type[Objective]:
        """What the search minimises."""

    def _tree_of_losses(self) -> Tree:
        """The fitted tree with its loss for an impurity, since that is what `ccp_alpha` prices."""
        objective, tree = self._objective_type(), self._fitted_tree().unsmoothed
        return tree if objective.is_impurity else with_impurities(tree, objective.node_losses(tree))

    def _cut_back(self, tree: Tree, asked: Limits, *, edited: bool) -> Tree:
        if edited:
            raise ValueError("An edited lookahead tree takes no limits. Snip it with nodes=[...].")
        for name, value in asked.items():
            if value != self._fitted_limits[name]:
                raise ValueError(
                    "Cutting back would not equal a refit: a lookahead tree chooses all its splits "
                    f"for its limits. Refit with {name}={value!r}."
                )
        return tree

    def _keeps_identifiers(self) -> bool:
        return bool(self.level_penalty == 0)

    def _rules(self, table: Table, targets: Targets) -> Rules:
        return Rules(
            criterion_named(self.criterion),
            max_depth=size_limit(self.max_depth),
            min_samples_leaf=row_count(self.min_samples_leaf, targets.n_rows, least=1),
            min_weight_fraction_leaf=float(self.min_weight_fraction_leaf),
            max_leaf_nodes=size_limit(self.max_leaf_nodes),
            level_penalty=float(self.level_penalty),
            ccp_alpha=float(self.ccp_alpha),
        )

    def _prune(self, tree: Tree, ccp_alpha: float) -> Tree:
        return tree

    def _grow_by(
        self, rules: Rules, rows: Table | Sample, targets: Targets, start: Start | None = None
    ) -> Tree:
        """The finished tree: `ccp_alpha` is part of the search."""
        if start and rules.max_depth:
            rules = rules._replace(max_depth=rules.max_depth - start.depth)
        check_class_memory(targets, rules)
        with progress_bar(PERCENT, "%", shown=bool(self.verbose)) as progress:
            return search_tree(
                rows,
                targets,
                rules,
                objective_type=self._objective_type(),
                effort=float(self.effort),
                n_threads=self._thread_count(),
                progress=progress,
            )


class LookaheadTreeClassifier(BaseLookahead, BaseTreeClassifier, ClassifierMixin, BaseEstimator):
    """A small tree for labels, whose splits are chosen by what can be grown below them.

    It minimises the mean training loss plus `ccp_alpha` for each leaf. By that measure it is never
    worse than the greedy tree of the same limits, and no split is left that does not help. It is
    usually near the optimum, but is not proven to be.

    Parameters
    ----------
    loss : {"error", "log_loss"}, default="error"
        The share of the weight that is misclassified, with Gini's impurity settling ties; or the
        log loss in bits. Choose the second for rare events, which few leaves would predict.
    max_depth : int or None, default=4
        The most splits on a path from the root.
    max_leaf_nodes : int, optional
        The most leaves. The search chooses the shape, within `max_depth`.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf, at most 0.5.
    ccp_alpha : float, default=0.0
        The price of a leaf, in the units of the loss.
    effort : float, default=1.0
        Multiplies the work that the search may do, and so its time.
    class_weight, categorical_features, level_penalty, smoothing, n_jobs, verbose
        As in `DecisionTreeClassifier`.

    Attributes
    ----------
    tree_, schema_, classes_, n_classes_, feature_importances_, feature_names_in_, \
n_features_in_, n_outputs_, is_categorical_
        As in `DecisionTreeClassifier`.

    Examples
    --------
    Neither of the first two columns says anything alone, so greedy growth takes the third.

    >>> from fasttree import DecisionTreeClassifier, LookaheadTreeClassifier
    >>> X = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0], [0, 0, 1], [0, 1, 1], [1, 0, 0], [1, 1, 0]]
    >>> y = [0, 1, 1, 0, 0, 1, 1, 0]
    >>> DecisionTreeClassifier(max_depth=2).fit(X, y).score(X, y)
    0.75
    >>> LookaheadTreeClassifier(max_depth=2).fit(X, y).score(X, y)
    1.0
    """

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "loss": one_of("error", "log_loss"),
        "class_weight": CLASS_WEIGHT,
        **_CONSTRAINTS,
    }

    def __init__(
        self,
        *,
        loss: str = "error",
        max_depth: int | None = 4,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        ccp_alpha: float = 0.0,
        effort: float = 1.0,
        class_weight: ClassWeight = None,
        categorical_features: ArrayLike | None = "from_dtype",
        level_penalty: float = LEVEL_PENALTY,
        smoothing: float = 0.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_arguments(locals())

    @property
    def criterion(self) -> str:
        """The impurity that `tree_` records: "gini", or "log_loss" under that loss."""
        return "log_loss" if self.loss == "log_loss" else "gini"

    def _objective_type(self) -> type[Objective]:
        return LogLoss if self.loss == "log_loss" else Errors


class LookaheadTreeRegressor(BaseLookahead, BaseTreeRegressor, RegressorMixin, BaseEstimator):
    """A small tree for numbers, whose splits are chosen by what can be grown below them.

    It minimises the mean squared training error plus `ccp_alpha` for each leaf, with the same
    guarantees as `LookaheadTreeClassifier`.

    Parameters
    ----------
    max_depth, max_leaf_nodes, min_samples_leaf, min_weight_fraction_leaf, ccp_alpha, effort
        As in `LookaheadTreeClassifier`.
    categorical_features, level_penalty, smoothing, n_jobs, verbose
        As in `DecisionTreeClassifier`.

    Attributes
    ----------
    tree_, schema_, feature_importances_, feature_names_in_, n_features_in_, n_outputs_, \
is_categorical_
        As in `DecisionTreeClassifier`.

    Examples
    --------
    >>> from fasttree import LookaheadTreeRegressor
    >>> X, y = [[1], [2], [3], [4], [5]], [0, 1, 2, 9, 9]
    >>> LookaheadTreeRegressor(max_leaf_nodes=2).fit(X, y).predict([[0], [7]])
    array([1., 9.])
    """

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    _constraints: ClassVar[Mapping[str, Constraint]] = _CONSTRAINTS

    def __init__(
        self,
        *,
        max_depth: int | None = 4,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        ccp_alpha: float = 0.0,
        effort: float = 1.0,
        categorical_features: ArrayLike | None = "from_dtype",
        level_penalty: float = LEVEL_PENALTY,
        smoothing: float = 0.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_arguments(locals())

    @property
    def criterion(self) -> str:
        """The impurity that `tree_` records."""
        return "squared_error"

    def _objective_type(self) -> type[Objective]:
        return SquaredError
