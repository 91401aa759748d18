"""Predicts each training row by the members that did not draw it."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fasttree._base import BaseTree
from fasttree._core.records import Table
from fasttree._forest.sampling import sampling_of
from fasttree._tree.ensemble import Ensemble, safe_scale


def out_of_bag_value(
    members: Sequence[BaseTree], table: Table, n_threads: int
) -> NDArray[np.float64]:
    """Those members' mean value, in the shape (rows, outputs, classes); 0 if there are none."""
    trees = [member.tree_ for member in members]
    scale = safe_scale(trees)
    sums, n_votes = np.zeros((table.n_rows, *trees[0].value.shape[1:])), np.zeros(table.n_rows)
    for member, tree in zip(members, trees, strict=True):
        is_out = sampling_of(member).counts(member.random_state) == 0
        if len(rows := np.flatnonzero(is_out)):
            sums[rows] += Ensemble([tree], scale).sums(table, n_threads, rows.astype(np.int32))
            n_votes += is_out
    if not n_votes.all():
        # scikit-learn's tests match the first words.
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {np.sum(n_votes == 0):,} of the "
            "rows, whose out-of-bag values are left at 0. Grow more trees.",
            UserWarning,
            stacklevel=4,
        )
    sums /= scale * np.maximum(n_votes, 1)[:, None, None]
    return sums
