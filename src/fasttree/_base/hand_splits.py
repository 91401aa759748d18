"""Reads the nodes and splits that a user names."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.levels import is_widened
from fasttree._core.records import NO_BRANCH
from fasttree._core.values import plain
from fasttree._describe.branches import Branches
from fasttree._input.table import read_grid
from fasttree._schema import Feature, Schema
from fasttree._tree import Tree
from fasttree._tree.grafting import stump_like

_BRANCH_OF_SIDE = {"left": 0, "right": 1}


def read_node(node: Any, tree: Tree) -> int:
    """The id of one of the tree's nodes."""
    if not _is_index(node, tree.node_count):
        raise ValueError(
            f"This tree has no node {node!r:.80}: its ids are the integers from 0 to "
            f"{tree.node_count - 1}."
        )
    return int(node)


def read_nodes(nodes: Any, tree: Tree) -> list[int]:
    """The ids of some of the tree's nodes."""
    if isinstance(nodes, str | bytes) or not isinstance(nodes, Iterable):
        raise ValueError(f"nodes must be a list of node ids. Got {nodes!r:.80} instead.")
    return [read_node(node, tree) for node in nodes]


class HandSplit(NamedTuple):
    """A split in the numbers that trees test."""

    feature: int
    label: str  # of its column, for messages
    threshold: float  # NaN for a split on levels
    branches: dict[int, int]  # by level code; empty at a threshold, or for a branch a level
    missing_branch: int | None  # None leaves it to the rows

    def in_precision_of(self, column: NDArray[Any]) -> HandSplit:
        """The split with a threshold that means the same in float32, if the column holds such.

        The float32 nearest to 0.3 is a little more and prints as 0.3, so both must go left. A
        frame's float32 may come widened, so it is the values that show it, and not their type.
        """
        with np.errstate(over="ignore"):
            single, singles = np.float32(self.threshold), column.astype(np.float32)
        spellings = float(single), float(str(single))
        if self.threshold in spellings and np.array_equal(singles, column, equal_nan=True):
            fractions = np.unique(singles[singles != singles.round()])
            if any(map(is_widened, fractions.tolist())):
                return self._replace(threshold=max(spellings))
        return self

    def stumps(self, tree: Tree, node: int, column: NDArray[Any]) -> list[Tree]:
        """The trees of one split that it may stand for at a node. Each parts the node's values."""
        is_gap = np.isnan(column)
        if math.isnan(self.threshold) and not self.branches:
            codes = np.unique(column[column >= 0]).astype(int).tolist()
            branches = {code: branch for branch, code in enumerate(codes)}
            last = len(codes) if is_gap.any() else NO_BRANCH
            parts = len(codes) + is_gap.any() > 1
            return [stump_like(tree, self.feature, math.nan, branches, last)] if parts else []

        codes = _arriving(tree, node, self.feature, {*self.branches})
        branches = {code: self.branches[code] for code in codes}
        if self.branches:
            left, right = (
                np.isin(column, [code for code in codes if branches[code] == side]).sum()
                for side in (0, 1)
            )
        else:
            left = (column <= np.float64(self.threshold)).sum()
            right = len(column) - is_gap.sum() - left
        # Only infinity, or a list of levels, may part the values from the gaps.
        if not left or (not right and self.threshold < math.inf):
            return []
        if self.missing_branch is not None:
            sides = [self.missing_branch]
        elif is_gap.any():
            sides = [1, 0]
        else:  # as in a fit
            sides = [NO_BRANCH if tree.multiway and branches else int(left <= right)]
        return [stump_like(tree, self.feature, self.threshold, branches, side) for side in sides]


def _arriving(tree: Tree, node: int, feature: int, codes: set[int]) -> set[int]:
    """Those of a feature's level codes that the splits above a node let through to it."""
    branches = Branches(tree)
    for parent, child in pairwise(tree.lineage(node)):
        if codes and tree.feature[parent] == feature:
            passed = dict(branches.of(parent))[child]
            codes = (
                codes & (passed.codes or set()) if passed.barred is None else codes - passed.barred
            )
    return codes


def read_split(
    schema: Schema, feature: Any, threshold: Any, levels: Any, missing: Any, *, multiway: bool
) -> HandSplit:
    """The split that the arguments of `with_split` describe."""
    index = _position(feature, schema)
    own = schema.features[index]
    label = f"column {index if own.name is None else own.name!r}"
    if own.is_left_out:
        raise ValueError(f"The fit left out {label}, so nothing can split on it.")
    if missing is not None and missing not in [*_BRANCH_OF_SIDE]:
        raise ValueError(f"missing must be 'left', 'right' or None. Got {missing!r:.80} instead.")
    split = HandSplit(index, label, math.nan, {}, _BRANCH_OF_SIDE.get(missing))
    if multiway and own.kind == "nominal" and threshold is levels is missing is None:
        return split
    if (threshold is None) == (levels is None):
        raise ValueError(f"Give either threshold or levels to split {label}.")

    if own.kind == "nominal":
        if levels is None:
            raise ValueError(f"The levels of {label} have no order: give levels, not a threshold.")
        left = _codes(levels, own, label)
        return split._replace(branches={c: int(c not in left) for c in range(len(own.levels))})
    if own.kind == "ordered":
        left = _codes([threshold] if levels is None else levels, own, label)
        if levels is not None and len(left) <= max(left):
            raise ValueError(
                f"The levels of {label} are ordered, so those that go left must be the first of "
                f"{list(own.levels)!r:.200}."
            )
        if max(left) == len(own.levels) - 1:
            return split._replace(threshold=math.inf)
        return split._replace(threshold=max(left) + 1 / 2)
    if threshold is None:
        raise ValueError(f"The {own.kind} {label} has no levels: give a threshold.")
    return split._replace(threshold=_number(threshold, schema, index, label))


def _is_index(value: Any, size: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and 0 <= int(value) < size


def _position(feature: Any, schema: Schema) -> int:
    if isinstance(feature, str) and schema.names and feature in schema.names:
        return schema.names.index(feature)
    if _is_index(feature, schema.n_features):
        return int(feature)
    names = f", or one of {list(schema.names)!r:.200}" if schema.names else ""
    raise ValueError(
        f"The model has no feature {feature!r:.80}. Give an index from 0 to "
        f"{schema.n_features - 1}{names}."
    )


def _codes(levels: Any, feature: Feature, label: str) -> set[int]:
    is_list = isinstance(levels, Iterable) and not isinstance(levels, str | bytes | Mapping)
    if not (listed := list(levels) if is_list else []):
        raise ValueError(
            f"levels must list the levels of {label} that go left. Got {levels!r:.80}."
        )
    codes = set()
    for level in listed:
        if (code := feature.index.find(plain(level))) is None:
            raise ValueError(
                f"{level!r:.80} is not a level of {label}, which has {list(feature.levels)!r:.200}."
            )
        codes.add(code)
    return codes


def _number(threshold: Any, schema: Schema, index: int, label: str) -> float:
    """A plain number is taken as the tree's own, as `Split.threshold` gives it for a date."""
    if isinstance(threshold, Real) and not isinstance(threshold, np.timedelta64):
        number = float(threshold)
    else:
        try:
            number = float(read_grid(np.array([[threshold]]), schema, [index]).item())
        except TypeError, ValueError:
            number = math.nan
    if math.isnan(number):
        kind = schema.features[index].kind
        raise ValueError(f"threshold must be a value of the {kind} {label}. Got {threshold!r:.80}.")
    return number
