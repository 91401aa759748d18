"""Levels and class labels as plain Python values, and as strict JSON that keeps their types."""

import math
import re
import reprlib
from collections.abc import Callable, Collection
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PLAIN_TYPES = frozenset({str, int, float, bool, bytes, date, time, timedelta, Decimal})
_SCALAR_DTYPE = re.compile(r"[biuf]\d{1,2}|[Mm]8\[\d{0,6}[A-Za-z]{1,2}\]")


def plain(value: Any) -> Any:
    """The value as a built-in type, so that a level does not depend on the library it came from.

    Values with no built-in equal, such as the intervals of `pandas.cut`, become their text.
    """
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        # `item` gives an integer for what Python's types cannot hold.
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        item = (coarse if isinstance(value.item(), int) else value).item()
        return str(value) if coarse != value or isinstance(item, int) else item
    if isinstance(value, np.generic):
        return float(value) if isinstance(value, np.floating) else value.item()
    if isinstance(value, datetime):
        moment = datetime.combine(value.date(), value.timetz())
        return moment.astimezone(UTC) if moment.tzinfo else moment
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return str(value)


def plain_values(values: list[Any]) -> list[Any]:
    return values if _PLAIN_TYPES.issuperset(map(type, values)) else list(map(plain, values))


def sorted_values(values: Collection[Any]) -> list[Any]:
    """Sorts by value. Types that do not compare sort by type first, numbers leading."""
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=_mixed_key)


def _mixed_key(value: Any) -> tuple[str, Any]:
    if isinstance(value, Real | Decimal):
        return "", value
    return type(value).__name__, str(value)


def value_to_data(value: Any) -> Any:
    """Text, integers, booleans and finite floats as they are; others as `{type: content}`."""
    match value:
        case np.datetime64() | np.timedelta64():
            return {"numpy": [value.dtype.str[1:], int(value.astype(np.int64))]}
        case np.bool_() | np.integer() | np.floating():
            content = str(value) if isinstance(value, np.floating) else int(value)
            return {"numpy": [value.dtype.str[1:], content]}
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case str() | int() | float():
            return plain(value)
        case bytes():
            return {"bytes": value.hex()}
        case datetime():
            return {"datetime": value.isoformat()}
        case date():
            return {"date": value.isoformat()}
        case time():
            return {"time": value.isoformat()}
        case timedelta():
            return {"duration": [value.days, value.seconds, value.microseconds]}
        case Decimal():
            return {"decimal": str(value)}
        case tuple():
            return {"tuple": [value_to_data(item) for item in value]}
    raise ValueError(f"The {type(value).__name__} {value!r} cannot be written as JSON.")


def _numpy_scalar(content: Any) -> Any:
    dtype, value = content
    if not _SCALAR_DTYPE.fullmatch(dtype) or not isinstance(value, int | str):
        raise ValueError(f"{dtype!r} is not a NumPy scalar type")
    return np.array(value, dtype=dtype)[()]


def _decimal(content: Any) -> Decimal:
    if (number := Decimal(str(content))).is_nan():
        raise ValueError("NaN is not a value")
    return number


_READERS: dict[str, Callable[[Any], Any]] = {
    "numpy": _numpy_scalar,
    "float": {"inf": math.inf, "-inf": -math.inf}.__getitem__,
    "bytes": bytes.fromhex,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "duration": lambda parts: timedelta(*parts),
    "decimal": _decimal,
    "tuple": lambda items: tuple(map(value_from_data, items)),
}


def value_from_data(data: Any) -> Any:
    """The inverse of `value_to_data`. Anything that it would not write is a ValueError."""
    if isinstance(data, str | int | float):
        return data
    try:
        ((tag, content),) = data.items()
        return _READERS[tag](content)
    except (
        ArithmeticError,
        AttributeError,
        KeyError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{reprlib.repr(data)} is not a valid level or label.") from error


def labels_to_data(labels: NDArray[Any]) -> dict[str, Any]:
    """One output's class labels as `{"dtype": ..., "values": [...]}`."""
    kind = labels.dtype.kind
    if kind in "Mm":
        values = labels.astype(np.int64).tolist()
    elif kind == "f" and labels.itemsize > 8:
        values = [str(label) for label in labels]
    else:
        values = [value_to_data(label) for label in labels.tolist()]
    # Text takes its width from the labels, so that a file cannot ask for more memory than it fills.
    return {"dtype": kind if kind in "OSU" else labels.dtype.str[1:], "values": values}


def labels_from_data(data: Any) -> NDArray[Any]:
    """The inverse of `labels_to_data`. Anything that it would not write is a ValueError."""
    match data:
        case {"dtype": str(dtype), "values": [_, *_] as values} if len(data) == 2:
            pass
        case _:
            raise ValueError("Class labels need a dtype and a list of values.")
    if dtype not in ("O", "S", "U") and not _SCALAR_DTYPE.fullmatch(dtype):
        raise ValueError(f"{dtype!r:.80} is not a dtype of class labels.")
    try:
        with np.errstate(all="raise"):
            labels = np.fromiter(map(value_from_data, values), object).astype(dtype)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise ValueError(f"The class labels do not fit the dtype {dtype!r}: {error}") from error
    if dtype != "O" and labels_to_data(labels)["values"] != values:
        raise ValueError(f"The class labels do not fit the dtype {dtype!r}.")
    if len(set(labels.tolist())) != len(labels):
        raise ValueError("The class labels are not distinct.")
    return labels
