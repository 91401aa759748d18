"""A tree that keeps its node records packed, since a forest has many and seldom reads them."""

import math
import sys
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.recfunctions import require_fields
from numpy.typing import NDArray

from fasttree._core.history import NODE_SINCE_1
from fasttree._core.records import LEAF, NO_BRANCH, NODE
from fasttree._kernels.fitted.packing import pack, unpack
from fasttree._tree.tree import Tree, frozen

# A pure leaf of one row. Half of all nodes are leaves, and differ from it in three to six words.
# Pickles depend on it.
_BLANK = np.array([(LEAF, math.nan, math.nan, 0, 0, 0, 0, LEAF, 1, NO_BRANCH, 0, 0)], NODE)
_BLANK_WORDS = _BLANK.view(np.uint32)


class PackedTree(Tree):
    """The same tree in some 40 bytes a node instead of 64, until `nodes` is asked for."""

    _packed: bytes

    def __init__(self, tree: Tree) -> None:
        kept = ("value", "unsmoothed_value", "levels", "n_features", "class_counts", "multiway")
        own = {name: getattr(tree, name) for name in kept}
        own["_packed"] = pack(tree._records.view(np.uint32), _BLANK_WORDS)
        self.__dict__.clear()
        self.__dict__.update(own)

    @cached_property
    def nodes(self) -> NDArray[Any]:  # type: ignore[override]
        """A record of each node's parent, split and statistics."""
        return frozen(self._records)

    @property
    def _records(self) -> NDArray[Any]:
        return self.nodes if "nodes" in vars(self) else _unpacked(self._packed, NODE)

    def _stored_nodes(self) -> Any:
        return self._packed, sys.byteorder

    def __setstate__(self, state: dict[str, Any]) -> None:
        match state.get("nodes"):
            case bytes(packed), "little" | "big" as byte_order:
                record = NODE_SINCE_1 if state.get("version") == 1 else NODE
                state = state | {"nodes": _unpacked(packed, record.newbyteorder(byte_order))}
        checked = Tree.__new__(Tree)
        checked.__setstate__(state)
        PackedTree.__init__(self, checked)


def _unpacked(packed: bytes, record: np.dtype[Any]) -> NDArray[Any]:
    blank = _BLANK if record == NODE else require_fields(_BLANK, record)
    return unpack(packed, blank.view(np.uint32)).view(record)
