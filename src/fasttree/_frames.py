"""The containers that tables come in, behind one interface: names, a shape and columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow
from numpy.typing import NDArray

from fasttree._cells import (
    Cells,
    array_cells,
    coded_cells,
    distinct_items,
    hashed_cells,
    object_cells,
    zone_name,
)

# Up to these heights, a frame library's cost for each call outweighs that for each cell.
_MOST_ROWS_COPIED = 4096
_MOST_ROWS_BOXED = 1024

_NUMBER_TYPES = (int, float, np.integer, np.floating)


class Source(Protocol):
    """A table whose cells have not been looked at yet."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def names(self) -> Sequence[Any] | None: ...

    def select(self, positions: list[int]) -> "Source":
        """The named columns at these positions."""

    def numbers(self) -> Any:
        """All columns as one numeric array or sparse matrix, if that is cheap; else None."""

    def columns(self) -> Iterable[Any]:
        """The columns, in forms that `column_cells` reads."""


class _Array:
    """An array of any shape. One with fields is a table with named columns."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.names = array.dtype.names
        self.shape = (*array.shape, len(self.names)) if self.names else array.shape

    def select(self, positions: list[int]) -> Source:
        assert self.names is not None
        return _Array(self.array[[self.names[position] for position in positions]])

    def numbers(self) -> Any:
        is_plain = self.array.dtype.kind in "fiub" and type(self.array) is np.ndarray
        return self.array if is_plain else None

    def columns(self) -> Iterable[Any]:
        if self.names:
            return (self.array[name] for name in self.names)
        return [self.array] if self.array.ndim == 1 else self.array.T


class _Series:
    names = None

    def __init__(self, series: Any) -> None:
        self.series = series
        self.shape = (len(series),)

    def select(self, positions: list[int]) -> Source:
        return self

    def numbers(self) -> Any:
        return None

    def columns(self) -> Iterable[Any]:
        return [self.series]


class _PandasFrame:
    """Read natively, as narwhals has no types for mixed objects, intervals, periods or sparsity."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.names = frame.columns.tolist()
        self.shape = frame.shape

    def select(self, positions: list[int]) -> Source:
        return _PandasFrame(self.frame.iloc[:, positions])

    def numbers(self) -> Any:
        dtypes = set(self.frame.dtypes.tolist())
        if all(dtype.kind in "fiub" and getattr(dtype, "fill_value", 1) == 0 for dtype in dtypes):
            return self.frame.sparse.to_coo()
        is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)
        return self.frame.to_numpy() if is_plain and self.shape[0] <= _MOST_ROWS_COPIED else None

    def columns(self) -> Iterator[Any]:
        return (series for _, series in self.frame.items())


class _Frame:
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.frame = frame
        self.names = frame.columns
        self.shape = frame.shape

    def select(self, positions: list[int]) -> Source:
        return _Frame(self.frame[:, positions])

    def numbers(self) -> Any:
        if self.shape[0] > _MOST_ROWS_COPIED:
            return None
        dtypes = set(self.frame.schema.values())
        return self.frame.to_numpy() if dtypes <= {nw.Float32(), nw.Float64()} else None

    def columns(self) -> Iterable[Any]:
        return self.frame.iter_columns()


def open_source(data: Any, name: str, *, keep_types: bool = False) -> Source:
    """Wraps dense data. With `keep_types`, integers in lists do not become floats."""
    if isinstance(data, np.ndarray):
        return _Array(data if np.ma.is_masked(data) else np.asarray(data))
    if isinstance(data, list | tuple):
        return _Array(_sequence_array(data, name, keep_types))
    pandas, polars, pyarrow = get_pandas(), get_polars(), get_pyarrow()
    if pandas and isinstance(data, pandas.DataFrame):
        return _PandasFrame(data)
    if pandas and isinstance(data, pandas.Series):
        return _Series(data)
    if pandas and isinstance(data, pandas.Index | pandas.api.extensions.ExtensionArray):
        return _Series(pandas.Series(data))
    if polars and isinstance(data, polars.LazyFrame):
        raise TypeError(f"{name} is a lazy frame. Call its collect() first.")
    if pyarrow and isinstance(data, pyarrow.RecordBatch):
        data = pyarrow.table(data)
    if pyarrow and isinstance(data, pyarrow.Array):
        data = pyarrow.chunked_array([data])
    wrapped = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if isinstance(wrapped, nw.DataFrame):
        return _Frame(wrapped)
    if isinstance(wrapped, nw.Series):
        return _Series(wrapped)
    if isinstance(data, Mapping | set | Iterator):
        raise TypeError(f"{name} must be an array, a frame or a list, not a {type(data).__name__}.")
    return _Array(np.asarray(data))


