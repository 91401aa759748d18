"""What every forest does: fit its members, and ask them."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from fasttree._base import BaseModel, BaseTree, Classes
from fasttree._base.dask_tables import lazy_on_dask
from fasttree._base.model import data_attributes
from fasttree._cart import BaseCart
from fasttree._core.records import Table, Targets
from fasttree._forest.growing import Recipe, grow_trees
from fasttree._forest.members import Panel, PanelCache, Reader, are_alike
from fasttree._forest.out_of_bag import check_training_rows, out_of_bag_value
from fasttree._forest.sampling import Sampling, sampling_of
from fasttree._forest.scoring import out_of_bag_score
from fasttree._forest.warm_start import new_seeds, table_as_before
from fasttree._input.targets import check_class_memory, read_weights
from fasttree._schema import Schema
from fasttree._tree import Tree
from fasttree._tree.samples import SharedTable

# A forest weighs the classes and reports progress itself.
_NOT_FOR_MEMBERS = frozenset({"splitter", "class_weight", "verbose"})


class BaseForest(BaseModel):
    """The methods shared by random forests and extra trees.

    A fit builds its whole result before `_adopt` stores it, so a failed or interrupted fit
    leaves the estimator as it was.
    """

    _member_type: ClassVar[type[BaseCart]]
    _splitter: ClassVar[str]
    _oob_name: ClassVar[str]  # of the attribute that holds the out-of-bag values

    estimators_: list[Any]
    _cache: PanelCache

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees on the rows of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features. Missing values, text, categories and dates need no preparation.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to predict.
        sample_weight : float or array-like of shape (n_samples,), optional
            Finite weights, none negative. With `bootstrap` a row is drawn in proportion to its
            weight, and otherwise each tree gets the weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_parameters(vars(self))
        self._check_options()
        kept = self._members_to_keep()
        table, schema = self._read_training(X)
        if len(kept) == self.n_estimators and (not self.oob_score or hasattr(self, "oob_score_")):
            return self
        if kept:
            table = table_as_before(X, table, schema, self.schema_, type(self).__name__)
            targets = self._read_new_targets(y, table.n_rows, sample_weight)
            schema, classes = self.schema_, self._class_lists()
        else:
            targets, classes = self._read_targets(y, table.n_rows, sample_weight)
        if self.oob_score:
            self._check_out_of_bag(kept, table, targets)
        if self.bootstrap:
            sampling = Sampling.bootstrap(targets, self.max_samples)
        else:
            sampling = Sampling.of(targets, None)

        members = kept + self._new_members(table, schema, targets, classes, sampling, kept)
        out_of_bag = {}
        if self.oob_score:
            value = out_of_bag_value(members, table, targets, self._thread_count())
            scored = targets._replace(weights=read_weights(sample_weight, table.n_rows))
            out_of_bag = self._oob_from(
                out_of_bag_score(self, value, scored, schema, classes), value
            )
        return self._adopt(members, schema, classes, out_of_bag)

    @lazy_on_dask
    def apply(self, X: Any) -> NDArray[np.intp]:
        """Find the leaf at which each row ends in each tree.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            Node ids.
        """
        n_threads = self._thread_count()
        leaves = self._panel().ask(self._reader(X), lambda tree, rows: tree.route(rows, n_threads))
        return np.array(leaves).T

    def decision_path(self, X: Any) -> tuple[Any, NDArray[np.intp]]:
        """Find the nodes through which each row passes in each tree.

        Parameters
        ----------
        X
            As for `apply`.

        Returns
        -------
        indicator : CSR matrix of shape (n_samples, n_nodes)
            One where the row visits the node. The trees' nodes follow one another.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            The column at which each tree begins, and that at which the last ends.
        """
        n_threads = self._thread_count()
        paths = self._panel().ask(self._reader(X), lambda tree, rows: tree.paths(rows, n_threads))
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(each.shape[1] for each in paths)])

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """The mean of the trees' importances, scaled to a total of 1 unless all are zero."""
        self._require_fit()
        sums = np.zeros(self.n_features_in_)
        for member in self.estimators_:
            if member.schema_ is not self.schema_ and member.schema_.names != self.schema_.names:
                raise ValueError("Importances need trees that all have the forest's columns.")
            sums += member.feature_importances_
        return sums / (sums.sum() or 1.0)

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each tree drew, with repeats. They are drawn again at each use."""
        self._require_fit()
        return [sampling_of(member).rows(member.random_state) for member in self.estimators_]

    @property
    def estimator(self) -> BaseCart:
        """An unfitted tree of the members' kind, as scikit-learn's ensembles have."""
        return self._member_type(splitter=self._splitter)

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The names of the parameters that the members take from the forest."""
        return tuple(
            name for name in self._member_type._constraints if name not in _NOT_FOR_MEMBERS
        )

    def to_sklearn(self) -> Any:
        """Return the same forest as one of scikit-learn's own, for tools such as shap.

        Returns
        -------
        estimator
            A fitted forest of the class in `sklearn.ensemble` that has this one's name. It rounds
            its input to float32.

        Raises
        ------
        ValueError
            If scikit-learn cannot represent a tree, or would route training values differently.
        """
        from fasttree._convert.to_sklearn import twin_forest

        self._require_alike("to_sklearn")
        kind = next(each for each in type(self).__mro__ if each.__module__.startswith("sklearn."))
        # scikit-learn's forests can tell their samples only if all were drawn in one way.
        samplings = {vars(member).get("_sampling") for member in self.estimators_}
        sampling = samplings.pop() if len(samplings) == 1 else None
        own = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        if sampling is not None:
            own |= sampling.sklearn_attributes() | {"bootstrap": sampling.n_draws is not None}
        return twin_forest(kind, own, self.estimators_)

    # Fitting

    def _check_options(self) -> None:
        # scikit-learn's tests match these words.
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")

    def _members_to_keep(self) -> list[Any]:
        kept = list(getattr(self, "estimators_", ())) if self.warm_start else []
        if self.n_estimators < len(kept):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(kept)} when warm_start==True."
            )
        if self.n_estimators == len(kept):
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                UserWarning,
                stacklevel=3,
            )
        return kept

    def _keeps_identifiers(self) -> bool:
        return self._template()._keeps_identifiers()

    def _balances_samples(self) -> bool:
        return False

    def _template(self) -> BaseCart:
        """An unfitted member, without a seed."""
        parameters = {name: getattr(self, name) for name in self.estimator_params}
        return self._member_type(splitter=self._splitter, **parameters | {"random_state": None})

    def _template_for(self, n_rows: int) -> BaseCart:
        """The same, as it grows on a table of so many rows."""
        return self._template()

    def _new_members(
        self,
        table: Table,
        schema: Schema,
        targets: Targets,
        classes: Classes,
        sampling: Sampling,
        kept: Sequence[Any],
    ) -> list[BaseTree]:
        template = self._template_for(table.n_rows)
        template.random_state = 0  # or making its rules would draw from NumPy's global generator
        rules = template._rules(table, targets)
        check_class_memory(targets, rules, int(self.n_estimators))
        if not (seeds := new_seeds(self.random_state, kept, self.n_estimators)):
            return []
        shared, balances = SharedTable(table, len(seeds)), self._balances_samples()
        recipe = Recipe(shared, targets, rules, sampling, self.smoothing, balances)
        trees = grow_trees(recipe, seeds, self.n_jobs, verbose=bool(self.verbose))
        template._adopt(trees[0], schema, classes)
        return [*map(partial(_member_like, template, sampling), trees, seeds, strict=True)]

    def _adopt(
        self,
        members: list[Any],
        schema: Schema,
        classes: Classes,
        out_of_bag: Mapping[str, Any],
    ) -> Self:
        """Become fitted with these members."""
        fitted = data_attributes(schema, classes, members[-1].n_outputs_)
        fitted.update(
            out_of_bag, estimators_=members, estimator_=self._template(), _cache=PanelCache()
        )
        if sampling := vars(members[-1]).get("_sampling"):
            fitted |= sampling.sklearn_attributes()
        for name in {"feature_names_in_", "oob_score_", self._oob_name} - fitted.keys():
            self.__dict__.pop(name, None)
        self.__dict__.update(fitted)
        return self

    # Out of bag

    def _check_out_of_bag(self, kept: Sequence[Any], table: Table, targets: Targets) -> None:
        if kept:
            self._require_alike("oob_score")
            check_training_rows(kept, table, self._thread_count())

    def _oob_from(self, score: float, value: NDArray[np.float64]) -> dict[str, Any]:
        return {"oob_score_": score, self._oob_name: self._oob_layout(value)}

    def _oob_value(self) -> NDArray[np.float64]:
        """The inverse of `_oob_layout`."""
        laid_out: NDArray[np.float64] = getattr(self, self._oob_name)
        return laid_out.reshape(len(laid_out), -1, self.n_outputs_).swapaxes(1, 2)

    @staticmethod
    @abstractmethod
    def _oob_layout(value: NDArray[np.float64]) -> NDArray[np.float64]:
        """Values of (rows, outputs, classes) in the shape of scikit-learn's attribute."""

    # Asking the members

    def _panel(self) -> Panel:
        self._require_fit()
        if (panel := self._cache.holding(self.estimators_)) is None:
            panel = Panel(self.estimators_, self.schema_, self._class_lists(), self.n_outputs_)
            self._cache.panel = panel
        return panel

    def _reader(self, X: Any) -> Reader:
        return partial(self._read, X)

    def _trees(self) -> list[Tree]:
        return [member.tree_ for member in self.estimators_ if member.schema_ is self.schema_]

    def _mean_value(self, X: Any) -> NDArray[np.float64]:
        return self._panel().mean_value(self._reader(X), self._thread_count)

    def _require_alike(self, purpose: str) -> None:
        self._require_fit()
        if not are_alike(self.estimators_, self.schema_, self._class_lists(), self.n_outputs_):
            raise ValueError(
                f"{purpose} needs trees that all have the forest's columns, levels and classes, "
                "but estimators_ holds some that were fitted on others."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")


def _member_like(template: BaseTree, sampling: Sampling, tree: Tree, seed: int) -> BaseTree:
    """A fitted tree that shares the template's attributes. Cloning would cost more than growing."""
    member = object.__new__(type(template))
    member.__dict__.update(vars(template), tree_=tree, random_state=seed, _sampling=sampling)
    return member
