"""How the SQL reads each column that a tree tests, and which cells it refuses."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from fasttree._core.levels import HOURS_AND_MINUTES, ISO_MOMENT, level_text
from fasttree._schema import Feature
from fasttree.export._sql.dialects import Dialect, nanoseconds_of, temporal_feature

_EXACT_DIGITS = 15  # a float64 always keeps this many
_LARGEST_EXPONENT = 307  # every number with this exponent is within float64's range
_NAN_TEXTS = ("nan", "+nan", "-nan")
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)


class SqlColumn(NamedTuple):
    """One feature in SQL."""

    reading: str  # the cell in the form that thresholds or levels compare with; NULL if missing
    operand: str  # what the tests call that: the reading itself, or an alias for it
    refusal: str | None  # true of the cells that `predict` would refuse
    literals: list[list[str]]  # for each level, what the operand may equal


def read_column(sql: Dialect, name: str, alias: str, feature: Feature) -> SqlColumn:
    """The SQL for a feature whose column is called `name`, and whose reading `alias`."""
    cell = sql.identifier(name)
    levels, measure = feature.levels, _measure(feature)
    if levels and all(isinstance(level, bytes) for level in levels):
        return SqlColumn(cell, cell, None, [[sql.value(level)] for level in levels])
    if measure is None:
        return _level_column(sql, cell, alias, feature)
    if measure.kind in ("number", "boolean"):
        reading, gaps = sql.as_number(cell), ["", *_NAN_TEXTS]
        if measure.kind == "boolean":
            truth = f"lower({sql.as_text(cell)}) WHEN 'false' THEN 0 WHEN 'true' THEN 1"
            reading = f"CASE {truth} ELSE {reading} END"
    else:
        reading, gaps = sql.as_time(cell, measure), [""]
    operand = sql.operand(cell, reading, alias)
    is_filled = f"lower({sql.trimmed(cell)}) NOT IN ({', '.join(map(sql.value, gaps))})"
    unread = sql.and_then(sql.is_unreadable(cell, operand, measure), is_filled)
    literals = [[sql.time(nanoseconds_of(level), measure)] for level in levels]
    return SqlColumn(reading, operand, unread, literals)


def one_of(operand: str, literals: Iterable[str]) -> str:
    """Whether an operand equals any of some literals, of which there may be none."""
    listed = ", ".join(dict.fromkeys(literals))
    return f"{operand} IN ({listed})" if listed else "1 = 0"


def _measure(feature: Feature) -> Feature | None:
    """The kind of number or time as which a column is read; None if it is read as levels."""
    if feature.kind not in ("nominal", "ordered"):
        return feature
    # Among levels, a date is its midnight and no other moment of its day.
    kinds = {
        Feature(kind="datetime") if kind and kind.kind == "date" else kind
        for kind in map(temporal_feature, feature.levels)
    }
    return kinds.pop() if len(kinds) == 1 else None


def _level_column(sql: Dialect, cell: str, alias: str, feature: Feature) -> SqlColumn:
    """A column whose cells are matched by how they are written, as in `LevelIndex`."""
    levels, find = feature.levels, feature.index.find
    texts = [*map(level_text, levels)]
    numbers = [*map(_number, texts)]
    reading = sql.as_text(cell, padded=any(text.endswith(" ") for text in texts))
    is_numeric = any(number is not None for number in numbers)
    if is_numeric or find(False) is not None or find(True) is not None:
        false, true = (
            str(truth) if (code := find(truth)) is None else texts[code] for truth in (False, True)
        )
        reading = sql.as_numeric_level(cell, reading, (false, true))
    gaps = ["", "nan"] if all(number is not None for number in numbers) else [""]
    reading = sql.or_gap(reading, [gap for gap in gaps if find(gap) is None])
    operand = sql.operand(cell, reading, alias)
    literals = [
        [*filter(None, map(sql.level, _forms(feature, code, number)))]
        for code, number in enumerate(numbers)
    ]
    is_level = one_of(operand, (literal for each in literals for literal in each))
    refusal = sql.and_then(f"NOT {is_level}", f"({_is_lookalike(sql, operand, feature, numbers)})")
    return SqlColumn(reading, operand, refusal, literals)


def _number(text: str) -> Decimal | None:
    """The number that a level spells, if any."""
    with suppress(InvalidOperation):
        number = Decimal(text)
        # The exponent of an infinity counts as 0.
        if not number.is_nan() and abs(number.adjusted()) <= _LARGEST_EXPONENT:
            return number
    return None


def _forms(feature: Feature, code: int, number: Decimal | None) -> list[Any]:
    """The texts and numbers that a cell of one level may hold, or be read as."""
    level, find = feature.levels[code], feature.index.find
    text = level_text(level)
    texts = [text] if isinstance(level, bytes) else [text, str(level)]
    if ISO_MOMENT.fullmatch(text):
        texts += [f"{text} 00:00:00", text.replace("T", " ")]
    elif HOURS_AND_MINUTES.fullmatch(text):
        texts.append(f"{text}:00")
    forms: list[Any] = [each for each in texts if find(each) == code]
    if number is not None:
        double = level if isinstance(level, float) else float(number)
        with np.errstate(over="ignore"):
            values = [double, float(number), float(np.float32(double))]
        if number.is_finite() and number == number.to_integral_value():
            # A small integer also matches the equal float, which then need not be listed.
            is_small = abs(number) < 10**_EXACT_DIGITS
            values = [int(number), *(each for each in values if each != number or not is_small)]
        for value in values:
            if find(value) == code:
                forms += [value, *_printed(value)]
    return forms


def _printed(number: float) -> list[str]:
    """How databases print a number that is not stored as text, less any trailing zeros."""
    if abs(number) == np.inf:
        return [str(number), f"{number}inity"]
    if number == 0:
        return ["0", "-0"]
    if abs(number) < 10**_EXACT_DIGITS or float(number) != number:
        return [str(number)]
    return [str(number), *(f"{Decimal(str(float(number))).normalize():{form}}" for form in "ef")]


def _is_lookalike(sql: Dialect, operand: str, feature: Feature, numbers: list[Any]) -> str:
    """Whether a cell differs from a level only in case, spaces, Unicode form or number format."""
    texts, values = [], []
    for level, number in zip(feature.levels, numbers, strict=True):
        text = (str(level) if isinstance(level, bool) else level_text(level)).strip()
        if number is None or not number.is_finite() or isinstance(level, bool):
            # Some databases lower only ASCII, so other letters are listed in their usual cases.
            cases = (text, text.lower(), text.upper(), text.title(), text.capitalize())
            texts += [each.translate(_ASCII_LOWER) for each in (*cases, *_unicode_forms(text))]
        elif max(len(number.normalize().as_tuple().digits), number.adjusted() + 1) <= _EXACT_DIGITS:
            values.append(f"{number:f}")
            texts += [each for each in (f"{number:,f}", text.replace(".", ",")) if "," in each]
    texts = [text for text in dict.fromkeys(texts) if feature.index.lookalike(text) is not None]
    tests = [one_of(f"lower({sql.trimmed(operand)})", map(sql.value, texts))] if texts else []
    if values or not tests:
        tests.append(one_of(sql.try_number(operand), values))
    return " OR ".join(tests)


def _unicode_forms(text: str) -> list[str]:
    """A text composed and decomposed, with plain and no-break spaces. SQLite cannot normalise."""
    forms = [unicodedata.normalize(form, text) for form in ("NFC", "NFD")]
    return [space.join(form.split()) for form in forms for space in (" ", "\N{NO-BREAK SPACE}")]
