"""Decides what kind of feature a column is, and turns its cells into that feature's numbers."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import MAX_LEVELS
from fasttree._core.values import plain_values, sorted_values
from fasttree._input.cells import (
    CODED,
    NUMERIC,
    TEMPORAL,
    Cells,
    as_numbers,
    coded_cells,
    hashed_cells,
    parse_numbers,
    recode,
    used_positions,
)
from fasttree._kernels.distinct import encode_items
from fasttree._schema import Feature

MOST_NOMINAL_INTEGERS = 10

# Text with more distinct values than this is suspect if it looks like numbers or dates.
_FEW_LEVELS = 32
_MOST_LEVELS_INSPECTED = 1000
_CODE = re.compile(r"-?\d+")
_NUMBER = re.compile(
    r"\s*[-+\u2212(<>]?[$€£¥]?\s?-?(\d+([\s,.'\u2019]\d{2,3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?"
    r"(\s?[%$€£¥)-]|\s[A-Za-z]{1,3})?\s*"
)
_DATE = re.compile(r"\s*(\d{1,4}([-/.])\d\d?\2\d{1,4}([T\s].*)?|\d\d?:\d\d(:[\d.]+)?)\s*")

_TO_KEEP_LEVELS = "If they are levels, give it a category dtype or list it in categorical_features."


def learn_column(
    cells: Cells, name: str | None, label: str, *, listed: bool | None, nominal_integers: bool
) -> tuple[Feature, NDArray[Any]]:
    """A training column's feature and numbers.

    `listed` tells whether `categorical_features` lists the column, and is None for "from_dtype".
    """
    content = cells.content
    if listed is None and content == "text":
        numbers = _numbers_typed_as_text(cells, label)
        if numbers is not None:
            return Feature(name), numbers
    if listed or (listed is None and _is_nominal(content, nominal_integers)):
        return _nominal(as_coded(cells, label, MAX_LEVELS), name, label)
    if listed is None and nominal_integers and content == "integer":
        coded = as_coded(cells, label, MOST_NOMINAL_INTEGERS)
        if coded is not None and len(used_positions(coded)[0]) <= MOST_NOMINAL_INTEGERS:
            return _nominal(coded, name, label)
    if content == "ordered":
        levels = tuple(dict.fromkeys(plain_values(cells.values)))
        if len(levels) > MAX_LEVELS:
            raise _too_many_levels(label)
        feature = Feature(name, "ordered", levels)
    elif content in TEMPORAL:
        feature = _temporal(cells, name)
    else:
        advice = "Convert it to numbers, or list it in categorical_features."
        numbers = as_numbers(cells, label, advice)
        return Feature(name, "boolean" if content == "boolean" else "number"), numbers
    return feature, convert_column(cells, feature, label)


def convert_column(cells: Cells, feature: Feature, label: str) -> NDArray[Any]:
    """A column's numbers, as a fitted feature defines them."""
    if feature.kind in ("number", "boolean"):
        return as_numbers(cells, label, "It was numeric at fit; mark gaps with None or NaN.")
    if feature.unit is not None:
        return _time_numbers(cells, feature, label)
    coded = as_coded(cells, label, len(cells.data))
    assert coded is not None
    values = plain_values(coded.values)
    if feature.levels and feature.codes.keys().isdisjoint(values):
        for position in used_positions(coded)[0][:1]:
            _warn_of_other_type(values[position], feature.levels, label)
    return _level_numbers(coded, values, feature)


def as_coded(cells: Cells, label: str, limit: int) -> Cells | None:
    """Any cells as coded values. May give up with None once more than `limit` are distinct."""
    if cells.content in CODED:
        return cells
    if cells.data.dtype.kind == "O":
        coded = hashed_cells(cells.data.tolist(), label)
    else:
        # Floats can spell zero and NaN in several ways, and gaps hold a filler.
        encoded = encode_items(cells.data, limit + 8)
        if encoded is None:
            return None
        distinct = cells.data[encoded[1]]
        values = distinct.tolist()
        if cells.content in TEMPORAL:
            feature = _temporal(cells._replace(data=distinct), None)
            values = list(map(feature.value, feature.count_units(distinct).tolist()))
        coded = coded_cells("category", encoded[0], values)
    if cells.gaps is not None:
        coded.data[cells.gaps] = -1
    return coded


