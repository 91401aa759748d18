"""The containers that tables come in, behind one interface: names, a shape and columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from os import PathLike
from typing import Any

import narwhals
import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow
from numpy.typing import NDArray
from scipy.sparse import csc_array

from fasttree._input.cells import UNREAD, Row

# Up to this many rows, copying a whole frame costs less than reading it column by column.
_MOST_ROWS_COPIED = 4096

_NUMBER_TYPES = (int, float, np.integer, np.floating)

# The types that can share one array, as polars and pyarrow name them. UInt64 is not among them:
# polars joins it with a signed type as Int128, which NumPy lacks.
_NUMBER_NAMES = frozenset(
    {"float32", "float64", "float", "double"}
    | {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"}
)
_BOOLEAN_NAMES = frozenset({"boolean", "bool"})


class Source(ABC):
    """A table, or a lone column, whose cells have not been looked at yet."""

    shape: tuple[int, ...]
    names: Sequence[Any] | None = None

    @abstractmethod
    def select(self, positions: list[int]) -> Source:
        """The columns at these positions."""

    @abstractmethod
    def columns(self) -> Iterable[Any]:
        """The columns, in forms that `column_cells` reads."""

    def numbers(self, *, booleans: bool = False) -> Any:
        """All columns as one numeric array or sparse matrix, if that is cheap; else None.

        A frame's boolean columns lose their type in it, so they are let in only on request.
        """
        return None

    def only_row(self) -> Row | None:
        """The values of a table of one row, if that is cheap, with UNREAD for any that is not."""
        return None


class _NumpyArray(Source):
    """An array of any shape. One with fields is a table with named columns."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.names = array.dtype.names
        self.shape = (*array.shape, len(self.names)) if self.names else array.shape

    def select(self, positions: list[int]) -> Source:
        if self.names is None:
            return _NumpyArray(self.array[:, positions])
        return _NumpyArray(self.array[[self.names[position] for position in positions]])

    def numbers(self, *, booleans: bool = False) -> Any:
        is_plain = self.array.dtype.kind in "fiub" and type(self.array) is np.ndarray
        return self.array if is_plain else None

    def columns(self) -> Iterable[Any]:
        if self.names:
            return (self.array[name] for name in self.names)
        return [self.array] if self.array.ndim == 1 else self.array.T

    def only_row(self) -> Row | None:
        is_plain = self.array.dtype.kind in "fiubOU" and type(self.array) is np.ndarray
        return self.array[0] if is_plain else None


class Mappings(Source):
    """Rows as mappings, of which only these keys are read. Each row must have them all."""

    def __init__(self, rows: Sequence[Mapping[Any, Any]], names: Sequence[Any]) -> None:
        self.rows = rows
        self.names: Sequence[Any] = names
        self.shape = len(rows), len(names)

    def select(self, positions: list[int]) -> Source:
        return Mappings(self.rows, [self.names[position] for position in positions])

    def columns(self) -> Iterable[Any]:
        # One pass over the rows, since a long list of them is far larger than the cache.
        # For a lone key, `itemgetter` gives the value itself instead of a tuple.
        cells = map(itemgetter(*self.names), self.rows)
        flat = cells if len(self.names) == 1 else chain.from_iterable(cells)
        return np.fromiter(flat, object, math.prod(self.shape)).reshape(self.shape).T

    def only_row(self) -> Row | None:
        return list(map(self.rows[0].__getitem__, self.names))


class _Series(Source):
    def __init__(self, series: Any) -> None:
        self.series = series
        self.shape = (len(series),)

    def select(self, positions: list[int]) -> Source:
        return self

    def columns(self) -> Iterable[Any]:
        return [self.series]


