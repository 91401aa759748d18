"""Chooses a node's cut by the best subtree that can be found below it.

A node's candidates pass through three stages, each dearer and with fewer of them: both sides are
grown greedily; the result is polished; both sides are searched in the same way. The search starts
from a draft and only ever trades it for a better one, so it may stop whenever its work runs out.
"""

from collections.abc import Iterable

import numpy as np

from fasttree._lookahead.budget import Breadth
from fasttree._lookahead.candidates import candidate_cuts
from fasttree._lookahead.drafting import Drafter
from fasttree._lookahead.drafts import Draft, Room, better, cuts_in, hung, joined
from fasttree._lookahead.objectives import LeafFigures, Rows
from fasttree._lookahead.polishing import Polisher
from fasttree._tree.cuts import Cut

# The most of a node's remaining work that a stage may take.
_SHARE_FOR_COMPLETING = 0.3
_SHARE_FOR_COMPLETING_TWO_LEVELS = 0.5  # polishing solves their sides, so no stage follows it
_SHARE_FOR_POLISHING = 0.35
_SHARE_FOR_A_FINALIST = 0.6
_SHARE_FOR_A_MOVED_LEAF = 0.3
_SHARE_FOR_THE_SAMPLE = 0.4

_FEWEST_TRIES = 4  # with work left for fewer completions, candidates are not worth finding
_SECOND_ROUND = 1 / 3  # its breadth, as a share of the first round's
_SAMPLING_SEED = 0


