"""A tree with the names of its features and classes: all that a description reads."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._core.values import plain
from fasttree._describe.branches import Branches
from fasttree._describe.literals import value_text
from fasttree._schema import Schema
from fasttree._tree import Tree


class NamedTree:
    """A fitted tree, its branches, and the names of its features and classes.

    `classes` holds each output's labels, and is None for regression. Features that have no name
    get one from the pattern `unnamed`.
    """

    def __init__(
        self,
        tree: Tree,
        schema: Schema,
        classes: list[NDArray[Any]] | None,
        feature_names: Iterable[Any] | None = None,
        class_names: Any = None,
        unnamed: str = "x{}",
    ) -> None:
        self.tree, self.schema, self.classes = tree, schema, classes
        self.features = schema.features
        self.branches = Branches(tree)
        fitted, count = self._fitted_names(), len(self.features)
        if feature_names is None:
            self.names = fitted or [*map(unnamed.format, range(count))]
        else:
            self.names = _checked_names("feature_names", feature_names, fitted or [None] * count)
        self.class_names = self._class_names(class_names)

    def _fitted_names(self) -> list[str]:
        """The names that the features had at fit, if they had any."""
        return list(self.schema.names or ())

    def _class_names(self, given: Any) -> list[list[str]]:
        if self.classes is None:
            return []
        if given is None or isinstance(given, bool | np.bool_):
            given = self.classes
        elif len(self.classes) == 1:
            given = [given]
        if len(given) != len(self.classes):
            raise ValueError(f"class_names needs a list for each of {len(self.classes)} outputs.")
        return [
            _checked_names("class_names", names, labels)
            for names, labels in zip(given, self.classes, strict=True)
        ]

    @cached_property
    def gappy_features(self) -> set[int]:
        """The features that lacked a training value at some split on them."""
        nodes = self.tree.nodes
        return set(np.unique(nodes["feature"][nodes["saw_missing"] == 1]).tolist())

    @cached_property
    def is_weighted(self) -> bool:
        """Whether the nodes' statistics count some rows for more or less than one."""
        return bool((self.tree.nodes["weight"] != self.tree.nodes["n_rows"]).any())

    @property
    def is_smoothed(self) -> bool:
        """Whether the nodes' values lean on their ancestors'."""
        return self.tree.unsmoothed_value is not None

    def shares(self, node: int, output: int = 0) -> NDArray[np.float64]:
        """A node's class shares for one output, or its one predicted value."""
        return self.tree.value[node, output, : self.tree.n_classes.item(output)]

    def class_weights(self, node: int, output: int) -> list[float]:
        """Each class's weight among a node's training rows, which smoothing does not change."""
        tree = self.tree
        value = tree.value if tree.unsmoothed_value is None else tree.unsmoothed_value
        weight = tree.weighted_n_node_samples.item(node)
        return [share * weight for share in value[node, output, : tree.n_classes[output]].tolist()]

    def predictions(self, node: int) -> list[Any]:
        """What `predict` gives at a node for each output, as built-in values if possible."""
        if self.classes is None:
            return list(self.tree.value[node, :, 0].tolist())
        winners = self.tree.winners[node].tolist()
        return [labels[code] for labels, code in zip(self.labels, winners, strict=True)]

    @cached_property
    def labels(self) -> list[list[Any]]:
        """Each output's classes, as built-in values if possible."""
        return [
            list(labels) if labels.dtype.kind in "Mm" else labels.tolist()
            for labels in self.classes or ()
        ]

    def class_code(self, label: Any, argument: str, output: int = 0) -> int:
        """The position of the class that an argument names. None names the second of two."""
        if self.classes is None:
            raise ValueError(f"{argument} is for classifiers: a regressor has no classes.")
        labels = self.labels[output]
        if label is None and len(labels) <= 2:
            return len(labels) - 1
        if not (isinstance(label, Hashable) and label in labels):
            raise ValueError(
                f"Choose the class whose probability you want: {argument} must be one of "
                f"{labels!r:.200}. Got {label!r:.80} instead."
            )
        return labels.index(label)

    def chosen_output(self, target: int | None) -> int:
        """The output that a view of one output shows."""
        n_outputs = self.tree.n_outputs
        if target is None and n_outputs > 1:
            raise ValueError(f"This tree has {n_outputs} outputs: choose one with target=.")
        check_integer("target", target, most=n_outputs - 1, optional=True)
        return target or 0


def one_or_all(values: list[Any]) -> Any:
    """The value of a lone output, or a tuple for several."""
    return values[0] if len(values) == 1 else tuple(values)


def check_integer(
    name: str, value: Any, least: int = 0, most: float = np.inf, *, optional: bool = False
) -> None:
    """Refuse an argument that is not an integer in a range."""
    if value is None and optional:
        return
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        span = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be an integer {span}. Got {value!r} instead.")


def _checked_names(argument: str, names: Any, fitted: Any) -> list[str]:
    """Names to show in place of the fitted names or labels."""
    count = len(fitted)
    if isinstance(names, str | Mapping | set) or not isinstance(names, Iterable):
        raise ValueError(f"{argument} must be a list of {count} names. Got {names!r} instead.")
    given = list(names)
    if len(given) != count:
        raise ValueError(f"{argument} must contain {count} elements, got {len(given)}.")
    if names is fitted:
        return [str(name) for name in given]
    if trades := _trades(given, fitted, str) or _trades(given, fitted, _loosely):
        new, old = (str(each[trades[0]]) for each in (given, fitted))
        raise ValueError(
            f"{argument} is a reordering of the fitted names: it would show {old!r} as {new!r}. "
            f"Give the names in the fitted order, or leave {argument} out."
        )
    return [str(name) for name in given]


def _loosely(name: Any) -> str:
    """A name less its case, its surrounding space and its type."""
    return value_text(plain(name)).strip('" ').casefold()


def _trades(given: list[Any], fitted: Any, key: Callable[[Any], str]) -> list[int]:
    """The positions at which fitted names have traded places.

    A shift, such as classes 0 and 1 named "1" and "2", is a renaming and no trade.
    """
    new, old = [*map(key, given)], [*map(key, fitted)]
    shared = set(new) & set(old)
    moved = [i for i in range(len(new)) if new[i] != old[i] and {new[i], old[i]} <= shared]
    return moved if {new[i] for i in moved} == {old[i] for i in moved} else []
