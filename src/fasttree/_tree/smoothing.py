"""Hierarchical shrinkage: each step from a parent's value to its child's is cut short.

The fewer rows a parent has, the less of the step is kept. That share never rises along a path, so
a smoothed value is a weighted mean of the values on its path. Class shares therefore stay shares.
Monotonic constraints hold too: the two sides of a split have the same ancestors with the same
weights, and the rest of the weight is on values that lie on their own side of the split's bound.

A value depends on its path alone, so smoothing and cutting back can be done in either order.
"""

from fasttree._tree.tree import Tree


def smoothed(tree: Tree, smoothing: float) -> Tree:
    """Return the tree with this much smoothing, in place of any that it has."""
    tree = tree.unsmoothed
    if smoothing == 0:
        return tree
    own, parents = tree.value, tree.parents
    rows = tree.n_node_samples[parents, None, None]
    halves = own / 2  # whose differences cannot overflow
    sums = (halves - halves[parents]) * (rows / (rows + float(smoothing)))
    sums[0] = halves[0]
    for nodes in tree.generations()[1:]:
        sums[nodes] += sums[parents[nodes]]
    # Rounding must not leave the range of the values, as a negative share would.
    value = 2 * sums.clip(halves.min(axis=0), halves.max(axis=0))
    return tree._with(value=value, unsmoothed_value=own)
