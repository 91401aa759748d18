"""Numbers, times and users' text as they are printed."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np

from fasttree._core.levels import as_single, is_widened
from fasttree._describe.branches import Threshold
from fasttree._schema import Feature

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_AMBIGUOUS = re.compile(r"[,{}]| (or|and) |^[\s\"]|\s$|^(missing|other|unseen|)$")

# The small nodes of a large tree repeat a few names and figures, so their texts are kept.
remembered = lru_cache(maxsize=4096)

LINE_WIDTH = 100
NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


@remembered
def one_line(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot pose as another line."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """A count and its noun."""
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def value_text(value: Any) -> str:
    """A value in full. Text is quoted if it could be taken for the words around it."""
    if isinstance(value, str):
        return one_line(f'"{value}"' if _AMBIGUOUS.search(value) else value)
    if isinstance(value, timedelta) and value.days < 0:
        return f"-{-value}"
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return one_line(str(value))


def shortened(texts: list[str], width: int | None) -> list[str]:
    """Cuts the middle out of texts longer than `width`, and numbers any that become alike."""
    if width is None:
        return texts
    tail = width // 3
    head = width - tail - len("...")
    short = [text if len(text) <= width else f"{text[:head]}...{text[-tail:]}" for text in texts]
    counts = Counter(short)
    return [
        f"{text} #{position}" if counts[text] > 1 and text != whole else text
        for position, (text, whole) in enumerate(zip(short, texts, strict=True))
    ]


@remembered
def number_text(number: float, decimals: int, *, padded: bool = False) -> str:
    """A statistic, rounded, but never to a false zero. Unless padded, large ones lose decimals."""
    if number != 0 and not 1e-15 < abs(round(number, decimals)) < 1e15:
        return f"{number:.{max(decimals, 1)}g}"
    if padded:
        return f"{number + 0.0:.{decimals}f}"  # adding zero turns -0.0 into 0.0
    spare = max(decimals + 3 - len(f"{abs(number):.0f}"), 0)
    return value_text(round(number, min(decimals, spare)) + 0.0)


def folded(text: str, width: int = LINE_WIDTH) -> list[str]:
    """Text as lines of about `width`, broken only between the items of a list."""
    if len(text) <= width:
        return [text]
    return joined_lines(re.split(r"(?<=,) | (?=or )", text), width)


def joined_lines(phrases: Iterable[str], width: int) -> list[str]:
    """Phrases on as few lines of `width` as hold them, with none broken."""
    lines: list[str] = []
    for phrase in phrases:
        if lines and len(lines[-1]) + len(phrase) < width:
            lines[-1] += f" {phrase}"
        else:
            lines.append(phrase)
    return lines


def cut_text(cut: Threshold, feature: Feature, decimals: int, *, padded: bool = False) -> str:
    """A short threshold that parts the node's training values just as the exact one does."""
    if cut.is_edited:  # the values beside it are unknown, so any rounding might pass one
        typed = cut.threshold
        # In a column of float32, the 0.1 that was typed is stored as 0.10000000149011612.
        if is_widened(typed) and as_single(cut.above) == cut.above:
            typed = min(typed, float(str(np.float32(typed))))
        cut = Threshold(typed, typed, math.nextafter(typed, math.inf))
    if feature.unit is not None and all(map(math.isfinite, cut)):
        return _time_text(cut, feature)
    number = _short_threshold(cut, decimals) + 0.0  # adding zero turns -0.0 into 0.0
    fixed = f"{number:.{decimals}f}"
    return fixed if padded and abs(number) < 1e15 and float(fixed) == number else value_text(number)


def _short_threshold(cut: Threshold, decimals: int) -> float:
    threshold, below, above = cut
    # The float32 nearest to 0.1 is larger than 0.1, yet it prints and compares as 0.1.
    maybe_single = as_single(below) == below and as_single(above) == above

    def parts(number: float) -> bool:
        return below < number < above and not (maybe_single and as_single(number) == above)

    if parts(rounded := round(threshold, decimals)):
        return rounded
    roundings = (float(f"{threshold:.{digits}e}") for digits in range(17))
    return next(filter(parts, roundings), min(below, threshold))


def _time_text(cut: Threshold, feature: Feature) -> str:
    """The roundest time from the last value on the left up to the threshold."""
    ticks = math.floor(cut.threshold)
    if feature.unit != "D":
        second = 10**9 // NANOSECONDS[str(feature.unit)]
        steps = (86_400 * second, 3600 * second, 60 * second, second, second // 1000, 1)
        roundings = (ticks - (ticks + feature.origin) % step for step in steps)
        ticks = next((each for each in roundings if each >= cut.below), ticks)
    bound, after = feature.value(ticks), feature.value(cut.above)
    if isinstance(bound, datetime) and str(bound)[:10] == str(after)[:10]:
        return str(bound)  # a bare date would seem to include the rest of its day
    return value_text(bound)
