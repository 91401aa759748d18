"""Pairs each partition of X with its targets and weights, or says why that cannot be done."""

from numbers import Number
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from fasttree._distributed.scheduling import task
from fasttree._input.frames import is_dask
from fasttree._input.table import check_row_limit

_ADVICE = (
    "Take X, y and the weights from one Dask table, as in X = table.drop(columns='target') and "
    "y = table['target']."
)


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
        return X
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
    others = {"y": y, "sample_weight": sample_weight}
    columns = [_partitioned_like(X, column, name) for name, column in others.items()]
    if all(isinstance(each, dd.DataFrame | dd.Series | Number | None) for each in (X, *columns)):
        # As one expression they share their source. A join that ran once for X and again for y
        # might order its rows differently each time.
        meta = pd.Series(dtype=np.float64)
        paired = dd.map_partitions(
            _paired, X, *columns, meta=meta, enforce_metadata=False, transform_divisions=False
        )
        return _partitions(paired.simplify())
    each_column = [
        _partitions(each) if is_dask(each) else [each] * _count_parts(X) for each in columns
    ]
    return [task(_paired, *part) for part in zip(_partitions(X), *each_column, strict=True)]


def _count_parts(table: Any) -> int:
    return int(table.numblocks[0] if isinstance(table, da.Array) else table.npartitions)


def _partitions(table: Any) -> list[Delayed]:
    """Dask's own tuning would join small partitions, and differently for X and y."""
    return list(np.ravel(table.to_delayed(optimize_graph=False)))


def _partitioned_like(X: Any, column: Any, name: str) -> Any:
    """Targets or weights in as many partitions as X has. Arrays are matched by position."""
    if column is None or isinstance(column, Number):
        return column
    if not is_dask(column):
        column = np.asarray(column)
        column = da.from_array(column, column.shape, name=False)
    if not isinstance(column, dd.DataFrame | dd.Series | da.Array) or column.ndim not in (1, 2):
        raise ValueError(f"{name} must have a row for each sample. Got {column!r:.200} instead.")
    if isinstance(column, da.Array):
        column = column.rechunk(dict.fromkeys(range(1, column.ndim), -1))
        if not np.isnan(column.shape[0]):
            lengths = _lengths(X)
            if sum(lengths) != len(column):
                raise ValueError(f"X has {sum(lengths):,} rows, but {name} has {len(column):,}.")
            column = column.rechunk({0: lengths})
    if _count_parts(column) != _count_parts(X):
        raise ValueError(
            f"X and {name} are not aligned: they have {_count_parts(X):,} and "
            f"{_count_parts(column):,} partitions. {_ADVICE}"
        )
    return column


def _lengths(X: Any) -> tuple[int, ...]:
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        return tuple(X.chunks[0])
    return tuple(task(_as_tuple, *(task(len, part) for part in _partitions(X))).compute())


def _as_tuple(*items: int) -> tuple[int, ...]:
    return items


def _paired(X: Any, y: Any, weights: Any) -> RawPart:
    for name, column in ("y", y), ("sample_weight", weights):
        if np.ndim(column) and len(column) != len(X):
            problem = f"a partition has {len(X):,} rows in one and {len(column):,} in the other"
        elif _has_index(X) and _has_index(column) and not X.index.equals(column.index):
            problem = "a partition's index differs between them"
        else:
            continue
        raise ValueError(f"X and {name} are not aligned: {problem}. {_ADVICE}")
    return RawPart(X, y, weights)


def _has_index(part: Any) -> bool:
    return isinstance(part, pd.DataFrame | pd.Series)
