"""When two values are the same level, and when one only looks like a slip for the other.

Two values are the same level if they are written the same way. Each value has one plainest text:
7, 7.0 and Decimal("7.00") are "7", and a date and its midnight are "2024-03-01". Text is taken
as it stands, so "7" is that level too, while "007" and "7 " are not.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from fasttree._core.values import plain

ISO_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?"
ISO_MOMENT = re.compile(
    rf"(?P<local>\d{{4}}-(?:0[1-9]|1[0-2])-[0-3]\d(?P<clock>[T ]{ISO_CLOCK})?)"
    r"(?(clock)(?P<offset>Z|[-+]\d\d(?::?\d\d)?)?)",
    re.ASCII,
)
HOURS_AND_MINUTES = re.compile(r"\d\d:\d\d")

_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")  # marks of no width
_GROUPED_NUMBER = re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d\d?)?")
_LARGEST_EXPONENT = 324  # a decimal beyond this, the range of float64, is not written in full
_LARGEST_SINGLE = float(np.finfo(np.float32).max)


def level_text(value: Any) -> str:
    """The plainest text of a built-in value."""
    match value:
        case str():
            return value
        case int():
            return str(int(value))
        case float() if value.is_integer():
            return str(int(value))
        case float():
            return level_text(Decimal(str(np.float32(value)) if is_widened(value) else str(value)))
        case Decimal() if value.is_infinite():
            return str(float(value))
        case Decimal() if abs(value.adjusted()) <= _LARGEST_EXPONENT:
            digits = f"{value:f}" if value else "0"
            return digits.rstrip("0").rstrip(".") if "." in digits else digits
        case datetime() if value.tzinfo is None and value.time() == time():
            return str(value.date())
        case bytes():
            return value.decode(errors="surrogateescape")
    return str(value)


def distinct_levels(values: Iterable[Any]) -> list[Any]:
    """One value for each level, in order of appearance. Among text, numbers become text."""
    distinct = dict.fromkeys(values)
    types = set(map(type, distinct))
    if types in ({str}, {int}):
        return list(distinct)
    levels: dict[str, Any] = {}
    for value in distinct:
        is_as_printed = isinstance(value, bool) or str(value) in distinct
        text = str(value) if is_as_printed else level_text(value)
        is_text = text in distinct or (str in types and isinstance(value, int | float | Decimal))
        levels.setdefault(text, text if is_text else value)
    return list(levels.values())


class LevelIndex:
    """Finds built-in values among a feature's levels.

    An equal level always wins, so levels that a stored model keeps apart stay apart. The tables
    for other spellings are built only when a value first needs them.
    """

    def __init__(self, levels: tuple[Any, ...]) -> None:
        self.levels = levels
        self.codes = dict(zip(levels, range(len(levels)), strict=True))

    def find(self, value: Any) -> int | None:
        """The code of the level that is the same value, or None."""
        if value in self.codes:
            return self.codes[value]
        for spelling in _spellings(value):
            if spelling in self._by_spelling:
                return self._by_spelling[spelling]
        # The float32 of 1/3 is written with fewer digits than its float64, and a cast from a
        # decimal type may have missed by a rounding.
        if _is_fraction(value) and (code := self._by_single.get(as_single(value))) is not None:
            level = self.levels[code]
            if is_widened(value) or is_widened(level) or abs(value - level) <= math.ulp(level):
                return code
        return None

    def lookalike(self, value: Any) -> int | None:
        """The code of a level that differs only in case, spaces, Unicode form or number format."""
        return self._by_loose_text.get(_loose_text(value))

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        others = {text: code for level, code in self.codes.items() for text in _spellings(level)}
        return others | {level: code for level, code in self.codes.items() if type(level) is str}

    @cached_property
    def _by_single(self) -> dict[float, int]:
        return {as_single(level): code for level, code in self.codes.items() if _is_fraction(level)}

    @cached_property
    def _by_loose_text(self) -> dict[str, int]:
        return {_loose_text(level): code for level, code in self.codes.items()}


def _spellings(value: Any) -> tuple[str, ...]:
    """The texts that stand for a value: as Python prints it, and at its plainest."""
    if not isinstance(value, str):
        return str(value), level_text(value)
    if interval := _INTERVAL.fullmatch(value):  # intervals are kept as their text
        opening, low, high, closing = interval.groups()
        return value, f"{opening}{_loose_text(low)}, {_loose_text(high)}{closing}"
    if ISO_MOMENT.fullmatch(value) and "." not in value:  # Python would drop nanoseconds
        with suppress(OverflowError, ValueError):
            return value, level_text(plain(datetime.fromisoformat(value)))
    return (value, f"{value}:00") if HOURS_AND_MINUTES.fullmatch(value) else (value,)


def _loose_text(value: Any) -> str:
    text = str(value) if isinstance(value, bool) else level_text(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    text = " ".join(text.split()).casefold()
    number = text.replace(",", "" if _GROUPED_NUMBER.fullmatch(text) else ".")
    return level_text(Decimal(number)) if _NUMBER.fullmatch(number) else text


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float) and abs(value) < _LARGEST_SINGLE and not value.is_integer()


def as_single(number: float) -> float:
    """The nearest float32, or NaN for a number beyond its range."""
    return float(np.float32(number)) if abs(number) <= _LARGEST_SINGLE else math.nan


def is_widened(number: float) -> bool:
    """Whether a float is evidently a float32, as 0.10000000149011612 is and 0.5 is not."""
    is_single = _is_fraction(number) and as_single(number) == number
    return is_single and float(str(np.float32(number))) != number
