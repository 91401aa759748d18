"""A tree as ONNX's tree operator, whose every test is `x <= threshold` with a side for NaN.

A split on levels becomes a bisection of their codes. Several of its tests may lead to one child,
which onnxruntime allows only of a test's true side.
"""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import NO_BRANCH
from fasttree._tree import Tree
from fasttree.export._onnx_graph import Graph

_MOST_STOPS = 2**24  # that float32 can number
_NOWHERE = -1  # in place of a node, at a leaf that no row reaches

_ENTRY = np.dtype(
    [
        ("feature", "i8"),
        ("threshold", "f8"),
        ("if_true", "i8"),  # 0 at a leaf, since no test leads to the root
        ("if_false", "i8"),
        ("nan_is_true", "i8"),
        ("node", "i8"),  # of the tree, at which the rows in a leaf stop
    ]
)
Entry = tuple[int, float, int, int, bool, int]


def find_stops(graph: Graph, tree: Tree, numbers: str) -> tuple[str, NDArray[np.int64]]:
    """A column with each row's place in a list of nodes, and that list."""
    entries = _Translation(tree).entries()
    is_leaf = entries["if_true"] == 0
    leaves = np.flatnonzero(is_leaf & (entries["node"] != _NOWHERE))
    if len(leaves) > _MOST_STOPS:
        raise ValueError(f"ONNX can number at most {_MOST_STOPS:,} leaves in a tree. Prune it.")
    places = graph.apply(
        "TreeEnsembleRegressor",
        numbers,
        n_targets=1,
        nodes_treeids=np.zeros(len(entries), np.int64),
        nodes_nodeids=np.arange(len(entries)),
        nodes_modes=np.where(is_leaf, b"LEAF", b"BRANCH_LEQ"),
        nodes_featureids=entries["feature"],
        nodes_values_as_tensor=entries["threshold"],
        nodes_truenodeids=entries["if_true"],
        nodes_falsenodeids=entries["if_false"],
        nodes_missing_value_tracks_true=entries["nan_is_true"],
        target_treeids=np.zeros_like(leaves),
        target_nodeids=leaves,
        target_ids=np.zeros_like(leaves),
        target_weights_as_tensor=np.arange(len(leaves), dtype=np.float64),
    )
    return graph.cast(places, np.int64), entries["node"][leaves]


class _Translation:
    """Each node keeps its id. One that needs several entries has the others after all the nodes."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.nodes = tree, tree._records
        self.added: list[Entry] = []

    def entries(self) -> NDArray[np.void]:
        tree, nodes = self.tree, self.nodes
        own = np.zeros(len(nodes), _ENTRY)
        own["node"] = np.arange(len(nodes))
        splits = np.flatnonzero(~tree.is_leaf)
        first_children = tree.child_starts[splits]
        own["feature"][splits] = nodes["feature"][splits]
        own["threshold"][splits] = nodes["threshold"][splits]
        own["if_true"][splits] = tree.child_ids[first_children]
        own["if_false"][splits] = tree.child_ids[first_children + 1]
        own["nan_is_true"][splits] = nodes["missing_branch"][splits] == 0
        level_starts = np.searchsorted(tree.levels["node"], np.arange(len(nodes) + 1))
        is_nominal = np.isnan(nodes["threshold"])
        for node in np.flatnonzero(is_nominal).tolist():
            own[node] = self._on_levels(
                node, tree.levels[level_starts[node] : level_starts[node + 1]]
            )
        stops_gaps = ~tree.is_leaf & ~is_nominal & (nodes["missing_branch"] == NO_BRANCH)
        for node in np.flatnonzero(stops_gaps).tolist():
            test = self._add(own[node].item())
            own[node] = _test(own["feature"][node], math.inf, test, self._add_leaf(node))
        return np.concatenate([own, np.array(self.added, _ENTRY)])

    def _on_levels(self, node: int, levels: NDArray[np.void]) -> Entry:
        children = self.tree.children(node).tolist()
        feature, branch = int(self.nodes["feature"][node]), self.nodes["missing_branch"][node]
        stop = self._add_leaf(node) if self.tree.multiway else _NOWHERE
        missing = stop if branch == NO_BRANCH else children[branch]
        unlisted = stop if self.tree.multiway else missing
        # Where each run of codes begins, and where it goes. NaN goes with the first run.
        targets: dict[float, int] = {-math.inf: missing, -1: unlisted}
        for code, own in zip(levels["code"].tolist(), levels["branch"].tolist(), strict=True):
            targets[code], targets[code + 1] = children[own], unlisted
        steps = list(targets.items())
        runs = [steps[0], *(step for last, step in pairwise(steps) if step[1] != last[1])]
        return self._bisect(feature, runs)

    def _bisect(self, feature: int, runs: list[tuple[float, int]]) -> Entry:
        """The first of the tests that send each run to its target."""
        if len(runs) == 1:  # a test that every row passes, so as to reach it on the true side
            return _test(feature, math.inf, runs[0][1], self._add_leaf(_NOWHERE), True)
        half = len(runs) // 2
        low = runs[0][1] if half == 1 else self._add(self._bisect(feature, runs[:half]))
        high = self._add(self._bisect(feature, runs[half:]))
        return _test(feature, runs[half][0] - 0.5, low, high, True)

    def _add_leaf(self, node: int) -> int:
        return self._add((0, 0.0, 0, 0, False, node))

    def _add(self, entry: Entry) -> int:
        self.added.append(entry)
        return len(self.nodes) + len(self.added) - 1


def _test(
    feature: int, threshold: float, if_true: int, if_false: int, nan_is_true: bool = False
) -> Entry:
    return feature, threshold, if_true, if_false, nan_is_true, _NOWHERE
