"""How a database spells a value, and how it reads a cell of any type as `predict` would.

A column's type is unknown when the SQL is written: dates may be DATE, TIMESTAMP or text. So each
`as_*` method gives an expression that is valid for every type that could hold the feature.
"""

import math
from abc import ABC, abstractmethod
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from fasttree._describe.literals import NANOSECONDS
from fasttree._schema import Feature, as_numpy_time

_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_NUMBER = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,2})?"
_OFFSET = "(Z|[-+][0-9]{2}(:?[0-9]{2}){0,2})"


class Dialect(ABC):
    """The SQL that the databases share."""

    name: str
    double: str
    space = "' ' || chr(9) || chr(10) || chr(13)"

    def identifier(self, name: str) -> str:
        """A quoted column name."""
        from sqlglot import exp

        return exp.to_identifier(without_nul(name), quoted=True).sql(self.name)

    def operand(self, column: str, reading: str, alias: str) -> str:
        """What the tests call a column's reading: itself if it costs nothing, else its alias."""
        return reading if reading in (column, self.as_text(column)) else self.identifier(alias)

    def with_aliases(self, body: str, readings: dict[str, str]) -> str:
        """An expression in which each reading is computed once a row, under its alias."""
        columns = ",\n  ".join(
            f"{sql} AS {self.identifier(name)}" for name, sql in readings.items()
        )
        # The OFFSET keeps a planner from copying each reading back into every test.
        return f"(SELECT {body} FROM (SELECT\n  {columns}\nLIMIT 1 OFFSET 0) AS cells)"

    def and_then(self, first: str, second: str) -> str:
        """Whether both hold. The second is costly, and is tried only if the first holds."""
        return f"{first} AND {second}"

    # Reading a cell

    def as_text(self, column: str, *, padded: bool = False) -> str:
        """A cell as text. `padded` keeps the spaces that fill a column of fixed width."""
        return f"CAST({column} AS TEXT)"

    def trimmed(self, column: str) -> str:
        """A cell as text without surrounding space."""
        return f"trim({self.as_text(column)}, {self.space})"

    @abstractmethod
    def as_number(self, column: str) -> str:
        """A cell as float64. NULL if it is NaN or blank; see `is_unreadable` for the rest."""

    @abstractmethod
    def try_number(self, column: str) -> str:
        """The number that a cell spells, or else NULL and never an error."""

    @abstractmethod
    def as_time(self, column: str, feature: Feature) -> str:
        """A cell in the form that `time` compares with, unless `is_unreadable`. NULL if blank."""

    def is_unreadable(self, column: str, operand: str, feature: Feature) -> str:
        """Whether a cell is no number or time of the feature's kind. `operand` is its reading."""
        return f"{operand} IS NULL"

    @abstractmethod
    def as_numeric_level(self, column: str, text: str, booleans: tuple[str, str]) -> str:
        """A cell for `level` to match, where some levels are numbers.

        `text` is the cell as text, and `booleans` the levels that false and true stand for.
        """

    def level(self, value: str | float) -> str | None:
        """What a level's cell equals if it holds `value`; None if its text already covers that."""
        return self.value(value) if isinstance(value, str) else None

    def or_gap(self, cell: str, gaps: list[str]) -> str:
        """A level's cell, with NULL for those texts if this database's imports leave them."""
        return cell

    # Writing a value

    def number(self, number: float) -> str:
        """A float64. The exponent keeps it from being read as a decimal type."""
        if math.isinf(number):
            return f"CAST('{'-Infinity' if number < 0 else 'Infinity'}' AS {self.double})"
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

        if temporal := temporal_feature(value):
            return self.time(nanoseconds_of(value), temporal)
        match value:
            case bool():
                return str(value).upper()
            case float():
                return self.number(value)
            case int() | Decimal():
                return str(value)
            case bytes():
                return self.blob(value)
        return exp.Literal.string(without_nul(str(value))).sql(self.name)


