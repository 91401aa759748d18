"""The rows on which a tree grows: which they are, and their targets and weights in a row store."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import Paths, SparseRows, Table, Targets
from fasttree._kernels.runtime.worker import Team
from fasttree._kernels.table.duplicates import count_duplicates
from fasttree._kernels.table.prepared import PreparedTable

# Values above _HUGE are scaled down, exactly, so that sums of them cannot overflow.
_HUGE = 2.0**960
_HUGE_UNIT = 2.0**64

# Equal rows are merged if at most this share are distinct. A sample comes first, since a table
# without repeats shows it at once.
_MERGED_UP_TO = 1 / 4
_SAMPLED_ROWS = 2048
_SAMPLE_DISTINCT_UP_TO = 7 / 8


class SharedTable:
    """A table for many trees. The first of them prepares it for all."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._prepared: dict[bool, PreparedTable] = {}  # by whether it has bins
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedTable, (self.table,)

    def prepared(self, max_bins: int, loops: object, team: Team) -> PreparedTable:
        """Return it prepared, with bins if `max_bins` asks for any: other bins serve as well."""
        with self._lock:
            found = self._prepared.get(True) or self._prepared.get(max_bins > 0)
            if found is None:
                found = PreparedTable(self.table, max_bins, loops, team)
                self._prepared = {max_bins > 0: found}
            return found


class Sample(NamedTuple):
    """Some rows of a shared table, in any order and with any repeats. Targets follow `rows`."""

    shared: SharedTable
    rows: NDArray[np.int32]
    counts: NDArray[np.integer[Any]] | None = None  # how often each row counts; without weights


def table_of(rows: Table | Sample) -> Table:
    """The whole table that the rows are of."""
    return rows.shared.table if isinstance(rows, Sample) else rows


class RowStore(NamedTuple):
    """Private arrays, which growth reorders. Rows that weigh nothing are left out."""

    ids: NDArray[np.int32]  # rows of X
    targets: NDArray[Any]  # (outputs, rows)
    weights: NDArray[np.float64] | None  # None if all are equal
    weights_are_counts: bool
    weight_unit: float  # from these units to the user's
    value_unit: float


def fill_row_store(
    rows: Table | Sample, targets: Targets, paths: Paths, *, may_merge: bool
) -> RowStore:
    """Lay out the rows. With `may_merge`, equal ones may become one with a count."""
    if isinstance(rows, Sample):
        ids, counts = rows.rows.copy(), rows.counts
    else:
        ids, counts = np.arange(rows.n_rows, dtype=np.int32), None
    kept, weights, weight_unit = None, None, 1.0
    if counts is not None:
        kept = np.flatnonzero(counts)
        weights = counts[kept].astype(np.float64)
    elif targets.weights is not None:
        kept, weights, weight_unit = _weigh_rows(targets.weights)
    are_counts = counts is not None
    is_plain = weights is None and (kept is None or len(kept) == len(ids))
    merges = may_merge and is_plain and len(ids) > paths.merges_above
    if merges and (merged := _merge_duplicates(table_of(rows), ids, targets)):
        (kept, weights), are_counts = merged, True
        if paths.census is not None:
            paths.census.rows_merged += len(ids) - len(kept)

    if kept is None or len(kept) == len(ids):
        values = targets.values.copy()
    else:
        ids, values = ids[kept], targets.values.take(kept, axis=1)
    value_unit = 1.0
    if targets.n_classes is None and max(values.max(), -values.min()) > _HUGE:
        values, value_unit = values / _HUGE_UNIT, _HUGE_UNIT
    return RowStore(ids, values, weights, are_counts, weight_unit, value_unit)


def _weigh_rows(
    weights: NDArray[np.float64],
) -> tuple[NDArray[Any], NDArray[np.float64] | None, float]:
    """Return the places that have weight, their weights unless all are equal, and the unit."""
    places = np.flatnonzero(weights)
    kept = weights[places]
    heaviest = float(kept.max())
    if kept.min() == heaviest:
        return places, None, heaviest
    if heaviest > _HUGE:
        return places, np.maximum(kept / _HUGE_UNIT, np.finfo(float).smallest_subnormal), _HUGE_UNIT
    return places, kept, 1.0


def _merge_duplicates(
    table: Table, ids: NDArray[np.int32], targets: Targets
) -> tuple[NDArray[Any], NDArray[np.float64]] | None:
    """Return the first place of each set of equal rows and its count, if such sets are few."""
    labels = targets.values
    if isinstance(table.data, SparseRows) or targets.n_classes is None or len(labels) > 1:
        return None
    for step, share in (len(ids) // _SAMPLED_ROWS or 1, _SAMPLE_DISTINCT_UP_TO), (1, _MERGED_UP_TO):
        room = int(len(ids) // step * share) + 1
        firsts, counts = np.empty(room, np.int32), np.zeros(room)
        n_distinct = count_duplicates(table.data, ids, labels[0], step, firsts, counts)
        if n_distinct < 0:
            return None
    return firsts[:n_distinct], counts[:n_distinct]
