"""SQLite's dialect. Any cell may hold any type, and a cast never fails: it gives 0."""

import math
from decimal import Decimal
from typing import Any

import numpy as np

from fasttree._describe.literals import NANOSECONDS
from fasttree._schema import Feature
from fasttree.export._dialects import Dialect, without_nul

_LARGEST_INTEGER = 2**63 - 1


class SQLite(Dialect):
    """SQLite, which keeps times as ISO 8601 text and durations as plain integers."""

    name = "sqlite"
    double = "REAL"
    space = "char(32, 9, 10, 13)"

    def __init__(self, duration_unit: str | None) -> None:
        self._duration_unit = duration_unit

    def identifier(self, name: str) -> str:
        # In double quotes, a column that does not exist would pass for a string.
        return f"`{without_nul(name).replace('`', '``')}`"

    def trimmed(self, column: str) -> str:
        return f"trim({column}, {self.space})"

    def as_number(self, column: str) -> str:
        return (
            f"COALESCE(CAST({self.try_number(column)} AS REAL), "
            f"CASE replace(ltrim(lower({self.trimmed(column)}), '+'), 'infinity', 'inf') "
            "WHEN 'inf' THEN 9e999 WHEN '-inf' THEN -9e999 END)"
        )

    def try_number(self, column: str) -> str:
        # Unlike the cast, the comparison converts only text that is a number throughout.
        number = f"CAST({column} AS NUMERIC)"
        return f"CASE WHEN {number} = {column} THEN {number} END"

    def as_time(self, column: str, feature: Feature) -> str:
        if feature.kind == "duration":
            return self.try_number(column)
        text = self.trimmed(column)
        if feature.kind == "time":
            text = f"'1970-01-01 ' || NULLIF({text}, '')"
        # For '2021-01-05T09:30:00.25+0100' the zone is '+0100', and the local time all before it.
        zone = "ltrim(substr(iso, 12), '0123456789:.')"
        local = f"substr(iso, 1, length(iso) - length({zone}))" if feature.zone else "iso"
        # SQLite rounds to milliseconds, so it gets only whole seconds.
        whole, is_zone_right = f"substr({local}, 1, 19)", f"{zone} = ''"
        if feature.zone:  # which SQLite takes only as +HH:MM
            digits = f"replace(replace({zone}, 'Z', '+00'), ':', '') || '00'"
            whole += f" || substr({digits}, 1, 3) || ':' || substr({digits}, 4, 2)"
            is_zone_right = f"{zone} <> ''"
        moment = f"datetime({whole}) || '.' || substr(substr({local}, 21) || '000000000', 1, 9)"
        # Left to itself, SQLite takes a number or 'now' for a day, and February 30 as well.
        is_day = "date(substr(iso, 1, 10), '+0 days') = substr(iso, 1, 10)"
        value = f"date({whole})" if feature.kind == "date" else moment
        return f"(SELECT {value} FROM (SELECT {text} AS iso) WHERE {is_day} AND {is_zone_right})"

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
