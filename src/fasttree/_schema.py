"""What a fitted model remembers of its columns: names, kinds, levels and units."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import cached_property
from types import NoneType
from typing import Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from fasttree._core.levels import LevelIndex
from fasttree._core.records import MAX_LEVELS
from fasttree._core.values import plain, value_from_data, value_to_data

Kind = Literal["number", "boolean", "nominal", "ordered", "datetime", "date", "time", "duration"]
Unit = Literal["D", "us", "ns"]

UNSEEN = -1  # the code of a nominal level that the training data lacked

_UNITS = {"date": ("D",), "datetime": ("us", "ns"), "time": ("us",), "duration": ("us", "ns")}


def time_zone(name: str) -> tzinfo:
    """The zone of an IANA name or an offset such as "+01:00"; UTC where the name is unknown."""
    try:
        if offset := re.fullmatch(r"(?:UTC)?([+-]\d\d:\d\d)", name):
            return datetime.strptime(offset[1], "%z").tzinfo or UTC
        return ZoneInfo(name)
    except KeyError, OSError, ValueError:
        return UTC


def as_numpy_time(value: Any) -> np.datetime64 | np.timedelta64:
    """A date or duration as NumPy's scalar: moments in UTC, a time of day from midnight."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value
    if hasattr(value, "asm8"):  # pandas' subclasses hold nanoseconds
        return as_numpy_time(value.asm8)
    if isinstance(value, time):
        value = datetime.combine(datetime.min, value, tzinfo=None) - datetime.min
    if isinstance(value, timedelta):
        return np.timedelta64(value)
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(value)


@dataclass(frozen=True)
class Feature:
    """One column, and the meaning of the numbers that stand for it in tables and trees.

    Booleans are 0 and 1. Nominal and ordered values are positions in `levels`. The temporal
    kinds count `unit`s, less `origin`, from 1970 (in UTC if `zone` is set) or from midnight.
    """

    name: str | None = None
    kind: Kind = "number"
    levels: tuple[Any, ...] = ()  # built-in values, sorted if nominal
    unit: Unit | None = None
    zone: str | None = None
    origin: int = 0  # keeps counts of nanoseconds small enough for float64

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle only the fields, and not the cached index.
        return Feature, (self.name, self.kind, self.levels, self.unit, self.zone, self.origin)

    @cached_property
    def index(self) -> LevelIndex:
        return LevelIndex(self.levels)

    @property
    def is_left_out(self) -> bool:
        """Whether the column is never read: at fit it held identifiers, or no value at all."""
        return self.kind == "nominal" and not self.levels

    @property
    def unseen(self) -> float:
        """The number for a level that is not in `levels`. It has no place in an order."""
        return UNSEEN if self.kind == "nominal" else math.nan

    def value(self, number: float) -> Any:
        """The user's value for a number; None for a missing value or an unseen level.

        A threshold between two values of a discrete kind gives the lower, so that
        `x <= threshold` is `x <= value(threshold)`. Infinities stay as they are. Times that
        Python's types cannot hold come as NumPy's, in UTC.
        """
        if math.isnan(number):
            return None
        if self.kind == "number" or math.isinf(number):
            return float(number)
        whole = math.floor(number)
        if self.kind == "boolean":
            return whole > 0
        if self.unit is None:
            code = min(whole, len(self.levels) - 1)
            return self.levels[code] if code >= 0 else None
        ticks = min(max(whole + self.origin, 1 - 2**63), 2**63 - 1)
        scalar = np.int64(ticks).view(self._dtype)
        value = plain(scalar)
        if isinstance(value, str):
            return scalar
        if self.kind == "time":
            return (datetime.min + timedelta(microseconds=ticks % 86_400_000_000)).time()
        if self.zone is not None:
            value = value.replace(tzinfo=UTC)
            with suppress(OverflowError):  # the local time may lie beyond year 1 or 9999
                return value.astimezone(time_zone(self.zone))
        return value

    def count_units(self, times: NDArray[Any]) -> NDArray[np.float64]:
        """The numbers for a datetime64 or timedelta64 array of any unit."""
        if self.unit == "ns":
            return self._count_nanoseconds(times)
        converted = times.astype(self._dtype, copy=False)
        numbers = converted.view(np.int64).astype(np.float64)
        if self.unit == "us" and not np.can_cast(times.dtype, self._dtype):
            numbers += converted < times  # round up, so that a time just past a cut stays past it
        numbers[np.isnat(times)] = np.nan
        return numbers

    def _count_nanoseconds(self, times: NDArray[Any]) -> NDArray[np.float64]:
        """Exact where int64 holds the count and its distance from the origin.

        Other times are far from any threshold, so their microseconds serve.
        """
        is_time = ~np.isnat(times)
        rough = times.astype(f"{times.dtype.kind}8[us]").view(np.int64) * 1e3
        numbers = np.where(is_time, rough - self.origin, np.nan)
        fits = np.can_cast(self._dtype, times.dtype) | (np.abs(rough) < 2.0**63)
        near = fits & (np.abs(numbers) < 2.0**62)
        numbers[near] = times[near].astype(self._dtype, copy=False).view(np.int64) - self.origin
        return numbers

    @property
    def _dtype(self) -> str:
        return f"{'M' if self.kind in ('date', 'datetime') else 'm'}8[{self.unit}]"

    def to_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"name": self.name, "kind": self.kind}
        if self.kind in ("nominal", "ordered"):
            data["levels"] = [value_to_data(level) for level in self.levels]
        if self.unit is not None:
            data.update(unit=self.unit, zone=self.zone, origin=self.origin)
        return data

    @classmethod
    def from_data(cls, data: Any) -> Self:
        if not isinstance(data, dict) or data.get("kind") not in get_args(Kind):
            raise ValueError(f"A feature needs one of the kinds {get_args(Kind)}.")
        kind, fields = data["kind"], dict(data)
        expected: dict[str, Any] = {"name": str | None, "kind": str}
        if kind in ("nominal", "ordered"):
            expected.update(levels=list)
        elif kind in _UNITS:
            zone = (str | None) if kind == "datetime" else NoneType
            expected.update(unit=str, zone=zone, origin=int)
        if fields.keys() != expected.keys():
            raise ValueError(f"A {kind} feature has the fields {list(expected)}.")
        for key, allowed in expected.items():
            if not isinstance(fields[key], allowed):
                raise ValueError(f"A {kind} feature has an invalid {key}: {fields[key]!r:.80}.")
        levels = tuple(value_from_data(level) for level in fields.pop("levels", ()))
        feature = cls(**fields, levels=levels)
        if len(set(levels)) != len(levels) or len(levels) > MAX_LEVELS:
            raise ValueError(f"A feature's levels must be distinct, and at most {MAX_LEVELS:,}.")
        if kind in _UNITS and feature.unit not in _UNITS[kind]:
            raise ValueError(f"A {kind} feature cannot have the unit {feature.unit!r:.80}.")
        if abs(feature.origin) >= (2**63 if feature.unit == "ns" else 1):
            raise ValueError(f"A {kind} feature has an invalid origin.")
        return feature


