"""A table's parts as numbers: what was learnt of the whole, and how a part is converted by it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from numpy.typing import NDArray

from fasttree._core.records import Table, Targets
from fasttree._distributed.alignment import RawPart
from fasttree._distributed.survey import Question, Survey, take_survey
from fasttree._input.table import (
    column_of,
    learn_columns,
    listed_columns,
    read_table,
    training_names,
    unlisted_policy,
)
from fasttree._input.targets import (
    check_counts,
    class_factors,
    label_codes,
    no_weight_error,
    read_values,
    read_weights,
    weigh_classes,
)
from fasttree._kernels.fitted.routing import Router
from fasttree._schema import UNSEEN, Schema

# Subtrees are joined by their costs, which are squares in the user's units.
_LARGEST_NUMBER = 1e150


class Reading(NamedTuple):
    """How an estimator wants its data read."""

    categorical_features: Any
    keep_identifiers: bool
    has_classes: bool
    class_weight: Any
    is_poisson: bool


class Part(NamedTuple):
    """The rows of a partition that have weight."""

    columns: list[NDArray[Any]]
    targets: Targets

    @staticmethod
    def joined(*parts: Part) -> Part:
        columns = map(np.concatenate, zip(*(part.columns for part in parts), strict=True))
        return Part(list(columns), Targets.joined([part.targets for part in parts]))

    def aligned(self) -> Part:
        """Arrays that came from another worker may lie anywhere in its message."""
        return self._replace(columns=[np.require(each, requirements="A") for each in self.columns])

    def at(self, rows: NDArray[np.intp]) -> Part:
        return Part([column.take(rows) for column in self.columns], self.targets.at(rows))

    def rows_by_node(self, routes: Routes) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """The rows, in order, of each wanted node that has any, with its place among those."""
        n_rows, n_wanted = self.targets.n_rows, len(routes.wanted)
        stops = np.zeros(n_rows, np.intp)
        if n_rows and len(routes.nodes) > 1:
            nodes, levels = routes.nodes.copy(), routes.levels.copy()
            router = Router(nodes, levels, len(self.columns), None)
            router.route(self.aligned().columns, None, stops, 0, n_rows)
        place_of_node = np.full(len(routes.nodes), n_wanted, np.min_scalar_type(n_wanted))
        place_of_node[routes.wanted] = np.arange(n_wanted)
        places = place_of_node.take(stops)
        order = places.argsort(kind="stable")
        ends = places.searchsorted(np.arange(n_wanted, dtype=places.dtype), "right", order)
        for place, rows in enumerate(np.split(order, ends)[:n_wanted]):
            if len(rows):
                yield place, rows


class Routes(NamedTuple):
    """The tree so far, and some of its leaves."""

    nodes: NDArray[Any]
    levels: NDArray[Any]
    wanted: list[int]


class Layout(NamedTuple):
    """What was learnt of a whole table, by which each part is converted."""

    schema: Schema
    dtypes: list[np.dtype[Any]]
    classes: list[NDArray[Any]] | None
    factors: list[NDArray[np.float64]] | None  # each class's weight
    n_outputs: int
    has_weights: bool

    @property
    def n_classes(self) -> tuple[int, ...] | None:
        return None if self.classes is None else tuple(map(len, self.classes))

    @property
    def row_bytes(self) -> int:
        return sum(dtype.itemsize for dtype in self.dtypes) + 8 * (
            self.n_outputs + self.has_weights
        )

    def table(self, columns: list[NDArray[Any]]) -> Table:
        return Table(columns, len(columns[0]), len(columns), self.schema.n_levels)

    def empty_part(self) -> Part:
        values = np.empty((self.n_outputs, 0), np.float64 if self.classes is None else np.int32)
        targets = Targets(values, self.n_classes, np.empty(0) if self.has_weights else None)
        return Part([np.empty(0, dtype) for dtype in self.dtypes], targets)

    def columns(self, X: Any) -> list[NDArray[Any]]:
        """Each feature's numbers, in an array of its own."""
        table = read_table(X if self.schema.names else _unnamed(X), self.schema)
        return [
            np.ascontiguousarray(column_of(table, feature), dtype)
            for feature, dtype in enumerate(self.dtypes)
        ]

    def convert(self, raw: RawPart) -> Part:
        """A partition as numbers."""
        if (n_rows := raw.n_rows) == 0:
            return self.empty_part()
        weights = read_weights(raw.weights, n_rows, is_part=True)
        if self.classes is None:
            values = read_values(raw.y, n_rows).values
        else:
            values = label_codes(raw.y, self.classes, n_rows)
            if (values == UNSEEN).any():
                raise changed_table_error()
            if self.factors is not None:
                weights = weigh_classes(self.factors, values, weights, is_part=True)
        part = Part(self.columns(raw.X), Targets(values, self.n_classes, weights))
        return part if weights is None or weights.all() else part.at(np.flatnonzero(weights))