class TypedDialect(Dialect):
    """A database whose columns have types, and which has regular expressions."""

    cast: str  # the keyword of its most lenient cast
    fractional_types: str  # a pattern for the names of the types that print as 7.0 or 7.00

    @abstractmethod
    def matches(self, text: str, pattern: str) -> str:
        """Whether the whole of a text matches a pattern."""

    def type_of(self, column: str) -> str:
        """The name of a column's type, in lower case."""
        return f"CAST(pg_typeof({column}) AS TEXT)"

    def as_numeric_level(self, column: str, text: str, booleans: tuple[str, str]) -> str:
        kind, (false, true) = self.type_of(column), map(self.value, booleans)
        plainest = f"regexp_replace(lower({text}), '[.]0*$|([.][0-9]*[1-9])0+$', '\\1')"
        return (
            f"CASE WHEN {self.matches(kind, self.fractional_types)} THEN NULLIF({plainest}, 'nan') "
            f"WHEN {kind} = 'boolean' THEN CASE {text} WHEN 'true' THEN {true} "
            f"WHEN 'false' THEN {false} END ELSE {text} END"
        )

    def parsed(self, text: str, feature: Feature) -> str:
        """ISO text as a time. Nanoseconds round up, as they do in `predict`."""
        if feature.kind == "date":
            return f"{self.cast}({text} AS DATE)"
        microseconds = f"regexp_replace({text}, '([.][0-9]{{6}})[0-9]+', '\\1')"
        is_finer = self.matches(text, ".*[.][0-9]{6}0*[1-9].*")
        step = f"CAST({is_finer} AS INTEGER) * INTERVAL '1 microsecond'"
        return f"{self.cast}({microseconds} AS {_type(feature)}) + {step}"

    def is_iso(self, text: str, feature: Feature) -> str:
        """Whether a text is a time in ISO form, with an offset just if the feature has a zone."""
        if feature.kind == "time":
            return self.matches(text, _CLOCK)
        clock = f"[T ]{_CLOCK}{_OFFSET}" if feature.zone else f"([T ]{_CLOCK})?"
        return self.matches(text, _DAY + clock)