@dataclass(frozen=True)
class Schema:
    """The features of a table, in order. Either all have names, which differ, or none has."""

    features: tuple[Feature, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.features,)

    @classmethod
    def unnamed(cls, n_features: int, kind: Literal["number", "boolean"] = "number") -> Self:
        schema = cls((Feature(kind=kind),) * n_features)
        # Sparse tables have millions of features; this spares the cached properties a pass.
        vars(schema).update(is_numeric=True, n_levels=None)
        return schema

    @cached_property
    def n_features(self) -> int:
        return len(self.features)

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        if self.features[0].name is None:
            return None
        return tuple(str(feature.name) for feature in self.features)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every value is its own number, so that a float array needs no conversion."""
        return all(feature.kind in ("number", "boolean") for feature in self.features)

    @cached_property
    def coded_features(self) -> tuple[tuple[int, Feature], ...]:
        """The features whose values are not their own numbers, each after its position."""
        features = () if self.is_numeric else enumerate(self.features)
        return tuple(each for each in features if each[1].kind not in ("number", "boolean"))

    @cached_property
    def n_levels(self) -> NDArray[np.int32] | None:
        """As `Table.n_levels`; None if no feature is nominal."""
        counts = [len(each.levels) if each.kind == "nominal" else -1 for each in self.features]
        return np.array(counts, dtype=np.int32) if max(counts) >= 0 else None

    def to_data(self) -> list[dict[str, Any]]:
        """Strict-JSON data, one object a feature."""
        return [feature.to_data() for feature in self.features]

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """The inverse of `to_data`. Anything that it would not write is a ValueError."""
        if not isinstance(data, list) or not data:
            raise ValueError("The features must be a list of at least one.")
        features = tuple(Feature.from_data(item) for item in data)
        names = {feature.name for feature in features}
        if names != {None} and (None in names or len(names) != len(features)):
            raise ValueError("Either all features have names, which differ, or none has.")
        return cls(features)