def _sequence_array(rows: Sequence[Any], name: str, keep_types: bool) -> NDArray[Any]:
    """A list as an array. Left to itself, NumPy turns all of a mixed list into text or floats."""
    first = rows[0] if rows else ()
    cells = first if isinstance(first, list | tuple) else [first]
    try:
        if isinstance(first, np.ndarray):
            return np.asarray(rows)
        if all(isinstance(cell, _NUMBER_TYPES) for cell in cells):
            array = np.asarray(rows)
            if array.dtype.kind in ("iub" if keep_types else "fiub"):
                return array
        array = np.array(rows, dtype=object)
        if array.ndim == 1 and isinstance(first, list):
            raise ValueError("Its rows differ in length.")
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular. {error}") from error
    return array


def column_cells(column: Any, label: str) -> Cells:
    """Reads one of a source's columns, which has at least one row."""
    if isinstance(column, np.ndarray):
        return array_cells(column, label)
    if isinstance(column, nw.Series):
        return _series_cells(column, label)
    return _pandas_cells(column, label)


def _pandas_cells(series: Any, label: str) -> Cells:
    pandas, dtype = get_pandas(), series.dtype
    if isinstance(dtype, np.dtype):
        return array_cells(series.values, label)
    array = series.array
    if isinstance(dtype, pandas.CategoricalDtype):
        content: Any = "ordered" if dtype.ordered else "category"
        return coded_cells(content, array.codes, dtype.categories.tolist())
    if isinstance(dtype, pandas.ArrowDtype):
        return _series_cells(nw.from_native(array.__arrow_array__(), series_only=True), label)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return Cells("datetime", array.tz_convert(None).to_numpy(), zone=zone_name(dtype.tz))
    if isinstance(dtype, pandas.PeriodDtype):
        return array_cells(array.to_timestamp().to_numpy(), label)
    if isinstance(dtype, pandas.SparseDtype):
        return array_cells(np.asarray(array), label)
    if dtype.kind in "fiub":
        filled = array.to_numpy(dtype.type, na_value=dtype.type(0))
        return array_cells(filled, label)._replace(gaps=array.isna())
    codes, values = array.factorize()
    return coded_cells("text", codes, np.asarray(values, dtype=object).tolist())


def _series_cells(series: nw.Series[Any], label: str) -> Cells:
    dtype = series.dtype
    if dtype in (nw.Float64, nw.Float32, nw.Date, nw.Duration):
        return array_cells(series.to_numpy(), label)
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        if not series.null_count():
            return array_cells(series.to_numpy(), label)
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return array_cells(filled.to_numpy(), label)._replace(gaps=series.is_null().to_numpy())
    if isinstance(dtype, nw.Datetime):
        return Cells("datetime", series.to_numpy(), zone=dtype.time_zone)
    if dtype == nw.Decimal:
        return Cells("float", series.cast(nw.Float64).to_numpy())
    if series.implementation.is_polars():
        cells = _polars_cells(series.to_native(), dtype)
    else:
        cells = _arrow_cells(series.to_arrow(), dtype)
    if cells is not None:
        return cells
    return (hashed_cells if dtype == nw.String else object_cells)(series.to_list(), label)


def _times_of_day(nanoseconds: Any) -> Cells:
    return Cells("time", np.asarray(nanoseconds.fill_null(-(2**63))).view("m8[ns]"))


def _polars_cells(series: Any, dtype: Any) -> Cells | None:
    """The types whose codes or counts narwhals does not expose."""
    polars = get_polars()
    if dtype == nw.Time:
        return _times_of_day(series.to_physical())
    content: Any = "ordered"
    if dtype == nw.String and len(series) > _MOST_ROWS_BOXED:
        content, series = "text", series.cast(polars.Enum(series.drop_nulls().unique()))
    elif dtype not in (nw.Enum, nw.Categorical):
        return None
    physical = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    if dtype != nw.Categorical:
        return coded_cells(content, physical, series.dtype.categories.to_list())
    # These codes point into a dictionary that the whole process shares.
    codes, _ = distinct_items(physical)
    return coded_cells("category", codes, series.unique(maintain_order=True).to_list())


def _arrow_cells(array: Any, dtype: Any) -> Cells | None:
    """The types whose codes or counts narwhals does not expose."""
    if dtype == nw.Time:
        return _times_of_day(array.cast("time64[ns]").cast("int64"))
    if dtype == nw.String and len(array) > _MOST_ROWS_BOXED:
        content: Any = "text"
        array = array.dictionary_encode()
    elif dtype == nw.Categorical:
        content = "ordered" if array.type.ordered else "category"
    else:
        return None
    codes = array.indices.cast("int32").fill_null(-1).to_numpy()
    return coded_cells(content, codes, array.dictionary.to_pylist())
