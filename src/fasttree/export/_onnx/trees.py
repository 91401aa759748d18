"""A tree as ONNX's tree operator, whose every test is `x <= threshold` with a side for NaN.

A split on levels becomes a bisection of their codes. Several of its tests may lead to one child,
which onnxruntime allows only of a test's true side.

onnxruntime loads a tree by recursion, and crashes if that fills the stack. So a deep tree is cut
into *bands* of depth, with an operator for each. A row leaves a band with the number of its leaf,
or of the *gate* at which it enters the next band, which reads that number as one more column.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import NO_BRANCH
from fasttree._schema import UNSEEN
from fasttree._tree import Tree
from fasttree.export._onnx.graph import Graph

_BAND_DEPTH = 128  # a stack of 1 MiB holds some 1,000 tests, and a split may need several
_MOST_EXITS = 2**24  # the operator's results are float32, which can number this many
_NOWHERE = -1  # in place of a node, at a leaf whose result is never used

_ENTRY = np.dtype(
    [
        ("feature", "i8"),
        ("threshold", "f8"),
        ("if_true", "i8"),  # 0 at a leaf, since no test leads to the root
        ("if_false", "i8"),
        ("nan_is_true", "i8"),
        ("node", "i8"),  # at a leaf, the tree's node at which its rows stop
    ]
)
Entry = tuple[int, float, int, int, bool, int]


def find_stops(graph: Graph, tree: Tree, numbers: str) -> tuple[str, NDArray[np.int64]]:
    """A column with each row's place in a list of nodes, and that list."""
    translation = _Translation(tree)
    entries, bands = translation.entries(), translation.bands()
    leaves = np.flatnonzero((entries["if_true"] == 0) & (entries["node"] != _NOWHERE))
    gates = np.flatnonzero(~tree.is_leaf & (tree.depths % _BAND_DEPTH == 0))[1:]
    if len(leaves) + len(gates) > _MOST_EXITS:
        raise ValueError(f"ONNX can number at most {_MOST_EXITS:,} leaves in a tree. Prune it.")
    exit_numbers = np.zeros(len(entries))
    exit_numbers[np.r_[leaves, gates]] = np.arange(len(leaves) + len(gates))

    def add_band(band: int, matrix: str, first_ids: Any, first_entries: Any) -> str:
        own, exits = np.flatnonzero(bands == band), gates[bands[gates] == band + 1]
        listed = np.concatenate([first_entries, entries[own], np.zeros(len(exits), _ENTRY)])
        results = np.r_[np.zeros(len(first_ids)), exit_numbers[own], exit_numbers[exits]]
        return _add_operator(graph, matrix, np.r_[first_ids, own, exits], listed, results)

    reached = add_band(0, numbers, np.arange(0), entries[:0])
    for band in range(1, bands.max() + 1):
        own = gates[bands[gates] == band]
        entrance = translation.entrance(list(zip(exit_numbers[own], own.tolist(), strict=True)))
        onward = add_band(band, graph.apply("Concat", numbers, reached, axis=1), *entrance)
        is_at_leaf = graph.apply("Less", reached, np.array(len(leaves), np.float64))
        reached = graph.apply("Where", is_at_leaf, reached, onward)
    return graph.cast(reached, np.int64), entries["node"][leaves]


def _add_operator(
    graph: Graph, matrix: str, ids: NDArray[Any], entries: NDArray[Any], results: NDArray[Any]
) -> str:
    """A column with the result of the leaf that each row reaches from the first entry."""
    is_leaf = entries["if_true"] == 0
    # The operator's own ids have to count from 0.
    order = np.argsort(ids)
    targets = np.stack([entries["if_true"], entries["if_false"]])
    if_true, if_false = np.where(is_leaf, 0, order[np.searchsorted(ids[order], targets)])
    leaves = np.flatnonzero(is_leaf)
    reached = graph.apply(
        "TreeEnsembleRegressor",
        matrix,
        n_targets=1,
        nodes_treeids=np.zeros_like(ids),
        nodes_nodeids=np.arange(len(ids)),
        nodes_modes=np.where(is_leaf, b"LEAF", b"BRANCH_LEQ"),
        nodes_featureids=entries["feature"],
        nodes_values_as_tensor=entries["threshold"],
        nodes_truenodeids=if_true,
        nodes_falsenodeids=if_false,
        nodes_missing_value_tracks_true=entries["nan_is_true"],
        target_treeids=np.zeros_like(leaves),
        target_nodeids=leaves,
        target_ids=np.zeros_like(leaves),
        target_weights_as_tensor=results[is_leaf],
    )
    return graph.cast(reached, np.float64)


