"""Choosing a tree's parameters by cross-validation, growing as few trees as possible."""

import warnings
from collections.abc import Callable, Mapping
from copy import deepcopy
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from fasttree._base import BaseTree, Training
from fasttree._core.parameters import (
    EXECUTION,
    Constraint,
    InvalidParameterError,
    check_parameters,
    one_of,
)
from fasttree._lookahead import BaseLookahead
from fasttree._search import cv_results
from fasttree._search.candidates import (
    AFTER_GROWTH,
    Family,
    grid_families,
    path_family,
    path_steps,
    regrown_alphas,
    with_parameters,
)
from fasttree._search.folds import Conversions, FoldResult, Setup, read_shared, score_fold
from fasttree._search.metadata import build_router, for_fit, for_score
from fasttree._search.rows import RowIds, takeable
from fasttree._search.scorers import Scorers, call_scorer, read_scoring
from fasttree._search.splits import split_rows
from fasttree._tree.samples import table_of

_CONSTRAINTS = {
    "estimator": Constraint(
        lambda value: isinstance(value, BaseTree),
        "a tree imported from fasttree (in a Pipeline, make the search the last step)",
    ),
    "param_grid": Constraint(
        lambda value: value is None or (isinstance(value, (Mapping, list, tuple)) and value != []),
        "a dict, a list of dicts or None",
    ),
    "scoring": Constraint(
        lambda value: (
            value is None
            or callable(value)
            or (isinstance(value, (str, list, tuple, set, dict)) and len(value) > 0)
        ),
        "a metric's name, a callable, a list or dict of those, or None",
    ),
    "select": one_of("best", "1se"),
    "refit": Constraint(
        lambda value: isinstance(value, (bool, np.bool_, str)) or callable(value),
        "a bool, a metric's name or a callable",
    ),
    **EXECUTION,
}


def _if_refitted_tree_has[Method](name: str) -> Callable[[Method], Method]:
    """Hide a method from `hasattr` where the search could not serve it."""

    def check(search: TreeSearchCV) -> bool:
        if not search.refit:
            raise AttributeError(f"{name} needs a refitted tree, but this search has refit=False.")
        return hasattr(search.estimator, name)

    decorator: Callable[[Method], Method] = available_if(check)
    return decorator