class _PandasFrame(Source):
    """Read natively, as narwhals has no types for mixed objects, intervals, periods or sparsity."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.names = frame.columns.tolist()
        self.shape = frame.shape

    def select(self, positions: list[int]) -> Source:
        return _PandasFrame(self.frame.iloc[:, positions])

    def numbers(self, *, booleans: bool = False) -> Any:
        dtypes = set(self.frame.dtypes.tolist())
        if all(map(_omits_zeros, dtypes)):
            return self._sparse_numbers()
        kinds = "fiub" if booleans else "fiu"
        if self.shape[0] > _MOST_ROWS_COPIED or any(dtype.kind not in kinds for dtype in dtypes):
            return None
        if all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in dtypes):
            return self.frame.to_numpy()
        return self.frame.to_numpy(np.float64, na_value=np.nan)

    def columns(self) -> Iterator[Any]:
        return (series for _, series in self.frame.items())

    def only_row(self) -> Row | None:
        try:
            row = self.frame.iloc[0]
        except OverflowError, TypeError, ValueError:  # pandas found no type that fits them all
            return None
        if row.dtype.kind == "b":  # pandas would have turned a gap among categories into True
            return None
        is_numpy = isinstance(row.dtype, np.dtype) and row.dtype.kind in "fiuO"
        values: Row = row.values if is_numpy else row.tolist()
        return values

    def _sparse_numbers(self) -> Any:
        """None if there are gaps, which a sparse table cannot hold. `to_coo` cannot mix types."""
        arrays = [series.array for series in self.columns()]
        values = np.concatenate([array.sp_values for array in arrays])
        if np.isnan(values).any():
            return None
        rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
        starts = np.cumsum([0, *(array.npoints for array in arrays)])
        return csc_array((values, rows, starts), shape=self.shape)


def _omits_zeros(dtype: Any) -> bool:
    fill = getattr(dtype, "fill_value", None)
    return dtype.kind in "fiub" and isinstance(fill, (*_NUMBER_TYPES, np.bool_)) and fill == 0


class _NarwhalsFrame(Source):
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.frame = frame
        self.names = frame.columns
        self.shape = frame.shape

    def select(self, positions: list[int]) -> Source:
        return _NarwhalsFrame(self.frame[:, positions])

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
        return None if array.dtype.kind == "O" else array  # booleans with gaps give objects

    def columns(self) -> Iterable[Any]:
        return self.frame.iter_columns()

    def only_row(self) -> Row | None:
        """Times are left unread, since Python's types lack some of their digits and years."""
        native = self.frame.to_native()
        if self.frame.implementation.is_polars():
            if not any(dtype.is_temporal() or dtype.is_nested() for dtype in native.dtypes):
                return tuple(native.row(0))
            return [
                UNREAD if each.dtype.is_temporal() or each.dtype.is_nested() else each[0]
                for each in native.get_columns()
            ]
        if self.frame.implementation.is_pyarrow():
            return [each[0].as_py() if _is_plain(each.type) else UNREAD for each in native.columns]
        return None


@lru_cache
def _is_plain(arrow_type: Any) -> bool:
    """Whether its values are Python's numbers or text."""
    name = str(getattr(arrow_type, "value_type", arrow_type))
    is_container = arrow_type.num_fields > 0
    return not is_container and name in {*_NUMBER_NAMES, *_BOOLEAN_NAMES, "string", "large_string"}


def is_dask(data: Any) -> bool:
    """Whether it is one of Dask's lazy collections, which NumPy would load whole without a word."""
    return type(data) is not np.ndarray and hasattr(type(data), "__dask_graph__")


def open_source(data: Any, name: str, *, keep_types: bool = False) -> Source:
    """Wraps dense data. With `keep_types`, integers in lists do not become floats."""
    if isinstance(data, np.ndarray):
        return _NumpyArray(data if np.ma.is_masked(data) else np.asarray(data))
    if isinstance(data, list | tuple):
        return _NumpyArray(_sequence_array(data, name, keep_types))
    if isinstance(data, narwhals.DataFrame | narwhals.LazyFrame | narwhals.Series):
        data = data.to_native()
    if is_dask(data):
        raise TypeError(
            f"{name} is a Dask collection, but this call works on rows in memory. If they fit "
            f"there, pass {name}.compute(). DecisionTreeClassifier and DecisionTreeRegressor can "
            "fit a Dask table X as it is."
        )
    pandas, pyarrow = get_pandas(), get_pyarrow()
    if pandas and isinstance(data, pandas.DataFrame):
        return _PandasFrame(data)
    if pandas and isinstance(data, pandas.Series):
        return _Series(data)
    if pandas and isinstance(data, pandas.Index | pandas.api.extensions.ExtensionArray):
        return _Series(pandas.Series(data))
    if pyarrow and isinstance(data, pyarrow.RecordBatch):
        data = pyarrow.table(data)
    if pyarrow and isinstance(data, pyarrow.Array):
        data = pyarrow.chunked_array([data])
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.DataFrame):
        return _NarwhalsFrame(wrapped)
    if isinstance(wrapped, nw.Series):
        return _Series(wrapped)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(
            f"{name} is a lazy frame or a database relation. Pass its rows as a data frame, as "
            "from collect() in polars or df() in DuckDB."
        )
    if name == "X" and isinstance(data, str | PathLike):
        raise ValueError(
            f"X is a path or a string, {data!r:.80}. Read the file first, as with "
            "pandas.read_csv or read_parquet, and pass the data frame."
        )
    array = np.asarray(data)
    if array.shape == () and array.dtype.kind == "O" and data is not None:
        raise TypeError(
            f"{name} must be an array, a data frame or a list, not a {type(data).__name__}. "
            "Read its rows into one of those first."
        )
    return _NumpyArray(array)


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
