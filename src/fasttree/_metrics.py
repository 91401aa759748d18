"""scikit-learn's usual metrics, for all the cut-backs of a tree at once.

Each is a formula in sums of row losses. It returns None for a case in which scikit-learn's
scorer warns or fails, and the search then calls that scorer.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._kernels.held_out import split_effects, step_losses
from fasttree._tree import Tree

Floats = NDArray[np.float64]
Sequence = tuple[NDArray[np.intp], int]  # the step that splits each node, and the number of steps


class HeldOut:
    """A fold's test targets, of shape (outputs, rows), and their weights."""

    def __init__(self, values: NDArray[Any], weights: Floats | None) -> None:
        self.values = np.ascontiguousarray(values, dtype=np.float64)
        self.weights = np.ones(values.shape[1]) if weights is None else weights
        self.total = self.weights.sum()

    @cached_property
    def spread(self) -> Floats:
        """Each output's weighted sum of squared deviations from its mean."""
        means = np.average(self.values, axis=1, weights=self.weights, keepdims=True)
        spread: Floats = (self.weights * (self.values - means) ** 2).sum(axis=1)
        return spread


class HeldOutLabels(HeldOut):
    """One output's test labels, as positions in `classes`, of which the tree knows `trained`."""

    def __init__(
        self,
        codes: NDArray[np.int32],
        weights: Floats | None,
        classes: NDArray[Any],
        trained: NDArray[np.intp],
    ) -> None:
        super().__init__(codes[np.newaxis], weights)
        self.codes, self.classes, self.trained = codes, classes, trained
        self.class_weights = np.bincount(codes, self.weights, minlength=len(classes))
        tested = np.flatnonzero(np.bincount(codes))
        self.same_classes = len(trained) > 1 and np.array_equal(trained, tested)
        self.is_zero_one = self.same_classes and classes.tolist() == [0, 1]


class Losses:
    """Sums of loss over held-out rows that end at the nodes `ends`, for sequences of cut-backs."""

    def __init__(
        self, tree: Tree, ends: NDArray[np.intp], held_out: Any, sequences: list[Sequence]
    ) -> None:
        self.value, self.held_out = tree.value, held_out
        self._parents, self._ends, self._sequences = tree.parents, ends, sequences

    def of_distances(self, power: int) -> Floats:
        """Sums of a power of the errors, of shape (outputs, cut-backs)."""
        outputs = range(self.value.shape[1])
        return np.array([self._sum(self.value[:, output], power, output) for output in outputs])

    def of_costs(self, costs: NDArray[Any]) -> Floats:
        """Sums of `costs[node, label]`, one for each cut-back."""
        return self._sum(costs, power=0, output=0)

    @cached_property
    def shares(self) -> Floats:
        """Each node's probabilities of all classes, trained or not."""
        shares = np.zeros((len(self.value), len(self.held_out.classes)))
        shares[:, self.held_out.trained] = self.value[:, 0]
        return shares

    @cached_property
    def hits(self) -> Any:
        """Whether each node predicts each class."""
        return np.equal.outer(self.shares.argmax(axis=1), np.arange(self.shares.shape[1]))

    def _sum(self, table: NDArray[Any], power: int, output: int) -> Floats:
        effects = split_effects(
            self._parents,
            self._ends,
            self.held_out.values[output],
            self.held_out.weights,
            np.ascontiguousarray(table, dtype=np.float64),
            power,
        )
        return np.concatenate([step_losses(effects, *each) for each in self._sequences])


def _over_outputs(scores: Floats) -> Floats:
    mean: Floats = scores.sum(axis=0) / len(scores)
    return mean


def _neg_mean_absolute_error(losses: Losses) -> Floats:
    return -_over_outputs(losses.of_distances(1) / losses.held_out.total)


def _neg_mean_squared_error(losses: Losses) -> Floats:
    return -_over_outputs(losses.of_distances(2) / losses.held_out.total)


def _neg_root_mean_squared_error(losses: Losses) -> Floats:
    return -_over_outputs(np.sqrt(losses.of_distances(2) / losses.held_out.total))


def _r2(losses: Losses) -> Floats | None:
    spread = losses.held_out.spread
    if not spread.all():
        return None
    return _over_outputs(1 - losses.of_distances(2) / spread[:, np.newaxis])


def _accuracy(losses: Losses) -> Any:
    return losses.of_costs(losses.hits) / losses.held_out.total


def _balanced_accuracy(losses: Losses) -> Any:
    class_weights = losses.held_out.class_weights
    tested = class_weights > 0
    worth = np.divide(1, class_weights, out=np.zeros(len(tested)), where=tested)
    return losses.of_costs(losses.hits * worth) / tested.sum()


def _neg_log_loss(losses: Losses) -> Any:
    if not losses.held_out.same_classes:
        return None
    eps = np.finfo(np.float64).eps
    return -losses.of_costs(-np.log(losses.shares.clip(eps, 1 - eps))) / losses.held_out.total


def _neg_brier_score(losses: Losses) -> Any:
    if not losses.held_out.is_zero_one:
        return None
    return -losses.of_costs(losses.shares[:, ::-1] ** 2) / losses.held_out.total


def _f_score(recall_share: float) -> Callable[[Losses], Any]:
    """A weighted harmonic mean of the precision and the recall of class 1."""

    def score(losses: Losses) -> Any:
        if not losses.held_out.is_zero_one:
            return None
        found = losses.of_costs(losses.hits * [0, 1])
        predicted = losses.of_costs(losses.hits[:, [1, 1]])
        base = recall_share * losses.held_out.class_weights[1] + (1 - recall_share) * predicted
        return np.divide(found, base, out=np.zeros_like(found), where=base > 0)

    return score


Metrics = dict[str, Callable[[Losses], Floats | None]]

OF_VALUES: Metrics = {
    "r2": _r2,
    "neg_mean_absolute_error": _neg_mean_absolute_error,
    "neg_mean_squared_error": _neg_mean_squared_error,
    "neg_root_mean_squared_error": _neg_root_mean_squared_error,
}
OF_LABELS: Metrics = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "neg_log_loss": _neg_log_loss,
    "neg_brier_score": _neg_brier_score,
    "precision": _f_score(0),
    "f1": _f_score(0.5),
    "recall": _f_score(1),
}