class Search:
    """The search on one drafter's rows. It remembers the nodes that it has solved."""

    def __init__(self, drafter: Drafter) -> None:
        self._drafter, self._budget = drafter, drafter.budget
        self._polisher = Polisher(drafter)
        self._solved: dict[tuple[int, Room], Draft] = {}  # by a hash of their rows

    def improved(
        self, draft: Draft, rows: Rows, room: Room, end: float, *, is_top: bool = False
    ) -> Draft:
        """A subtree at least as good as the draft, found by the deadline `end`."""
        if room.depth == 0 or self._drafter.is_unbeatable(draft):
            return draft
        if room.depth == 1:
            return self._polisher.last_split(draft, rows)
        key = hash(rows.tobytes()), room
        if key not in self._solved:
            if not self._budget.allows(end, _FEWEST_TRIES * self._work_of_a_try(draft, rows, room)):
                return draft
            choose = self._by_sample if len(rows) > self._budget.sample_size else self._by_stages
            self._solved[key] = choose(draft, rows, room, end, is_top)
        return better(draft, self._solved[key])

    def _by_stages(self, draft: Draft, rows: Rows, room: Room, end: float, is_top: bool) -> Draft:
        budget = self._budget
        breadth = budget.at_the_top if is_top else budget.further_down
        tried: set[int] = set()
        cuts = candidate_cuts(self._drafter, rows, breadth)
        pool = self._completions(draft.top, cuts, rows, room, tried, end)
        draft = self._winner(draft, [draft, *pool], rows, room, breadth, end, is_top)
        if is_top and draft.cost > 0:
            # Unlike the candidates so far, the winner's lower cuts were fitted to the objective.
            pool = self._completions(draft.top, cuts_in(draft)[1:], rows, room, tried, end)
            draft = self._winner(draft, pool, rows, room, breadth.times(_SECOND_ROUND), end, is_top)
        return draft

    def _by_sample(self, draft: Draft, rows: Rows, room: Room, end: float, is_top: bool) -> Draft:
        """Search a sample of a large node, and let the result compete on all its rows."""
        drafter = self._drafter
        sample = _spread_sample(rows, self._budget.sample_size)
        thinned = drafter.thinned(len(sample) / len(rows))
        found = Search(thinned).improved(
            better(thinned.measured(draft, sample), thinned.greedy(sample, room)),
            sample,
            room,
            self._budget.deadline(_SHARE_FOR_THE_SAMPLE if room.depth > 2 else 1, end),
            is_top=is_top,
        )
        if found.cut is not None:
            draft = better(draft, drafter.measured(found, rows))
            for regrown in self._completions(draft.top, [found.cut], rows, room, set(), np.inf):
                draft = better(draft, self._paying(regrown))
        return self._with_sides_searched(draft, rows, room, end)

    def _completions(
        self,
        top: LeafFigures,
        cuts: Iterable[Cut],
        rows: Rows,
        room: Room,
        tried: set[int],
        end: float,
    ) -> list[Draft]:
        """The greedy tree below each cut that divides the rows in a way not yet `tried`."""
        drafter, pool = self._drafter, []
        share = _SHARE_FOR_COMPLETING if room.depth > 2 else _SHARE_FOR_COMPLETING_TWO_LEVELS
        end = self._budget.deadline(share, end)
        for cut in cuts:
            if not self._budget.allows(end):
                break
            parts = drafter.divide(cut, rows)
            division = hash(min(parts, key=len).tobytes())
            if division in tried or not all(map(drafter.fills_a_leaf, parts)):
                continue
            tried.add(division)
            left, right = (drafter.greedy(part, room.below()) for part in parts)
            pool.append(drafter.trimmed(hung(top, cut, left, right), room))
        return pool

    def _winner(
        self,
        draft: Draft,
        pool: list[Draft],
        rows: Rows,
        room: Room,
        breadth: Breadth,
        end: float,
        is_top: bool,
    ) -> Draft:
        """Polish the best of the pool, search below the best of those, and challenge the draft."""
        budget, polished = self._budget, []
        polish_by = budget.deadline(_SHARE_FOR_POLISHING, end) if room.depth > 2 else end
        for each in _leaders(pool, breadth.n_polished):
            may_polish = budget.allows(polish_by) and each.cost > 0
            polished.append(self._polisher.polished(each, rows, room) if may_polish else each)
        finalists = _leaders(polished, breadth.n_finalists)
        for each in finalists:
            if draft.cost > 0:
                by = budget.deadline(_SHARE_FOR_A_FINALIST, end) if is_top else end
                draft = better(draft, self._deepened(each, rows, room, by))
        if is_top and room.is_rationed:
            draft = self._rebalanced(draft, rows, room, end)
        return draft

    def _deepened(self, draft: Draft, rows: Rows, room: Room, end: float) -> Draft:
        """Search both sides, and refit the cut to what was found."""
        draft = self._with_sides_searched(draft, rows, room, end)
        refitted = self._polisher.refitted(draft, rows)
        if refitted is draft or not self._budget.allows(end):
            return refitted
        return better(refitted, self._polisher.polished(refitted, rows, room))

    def _with_sides_searched(self, draft: Draft, rows: Rows, room: Room, end: float) -> Draft:
        """Each side may use the leaves that the other does not, and work in step with its cost."""
        if draft.cut is None:
            return draft
        (left, right), (on_left, on_right) = draft.sides, self._drafter.divide(draft.cut, rows)
        by = self._budget.deadline(left.cost / draft.cost if draft.cost else 0, end)
        left = self.improved(left, on_left, room.below(right.n_leaves), by)
        right = self.improved(right, on_right, room.below(left.n_leaves), end)
        return joined(draft.top, draft.cut, left, right, self._drafter.price)

    def _rebalanced(self, draft: Draft, rows: Rows, room: Room, end: float) -> Draft:
        """Move leaves from one side to the other, one at a time, while that helps."""
        for giver in 0, 1:
            while draft.cut is not None and self._budget.allows(end):
                sides, parts = list(draft.sides), self._drafter.divide(draft.cut, rows)
                kept = sides[giver].n_leaves - 1
                if kept == 0 or room.below(kept) == room.below(kept + 1):
                    break
                rooms = [room.below(kept)] * 2
                rooms[giver] = Room.within(room.depth - 1, kept)
                for side in 0, 1:
                    start = self._drafter.trimmed(sides[side], rooms[side])
                    start = better(start, self._drafter.greedy(parts[side], rooms[side]))
                    by = self._budget.deadline(_SHARE_FOR_A_MOVED_LEAF, end)
                    sides[side] = self.improved(start, parts[side], rooms[side], by)
                moved = joined(draft.top, draft.cut, sides[0], sides[1], self._drafter.price)
                if not moved.beats(draft):
                    break
                draft = moved
        return draft

    def _paying(self, draft: Draft) -> Draft:
        """The draft, or a leaf if its top split does not pay."""
        if draft.cut is None:
            return draft
        return joined(draft.top, draft.cut, draft.sides[0], draft.sides[1], self._drafter.price)

    def _work_of_a_try(self, draft: Draft, rows: Rows, room: Room) -> int:
        """About what it takes to complete one candidate."""
        n_leaves = draft.n_leaves
        work = self._budget.work_of_growing(len(rows), n_leaves.bit_length(), 2 * n_leaves)
        return work + (self._budget.work_of_trimming(n_leaves) if room.is_rationed else 0)


def _spread_sample(rows: Rows, size: int) -> Rows:
    """One row at random from each of so many runs, which suits sorted and periodic tables alike."""
    edges = np.arange(size + 1) * len(rows) // size
    return rows[np.random.RandomState(_SAMPLING_SEED).randint(edges[:-1], edges[1:])]


def _leaders(pool: list[Draft], count: int) -> list[Draft]:
    """The best drafts, each with a different cut at its top."""
    leaders: dict[Cut | None, Draft] = {}
    for draft in sorted(pool, key=Draft.rank):
        leaders.setdefault(draft.cut, draft)
    return list(leaders.values())[:count]