class _Translation:
    """Each node keeps its id. One that needs several entries has the others after all the nodes."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.nodes = tree, tree._records
        self.added: list[Entry] = []
        self.owners: list[int] = []  # the node for which each was added
        self.own = _plain_entries(tree, self.nodes)
        for node in np.flatnonzero(np.isnan(self.nodes["threshold"])).tolist():
            levels = tree.levels[tree.level_starts[node] : tree.level_starts[node + 1]]
            self.own[node] = self._on_levels(node, levels)
            self.owners += [node] * (len(self.added) - len(self.owners))

    def entries(self) -> NDArray[Any]:
        """All the entries, in the order of their ids."""
        return np.concatenate([self.own, np.array(self.added, _ENTRY)])

    def bands(self) -> NDArray[Any]:
        """The band of each entry. A leaf is in its parent's."""
        depths = np.where(self.tree.is_leaf, self.tree.depths - 1, self.tree.depths)
        of_nodes = np.maximum(depths, 0) // _BAND_DEPTH
        return np.concatenate([of_nodes, of_nodes[self.owners]])

    def entrance(self, gates: list[tuple[float, int]]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The ids and entries, root first, that take a row from a gate's number to that gate."""
        start = len(self.added)
        self._add(self._bisect(self.tree.n_features, gates))
        ids = len(self.nodes) + np.arange(start, len(self.added))
        return ids[::-1], np.array(self.added[start:], _ENTRY)[::-1]

    def _on_levels(self, node: int, levels: NDArray[Any]) -> Entry:
        children = self.tree.children(node).tolist()
        feature, branch = int(self.nodes["feature"][node]), self.nodes["missing_branch"][node]
        stops_unseen = self.nodes["stops_unseen"][node]
        stop = self._add_leaf(node) if stops_unseen else _NOWHERE
        missing = stop if branch == NO_BRANCH else children[branch]
        unlisted = stop if stops_unseen else missing
        # Where each run of codes begins, and where it goes. NaN goes with the first run.
        targets: dict[float, int] = {-math.inf: missing, UNSEEN: unlisted}
        for code, own in zip(levels["code"].tolist(), levels["branch"].tolist(), strict=True):
            targets[code], targets[code + 1] = children[own], unlisted
        steps = list(targets.items())
        runs = [steps[0], *(step for last, step in pairwise(steps) if step[1] != last[1])]
        return self._bisect(feature, runs)

    def _bisect(self, feature: int, runs: list[tuple[float, int]]) -> Entry:
        """The first of the tests that send each run of whole numbers to its target."""
        if len(runs) == 1:  # only a true side may share a target, so add a test that always passes
            return _test(feature, math.inf, runs[0][1], self._add_leaf(_NOWHERE))
        half = len(runs) // 2
        low = runs[0][1] if half == 1 else self._add(self._bisect(feature, runs[:half]))
        high = self._add(self._bisect(feature, runs[half:]))
        return _test(feature, runs[half][0] - 0.5, low, high)

    def _add_leaf(self, node: int) -> int:
        return self._add((0, 0.0, 0, 0, False, node))

    def _add(self, entry: Entry) -> int:
        self.added.append(entry)
        return len(self.nodes) + len(self.added) - 1


def _plain_entries(tree: Tree, nodes: NDArray[Any]) -> NDArray[Any]:
    """An entry for each node, as if every split were a threshold with a side for NaN."""
    entries = np.zeros(len(nodes), _ENTRY)
    entries["node"] = np.arange(len(nodes))
    splits = np.flatnonzero(~tree.is_leaf)
    first_children = tree.child_starts[splits]
    entries["feature"][splits] = nodes["feature"][splits]
    entries["threshold"][splits] = nodes["threshold"][splits]
    entries["if_true"][splits] = tree.child_ids[first_children]
    entries["if_false"][splits] = tree.child_ids[first_children + 1]
    entries["nan_is_true"][splits] = nodes["missing_branch"][splits] == 0
    return entries


def _test(feature: int, threshold: float, if_true: int, if_false: int) -> Entry:
    """A test of a bisection, at which NaN always takes the true side."""
    return feature, threshold, if_true, if_false, True, _NOWHERE
