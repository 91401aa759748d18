"""C4.5's pruning, which judges each node by an upper confidence bound on its errors."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from fasttree._kernels.fitted import topology
from fasttree._tree.tree import Tree

Floats = NDArray[np.float64]

# C4.5's margins, in rows. A subtree must save more errors than the first on the training rows,
# and more than the second by the bounds.
_LEAST_SAVED = 1e-3
_LEAST_SAVED_BY_BOUNDS = 0.1


def confident_splits(tree: Tree, confidence: float) -> NDArray[np.bool_]:
    """Return the mask of the splits whose leaves are bound to err less than one leaf would."""
    # The bounds count rows, so weights are scaled to a mean of 1.
    weight = tree.weighted_n_node_samples
    sizes = weight / weight[0] * tree.n_node_samples[0]
    counts = tree.unsmoothed.value * sizes[:, None, None]
    # After a refresh, rows may stop at a multiway split. They count as one more leaf of it.
    stopped, n_stopped = counts.copy(), tree.n_node_samples.copy()
    np.subtract.at(stopped, tree.parents[1:], counts[1:])
    np.subtract.at(n_stopped, tree.parents[1:], tree.n_node_samples[1:])
    stopped = stopped.clip(min=0) * (n_stopped > 0)[:, None, None]

    winners = tree.unsmoothed.winners[:, :, None]
    errors, bounds = _errors(counts, winners, confidence)
    errors_below, bounds_below = _errors(stopped, winners, confidence)
    splits = ~tree.is_leaf
    for nodes in tree.generations()[::-1]:
        splits[nodes] &= errors_below[nodes] < errors[nodes] - _LEAST_SAVED
        splits[nodes] &= bounds_below[nodes] < bounds[nodes] - _LEAST_SAVED_BY_BOUNDS
        if nodes[0] > 0:
            parents = tree.parents[nodes]
            np.add.at(errors_below, parents, errors_below[nodes])
            np.add.at(
                bounds_below, parents, np.where(splits[nodes], bounds_below[nodes], bounds[nodes])
            )
    return topology.reachable(tree.parents, splits)


def _errors(counts: Floats, winners: NDArray[np.intp], confidence: float) -> tuple[Floats, Floats]:
    """Each node's errors as a leaf, and their upper bound, summed over the outputs."""
    sizes = counts.sum(axis=2)
    errors = sizes - np.take_along_axis(counts, winners, axis=2)[:, :, 0]
    bounds, has_rows = np.zeros_like(errors), sizes > 0
    bounds[has_rows] = _upper_bounds(sizes[has_rows], errors[has_rows], confidence)
    return errors.sum(axis=1), bounds.sum(axis=1)


def _upper_bounds(sizes: Floats, errors: Floats, confidence: float) -> Floats:
    """Wilson's bound, corrected for continuity.

    That is poor below one error. So there it runs in a line from the exact bound for none, which
    is the rate at which all rows would be right with probability `confidence`.
    """
    z = -ndtri(confidence)
    corrected = np.minimum(np.maximum(errors, 1) + 0.5, sizes)
    reach = z * np.sqrt(corrected * (1 - corrected / sizes) + z * z / 4)
    wilson = np.maximum(sizes * (corrected + z * z / 2 + reach) / (sizes + z * z), 1)
    for_none = sizes * (1 - confidence ** (1 / sizes))
    bounds: Floats = np.where(errors < 1, for_none + errors * (wilson - for_none), wilson)
    return bounds