def _is_nominal(content: str, nominal_integers: bool) -> bool:
    return content in ("text", "category") or (
        nominal_integers and content in ("ordered", "boolean")
    )


def _too_many_levels(label: str) -> ValueError:
    return ValueError(
        f"{label} has more than {MAX_LEVELS:,} levels, the most that a categorical feature can "
        "have. Drop it if it is an identifier, or merge its rare levels."
    )


def _nominal(cells: Cells | None, name: str | None, label: str) -> tuple[Feature, NDArray[Any]]:
    if cells is None or len(used := used_positions(cells)[0]) > MAX_LEVELS:
        raise _too_many_levels(label)
    values = plain_values(cells.values)
    levels = sorted_values(dict.fromkeys(map(values.__getitem__, used)))
    feature = Feature(name, "nominal", tuple(levels))
    return feature, _level_numbers(cells, values, feature)


def _level_numbers(cells: Cells, values: list[Any], feature: Feature) -> NDArray[Any]:
    code_of, unseen = feature.codes.get, feature.unseen
    return recode(cells.data, [code_of(value, unseen) for value in values], np.nan, np.float32)


def _warn_of_other_type(value: Any, levels: tuple[Any, ...], label: str) -> None:
    """Levels match by value, so 7 for "7" would pass quietly for an unseen level."""
    if isinstance(value, str) not in {isinstance(level, str) for level in (levels[0], levels[-1])}:
        warnings.warn(
            f"{label} holds values such as {value!r:.80}, but its levels at fit were like "
            f"{levels[0]!r:.80}. They all count as unseen; convert the column to the fitted type.",
            UserWarning,
            stacklevel=2,
        )


def _numbers_typed_as_text(cells: Cells, label: str) -> NDArray[Any] | None:
    """Reads text that plainly spells numbers and refuses text that nearly does; else None."""
    values = cells.values
    is_few = len(values) <= _FEW_LEVELS
    numbers = parse_numbers(values)
    if numbers is not None and np.isfinite(numbers).any():
        if is_few and all(isinstance(value, str) and _CODE.fullmatch(value) for value in values):
            return None
        warnings.warn(
            f"{label} holds numbers typed as text, such as {values[0]!r:.80}, and is read as "
            f"numbers. Convert it to silence this warning. {_TO_KEEP_LEVELS}",
            UserWarning,
            stacklevel=2,
        )
        return as_numbers(cells, label)
    if is_few:
        return None
    sample = [str(value) for value in values[:: 1 + len(values) // _MOST_LEVELS_INSPECTED]]
    if _nearly_all_match(_DATE, sample):
        warnings.warn(
            f"{label} holds dates or times typed as text, such as {sample[0]!r:.80}, and is fitted "
            f"as {len(values):,} unordered levels. Parse it first, as with pandas.to_datetime. "
            f"{_TO_KEEP_LEVELS}",
            UserWarning,
            stacklevel=2,
        )
    elif _nearly_all_match(_NUMBER, sample):
        culprit = next((value for value in values if parse_numbers([value]) is None), values[0])
        raise ValueError(
            f"{label} looks like numbers typed as text, but {culprit!r:.80} is not a number, and "
            f"it would be fitted as {len(values):,} levels. Convert it to numbers, as with "
            "pandas.to_numeric or the decimal, thousands and na_values options of read_csv. "
            f"{_TO_KEEP_LEVELS}"
        )
    return None


def _nearly_all_match(pattern: re.Pattern[str], texts: list[str]) -> bool:
    """Allows for a few marks for gaps, such as "?" and "n/a"."""
    return list(map(pattern.fullmatch, texts)).count(None) <= max(5, len(texts) // 50)


def _temporal(cells: Cells, name: str | None) -> Feature:
    """Counts in a unit that depends on the values alone, not on how the container stores them."""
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


def _is_all_missing(cells: Cells, label: str) -> bool:
    if cells.content in CODED:
        return not used_positions(cells)[0]
    numbers = as_numbers(cells, label) if cells.content in NUMERIC else cells.data
    return bool(np.isnan(numbers).all())


def _time_numbers(cells: Cells, feature: Feature, label: str) -> NDArray[Any]:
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
