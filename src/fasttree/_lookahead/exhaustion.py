"""Tries every tree, where a table has so few distinct values that this is quick.

Only the upper levels are enumerated. The engine finds the last split of each path.
"""

import math
from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from fasttree._lookahead.candidates import FEW_LEVELS
from fasttree._lookahead.drafting import Drafter
from fasttree._lookahead.drafts import Draft, Room, better, joined
from fasttree._lookahead.objectives import Rows
from fasttree._lookahead.polishing import Polisher
from fasttree._tree.cuts import Cut

_MOST_UPPER_LEVELS = 3  # beyond it, the ways to share out the leaves multiply too


def best_of_all(drafter: Drafter, rows: Rows, room: Room) -> Draft | None:
    """The best tree in the room, or None if there are too many to try."""
    budget, n_upper = drafter.budget, room.depth - 1
    if not 0 < n_upper <= _MOST_UPPER_LEVELS or len(rows) > budget.sample_size:
        return None
    if drafter.most_levels > FEW_LEVELS:
        return None
    # A last split sits below so many sides of cuts, in any order: C(2 * cuts, n_upper) places.
    n_places = budget.total / budget.work_of_growing(len(rows), n_levels=1, n_nodes=3)
    most_cuts = int((n_places * math.factorial(n_upper)) ** (1 / n_upper) / 2)
    if drafter.table.n_features > most_cuts:
        return None
    cuts = list(islice(_every_cut(drafter, rows), most_cuts + 1))
    if len(cuts) > most_cuts:
        return None
    return _Enumeration(drafter, cuts).best(rows, room)


def _every_cut(drafter: Drafter, rows: Rows) -> Iterator[Cut]:
    table, ids = drafter.table, drafter.sample_of(rows).rows
    for feature in range(table.n_features):
        column = drafter.cells.values(feature, ids)
        values = np.unique(column[~np.isnan(column)]).tolist()
        has_gaps = bool(np.isnan(column).any())
        if table.n_levels is None or table.n_levels[feature] < 0:
            yield from (Cut(feature, value, 1) for value in (values if has_gaps else values[:-1]))
            yield from (Cut(feature, value, 0) for value in values[:-1] if has_gaps)
            continue
        # The gaps, or else the last level, stay out of the subset, so no cut is listed twice.
        codes = [int(value) for value in (values if has_gaps else values[:-1])]
        for size in range(1, len(codes) + 1):
            yield from (Cut(feature, None, 1, subset) for subset in combinations(codes, size))


class _Enumeration:
    def __init__(self, drafter: Drafter, cuts: list[Cut]) -> None:
        self._drafter, self._cuts = drafter, cuts
        self._polisher = Polisher(drafter, is_thorough=True)
        self._solved: dict[tuple[int, Room], Draft] = {}  # by a hash of their rows

    def best(self, rows: Rows, room: Room) -> Draft:
        key = hash(rows.tobytes()), room
        if key not in self._solved:
            self._solved[key] = self._solve(rows, room)
        return self._solved[key]

    def _solve(self, rows: Rows, room: Room) -> Draft:
        drafter = self._drafter
        draft = drafter.leaf(rows)
        if room.depth == 0 or drafter.is_unbeatable(draft):
            return draft
        if room.depth == 1:
            return self._polisher.last_split(draft, rows)
        most = room.below().leaves
        for cut in self._cuts:
            on_left, on_right = parts = drafter.divide(cut, rows)
            if not all(map(drafter.fills_a_leaf, parts)):
                continue
            for n_left in range(room.leaves - most, most + 1):
                left = self.best(on_left, room.below(room.leaves - n_left))
                right = self.best(on_right, room.below(n_left))
                draft = better(draft, joined(draft.top, cut, left, right, drafter.price))
        return draft
