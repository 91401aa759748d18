"""The numbers of a single row, from its Python values.

Reading a column costs microseconds however short it is, which is more than a prediction. So the
values whose meaning is plain are converted here, to the numbers that their columns would give.
The rest are left to the columns, and so is every error.
"""

import math
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._core.levels import ISO_MOMENT
from fasttree._input.cells import EXACT_INTEGERS, MARKER_TYPES, UNREAD, Row
from fasttree._input.times import NANOSECOND_DIGITS
from fasttree._schema import Feature, Schema

_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_FLOATS = frozenset({float, np.float64, np.float32})
_NUMBERS = _INTEGERS | _FLOATS | {bool, np.bool_, type(None)}  # NumPy reads None as NaN
_TEXTS = frozenset({str, np.str_})

_EPOCH = datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=UTC)
_TICKS = {"D": timedelta(days=1), "us": timedelta(microseconds=1)}
_MOST_DAYS = 2**63 // (_TICKS["D"] // _TICKS["us"])  # int64 can count their microseconds


def row_numbers(values: Row, schema: Schema) -> tuple[NDArray[np.float64], list[int]]:
    """The numbers, and the positions among them that are left for their columns to fill."""
    if isinstance(values, np.ndarray):
        if schema.is_numeric and values.dtype.kind in "fiub":
            return values.astype(np.float64), []
        values = list(values.tolist())
    numbers, left = list(values), []
    for position, feature in schema.coded_features:
        convert = _level_number if feature.unit is None else _time_number
        number = convert(values[position], feature)
        numbers[position] = UNREAD if number is None else number
    if not _NUMBERS.issuperset(map(type, numbers)):
        for position, number in enumerate(numbers):
            if type(number) not in _NUMBERS:
                numbers[position] = None
                if not _is_gap(values[position]):
                    left.append(position)
    try:
        return np.array(numbers, np.float64), left
    except OverflowError:  # an integer is too large for float64
        return np.empty(len(numbers)), list(range(len(numbers)))


def _is_gap(value: Any) -> bool:
    return type(value).__name__ in MARKER_TYPES or (type(value) in _FLOATS and math.isnan(value))


def _level_number(value: Any, feature: Feature) -> float | None:
    if feature.is_left_out:
        return math.nan
    kind, index = type(value), feature.index
    if value is None or (kind not in _TEXTS and kind not in _NUMBERS):
        return None
    if kind is not str and isinstance(value, np.generic):
        value = value.item()
    # pandas may have turned an integer into this float, so only an exact match can be trusted.
    if kind not in _TEXTS and abs(value) >= EXACT_INTEGERS:
        return None
    if kind in _FLOATS:
        return index.codes.get(value)
    if (code := index.find(value)) is not None:
        return code
    return feature.unseen if index.lookalike(value) is None else None


def _time_number(value: Any, feature: Feature) -> float | None:
    span = _time_span(value, feature)
    if span is None:
        return None
    if feature.unit == "ns":
        return 1000 * (span // _TICKS["us"]) - feature.origin
    return span // _TICKS[str(feature.unit)]


def _time_span(value: Any, feature: Feature) -> timedelta | None:
    """The time from a feature's zero to a value of its kind."""
    kind = type(value)
    if feature.kind == "duration":
        if kind.__name__ == "Timedelta" and not value.nanoseconds and abs(value.days) < _MOST_DAYS:
            return timedelta(value.days, value.seconds, value.microseconds)
        return value if kind is timedelta and abs(value.days) < _MOST_DAYS else None
    if feature.kind == "time":
        return datetime.combine(_EPOCH, value, None) - _EPOCH if kind is time else None
    if kind is str:
        value = _parsed(value)
    elif kind is date:
        value = datetime.combine(value, time())
    elif kind.__name__ == "Timestamp":  # it holds more years and digits than a datetime
        fits = not value.nanosecond and date.min.year <= value.year <= date.max.year
        value = value.to_pydatetime() if fits else None
    if type(value) is not datetime or (value.tzinfo is None) != (feature.zone is None):
        return None
    return value - (_EPOCH if feature.zone is None else _EPOCH_IN_UTC)


def _parsed(text: str) -> datetime | None:
    if not ISO_MOMENT.fullmatch(text) or NANOSECOND_DIGITS.search(text):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None
