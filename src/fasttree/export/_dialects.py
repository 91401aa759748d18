"""How each database spells a column and a value, so that it compares them as `predict` does."""

import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from fasttree._describe.literals import NANOSECONDS
from fasttree._schema import Feature, as_numpy_time


class Dialect:
    """PostgreSQL's SQL, from which the other dialects depart."""

    name = "postgres"
    double = "DOUBLE PRECISION"

    def identifier(self, name: str) -> str:
        """A quoted column name."""
        from sqlglot import exp

        return exp.to_identifier(name, quoted=True).sql(self.name)

    def operand(self, name: str, feature: Feature) -> str:
        """A column in the form that its thresholds or levels compare with."""
        column, levels = self.identifier(_without_nul(name)), feature.levels
        if feature.unit is not None:
            return self.as_time(column, feature)
        if feature.kind == "boolean":
            return column
        if all(type(each) is float or (type(each) is int and abs(each) < 2**53) for each in levels):
            return self.as_number(column)
        if all(isinstance(each, str) for each in levels):
            return f"CAST({column} AS TEXT)"  # an enum would refuse the levels that it lacks
        temporal = _temporal_feature(levels[0])
        return self.as_time(column, temporal) if temporal else column

    def as_number(self, column: str) -> str:
        """A column as float64, whatever its type, with NULL for NaN."""
        return f"NULLIF(CAST({column} AS {self.double}), 'NaN')"

    def as_time(self, column: str, feature: Feature) -> str:
        """A temporal column in the form that `time` compares with."""
        return column

    def number(self, number: float) -> str:
        """A float64. The exponent keeps it from being read as a decimal type."""
        if math.isinf(number):
            return f"CAST('{'-' * (number < 0)}Infinity' AS {self.double})"
        text = repr(number)
        return text if "e" in text else f"{text}e0"

    def time(self, nanoseconds: int, feature: Feature) -> str:
        """The last value of a temporal column's type at or before a count of nanoseconds."""
        if feature.kind == "duration":
            return f"INTERVAL '{nanoseconds // 1000} microseconds'"
        if feature.kind == "date":
            return f"DATE '{np.datetime64(nanoseconds // NANOSECONDS['D'], 'D')}'"
        moment = str(np.datetime64(nanoseconds // 1000, "us")).removesuffix(".000000")
        if feature.kind == "time":
            return f"TIME '{moment.partition('T')[2]}'"
        return f"TIMESTAMPTZ '{moment}+00:00'" if feature.zone else f"TIMESTAMP '{moment}'"

    def blob(self, content: bytes) -> str:
        """A string of bytes."""
        return f"decode('{content.hex()}', 'hex')"

    def value(self, value: Any) -> str:
        """A level or a class label."""
        from sqlglot import exp

        if temporal := _temporal_feature(value):
            return self.time(_nanoseconds(value), temporal)
        match value:
            case bool():
                return str(value).upper()
            case float():
                return self.number(value)
            case int() | Decimal():
                return str(value)
            case bytes():
                return self.blob(value)
        return exp.Literal.string(_without_nul(str(value))).sql(self.name)


class DuckDB(Dialect):
    """DuckDB, whose timestamps can hold nanoseconds."""

    name = "duckdb"
    double = "DOUBLE"

    def time(self, nanoseconds: int, feature: Feature) -> str:
        if feature.kind == "datetime" and feature.unit == "ns" and not feature.zone:
            return f"TIMESTAMP_NS '{np.datetime64(nanoseconds, 'ns')}'"
        return super().time(nanoseconds, feature)

    def blob(self, content: bytes) -> str:
        return f"unhex('{content.hex()}')"


class SQLite(Dialect):
    """SQLite, which keeps times as ISO 8601 text and durations as plain integers."""

    name = "sqlite"
    double = "REAL"

    def __init__(self, duration_unit: str | None) -> None:
        self._duration_unit = duration_unit

    def identifier(self, name: str) -> str:
        # In double quotes, a column that does not exist would pass for a string.
        return f"`{name.replace('`', '``')}`"

    def as_number(self, column: str) -> str:
        return f"CAST({column} AS REAL)"

    def as_time(self, column: str, feature: Feature) -> str:
        if feature.kind == "date":
            return f"date({column})"
        if feature.kind == "duration":
            return column
        # strftime applies offsets but rounds to milliseconds, so it gets only whole seconds.
        text = f"'1970-01-01 ' || {column}" if feature.kind == "time" else column
        whole = f"substr({text}, 1, 19) || ltrim(substr({text}, 20), '.0123456789')"
        fraction = f"printf('%.9f', CAST('0' || substr({text}, 20) AS REAL))"
        return f"(datetime({whole}) || substr({fraction}, 2))"

    def number(self, number: float) -> str:
        if math.isinf(number):
            return f"{'-' * (number < 0)}9e999"
        # SQLite's reading of decimals is approximate. It errs on tiny numbers, and on a short
        # form that lies nearly halfway between two floats.
        if 0 < abs(number) < 2.0**-256:
            return f"({self.number(number * 2.0**256)} * {self.number(2.0**-256)})"
        if abs(Decimal(repr(number)) - Decimal(number)) > Decimal(math.ulp(number)) / 3:
            return f"{number:.18e}"
        return repr(number)

    def time(self, nanoseconds: int, feature: Feature) -> str:
        if feature.kind == "date":
            return super().time(nanoseconds, feature).removeprefix("DATE ")
        if feature.kind != "duration":
            seconds, fraction = divmod(nanoseconds, 10**9)
            return f"'{str(np.datetime64(seconds, 's')).replace('T', ' ')}.{fraction:09}'"
        if self._duration_unit not in NANOSECONDS:
            raise ValueError(
                "SQLite has no type for durations: say what their integers count, by "
                f"duration_unit= one of {list(NANOSECONDS)}."
            )
        return str(nanoseconds // NANOSECONDS[self._duration_unit])

    def blob(self, content: bytes) -> str:
        return f"X'{content.hex()}'"


def dialect_named(name: str, duration_unit: str | None) -> Dialect:
    """One of the dialects in which the SQL is known to agree with `predict`."""
    if name == "sqlite":
        return SQLite(duration_unit)
    if name == "duckdb":
        return DuckDB()
    if name in ("postgres", "postgresql"):
        return Dialect()
    raise ValueError(f"dialect must be 'sqlite', 'duckdb' or 'postgres'. Got {name!r} instead.")


def _temporal_feature(value: Any) -> Feature | None:
    """The kind of column that holds a value, if that is a date, a time or a duration."""
    match value:
        case datetime():
            return Feature(kind="datetime", zone="UTC" if value.tzinfo else None)
        case np.datetime64():
            return Feature(kind="date" if np.datetime_data(value.dtype)[0] == "D" else "datetime")
        case date():
            return Feature(kind="date")
        case time():
            return Feature(kind="time")
        case timedelta() | np.timedelta64():
            return Feature(kind="duration")
    return None


def _nanoseconds(value: Any) -> int:
    scalar = as_numpy_time(value)
    return 1000 * int(scalar.astype(f"{scalar.dtype.kind}8[us]").astype(np.int64))


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return text
