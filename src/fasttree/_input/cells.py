"""One column in a form that no longer depends on its container: numbers, times or coded values.

A `label` names the column in messages, as in "Column 'age'" or "y".
"""

from collections.abc import Sequence
from decimal import Decimal
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._kernels.table.distinct import encode_items, encode_objects, mark_codes, translate

Content = Literal[
    "float", "integer", "boolean",
    "datetime", "date", "time", "duration",
    "text", "category", "ordered",
]  # fmt: skip

NUMERIC = ("float", "integer", "boolean")
TEMPORAL = ("datetime", "date", "time", "duration")
CODED = ("text", "category", "ordered")

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
EXACT_INTEGERS = 2**53  # float64 holds every integer below this
NOT_A_TIME = -(2**63)  # the integer that NumPy and pandas store for NaT

Row = Sequence[Any] | NDArray[Any]  # the values of one row
UNREAD = object()  # stands in a row for a cell that has to be read from its column

# The types that mark a gap. They are known by name, since pandas need not be installed.
MARKER_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_TYPES_WITH_NAN = (float, np.floating, Decimal, np.datetime64, np.timedelta64)


class Cells(NamedTuple):
    """A column. If it is coded, `data` holds positions in `values`, and -1 for a gap."""

    content: Content
    data: NDArray[Any]
    values: list[Any] = []  # noqa: RUF012 - never changed; none is missing, some may be unused
    gaps: NDArray[np.bool_] | None = None  # missing integers and booleans, which have no NaN
    zone: str | None = None  # the time zone of datetimes; with one, `data` is in UTC


def _may_be_missing(python_type: type) -> bool:
    return issubclass(python_type, _TYPES_WITH_NAN) or python_type.__name__ in MARKER_TYPES


def _is_missing(value: Any) -> bool:
    if isinstance(value, _TYPES_WITH_NAN):
        return bool(value != value)
    return type(value).__name__ in MARKER_TYPES


def native_floats(array: NDArray[Any]) -> NDArray[Any]:
    """Numbers as the narrowest float type that loses nothing, in place if they are in it."""
    dtype = array.dtype
    narrow = dtype.itemsize <= (4 if dtype.kind == "f" else 2)
    target = FLOAT32 if narrow else FLOAT64
    if dtype == target and array.flags.aligned:
        # An equal dtype may spell out its byte order, which the kernels would refuse.
        return array if dtype is target else array.view(target)
    return array.astype(target)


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
            f"{label} holds an unhashable value ({error}). Each value in the argument must be "
            "a string, a number, a date or another hashable value."
        ) from error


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
    return np.asarray(table.take(cells.data, mode="wrap"))  # a gap's -1 takes the last entry


def parse_numbers(values: list[Any]) -> NDArray[np.float64] | None:
    """The values as `float` reads them, or None if it cannot."""
    try:
        return np.fromiter(map(float, values), np.float64, len(values))
    except OverflowError, TypeError, ValueError:
        return None
