"""One fold of a search: grow each family's tree once, and score all its cut-backs."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from fasttree._base import BaseTree, Classes, Training
from fasttree._core.records import Table, Targets
from fasttree._input.table import read_table, take_rows
from fasttree._schema import Schema
from fasttree._search.candidates import Chain, Family, leaf_counts, with_parameters
from fasttree._search.metrics import OF_LABELS, OF_VALUES, HeldOut, HeldOutLabels, Losses, Metrics
from fasttree._search.ranking import Floats
from fasttree._search.scorers import Scorers
from fasttree._tree import Tree, pruning


class Conversions:
    """Training data, converted once for all the candidates that read it alike."""

    def __init__(
        self, read_table: Callable[[BaseTree], tuple[Table, Schema]], y: Any, weights: Any
    ) -> None:
        self._read_table, self._y, self._weights = read_table, y, weights
        self._tables: dict[int, tuple[Table, Schema]] = {}
        self._targets: dict[tuple[int, str], tuple[Targets, Classes]] = {}

    def read_by(self, estimator: BaseTree) -> Training:
        columns = id(estimator.categorical_features)
        if columns not in self._tables:
            self._tables[columns] = self._read_table(estimator)
        table, schema = self._tables[columns]
        key = id(getattr(estimator, "class_weight", None)), estimator.criterion
        if key not in self._targets:
            self._targets[key] = estimator._read_targets(self._y, table.n_rows, self._weights)
        return Training(table, schema, *self._targets[key])


class Job(NamedTuple):
    """What all the folds of a search share."""

    estimator: BaseTree
    X: Any
    y: Any
    weights: Floats | None
    converted: tuple[Table, Schema] | None  # None where a fold must convert its own rows
    values: NDArray[Any]  # as `Targets.values`, for all rows
    classes: Classes
    families: list[Family]
    candidates: list[dict[str, Any]] | None  # None on the whole path, which has too many to send
    scorers: Scorers


class FoldResult(NamedTuple):
    """Arrays with one entry a candidate. A family's members share its times equally."""

    scores: dict[str | None, Floats]
    n_leaves: Floats  # NaN where the fit failed
    fit_times: Floats
    score_times: Floats
    failures: list[str]  # the error of each family that could not be fitted


def score_fold(job: Job, train: NDArray[np.intp], test: NDArray[np.intp]) -> FoldResult:
    """Score every candidate on one split of the rows."""
    return _Fold(job, train, test).run()


class _Fold:
    def __init__(self, job: Job, train: NDArray[np.intp], test: NDArray[np.intp]) -> None:
        self.job, self.train, self.test = job, train, test
        self.test_weights = None if job.weights is None else job.weights[test]
        self.test_tables: dict[int, Table] = {}
        size = sum(len(chain.values) for family in job.families for chain in family.chains)
        self.scores: dict[str | None, Floats] = defaultdict(lambda: np.full(size, np.nan))
        self.n_leaves = np.full(size, np.nan)

    def run(self) -> FoldResult:
        # Targets are read from the fold's own rows, which decide its classes and their weights.
        weights = None if self.job.weights is None else self.job.weights[self.train]
        conversions = Conversions(self.train_table, _safe_indexing(self.job.y, self.train), weights)
        fit_times, score_times = np.zeros((2, len(self.n_leaves)))
        failures = []
        for estimator, chains in self.job.families:
            members = np.concatenate([chain.candidates for chain in chains])
            started = perf_counter()
            try:
                training = conversions.read_by(estimator)
                tree = estimator._grow(training.table, training.targets)
            except (TypeError, ValueError) as error:  # these rows do not suit these parameters
                failures.append(repr(error))
                continue
            grown = perf_counter()
            self.score(tree, training, chains, members)
            fit_times[members] = (grown - started) / len(members)
            score_times[members] = (perf_counter() - grown) / len(members)
        return FoldResult(dict(self.scores), self.n_leaves, fit_times, score_times, failures)

    def score(
        self, tree: Tree, training: Training, chains: list[Chain], members: NDArray[np.intp]
    ) -> None:
        """Record the scores and sizes of a tree's cut-backs, which are the candidates `members`."""
        sequences = [(c.opening_steps(tree, len(self.train)), len(c.values)) for c in chains]
        self.n_leaves[members] = np.concatenate([leaf_counts(tree, *each) for each in sequences])
        ends = tree.route(self.test_table(training.schema))
        losses = Losses(tree, ends, self.held_out, sequences)
        remaining = {}
        for key, scorer in self.job.scorers.items():
            metric = self.metrics.get(scorer.metric or "")
            if metric and (scores := metric(losses)) is not None and np.isfinite(scores).all():
                self.scores[key][members] = scores
            else:
                remaining[key] = scorer
        for chain in chains if remaining else ():
            self.call_scorers(remaining, tree, training, chain)

    def call_scorers(self, scorers: Scorers, tree: Tree, training: Training, chain: Chain) -> None:
        """Score a chain by building its cut-backs, each distinct one once if the scorers allow."""
        by_predictions = all(scorer.by_predictions for scorer in scorers.values())
        identities = self.n_leaves[chain.candidates] if by_predictions else chain.candidates
        steps = np.flatnonzero(np.diff(identities, prepend=-1))
        for step, members in zip(
            steps.tolist(), np.split(chain.candidates, steps[1:]), strict=True
        ):
            limits = chain.limits(len(self.train), step)
            if self.job.candidates is None:
                parameters = {"ccp_alpha": limits["ccp_alpha"]}
            else:
                parameters = self.job.candidates[members[0]]
            model = with_parameters(self.job.estimator, parameters)
            model._adopt(pruning.cut_back(tree, **limits), training.schema, training.classes)
            for key, scorer in scorers.items():
                weights = {"sample_weight": self.test_weights} if scorer.weighted else {}
                try:
                    score = scorer.call(model, *self.raw_test, **weights)
                except Exception as error:  # as GridSearchCV does with its default `error_score`
                    message = f"Scoring failed, so a fold's score is NaN: {error!r}"
                    warnings.warn(message, UserWarning, stacklevel=1)
                    continue
                for name, each in (score if isinstance(score, dict) else {key: score}).items():
                    self.scores[name][members] = float(each)

    def train_table(self, estimator: BaseTree) -> tuple[Table, Schema]:
        if self.job.converted is None:
            return estimator._read_training(_safe_indexing(self.job.X, self.train))
        table, schema = self.job.converted
        return take_rows(table, self.train), schema

    def test_table(self, schema: Schema) -> Table:
        if id(schema) not in self.test_tables:
            self.test_tables[id(schema)] = (
                read_table(self.raw_test[0], schema)
                if self.job.converted is None
                else take_rows(self.job.converted[0], self.test)
            )
        return self.test_tables[id(schema)]

    @cached_property
    def raw_test(self) -> tuple[Any, Any]:
        return _safe_indexing(self.job.X, self.test), _safe_indexing(self.job.y, self.test)

    @cached_property
    def held_out(self) -> HeldOut:
        values, classes = self.job.values, self.job.classes
        if classes is None or len(classes) > 1:
            return HeldOut(values[:, self.test], self.test_weights)
        trained = np.flatnonzero(np.bincount(values[0, self.train]))
        return HeldOutLabels(values[0, self.test], self.test_weights, classes[0], trained)

    @cached_property
    def metrics(self) -> Metrics:
        """The metrics that can be computed here for all cut-backs at once."""
        if self.held_out.total == 0:
            return {}
        if self.job.classes is None:
            return OF_VALUES
        return OF_LABELS if len(self.job.classes) == 1 else {}
