"""Makes drafts on some of the training rows: grown by the engine, or measured from given cuts."""

import copy
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import Rules, Targets
from fasttree._lookahead.budget import Budget
from fasttree._lookahead.drafts import Draft, Room, draft_of, joined, leaf_draft, trimmed
from fasttree._lookahead.objectives import Objective, Rows
from fasttree._tree import Tree, growth
from fasttree._tree.cuts import ColumnReader, Cut
from fasttree._tree.samples import Sample

# The search examines a hundred times as many nodes as greedy growth, and would keep each one in
# which a column of many levels beat the usual penalty by luck. Chosen by held-out scores.
_TIMES_THE_LEVEL_PENALTY = 2.5

_ROUNDED_DOWN = 1 - 1e-11  # a sum of weights that is meant to equal a limit may fall short of it


class Drafter:
    """The training rows, the objective and the rules that every draft of one fit shares."""

    def __init__(
        self, sample: Sample, objective: Objective, rules: Rules, budget: Budget, n_threads: int
    ) -> None:
        self.objective, self.budget, self.n_threads = objective, budget, n_threads
        penalty = rules.level_penalty * _TIMES_THE_LEVEL_PENALTY
        self.rules = rules._replace(
            max_depth=None,
            max_leaf_nodes=None,
            level_penalty=penalty,
            min_weight_fraction_leaf=rules.min_weight_fraction_leaf * _ROUNDED_DOWN,
        )
        self.price = objective.leaf_price
        self.table = sample.shared.table
        self.most_levels = 0 if self.table.n_levels is None else int(self.table.n_levels.max())
        self.cells = ColumnReader(self.table)
        self._sample = sample

    def thinned(self, share: float) -> Self:
        """The same for a share of each node's rows, on which a leaf is smaller and cheaper."""
        thinned = copy.copy(self)
        thinned.price = self.price * share
        leaf_size = math.ceil(self.rules.min_samples_leaf * share)
        thinned.rules = self.rules.for_part(share)._replace(min_samples_leaf=leaf_size)
        return thinned

    def sample_of(self, rows: Rows) -> Sample:
        """The rows as the engine takes them."""
        return Sample(self._sample.shared, self._sample.rows.take(rows))

    def go_right(self, cut: Cut, rows: Rows) -> NDArray[np.bool_]:
        """Whether each row takes branch 1."""
        return self.cells.go_right(cut, self._sample.rows.take(rows))

    def divide(self, cut: Cut, rows: Rows) -> tuple[Rows, Rows]:
        """The rows on each branch."""
        go_right = self.go_right(cut, rows)
        return rows.compress(~go_right), rows.compress(go_right)

    def fills_a_leaf(self, rows: Rows) -> bool:
        """Whether the rows may be one side of a split."""
        least_weight = self.rules.min_weight_fraction_leaf * self.objective.total_weight
        return len(rows) >= self.rules.min_samples_leaf and (
            not least_weight or self.objective.weight_of(rows) >= least_weight
        )

    def rules_at(self, rows: Rows, **changes: Any) -> Rules:
        """The rules for a node, whose own weight the engine takes fractions of."""
        rules = self.rules
        if rules.min_weight_fraction_leaf:
            rules = rules.for_part(self.objective.total_weight / self.objective.weight_of(rows))
        return rules._replace(**changes)

    def is_unbeatable(self, draft: Draft) -> bool:
        """Whether it costs no more than any split must: the price of two leaves."""
        return draft.cost <= 2 * self.price

    def grow(self, rows: Rows, targets: Targets, rules: Rules) -> Tree:
        """Run the engine, and count its work."""
        tree = growth.grow(self.sample_of(rows), targets, rules, n_threads=self.n_threads)
        n_levels = tree.node_count.bit_length() - 1
        self.budget.spend(self.budget.work_of_growing(len(rows), n_levels, tree.node_count))
        return tree

    def greedy(self, rows: Rows, room: Room) -> Draft:
        """The greedy tree, less the splits that do not pay."""
        if room.depth == 0:
            return self.leaf(rows)
        most_leaves = room.leaves if room.is_rationed else None
        rules = self.rules_at(rows, max_depth=room.depth, max_leaf_nodes=most_leaves)
        tree = self.grow(rows, self.objective.targets_of(rows), rules)
        return draft_of(tree, self.objective.leaves_of(tree), self.price)

    def leaf(self, rows: Rows) -> Draft:
        """The tree without splits."""
        return leaf_draft(self.objective.leaf_of(rows), self.price)

    def measured(self, draft: Draft, rows: Rows) -> Draft:
        """The same cuts on other rows, less those that no longer fill two leaves, or pay."""
        if draft.cut is None:
            return self.leaf(rows)
        parts = self.divide(draft.cut, rows)
        if not all(map(self.fills_a_leaf, parts)):
            return self.measured(draft.sides[len(parts[1]) > len(parts[0])], rows)
        left, right = map(self.measured, draft.sides, parts, strict=True)
        return joined(self.objective.leaf_of(rows), draft.cut, left, right, self.price)

    def trimmed(self, draft: Draft, room: Room) -> Draft:
        """The draft's best pruning that has no more leaves than the room."""
        if draft.n_leaves <= room.leaves:
            return draft
        self.budget.spend(self.budget.work_of_trimming(draft.n_leaves))
        return trimmed(draft, room.leaves, self.price)
