"""The one description of a node's branches, which every view reads."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fasttree._tree import Tree


class Threshold(NamedTuple):
    """A split's threshold, and the node's nearest training values on either side of it."""

    threshold: float
    below: float
    above: float

    @property
    def is_edited(self) -> bool:
        """Whether the threshold was moved off the gap between the values that it parted."""
        return not self.below <= self.threshold < self.above


class Condition(NamedTuple):
    """The values of one feature that take a branch, or every branch of a path.

    A value that is present passes if `low < x <= high`. A level passes if it is in `codes`, or,
    where there is a `barred` set, if it is not in that: so do levels that the fit never saw.
    """

    feature: int
    missing: bool  # whether a missing value passes
    present: bool = True  # whether any other value can
    low: Threshold | None = None
    high: Threshold | None = None
    codes: frozenset[int] | None = None  # None for a feature that is cut at thresholds
    barred: frozenset[int] | None = None

    @property
    def is_default(self) -> bool:
        """Whether the branch takes every row that its siblings do not."""
        return self.missing and (self.codes is None or self.barred is not None)

    def then(self, deeper: Condition) -> Condition:
        """The values that pass both this and a condition further down the same path.

        The deeper one need not be the tighter, since a split above it may have been edited.
        """
        codes, barred, present = deeper.codes, None, self.present and deeper.present
        if self.codes is not None and deeper.codes is not None:
            if self.barred is not None:
                codes = deeper.codes - self.barred
                barred = None if deeper.barred is None else self.barred | deeper.barred
            elif deeper.barred is not None:
                codes = self.codes - deeper.barred
            else:
                codes = self.codes & deeper.codes
            present = bool(codes) or barred is not None
        return Condition(
            self.feature,
            self.missing and deeper.missing,
            present,
            max(filter(None, (deeper.low, self.low)), default=None),
            min(filter(None, (deeper.high, self.high)), default=None),
            codes,
            barred,
        )


Region = dict[int, Condition]  # a path's conditions, merged by feature


def narrowed(region: Region, condition: Condition) -> Region:
    """The part of a region that takes one more branch."""
    earlier = region.get(condition.feature)
    return region | {condition.feature: earlier.then(condition) if earlier else condition}


class Visit(NamedTuple):
    """A node on a walk, and the branch that led to it."""

    node: int
    depth: int  # from the start of the walk
    condition: Condition | None  # None at the start
    is_open: bool  # whether the walk goes on to the node's children


class Branches:
    """A tree's splits as conditions, worked out only for the nodes that a view reaches.

    A row whose level a node never saw may pass none of its conditions. It stops at that node.
    """

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._splits = tree.nodes[["feature", "missing_branch", "threshold", "below", "above"]]

    def of(self, node: int) -> list[tuple[int, Condition]]:
        """Each child of a node, with the condition for reaching it."""
        children = self.tree.children(node).tolist()
        if not children:
            return []
        feature, missing_branch, *numbers = self._splits[node].item()
        cut = Threshold(*numbers)
        if math.isnan(cut.threshold):
            bare = [Condition(feature, each == missing_branch) for each in range(len(children))]
            conditions = self._with_levels(node, bare)
        else:
            parts_values = cut.threshold < math.inf  # infinity parts all values from the gaps
            bound = cut if parts_values else None
            conditions = [
                Condition(feature, missing_branch == 0, high=bound),
                Condition(feature, missing_branch == 1, present=parts_values, low=bound),
            ]
        return list(zip(children, conditions, strict=True))

    def _with_levels(self, node: int, conditions: list[Condition]) -> list[Condition]:
        start, stop = self.tree.level_starts[node : node + 2]
        listed: list[list[int]] = [[] for _ in conditions]
        for _, code, branch in self.tree.levels[start:stop].tolist():
            listed[branch].append(code)
        codes = [frozenset(each) for each in listed]
        return [
            condition._replace(codes=codes[branch], barred=codes[1 - branch])
            if condition.missing and not self.tree.nodes["stops_unseen"][node]
            else condition._replace(codes=codes[branch], present=bool(codes[branch]))
            for branch, condition in enumerate(conditions)
        ]

    def walk(
        self, root: int = 0, max_depth: int | None = None, among: set[int] | None = None
    ) -> Iterator[Visit]:
        """Visit a subtree in pre-order, down to `max_depth` and only at the nodes `among`."""
        stack: list[tuple[int, int, Condition | None]] = [(root, 0, None)]
        while stack:
            node, depth, condition = stack.pop()
            branches = [] if depth == max_depth else self.of(node)
            if among is not None:
                branches = [branch for branch in branches if branch[0] in among]
            yield Visit(node, depth, condition, bool(branches))
            stack.extend((child, depth + 1, passed) for child, passed in reversed(branches))

    def regions(self) -> Iterator[tuple[Visit, Region]]:
        """Visit the whole tree in pre-order, with the region that reaches each node."""
        path: list[Region] = []
        for visit in self.walk():
            del path[visit.depth :]
            path.append(narrowed(path[-1], visit.condition) if visit.condition else {})
            yield visit, path[-1]

    def top(self, root: int, most_ends: int, most_depth: int) -> set[int]:
        """As many whole levels of a subtree as fit the limits.

        If the first level is too wide by itself, its heaviest branches stand for it.
        """
        tree, shown, level, n_ends = self.tree, {root}, [root], 1
        for _ in range(most_depth):
            families = [tree.children(node) for node in level]
            n_ends += sum(max(len(family) - 1, 0) for family in families)
            if n_ends > most_ends:
                if level == [root]:
                    heaviest = np.argsort(-tree.nodes["weight"][families[0]], kind="stable")
                    shown.update(families[0][heaviest[:most_ends]].tolist())
                break
            level = [child for family in families for child in family.tolist()]
            shown.update(level)
        return shown
