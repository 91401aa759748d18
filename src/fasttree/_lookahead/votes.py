"""Finds the cut that sends the most weight to the side that it votes for.

On targets of 0 and 1, the absolute error from a side's median is the weight that is outvoted there.
So under that criterion the engine's scanner minimises errors, which no impurity of classes does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import Rules, Targets, criterion_named
from fasttree._lookahead.candidates import FEW_LEVELS
from fasttree._lookahead.drafting import Drafter
from fasttree._lookahead.objectives import Floats, Rows
from fasttree._tree import Tree, growth
from fasttree._tree.cuts import Cut, cut_at

_MOST_VOTERS = 1 << 16  # no more rows place a cut, though the caller judges it on all of them
_SORTING_IN_LEVELS = 2  # the work of sorting a feature or two, in levels of a greedy tree


class Votes(NamedTuple):
    """The rows that mind which branch they take, and how much."""

    rows: Rows
    for_right: NDArray[np.bool_]
    weights: Floats | None

    def regret(self, go_right: NDArray[np.bool_] | bool) -> float:
        """The weight of the rows that these branches disappoint."""
        disappointed = self.for_right != go_right
        if self.weights is None:
            return int(np.count_nonzero(disappointed))
        return float(self.weights.compress(disappointed).sum())


class Outcome(NamedTuple):
    """The cut that best parts the votes."""

    cut: Cut
    is_reversed: bool  # the votes for the right take its branch 0


def count_votes(
    drafter: Drafter, votes: Votes, rules: Rules, current: Cut | None, sorted_cells: int
) -> Outcome | None:
    """Return the best cut under the rules' limits on a leaf, or None if no cut parts the votes.

    The absolute error sorts each feature, where Gini's impurity reads bins. So above
    `sorted_cells`, only two features are sorted: Gini's choice, and that of the `current` cut.
    """
    every = slice(None, None, len(votes.rows) // _MOST_VOTERS + 1)
    rows, for_right = votes.rows[every], votes.for_right[every]
    weights = None if votes.weights is None else votes.weights[every]
    if for_right.all() or not for_right.any():
        return None
    budget, table = drafter.budget, drafter.table
    by_gini = rules._replace(criterion=criterion_named("gini"), max_depth=1)
    by_errors = by_gini._replace(criterion=criterion_named("absolute_error"))
    numbers = Targets(for_right.astype(np.float64)[None], None, weights)
    # Chance saves more errors than `level_penalty` allows for. So where features have many levels,
    # Gini's impurity chooses the feature.
    needs_gini = rules.level_penalty and drafter.most_levels > FEW_LEVELS
    if len(rows) * table.n_features <= sorted_cells and not needs_gini:
        budget.spend(budget.work_of_growing(len(rows), n_levels=1, n_nodes=0))
        return _outcome(drafter.grow(rows, numbers, by_errors))

    labels = Targets(for_right.astype(np.int32)[None], (2,), weights)
    rough = _outcome(drafter.grow(rows, labels, by_gini))
    if rough is None:
        return None
    features = sorted({rough.cut.feature, (current or rough.cut).feature})
    columns = drafter.cells.columns(features, drafter.sample_of(rows).rows)
    exact = _outcome(growth.grow(columns, numbers, by_errors))
    budget.spend(budget.work_of_growing(len(rows), _SORTING_IN_LEVELS, n_nodes=0))
    if exact is None:
        return rough
    return exact._replace(cut=exact.cut._replace(feature=features[exact.cut.feature]))


def _outcome(stump: Tree) -> Outcome | None:
    if stump.node_count == 1:
        return None
    _, on_left, on_right = stump.value[:, 0, -1].tolist()  # how much each side votes for the right
    if on_left == on_right:
        return None
    return Outcome(cut_at(stump.nodes, stump.levels, 0), is_reversed=on_left > on_right)