class Postgres(TypedDialect):
    """PostgreSQL, in which only the cast to text is valid for every type."""

    name = "postgres"
    double = "DOUBLE PRECISION"
    cast = "CAST"
    fractional_types = "real|double precision|numeric"

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} ~ '^({pattern})$'"

    def as_text(self, column: str, *, padded: bool = False) -> str:
        if padded:  # a cast would strip a CHAR(n)
            return f"CASE WHEN {column} IS NOT NULL THEN concat({column}) END"
        return super().as_text(column)

    def as_number(self, column: str) -> str:
        text = self.as_text(column)
        return (
            f"NULLIF(CASE {self.type_of(column)} "
            f"WHEN 'boolean' THEN CAST({text} = 'true' AS INTEGER) "
            f"WHEN 'real' THEN CAST({text} AS REAL) "
            f"ELSE CAST(NULLIF({self.trimmed(column)}, '') AS {self.double}) END, 'NaN')"
        )

    def try_number(self, column: str) -> str:
        text = self.trimmed(column)
        return f"CASE WHEN {self.matches(text, _NUMBER)} THEN CAST({text} AS NUMERIC) END"

    def as_time(self, column: str, feature: Feature) -> str:
        if feature.kind == "duration":
            return column
        # JSON has dates in ISO form, whatever the session's DateStyle.
        text = self.trimmed(f"to_jsonb({column}) #>> '{{}}'")
        return f"CASE WHEN {self.is_iso(text, feature)} THEN {self.parsed(text, feature)} END"

    def time(self, nanoseconds: int, feature: Feature) -> str:
        if feature.kind != "duration":
            return super().time(nanoseconds, feature)
        # Before version 15, each field of an interval must fit in 32 bits.
        span = timedelta(microseconds=abs(nanoseconds // 1000))
        sign = "-" if nanoseconds < 0 else ""
        seconds = f"{span.seconds}.{span.microseconds:06}"
        return f"INTERVAL '{sign}{span.days} days {sign}{seconds} seconds'"


class DuckDB(TypedDialect):
    """DuckDB, whose timestamps can hold nanoseconds."""

    name = "duckdb"
    double = "DOUBLE"
    cast = "TRY_CAST"
    fractional_types = "float|double|decimal.*"

    def operand(self, column: str, reading: str, alias: str) -> str:
        # The planner reduces a reading to the branch for the column's type, which is cheaper
        # to repeat than to name. A subquery would also become a join, which reorders the rows.
        return reading

    def and_then(self, first: str, second: str) -> str:
        return f"CASE WHEN {first} THEN {second} END"  # the planner would reorder an AND

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_full_match({text}, '{pattern}')"

    def type_of(self, column: str) -> str:
        return f"lower(typeof({column}))"

    def as_number(self, column: str) -> str:
        return f"NULLIF({self.try_number(column)}, 'NaN')"

    def try_number(self, column: str) -> str:
        return f"TRY_CAST({column} AS DOUBLE)"

    def as_time(self, column: str, feature: Feature) -> str:
        if feature.kind == "duration":
            return column
        cast = f"TRY_CAST({column} AS {_type(feature)})"
        fine = f"TRY_CAST({column} AS TIMESTAMP_NS)"
        if feature.kind == "date":
            return cast
        text = self.trimmed(column)
        if feature.unit == "ns" and not feature.zone:
            # This type spans only the years 1678 to 2262.
            beyond = f"CASE sign(epoch({cast})) WHEN 1 THEN 'infinity' WHEN -1 THEN '-infinity' END"
            other = f"COALESCE(TRY_CAST({text} AS TIMESTAMP_NS), CAST({beyond} AS TIMESTAMP_NS))"
            return f"CASE typeof({column}) WHEN 'TIMESTAMP_NS' THEN {fine} ELSE {other} END"
        whens = f"WHEN 'VARCHAR' THEN {self.parsed(text, feature)}"
        if _type(feature) == "TIMESTAMP":  # nanoseconds round up, and `//` rounds toward zero
            count = f"epoch_ns({fine})"
            rounded = f"make_timestamp({count} // 1000 + CAST({count} % 1000 > 0 AS INTEGER))"
            whens += f" WHEN 'TIMESTAMP_NS' THEN {rounded}"
        return f"CASE typeof({column}) {whens} ELSE {cast} END"

    def is_unreadable(self, column: str, operand: str, feature: Feature) -> str:
        if feature.kind not in ("date", "datetime", "time"):
            return super().is_unreadable(column, operand, feature)
        # A cast takes more than ISO text, and adds or drops a zone.
        types = "DATE|TIMESTAMP(_.S|_S)?"
        if feature.zone or feature.kind == "time":
            types = "TIMESTAMP WITH TIME ZONE" if feature.zone else "TIME"
        is_typed = self.matches(f"typeof({column})", types)
        is_iso = self.is_iso(self.trimmed(column), feature)
        return f"({operand} IS NULL OR NOT ({is_typed} OR {is_iso}))"

    def time(self, nanoseconds: int, feature: Feature) -> str:
        if feature.kind == "datetime" and feature.unit == "ns" and not feature.zone:
            return f"TIMESTAMP_NS '{np.datetime64(nanoseconds, 'ns')}'"
        return super().time(nanoseconds, feature)

    def blob(self, content: bytes) -> str:
        return f"unhex('{content.hex()}')"


def _type(feature: Feature) -> str:
    """The SQL type of a date, a moment or a time of day."""
    if feature.kind == "datetime":
        return "TIMESTAMPTZ" if feature.zone else "TIMESTAMP"
    return feature.kind.upper()


def temporal_feature(value: Any) -> Feature | None:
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


def nanoseconds_of(value: Any) -> int:
    """A moment's count from 1970, a time's from midnight, or a duration's."""
    scalar = as_numpy_time(value)
    return 1000 * int(scalar.astype(f"{scalar.dtype.kind}8[us]").astype(np.int64))


def without_nul(text: str) -> str:
    """A text that SQL can hold."""
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return text
