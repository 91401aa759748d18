"""One column in a form that no longer depends on its container: numbers, times or coded values.

A `label` names the column in messages, as in "Column 'age'" or "y".
"""

import math
from collections.abc import Collection
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from itertools import compress, repeat
from numbers import Complex, Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._kernels.distinct import encode_items, encode_objects, mark_codes, translate
from fasttree._schema import as_numpy_time

Content = Literal[
    "float", "integer", "boolean",
    "datetime", "date", "time", "duration",
    "text", "category", "ordered",
]  # fmt: skip

NUMERIC = ("float", "integer", "boolean")
TEMPORAL = ("datetime", "date", "time", "duration")
CODED = ("text", "category", "ordered")

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

_CONTENT_OF_DTYPE: dict[str, Content] = {
    "f": "float", "i": "integer", "u": "integer", "b": "boolean", "m": "duration",
}  # fmt: skip

# Subclasses come before their bases; NumPy's durations count as integers.
_CONTENT_OF_TYPE: tuple[tuple[Any, Content], ...] = (
    (timedelta | np.timedelta64, "duration"),
    (bool | np.bool_, "boolean"),
    (Integral, "integer"),
    (Real | Decimal, "float"),
    (datetime | np.datetime64, "datetime"),
    (date, "date"),
    (time, "time"),
)

# By name, since pandas need not be installed.
_MARKER_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_TYPES_WITH_NAN = (float, np.floating, Decimal, np.datetime64, np.timedelta64)


class Cells(NamedTuple):
    """A column. Coded content has positions in `values` for data, and -1 for missing values."""

    content: Content
    data: NDArray[Any]
    values: list[Any] = []  # noqa: RUF012 - never changed; none is missing, some may be unused
    gaps: NDArray[np.bool_] | None = None  # missing integers and booleans, which have no NaN
    zone: str | None = None  # of datetimes, which are then in UTC


def _may_be_missing(python_type: type) -> bool:
    return issubclass(python_type, _TYPES_WITH_NAN) or python_type.__name__ in _MARKER_TYPES


def _is_missing(value: Any) -> bool:
    if isinstance(value, _TYPES_WITH_NAN):
        return bool(value != value)
    return type(value).__name__ in _MARKER_TYPES


def zone_name(zone: tzinfo | None) -> str | None:
    if zone is None:
        return None
    if isinstance(zone, timezone):
        return timezone(zone.utcoffset(None)).tzname(None)
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"


def native_floats(array: NDArray[Any]) -> NDArray[Any]:
    """Numbers as the narrowest float type that loses nothing, in place if they are in it."""
    dtype = array.dtype
    narrow = dtype.itemsize <= (4 if dtype.kind == "f" else 2)
    target = FLOAT32 if narrow else FLOAT64
    if dtype == target and array.flags.aligned:
        # An equal dtype may spell out its byte order, which the kernels would refuse.
        return array if dtype is target else array.view(target)
    return array.astype(target)


def array_cells(array: NDArray[Any], label: str) -> Cells:
    """Reads a 1-D array of any dtype."""
    if isinstance(array, np.ma.MaskedArray):
        return _masked_cells(array, label)
    kind = array.dtype.kind
    if kind == "m" and np.datetime_data(array.dtype)[0] in ("Y", "M"):
        array = array.astype("m8[s]")  # of average length, so as to compare with other units
    if kind in _CONTENT_OF_DTYPE:
        return Cells(_CONTENT_OF_DTYPE[kind], array)
    if kind == "M":
        whole_days = np.can_cast(array.dtype, "M8[D]")
        return Cells("date" if whole_days else "datetime", array)
    if kind in "US":
        codes, firsts = first_rows(array)
        return Cells("text", codes, array[firsts].tolist())
    return object_cells(array.tolist(), label)


def _masked_cells(array: np.ma.MaskedArray[Any, Any], label: str) -> Cells:
    if array.dtype.kind in "fiub":
        return array_cells(array.data, label)._replace(gaps=np.ma.getmaskarray(array))
    if array.dtype.kind in "Mm":
        return array_cells(array.filled(array.dtype.type("NaT")), label)
    return object_cells(array.tolist(), label)


