"""Adding trees to those that a forest already has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_random_state

from fasttree._core.parameters import SEED_LIMIT
from fasttree._core.records import Table
from fasttree._input.table import column_of, read_table
from fasttree._schema import Schema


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
                "lacked. Fit afresh, or start from a table that has them all."
            )
    return again


def new_seeds(random_state: Any, kept: Sequence[Any], n_estimators: int) -> list[int]:
    """A seed for each tree that a forest lacks.

    The first seeds are skipped, one for each tree that is kept, so that a warm start equals one
    fit. If `estimators_` was trimmed, later ones may be taken too, and would only grow copies.
    """
    generator = check_random_state(random_state)
    taken = [getattr(member, "random_state", None) for member in kept]
    seeds = generator.randint(SEED_LIMIT, size=n_estimators)[len(kept) :].tolist()
    while repeated := set(seeds).intersection(taken):
        seeds = [seed for seed in seeds if seed not in repeated]
        seeds += generator.randint(SEED_LIMIT, size=n_estimators - len(kept) - len(seeds)).tolist()
    return list(seeds)
