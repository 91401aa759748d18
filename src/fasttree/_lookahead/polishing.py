"""Improves a draft one split at a time, with the rest of it held fixed.

Given the subtrees below a split, each row loses less on one side. Finding the cut that sends the
most rows where they would rather go is a problem of two classes, with the difference in loss as
the weight. On targets of 0 and 1, the absolute error from a side's median is the weight of the
rows that are outvoted, so under that criterion the engine's scanner solves it exactly.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import CRITERIA, Rules, Targets
from fasttree._lookahead.candidates import FEW_LEVELS
from fasttree._lookahead.drafting import Drafter
from fasttree._lookahead.drafts import Draft, Room, better, joined
from fasttree._lookahead.objectives import Floats, Rows
from fasttree._tree import Tree, growth
from fasttree._tree.cuts import Cut, cut_at
from fasttree._tree.tree import likeliest

# The absolute error sorts each feature, where Gini's impurity reads bins. So above this many
# cells, Gini's picks the feature, and only the place of the cut is exact.
_SORTED_CELLS = 6_000
_THOROUGHLY_SORTED_CELLS = 1 << 19
# A last split is tried on every pair among so many of the commonest classes.
_PAIRED_CLASSES = 2
_THOROUGHLY_PAIRED_CLASSES = 5
_MOST_ROWS = 1 << 16  # that place a cut. All the rows then judge it
_SORTING_IN_LEVELS = 2  # the work of sorting a feature or two, in levels of a greedy tree


class Polisher:
    """Refits splits. It remembers the last splits that it has solved, as many drafts share them."""

    def __init__(self, drafter: Drafter, *, is_thorough: bool = False) -> None:
        self._drafter = drafter
        self._last_splits: dict[int, Draft] = {}  # by a hash of their rows
        self._n_paired = _THOROUGHLY_PAIRED_CLASSES if is_thorough else _PAIRED_CLASSES
        self._sorted_cells = _THOROUGHLY_SORTED_CELLS if is_thorough else _SORTED_CELLS
        n_levels = drafter.table.n_levels
        if drafter.rules.level_penalty and n_levels is not None and n_levels.max() > FEW_LEVELS:
            self._sorted_cells = 0  # the penalty is too small for what chance saves in errors

    def polished(self, draft: Draft, rows: Rows, room: Room) -> Draft:
        """Refit each split from the top down, split the leaves, and keep the best that fit."""
        return self._drafter.trimmed(self._swept(draft, rows, room.depth), room)

    def refitted(self, draft: Draft, rows: Rows) -> Draft:
        """The draft with the best cut above its two subtrees, or none; itself if no better."""
        if draft.cut is None:
            return draft
        on_left, on_right = (self._row_losses(side, rows) for side in draft.sides)
        saved = on_left - on_right  # by going right
        minding = np.flatnonzero(saved)
        saved, minding = saved.take(minding), rows.take(minding)
        prefer_right, weights = saved > 0, self._weights(minding, np.abs(saved))

        def regret(go_right: NDArray[np.bool_] | bool) -> float:
            return float(weights.compress(prefer_right != go_right).sum())

        regret_now = regret(self._drafter.go_right(draft.cut, minding))
        for side in False, True:
            if regret(side) <= regret_now:  # one subtree serves all the rows as well
                hoisted = self._drafter.measured(draft.sides[side], rows)
                if hoisted.beats(draft):
                    return self.refitted(hoisted, rows)
        # The other rows count towards the size of a leaf too, so that is checked afterwards.
        rules = self._drafter.rules._replace(min_samples_leaf=1, min_weight_fraction_leaf=0.0)
        found = self._best_cut(minding, prefer_right, weights, draft.cut, rules)
        if found is None:
            return draft
        cut, is_reversed = found
        if regret(self._drafter.go_right(cut, minding) ^ is_reversed) >= regret_now:
            return draft
        moved = draft._replace(cut=cut, sides=draft.sides[::-1] if is_reversed else draft.sides)
        return better(draft, self._drafter.measured(moved, rows))

    def last_split(self, draft: Draft, rows: Rows) -> Draft:
        """Improve a draft that has room for one split."""
        if self._drafter.is_unbeatable(draft):
            return draft
        key = hash(rows.tobytes())
        if key not in self._last_splits:
            if self._drafter.objective.is_impurity or draft.top.value.shape[0] > 1:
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
        left, right = map(self._swept, draft.sides, parts, [depth - 1] * 2)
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
        weight = draft.top.loss / (1 - shares[commonest[0]] or 1)
        labels = drafter.objective.targets.values[0].take(rows)
        for first, second in dict.fromkeys(pairs):
            if weight * (1 - shares[first] - shares[second]) > draft.cost:
                continue  # the other classes alone make too many errors
            is_second = labels == second
            in_pair = is_second | (labels == first)
            minding = rows.compress(in_pair)
            if len(minding) == 0:
                continue
            _, _, weights = drafter.objective.targets_of(minding)
            rules = drafter.rules_at(minding)  # limits that the pair meets, all the rows meet
            found = self._best_cut(minding, is_second.compress(in_pair), weights, draft.cut, rules)
            if found is None or found[0] == draft.cut:
                continue
            parts = drafter.divide(found[0], rows)
            if all(map(drafter.fills_a_leaf, parts)):
                left, right = map(drafter.leaf, parts)
                draft = better(draft, joined(draft.top, found[0], left, right, drafter.price))
        return draft

    def _row_losses(self, draft: Draft, rows: Rows) -> Floats:
        """What each row would lose in a subtree."""
        if draft.cut is None:
            return self._drafter.objective.row_losses(draft.top, rows)
        go_right = self._drafter.go_right(draft.cut, rows)
        if draft.n_leaves == 2:  # cheaper than dividing the rows
            on_left, on_right = (self._row_losses(side, rows) for side in draft.sides)
            return np.where(go_right, on_right, on_left)
        losses = np.empty(len(rows))
        for side, places in zip(
            draft.sides, map(np.flatnonzero, (~go_right, go_right)), strict=True
        ):
            losses[places] = self._row_losses(side, rows.take(places))
        return losses

    def _best_cut(
        self,
        rows: Rows,
        prefer_right: NDArray[np.bool_],
        weights: Floats | None,
        current: Cut | None,
        rules: Rules,
    ) -> tuple[Cut, bool] | None:
        """The cut that best parts the preferences, and whether it sends them the wrong way."""
        if len(rows) > _MOST_ROWS:
            some = slice(None, None, len(rows) // _MOST_ROWS + 1)
            rows, prefer_right = rows[some], prefer_right[some]
            weights = None if weights is None else weights[some]
        if prefer_right.all() or not prefer_right.any():
            return None
        drafter = self._drafter
        by_gini = rules._replace(criterion=CRITERIA["gini"], max_depth=1)
        by_votes = by_gini._replace(criterion=CRITERIA["absolute_error"])
        votes = Targets(prefer_right.astype(np.float64)[None], None, weights)
        if len(rows) * drafter.table.n_features <= self._sorted_cells:
            drafter.budget.spend(drafter.budget.work_of_growing(len(rows), 1, 0))
            return _reading(drafter.grow(rows, votes, by_votes))

        labels = Targets(prefer_right.astype(np.int32)[None], (2,), weights)
        rough = _reading(drafter.grow(rows, labels, by_gini))
        if rough is None:
            return None
        features = sorted({rough[0].feature, (current or rough[0]).feature})
        columns = drafter.cells.columns(features, drafter.sample_of(rows).rows)
        exact = _reading(growth.grow(columns, votes, by_votes))
        drafter.budget.spend(drafter.budget.work_of_growing(len(rows), _SORTING_IN_LEVELS, 0))
        if exact is None:
            return rough
        return exact[0]._replace(feature=features[exact[0].feature]), exact[1]

    def _weights(self, rows: Rows, stakes: Floats) -> Floats:
        """The rows' weights times their stakes, none of which vanishes."""
        weights = self._drafter.objective.targets.weights
        if weights is None:
            return stakes.astype(np.float64)
        return (weights.take(rows) * stakes).clip(min=np.finfo(np.float64).tiny)


def _reading(stump: Tree) -> tuple[Cut, bool] | None:
    """A stump's cut, and whether its left is the side that prefers right; None if neither is."""
    if stump.node_count == 1:
        return None
    _, on_left, on_right = stump.value[:, 0, -1].tolist()
    return (
        None if on_left == on_right else (cut_at(stump.nodes, stump.levels, 0), on_left > on_right)
    )