class TreeSearchCV(MetaEstimatorMixin, BaseEstimator):
    """GridSearchCV for fasttree's trees: the same scores, from far fewer fits.

    Candidates that differ only in `max_depth`, `min_samples_split`, `min_impurity_decrease`,
    `max_leaf_nodes`, `ccp_alpha` and `smoothing` all come from one tree a fold. A lookahead tree is
    no cut-back of another, so it is grown anew for any parameter but `smoothing`.

    Parameters
    ----------
    estimator : a CART, ID3 or lookahead estimator
        The tree to tune. It is left as it is.
    param_grid : dict or list of dicts, optional
        The values to try for each parameter. By default the candidates are the whole
        cost-complexity path of the tree grown on all rows, smallest tree first. A lookahead tree
        is refitted at up to 24 alphas along its path.
    cv : int, splitter or iterable of (train, test) indices, optional
        The folds. By default there are five, shuffled with a fixed seed, stratified for a
        classifier, and keeping any `groups` whole. An int gives GridSearchCV's unshuffled folds.
    scoring : str, callable, or a list or dict of those, optional
        What to maximise; by default accuracy or R². The usual metrics, given by name, score all
        the cut-backs of a tree in one pass over the held-out rows.
    select : {"best", "1se"}, default="best"
        Choose the first candidate with the best mean score, or the smallest tree within one
        standard error of it.
    n_jobs : int, optional
        How many folds joblib runs at once. By default one, unless a joblib context says otherwise.
    refit : bool, str or callable, default=True
        Whether to fit the choice on all rows. With several metrics, the name of the one that
        chooses. A callable chooses instead of `select`: it maps `cv_results_` to an index.
    verbose : bool, default=False
        Show a progress bar over the folds.

    Attributes
    ----------
    cv_results_ : dict of arrays
        GridSearchCV's columns, and `sem_test_score` (the standard error of the mean score),
        `mean_n_leaves` (over the folds) and, on the whole path, `n_leaves` (on all rows).
    best_index_ : int
        The chosen row of `cv_results_`.
    best_params_ : dict
        Its parameters.
    best_score_ : float
        Its mean score, unless `refit` is a callable.
    best_estimator_ : estimator
        The choice fitted on all rows, if `refit` asks for it.
    refit_time_ : float
        The seconds that this took.
    scorer_ : callable or dict of callables
        The scorer, or one for each metric.
    multimetric_ : bool
        Whether there are several metrics.
    n_splits_ : int
        The number of folds.
    classes_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fasttree import DecisionTreeClassifier, TreeSearchCV
    >>> search = TreeSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 2]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'max_depth': 2}
    """

    # The search requests nothing for itself: it routes to its tree, splitter and scorers.
    __metadata_request__fit: ClassVar = {"groups": UNUSED, "sample_weight": UNUSED}
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def __init__(
        self,
        estimator: BaseTree,
        param_grid: Mapping[str, Any] | list[dict[str, Any]] | None = None,
        *,
        cv: Any = None,
        scoring: Any = None,
        select: str = "best",
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.select = select
        self.n_jobs = n_jobs
        self.refit = refit
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> Self:
        """Score every candidate on every fold, choose one, and fit it on all rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to predict.
        groups : array-like of shape (n_samples,), optional
            Each row's group, for the default folds or a splitter such as GroupKFold.
        sample_weight : array-like of shape (n_samples,), optional
            Weights for fitting, and for every scorer that takes them.
        **metadata
            With scikit-learn's metadata routing on, these and the two above go to whichever of
            the tree, the splitter and the scorers request them.

        Returns
        -------
        self
            The fitted search.
        """
        check_parameters(type(self).__name__, vars(self), _CONSTRAINTS)
        estimator = clone(self.estimator)
        candidates = self._checked_candidates(estimator)
        scorers = read_scoring(estimator, self.scoring)
        if None not in scorers:
            self._deciding_metric([*scorers])  # refuse a bad `refit` before any fit

        routed = for_fit(
            self, scorers, metadata | {"groups": groups, "sample_weight": sample_weight}
        )

        whole = Conversions(lambda reader: read_shared(reader, X), y, routed.tree_weights)
        families = grid_families(estimator, candidates or [{}])
        for family in families:  # a candidate that does not suit the data fails before any fit
            training = whole.read_by(family.estimator)
            rows, _, targets, classes = training
            family.fix_seed(family.estimator._rules(table_of(rows), targets).seed)
        X, y = takeable(X), takeable(y)
        splits = split_rows(self.cv, X, y, targets, routed.splitter)

        if candidates is not None:
            columns = cv_results.grid_columns(candidates)
        elif isinstance(estimator, BaseLookahead):
            columns = _regrown_path(estimator, training)
            candidates = columns["params"]
            families = grid_families(estimator, candidates)
        else:
            full = _fit_candidate(estimator, {"ccp_alpha": 0.0}, family, training)
            alphas, n_leaves = path_steps(full.tree_)
            families = [path_family(family.estimator, alphas)]
            columns = cv_results.path_columns(alphas, n_leaves)

        readings = [whole.table_for(family.estimator) for family in families]
        setup = Setup(
            estimator=estimator,
            X=X,
            y=y,
            values=targets.values,
            classes=classes,
            families=families,
            tables=[(sample.shared, schema) for sample, schema in readings],
            candidates=candidates,
            scorers=scorers,
            metadata=routed.with_checked_weights(targets.n_rows),
        )
        fitted = self._conclude(self._run(setup, splits), columns, scorers)

        if self.refit:
            started, chosen = perf_counter(), fitted["best_params_"]
            if candidates is None:
                best = full.pruned(**chosen)
            else:
                family = next(each for each in families if fitted["best_index_"] in each.members)
                best = _fit_candidate(estimator, chosen, family, whole.read_by(family.estimator))
            fitted.update(best_estimator_=best, refit_time_=perf_counter() - started)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(fitted)
        return self

    @_if_refitted_tree_has("predict")
    def predict(self, X: Any) -> Any:
        """Predict with `best_estimator_`; see its `predict`."""
        return self._best().predict(X)

    @_if_refitted_tree_has("predict_proba")
    def predict_proba(self, X: Any) -> Any:
        """Predict class probabilities with `best_estimator_`; see its `predict_proba`."""
        return self._best().predict_proba(X)

    @_if_refitted_tree_has("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Any:
        """Predict log-probabilities with `best_estimator_`; see its `predict_log_proba`."""
        return self._best().predict_log_proba(X)

    @_if_refitted_tree_has("score")
    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **metadata: Any
    ) -> Any:
        """Score `best_estimator_` by the metric that chose it.

        Parameters
        ----------
        X, y, sample_weight, **metadata
            The rows to score, as for `fit`.

        Returns
        -------
        float
            The score.
        """
        best = self._best()
        key = str(self.refit) if isinstance(self.scorer_, dict) else None
        scorer = self.scorer_ if key is None else self.scorer_[key]
        routed = for_score(self, key, metadata | {"sample_weight": sample_weight})
        score = call_scorer(scorer, best, X, y, best._class_lists(), routed)
        return score[self.refit] if isinstance(score, dict) else score

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the metadata that the tree, the splitter and the scorers request."""
        scorers = read_scoring(self.estimator, self.scoring)
        return build_router(type(self).__name__, self.estimator, self.cv, scorers)

    @property
    def classes_(self) -> Any:
        """The labels that `best_estimator_` knows."""
        return self._best().classes_

    @property
    def n_features_in_(self) -> Any:
        """The number of features that `best_estimator_` takes."""
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the features that `best_estimator_` takes."""
        return self._best().feature_names_in_

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _checked_candidates(self, estimator: BaseTree) -> list[dict[str, Any]] | None:
        estimator._check_parameters(vars(estimator))
        if self.param_grid is None:
            return None
        grid, known = ParameterGrid(self.param_grid), estimator.get_params(deep=False)
        for name, values in (item for part in grid.param_grid for item in part.items()):
            if name not in known:
                raise InvalidParameterError(
                    f"Invalid parameter {name!r} in param_grid: {type(estimator).__name__} "
                    f"takes {sorted(known)}."
                )
            for value in values:
                estimator._check_parameters({name: value})
        return list(grid)

    def _deciding_metric(self, keys: list[str | None]) -> str | None:
        """The metric that chooses a candidate, unless a callable does or nothing does."""
        if callable(self.refit):
            return None
        if keys == [None]:
            return "score"
        if self.refit and self.refit not in keys:
            raise ValueError(
                f"For multi-metric scoring, refit must be one of {keys}, a callable or False. "
                f"Got {self.refit!r} instead."
            )
        return str(self.refit) if self.refit else None

    def _run(self, setup: Setup, splits: list[list[RowIds]]) -> list[FoldResult]:
        tasks = (delayed(score_fold)(setup, train, test) for train, test in splits)
        # Folds set warning filters, which those on threads may restore in the wrong order.
        with warnings.catch_warnings():
            if not self.verbose:
                return list(Parallel(self.n_jobs)(tasks))
            with tqdm(desc="Searching", total=len(splits), unit="fold") as bar:
                folds = list(_ParallelWithBar(self.n_jobs, bar)(tasks))
                bar.n = len(folds)  # the last fold's hook may still be on its way
                return folds

    def _conclude(
        self, folds: list[FoldResult], columns: dict[str, Any], scorers: Scorers
    ) -> dict[str, Any]:
        """The fitted attributes, but for those of the refit."""
        lone = scorers.get(None)
        # A lone scorer may turn out to return several metrics.
        returned = [*dict.fromkeys(key for fold in folds for key in fold.scores)]
        keys = returned if lone and returned else [*scorers]
        results = cv_results.tabulate(folds, columns, keys)
        metric = self._deciding_metric(keys)
        needed = [metric] if metric else [key or "score" for key in keys]
        cv_results.report_failures(folds, results, scorers, needed)
        fitted = {
            "cv_results_": results,
            "scorer_": lone.call if lone else {key: each.call for key, each in scorers.items()},
            "multimetric_": keys != [None],
            "n_splits_": len(folds),
        }
        if metric:
            index = cv_results.choose(results, metric, self.select)
            fitted["best_score_"] = results[f"mean_test_{metric}"][index]
        elif callable(self.refit):
            # Looking it up in the range refuses anything but a candidate's index.
            index = range(len(results["params"])).index(self.refit(results))
        else:
            return fitted
        return fitted | {"best_index_": index, "best_params_": results["params"][index]}

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))


