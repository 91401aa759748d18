"""The splits that a fitted tree could have made at a node."""

import copy
from bisect import bisect_left
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr
from sklearn.base import clone

from fasttree._base.evidence import Evidence
from fasttree._base.hand_splits import read_node
from fasttree._best_split import Split, split_of
from fasttree._core.records import SparseRows
from fasttree._core.threads import for_each
from fasttree._tree import Tree, growth
from fasttree._tree.cuts import Cells
from fasttree._tree.refreshing import start_of
from fasttree._unwrap import unwrap

_SAME_GAIN = 1e-12  # as a share of the node's impurity
_THREADS_FROM = 20_000  # rows, below which a feature's search is mostly Python


def competing_splits(
    model: Any, X: Any, y: ArrayLike, node: int = 0, *, sample_weight: ArrayLike | None = None
) -> list[Split]:
    """Find each feature's best split of the rows that reach a node.

    Splits are searched for and ranked as the model's greedy growth would, with its criterion,
    class weights, least leaf sizes, monotonic constraints and level penalty, but nothing is drawn.

    Parameters
    ----------
    model : estimator
        A fitted tree, or a Pipeline or search that ends in one.
    X, y
        As for `fit`: all the rows, and not only the node's. They need not be the training rows.
    node : int, default=0
        The id of a split or a leaf.
    sample_weight : float or array-like of shape (n_samples,), optional
        As for `fit`.

    Returns
    -------
    list of Split
        One for each feature that can split those rows, best first. On a tie, the node's own
        feature comes first.

    Examples
    --------
    >>> from fasttree import DecisionTreeClassifier, competing_splits
    >>> X, y = [[1, "red"], [2, "blue"], [3, "red"], [4, "red"]], [0, 0, 1, 1]
    >>> competing_splits(DecisionTreeClassifier().fit(X, y), X, y)
    [Split(x0 <= 2.5, gain=0.5), Split(x1 = blue, gain=0.1667)]
    """
    estimator: Any
    estimator, transformers = unwrap(model)
    tree = estimator.tree_
    node = read_node(node, tree)
    for step in transformers:
        X = step.transform(X)
    contest = _Contest(tree, node, estimator._read_evidence(X, y, sample_weight))
    template = clone(estimator)._adopt(tree, estimator.schema_, estimator._class_lists())
    splits = []
    for feature in contest.ranking():
        stump = copy.copy(template)
        stump.tree_ = contest.stumps[feature]
        splits.append(split_of(stump))
    return splits


class _Contest:
    """The features' best splits of one node, each as a tree of its own."""

    def __init__(self, tree: Tree, node: int, whole: Evidence) -> None:
        self._inside = inside = whole.in_node(tree, node)
        self._tree, self._own = tree, tree.feature[node]
        self._cells = Cells(whole.table_for_growth())
        self._start = start_of(tree, node, whole.rules)._replace(depth=0)
        self._rules = whole.rules._replace(
            min_samples_split=2,
            min_weight_fraction_leaf=min(
                whole.rules.min_weight_fraction_leaf * whole.times(inside), 1
            ),
            min_impurity_decrease=0.0,
            max_leaf_nodes=None,
            max_features=None,
            random_splits=False,
        )
        data = whole.table.data
        features = (
            np.unique(data.indices).tolist()
            if isinstance(data, SparseRows)
            else range(tree.n_features)
        )
        found: dict[int, Tree] = {}

        def search(place: int) -> None:
            found[features[place]] = self._search([features[place]], level_penalty=0.0)

        for_each(search, len(features), whole.n_threads if len(inside.rows) >= _THREADS_FROM else 1)
        self.stumps = {each: found[each] for each in features if found[each].node_count > 1}

    def ranking(self) -> list[int]:
        """The features that have a split, best first."""
        merits = {each: stump.nodes["gain"][0] for each, stump in self.stumps.items()}
        if self._rules.gain_ratio and merits:
            # Features with less than the average gain come after all the others.
            least = np.mean([*merits.values()]) - _SAME_GAIN
            ratios = {each: merits[each] / _split_entropy(self.stumps[each]) for each in merits}
            behind = 2 * max(ratios.values())
            merits = {each: ratios[each] - behind * (merits[each] < least) for each in merits}
        ranked = sorted(merits, key=lambda each: -merits[each] - _SAME_GAIN * (each == self._own))
        if not self._rules.level_penalty:
            return ranked
        # The penalty only moves a feature down, so each sinks past those that now beat it.
        for place in reversed(range(len(ranked) - 1)):
            feature = ranked[place]
            stump = self.stumps[feature]
            if len(stump.levels) + stump.nodes["saw_missing"][0] > 2:
                del ranked[place]
                ranked.insert(
                    bisect_left(ranked, True, place, key=partial(self._beats, feature)), feature
                )
        return ranked

    def _beats(self, feature: int, rival: int) -> bool:
        winner = self._search(sorted([feature, rival]), self._rules.level_penalty).feature[0]
        return bool(winner != rival)

    def _search(self, features: list[int], level_penalty: float) -> Tree:
        """The node's best split among some features."""
        rows, signs = self._inside.rows, self._rules.monotonic
        rules = self._rules._replace(
            monotonic=None if signs is None else signs[features], level_penalty=level_penalty
        )
        columns = self._cells.columns(features, rows)
        stump = growth.split_once(columns, self._inside.targets, rules, start=self._start)
        nodes = stump.nodes.copy()
        if len(nodes) > 1:
            nodes["feature"][0] = features[nodes["feature"][0]]
        return self._tree._with(
            nodes=nodes, value=stump.value, levels=stump.levels, unsmoothed_value=None
        )


def _split_entropy(stump: Tree) -> float:
    weight = stump.weighted_n_node_samples
    return float(entr(weight[1:] / weight[0]).sum())
