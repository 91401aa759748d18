"""A fitted tree: flat arrays under scikit-learn's names, and the routing of rows through them."""

from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from fasttree._core.records import LEAF, Table
from fasttree._core.threads import for_each_span
from fasttree._input.table import read_training
from fasttree._kernels.fitted import topology
from fasttree._kernels.fitted.routing import Router
from fasttree._tree.checks import checked_arrays, checked_value

PICKLE_VERSION = 2  # which has the node records of format version 4

_NEGLIGIBLE = 2.0**-200  # a share that vanishes in any sum, and is still far from underflow


class TreeShapeError(ValueError, AttributeError):
    """An array of scikit-learn's cannot describe this tree, so ``hasattr`` denies it too."""


def frozen(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return a contiguous array that, unlike a flagged view, cannot be made writable again."""
    array = np.ascontiguousarray(array, dtype)
    memory = array.reshape(-1).view(np.uint8).data.toreadonly()
    return np.frombuffer(memory, array.dtype).reshape(array.shape)


def likeliest(value: NDArray[np.float64]) -> NDArray[np.intp]:
    """The predicted class for each row of class shares: the first with the largest share."""
    codes: NDArray[np.intp] = value.argmax(axis=-1)
    return codes


class Tree:
    """The nodes of a fitted tree, as immutable arrays with one entry a node.

    Node 0 is the root, a parent's id is below its children's, and the order of their ids numbers
    its branches. Every array but those given here is derived on first use.

    Parameters
    ----------
    nodes : ndarray of shape (n_nodes,)
        A record of each node's parent, split and statistics.
    value : ndarray of shape (n_nodes, n_outputs, max_n_classes)
        Each node's class shares, or its predicted value.
    levels : ndarray of shape (n_levels,)
        A (node, code, branch) record for each level present at a categorical split.
    n_features : int
        The number of columns seen at fit.
    n_classes : tuple of int or None
        The number of classes of each output; None for regression.
    multiway : bool
        Whether a node may have more than two branches.
    unsmoothed_value : ndarray, optional
        If `value` is smoothed, what it was before.
    trusted : bool, default=False
        Adopt the arrays as they are, instead of checking and copying them. Only for arrays that
        this package has just built.

    Raises
    ------
    ValueError
        If the arrays do not describe a tree.
    """

    nodes: NDArray[Any]
    value: NDArray[np.float64]
    levels: NDArray[Any]
    n_features: int
    class_counts: tuple[int, ...] | None
    multiway: bool
    unsmoothed_value: NDArray[np.float64] | None

    def __init__(
        self,
        nodes: NDArray[Any],
        value: NDArray[np.float64],
        levels: NDArray[Any],
        *,
        n_features: int,
        n_classes: tuple[int, ...] | None,
        multiway: bool,
        unsmoothed_value: NDArray[np.float64] | None = None,
        trusted: bool = False,
    ) -> None:
        if not trusted:
            nodes, value, levels = checked_arrays(
                nodes, value, levels, n_features, n_classes, multiway
            )
            if unsmoothed_value is not None:
                unsmoothed_value = checked_value(unsmoothed_value, value.shape, n_classes)
        self.__dict__.clear()
        self.__dict__.update(
            nodes=frozen(nodes),
            value=frozen(value),
            levels=frozen(levels),
            n_features=int(n_features),
            class_counts=None if n_classes is None else tuple(map(int, n_classes)),
            multiway=bool(multiway),
            unsmoothed_value=None if unsmoothed_value is None else frozen(unsmoothed_value),
        )

    def _with(self, **arrays: NDArray[Any] | None) -> Tree:
        """A tree of the same kind with some other arrays, which are trusted."""
        names = ("nodes", "value", "levels", "unsmoothed_value")
        kept: dict[str, Any] = {name: getattr(self, name) for name in names} | arrays
        return Tree(
            **kept,
            n_features=self.n_features,
            n_classes=self.class_counts,
            multiway=self.multiway,
            trusted=True,
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Tree is immutable: build a new one to change {name!r}.")

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": PICKLE_VERSION,
            "nodes": self._stored_nodes(),
            "value": self.value,
            "levels": self.levels,
            "n_features": self.n_features,
            "n_classes": self.class_counts,
            "multiway": self.multiway,
            "unsmoothed_value": self.unsmoothed_value,
        }

    def _stored_nodes(self) -> Any:
        return self.nodes

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get("version")
        if version not in range(1, PICKLE_VERSION + 1):
            raise ValueError(
                f"This tree was pickled in format {version!r}; "
                f"this release of fasttree reads formats 1 to {PICKLE_VERSION}."
            )
        names = ("nodes", "value", "levels", "n_features", "n_classes", "multiway")
        if absent := [name for name in names if name not in state]:
            raise ValueError(f"Invalid tree: its pickle lacks {absent[0]!r}.")
        arguments = {name: state[name] for name in names}
        Tree.__init__(self, **arguments, unsmoothed_value=state.get("unsmoothed_value"))

    def __repr__(self) -> str:
        return f"<Tree: {self.node_count} nodes, {self.n_leaves} leaves, depth {self.max_depth}>"

    @property
    def _records(self) -> NDArray[Any]:
        """`nodes`, for a use that is soon over."""
        return self.nodes

    # Sizes

    @property
    def node_count(self) -> int:
        """The number of nodes, leaves included."""
        return len(self.value)

    capacity = node_count

    @cached_property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return int(np.count_nonzero(self._records["feature"] == LEAF))

    @cached_property
    def max_depth(self) -> int:
        """The number of splits on the longest path."""
        return int(topology.depths(self._records["parent"].copy()).max())

    @property
    def n_outputs(self) -> int:
        """The number of target columns."""
        return int(self.value.shape[1])

    @property
    def max_n_classes(self) -> int:
        """The largest number of classes of any output; 1 for regression."""
        return int(self.value.shape[2])

    @cached_property
    def n_classes(self) -> NDArray[np.intp]:
        """The number of classes of each output; ones for regression."""
        return frozen(np.array(self.class_counts or (1,) * self.n_outputs), np.intp)

    # Shape, for trees of any kind

    @cached_property
    def parents(self) -> NDArray[np.int32]:
        """Each node's parent; -1 at the root."""
        return frozen(self._records["parent"])

    @cached_property
    def is_leaf(self) -> NDArray[np.bool_]:
        """Whether each node is a leaf."""
        return frozen(self._records["feature"] == LEAF)

    @cached_property
    def depths(self) -> NDArray[np.int32]:
        """Each node's depth; 0 at the root."""
        return frozen(topology.depths(self.parents))

    @cached_property
    def child_starts(self) -> NDArray[np.int32]:
        """Where each node's children begin in `child_ids`, and where the last node's end."""
        return frozen(topology.child_starts(self.parents))

    @cached_property
    def child_ids(self) -> NDArray[np.int32]:
        """Every node but the root, ordered by parent and then by branch."""
        return frozen(topology.child_ids(self.parents, self.child_starts))

    @cached_property
    def level_starts(self) -> NDArray[np.intp]:
        """Where each node's records begin in `levels`, and where the last node's end."""
        counts = np.bincount(self.levels["node"] + 1, minlength=self.node_count + 1)
        return frozen(counts.cumsum(), np.intp)

    def children(self, node: int) -> NDArray[np.int32]:
        """Return a node's children.

        Parameters
        ----------
        node : int
            The id of the node.

        Returns
        -------
        ndarray of shape (n_branches,)
            Their ids in the order of the branches; empty for a leaf.
        """
        return self.child_ids[self.child_starts[node] : self.child_starts[node + 1]]

    def lineage(self, node: int) -> list[int]:
        """Return the nodes from the root down to a node.

        Parameters
        ----------
        node : int
            The id of the last node.

        Returns
        -------
        list of int
            Their ids, starting with 0.
        """
        nodes = [node]
        while nodes[-1]:
            nodes.append(int(self.parents[nodes[-1]]))
        return nodes[::-1]

    def _subtree_mask(self, node: int) -> NDArray[np.bool_]:
        """Whether each node is this one or lies below it."""
        return ~topology.reachable(self.parents, np.arange(self.node_count) != node)

    def generations(self) -> list[NDArray[np.intp]]:
        """Return the nodes of each depth.

        Returns
        -------
        list of ndarray
            Ascending ids for each depth, from the root's.
        """
        ends = np.bincount(self.depths).cumsum()
        return np.split(self.depths.argsort(kind="stable"), ends[:-1])

    # scikit-learn's node arrays

    @cached_property
    def children_left(self) -> NDArray[np.intp]:
        """Each node's first child; -1 at leaves. Binary trees only."""
        return self._children_on(0)

    @cached_property
    def children_right(self) -> NDArray[np.intp]:
        """Each node's second child; -1 at leaves. Binary trees only."""
        return self._children_on(1)

    @cached_property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        """Whether each node sends a missing value to its first child. Binary trees only."""
        self._require_binary()
        return frozen(self._records["missing_branch"] == 0, np.uint8)

    @cached_property
    def feature(self) -> NDArray[np.intp]:
        """The column that each node tests; -2 at leaves."""
        return frozen(self._records["feature"], np.intp)

    @cached_property
    def threshold(self) -> NDArray[np.float64]:
        """Each node's cut; -2 at leaves. Trees without categorical splits only."""
        if len(self.levels):
            raise TreeShapeError(
                "This tree has categorical splits, which no threshold describes. Draw it with "
                "fasttree's plot_tree, export_text or export_graphviz, or read tree_.nodes and "
                "tree_.levels."
            )
        return frozen(self._records["threshold"])

    @cached_property
    def impurity(self) -> NDArray[np.float64]:
        """The impurity of each node's training rows."""
        return frozen(self._records["impurity"])

    @cached_property
    def n_node_samples(self) -> NDArray[np.intp]:
        """The number of training rows of positive weight in each node."""
        return frozen(self._records["n_rows"], np.intp)

    @cached_property
    def weighted_n_node_samples(self) -> NDArray[np.float64]:
        """The weight of each node's training rows."""
        return frozen(self._records["weight"])

    @cached_property
    def split_kind(self) -> NDArray[np.int8]:
        """How each node splits: 0 at a threshold, 1 on levels, and -1 at leaves."""
        return frozen(np.where(self.is_leaf, -1, np.isnan(self._records["threshold"])), np.int8)

    def _children_on(self, branch: int) -> NDArray[np.intp]:
        self._require_binary()
        children = np.full(self.node_count, -1, np.intp)
        children[~self.is_leaf] = self.child_ids[branch::2]
        return frozen(children)

    def _require_binary(self) -> None:
        if self.multiway:
            raise TreeShapeError(
                "A multiway tree has no left and right. Draw it with fasttree's plot_tree, "
                "export_text or export_graphviz, or walk it with tree_.children(node)."
            )

    # Statistics

    @property
    def unsmoothed(self) -> Tree:
        """The tree as it was before smoothing; itself if it has none."""
        if self.unsmoothed_value is None:
            return self
        return self._with(value=self.unsmoothed_value, unsmoothed_value=None)

    @property
    def covers(self) -> NDArray[np.float64]:
        """The weights by which to average branches. A node without rows gets a negligible one."""
        covers: NDArray[np.float64] = self._records["weight"].copy()
        if covers.all():
            return frozen(covers)
        is_empty, n_children = covers == 0, np.diff(self.child_starts)
        for nodes in self.generations():
            empty = nodes[is_empty[nodes]]
            parents = self.parents[empty]
            shares = np.where(is_empty[parents], 1 / n_children[parents], _NEGLIGIBLE)
            covers[empty] = np.maximum(covers[parents] * shares, np.finfo(float).tiny)
        return frozen(covers)

    @cached_property
    def winners(self) -> NDArray[np.intp]:
        """The code of the class that each node predicts for each output."""
        return frozen(likeliest(self.value))

    @cached_property
    def costs(self) -> NDArray[np.float64]:
        """Each node's impurity times its share of the training weight."""
        shares = self._records["weight"] / self._records["weight"][0]
        return frozen(shares * np.where(shares > 0, self._records["impurity"], 0))

    @cached_property
    def decreases(self) -> NDArray[np.float64]:
        """The cost that each split removes, which `min_impurity_decrease` limits; 0 at leaves."""
        root_impurity = self._records["impurity"][0]
        if np.isfinite(root_impurity):
            return frozen(self._records["gain"] * root_impurity)
        # Shares of an overflowed impurity say nothing, but the tamer nodes still have costs.
        remaining = np.bincount(self.parents[1:], self.costs[1:], self.node_count)
        falls = np.where(np.isinf(self.costs), np.inf, 0)
        np.subtract(self.costs, remaining, out=falls, where=np.isfinite(self.costs))
        return frozen(np.where(self.is_leaf, 0, np.maximum(falls, 0)))

    def compute_node_depths(self) -> NDArray[np.int64]:
        """Return the number of nodes on the path to each node.

        Returns
        -------
        ndarray of shape (n_nodes,)
            The depths, counted as in scikit-learn: 1 at the root.
        """
        return self.depths.astype(np.int64) + 1

    def compute_feature_importances(self, normalize: bool = True) -> NDArray[np.float64]:
        """Return the impurity that the splits on each feature remove.

        Parameters
        ----------
        normalize : bool, default=True
            Scale the importances to a total of 1, unless all are zero.

        Returns
        -------
        ndarray of shape (n_features,)
            The importances.
        """
        nodes = self._records
        splits = nodes["feature"] != LEAF
        gains = nodes["gain"] if normalize else self.decreases
        sums = np.bincount(nodes["feature"][splits], gains[splits], self.n_features)
        total = sums.sum() if normalize else 0
        return sums / (total if total > 0 else 1.0)

    def compute_partial_dependence(
        self, X: ArrayLike, target_features: ArrayLike, out: NDArray[np.float64]
    ) -> None:
        """Add the partial dependence of the first predicted value to `out`.

        A split on a target feature routes a grid point as it would a row. Any other split
        averages its branches by their training weight.

        Parameters
        ----------
        X : array-like of shape (n_points, n_target_features)
            The grid, as numbers and level codes.
        target_features : array-like of shape (n_target_features,)
            The feature that each column of the grid holds.
        out : ndarray of shape (n_points,)
            The array to add to.
        """
        grid = np.ascontiguousarray(X, np.float64)
        targets = np.asarray(target_features, np.intp)
        if grid.shape != (len(out), len(targets)):
            raise ValueError(
                f"The grid has shape {grid.shape}; it needs a row for each of the {len(out)} "
                f"results and a column for each of the {len(targets)} target features."
            )
        if ((targets < 0) | (targets >= self.n_features)).any():
            raise ValueError(f"Target features must be in [0, {self.n_features - 1}].")
        grid_columns = np.full(self.n_features, -1, np.int32)
        grid_columns[targets] = np.arange(len(targets))
        values, weights = self.value[:, 0, 0], self.covers
        starts = topology.child_starts(self._records["parent"].copy())

        def average(start: int, end: int) -> None:
            out[start:end] += self._router.average(
                grid[start:end], grid_columns, starts, weights, values
            )

        for_each_span(average, len(out), self.node_count)

    # Routing

    @cached_property
    def _router(self) -> Router:
        child_starts = self.child_starts if self.multiway else None
        return Router(self._records, self.levels, self.n_features, child_starts)

    def route(
        self, table: Table, n_threads: int = 1, rows: NDArray[np.int32] | None = None
    ) -> NDArray[np.intp]:
        """Return the node at which each row of a converted table stops.

        Parameters
        ----------
        table : Table
            The rows.
        n_threads : int, default=1
            The most threads to use. Small tables use one.
        rows : ndarray of int32, optional
            The positions of the only rows to route.

        Returns
        -------
        ndarray of shape (n_rows,)
            Node ids. A row may stop short of a leaf, at a split that never saw its level.
        """
        data, n_rows, n_features, _ = table
        if n_features != self.n_features:
            raise ValueError(
                f"X has {n_features} features, but the tree is expecting {self.n_features}."
            )
        if rows is not None:
            if rows.min() < 0 or rows.max() >= n_rows:
                raise ValueError(f"Rows must be in [0, {n_rows - 1}].")
            n_rows = len(rows)
        router, stops = self._router, np.empty(n_rows, np.intp)
        if n_rows == 1:  # which takes so little that even a call would show
            router.route(data, rows, stops, 0, 1)
        else:
            for_each_span(partial(router.route, data, rows, stops), n_rows, router.depth, n_threads)
        return stops

    def paths(self, table: Table, n_threads: int = 1) -> csr_matrix | csr_array:
        """Return the nodes that each row of a converted table passes through.

        Parameters
        ----------
        table : Table
            The rows.
        n_threads : int, default=1
            The most threads to use. Small tables use one.

        Returns
        -------
        sparse matrix of shape (n_rows, n_nodes)
            Ones on each row's path, in CSR format.
        """
        stops = self.route(table, n_threads)
        starts = np.zeros(len(stops) + 1, np.int64)
        np.cumsum(self.depths[stops] + 1, dtype=np.int64, out=starts[1:])
        visited, ones = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.intp)

        def trace(start: int, end: int) -> None:
            topology.trace_lineages(self.parents, stops[start:end], starts[start:], visited)
            ones[starts[start] : starts[end]] = 1

        for_each_span(trace, len(stops), self._router.depth, n_threads)
        if starts[-1] < 2**31:
            starts = starts.astype(np.int32)  # or SciPy would widen `visited` to match
        container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        return container((ones, visited, starts), shape=(len(stops), self.node_count))

    def apply(self, X: Any) -> NDArray[np.intp]:
        """Return the node at which each row stops.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Numbers, with level codes in categorical columns.

        Returns
        -------
        ndarray of shape (n_rows,)
            Node ids.
        """
        return self.route(_numeric_table(X))

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return the `value` of the node at which each row stops.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Numbers, with level codes in categorical columns.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs, max_n_classes)
            The values, without the middle axis if there is one output.
        """
        values = self.value.take(self.apply(X), axis=0)
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> csr_matrix | csr_array:
        """Return the nodes that each row passes through.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Numbers, with level codes in categorical columns.

        Returns
        -------
        sparse matrix of shape (n_rows, n_nodes)
            Ones on each row's path, in CSR format.
        """
        return self.paths(_numeric_table(X))


def _numeric_table(X: Any) -> Table:
    return read_training(X, None, nominal_integers=False)[0]
