"""Dates, times and durations: read from ISO text, and counted in a feature's unit."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._core.levels import ISO_CLOCK, ISO_MOMENT, level_text
from fasttree._core.values import plain_values
from fasttree._input.cells import CODED, NUMERIC, Cells, Content, as_numbers, used_positions
from fasttree._schema import Feature

ISO_TIME = re.compile(ISO_CLOCK, re.ASCII)
NANOSECOND_DIGITS = re.compile(r"\.\d{7}")

_NANOSECOND_YEARS = "1678", "2262"  # int64 can count the nanoseconds between these


def time_feature(cells: Cells, name: str | None) -> Feature:
    """A temporal feature. Its unit depends on the values, not on how the container stores them."""
    kind: Any = cells.content
    feature = Feature(name, kind, unit="D" if kind == "date" else "us", zone=cells.zone)
    times, letter = cells.data, cells.data.dtype.kind
    if kind == "time" or np.can_cast(times.dtype, f"{letter}8[us]"):
        return feature
    nanoseconds = times[~np.isnat(times)].astype(f"{letter}8[ns]", copy=False).view(np.int64)
    if not (nanoseconds % 1000).any():
        return feature
    middle = len(nanoseconds) // 2
    return replace(feature, unit="ns", origin=int(np.partition(nanoseconds, middle)[middle]))


def time_numbers(cells: Cells, feature: Feature, label: str) -> NDArray[Any]:
    """A column's numbers, as a temporal feature counts them."""
    if cells.content in CODED and feature.kind != "duration":
        cells = parse_times(cells, label, of_day=feature.kind == "time")
    kinds = {cells.content, feature.kind}
    if len(kinds) > 1 and kinds != {"date", "datetime"}:
        problem = f"holds {cells.content} values, but held {feature.kind}s at fit"
    elif (cells.zone is None) != (feature.zone is None):
        problem = "has a time zone at only one of fit and predict"
    else:
        return feature.count_units(cells.data)
    if _is_all_missing(cells, label):
        return np.full(len(cells.data), np.nan)
    raise ValueError(f"{label} {problem}. Convert it to the fitted type.")


def _is_all_missing(cells: Cells, label: str) -> bool:
    if cells.content in CODED:
        return not used_positions(cells)[0]
    numbers = as_numbers(cells, label) if cells.content in NUMERIC else cells.data
    return bool(np.isnan(numbers).all())


def parse_times(cells: Cells, label: str, *, of_day: bool) -> Cells:
    """Reads coded ISO 8601 text as moments, or as times of day. Blank text is missing."""
    values = plain_values(cells.values)
    stripped = ((each, level_text(values[each]).strip()) for each in used_positions(cells)[0])
    texts = {position: text for position, text in stripped if text}
    # A time of day counts from midnight, as a moment does on the first day of 1970.
    day = "1970-01-01T" if of_day else ""
    parts = []
    for text in texts.values():
        match = ISO_MOMENT.fullmatch(day + text)
        if match is None or (of_day and match["offset"]):
            example = "09:30:00" if of_day else "2021-01-05 or 2021-01-05T09:30:00"
            raise ValueError(
                f"{label} holds {text!r:.80} where ISO text such as {example} is expected. Parse "
                "the column first, as with pandas.to_datetime, and mark gaps with None."
            )
        parts.append(match.groups())
    local, clocks, offsets = zip(*parts, strict=True) if parts else ((), (), ())
    if any(offsets) and not all(offsets):
        raise ValueError(f"{label} mixes datetimes with and without a time zone.")

    content: Content = "datetime" if any(clocks) else "date"
    try:
        times = np.array(local, "M8[D]" if content == "date" else _finest_dtype(local))
    except ValueError as error:
        raise ValueError(f"{label} holds a date that does not exist. {error}") from error
    if any(offsets):
        minutes = {offset: _offset_minutes(offset) for offset in set(offsets)}
        times -= np.array([minutes[offset] for offset in offsets], "m8[m]")
    table = np.full(len(values) + 1, "NaT", times.dtype)
    table[list(texts)] = times
    if of_day:
        content, table = "time", table - np.datetime64(0, "D")
    return Cells(content, table[cells.data], zone="UTC" if any(offsets) else None)


def _finest_dtype(texts: tuple[str, ...]) -> str:
    first, last = _NANOSECOND_YEARS
    has_nanoseconds = NANOSECOND_DIGITS.search("".join(texts))
    return "M8[ns]" if has_nanoseconds and first < min(texts) and max(texts) < last else "M8[us]"


def _offset_minutes(offset: str) -> int:
    """The minutes in an offset such as "Z", "+01", "+0130" or "+01:30"."""
    digits = offset[1:].replace(":", "").ljust(4, "0")
    return (-1 if offset[0] == "-" else 1) * (60 * int(digits[:2]) + int(digits[2:]))
