"""Plain answers to what a lookahead tree minimises: any tree's cost, and the least there is."""

from functools import cache

import numpy as np

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    LookaheadTreeClassifier,
    LookaheadTreeRegressor,
)

GREEDY_CRITERIA = {"error": "gini", "log_loss": "log_loss", "squared_error": "squared_error"}
LOSSES = list(GREEDY_CRITERIA)


def lookahead(loss, **parameters):
    if loss == "squared_error":
        return LookaheadTreeRegressor(**parameters)
    return LookaheadTreeClassifier(loss=loss, **parameters)


def greedy_twin(model):
    """The CART estimator with the same limits."""
    parameters = model.get_params()
    loss, _ = parameters.pop("loss", "squared_error"), parameters.pop("effort")
    kind = DecisionTreeRegressor if loss == "squared_error" else DecisionTreeClassifier
    return kind(criterion=GREEDY_CRITERIA[loss], **parameters)


def leaf_loss(loss, y, weights):
    """The weighted loss of rows that share a leaf, averaged over the outputs."""
    losses = []
    for column in y.reshape(len(y), -1).T:
        if loss == "squared_error":
            shifted = column - column[weights.argmax()]
            losses.append(weights @ (shifted - np.average(shifted, weights=weights)) ** 2)
            continue
        sums = np.sort([weights[column == label].sum() for label in set(column[weights > 0])])
        losses.append(sums[:-1].sum() if loss == "error" else sums @ np.log2(sums.sum() / sums))
    return np.mean(losses)


def cost(loss, leaves, y, weights, price=0.0):
    """The mean loss of rows in these leaves, and the price of the leaves."""
    parts = [leaves == leaf for leaf in np.unique(leaves[weights > 0])]
    total = sum(leaf_loss(loss, y[part], weights[part]) for part in parts)
    return total / weights.sum() + price * len(parts)


def least_cost(loss, X, y, weights, max_depth, max_leaf_nodes=None, min_samples_leaf=1, price=0.0):
    """Try every tree of thresholds on a table without gaps."""

    @cache
    def by_leaves(rows, depth):
        rows = np.array(rows)
        best = {1: leaf_loss(loss, y[rows], weights[rows]) / weights.sum()}
        for column in X[rows].T if depth else ():
            for value in np.unique(column)[:-1]:
                left, right = (tuple(rows[side]) for side in (column <= value, column > value))
                if min(len(left), len(right)) < min_samples_leaf:
                    continue
                for a, on_left in by_leaves(left, depth - 1).items():
                    for b, on_right in by_leaves(right, depth - 1).items():
                        best[a + b] = min(best.get(a + b, np.inf), on_left + on_right)
        return best

    found = by_leaves(tuple(range(len(y))), max_depth)
    return min(found[n] + price * n for n in found if n <= (max_leaf_nodes or n))
