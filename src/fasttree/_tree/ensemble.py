"""The sum of many trees' values for each row of a table."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import HUGE, HUGE_UNIT, Table
from fasttree._core.threads import STEPS_PER_SPAN, for_each_span
from fasttree._kernels.fitted.routing import Adder, Voter
from fasttree._tree.tree import Tree

# A block of rows stays in the cache while one tree after another is fetched for it. It is as small
# as a second-level cache unless, to repay each fetch, it must be several times a tree's size.
_BLOCK_CELLS = 1 << 18
_CELLS_PER_NODE = 32
_BLOCK_ROWS = 1 << 7, 1 << 16  # the least and the most


def safe_scale(trees: Sequence[Tree]) -> float:
    """A factor under which the trees' values can be added up."""
    values = (tree.value for tree in trees if tree.class_counts is None)
    return 1 / HUGE_UNIT if any(max(each.max(), -each.min()) > HUGE for each in values) else 1.0


class Ensemble:
    """Trees with the same features, outputs and classes, ready to be asked together.

    A row's values are added in the order of the trees, however the work is divided, so its sum is
    the same to the last bit in any table and on any number of threads.
    """

    def __init__(self, trees: Sequence[Tree], scale: float) -> None:
        self._scale, self._shape = scale, trees[0].value.shape[1:]
        self._voters = tuple(
            Voter(tree._router, tree.value.reshape(tree.node_count, -1)) for tree in trees
        )
        # Adding a value costs no more than a step.
        self._steps = [tree._router.depth + tree.value[0].size for tree in trees]
        mean_nodes = sum(tree.node_count for tree in trees) // len(trees)
        n_rows = max(_BLOCK_CELLS, _CELLS_PER_NODE * mean_nodes) // trees[0].n_features
        self._block_rows = min(max(n_rows, _BLOCK_ROWS[0]), _BLOCK_ROWS[1])
        self._all = Adder(self._voters, scale, self._block_rows)

    def sums(
        self, table: Table, n_threads: int = 1, rows: NDArray[np.int32] | None = None
    ) -> NDArray[np.float64]:
        """Each row's sum, times the scale, in the shape (rows, outputs, classes).

        `rows` lists the only rows to take, and at least one.
        """
        n_rows = table.n_rows if rows is None else len(rows)
        sums = np.zeros((n_rows, *self._shape))
        flat = sums.reshape(n_rows, -1)
        if n_rows == 1:
            self._all.add(table, rows, flat, 0, 1)
            return sums
        for adder, steps in self._batches(STEPS_PER_SPAN // min(n_rows, self._block_rows)):
            add = partial(adder.add, table, rows, flat)
            for_each_span(add, n_rows, sum(steps), n_threads, n_trees=len(steps))
        return sums

    def _batches(self, steps_per_batch: int) -> list[tuple[Adder, list[int]]]:
        """Runs of trees, with their steps, so short that a span of rows can hold a whole block."""
        if sum(self._steps) <= steps_per_batch:
            return [(self._all, self._steps)]
        batch_of = np.cumsum(self._steps) // steps_per_batch
        edges = [0, *(np.flatnonzero(np.diff(batch_of)) + 1), len(batch_of)]
        return [
            (Adder(self._voters[first:end], self._scale, self._block_rows), self._steps[first:end])
            for first, end in pairwise(edges)
        ]
