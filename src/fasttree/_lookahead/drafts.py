"""Trees in the making: immutable, nested and priced."""

import math
from typing import NamedTuple

from fasttree._lookahead.objectives import LeafFigures
from fasttree._tree import Tree
from fasttree._tree.cuts import Cut, cut_at

# Costs this close, relatively, are equal up to rounding.
SAME_COST = 1e-10


class Draft(NamedTuple):
    """A subtree, with its figures on the rows that it was made for."""

    cost: float  # the loss of its leaves, and their price
    impurity: float
    n_leaves: int
    top: LeafFigures  # its root, if that were not split
    cut: Cut | None = None
    sides: tuple[Draft, ...] = ()

    def rank(self) -> tuple[float, float]:
        """A key that sorts promising drafts first. Its cost is rounded, so that equal ones tie."""
        return float(f"{self.cost:.9e}"), self.impurity

    def beats(self, other: Draft) -> bool:
        """Whether it costs less or, at the same cost, is smaller or else purer."""
        if abs(self.cost - other.cost) > SAME_COST * other.cost:
            return self.cost < other.cost
        if self.n_leaves != other.n_leaves:
            return self.n_leaves < other.n_leaves
        return self.impurity < other.impurity * (1 - SAME_COST)


def better(draft: Draft, challenger: Draft) -> Draft:
    """The challenger if it beats the draft, and otherwise the draft."""
    return challenger if challenger.beats(draft) else draft


class Room(NamedTuple):
    """The most depth and leaves that a subtree may have. Neither exceeds what the other allows."""

    depth: int
    leaves: int

    @classmethod
    def within(cls, depth: int, leaves: int) -> Room:
        """The room that two limits leave."""
        depth = min(depth, leaves - 1)
        return cls(depth, min(leaves, 1 << depth))

    def below(self, leaves_elsewhere: int = 1) -> Room:
        """The room on one branch of a split, if the other has so many leaves."""
        return Room.within(self.depth - 1, self.leaves - leaves_elsewhere)

    @property
    def is_rationed(self) -> bool:
        """Whether the leaves can run out before the depth does."""
        return self.leaves < (1 << self.depth)


def leaf_draft(leaf: LeafFigures, price: float) -> Draft:
    """A subtree without splits."""
    return Draft(leaf.loss + price, leaf.impurity, 1, leaf)


def draft_of(tree: Tree, leaves: list[LeafFigures], price: float) -> Draft:
    """A tree of the engine's, given each node's figures, less the splits that do not pay."""
    parents = tree.nodes["parent"].tolist()
    below: list[list[Draft]] = [[] for _ in leaves]
    for node in reversed(range(len(leaves))):
        if below[node]:
            right, left = below[node]
            draft = joined(leaves[node], cut_at(tree.nodes, tree.levels, node), left, right, price)
        else:
            draft = leaf_draft(leaves[node], price)
        below[parents[node]].append(draft)  # the root's parent, -1, is a node that is done
    return draft


def cuts_in(draft: Draft) -> list[Cut]:
    """All its cuts, in pre-order."""
    if draft.cut is None:
        return []
    return [draft.cut, *cuts_in(draft.sides[0]), *cuts_in(draft.sides[1])]


def hung(top: LeafFigures, cut: Cut, left: Draft, right: Draft) -> Draft:
    """Two subtrees under a cut, which may not pay yet."""
    cost, impurity = left.cost + right.cost, left.impurity + right.impurity
    return Draft(cost, impurity, left.n_leaves + right.n_leaves, top, cut, (left, right))


def joined(top: LeafFigures, cut: Cut, left: Draft, right: Draft, price: float) -> Draft:
    """Two subtrees under a cut, or one leaf in their place if they cost no less."""
    if left.cost + right.cost >= (top.loss + price) * (1 - SAME_COST):
        return leaf_draft(top, price)
    return hung(top, cut, left, right)


def trimmed(draft: Draft, most_leaves: int, price: float) -> Draft:
    """The cheapest way to prune a draft to at most so many leaves."""
    return _pruned(draft, _frontier(draft, most_leaves, price), most_leaves, price)


class _Frontier(NamedTuple):
    """A subtree's best pruning for each number of leaves, from one."""

    costs: list[float]
    on_left: list[int]  # how many of them are on branch 0
    sides: tuple[_Frontier, ...]


def _frontier(draft: Draft, most_leaves: int, price: float) -> _Frontier:
    size = min(draft.n_leaves, most_leaves)
    costs, on_left = [draft.top.loss + price] + [math.inf] * (size - 1), [0] * size
    if size == 1:
        return _Frontier(costs, on_left, ())
    left, right = (_frontier(side, most_leaves - 1, price) for side in draft.sides)
    for n_left, left_cost in enumerate(left.costs, 1):
        for place, right_cost in enumerate(right.costs[: size - n_left], n_left):
            if left_cost + right_cost < costs[place]:
                costs[place], on_left[place] = left_cost + right_cost, n_left
    return _Frontier(costs, on_left, (left, right))


def _pruned(draft: Draft, frontier: _Frontier, most_leaves: int, price: float) -> Draft:
    costs = frontier.costs[:most_leaves]
    n_leaves = costs.index(min(costs)) + 1
    if n_leaves == 1 or draft.cut is None:
        return leaf_draft(draft.top, price)
    n_left = frontier.on_left[n_leaves - 1]
    left = _pruned(draft.sides[0], frontier.sides[0], n_left, price)
    right = _pruned(draft.sides[1], frontier.sides[1], n_leaves - n_left, price)
    return joined(draft.top, draft.cut, left, right, price)
