"""The splits that a fitted tree could have made at a node."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from fasttree._base.hand_splits import read_node
from fasttree._best_split import Split, split_of
from fasttree._tree import growth
from fasttree._tree.samples import Sample, SharedTable
from fasttree._unwrap import unwrap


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
    whole = estimator._read_evidence(X, y, sample_weight)
    inside = whole.in_node(tree, node)
    rules = whole.rules_for(inside)._replace(
        min_samples_split=2, max_features=None, random_splits=False
    )
    (nodes, value, levels), merits = growth.cut_each_feature(
        Sample(SharedTable(whole.table_for_growth()), inside.rows),
        inside.targets,
        rules,
        with_children=True,
        favourite=tree.feature[node],
        start=growth.start_of(tree, node, rules),
        n_threads=whole.n_threads,
    )

    # Each feature's records become a tree of their own.
    edges = np.append(np.flatnonzero(nodes["parent"] < 0), len(nodes))
    level_edges = levels["node"].searchsorted(edges)
    nodes["parent"], levels["node"] = nodes["parent"].clip(max=0), 0
    template = clone(estimator)._adopt(tree, estimator.schema_, estimator._class_lists())
    splits = []
    for feature in np.argsort(-merits, kind="stable")[: np.isfinite(merits).sum()].tolist():
        own, listed = (slice(*each[feature : feature + 2]) for each in (edges, level_edges))
        stump = copy.copy(template)
        stump.tree_ = tree._with(
            nodes=nodes[own], value=value[own], levels=levels[listed], unsmoothed_value=None
        )
        splits.append(split_of(stump))
    return splits
