"""Every node's value and impurity on given rows, for all nodes at once.

The engine finds these one node at a time while it grows a tree. Here the splits are given, so the
figures follow from where the rows stop, with the same conventions.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, xlog1py

from fasttree._core.records import Criterion, Targets
from fasttree._kernels.fitted import topology
from fasttree._tree.assembly import unit_of
from fasttree._tree.tree import Tree

Floats = NDArray[np.float64]
Places = NDArray[np.intp]

_FLOAT = np.finfo(np.float64)
_ROUNDING_OF_COST = 1e-13  # a smaller share of a node's cost is no gain, as in the engine
_SERIES_WITHIN = 1e-4  # of the mean, where either form is good to some 12 digits
_LOW_BITS = 32  # of a sort key, which hold a row's place


class Layout:
    """Rows in an order that puts those of every node together: by their stops, in pre-order."""

    def __init__(self, tree: Tree, stops: Places) -> None:
        self.tree, self.stops = tree, stops
        self.generations = tree.generations()
        preorder = topology.preorder(tree.parents)
        turns = np.empty(tree.node_count, np.intp)
        turns[preorder] = np.arange(tree.node_count)
        stopped = np.bincount(stops, minlength=tree.node_count)
        self.order: Places = _sorted_by(turns[stops], np.arange(len(stops)))
        self.starts = stopped[preorder].cumsum()[turns] - stopped
        self.counts = self.totals(stopped)

    def totals(self, amounts: NDArray[Any]) -> NDArray[Any]:
        """Return each node's amount plus those of all the nodes below it."""
        totals = amounts.copy()
        for nodes in self.generations[:0:-1]:
            np.add.at(totals, self.tree.parents[nodes], totals[nodes])
        return totals

    def rows_in(self, nodes: Places) -> Places:
        """Return the rows of some nodes, one node after another."""
        counts = self.counts[nodes]
        shifts = self.starts[nodes] - (counts.cumsum() - counts)
        places: Places = np.arange(counts.sum()) + shifts.repeat(counts)
        return self.order[places]


class Figures(NamedTuple):
    """An entry a node, as in a tree's records. All are 0 for a node without rows."""

    value: Floats
    impurity: Floats
    weight: Floats
    gain: Floats


def figures_of(layout: Layout, targets: Targets, criterion: Criterion) -> Figures:
    """Return the figures of the rows in a layout, all of which must have weight."""
    tree, weights = layout.tree, targets.weights
    # In these units nothing overflows, so gains exist whatever the user's units are.
    weights = np.ones(targets.n_rows) if weights is None else weights
    weight_unit = unit_of(weights)
    weights = np.maximum(weights / weight_unit, _FLOAT.tiny)
    stopped = np.bincount(layout.stops, weights, tree.node_count)
    weight = layout.totals(stopped)
    divisor = np.where(weight > 0, weight, 1)

    if targets.n_classes is None:
        unit = unit_of(targets.values)
        summarize = _quantiles if criterion.loss == "quantile" else _means
        outputs = [summarize(layout, each / unit, weights, criterion) for each in targets.values]
        value = np.column_stack([centres for centres, _ in outputs])[:, :, None] * unit
        impurity = sum(costs for _, costs in outputs) / divisor / len(outputs)
    else:
        unit, value = 1.0, _class_shares(layout, targets.values, weights)
        terms = value * (1 - value) if criterion.loss == "squares" else entr(value) / math.log(2)
        impurity = terms.sum(axis=2).mean(axis=1)

    gain = _gains(tree, impurity * weight, impurity * stopped)
    with np.errstate(over="ignore"):
        impurity = impurity * unit * (unit if criterion.loss == "squares" else 1)
        return Figures(value, impurity, weight * weight_unit, gain)


def with_impurities(tree: Tree, impurities: Floats) -> Tree:
    """Return a binary tree with another measure of impurity, which pruning then goes by."""
    nodes = tree.nodes.copy()
    nodes["impurity"] = impurities
    nodes["gain"] = _gains(tree, impurities * (nodes["weight"] / nodes["weight"][0]))
    return tree._with(nodes=nodes)


def _gains(tree: Tree, costs: Floats, of_stopped: Floats | float = 0.0) -> Floats:
    """Each split's share of the root's cost. Rows that stop at a split keep their cost."""
    falls = costs - of_stopped - np.bincount(tree.parents[1:], costs[1:], len(costs))
    is_gain = ~tree.is_leaf & (falls > _ROUNDING_OF_COST * costs)
    return np.where(is_gain, falls / (costs[0] or 1), 0)


