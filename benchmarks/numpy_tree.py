"""CART in pure NumPy: the fairest answer to "why compile anything?".

Each column is sorted once. All nodes of a level are then searched together, with one cumulative
sum a column, so Python runs per level and column and never per node. Gini is squared error on
class indicators, so one scan serves both.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
LEFT, RIGHT, SETTLED = range(3)


class NumpyTree:
    """A Gini or squared-error tree on dense numbers, for one output and without weights.

    Missing values always go right, which is half the search that the other libraries make.
    """

    def __init__(self, *, classify: bool, max_depth: int | None = None) -> None:
        self.classify = classify
        self.max_depth = max_depth

    def fit(self, X: Array, y: Array) -> Self:
        columns, channels = X.T.copy(), self._channels(y)
        columns[np.isnan(columns)] = np.inf
        # Every order lists a level's rows node by node, and by its column's value within a node.
        orders = [np.argsort(column) for column in columns]
        rows, sizes = orders[0], np.array([len(X)])
        side = np.full(len(X), LEFT, dtype=np.int8)
        deviations = np.empty_like(channels)
        levels: list[tuple[Array, Array, Array, Array]] = []
        n_nodes = 0
        while len(sizes):
            starts, targets = _starts(sizes), channels[:, rows]
            means = np.add.reduceat(targets, starts, 1) / sizes
            highest = np.maximum.reduceat(targets, starts, 1)
            pure = (highest == np.minimum.reduceat(targets, starts, 1)).all(axis=0)
            nodes = np.flatnonzero(~pure)
            feature, threshold = np.full(len(sizes), -1), np.zeros(len(sizes))
            children = np.zeros((len(sizes), 2), dtype=np.intp)
            n_nodes += len(sizes)
            levels.append((feature, threshold, children, means.T))
            if not len(nodes) or len(levels) - 1 == self.max_depth:
                break

            deviations[:, rows] = targets - np.repeat(means, sizes, axis=1)
            side[rows[np.repeat(pure, sizes)]] = SETTLED
            orders, sizes = [_partition(order, side) for order in orders], sizes[nodes]
            feature[nodes], threshold[nodes], n_left = _best_cuts(
                columns, orders, sizes, deviations
            )

            rows, cut = orders[0], feature[nodes] >= 0
            values = columns[np.repeat(feature[nodes], sizes), rows]
            goes_right = values > np.repeat(threshold[nodes], sizes)
            side[rows] = np.where(np.repeat(cut, sizes), goes_right, SETTLED)
            rows = _partition(rows, side)
            sizes = np.concatenate([n_left[cut], (sizes - n_left)[cut]])
            children[nodes[cut]] = n_nodes + np.arange(len(sizes)).reshape(2, -1).T

        self.feature, self.threshold, self.children, self.value = map(
            np.concatenate, zip(*levels, strict=True)
        )
        return self

    def predict(self, X: Array) -> Array:
        node, rows = np.zeros(len(X), dtype=np.intp), np.arange(len(X))
        while len(rows := rows[self.feature[node[rows]] >= 0]):
            at = node[rows]
            goes_right = ~(X[rows, self.feature[at]] <= self.threshold[at])
            node[rows] = self.children[at, goes_right.view(np.int8)]
        value: Array = self.value[node]
        if not self.classify:
            return value[:, 0]
        best = (value[:, 0] > 0.5).view(np.int8) if value.shape[1] == 1 else value.argmax(axis=1)
        return self.classes.take(best)

    def _channels(self, y: Array) -> Array:
        if not self.classify:
            return np.asarray(y[np.newaxis], dtype=np.float64)
        self.classes: Array = np.unique(y)
        # With two classes, the first one's indicator adds nothing to the second's.
        counted = self.classes[1:] if len(self.classes) == 2 else self.classes
        return np.asarray(counted[:, np.newaxis] == y, dtype=np.float64)


def _starts(sizes: Array) -> Array:
    return np.append(0, np.cumsum(sizes[:-1]))


def _partition(order: Array, side: Array) -> Array:
    """All left children's rows, then all right children's, each in their old order."""
    sides = side.take(order)
    return np.concatenate([order.compress(sides == LEFT), order.compress(sides == RIGHT)])


def _best_cuts(
    columns: Array, orders: list[Array], sizes: Array, deviations: Array
) -> tuple[Array, Array, Array]:
    """Each node's best feature (-1 if its rows are alike), threshold and count of left rows."""
    n_rows, starts = len(orders[0]), _starts(sizes)
    n_left = np.arange(1, n_rows + 1) - np.repeat(starts, sizes)  # of a cut after each position
    n_right = np.repeat(sizes, sizes) - n_left
    balance = np.divide(1, n_left * n_right, out=np.zeros(n_rows), where=n_right > 0)
    best, best_feature = np.full(n_rows, -1.0), np.full(n_rows, -1)
    for feature, (column, order) in enumerate(zip(columns, orders, strict=True)):
        score = np.zeros(n_rows)
        for channel in deviations:
            # A node's deviations sum to zero, so the running sum starts afresh in the next.
            score += np.square(np.cumsum(channel.take(order)))
        score *= balance
        values = column.take(order)
        score[:-1][values[:-1] == values[1:]] = -1
        np.copyto(best_feature, feature, where=score > best)
        np.maximum(best, score, out=best)

    best[starts + sizes - 1] = -1
    winners = np.flatnonzero(best == np.repeat(np.maximum.reduceat(best, starts), sizes))
    position = winners[np.searchsorted(winners, starts)]
    features, thresholds = best_feature[position], np.zeros(len(sizes))
    for feature in np.unique(features[features >= 0]):
        nodes = features == feature
        low, high = columns[feature][orders[feature][[position[nodes], position[nodes] + 1]]]
        middle = low / 2 + high / 2
        thresholds[nodes] = np.where(middle < high, middle, low)
    return features, thresholds, n_left[position]
