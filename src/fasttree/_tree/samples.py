"""The rows on which a tree grows: which they are, and their targets and weights in a row store."""

import math
import threading
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import HUGE, HUGE_UNIT, Needs, Paths, Rules, SparseRows, Table, Targets
from fasttree._kernels.runtime.worker import Team
from fasttree._kernels.table.duplicates import count_duplicates
from fasttree._kernels.table.prepared import PreparedTable

# Equal rows are merged if at most this share are distinct. A sample comes first, since a table
# without repeats shows it at once.
_MERGED_UP_TO = 1 / 4
_SAMPLED_ROWS = 2048
_SAMPLE_DISTINCT_UP_TO = 7 / 8


class SharedTable:
    """A table for many trees. The first of them prepares it for all, as far as `n_trees` repay."""

    def __init__(self, table: Table, n_trees: float = math.inf) -> None:
        self.table, self.n_trees = table, n_trees
        self._prepared: dict[Needs, PreparedTable] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.table, self.n_trees)

    @cached_property
    def has_repeats(self) -> bool:
        """Whether the rows of X repeat so often that a tree should look for rows to merge."""
        ids = np.arange(self.table.n_rows, dtype=np.int32)
        return _count_repeats(self.table, ids, [np.zeros(len(ids), np.float32)]) is not None

    def prepared(self, needs: Needs, loops: object, team: Team) -> PreparedTable:
        """Return it prepared as needed, or better. Any bins serve a tree that needs some."""
        with self._lock:
            for met, found in self._prepared.items():
                has_bins = met.max_bins > 0 or needs.max_bins == 0
                if has_bins and met.ranks >= needs.ranks and met.may_thin == needs.may_thin:
                    return found
            self._prepared[needs] = PreparedTable(self.table, needs, loops, team)
            return self._prepared[needs]


def _received(table: Table, n_trees: float) -> SharedTable:
    """On a worker. Dask leaves arrays where they fell in its message, unaligned."""
    data, align = table.data, partial(np.require, requirements="A")
    if isinstance(data, SparseRows):
        data = SparseRows(*map(align, data))
    else:
        data = [*map(align, data)] if isinstance(data, list) else align(data)
    return SharedTable(table._replace(data=data), n_trees)


class Sample(NamedTuple):
    """Some rows of a shared table, in any order and with any repeats. Targets follow `rows`."""

    shared: SharedTable
    rows: NDArray[np.int32]


def table_of(rows: Table | Sample) -> Table:
    """The whole table that the rows are of."""
    return rows.shared.table if isinstance(rows, Sample) else rows


class RowStore(NamedTuple):
    """Private arrays, which growth reorders. Rows that weigh nothing are left out."""

    ids: NDArray[np.int32]  # rows of X
    targets: NDArray[Any]  # (outputs, rows)
    weights: NDArray[np.float64] | None  # None if all are equal
    counts: NDArray[np.float64] | None  # how many rows of X each stands for
    weight_unit: float  # from these units to the user's
    value_unit: float


def fill_row_store(rows: Table | Sample, targets: Targets, rules: Rules, paths: Paths) -> RowStore:
    """Lay out the rows. Equal ones may become one with a count."""
    table = table_of(rows)
    if isinstance(rows, Sample):
        if rows.rows.min() < 0 or rows.rows.max() >= table.n_rows:
            raise ValueError(f"A sample's rows must be in [0, {table.n_rows - 1}].")
        ids = rows.rows.copy()
    else:
        ids = np.arange(table.n_rows, dtype=np.int32)
    store = _with_weight(ids, targets)

    # The kernels count merged rows by their weights, which they cannot do if the two differ.
    can_count = store.weights is None or (rules.min_samples_leaf, rules.min_samples_split) == (1, 2)
    is_large = len(store.ids) > paths.merges_above
    if can_count and is_large and (not isinstance(rows, Sample) or rows.shared.has_repeats):
        store = _merged(table, store, paths)
    if rules.random_splits and targets.n_classes is not None:  # draws sum a class at a time
        narrow = store.targets[0].astype(np.min_scalar_type(targets.n_classes[0]))
        store = _taken(store, narrow.argsort(kind="stable"))
    if store.counts is not None:
        weights = store.counts if store.weights is None else store.counts * store.weights
        store = store._replace(weights=weights)

    values = store.targets
    if targets.n_classes is None and max(values.max(), -values.min()) > HUGE:
        return store._replace(targets=values / HUGE_UNIT, value_unit=HUGE_UNIT)
    return store._replace(targets=values.copy()) if values is targets.values else store


def _taken(store: RowStore, places: NDArray[Any]) -> RowStore:
    return store._replace(
        ids=store.ids[places],
        targets=store.targets.take(places, axis=1),
        weights=None if store.weights is None else store.weights[places],
        counts=None if store.counts is None else store.counts[places],
    )


def _with_weight(ids: NDArray[np.int32], targets: Targets) -> RowStore:
    """The rows that have weight, with weights of their own unless all are equal."""
    store = RowStore(ids, targets.values, targets.weights, None, 1.0, 1.0)
    if store.weights is not None and not store.weights.all():
        store = _taken(store, np.flatnonzero(store.weights))
    if (weights := store.weights) is None:
        return store
    heaviest = float(weights.max())
    if weights.min() == heaviest:
        return store._replace(weights=None, weight_unit=heaviest)
    if heaviest > HUGE:
        weights = np.maximum(weights / HUGE_UNIT, np.finfo(float).smallest_subnormal)
        return store._replace(weights=weights, weight_unit=HUGE_UNIT)
    return store._replace(weights=weights.copy())


def _merged(table: Table, store: RowStore, paths: Paths) -> RowStore:
    """The first of each set of equal rows, with its count, if such sets are few."""
    tags = [column.view(f"f{column.itemsize}") for column in store.targets]
    if store.weights is not None:
        tags.append(store.weights)
    if (repeats := _count_repeats(table, store.ids, tags)) is None:
        return store
    firsts, counts = repeats
    if paths.census is not None:
        paths.census.rows_merged += len(store.ids) - len(firsts)
    return _taken(store, firsts)._replace(counts=counts)


def _count_repeats(
    table: Table, ids: NDArray[np.int32], tags: list[NDArray[Any]]
) -> tuple[NDArray[np.int32], NDArray[np.float64]] | None:
    """Each distinct row's first place in `ids`, and its count; None if they are many."""
    if isinstance(table.data, SparseRows):
        return None
    n_rows = len(ids)
    for step, share in (n_rows // _SAMPLED_ROWS or 1, _SAMPLE_DISTINCT_UP_TO), (1, _MERGED_UP_TO):
        room = int(n_rows // step * share) + 1
        firsts, counts = np.empty(room, np.int32), np.zeros(room)
        n_distinct = count_duplicates(table.data, ids, tags, step, firsts, counts)
        if n_distinct < 0:
            return None
    return firsts[:n_distinct], counts[:n_distinct]