def _sorted_by(keys: Places, places: Places) -> Places:
    """The places in order of their keys, and then of themselves. Far faster than `argsort`."""
    return np.sort(keys << _LOW_BITS | places) & ((1 << _LOW_BITS) - 1)


def _class_shares(layout: Layout, labels: NDArray[np.int32], weights: Floats) -> Floats:
    n_nodes, _, width = layout.tree.value.shape
    sums = [np.bincount(layout.stops * width + each, weights, n_nodes * width) for each in labels]
    totals = layout.totals(np.stack([each.reshape(n_nodes, width) for each in sums], axis=1))
    whole = totals.sum(axis=2, keepdims=True)
    shares: Floats = totals / np.where(whole > 0, whole, 1)
    return shares


def _means(
    layout: Layout, values: Floats, weights: Floats, criterion: Criterion
) -> tuple[Floats, Floats]:
    """Each node's mean and cost, which is its parts' costs plus that of their means about it.

    A mean is kept with what rounding lost of it, since parts may differ only in its last digits.
    """

    def pooled(groups: Places, size: int, means: Floats, lost: Any, weights: Floats) -> Floats:
        weight = np.bincount(groups, weights, size)
        shares = weights / np.where(weight > 0, weight, 1)[groups]
        rough = np.bincount(groups, shares * means, size)
        deviations = means - rough[groups] + lost
        rest = np.bincount(groups, shares * deviations, size)
        deviations -= rest[groups]
        mean: Any = rough + rest
        is_squares = criterion.loss == "squares"
        losses = deviations**2 if is_squares else _deviances(means, mean[groups], deviations)
        cost = np.bincount(groups, weights * losses, size)
        return np.array([mean, rest - (mean - rough), weight, cost])

    figures = pooled(layout.stops, layout.tree.node_count, values, 0.0, weights)
    for nodes in layout.generations[:0:-1]:
        parents, groups = np.unique(layout.tree.parents[nodes], return_inverse=True)
        figures[:, parents] = pooled(groups, len(parents), *figures[:3, nodes])
    return figures[0], layout.totals(figures[3])


def _deviances(values: Floats, means: Floats, deviations: Floats) -> Floats:
    """Half the Poisson deviances. Near the mean the formula cancels, and its series is used."""
    rises = (deviations / np.where(means > 0, means, 1)).clip(min=_FLOAT.eps - 1)
    small = rises.clip(-_SERIES_WITHIN, _SERIES_WITHIN)
    series = deviations * small * (1 / 2 - small / 6 + small**2 / 12)
    found: Floats = np.where(small == rises, series, xlog1py(values, rises) - deviations)
    return found


def _quantiles(
    layout: Layout, values: Floats, weights: Floats, criterion: Criterion
) -> tuple[Floats, Floats]:
    """Each node's quantile and cost. A share that ends between two rows gives their midpoint."""
    by_value = values.argsort()
    ranks = np.empty_like(by_value)
    ranks[by_value] = np.arange(len(values))
    values, weights = values[by_value], weights[by_value]
    centres, costs = np.zeros((2, layout.tree.node_count))
    for generation in layout.generations:
        nodes = generation[layout.counts[generation] > 0]
        if not len(nodes):
            break
        counts = layout.counts[nodes]
        lasts = counts.cumsum() - 1
        firsts = lasts + 1 - counts
        ranked = _sorted_by(np.arange(len(nodes)).repeat(counts), ranks[layout.rows_in(nodes)])
        own_values, own_weights = values[ranked], weights[ranked]
        # Each node's weight counts as 1, so that a heavy node cannot round a light one away.
        running = (own_weights / np.add.reduceat(own_weights, firsts).repeat(counts)).cumsum()
        wanted = np.append(0, running[lasts[:-1]]) + criterion.quantile
        slack = _FLOAT.eps * running[lasts] * counts
        low, high = (
            own_values[running.searchsorted(share).clip(firsts, lasts)]
            for share in (wanted - slack, wanted + slack)
        )
        centres[nodes] = (low + high) / 2
        errors = own_values - centres[nodes].repeat(counts)
        losses = errors * (criterion.quantile - (errors < 0))
        costs[nodes] = criterion.factor * np.add.reduceat(own_weights * losses, firsts)
    return centres, costs
