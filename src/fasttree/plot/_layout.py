"""Tidy horizontal positions for the nodes of a tree."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def tidy_centres(parents: Sequence[int], widths: Sequence[float]) -> NDArray[np.float64]:
    """Centre each parent over its children, and pack subtrees as closely as their outlines allow.

    Nodes come in pre-order, each with its parent's position. The left edge of the result is 0.
    """
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents[1:], 1):
        children[parent].append(node)
    centres = np.zeros(len(parents))  # from the parent's centre, until the last pass
    outlines: dict[int, NDArray[np.float64]] = {}  # a subtree's (left, right) at each depth
    for node in reversed(range(len(parents))):
        below = np.empty((0, 2))
        for child in children[node]:
            outline = outlines.pop(child)
            shared = min(len(below), len(outline))
            if shared:
                centres[child] = (below[:shared, 1] - outline[:shared, 0]).max()
            outline = outline + centres[child]
            below[:shared, 1] = outline[:shared, 1]
            below = np.vstack([below, outline[shared:]])
        middle = centres[children[node][-1]] / 2 if children[node] else 0.0
        centres[children[node]] -= middle
        outlines[node] = np.vstack([[-widths[node] / 2, widths[node] / 2], below - middle])
    centres[0] = -outlines[0][:, 0].min()
    for node, parent in enumerate(parents[1:], 1):
        centres[node] += centres[parent]
    return centres
