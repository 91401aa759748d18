"""Reads new training data in the terms of the trees that a forest already has."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from fasttree._base import Classes
from fasttree._base.evidence import recoded
from fasttree._core.records import Table, Targets
from fasttree._input.table import column_of, read_table
from fasttree._schema import Schema

_ADVICE = "Fit afresh, or start from a table that has them all."


def table_as_before(X: Any, table: Table, schema: Schema, earlier: Schema, owner: str) -> Table:
    """X in the `earlier` schema. `table` and `schema` are what a fresh fit makes of it."""
    if schema == earlier:
        return table
    again = read_table(X, earlier, owner)
    if issparse(X):
        return table  # the same numbers, and a private copy
    by_name = {feature.name: index for index, feature in enumerate(schema.features)}
    for index, feature in enumerate(earlier.features):
        if not feature.levels:
            continue
        codes = column_of(again, index)
        # An unseen level's code is negative or, if the levels are ordered, that of a gap.
        own = by_name.get(feature.name, index) if feature.name is not None else index
        if ((codes < 0) | (np.isnan(codes) & ~np.isnan(column_of(table, own)))).any():
            name = index if feature.name is None else feature.name
            raise ValueError(
                f"warm_start cannot add levels, but column {name!r} has some that the first fit "
                f"lacked. {_ADVICE}"
            )
    return again


def targets_as_before(
    targets: Targets, classes: Classes, earlier: Classes, n_outputs: int
) -> Targets:
    """Targets whose codes are positions in the `earlier` classes."""
    if len(targets.values) != n_outputs:
        raise ValueError(
            f"warm_start needs the same outputs: y has {len(targets.values)}, but the forest has "
            f"{n_outputs}."
        )
    try:
        return recoded(targets, classes, earlier)
    except ValueError as error:
        raise ValueError(f"warm_start cannot add classes. {error} {_ADVICE}") from None
