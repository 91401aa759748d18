"""Reads a column of a NumPy array, or a list of Python objects, as `Cells`."""

import math
from collections.abc import Collection
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from itertools import repeat
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._input.cells import (
    EXACT_INTEGERS,
    MARKER_TYPES,
    NUMERIC,
    TEMPORAL,
    Cells,
    Content,
    first_rows,
    hashed_cells,
)
from fasttree._schema import as_numpy_time

_CONTENT_OF_DTYPE: dict[str, Content] = {
    "f": "float", "i": "integer", "u": "integer", "b": "boolean", "m": "duration",
}  # fmt: skip

# The first match wins, so subclasses come before their bases. np.timedelta64 is an Integral.
_CONTENT_OF_TYPE: tuple[tuple[Any, Content], ...] = (
    (timedelta | np.timedelta64, "duration"),
    (bool | np.bool_, "boolean"),
    (Integral, "integer"),
    (Real | Decimal, "float"),
    (datetime | np.datetime64, "datetime"),
    (date, "date"),
    (time, "time"),
)


def array_cells(array: NDArray[Any], label: str) -> Cells:
    """Reads a 1-D array of any dtype."""
    if isinstance(array, np.ma.MaskedArray):
        return _masked_cells(array, label)
    kind = array.dtype.kind
    if kind == "m" and np.datetime_data(array.dtype)[0] in ("Y", "M"):
        array = array.astype("m8[s]")  # years and months count at their average length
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
        return array_cells(np.where(array.mask, np.array("NaT", array.dtype), array.data), label)
    return object_cells(array.tolist(), label)


def object_cells(objects: list[Any], label: str) -> Cells:
    """Reads Python objects by the types that they turn out to have."""
    if type(objects[0]) is str:
        return hashed_cells(objects, label)
    types = set(map(type, objects))
    markers = {each for each in types if each.__name__ in MARKER_TYPES}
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
    exact = np.abs(floats).max() < EXACT_INTEGERS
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


def zone_name(zone: tzinfo | None) -> str | None:
    if zone is None:
        return None
    if isinstance(zone, timezone):
        return timezone(zone.utcoffset(None)).tzname(None)
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"