class _ParallelWithBar(Parallel):
    """Counts finished tasks in joblib's own hook, since not every backend can yield results."""

    def __init__(self, n_jobs: int | None, bar: tqdm) -> None:
        super().__init__(n_jobs)
        self.bar = bar

    def print_progress(self) -> None:
        self.bar.n = self.n_completed_tasks
        self.bar.refresh()


def _regrown_path(estimator: BaseLookahead, training: Training) -> dict[str, Any]:
    """The columns of `cv_results_` that describe the fits along a lookahead tree's path."""

    def fitted(alpha: float) -> BaseLookahead:
        model: BaseLookahead = clone(estimator).set_params(ccp_alpha=alpha)
        return model._fit_converted(training)

    full = fitted(0.0)
    alphas = regrown_alphas(full)
    n_leaves = [(fitted(alpha) if alpha else full).get_n_leaves() for alpha in alphas.tolist()]
    return cv_results.path_columns(alphas, np.array(n_leaves))


def _fit_candidate(
    estimator: BaseTree, parameters: dict[str, Any], family: Family, training: Training
) -> BaseTree:
    """Fit a member of `family` with the family's seed, which its own parameters do not show."""
    model: BaseTree = clone(estimator).set_params(**deepcopy(parameters))
    own = {name: getattr(model, name) for name in AFTER_GROWTH if hasattr(model, name)}
    seeded = with_parameters(family.estimator, own)._fit_converted(training)
    return model._adopt(seeded.tree_, training.schema, training.classes)
