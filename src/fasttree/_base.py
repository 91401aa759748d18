"""What every tree estimator does: fit through the engine, predict, and cut back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_is_fitted

from fasttree._core.parameters import Constraint, check_parameters, row_count, size_limit
from fasttree._core.records import Criterion, Rules, Table, Targets
from fasttree._core.threads import thread_count
from fasttree._describe.html import to_html
from fasttree._describe.named import NamedTree
from fasttree._describe.nested import to_dict
from fasttree._input.table import read_table, read_training
from fasttree._input.targets import check_class_memory, read_labels
from fasttree._schema import Schema
from fasttree._tree import Tree, growth, pruning

Classes = list[NDArray[Any]] | None


class Training(NamedTuple):
    """The arguments of `fit`, checked and converted."""

    table: Table
    schema: Schema
    targets: Targets
    classes: Classes


class BaseTree(BaseEstimator, ABC):
    """The methods shared by CART and ID3.

    A fit builds its whole result before `_adopt` stores it, so a failed or interrupted fit
    leaves the estimator as it was.
    """

    _constraints: ClassVar[Mapping[str, Constraint]]
    _nominal_integers: ClassVar[bool] = False
    # For each parameter that older stored models lack, the value that describes their fit.
    _when_not_stored: ClassVar[Mapping[str, Any]] = {}

    tree_: Tree
    schema_: Schema
    _fitted_limits: dict[str, Any]  # `set_params` may since have changed the parameters
    _merged: bool  # by `merge_same_class`, which no parameter records

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, check_input: bool = True
    ) -> Self:
        """Grow a tree on the rows of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features. Missing values, text, categories and dates need no preparation.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to predict.
        sample_weight : float or array-like of shape (n_samples,), optional
            Finite weights, none negative. Rows of weight zero are left out.
        check_input : bool, default=True
            Accepted for scikit-learn's sake. Input is always checked.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_parameters(vars(self))
        table, schema = self._read_training(X)
        targets, classes = self._read_targets(y, table.n_rows, sample_weight)
        return self._fit_converted(Training(table, schema, targets, classes))

    def apply(self, X: Any, check_input: bool = True) -> NDArray[np.intp]:
        """Find the node at which each row ends.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. Named columns are matched by name.
        check_input : bool, default=True
            Accepted for scikit-learn's sake. Input is always checked.

        Returns
        -------
        ndarray of shape (n_samples,)
            Node ids: of leaves, except where a multiway split has no branch for the row.
        """
        return self._route(X)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Find the nodes through which each row passes.

        Parameters
        ----------
        X, check_input
            As for `apply`.

        Returns
        -------
        CSR matrix of shape (n_samples, n_nodes)
            One where the row visits the node.
        """
        return self._fitted_tree().paths(self._read(X), thread_count(self.n_jobs))

    def get_depth(self) -> int:
        """Return the number of splits on the longest path from the root."""
        return self._fitted_tree().max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self._fitted_tree().n_leaves

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the tree's total fall in impurity."""
        return self._fitted_tree().compute_feature_importances()

    def cost_complexity_pruning_path(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """Grow an unpruned tree and list its weakest-link collapses. The estimator is unchanged.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        sklearn.utils.Bunch
            `ccp_alphas` holds 0 and then the alpha of each collapse. `impurities` holds the
            weighted impurity of the leaves at each step.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        return Bunch(**pruning.pruning_path(unpruned.tree_)._asdict())

    def pruned(
        self,
        *,
        ccp_alpha: float | None = None,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        merge_same_class: bool = False,
    ) -> Self:
        """Return the estimator that a refit with tighter limits would give, without refitting.

        Parameters
        ----------
        ccp_alpha : float, optional
        max_depth : int, optional
        max_leaf_nodes : int, optional
            The new limits. One that is left out keeps its fitted value.
        merge_same_class : bool, default=False
            Afterwards collapse every subtree that predicts one class throughout. Labels stay
            the same, and probabilities become those of the merged node.

        Returns
        -------
        estimator
            A new fitted estimator with those parameters.

        Raises
        ------
        ValueError
            If a refit could hold nodes that this tree lacks, as it would with a looser limit.
        """
        tree = self._fitted_tree()
        asked = {"ccp_alpha": ccp_alpha, "max_depth": max_depth, "max_leaf_nodes": max_leaf_nodes}
        limits = self._fitted_limits.copy()
        limits.update((name, value) for name, value in asked.items() if value is not None)
        self._check_parameters(limits)
        if merge_same_class and self._class_lists() is None:
            raise ValueError("merge_same_class is for classifiers: a regressor has no classes.")
        if limits != self._fitted_limits:
            if obstacle := self._obstacle_to_cutting(limits):
                raise ValueError(f"Cutting back would not equal a refit: {obstacle}.")
            tree = _cut_back(tree, **limits)
        if merge_same_class:
            tree = pruning.cut_back(tree, merge_same_class=True)
        model: Self = clone(self).set_params(**limits)
        merged = bool(merge_same_class) or self._merged
        return model._adopt(tree, self.schema_, self._class_lists(), merged=merged)

    def to_dict(self) -> Any:
        """Return the tree in the textbook form, `{feature: {branch: subtree or prediction}}`."""
        return to_dict(self._named_tree())

    def _named_tree(self) -> NamedTree:
        return NamedTree(self._fitted_tree(), self.schema_, self._class_lists())

    def _obstacle_to_cutting(self, limits: dict[str, Any]) -> str | None:
        """Why a refit with `limits` could hold nodes that this tree lacks, if it could."""
        fitted, tree = self._fitted_limits, self.tree_
        if self._merged:
            return "this model's subtrees were merged by class. Cut back first and merge last"
        for name, old in fitted.items():
            new = limits[name]
            if old is not None and (new < old if name == "ccp_alpha" else new > old):
                return f"{name}={new} is looser than the fitted {name}={old}. Refit instead"
        budget = limits["max_leaf_nodes"]
        new_depth = limits["max_depth"] != fitted["max_depth"]
        if budget is None or (budget == fitted["max_leaf_nodes"] and not new_depth):
            return None
        if fitted["ccp_alpha"] > 0:
            return (
                "max_leaf_nodes counts leaves before ccp_alpha prunes them, and this model has "
                "lost those. Cut back a model fitted with ccp_alpha=0"
            )
        if fitted["max_leaf_nodes"] is None or not new_depth:
            return None
        # Without its deep splits, the recorded best-first order must still fill the budget,
        # unless growth had ended for want of splits. A multiway tree does not show that.
        ran_out = not tree.multiway and tree.n_leaves < fitted["max_leaf_nodes"]
        if ran_out or _cut_back(tree, 0.0, limits["max_depth"], budget).n_leaves == budget:
            return None
        return (
            f"with max_depth={limits['max_depth']} a refit may spend max_leaf_nodes on other "
            "splits. Cut back a model fitted without max_leaf_nodes"
        )

    def _store_arguments(self, arguments: dict[str, Any]) -> None:
        """Keep each argument of `__init__` under its own name, as scikit-learn requires."""
        self.__dict__.update({name: arguments[name] for name in self._constraints})

    def _check_parameters(self, values: Mapping[str, Any]) -> None:
        check_parameters(type(self).__name__, values, self._constraints)

    def _read_training(self, X: Any) -> tuple[Table, Schema]:
        return read_training(X, self.categorical_features, nominal_integers=self._nominal_integers)

    @abstractmethod
    def _read_targets(self, y: Any, n_rows: int, sample_weight: Any) -> tuple[Targets, Classes]:
        """The checked targets, and each output's classes."""

    @abstractmethod
    def _rules(self, table: Table, targets: Targets) -> Rules:
        """The parameters as the engine takes them."""

    def _size_rules(self, criterion: Criterion, n_rows: int, **others: Any) -> Rules:
        return Rules(
            criterion,
            max_depth=size_limit(self.max_depth),
            min_samples_split=row_count(self.min_samples_split, n_rows, least=2),
            min_samples_leaf=row_count(self.min_samples_leaf, n_rows, least=1),
            min_weight_fraction_leaf=float(self.min_weight_fraction_leaf),
            min_impurity_decrease=float(self.min_impurity_decrease),
            max_leaf_nodes=size_limit(self.max_leaf_nodes),
            **others,
        )

    def _fit_converted(self, training: Training) -> Self:
        tree = self._grow(training.table, training.targets)
        if self.ccp_alpha > 0:
            tree = _cut_back(tree, ccp_alpha=self.ccp_alpha)
        return self._adopt(tree, training.schema, training.classes)

    def _grow(self, table: Table, targets: Targets) -> Tree:
        rules = self._rules(table, targets)
        if targets.n_classes is not None:
            check_class_memory(targets, _most_nodes(rules, table.n_rows))
        n_threads = thread_count(self.n_jobs)
        return growth.grow(table, targets, rules, n_threads=n_threads, verbose=bool(self.verbose))

    def _adopt(self, tree: Tree, schema: Schema, classes: Classes, *, merged: bool = False) -> Self:
        """Become fitted with `tree`, which the current parameters describe."""
        fitted = self._fitted_attributes(tree, schema, classes)
        if "feature_names_in_" not in fitted:
            self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted, _merged=merged)
        return self

    def _fitted_attributes(self, tree: Tree, schema: Schema, classes: Classes) -> dict[str, Any]:
        fitted = {
            "tree_": tree,
            "schema_": schema,
            "n_features_in_": tree.n_features,
            "n_outputs_": tree.n_outputs,
            "_fitted_limits": {
                "ccp_alpha": self.ccp_alpha,
                "max_depth": self.max_depth,
                "max_leaf_nodes": self.max_leaf_nodes,
            },
        }
        if schema.names is not None:
            fitted["feature_names_in_"] = np.array(schema.names, dtype=object)
        if classes is not None and len(classes) == 1:
            fitted.update(classes_=classes[0], n_classes_=np.intp(len(classes[0])))
        elif classes is not None:
            fitted.update(classes_=classes, n_classes_=np.array([*map(len, classes)], np.intp))
        return fitted

    def _class_lists(self) -> Classes:
        """Each output's classes, even if there is one output."""
        return None

    def _fitted_tree(self) -> Tree:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # only for its error: it costs as much as predicting a row
        return self.tree_

    def _read(self, X: Any) -> Table:
        return read_table(X, self.schema_, type(self).__name__)

    def _route(self, X: Any) -> NDArray[np.intp]:
        return self._fitted_tree().route(self._read(X), thread_count(self.n_jobs))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**self._when_not_stored, **state})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """In a notebook, a fitted estimator shows its tree."""
        diagram = super()._repr_html_  # absent if the user has chosen plain text
        fitted = self.__sklearn_is_fitted__()
        return (lambda: to_html(self._named_tree(), repr(self))) if fitted else diagram

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        if get_config()["display"] == "diagram":
            bundle["text/html"] = self._repr_html_()
        return bundle