def changed_table_error() -> RuntimeError:
    return RuntimeError(
        "The Dask table gave other rows when it was read again. If it samples or shuffles at "
        "random, fix its seed, or write it to Parquet first."
    )


def _unnamed(X: Any) -> Any:
    return X.set_axis(range(X.shape[1]), axis=1) if isinstance(X, pd.DataFrame) else X


def learn_layout(
    X: Any, parts: list[Delayed], reading: Reading, *, has_weights: bool
) -> tuple[Layout, Survey]:
    """Survey the table, and learn from it what a fit in memory would."""
    names = training_names(X.columns.tolist() if hasattr(X, "columns") else None)
    policy = unlisted_policy(reading.categorical_features, False, reading.keep_identifiers)
    listed = listed_columns(reading.categorical_features, names, X.shape[1])
    question = Question(names, frozenset(listed), reading.has_classes, reading.is_poisson)
    survey = take_survey(parts, question)
    # Numbers that meet text in another part are levels too, and an example of them is not enough.
    if mixed := {
        place
        for place, digest in enumerate(survey.digests)
        if not digest.is_complete and digest.values.dtype.kind == "O"
    }:
        survey = take_survey(parts, question._replace(listed=question.listed | mixed))
    _check_targets(survey, reading)

    # A time in nanoseconds is counted from the middle of its column, which the sample shows.
    examples = [
        digest.values
        if digest.values.dtype.kind not in "Mm" or sampled.dtype != digest.values.dtype
        else pd.concat([digest.values, sampled])
        for digest, (_, sampled) in zip(survey.digests, survey.sample.items(), strict=True)
    ]
    extents = [digest.extent for digest in survey.digests]
    columns, schema = learn_columns(examples, names, policy, listed, extents)
    classes, factors = [each.classes for each in survey.labels] or None, None
    if classes is not None and reading.class_weight is not None:
        counts = [each.counts for each in survey.labels]
        factors = class_factors(reading.class_weight, counts, classes)
    layout = Layout(
        schema,
        [column.dtype for column in columns],
        classes,
        factors,
        n_outputs=len(classes or survey.total),
        has_weights=has_weights or factors is not None,
    )
    return layout, survey


def _check_targets(survey: Survey, reading: Reading) -> None:
    """The checks that no part can make by itself."""
    if not survey.highest[-1] > 0:
        raise no_weight_error("sample_weight")
    if reading.is_poisson:
        check_counts(survey.highest[:-1])
    sizes = np.maximum(np.abs(survey.lowest), survey.highest)
    spread = (survey.highest / 2 - survey.lowest / 2)[:-1].max(initial=0)
    if sizes.max() > _LARGEST_NUMBER or 0 < spread < 1 / _LARGEST_NUMBER:
        raise ValueError(
            f"Over a Dask table, y and sample_weight must stay under {_LARGEST_NUMBER:.0e}, and y "
            f"must vary by more than {1 / _LARGEST_NUMBER:.0e} if at all. Give them other units."
        )
