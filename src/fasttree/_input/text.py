"""What a training column of text stands for: levels, numbers or times.

Text that measures something is never fitted as levels, which have no order and would not cover
the next table's values. It is read where it has one meaning, as plain numbers and ISO dates do,
and refused where reading it would be a guess. The verdict rests on the distinct values alone.
"""

import re
import warnings
from typing import Any

import numpy as np

from fasttree._core.levels import ISO_MOMENT, level_text
from fasttree._core.values import plain
from fasttree._input.cells import Cells, as_numbers, parse_numbers
from fasttree._input.times import ISO_TIME, parse_times

# Up to this many distinct values can be a list that somebody wrote, such as grades "1" to "5".
FEW_LEVELS = 32
_FEW_CHOICES = 12  # the same for whole numbers with a unit, such as "36 months" and "60 months"

_MOST_VALUES_INSPECTED = 256
_MOST_GAP_MARKS = 5  # such as "?" and "n/a"
_VALUES_PER_TYPO = 50
_MOST_UNITS = 5
_LONGEST_MEASURE = 80  # characters in a date or an amount; it bounds the patterns' backtracking

_DIGIT = re.compile(r"\d")
_WHOLE = re.compile(r"-?\d+")
# Digits that a number would not keep: leading zeros, or more than the 15 of a float64.
_SERIAL = re.compile(r"0\d+|\d{16,}")

_CURRENCY = (
    r"[A-Z]{0,2}[$£¥\u20a0-\u20bf]|Rs\.?|kr\.?|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|INR"
    r"|KRW|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|BRL|MXN|ZAR|AED"
)
# Digits in groups, as in "1,234.5", "1 234,5" or "1,23,456", or else without any.
_NUMBER = (
    r"\d{1,3}(?P<mark>[\s,.'\u2019])(\d\d,)*\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?"
    r"|(\d*[.,]\d+|\d+(\.$)?)([eE][-+]?\d+)?"
)
# Such as "kg", "°C", "m2", "sq. ft." or "km/h". A capital in a later word makes it a street's name.
_UNIT = r"[%°\"']?([^\W\d_]{1,12}[23]?\.?( [a-z]{1,6}\.?){0,2})?(/\w{1,8})?"
_AMOUNT = re.compile(
    rf"(?P<bound>[<>])?[-+\u2212(~]?\s?"
    rf"((?P<currency>{_CURRENCY})\s?-?|(?P<tag>[A-Z]{{1,3}}|[a-z]{{3}}) )?"
    rf"(?P<number>{_NUMBER})\s?(?P<unit>{_CURRENCY}|{_UNIT})[-)]?"
)

# Endings that make a whole number a name: "1st" or the masked postcode "941xx", and among
# several, the letters of "12A" and "12B".
_NAME_SUFFIX = re.compile(r"st|nd|rd|th|xx+|XX+")
_LETTER_SUFFIX = re.compile(r"[A-Za-f]")
_MAGNITUDES = frozenset("KMB")

_DAY = r"(0?[1-9]|[12]\d|3[01])(st|nd|rd|th)?"
_MONTH_NUMBER = r"(0?[1-9]|1[0-2])"
_MONTH_NAME = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_YEAR = r"(1[6-9]|2\d)\d\d"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s?([ap]m)?"
_DATE_FORMS = (
    rf"{_YEAR}[-/.年]{_MONTH_NUMBER}[-/.月]{_DAY}日?",
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d",  # but not the version 1.2.10
    rf"({_YEAR}|{_DAY})?[-/. ]*{_MONTH_NAME}[-/ ]*(\d\d?(st|nd|rd|th)?)?[-/, ]*({_YEAR}|\d\d)?",
    rf"{_YEAR}[-/](0[1-9]|1[0-2])|{_MONTH_NUMBER}/{_YEAR}",
    rf"{_YEAR}-?W\d\d|{_YEAR}[01]\d[0-3]\dT\d{{4,6}}Z?",
)
_DATE = re.compile(
    rf"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({'|'.join(_DATE_FORMS)})"
    rf"((T|:|,? (at )?){_CLOCK}.*)?",
    re.IGNORECASE,
)
# In a short list these are names, of shifts, quarters or models ("3 Series 2019"). In a long one
# they are times, and the word is a month in some language.
_TIME_OR_NAME = re.compile(
    rf"(\d+ days?,? )?{_CLOCK}|{_YEAR}[- ]?Q[1-4]|Q[1-4][- ]{_YEAR}"
    rf"|{_DAY}\.? (de )?[^\W\d_]{{3,10}}\.? (de )?{_YEAR}",
    re.IGNORECASE,
)

_TO_KEEP_LEVELS = "If they are levels, give it a category dtype or list it in categorical_features."