class BaseTreeClassifier(BaseTree):
    """Labels and probabilities from the class shares in a tree's nodes.

    A subclass lists `ClassifierMixin`, or a class that has it, after this one.
    """

    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        """Predict each row's likeliest class, the first in `classes_` on a tie.

        Parameters
        ----------
        X, check_input
            As for `apply`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The labels.
        """
        nodes, value = self._route(X), self.tree_.value
        # Decide once a row or once a node, whichever are fewer.
        if len(nodes) <= len(value):
            return self._likeliest(value.take(nodes, axis=0))
        return self._likeliest(value).take(nodes, axis=0)

    def predict_proba(
        self, X: Any, check_input: bool = True
    ) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        """Predict each class's share of the training weight in the row's leaf.

        Parameters
        ----------
        X, check_input
            As for `apply`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of one for each output
            Probabilities, in the order of `classes_`.
        """
        nodes = self._route(X)
        shares = self.tree_.value.take(nodes, axis=0)
        if self.n_outputs_ == 1:
            return shares[:, 0]
        return [shares[:, output, :count] for output, count in enumerate(self.n_classes_)]

    def predict_log_proba(self, X: Any) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        """Predict the natural logarithm of each class's probability, with -inf for zero.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of one for each output
            Log-probabilities, in the order of `classes_`.
        """
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [*map(np.log, shares)] if isinstance(shares, list) else np.log(shares)

    def _likeliest(self, value: NDArray[np.float64]) -> NDArray[Any]:
        codes = value.argmax(axis=2)
        if self.n_outputs_ == 1:
            labels: NDArray[Any] = self.classes_[codes[:, 0]]
            return labels
        # A common dtype would turn one output's numbers into another's text.
        one_kind = len({classes.dtype.kind for classes in self.classes_}) == 1
        columns = [classes[codes[:, output]] for output, classes in enumerate(self.classes_)]
        return np.stack(columns, axis=1, dtype=None if one_kind else object)

    def _read_targets(self, y: Any, n_rows: int, sample_weight: Any) -> tuple[Targets, Classes]:
        return read_labels(y, n_rows, sample_weight, self.class_weight)

    def _class_lists(self) -> Classes:
        return [self.classes_] if self.n_outputs_ == 1 else list(self.classes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


# scikit-learn generated these on taking `check_input` for metadata, which the subclasses deny.
del BaseTreeClassifier.set_predict_request, BaseTreeClassifier.set_predict_proba_request


def _most_nodes(rules: Rules, n_rows: int) -> int:
    leaves = min(n_rows // rules.min_samples_leaf, rules.max_leaf_nodes or n_rows)
    if rules.max_depth is not None and not rules.multiway:
        leaves = min(leaves, 1 << min(rules.max_depth, n_rows.bit_length()))
    return 2 * leaves + 1


def _cut_back(
    tree: Tree, ccp_alpha: float, max_depth: int | None = None, max_leaf_nodes: int | None = None
) -> Tree:
    return pruning.cut_back(
        tree,
        ccp_alpha=float(ccp_alpha),
        max_depth=size_limit(max_depth),
        max_leaf_nodes=size_limit(max_leaf_nodes),
    )
