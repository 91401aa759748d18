"""Pairs each partition of X with its targets and weights, or says why that cannot be done.

Rows are paired by their index where both sides have one that names them, and otherwise by position,
but only if neither side can have been reordered without the other.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Number
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from fasttree._distributed.lineage import is_frame, is_persisted, lineage_of, without_phantoms
from fasttree._distributed.scheduling import task
from fasttree._input.frames import is_dask
from fasttree._input.table import check_row_limit


class RawPart(NamedTuple):
    """One partition, as the user's tables have it."""

    X: Any
    y: Any
    weights: Any

    @property
    def n_rows(self) -> int:
        return len(self.X)


def whole_rows(X: Any) -> Any:
    """X, with all the columns of a row in one partition."""
    if isinstance(X, dd.DataFrame):
        return without_phantoms(X)
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise ValueError(
            "X must be a Dask DataFrame or a 2D Dask Array, with a row for each sample and a "
            f"column for each feature. Got {X!r:.200} instead."
        )
    if not isinstance(X._meta, np.ndarray):
        raise TypeError(
            f"X is a Dask Array of {type(X._meta).__name__}, but its chunks must be NumPy arrays."
        )
    return X.rechunk({1: -1})


def aligned_parts(X: Any, y: Any, sample_weight: Any) -> list[Delayed]:
    """A `RawPart` for each partition. A task raises if its rows turn out not to match."""
    X = whole_rows(X)
    if y is None:
        raise ValueError("Fitting a tree requires y to be passed, but the target y is None.")
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        check_row_limit(X.shape[0], "X")
    given = {"y": y, "sample_weight": sample_weight}
    columns = {name: without_phantoms(it) if is_frame(it) else it for name, it in given.items()}
    # As one expression, frames share their source. A join that ran once for X and again for y
    # might order its rows differently each time.
    joined = {name: each for name, each in columns.items() if _is_partitioned_like(X, each)}
    table = _Parts(X, joined)
    others = {
        name: table.divide(name, each) for name, each in columns.items() if name not in joined
    }
    return [
        task(_paired, part, *(others[name][place] if name in others else None for name in columns))
        for place, part in enumerate(table.parts)
    ]


def _is_partitioned_like(X: Any, column: Any) -> bool:
    """Whether both are frames, and their partitions can be paired as they stand."""
    if not (is_frame(X) and is_frame(column) and X.npartitions == column.npartitions):
        return False
    is_unsure = is_persisted(X) or is_persisted(column)
    return not is_unsure or lineage_of(X).sources == lineage_of(column).sources


class _Parts:
    """A Dask table's partitions, each with those of any columns that are computed with it."""

    def __init__(self, table: Any, joined: dict[str, Any]) -> None:
        self.table = table
        if joined:
            options = {"enforce_metadata": False, "transform_divisions": False}
            columns = joined.get("y"), joined.get("sample_weight")
            meta = pd.Series(dtype=np.float64)
            together = dd.map_partitions(RawPart, table, *columns, meta=meta, **options)
            self.parts = _partitions(together.simplify())
        else:
            self.parts = [task(RawPart, part, None, None) for part in _partitions(table)]

    def divide(self, name: str, column: Any) -> Sequence[Any]:
        """The rows of y or of the weights that belong to each partition."""
        if column is None or isinstance(column, Number):
            return [column] * len(self.parts)
        if not is_dask(column) and not _has_index(column):
            column = np.asarray(column)
        if getattr(column, "ndim", 0) not in (1, 2) or isinstance(column, Delayed):
            raise ValueError(
                f"{name} must have a row for each sample. Got {column!r:.200} instead."
            )
        if is_dask(column):
            return self._divide_lazy(name, column)
        self._check_length(name, len(column))
        if is_frame(self.table) and _has_index(column):
            column = self._in_order_of_index(name, column)
        else:
            self._check_order(name, column)
        return [_rows(column, *span) for span in pairwise(self.edges)]

    def _divide_lazy(self, name: str, column: Any) -> list[Delayed]:
        is_matrix = isinstance(column, da.Array) and column.ndim == 2
        theirs = _Parts(column.rechunk({1: -1}) if is_matrix else column, {})
        are_frames = is_frame(self.table) and is_frame(column)
        if not (are_frames and self.has_names and theirs.has_names):
            self._check_order(name, column)
        self._check_length(name, theirs.edges[-1])
        return [theirs._rows_between(*span) for span in pairwise(self.edges)]

    def _rows_between(self, start: int, end: int) -> Delayed:
        first = min(bisect_right(self.edges, start), len(self.parts)) - 1
        parts = self.parts[first : max(bisect_left(self.edges, end), first + 1)]
        return task(_rows_of_parts, start - self.edges[first], end - self.edges[first], *parts)

    def _in_order_of_index(self, name: str, column: Any) -> Any:
        """A pandas column in the table's order. It is in memory, so there is room for the index."""
        first, *others = dask.compute(*(task(_index_of, part) for part in self.parts))
        index = first.append(others)
        if (ordered := _by_index(column, index)) is not None:
            return ordered
        # An index that only counts the rows, as after `read_csv`, says nothing against their order.
        if not (index.equals(column.index) or _counts_rows(column.index)):
            raise _not_aligned(name, "their indexes do not name the same rows, each once")
        self._check_order(name, column)
        return column.set_axis(index)

    def _check_order(self, name: str, column: Any) -> None:
        if not lineage_of(self.table).pairs_by_position(lineage_of(column)):
            raise _not_aligned(
                name,
                "no index ties their rows together, and Dask may have changed the order of one, as "
                "a shuffle, a merge or the sorting in from_pandas does",
            )

    def _check_length(self, name: str, n_rows: int) -> None:
        if n_rows != self.edges[-1]:
            raise _not_aligned(name, f"X has {self.edges[-1]:,} rows, but {name} has {n_rows:,}")

    @cached_property
    def _measures(self) -> list[_Measure]:
        return list(dask.compute(*(task(_Measure.of, part) for part in self.parts)))

    @cached_property
    def edges(self) -> list[int]:
        """The row at which each partition starts, and the end."""
        if isinstance(self.table, da.Array) and not np.isnan(self.table.shape[0]):
            return [0, *accumulate(self.table.chunks[0])]
        return [0, *accumulate(each.n_rows for each in self._measures)]

    @property
    def has_names(self) -> bool:
        """Whether the index tells rows apart, and does not count each partition's afresh."""
        n_counting = sum(each.counts_rows for each in self._measures if each.n_rows)
        return n_counting <= 1 and all(each.is_unique for each in self._measures)


