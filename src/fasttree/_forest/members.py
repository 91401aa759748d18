"""A forest's members as they stand, ready to predict.

`estimators_` is a plain list, which users slice, edit and extend with other forests' trees. So each
call checks that it still holds the same trees, and trees that were fitted on other levels or on
fewer classes form groups of their own, which read X in their own way.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._base import BaseTree, Classes
from fasttree._core.records import Table
from fasttree._input.targets import class_positions
from fasttree._schema import Schema
from fasttree._tree import Tree
from fasttree._tree.ensemble import Ensemble, safe_scale

Reader = Callable[[Schema], Table]  # reads the caller's X


class Group(NamedTuple):
    """Members that agree on what the numbers in their trees mean."""

    schema: Schema
    classes: Classes
    positions: list[int]  # in `estimators_`


def _groups_of(
    members: Sequence[Any], schema: Schema, classes: Classes, n_outputs: int
) -> list[Group]:
    """The groups. That which agrees with the forest has its very `schema` and `classes`."""
    groups = [Group(schema, classes, [])]
    for position, member in enumerate(members):
        if not isinstance(member, BaseTree) or not member.__sklearn_is_fitted__():
            kind = type(member)
            raise TypeError(
                f"estimators_[{position}] must be a fitted tree of fasttree's. Got "
                f"{'an unfitted ' * isinstance(member, BaseTree)}{kind.__module__}.{kind.__name__}."
            )
        own = Group(member.schema_, member._class_lists(), [])
        if member.n_outputs_ != n_outputs or (own.classes is None) != (classes is None):
            raise ValueError(f"estimators_[{position}] does not predict the forest's outputs.")
        group = next((group for group in groups if _agree(group, own)), own)
        if group is own:
            groups.append(own)
        group.positions.append(position)
    if len(members) == 0:
        raise ValueError("This forest has no trees: its estimators_ is empty.")
    return [group for group in groups if group.positions]


def are_alike(members: Sequence[Any], schema: Schema, classes: Classes, n_outputs: int) -> bool:
    """Whether all members agree with the forest."""
    groups = _groups_of(members, schema, classes, n_outputs)
    return all(group.schema is schema and group.classes is classes for group in groups)


def _agree(one: Group, other: Group) -> bool:
    same_schema = one.schema is other.schema or one.schema == other.schema
    return same_schema and all(
        map(np.array_equal, one.classes or (), other.classes or (), strict=True)
    )


def _columns_of(group: Group, classes: Classes) -> list[NDArray[np.intp]] | None:
    """Where each of a group's classes is among the forest's; None if they are the same."""
    if group.classes is None or classes is None or group.classes is classes:
        return None
    return class_positions(group.classes, classes, f"estimators_[{group.positions[0]}]")


class Panel:
    """The members at one moment, which it does not follow."""

    def __init__(
        self, members: Sequence[Any], schema: Schema, classes: Classes, n_outputs: int
    ) -> None:
        self._groups = _groups_of(members, schema, classes, n_outputs)
        self.trees: list[Tree] = [member.tree_ for member in members]
        self._shape = n_outputs, max(map(len, classes)) if classes else 1
        self._scale = safe_scale(self.trees)
        self._columns = [_columns_of(group, classes) for group in self._groups]
        self._ensembles = [
            Ensemble([self.trees[position] for position in group.positions], self._scale)
            for group in self._groups
        ]

    def mean_value(self, read: Reader, threads_for: Callable[[int], int]) -> NDArray[np.float64]:
        """The mean of the trees' values for each row, in the shape (rows, outputs, classes)."""
        total = None
        for group, ensemble, columns in zip(
            self._groups, self._ensembles, self._columns, strict=True
        ):
            table = read(group.schema)
            sums = ensemble.sums(table, threads_for(table.n_rows * len(self.trees)))
            if columns is not None:
                sums, own = np.zeros((len(sums), *self._shape)), sums
                for output, places in enumerate(columns):
                    sums[:, output, places] = own[:, output, : len(places)]
            total = sums if total is None else np.add(total, sums, out=total)
        assert total is not None
        total /= len(self.trees) * self._scale
        return total

    def ask(self, read: Reader, question: Callable[[Tree, Table], Any]) -> list[Any]:
        """Each tree's answer about X, as that tree reads it."""
        answers: list[Any] = [None] * len(self.trees)
        for group in self._groups:
            table = read(group.schema)
            for position in group.positions:
                answers[position] = question(self.trees[position], table)
        return answers


class PanelCache:
    """The last panel, since making one costs far more than predicting a row. It is not pickled."""

    panel: Panel | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return PanelCache, ()

    def holding(self, members: Sequence[Any]) -> Panel | None:
        """The panel, if it is of these members' trees."""
        panel = self.panel
        trees = [getattr(member, "tree_", None) for member in members]
        return panel if panel is not None and panel.trees == trees else None
