"""New training data in the terms of a model that is already fitted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import Rules, SparseRows, Table, Targets
from fasttree._tree import Tree, growth
from fasttree._tree.samples import Sample, SharedTable


class Evidence(NamedTuple):
    """The rows that have weight, with their targets, and the rules for the whole table."""

    table: Table
    rows: NDArray[np.int32]
    targets: Targets
    rules: Rules
    n_threads: int

    def at(self, places: NDArray[np.intp]) -> Evidence:
        """Some of the rows."""
        return self._replace(rows=self.rows[places], targets=self.targets.at(places))

    def rules_for(self, part: Evidence) -> Rules:
        """The rules for a subtree on some of the rows."""
        weights, own = self.targets.weights, part.targets.weights
        if weights is None or own is None:
            return self.rules.for_part(len(self.rows) / len(part.rows))
        heaviest = weights.max()
        return self.rules.for_part(float((weights / heaviest).sum() / (own / heaviest).sum()))

    def stops(self, tree: Tree) -> NDArray[np.intp]:
        """The node at which each row stops."""
        return tree.route(self.table, self.n_threads, self.rows)

    def in_node(self, tree: Tree, node: int) -> Evidence:
        """The rows that pass through a node."""
        if not len(places := np.flatnonzero(tree._subtree_mask(node)[self.stops(tree)])):
            raise ValueError(f"No row of X that has weight reaches node {node}.")
        return self.at(places)

    def refresh(self, tree: Tree) -> Tree:
        """The tree with these rows' figures."""
        sample = Sample(SharedTable(self.table), self.rows)
        return growth.replay(tree, sample, self.targets, self.rules, n_threads=self.n_threads)

    def table_for_growth(self) -> Table:
        """The table as a fit reads one: unseen levels are gaps, and sparse rows are private."""
        data, _, _, n_levels = self.table
        if isinstance(data, SparseRows):
            data = SparseRows._make(array.copy() for array in data)
        elif n_levels is not None:
            data = [
                np.where(column < 0, np.nan, column) if count > 0 else column
                for column, count in zip(data, n_levels, strict=True)
            ]
        return self.table._replace(data=data)
