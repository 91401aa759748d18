"""The steps from a column's cells to its numbers.

At fit a column is settled, learnt from and converted; at predict it is only converted. Settling
does the work that learning and converting would both need, such as parsing or coding, once.
The kind and the levels depend only on the content, the distinct values and a count of rows,
all of which can be merged over the parts of a table.
"""

import warnings
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.levels import distinct_levels
from fasttree._core.records import MAX_LEVELS
from fasttree._core.values import plain_values, sorted_values
from fasttree._input.cells import CODED, TEMPORAL, Cells, as_numbers, parse_numbers, used_positions
from fasttree._input.levels import as_coded_within, level_numbers
from fasttree._input.text import FEW_LEVELS, read_text
from fasttree._input.times import time_feature, time_numbers
from fasttree._schema import Feature

MOST_NOMINAL_INTEGERS = 10

# With this many distinct values for each row, at least half of the rows are alone in their level,
# where a tree can only learn them by heart.
_IDENTIFIER_SHARE = 0.75

_TRUTH_OF_TEXT = {"false": False, "true": True}

# What `categorical_features` says of a column. None makes every column "numeric".
Role = Literal["from_dtype", "listed", "unlisted", "numeric"]


class Policy(NamedTuple):
    """How an estimator wants one training column read."""

    role: Role
    nominal_integers: bool  # ID3's rule: few integers, booleans and ordered categories are levels
    keep_identifiers: bool


class Extent(NamedTuple):
    """What the size of a column says of whether it is an identifier."""

    n_distinct: int
    n_filled: int


def settle_column(cells: Cells, label: str, policy: Policy) -> Cells:
    """The cells with the content that their feature will have; text and categories are nominal."""
    content, role = cells.content, policy.role
    as_id3 = policy.nominal_integers and role == "from_dtype"
    if role == "listed" or (as_id3 and content in ("ordered", "boolean")):
        coded = as_coded_within(cells, label, MAX_LEVELS)
        if coded is None or (content not in CODED and len(used_positions(coded)[0]) > MAX_LEVELS):
            raise _too_many_levels(label)
        return coded._replace(content="category")
    if as_id3 and content == "integer":
        coded = as_coded_within(cells, label, MOST_NOMINAL_INTEGERS)
        if coded is not None and len(used_positions(coded)[0]) <= MOST_NOMINAL_INTEGERS:
            return coded._replace(content="category")
    if content not in ("text", "category"):
        return cells
    if role == "numeric" or (role == "unlisted" and content == "category" and _are_numbers(cells)):
        advice = "Convert it to numbers, or list it in categorical_features."
        return Cells("float", as_numbers(cells, label, advice))
    if content == "text":
        return read_text(cells, label, expect_numbers=role == "unlisted")
    return cells


def learn_feature(
    cells: Cells, name: str | None, label: str, policy: Policy, extent: Extent | None
) -> Feature:
    """The feature of a settled column. With `extent`, the cells stand for a longer column."""
    if cells.content in TEMPORAL:
        return time_feature(cells, name)
    if cells.content == "ordered":
        return Feature(name, "ordered", tuple(_levels(cells.values, label)))
    if cells.content not in CODED:
        return Feature(name, "boolean" if cells.content == "boolean" else "number")
    values = _used_values(cells)
    always_kept = MAX_LEVELS if policy.keep_identifiers else FEW_LEVELS
    if policy.role != "listed" and len(values) > always_kept:
        extent = extent or Extent(len(values), _count_filled(cells))
        if is_identifier(*extent):
            _warn_of_identifier(label, *extent)
            return Feature(name, "nominal")
    return Feature(name, "nominal", tuple(sorted_values(_levels(values, label))))


def convert_column(cells: Cells, feature: Feature, label: str) -> NDArray[Any]:
    """A column's numbers, as a feature that is not left out defines them."""
    if feature.kind == "boolean" and cells.content in CODED:
        truths = [_TRUTH_OF_TEXT.get(str(value).lower(), value) for value in cells.values]
        cells = cells._replace(values=truths)
    if feature.kind in ("number", "boolean"):
        return as_numbers(cells, label, "It was numeric at fit; mark gaps with None or NaN.")
    if feature.unit is not None:
        return time_numbers(cells, feature, label)
    return level_numbers(cells, feature, label)


def _used_values(cells: Cells) -> list[Any]:
    used, _ = used_positions(cells)
    return cells.values if len(used) == len(cells.values) else [cells.values[each] for each in used]


def _are_numbers(cells: Cells) -> bool:
    return parse_numbers(_used_values(cells)) is not None


def is_identifier(n_distinct: int, n_filled: int) -> bool:
    """Whether a column's values name rows rather than describe them."""
    return n_distinct > FEW_LEVELS and n_distinct >= _IDENTIFIER_SHARE * n_filled


def _count_filled(cells: Cells) -> int:
    """The rows with a value. Some readers of CSV give empty text for a gap."""
    is_filled = cells.data >= 0
    if "" in cells.values:
        is_filled &= cells.data != cells.values.index("")
    return int(np.count_nonzero(is_filled))


def _levels(values: list[Any], label: str) -> list[Any]:
    levels = distinct_levels(plain_values(values))
    if len(levels) > MAX_LEVELS:
        raise _too_many_levels(label)
    return levels


def _too_many_levels(label: str) -> ValueError:
    return ValueError(
        f"{label} has more than {MAX_LEVELS:,} levels, the most that a categorical feature can "
        "have. Drop it if it is an identifier, or merge its rare levels."
    )


def _warn_of_identifier(label: str, n_values: int, n_rows: int) -> None:
    can_keep = n_values <= MAX_LEVELS
    way_to_keep = ", or list it in categorical_features to keep it" if can_keep else ""
    warnings.warn(
        f"{label} looks like an identifier, with {n_values:,} distinct values in {n_rows:,} rows, "
        f"and is left out of the model. Drop it to silence this warning{way_to_keep}.",
        UserWarning,
        stacklevel=2,
    )
