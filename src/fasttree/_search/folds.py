"""One fold of a search: grow each family's tree once, and score all its cut-backs."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._base import BaseTree, Classes, Training
from fasttree._core.records import SparseRows, Table, Targets
from fasttree._input.features import MOST_NOMINAL_INTEGERS, is_identifier
from fasttree._input.table import column_of, read_table
from fasttree._input.text import FEW_LEVELS
from fasttree._lookahead import BaseLookahead
from fasttree._schema import Schema
from fasttree._search.candidates import Chain, Family, leaf_counts, with_parameters
from fasttree._search.metadata import Metadata
from fasttree._search.metrics import OF_LABELS, OF_VALUES, HeldOut, HeldOutLabels, Losses, Metrics
from fasttree._search.ranking import Floats
from fasttree._search.rows import RowIds, metadata_of, rows_of
from fasttree._search.scorers import Scorers, call_scorer
from fasttree._tree import Tree, pruning
from fasttree._tree.samples import Sample, SharedTable
from fasttree._tree.smoothing import smoothed

_QUIET = threading.Lock()  # warning filters are global, so folds must change them in turn
# In this many rows, most columns of numbers show more values than ID3 takes as levels.
_ROWS_PER_GLANCE = 1000


class Conversions:
    """Training data, converted once for all the candidates that read it alike."""

    def __init__(
        self, read_table: Callable[[BaseTree], tuple[Sample, Schema]], y: Any, weights: Any
    ) -> None:
        self._read_table, self._y, self._weights = read_table, y, weights
        self._tables: dict[tuple[int, bool], tuple[Sample, Schema]] = {}
        self._targets: dict[tuple[int, str], tuple[Targets, Classes]] = {}

    def table_for(self, estimator: BaseTree) -> tuple[Sample, Schema]:
        reading = id(estimator.categorical_features), estimator._keeps_identifiers()
        if reading not in self._tables:
            self._tables[reading] = self._read_table(estimator)
        return self._tables[reading]

    def read_by(self, estimator: BaseTree) -> Training:
        sample, schema = self.table_for(estimator)
        key = id(getattr(estimator, "class_weight", None)), estimator.criterion
        if key not in self._targets:
            self._targets[key] = estimator._read_targets(self._y, len(sample.rows), self._weights)
        return Training(sample, schema, *self._targets[key])


def read_shared(estimator: BaseTree, X: Any) -> tuple[Sample, Schema]:
    """Read all of X as a table that many trees can share."""
    table, schema = estimator._read_training(X)
    return Sample(SharedTable(table), np.arange(table.n_rows, dtype=np.int32)), schema


class Setup(NamedTuple):
    """What all the folds of a search share."""

    estimator: BaseTree
    X: Any
    y: Any
    values: NDArray[Any]  # as `Targets.values`, for all rows
    classes: Classes
    families: list[Family]
    tables: list[tuple[SharedTable, Schema]]  # all the rows, as each family reads them
    candidates: list[dict[str, Any]] | None  # None for a path, which has too many to send
    scorers: Scorers
    metadata: Metadata


class FoldResult:
    """Arrays with one entry a candidate. A family's members share its times equally."""

    def __init__(self, n_candidates: int) -> None:
        unknown = partial(np.full, n_candidates, np.nan)
        self.scores: dict[str | None, Floats] = defaultdict(unknown)
        self.n_leaves = unknown()  # it stays NaN where the fit failed
        self.fit_times, self.score_times = np.zeros(n_candidates), np.zeros(n_candidates)
        self.failures: list[str] = []  # the error of each family that could not be fitted
        self.scoring_errors: dict[str, None] = {}  # the distinct errors, in order
        self.unweighted: set[str | None] = set()  # the scorers that would not take the weights


def score_fold(setup: Setup, train: RowIds, test: RowIds) -> FoldResult:
    """Score every candidate on one split of the rows."""
    return _Fold(setup, train, test).run()


