"""What the search minimises: a leaf's loss, and each row's loss in a leaf that is not its own.

Losses are divided by the total weight and averaged over the outputs, as `ccp_alpha` is.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import Rules, Targets, unit_of
from fasttree._kernels.engine import Leaves
from fasttree._tree import Tree
from fasttree._tree.tree import likeliest

Rows = NDArray[np.intp]  # increasing places among the training rows
Floats = NDArray[np.float64]

# A leaf that lacks a class is taken to give it this share, so that a row may still move there.
_LEAST_SHARE = 1e-4
_ABOVE_ANY_LOSS = 2.0**64


class LeafFigures(NamedTuple):
    """A node's figures if it were not split."""

    loss: float
    impurity: float  # settles ties; 0 where the loss is itself an impurity
    value: Floats  # as in `Tree.value`


class Objective(ABC):
    """A loss on the training rows, in units in which its sums neither overflow nor vanish."""

    # Whether the engine's criterion is this loss, so that its best cut is the best last split.
    is_impurity: ClassVar[bool] = True

    def __init__(self, targets: Targets, rules: Rules) -> None:
        weights = targets.weights
        if weights is not None and weights.min() < weights.max():
            weights = (weights / unit_of(weights)).clip(min=np.finfo(np.float64).tiny)
        else:
            weights = None
        self.targets = targets._replace(weights=weights)
        self.total_weight = float(targets.n_rows if weights is None else weights.sum())
        self.leaf_price = min(rules.ccp_alpha, _ABOVE_ANY_LOSS)
        self._leaves = Leaves(targets.values.copy(), weights, targets.n_classes, rules.criterion)

    def targets_of(self, rows: Rows) -> Targets:
        """The targets and weights of some rows."""
        return self.targets.at(rows)

    def weights_of(self, rows: Rows) -> Floats | None:
        """The weights of some rows; None if all rows weigh alike."""
        return None if self.targets.weights is None else self.targets.weights.take(rows)

    def weight_of(self, rows: Rows) -> float:
        """The total weight of some rows."""
        weights = self.weights_of(rows)
        return len(rows) if weights is None else float(weights.sum())

    def leaves_of(self, tree: Tree) -> list[LeafFigures]:
        """The figures of each node of a tree that the engine grew on `targets_of` some rows."""
        shares = tree.nodes["weight"] / self.total_weight
        losses = (self.node_losses(tree) * shares).tolist()
        ties = (
            [0.0] * len(losses) if self.is_impurity else (tree.nodes["impurity"] * shares).tolist()
        )
        return list(map(LeafFigures, losses, ties, tree.value, strict=True))

    @staticmethod
    def node_losses(tree: Tree) -> Floats:
        """The mean loss of the rows in each node of a tree."""
        return tree.impurity

    def leaf_of(self, rows: Rows) -> LeafFigures:
        """The figures of a leaf that holds these rows."""
        weight, impurity, value = self._leaves.figures_of(rows)
        return LeafFigures(impurity * (weight / self.total_weight), 0.0, value)

    @abstractmethod
    def row_losses(self, leaf: LeafFigures, rows: Rows) -> NDArray[Any]:
        """What each row would lose in a leaf, for a unit of its weight, summed over outputs."""


class Errors(Objective):
    """The weight of the rows whose class is not their leaf's. Gini's impurity settles ties."""

    is_impurity = False

    @staticmethod
    def node_losses(tree: Tree) -> Floats:
        # Adding the losing shares keeps the digits that one less the winning share would cancel.
        return np.asarray(np.sort(tree.value)[:, :, :-1].sum(axis=(1, 2)) / tree.n_outputs)

    def leaf_of(self, rows: Rows) -> LeafFigures:
        weight, impurity, value = self._leaves.figures_of(rows)
        share = weight / self.total_weight
        losing = sum([sum(sorted(shares)[:-1]) for shares in value.tolist()])  # NumPy is slower
        return LeafFigures(losing / len(value) * share, impurity * share, value)

    def row_losses(self, leaf: LeafFigures, rows: Rows) -> NDArray[Any]:
        wrong = self.targets.values.take(rows, axis=1) != likeliest(leaf.value)[:, None]
        return np.asarray(wrong[0].view(np.int8) if len(wrong) == 1 else wrong.sum(axis=0))


class LogLoss(Objective):
    """The bits that the leaves' shares need to name the rows' classes: the entropy."""

    def row_losses(self, leaf: LeafFigures, rows: Rows) -> NDArray[Any]:
        bits = -np.log2(leaf.value.clip(min=_LEAST_SHARE))
        labels = self.targets.values.take(rows, axis=1)
        return np.asarray(sum(map(np.take, bits, labels, strict=True)))


class SquaredError(Objective):
    """The squared distance of the rows from their leaf's mean."""

    def __init__(self, targets: Targets, rules: Rules) -> None:
        unit = unit_of(targets.values)
        rules = rules._replace(ccp_alpha=rules.ccp_alpha / unit / unit)
        super().__init__(targets._replace(values=targets.values / unit), rules)

    def row_losses(self, leaf: LeafFigures, rows: Rows) -> NDArray[Any]:
        return np.asarray(((self.targets.values.take(rows, axis=1) - leaf.value) ** 2).sum(axis=0))
