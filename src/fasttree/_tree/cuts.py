"""One binary split apart from any tree, and the branch that it gives each row."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import SparseRows, Table
from fasttree._input.sparse import as_matrix
from fasttree._input.table import column_of


class Cut(NamedTuple):
    """A threshold on an ordered feature, or a subset of a nominal one's levels."""

    feature: int
    threshold: float | None  # None for a subset
    missing_branch: int
    subset: tuple[int, ...] = ()  # the codes that do not follow the missing values


def cut_at(nodes: NDArray[Any], levels: NDArray[Any], node: int) -> Cut:
    """The cut of one of the records in `nodes`, which must be a split's."""
    feature, threshold = nodes["feature"].item(node), nodes["threshold"].item(node)
    # A cut that was found but never applied may name no branch for missing values.
    missing_branch = min(nodes["missing_branch"].item(node), 1)
    if not math.isnan(threshold):
        return Cut(feature, threshold, missing_branch)
    own = levels[slice(*levels["node"].searchsorted([node, node + 1]))]
    subset = own["code"][own["branch"] != missing_branch]
    return Cut(feature, None, missing_branch, tuple(subset.tolist()))


class ColumnReader:
    """Reads a table a few rows of one column at a time."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def values(self, feature: int, rows: NDArray[np.integer[Any]]) -> NDArray[Any]:
        """Return one feature's numbers in these rows."""
        if not isinstance(self.table.data, SparseRows):
            ids = rows.astype(np.intp, copy=False)  # these index much faster
            return np.asarray(column_of(self.table, feature)[ids])
        start, end = self._by_column.indptr[feature : feature + 2]
        if start == end:
            return np.zeros(len(rows))
        stored = self._by_column.indices[start:end]
        places = stored.searchsorted(rows).clip(max=len(stored) - 1)
        found = self._by_column.data[start:end][places]
        return np.asarray(np.where(stored[places] == rows, found, 0.0))

    def columns(self, features: list[int], rows: NDArray[np.integer[Any]]) -> Table:
        """Return a table of some features in these rows."""
        n_levels = None if self.table.n_levels is None else self.table.n_levels[features]
        data = [self.values(feature, rows) for feature in features]
        return Table(data, len(rows), len(features), n_levels)

    def go_right(self, cut: Cut, rows: NDArray[np.integer[Any]]) -> NDArray[np.bool_]:
        """Return whether each of these rows takes branch 1."""
        values = self.values(cut.feature, rows)
        if cut.threshold is None:
            in_subset = np.isin(values, cut.subset)
            return ~in_subset if cut.missing_branch else in_subset
        values = values.astype(np.float64, copy=False)  # or the threshold would be rounded
        return ~(values <= cut.threshold) if cut.missing_branch else values > cut.threshold

    @cached_property
    def _by_column(self) -> Any:
        assert isinstance(self.table.data, SparseRows)
        return as_matrix(self.table.data, self.table.n_features).tocsc()
