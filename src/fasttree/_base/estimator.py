"""What every tree estimator does: fit through the engine, predict, and cut back."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import Bunch

from fasttree._base.dask_tables import lazy_on_dask
from fasttree._base.hand_splits import read_nodes
from fasttree._base.limits import Limits, cut_back, obstacle_to_cutting
from fasttree._base.model import BaseModel, Classes, data_attributes
from fasttree._core.parameters import CONFIDENCE, check_parameters, row_count, size_limit
from fasttree._core.progress import progress_bar
from fasttree._core.records import Criterion, Rules, Start, Table, Targets
from fasttree._describe.html import to_html
from fasttree._describe.named import NamedTree
from fasttree._describe.nested import to_dict
from fasttree._input.targets import check_class_memory
from fasttree._schema import Schema
from fasttree._tree import Tree, growth, pruning
from fasttree._tree.confidence import confident_splits
from fasttree._tree.samples import Sample, table_of
from fasttree._tree.smoothing import smoothed


class Training(NamedTuple):
    """The arguments of `fit`, checked and converted."""

    table: Table | Sample
    schema: Schema
    targets: Targets
    classes: Classes


class BaseTree(BaseModel):
    """The methods shared by CART and ID3.

    A fit builds its whole result before `_adopt` stores it, so a failed or interrupted fit
    leaves the estimator as it was.
    """

    tree_: Tree
    _fitted_limits: Limits  # `set_params` may since have changed the parameters
    _merged: bool  # by `merge_same_class`, which no parameter records
    # Older pickles lack these two.
    _fitted_smoothing: float = 0.0
    _edited: bool = False  # so that no fit with its parameters need give its tree

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, check_input: bool = True
    ) -> Self:
        """Grow a tree on the rows of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features. Missing values, text, categories and dates need no preparation.
            `DecisionTreeClassifier` and `DecisionTreeRegressor` also take a Dask table.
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
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        table, schema = self._read_training(X)
        targets, classes = self._read_targets(y, table.n_rows, sample_weight)
        return self._fit_converted(Training(table, schema, targets, classes))

    @lazy_on_dask
    def apply(self, X: Any, check_input: bool = True) -> NDArray[np.intp]:
        """Find the node at which each row ends.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. Named columns are matched by name. For a Dask table the result is lazy, and
            has the index of a Dask DataFrame.
        check_input : bool, default=True
            Accepted for scikit-learn's sake. Input is always checked.

        Returns
        -------
        ndarray of shape (n_samples,)
            Node ids: of leaves, except where a row stops at a split that never saw its level.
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
        return self._fitted_tree().paths(self._read(X), self._thread_count())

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

        A tree that draws at random needs a `random_state` for this to be the tree that `fit` grows.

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
        smoothing: float | None = None,
        nodes: Iterable[int] | None = None,
        confidence: float | None = None,
        merge_same_class: bool = False,
    ) -> Self:
        """Return a smaller tree, without refitting.

        With only limits and smoothing, it is the estimator that a refit with them would give, and
        whatever the fit drew at random is kept. `nodes` and `confidence` are edits. An edited tree
        is cut to the given limits as it stands, and no refit need equal the result.

        Parameters
        ----------
        ccp_alpha : float, optional
        max_depth : int, optional
        max_leaf_nodes : int, optional
            The new limits. One that is left out keeps its fitted value.
        smoothing : float, optional
            The new smoothing, which may be more or less than the fitted one.
        nodes : list of int, optional
            The ids of nodes to turn into leaves, before all else. Later ids close up.
        confidence : float, optional
            Prune a classifier as C4.5 does, after the limits, by an upper bound on each node's
            errors. The usual value is 0.25, the most is 0.5, and a smaller one prunes more.
        merge_same_class : bool, default=False
            Lastly collapse every subtree that predicts one class throughout. Labels stay
            the same, and probabilities become those of the merged node.

        Returns
        -------
        estimator
            A new fitted estimator with those parameters.

        Raises
        ------
        ValueError
            If a refit could hold nodes that an unedited tree lacks, as it would with a looser
            limit. A lookahead tree takes no other limits.
        """
        tree = self._fitted_tree()
        limits = {"ccp_alpha": ccp_alpha, "max_depth": max_depth, "max_leaf_nodes": max_leaf_nodes}
        asked = {name: value for name, value in limits.items() if value is not None}
        smoothing = self._fitted_smoothing if smoothing is None else smoothing
        parameters = self._fitted_limits | asked | {"smoothing": smoothing}
        self._check_parameters(parameters)
        check_parameters("pruned", {"confidence": confidence}, {"confidence": CONFIDENCE})
        if (merge_same_class or confidence) and self._class_lists() is None:
            name = "confidence" if confidence else "merge_same_class"
            raise ValueError(f"{name} is for classifiers: a regressor has no classes.")

        if snips := [] if nodes is None else read_nodes(nodes, tree):
            tree = pruning.snipped(tree, snips)
        edited = self._edited or bool(snips)
        if asked:
            tree = self._cut_back(tree, asked, edited=edited)
        if confidence:
            tree, edited = pruning.keep_splits(tree, confident_splits(tree, confidence)), True
        tree = smoothed(tree, smoothing)
        if merge_same_class:
            tree = pruning.cut_back(tree, merge_same_class=True)
        model: Self = clone(self).set_params(**parameters)
        merged = bool(merge_same_class) or self._merged
        return model._adopt(tree, self.schema_, self._class_lists(), merged=merged, edited=edited)

    def _cut_back(self, tree: Tree, asked: Limits, *, edited: bool) -> Tree:
        if edited:  # the fitted limits would undo a split that was set beyond them
            return cut_back(tree, **asked)
        fitted = self._fitted_limits
        if (limits := fitted | asked) == fitted:
            return tree
        if obstacle := obstacle_to_cutting(tree, fitted, limits, merged=self._merged):
            raise ValueError(f"Cutting back would not equal a refit: {obstacle}.")
        return cut_back(tree, **limits)

    def to_dict(self, *, feature_names: Iterable[str] | None = None) -> Any:
        """Return the tree in the textbook form, `{feature: {branch: subtree or prediction}}`.

        Parameters
        ----------
        feature_names : list of str, optional
            Names to use instead of the fitted ones.

        Examples
        --------
        >>> from fasttree import ID3Classifier
        >>> ID3Classifier().fit([["sun"], ["rain"]], ["go", "stay"]).to_dict(feature_names=["sky"])
        {'sky': {'rain': 'stay', 'sun': 'go'}}
        """
        return to_dict(self._named_tree(feature_names))

    def _named_tree(self, feature_names: Iterable[str] | None = None) -> NamedTree:
        return NamedTree(self._fitted_tree(), self.schema_, self._class_lists(), feature_names)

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
            ccp_alpha=float(self.ccp_alpha),
            **others,
        )

    def _fit_converted(self, training: Training) -> Self:
        tree = self._grow(training.table, training.targets)
        return self._finish_fit(tree, training.schema, training.classes)

    def _finish_fit(self, tree: Tree, schema: Schema, classes: Classes) -> Self:
        tree = smoothed(self._prune(tree, self.ccp_alpha), self.smoothing)
        return self._adopt(tree, schema, classes)

    def _prune(self, tree: Tree, ccp_alpha: float) -> Tree:
        return cut_back(tree, ccp_alpha) if ccp_alpha > 0 else tree

    def _grow(self, rows: Table | Sample, targets: Targets) -> Tree:
        return self._grow_by(self._rules(table_of(rows), targets), rows, targets)

    def _grow_by(
        self, rules: Rules, rows: Table | Sample, targets: Targets, start: Start | None = None
    ) -> Tree:
        check_class_memory(targets, rules)
        n_threads = self._thread_count()
        with progress_bar(targets.n_rows, "rows", shown=bool(self.verbose)) as progress:
            return growth.grow(
                rows, targets, rules, start=start, n_threads=n_threads, progress=progress
            )

    def _adopt(
        self,
        tree: Tree,
        schema: Schema,
        classes: Classes,
        *,
        merged: bool = False,
        edited: bool = False,
    ) -> Self:
        """Become fitted with `tree`, which the current parameters describe."""
        fitted = self._fitted_attributes(tree, schema, classes)
        # An earlier fit may have left names, or the record of the sample that a forest drew.
        for name in "feature_names_in_", "_sampling":
            if name not in fitted:
                self.__dict__.pop(name, None)
        self.__dict__.update(fitted, _merged=merged, _edited=edited)
        return self

    def _fitted_attributes(self, tree: Tree, schema: Schema, classes: Classes) -> dict[str, Any]:
        fitted = data_attributes(schema, classes, tree.n_outputs)
        fitted.update(tree_=tree, _fitted_smoothing=self.smoothing)
        fitted["_fitted_limits"] = {
            "ccp_alpha": self.ccp_alpha,
            "max_depth": self.max_depth,
            "max_leaf_nodes": self.max_leaf_nodes,
        }
        return fitted

    def _trees(self) -> list[Tree]:
        return [self.tree_]

    def _fitted_tree(self) -> Tree:
        self._require_fit()
        return self.tree_

    def _route(self, X: Any) -> NDArray[np.intp]:
        tree, table = self._fitted_tree(), self._read(X)
        return tree.route(table, self._thread_count(table.n_rows))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")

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
