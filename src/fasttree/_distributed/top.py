"""The tree as the client holds it while it grows: large nodes, and subtrees below them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fasttree._core.records import LEVEL, Start, leaf_record
from fasttree._distributed.parts import Layout, Routes
from fasttree._tree import Tree
from fasttree._tree.growth import Arrays


@dataclass(eq=False)
class TopNode:
    """A large node or the child of one. It is a leaf until its piece is known."""

    start: Start
    n_rows: int
    piece: Arrays | None = None  # of a subtree or one node, with gains as shares of its own cost
    children: list[TopNode] = field(default_factory=list)


def _in_preorder(root: TopNode) -> Iterator[tuple[TopNode, TopNode | None]]:
    waiting: list[tuple[TopNode, TopNode | None]] = [(root, None)]
    while waiting:
        node, parent = waiting.pop()
        yield node, parent
        waiting += [(child, node) for child in reversed(node.children)]


def assemble(root: TopNode, layout: Layout) -> tuple[Tree, dict[TopNode, int]]:
    """Join the pieces in pre-order. Returns the tree, and the id of each top node in it."""
    no_value = np.zeros((1, layout.n_outputs, max(layout.n_classes or (1,))))
    ids: dict[TopNode, int] = {}
    pieces, parents, n_nodes = [], [], 0
    for node, parent in _in_preorder(root):
        piece = node.piece or Arrays(leaf_record(n_rows=node.n_rows), no_value, np.empty(0, LEVEL))
        ids[node], n_nodes = n_nodes, n_nodes + len(piece.nodes)
        pieces.append(piece)
        parents.append(-1 if parent is None else ids[parent])
    nodes, value, levels = map(np.concatenate, zip(*pieces, strict=True))
    firsts, sizes = np.array(list(ids.values()), np.int32), [len(each.nodes) for each in pieces]
    nodes["parent"] += firsts.repeat(sizes)
    nodes["parent"][firsts] = parents
    levels["node"] += firsts.repeat([len(piece.levels) for piece in pieces])
    if nodes["impurity"][0] > 0:
        weights, impurities = (
            nodes[name][firsts] / nodes[name][0] for name in ("weight", "impurity")
        )
        nodes["gain"] *= (weights * impurities).repeat(sizes)
    tree = Tree(
        nodes,
        value,
        levels,
        n_features=layout.schema.n_features,
        n_classes=layout.n_classes,
        multiway=False,
        trusted=True,
    )
    return tree, ids


def routes_to(wanted: list[TopNode], root: TopNode, layout: Layout) -> Routes:
    """What a part needs to find the rows of some nodes that have no piece yet."""
    tree, ids = assemble(root, layout)
    return Routes(tree.nodes, tree.levels, [ids[node] for node in wanted])
