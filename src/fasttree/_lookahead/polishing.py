"""Improves a draft one split at a time, with the rest of it held fixed.

Given the subtrees below a split, each row loses less on one side. It votes for that side, with the
difference as its weight, and the cut that disappoints the least weight is the best there is.
"""

from itertools import combinations

import numpy as np

from fasttree._lookahead.drafting import Drafter
from fasttree._lookahead.drafts import SAME_COST, Draft, Room, better, joined
from fasttree._lookahead.objectives import Floats, Rows
from fasttree._lookahead.votes import Votes, count_votes
from fasttree._tree.tree import likeliest

# Up to so many cells, the votes are counted on every feature.
_SORTED_CELLS = 6_000
_THOROUGHLY_SORTED_CELLS = 1 << 19
# A last split is tried on every pair among so many of the commonest classes.
_PAIRED_CLASSES = 2
_THOROUGHLY_PAIRED_CLASSES = 5


class Polisher:
    """Refits splits. It remembers the last splits that it has solved, as many drafts share them."""

    def __init__(self, drafter: Drafter, *, is_thorough: bool = False) -> None:
        self._drafter = drafter
        self._last_splits: dict[int, Draft] = {}  # by a hash of their rows
        self._n_paired = _THOROUGHLY_PAIRED_CLASSES if is_thorough else _PAIRED_CLASSES
        self._sorted_cells = _THOROUGHLY_SORTED_CELLS if is_thorough else _SORTED_CELLS

    def polished(self, draft: Draft, rows: Rows, room: Room) -> Draft:
        """Refit each split from the top down, split the leaves, and keep the best that fit."""
        return self._drafter.trimmed(self._swept(draft, rows, room.depth), room)

    def refitted(self, draft: Draft, rows: Rows) -> Draft:
        """The draft with the best cut above its two subtrees, or none; itself if no better."""
        if draft.cut is None:
            return draft
        drafter, votes = self._drafter, self._votes(draft, rows)
        regret = votes.regret(drafter.go_right(draft.cut, votes.rows))
        for side in False, True:
            if votes.regret(side) <= regret:  # one subtree serves all the rows as well
                hoisted = drafter.measured(draft.sides[side], rows)
                if hoisted.beats(draft):
                    return self.refitted(hoisted, rows)
        # The other rows count towards the size of a leaf too, so that is checked afterwards.
        rules = drafter.rules._replace(min_samples_leaf=1, min_weight_fraction_leaf=0.0)
        outcome = count_votes(drafter, votes, rules, draft.cut, self._sorted_cells)
        if outcome is None:
            return draft
        cut, is_reversed = outcome
        if votes.regret(drafter.go_right(cut, votes.rows) ^ is_reversed) >= regret:
            return draft
        moved = draft._replace(cut=cut, sides=draft.sides[::-1] if is_reversed else draft.sides)
        return better(draft, drafter.measured(moved, rows))

    def last_split(self, draft: Draft, rows: Rows) -> Draft:
        """Improve a draft that has room for one split."""
        if self._drafter.is_unbeatable(draft):
            return draft
        key = hash(rows.tobytes())
        if key not in self._last_splits:
            if self._drafter.objective.is_impurity or len(draft.top.value) > 1:
                draft = better(draft, self._drafter.greedy(rows, Room(depth=1, leaves=2)))
            if not self._drafter.objective.is_impurity:
                draft = self._with_fewest_errors(draft, rows)
            self._last_splits[key] = draft
        return better(draft, self._last_splits[key])

    def _swept(self, draft: Draft, rows: Rows, depth: int) -> Draft:
        if depth == 0 or draft.top.loss == 0:
            return draft
        if depth == 1 or draft.cut is None:
            return self.last_split(draft, rows)
        draft = self.refitted(draft, rows)
        if draft.cut is None:
            return draft
        parts = self._drafter.divide(draft.cut, rows)
        left, right = map(self._swept, draft.sides, parts, [depth - 1] * 2, strict=True)
        return joined(draft.top, draft.cut, left, right, self._drafter.price)

    def _with_fewest_errors(self, draft: Draft, rows: Rows) -> Draft:
        """Part each pair of common classes, and the pair that the draft's leaves predict."""
        drafter = self._drafter
        if len(draft.top.value) > 1:
            return self.refitted(draft, rows)
        shares = draft.top.value[0]
        commonest = np.argsort(-shares, kind="stable")[: self._n_paired].tolist()
        predicted = {int(likeliest(side.top.value[0])) for side in draft.sides}
        pairs = [*combinations(sorted(predicted), 2), *combinations(sorted(commonest), 2)]
        weight = drafter.objective.weight_of(rows) / drafter.objective.total_weight
        labels = drafter.objective.targets.values[0].take(rows)
        for first, second in dict.fromkeys(pairs):
            if weight * (1 - shares[first] - shares[second]) > draft.cost + SAME_COST * weight:
                continue  # the other classes alone make too many errors
            is_second = labels == second
            in_pair = is_second | (labels == first)
            voters = rows.compress(in_pair)
            if len(voters) == 0:
                continue
            votes = Votes(voters, is_second.compress(in_pair), drafter.objective.weights_of(voters))
            rules = drafter.rules_at(voters)  # limits that the pair meets, all the rows meet
            outcome = count_votes(drafter, votes, rules, draft.cut, self._sorted_cells)
            if outcome is None or outcome.cut == draft.cut:
                continue
            parts = drafter.divide(outcome.cut, rows)
            if all(map(drafter.fills_a_leaf, parts)):
                left, right = map(drafter.leaf, parts)
                draft = better(draft, joined(draft.top, outcome.cut, left, right, drafter.price))
        return draft

    def _votes(self, draft: Draft, rows: Rows) -> Votes:
        on_left, on_right = (self._row_losses(side, rows) for side in draft.sides)
        saved = on_left - on_right  # by going right
        places = np.flatnonzero(saved)
        saved, voters = saved.take(places), rows.take(places)
        stakes = np.abs(saved).astype(np.float64, copy=False)
        if (weights := self._drafter.objective.weights_of(voters)) is not None:
            stakes = (stakes * weights).clip(min=np.finfo(np.float64).tiny)  # none may vanish
        return Votes(voters, saved > 0, stakes)

    def _row_losses(self, draft: Draft, rows: Rows) -> Floats:
        """What each row would lose in a subtree."""
        if draft.cut is None:
            return self._drafter.objective.row_losses(draft.top, rows)
        go_right = self._drafter.go_right(draft.cut, rows)
        if draft.n_leaves == 2:  # cheaper than dividing the rows
            on_left, on_right = (self._row_losses(side, rows) for side in draft.sides)
            return np.where(go_right, on_right, on_left)
        losses = np.empty(len(rows))
        for side, takes_it in zip(draft.sides, (~go_right, go_right), strict=True):
            places = np.flatnonzero(takes_it)
            losses[places] = self._row_losses(side, rows.take(places))
        return losses
