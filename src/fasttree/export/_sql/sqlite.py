"""SQLite's dialect. Any cell may hold any type, and a cast never fails: it gives 0."""

import math
from decimal import Decimal
from typing import Any

import numpy as np

from fasttree._describe.literals import NANOSECONDS
from fasttree._schema import Feature
from fasttree.export._sql.dialects import Dialect, without_nul

# An alias needs a subquery, which a generated column or an index cannot hold. So each test repeats
# its column's reading, which leaves all checks to `is_unreadable`, until the SQL gets too long.
_MOST_LEAVES_INLINE = 256

_LARGEST_INTEGER = 2**63 - 1
_INFINITIES = "'inf', '+inf', '-inf', 'infinity', '+infinity', '-infinity'"


class SQLite(Dialect):
    """SQLite, which keeps times as ISO 8601 text and durations as plain integers."""

    name = "sqlite"
    double = "REAL"
    space = "char(32, 9, 10, 13)"

    def __init__(self, duration_unit: str | None, n_leaves: int) -> None:
        self._duration_unit = duration_unit
        self._is_inline = n_leaves <= _MOST_LEAVES_INLINE

    def identifier(self, name: str) -> str:
        # In double quotes, a column that does not exist would pass for a string.
        return f"`{without_nul(name).replace('`', '``')}`"

    def operand(self, column: str, reading: str, alias: str) -> str:
        return reading if self._is_inline else super().operand(column, reading, alias)

    def trimmed(self, column: str) -> str:
        return f"trim({column}, {self.space})"

    def as_number(self, column: str) -> str:
        return (
            f"CASE WHEN {_is_number(column)} THEN CAST({column} AS REAL) "
            f"WHEN {column} LIKE '%-inf%' THEN -9e999 WHEN {column} LIKE '%inf%' THEN 9e999 END"
        )

    def try_number(self, column: str) -> str:
        return f"CASE WHEN {_is_number(column)} THEN CAST({column} AS NUMERIC) END"

    def as_time(self, column: str, feature: Feature) -> str:
        if feature.kind == "duration":
            return self.try_number(column)
        iso = self._iso(column, feature)
        # SQLite rounds to milliseconds, so it gets only whole seconds.
        seconds, rest = f"substr({iso}, 1, 19)", f"substr({iso}, 20)"
        if feature.kind == "date":
            return f"date({seconds})"
        whole = f"datetime({seconds})"
        if feature.zone:
            # It takes an offset only as Z or +HH:MM. Rewriting one is slow, so that comes second.
            usual = f"datetime({seconds} || ltrim({rest}, '.0123456789'))"
            local = f"substr({iso}, 1, min(19, length({iso}) - length({_zone(iso)})))"
            digits = f"{_zone(iso)} || '00'"
            offset = f"substr({digits}, 1, 3) || ':' || substr({digits}, 4, 2)"
            whole = f"COALESCE({usual}, datetime({local} || {offset}))"
        return f"{whole} || substr(printf('%.9f', CAST('0' || {rest} AS REAL)), -10)"

    def is_unreadable(self, column: str, operand: str, feature: Feature) -> str:
        if feature.kind == "duration":
            return super().is_unreadable(column, operand, feature)
        if feature.kind in ("number", "boolean"):
            words = f"{_INFINITIES}, 'true', 'false'" if feature.kind == "boolean" else _INFINITIES
            return f"NOT {_is_number(column)} AND lower({self.trimmed(column)}) NOT IN ({words})"
        iso = self._iso(column, feature)
        # Left to itself, SQLite takes a number or 'now' for a day, and February 30 as well.
        is_day = f"date(substr({iso}, 1, 10), '+0 days') IS substr({iso}, 1, 10)"
        is_zone_right = f"{_zone(iso)} {'<>' if feature.zone else '='} ''"
        return f"({operand} IS NULL OR NOT ({is_day} AND {is_zone_right}))"

    def _iso(self, column: str, feature: Feature) -> str:
        """A cell as the text of a moment. A time of day is one on the first day of 1970."""
        text = self.trimmed(column)
        return f"'1970-01-01 ' || NULLIF({text}, '')" if feature.kind == "time" else text

    def as_numeric_level(self, column: str, text: str, booleans: tuple[str, str]) -> str:
        return f"+{column}"  # the plus keeps a column's affinity from converting the levels

    def level(self, value: str | float) -> str | None:
        is_too_large = isinstance(value, int) and abs(value) > _LARGEST_INTEGER
        return None if is_too_large else self.value(value)

    def or_gap(self, cell: str, gaps: list[str]) -> str:
        for gap in gaps:
            cell = f"NULLIF({cell}, {self.value(gap)})"
        return cell

    def value(self, value: Any) -> str:
        # TRUE and FALSE would stand for columns of those names, which get_dummies makes.
        return super().value(int(value) if isinstance(value, bool) else value)

    def number(self, number: float) -> str:
        if math.isinf(number):
            return "-9e999" if number < 0 else "9e999"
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


def _is_number(column: str) -> str:
    # Unlike the cast, the comparison converts only text that is a number throughout.
    return f"CAST({column} AS NUMERIC) = {column}"


def _zone(iso: str) -> str:
    """The '+0100' of '2021-01-05T09:30:00.25+0100'."""
    return f"ltrim(substr({iso}, 12), '0123456789:.')"
