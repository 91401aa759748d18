"""How much the search may do. Work is counted, never timed, so that a fit always repeats.

The unit is a cell of the table on one level of a greedy tree.
"""

import math
from typing import NamedTuple

from fasttree._core.progress import Progress

_WORK_PER_CALL = 16_000  # a call of the engine, with the Python around it
_WORK_PER_NODE = 1_500  # a node that the engine returns
_WORK_PER_PAIRING = 20  # a pairing of two leaf counts, when a tree is pruned to a number of leaves
_UPKEEP_PER_ROW = 4  # in cells
_MOST_FEATURES = 64  # no more are counted, so a wider table gets as many tries and takes longer

# At an effort of 1 and a depth of 3, a fit may do so much work, and so much more for each cell.
# Both grow with the square of the depth: more levels to choose, and each dearer to try.
_WORK_PER_FIT = 18_000_000
_WORK_PER_CELL = 110
_DEEPEST_PAID = 10
_MOST_SAMPLES_PAID = 2  # the nodes below the root of a large table draw samples of their own

# Splits are chosen on a sample of about this many cells, within these bounds on its rows.
_SAMPLED_CELLS = 1 << 19
_FEWEST_SAMPLED_ROWS = 1 << 12
_MOST_SAMPLED_ROWS = 1 << 15

PERCENT = 100


class Breadth(NamedTuple):
    """The most cuts that a node takes to each stage, if the work allows."""

    n_lifted: int  # cuts taken from a deeper greedy tree
    n_features: int  # features whose own best cut is tried
    n_polished: int
    n_finalists: int

    def times(self, factor: float) -> Breadth:
        """Each stage widened or narrowed by a factor."""
        return Breadth(*(max(round(count * factor), 1) for count in self))


# Chosen by training accuracy against optimal trees of depth 3; see docs/lookahead.md.
_AT_THE_TOP = Breadth(n_lifted=24, n_features=128, n_polished=12, n_finalists=4)
_FURTHER_DOWN = Breadth(n_lifted=7, n_features=5, n_polished=7, n_finalists=1)


class Budget:
    """One fit's allowance, and a meter of what it has done. A *deadline* is a meter reading."""

    def __init__(
        self, effort: float, n_rows: int, n_features: int, depth: int, progress: Progress | None
    ) -> None:
        # The top and the nodes below it each widen by the square root, as their work multiplies.
        factor = math.sqrt(effort)
        self.at_the_top, self.further_down = _AT_THE_TOP.times(factor), _FURTHER_DOWN.times(factor)
        rows = max(_SAMPLED_CELLS * max(factor, 1) / n_features, _FEWEST_SAMPLED_ROWS)
        self.sample_size = int(min(rows, _MOST_SAMPLED_ROWS * max(factor, 1)))
        self._cells_per_row = min(n_features, _MOST_FEATURES) + _UPKEEP_PER_ROW
        cells = min(n_rows, _MOST_SAMPLES_PAID * self.sample_size) * self._cells_per_row
        levels = min(max(depth, 3), _DEEPEST_PAID)
        self.total = effort * (_WORK_PER_FIT + _WORK_PER_CELL * cells) * (levels / 3) ** 2
        self.spent = 0.0
        self._progress = progress

    def deadline(self, share: float, end: float) -> float:
        """The reading at which a share of what is left before `end` will have been spent."""
        return self.spent + share * max(end - self.spent, 0)

    def allows(self, end: float, work: float = 0) -> bool:
        """Whether so much more work would end before a deadline."""
        return self.spent + work < end

    def work_of_growing(self, n_rows: int, n_levels: int, n_nodes: int) -> int:
        """The work of a greedy tree.

        A node counts no more rows than a sample, or checks on all rows would use up the allowance.
        """
        cells = min(n_rows, self.sample_size) * self._cells_per_row
        return _WORK_PER_CALL + cells * n_levels + _WORK_PER_NODE * n_nodes

    def work_of_trimming(self, n_leaves: int) -> int:
        """The work of pruning a tree that has so many leaves to fewer."""
        return _WORK_PER_PAIRING * n_leaves**2

    def spend(self, work: float) -> None:
        """Advance the meter, and the progress bar."""
        self.spent += work
        if self._progress is not None:
            self._progress(PERCENT * self.spent / self.total)
