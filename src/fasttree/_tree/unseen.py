"""Where a forest's trees send a row whose level a node never saw.

In a fully grown tree most nodes lack most levels. If every member sent such a row to the larger
child, all would err the same way. So the forest averages over both children instead:

- In a small node the row stops, and takes the node's value, which is that average.
- In a large node, stopping would throw away what the other columns have to say. The row goes on to
  a child that was drawn by the children's sizes, so that the mean over the members is the average.

A gap counts as one more level. docs/forests.md has the scores behind this.
"""

import numpy as np

from fasttree._core.records import NO_BRANCH
from fasttree._kernels.engine import branch_path
from fasttree._tree.tree import Tree

# A node is small if it is under both limits.
_SMALL_ROWS = 128
_SMALL_SHARE_OF_ROOT = 1 / 8


def averaging_unseen(tree: Tree, seed: int) -> Tree:
    """Return a binary tree whose splits on levels follow this rule."""
    if not len(tree.levels):
        return tree
    nodes = tree.nodes.copy()
    sizes = nodes["n_rows"]
    splits = np.flatnonzero(np.isnan(nodes["threshold"]))
    is_small = sizes[splits] < min(_SMALL_ROWS, _SMALL_SHARE_OF_ROOT * sizes[0])
    nodes["stops_unseen"][splits] = is_small

    # Unseen levels go on with the missing values, whose branch is free if the node saw none.
    is_free = nodes["saw_missing"][splits] == 0
    nodes["missing_branch"][splits[is_free & is_small]] = NO_BRANCH
    large = splits[is_free & ~is_small]
    # A draw must not depend on the node's id, which pruning changes.
    keys = sizes[large].astype(np.int64) * tree.n_features + nodes["feature"][large]
    drawn_rows = np.array([branch_path(seed, key) for key in keys.tolist()], np.uint64)
    drawn_rows %= sizes[large].astype(np.uint64)
    left_children = tree.child_ids[tree.child_starts[large]]
    nodes["missing_branch"][large] = drawn_rows >= sizes[left_children]
    return tree._with(nodes=nodes)