class _Fold:
    def __init__(self, setup: Setup, train: RowIds, test: RowIds) -> None:
        self.setup, self.train, self.test = setup, train, test
        # The first is keyed by the id of a schema, and the second by that of a scorer's weights.
        self.test_tables: dict[int, tuple[Table, NDArray[np.int32] | None]] = {}
        self.held_outs: dict[int, HeldOut] = {}
        size = sum(len(chain.values) for family in setup.families for chain in family.chains)
        self.result = FoldResult(size)

    def run(self) -> FoldResult:
        # Targets are read from the fold's own rows, which decide its classes and their weights.
        weights = self.setup.metadata.tree_weights
        weights = None if weights is None else weights[self.train]
        conversions = Conversions(self.train_table, rows_of(self.setup.y, self.train), weights)
        for family in self.setup.families:
            estimator, members = family.estimator, family.members
            started = perf_counter()
            try:
                training = conversions.read_by(estimator)
                test_table, test_rows = self.test_tables[id(training.schema)]
                tree = estimator._grow(training.table, training.targets)
            except (TypeError, ValueError) as error:  # these rows do not suit these parameters
                self.result.failures.append(repr(error))
                continue
            grown = perf_counter()
            ends = tree.route(test_table, rows=test_rows)
            for smoothing, part in family.by_smoothing().items():
                self.score(smoothed(tree, smoothing), ends, training, part)
            self.result.fit_times[members] = (grown - started) / len(members)
            self.result.score_times[members] = (perf_counter() - grown) / len(members)
        return self.result

    def score(self, tree: Tree, ends: NDArray[np.intp], training: Training, family: Family) -> None:
        """Record the scores and sizes of a tree's cut-backs. The test rows stop at `ends`."""
        chains, members = family.chains, family.members
        sequences = [(c.opening_steps(tree, len(self.train)), len(c.values)) for c in chains]
        counts = [leaf_counts(tree, *each) for each in sequences]
        self.result.n_leaves[members] = np.concatenate(counts)
        losses: dict[HeldOut, Losses] = {}
        remaining = {}  # the scorers that no fast metric can stand in for
        for key, scorer in self.setup.scorers.items():
            scores = None
            metric = self.metrics.get(scorer.metric or "")
            if metric and (held_out := self.held_out(key)):
                if held_out not in losses:
                    losses[held_out] = Losses(tree, ends, held_out, sequences)
                scores = metric(losses[held_out])
            if scores is not None and np.isfinite(scores).all():
                self.result.scores[key][members] = scores
            else:
                remaining[key] = scorer
        if remaining:
            for chain in chains:
                self.call_scorers(remaining, tree, training, chain)

    def call_scorers(self, scorers: Scorers, tree: Tree, training: Training, chain: Chain) -> None:
        """Score a chain by building its cut-backs, each distinct one once if the scorers allow."""
        by_predictions = all(scorer.by_predictions for scorer in scorers.values())
        # The trees of a chain are nested, so those with as many leaves are the same tree.
        identities = self.result.n_leaves[chain.candidates] if by_predictions else chain.candidates
        steps = np.flatnonzero(np.diff(identities, prepend=-1))
        groups = np.split(chain.candidates, steps[1:])
        for step, members in zip(steps.tolist(), groups, strict=True):
            limits = chain.limits(len(self.train), step)
            if self.setup.candidates is None:
                parameters = {"ccp_alpha": limits["ccp_alpha"]}
            else:
                parameters = self.setup.candidates[members[0]]
            model = with_parameters(self.setup.estimator, parameters)
            model._adopt(pruning.cut_back(tree, **limits), training.schema, training.classes)
            for key in scorers:
                try:
                    score = self.score_model(key, model)
                except Exception as error:  # as GridSearchCV does with its default `error_score`
                    self.result.scoring_errors[repr(error)] = None
                    continue
                by_name = score if isinstance(score, dict) else {key: score}
                for name, each in by_name.items():
                    self.result.scores[name][members] = float(each)

    def score_model(self, key: str | None, model: BaseTree) -> Any:
        """Call one scorer. Weights that it did not request are dropped if it will not take them."""
        scorer, metadata = self.setup.scorers[key], self.test_metadata[key]
        score = partial(call_scorer, scorer.call, model, *self.raw_test, self.setup.classes)
        if self.setup.metadata.requested or not metadata:
            return score(metadata)
        if key not in self.result.unweighted and scorer.may_take_weights:
            try:
                return score(metadata)
            except TypeError as error:
                if "unexpected keyword argument 'sample_weight'" not in str(error):
                    raise
        self.result.unweighted.add(key)
        return score({})

    def train_table(self, estimator: BaseTree) -> tuple[Sample, Schema]:
        """The training rows as an estimator reads them. Notes where the test rows are, too."""
        estimators = [family.estimator for family in self.setup.families]
        shared, schema = self.setup.tables[estimators.index(estimator)]
        if _reads_alike(estimators, shared.table, schema, self.train):
            self.test_tables[id(schema)] = shared.table, self.test.astype(np.int32)
            return Sample(shared, self.train.astype(np.int32)), schema
        with _QUIET, warnings.catch_warnings(action="ignore"):  # these warnings were given already
            sample, own = read_shared(estimator, rows_of(self.setup.X, self.train))
        schema = _with_all_levels(own, schema)
        self.test_tables[id(schema)] = read_table(self.raw_test[0], schema), None
        return sample, schema

    @cached_property
    def raw_test(self) -> tuple[Any, Any]:
        return rows_of(self.setup.X, self.test), rows_of(self.setup.y, self.test)

    @cached_property
    def test_metadata(self) -> dict[str | None, dict[str, Any]]:
        n_rows = self.setup.values.shape[1]
        scorers = self.setup.metadata.scorers
        return {key: metadata_of(each, self.test, n_rows) for key, each in scorers.items()}

    def held_out(self, key: str | None) -> HeldOut | None:
        """The test targets as a scorer weighs them; None if only the scorer can deal with them."""
        metadata = self.setup.metadata.scorers[key]
        if metadata.keys() - {"sample_weight"}:
            return None
        weights = metadata.get("sample_weight")
        if id(weights) not in self.held_outs:
            self.held_outs[id(weights)] = self.weighed(weights)
        held_out = self.held_outs[id(weights)]
        return held_out if held_out.total > 0 else None

    def weighed(self, weights: Floats | None) -> HeldOut:
        values, classes = self.setup.values, self.setup.classes
        weights = None if weights is None else weights[self.test]
        if classes is None:
            return HeldOut(values[:, self.test], weights)
        trained = np.flatnonzero(np.bincount(values[0, self.train]))
        return HeldOutLabels(values[0, self.test], weights, classes[0], trained)

    @cached_property
    def metrics(self) -> Metrics:
        """The metrics that can be computed here for all cut-backs at once."""
        if self.setup.classes is None:
            return OF_VALUES
        return OF_LABELS if len(self.setup.classes) == 1 else {}


