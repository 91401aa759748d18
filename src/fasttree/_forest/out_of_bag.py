"""Predicts each training row by the members that did not draw it, which *vote* on that row."""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fasttree._base import BaseTree
from fasttree._core.records import LEAF, Table, Targets
from fasttree._forest.bootstrap import drawn_rows
from fasttree._forest.sampling import sampling_of
from fasttree._tree.ensemble import Ensemble, safe_scale

# A mean of fewer votes is so much noisier than the forest that its score is far too low. On adult,
# a class with 12 votes a row costs the AUC 0.012, one with 5 costs 0.04, and one with 2 costs 0.15.
_ENOUGH_VOTES = 10
_ENOUGH_SHARE_OF_USUAL = 1 / 2  # since a small forest has few votes under any weights
_TOLERATED_WEIGHT_WITHOUT_VOTES = 1 / 10


def out_of_bag_value(
    members: Sequence[BaseTree], table: Table, targets: Targets, n_threads: int
) -> NDArray[np.float64]:
    """The mean of each row's votes, in the shape (rows, outputs, classes); NaN if it has none.

    All are NaN if the rows that have votes cannot stand for the table.
    """
    trees = [member.tree_ for member in members]
    sums, n_votes = np.zeros((table.n_rows, *trees[0].value.shape[1:])), np.zeros(table.n_rows)
    if _starves_heavy_rows(members, targets):
        _warn_of_heavy_rows(members[-1], targets)
        return sums * np.nan
    scale = safe_scale(trees)
    for member, tree in zip(members, trees, strict=True):
        is_out = sampling_of(member).counts(member.random_state) == 0
        if len(rows := np.flatnonzero(is_out)):
            sums[rows] += Ensemble([tree], scale).sums(table, n_threads, rows.astype(np.int32))
            n_votes += is_out
    if not n_votes.all():
        # scikit-learn's tests match the first words.
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {np.sum(n_votes == 0):,} of the "
            "rows, whose out-of-bag values are NaN and are not scored. Grow more trees.",
            UserWarning,
            stacklevel=4,
        )
    sums /= scale * np.where(n_votes > 0, n_votes, np.nan)[:, None, None]
    return sums


def check_training_rows(members: Sequence[BaseTree], table: Table, n_threads: int) -> None:
    """Refuse rows other than those that the members grew on, or the same in another order.

    A tree knows how many rows it has in each leaf, and other rows would not fill its leaves alike.
    """
    for member in members:
        tree, sampling = member.tree_, sampling_of(member)
        is_same = sampling.n_rows == table.n_rows
        if is_same and sampling.n_draws is not None:
            rows, _ = drawn_rows(sampling.counts(member.random_state))
            arrivals = np.bincount(tree.route(table, n_threads, rows), minlength=tree.node_count)
            nodes = tree._records
            is_same = np.array_equal(arrivals, nodes["n_rows"] * (nodes["feature"] == LEAF))
        if not is_same:
            raise ValueError(
                "oob_score needs a warm start on the same rows in the same order, but the earlier "
                "trees grew on other rows. Set oob_score=False, or fit afresh."
            )


def _starves_heavy_rows(members: Sequence[BaseTree], targets: Targets) -> bool:
    """Whether rows that matter, in the table or in any one class, can expect too few votes.

    A heavy row is drawn by nearly every tree. The noise in a mean of votes goes as the inverse of
    their number, so the rows are judged by the harmonic mean of that, under their weights.
    """
    samplings = Counter(map(sampling_of, members))
    if (weights := sampling_of(members[-1]).chances) is None:
        return False
    votes = sum(n * each.chances_of_being_out() for each, n in samplings.items())
    usual = sum(n * each.unweighted().chances_of_being_out() for each, n in samplings.items())
    if not (enough := min(_ENOUGH_VOTES, _ENOUGH_SHARE_OF_USUAL * np.max(usual))):
        return False
    shortfalls = 1 / np.maximum(votes / enough, _TOLERATED_WEIGHT_WITHOUT_VOTES)
    groups = targets.values if targets.n_classes else [np.zeros(targets.n_rows, np.intp)]
    return any(
        (np.bincount(group, weights * shortfalls) > np.bincount(group, weights)).any()
        for group in groups
    )


def _warn_of_heavy_rows(member: BaseTree, targets: Targets) -> None:
    chances = sampling_of(member).chances
    assert chances is not None
    cure = f"set max_samples={max(int(1 / chances.max()), 1)} or less, which leaves them out too"
    if targets.n_classes is not None:
        cure = f"use class_weight='balanced_subsample' to balance classes, or {cure}"
    warnings.warn(
        "There is no out-of-bag figure, and all are NaN. Rows are drawn in proportion to their "
        f"{'class_weight times ' if targets.n_classes else ''}sample_weight, so nearly every tree "
        "drew the heavy ones, and the others cannot stand for the table. Cross-validate, "
        f"or {cure}.",
        UserWarning,
        stacklevel=5,
    )
