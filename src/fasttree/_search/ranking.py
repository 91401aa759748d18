"""Metrics of how well scores rank one class, for a sequence of nested trees at once.

From one tree to the next, a few groups of rows change their score. These functions follow those
moves, and never sort the rows again.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Moves(NamedTuple):
    """Weight that arrives at a score, or leaves it if negative, in order of step."""

    steps: NDArray[np.intp]
    ranks: NDArray[np.intp]  # each score's rank, from 0 for the lowest
    others: Floats  # the weight of rows outside the class
    members: Floats
    n_steps: int


def ordered_pairs(moves: Moves) -> Floats:
    """At each step, the weight of the pairs whose member outscores the other. Ties count half.

    Each move is paired with all earlier ones. Two ranks are compared at the highest bit in which
    they differ, so a pass for each bit, over the moves grouped by the bits above, finds all pairs.
    """
    steps, ranks, others, members, n_steps = moves
    totals = np.zeros(n_steps)
    for bit in reversed(range(int(ranks.max()).bit_length())):
        groups, is_high = ranks >> (bit + 1), (ranks >> bit) & 1
        # Pair the members that have this bit with the other rows that lack it.
        pairs = _pairs(groups, others * (1 - is_high), members * is_high)
        totals += np.bincount(steps, pairs, n_steps)
        order = np.argsort(is_high.astype(np.bool_), kind="stable")
        steps, ranks, others, members = steps[order], ranks[order], others[order], members[order]
    totals += np.bincount(steps, _pairs(ranks, others, members), n_steps) / 2
    return totals.cumsum()


def summed_precisions(moves: Moves) -> Floats:
    """At each step, the sum over members of weight times the precision at their own score."""
    weights = np.zeros((2, moves.ranks.max() + 1))
    others, members = weights[:, ::-1]
    sums = np.empty(moves.n_steps)
    edges = moves.steps.searchsorted(np.arange(moves.n_steps + 1)).tolist()
    for step, (start, stop) in enumerate(pairwise(edges)):
        if start == stop:
            sums[step] = sums[step - 1]
            continue
        np.add.at(weights[0], moves.ranks[start:stop], moves.others[start:stop])
        np.add.at(weights[1], moves.ranks[start:stop], moves.members[start:stop])
        held = np.flatnonzero(members > 0)
        found = members[held].cumsum()
        sums[step] = members[held] @ (found / (found + others.cumsum()[held].clip(min=0)))
    return sums


def _pairs(groups: NDArray[np.intp], others: Floats, members: Floats) -> Floats:
    """What each move adds to the product of its group's two sums. A group's moves are adjacent."""
    is_first = np.diff(groups, prepend=-1) != 0
    # For each move, find the position at which its group begins.
    firsts = np.maximum.accumulate(np.arange(len(groups)) * is_first)

    def earlier(weights: Floats) -> Floats:
        sums: Floats = weights.cumsum() - weights
        return sums - sums[firsts]

    return members * (earlier(others) + others) + others * earlier(members)