class _Measure(NamedTuple):
    """A partition's size, and what its index is like."""

    n_rows: int
    is_unique: bool
    counts_rows: bool

    @staticmethod
    def of(part: RawPart) -> _Measure:
        index = _index_of(part)
        return _Measure(part.n_rows, index.is_unique, _counts_rows(index))


def _paired(part: RawPart, y: Any, weights: Any) -> RawPart:
    """The part with the columns that it lacks, and with all their rows in the order of X."""
    X = part.X
    y, weights = (part.y if y is None else y), (part.weights if weights is None else weights)
    return RawPart(X, _in_order_of(X, "y", y), _in_order_of(X, "sample_weight", weights))


def _in_order_of(X: Any, name: str, column: Any) -> Any:
    if np.ndim(column) and len(column) != len(X):
        sizes = f"a partition has {len(X):,} rows in one and {len(column):,} in the other"
        raise _not_aligned(name, sizes)
    if not (_has_index(X) and _has_index(column)) or X.index.equals(column.index):
        return column
    if (ordered := _by_index(column, X.index)) is None:
        raise _not_aligned(name, "a partition's index differs between them")
    return ordered


def _by_index(column: Any, index: Any) -> Any:
    """A pandas column in the order of an index of its length; None unless both name its rows."""
    if not (index.is_unique and column.index.is_unique):
        return None
    places = column.index.get_indexer(index)
    return column.iloc[places] if (places >= 0).all() else None


def _not_aligned(name: str, problem: str) -> ValueError:
    return ValueError(
        f"X and {name} are not aligned: {problem}. Take X, y and the weights from one Dask table, "
        "after any persist, as in X = table.drop(columns='target') and y = table['target']."
    )


def _partitions(table: Any) -> list[Delayed]:
    """Dask's own tuning would join small partitions, and differently for X and y."""
    return list(np.ravel(table.to_delayed(optimize_graph=False)))


def _rows(column: Any, start: int, end: int) -> Any:
    return column.iloc[start:end] if _has_index(column) else column[start:end]


def _rows_of_parts(start: int, end: int, *parts: RawPart) -> Any:
    join = pd.concat if _has_index(parts[0].X) else np.concatenate
    return _rows(parts[0].X if len(parts) == 1 else join([part.X for part in parts]), start, end)


def _index_of(part: RawPart) -> Any:
    return part.X.index if _has_index(part.X) else pd.RangeIndex(part.n_rows)


def _counts_rows(index: Any) -> bool:
    return bool(index.equals(pd.RangeIndex(len(index))))


def _has_index(part: Any) -> bool:
    return isinstance(part, pd.DataFrame | pd.Series)