def read_text(cells: Cells, label: str, *, expect_numbers: bool) -> Cells:
    """Text as the numbers or times that it spells, or as it is if it holds levels.

    `expect_numbers` says that `categorical_features` lists other columns, and not this one.
    """
    values = cells.values
    sample = values[:: 1 + len(values) // _MOST_VALUES_INSPECTED]
    texts = [each if type(each) is str else level_text(plain(each)) for each in sample]
    if not _DIGIT.search("".join(texts)):
        return cells
    is_few = len(values) <= FEW_LEVELS
    is_few_whole = is_few and not expect_numbers and all(map(_WHOLE.fullmatch, texts))
    texts = [text for text in map(str.strip, texts) if text]
    if is_few_whole or _are_serials(values, texts):
        return cells
    if (numbers := parse_numbers(values)) is not None and np.isfinite(numbers).any():
        if not expect_numbers:
            warnings.warn(
                f"{label} holds numbers typed as text, such as {values[0]!r:.80}, and is read as "
                f"numbers. Convert it to silence this warning. {_TO_KEEP_LEVELS}",
                UserWarning,
                stacklevel=2,
            )
        return Cells("float", as_numbers(cells, label))
    if all(map(ISO_MOMENT.fullmatch, texts)):
        return parse_times(cells, label, of_day=False)
    if not is_few and all(map(ISO_TIME.fullmatch, texts)):
        return parse_times(cells, label, of_day=True)
    if _matches(_DATE, texts) or (not is_few and _matches(_TIME_OR_NAME, texts)):
        culprit = next(text for text in texts if not ISO_MOMENT.fullmatch(text))
        raise ValueError(
            f"{label} looks like dates or times typed as text, but {culprit!r:.80} is not in ISO "
            "form, such as 2021-01-05 or 09:30. Parse the column first, as with "
            f"pandas.to_datetime. {_TO_KEEP_LEVELS}"
        )
    if _are_amounts(texts, is_few=is_few):
        culprit = next((value for value in values if parse_numbers([value]) is None), values[0])
        raise ValueError(
            f"{label} looks like numbers typed as text, but {culprit!r:.80} is not a number. "
            "Remove any unit and convert it, as with pandas.to_numeric or the decimal, thousands "
            f"and na_values options of read_csv. {_TO_KEEP_LEVELS}"
        )
    return cells


def _matches(pattern: re.Pattern[str], texts: list[str]) -> list[re.Match[str]]:
    """The matches if the texts are of this form, but for gap marks and rare typos; else none."""
    matches = []
    gap_marks_left, typos_left = _MOST_GAP_MARKS, len(texts) // _VALUES_PER_TYPO
    for text in texts:
        if not _DIGIT.search(text):
            gap_marks_left -= 1
        elif len(text) <= _LONGEST_MEASURE and (match := pattern.fullmatch(text)):
            matches.append(match)
        else:
            typos_left -= 1
        if gap_marks_left < 0 or typos_left < 0:
            return []
    return matches if 2 * len(matches) > len(texts) else []


def _are_serials(values: list[Any], sample: list[str]) -> bool:
    """Whether they are codes written in digits, such as the postcodes "01234" and "94110"."""
    texts = (level_text(value).strip() for value in values if isinstance(value, str | bytes))
    return bool(_matches(_WHOLE, sample)) and any(map(_SERIAL.fullmatch, texts))


def _are_amounts(texts: list[str], *, is_few: bool) -> bool:
    """Whether they are numbers with a currency, a unit, separators or gap marks, not codes."""
    amounts = _matches(_AMOUNT, texts)
    units = {amount["unit"] for amount in amounts} - {""}
    if not amounts or len(units) > _MOST_UNITS:
        return False
    if is_few and all(amount["bound"] for amount in amounts):  # the bands "<$50k" and ">$50k"
        return False
    if any(amount["currency"] for amount in amounts):
        return True
    are_whole = all(amount["number"].isdigit() for amount in amounts)
    if any(amount["tag"] for amount in amounts):
        # Only many fractions tell the pesos of "PHP 7.45" from the versions of "PHP 7.4".
        return not (are_whole or is_few)
    if not are_whole:
        # In a short list such as "1.6", "2.0" and "electric", the word is no mark for a gap.
        return bool(units) or not is_few or len(amounts) == len(texts)
    are_choices = len(texts) <= _FEW_CHOICES if units else is_few
    are_serials = any(_SERIAL.fullmatch(amount["number"]) for amount in amounts)
    return not (are_choices or are_serials or _are_suffixes(units))


def _are_suffixes(endings: set[str]) -> bool:
    """Whether what follows whole numbers makes names of them, and is no unit."""
    if len(endings) > 1 and all(map(_LETTER_SUFFIX.fullmatch, endings)):
        return not endings <= _MAGNITUDES
    return bool(endings) and all(map(_NAME_SUFFIX.fullmatch, endings))