def _reads_alike(estimators: list[BaseTree], table: Table, schema: Schema, rows: RowIds) -> bool:
    """Whether these rows of the shared table are sure to grow the trees that they would alone.

    They may not in three cases. ID3 takes integers for levels if it sees few enough. If the rows
    lack a level, the codes by which random splits draw shift, and so does the count by which
    lookahead judges a column. And a column may look like an identifier in fewer rows.
    """
    counts_values = estimators[0]._nominal_integers and not isinstance(table.data, SparseRows)
    needs_all = isinstance(estimators[0], BaseLookahead) or any(
        getattr(each, "splitter", None) == "random" for each in estimators
    )
    for index, feature in enumerate(schema.features):
        if counts_values and feature.kind == "number":
            seen = np.unique(column_of(table, index)[rows[:: len(rows) // _ROWS_PER_GLANCE + 1]])
            if len(seen[~np.isnan(seen)]) <= MOST_NOMINAL_INTEGERS:
                return False
        elif feature.kind == "nominal" and (needs_all or len(feature.levels) > FEW_LEVELS):
            codes = column_of(table, index)[rows]
            sizes = np.bincount(codes[codes >= 0].astype(int))
            n_levels = int(np.count_nonzero(sizes))
            lacks_levels = n_levels < len(feature.levels)
            if (needs_all and lacks_levels) or is_identifier(n_levels, int(sizes.sum())):
                return False
    return True


def _with_all_levels(own: Schema, whole: Schema) -> Schema:
    """A fold's schema, with the levels that only other rows hold after its own.

    They are routed as unseen levels are, but a rare one is not refused as a misspelling.
    """
    features = []
    for feature, full in zip(own.features, whole.features, strict=True):
        extends = feature.kind == full.kind == "nominal" and not feature.is_left_out
        levels = tuple(dict.fromkeys(feature.levels + full.levels)) if extends else feature.levels
        features.append(replace(feature, levels=levels))
    return Schema(tuple(features))
