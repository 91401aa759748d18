"""Columns as levels: any cells as coded values, and those as a feature's codes."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._core.values import plain_values
from fasttree._input.cells import (
    CODED,
    TEMPORAL,
    Cells,
    coded_cells,
    hashed_cells,
    recode,
    used_positions,
)
from fasttree._input.times import time_feature
from fasttree._kernels.table.distinct import encode_items
from fasttree._schema import Feature

# Even if half of all rows had a new level or a gap, a batch of this many would have nothing else
# only once in a million times.
SIZEABLE_BATCH = 20


def as_coded(cells: Cells, label: str) -> Cells:
    """Any cells as coded values."""
    coded = as_coded_within(cells, label, len(cells.data))
    assert coded is not None
    return coded


def as_coded_within(cells: Cells, label: str, limit: int) -> Cells | None:
    """As `as_coded`, but may give up with None once more than `limit` are distinct."""
    if cells.content in CODED:
        return cells
    if cells.data.dtype.kind == "O":
        coded = hashed_cells(cells.data.tolist(), label)
    else:
        # Allow a few more: zero and NaN have several bit patterns, and gaps hold a filler.
        encoded = encode_items(cells.data, limit + 8)
        if encoded is None:
            return None
        codes, firsts = encoded
        distinct = cells.data[firsts]
        values = distinct.tolist()
        if cells.content in TEMPORAL:
            feature = time_feature(cells._replace(data=distinct), None)
            values = list(map(feature.value, feature.count_units(distinct).tolist()))
        coded = coded_cells("category", codes, values)
    if cells.gaps is not None:
        coded.data[cells.gaps] = -1
    return coded


def level_numbers(cells: Cells, feature: Feature, label: str) -> NDArray[Any]:
    """A column's codes among a feature's levels."""
    coded = as_coded(cells, label)
    values = plain_values(coded.values)
    codes: list[Any] = list(map(feature.index.codes.get, values))
    if None in codes:
        _find_others(codes, coded._replace(values=values), feature, label)
        codes = [feature.unseen if code is None else code for code in codes]
    return recode(coded.data, codes, np.nan, np.float32)


def _find_others(codes: list[int | None], cells: Cells, feature: Feature, label: str) -> None:
    """Fills in the codes of values that are levels in another type. The rest are slips or new."""
    used, _ = used_positions(cells)
    others = [position for position in used if codes[position] is None]
    for position in others:
        value = cells.values[position]
        codes[position] = feature.index.find(value)
        if codes[position] is None and (code := feature.index.lookalike(value)) is not None:
            raise ValueError(
                f"{label} holds {value!r:.80}, which differs from the fitted level "
                f"{feature.levels[code]!r:.80} only in case, spaces, Unicode form or number "
                "format. Spell each level one way, at fit and at predict: clean the whole column "
                "before splitting the table, as with pandas' "
                ".str.normalize('NFKC').str.strip().str.lower(), and read codes with dtype=str."
            )
    is_all_unseen = bool(feature.levels) and all(codes[position] is None for position in used)
    if is_all_unseen and np.count_nonzero(cells.data >= 0) >= SIZEABLE_BATCH:
        warnings.warn(
            f"{label} holds none of its fitted levels, so every value counts as unseen. It holds "
            f"{cells.values[used[0]]!r:.80}, and the levels are like {feature.levels[0]!r:.80}.",
            UserWarning,
            stacklevel=2,
        )
