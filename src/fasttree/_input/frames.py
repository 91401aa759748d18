"""The containers that tables come in, behind one interface: names, a shape and columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Protocol

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow
from numpy.typing import NDArray

from fasttree._input.cells import (
    Cells,
    Content,
    array_cells,
    coded_cells,
    first_rows,
    hashed_cells,
    object_cells,
    zone_name,
)

# Up to these heights, a frame library's cost for each call outweighs that for each cell.
_MOST_ROWS_COPIED = 4096
_MOST_ROWS_BOXED = 1024

_NUMBER_TYPES = (int, float, np.integer, np.floating)

# As polars and pyarrow name them. Beside a signed type, polars widens UInt64 past NumPy's reach.
_NUMBER_NAMES = frozenset(
    {"float32", "float64", "float", "double"}
    | {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"}
)
_BOOLEAN_NAMES = frozenset({"boolean", "bool"})


class Source(Protocol):
    """A table whose cells have not been looked at yet."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def names(self) -> Sequence[Any] | None: ...

    def select(self, positions: list[int]) -> "Source":
        """The named columns at these positions."""

    def numbers(self, *, booleans: bool = False) -> Any:
        """All columns as one numeric array or sparse matrix, if that is cheap; else None.

        A frame's boolean columns lose their type in it, so they are let in only on request.
        """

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

    def numbers(self, *, booleans: bool = False) -> Any:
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

    def numbers(self, *, booleans: bool = False) -> Any:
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

    def numbers(self, *, booleans: bool = False) -> Any:
        dtypes = set(self.frame.dtypes.tolist())
        if all(dtype.kind in "fiub" and getattr(dtype, "fill_value", 1) == 0 for dtype in dtypes):
            return self.frame.sparse.to_coo()
        kinds = "fiub" if booleans else "fiu"
        if self.shape[0] > _MOST_ROWS_COPIED or any(dtype.kind not in kinds for dtype in dtypes):
            return None
        if all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in dtypes):
            return self.frame.to_numpy()
        return self.frame.to_numpy(np.float64, na_value=np.nan)

    def columns(self) -> Iterator[Any]:
        return (series for _, series in self.frame.items())


class _Frame:
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.frame = frame
        self.names = frame.columns
        self.shape = frame.shape

    def select(self, positions: list[int]) -> Source:
        return _Frame(self.frame[:, positions])

    def numbers(self, *, booleans: bool = False) -> Any:
        if self.shape[0] > _MOST_ROWS_COPIED:
            return None
        # Narwhals translates types a column at a time, which costs more than the copy.
        native = self.frame.to_native()
        types = native.dtypes if self.frame.implementation.is_polars() else native.schema.types
        names = {str(each).lower() for each in set(types)}
        if not names <= (_NUMBER_NAMES | _BOOLEAN_NAMES if booleans else _NUMBER_NAMES):
            return None
        array = self.frame.to_numpy() if self.frame.implementation.is_polars() else np.array(native)
        return None if array.dtype.kind == "O" else array  # as booleans with gaps make it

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
    if isinstance(first, Mapping):
        raise TypeError(f"{name} is a list of dicts. Make a data frame of it first.")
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
    if isinstance(array, pandas.arrays.ArrowStringArray):
        return _arrow_text(array.__arrow_array__(), label)
    codes, values = array.factorize()
    return coded_cells("text", codes, np.asarray(values, dtype=object).tolist())


def _series_cells(series: nw.Series[Any], label: str) -> Cells:
    dtype, is_polars = series.dtype, series.implementation.is_polars()
    if dtype == nw.String:
        return (_polars_text if is_polars else _arrow_text)(series.to_native(), label)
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
    if is_polars:
        cells = _polars_cells(series.to_native(), dtype)
    else:
        cells = _arrow_cells(series.to_arrow(), dtype)
    return object_cells(series.to_list(), label) if cells is None else cells


def _times_of_day(nanoseconds: Any) -> Cells:
    return Cells("time", np.asarray(nanoseconds.fill_null(-(2**63))).view("m8[ns]"))


def _polars_text(series: Any, label: str) -> Cells:
    """Numbers the strings' hashes, which is several times faster than polars' own encodings."""
    if len(series) <= _MOST_ROWS_BOXED:
        return hashed_cells(series.to_list(), label)
    for seed in count():
        codes, firsts = first_rows(series.hash(seed).to_numpy())
        distinct = series[firsts.view(np.uint32)]
        if distinct[codes.view(np.uint32)].equals(series):  # else two shared a hash
            break
    return coded_cells("text", codes, distinct.to_list())


def _polars_cells(series: Any, dtype: Any) -> Cells | None:
    """The types whose codes or counts narwhals does not expose."""
    if dtype == nw.Time:
        return _times_of_day(series.to_physical())
    if dtype not in (nw.Enum, nw.Categorical):
        return None
    physical = series.to_physical().cast(get_polars().Int32).fill_null(-1).to_numpy()
    if dtype == nw.Enum:
        return coded_cells("ordered", physical, series.dtype.categories.to_list())
    # These codes point into a dictionary that the whole process shares.
    codes, firsts = first_rows(physical)
    return coded_cells("category", codes, series[firsts.view(np.uint32)].to_list())


def _arrow_text(chunks: Any, label: str) -> Cells:
    if len(chunks) <= _MOST_ROWS_BOXED // 16:  # pyarrow boxes slowly
        return hashed_cells(chunks.to_pylist(), label)
    coded = chunks.dictionary_encode()
    return _dictionary_cells(
        "text", coded.combine_chunks() if coded.num_chunks > 1 else coded.chunk(0)
    )


def _arrow_cells(array: Any, dtype: Any) -> Cells | None:
    """The types whose codes or counts narwhals does not expose."""
    if dtype == nw.Time:
        return _times_of_day(array.cast("time64[ns]").cast("int64"))
    if dtype == nw.Categorical:
        return _dictionary_cells("ordered" if array.type.ordered else "category", array)
    return None


def _dictionary_cells(content: Content, array: Any) -> Cells:
    codes = (
        array.indices
        if array.indices.type == get_pyarrow().int32()
        else array.indices.cast("int32")
    )
    codes = codes.fill_null(-1) if codes.null_count else codes
    return coded_cells(content, codes.to_numpy(), array.dictionary.to_pylist())
