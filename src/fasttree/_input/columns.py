"""Reads one column of any library as `Cells`. No later step sees the library's own types."""

from itertools import count
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow
from numpy.typing import NDArray

from fasttree._input.arrays import array_cells, object_cells, zone_name
from fasttree._input.cells import (
    NOT_A_TIME,
    Cells,
    Content,
    coded_cells,
    first_rows,
    hashed_cells,
    recode,
)

# Up to this many rows, making Python strings costs less than calling the library to code them.
_MOST_ROWS_BOXED = 1024

# A few float64 roundings move an integer of this many digits by less than a half.
_EXACT_DIGITS = 14


def column_cells(column: Any, label: str) -> Cells:
    """Reads one of a source's columns, which has at least one row."""
    if isinstance(column, np.ndarray):
        return array_cells(column, label)
    if isinstance(column, nw.Series):
        return _series_cells(column, label)
    return _pandas_cells(column, label)


def label_cells(column: Any, label: str) -> Cells:
    """As `column_cells`, but Python objects stay as they are, whatever their types."""
    if type(column) is np.ndarray and column.dtype.kind == "O":
        return hashed_cells(column.tolist(), label)
    return column_cells(column, label)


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
        return Cells("float", _nearest_floats(series))
    # Narwhals does not expose the counts or codes of the remaining types.
    native = series.to_native()
    if dtype == nw.Time:
        nanoseconds = native.to_physical() if is_polars else native.cast("time64[ns]").cast("int64")
        return Cells("time", np.asarray(nanoseconds.fill_null(NOT_A_TIME)).view("m8[ns]"))
    if dtype in (nw.Enum, nw.Categorical):
        return _polars_categories(native, dtype) if is_polars else _dictionary_cells(native)
    if not is_polars and _is_from_pandas(native.type):
        return _pandas_cells(native.to_pandas(), label)
    return object_cells(series.to_list(), label)


def _nearest_floats(decimals: nw.Series[Any]) -> NDArray[Any]:
    """The float64 nearest to each decimal. Arrow's own cast makes 5.757000000000001 of 5.757."""
    native = decimals.to_native()
    scale = (native.dtype if decimals.implementation.is_polars() else native.type).scale
    rough = decimals.cast(nw.Float64).to_numpy()
    if 0 <= scale <= _EXACT_DIGITS and not (np.abs(rough) >= 10.0 ** (_EXACT_DIGITS - scale)).any():
        return np.round(rough, scale)  # this recovers the exact digits, and divides them once
    return decimals.cast(nw.String).cast(nw.Float64).to_numpy()


def _polars_text(series: Any, label: str) -> Cells:
    """Codes the strings by their hashes, several times faster than polars' own encodings."""
    if len(series) <= _MOST_ROWS_BOXED:
        return hashed_cells(series.to_list(), label)
    for seed in count():
        codes, firsts = first_rows(series.hash(seed).to_numpy())
        distinct = series[firsts.view(np.uint32)]
        if distinct[codes.view(np.uint32)].equals(series):  # unless two strings shared a hash
            break
    return coded_cells("text", codes, distinct.to_list())


def _polars_categories(series: Any, dtype: Any) -> Cells:
    physical = series.to_physical().cast(get_polars().Int32).fill_null(-1).to_numpy()
    if dtype == nw.Enum:
        return coded_cells("ordered", physical, series.dtype.categories.to_list())
    # These codes point into a dictionary that the whole process shares.
    codes, firsts = first_rows(physical)
    return coded_cells("category", codes, series[firsts.view(np.uint32)].to_list())


def _arrow_text(chunks: Any, label: str) -> Cells:
    if len(chunks) <= _MOST_ROWS_BOXED // 16:  # pyarrow makes Python objects slowly
        return hashed_cells(chunks.to_pylist(), label)
    coded = chunks.dictionary_encode()
    array = coded.combine_chunks() if coded.num_chunks > 1 else coded.chunk(0)
    return Cells("text", _arrow_codes(array), array.dictionary.to_pylist())


def _is_from_pandas(arrow_type: Any) -> bool:
    """Whether it holds intervals or periods, which only pandas can give back as such."""
    return getattr(arrow_type, "extension_name", "").startswith("pandas.")


def _dictionary_cells(chunks: Any) -> Cells:
    """Merges the chunks' dictionaries. Arrow's own merge refuses nulls and keeps narrow indices."""
    parts: list[NDArray[np.int32]] = []
    code_of: dict[Any, int] = {}
    dictionary, codes = None, []
    for chunk in chunks.chunks:
        if dictionary is None or not chunk.dictionary.equals(dictionary):
            dictionary = chunk.dictionary
            is_pandas = _is_from_pandas(dictionary.type)
            values = dictionary.to_pandas().tolist() if is_pandas else dictionary.to_pylist()
            codes = [code_of.setdefault(value, len(code_of)) for value in values]
        parts.append(recode(_arrow_codes(chunk), codes, -1, np.int32))
    content: Content = "ordered" if chunks.type.ordered else "category"
    return coded_cells(content, np.concatenate(parts), list(code_of))


def _arrow_codes(array: Any) -> NDArray[np.int32]:
    codes = array.indices
    if codes.type != get_pyarrow().int32():
        codes = codes.cast("int32")
    return np.asarray(codes.fill_null(-1) if codes.null_count else codes)