def first_rows(array: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Codes for a 1-D array of fixed-width items, and the first row with each code."""
    encoded = encode_items(array, len(array))
    assert encoded is not None
    return encoded


def coded_cells(content: Content, codes: NDArray[Any], values: list[Any]) -> Cells:
    """Coded cells from a dictionary that may itself hold missing values."""
    codes = np.ascontiguousarray(codes)
    if not any(map(_may_be_missing, set(map(type, values)))):
        return Cells(content, codes, values)
    present = ~np.fromiter(map(_is_missing, values), np.bool_, len(values))
    positions = np.where(present, present.cumsum() - 1, -1)
    kept = list(compress(values, present))
    return Cells(content, recode(codes, positions, -1, np.int32), kept)


def recode(codes: NDArray[Any], numbers: Any, missing: float, dtype: Any) -> NDArray[Any]:
    """`numbers[codes]` as int32 or float32, with `missing` for negative codes."""
    table = np.empty(len(numbers) + 1, dtype)
    table[:-1], table[-1] = numbers, missing
    out = np.empty(len(codes), dtype)
    translate(codes, table, out)
    return out


def used_positions(cells: Cells) -> tuple[list[int], bool]:
    """The positions of the values that occur in coded cells, and whether any cell is missing."""
    seen = np.zeros(len(cells.values) + 1, np.uint8)
    mark_codes(cells.data, seen)
    return seen[:-1].nonzero()[0].tolist(), bool(seen[-1])


def hashed_cells(objects: list[Any], label: str) -> Cells:
    """Reads Python objects as coded values, whatever their types."""
    try:
        return coded_cells("text", *encode_objects(objects))
    except TypeError as error:
        raise TypeError(
            f"{label} holds an {error}. Each value in the argument must be a string, a number, "
            "a date or another hashable value."
        ) from error


def object_cells(objects: list[Any], label: str) -> Cells:
    """Reads Python objects by the types that they turn out to have."""
    if type(objects[0]) is str:
        return hashed_cells(objects, label)
    types = set(map(type, objects))
    markers = {each for each in types if each.__name__ in _MARKER_TYPES}
    contents = {_content_of_type(each, label) for each in types - markers}
    if contents and contents.issubset(NUMERIC):
        return _number_cells(objects, types, markers, label)
    cells = hashed_cells(objects, label)
    if "text" in contents:
        return cells
    # Hashing has dropped any NaN, which may have been the only float among dates.
    contents = {_content_of_type(each, label) for each in set(map(type, cells.values))}
    if contents == {"date", "datetime"}:
        return _time_cells(cells, "datetime", label)
    if len(contents) == 1 and contents.issubset(TEMPORAL):
        return _time_cells(cells, contents.pop(), label)
    return cells


def _content_of_type(python_type: type, label: str) -> Content:
    for bases, content in _CONTENT_OF_TYPE:
        if issubclass(python_type, bases):
            return content
    if issubclass(python_type, Complex):
        raise ValueError(f"Complex data not supported: {label} holds complex numbers.")
    return "text"


def _has_type(objects: list[Any], types: Collection[type]) -> NDArray[np.bool_]:
    return np.fromiter(map(types.__contains__, map(type, objects)), np.bool_, len(objects))


def _number_cells(objects: list[Any], types: set[type], markers: set[type], label: str) -> Cells:
    float_types = {each for each in types - markers if _content_of_type(each, label) == "float"}
    whole_types = types - markers - float_types
    array = np.fromiter(objects, object, len(objects))
    if markers:
        array[_has_type(objects, markers)] = math.nan
    try:
        floats = array.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{label} holds an integer too large for float64.") from error
    gaps = np.isnan(floats)
    # NaN marks a gap among integers without making them floats.
    if not whole_types or (float_types and not gaps[_has_type(objects, float_types)].all()):
        return Cells("float", floats)
    array[gaps] = floats[gaps] = 0
    if whole_types <= {bool, np.bool_}:
        return Cells("boolean", floats.astype(np.bool_), gaps=gaps)
    exact = np.abs(floats).max() < 2**53
    return Cells("integer", floats.astype(np.int64) if exact else array, gaps=gaps)


def _time_cells(cells: Cells, content: Content, label: str) -> Cells:
    values, zone = cells.values, None
    if content == "datetime":
        n_naive = list(map(getattr, values, repeat("tzinfo"), repeat(None))).count(None)
        if 0 < n_naive < len(values):
            raise ValueError(f"{label} mixes datetimes with and without a time zone.")
        zone = zone_name(getattr(values[0], "tzinfo", None))
    if zone is None and set(map(type, values)) <= {date, datetime, timedelta}:
        times = np.array(values, "m8" if content == "duration" else "M8")
    else:
        times = np.array(list(map(as_numpy_time, values)))
    data = np.append(times, np.array("NaT", times.dtype))[cells.data]
    return Cells(content, data, zone=zone)


def as_numbers(cells: Cells, label: str, advice: str = "") -> NDArray[Any]:
    """Native floats with NaN for missing values. Text has to spell numbers."""
    if cells.content in NUMERIC:
        numbers = native_floats(cells.data)
        return numbers if cells.gaps is None else np.where(cells.gaps, np.nan, numbers)
    if cells.content in TEMPORAL:
        if not np.isnat(cells.data).all():
            raise ValueError(f"{label} holds {cells.content}s where numbers are expected.")
        return np.full(len(cells.data), np.nan)
    used, _ = used_positions(cells)
    values = [cells.values[position] for position in used]
    parsed = parse_numbers(values)
    if parsed is None:
        culprit = next(value for value in values if parse_numbers([value]) is None)
        raise ValueError(f"{label} holds {culprit!r:.80} where a number is expected. {advice}")
    table = np.full(len(cells.values) + 1, np.nan)
    table[used] = parsed
    return table.take(cells.data, mode="wrap")


def parse_numbers(values: list[Any]) -> NDArray[np.float64] | None:
    """The values as `float` reads them, or None if it cannot."""
    try:
        return np.fromiter(map(float, values), np.float64, len(values))
    except (OverflowError, TypeError, ValueError):
        return None
