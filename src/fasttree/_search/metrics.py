"""scikit-learn's usual metrics, for all the cut-backs of a tree at once.

Each is a formula in sums over rows. It returns None for a case in which scikit-learn's
scorer warns or fails, and the search then calls that scorer.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._kernels.fitted.held_out import split_effects, step_losses
from fasttree._search.ranking import Floats, Moves, ordered_pairs, summed_precisions
from fasttree._tree import Tree
from fasttree._tree.tree import likeliest

CutBacks = tuple[NDArray[np.intp], int]  # the step that splits each node, and the number of steps


class HeldOut:
    """A fold's test targets, of shape (outputs, rows), and their weights."""

    def __init__(self, values: NDArray[Any], weights: Floats | None) -> None:
        self.values = np.ascontiguousarray(values, dtype=np.float64)
        weights = np.ones(values.shape[1]) if weights is None else weights
        # Scaling the weights changes no metric, and keeps their products in range.
        self.weights = np.ldexp(weights, -np.frexp(weights.max())[1])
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
        self.is_tested = np.bincount(codes, minlength=len(classes)) > 0
        tested = np.flatnonzero(self.is_tested)
        self.same_classes = len(trained) > 1 and np.array_equal(trained, tested)
        self.is_binary = self.same_classes and len(classes) == 2
        self.second_is_one = self.is_binary and classes.tolist() in ([0, 1], [-1, 1])
        self.all_have_weight = self.same_classes and self.class_weights.all()


class Losses:
    """Sums of loss over held-out rows that end at the nodes `ends`, for sequences of cut-backs."""

    def __init__(
        self, tree: Tree, ends: NDArray[np.intp], held_out: Any, sequences: list[CutBacks]
    ) -> None:
        self.value, self.held_out = tree.value, held_out
        self._tree, self._ends, self._sequences = tree, ends, sequences

    def of_distances(self, power: int) -> Floats:
        """Sums of a power of the errors, of shape (outputs, cut-backs)."""
        outputs = zip(self.value.swapaxes(0, 1), self.held_out.values, strict=True)
        return np.array([self._sum(table, truth, power) for table, truth in outputs])

    def of_costs(self, costs: NDArray[Any]) -> Floats:
        """Sums of `costs[node, label]`, one for each cut-back."""
        return self._sum(costs, self.held_out.values[0])

    @cached_property
    def of_classes(self) -> Floats:
        """The weight rightly predicted as each class, and then all that is predicted as it.

        The shape is (2, classes, cut-backs).
        """
        members = [self.held_out.codes == code for code in range(len(self.held_out.classes))]
        pairs = [*zip(self.hits.T[..., np.newaxis], members, strict=True)]
        sides = [0, 1], [1, 1]  # what a row outside the class and one inside it each count for
        return np.array(
            [[self._sum(hits * side, truth) for hits, truth in pairs] for side in sides]
        )

    def of_ranks(self, code: int, measure: Callable[[Moves], Floats]) -> Floats:
        """A measure of how a class's probability ranks its rows, for each cut-back."""
        is_member, n_nodes = self.held_out.codes == code, len(self.value)
        # With a node's depth as the loss, each split adds 1 for every row that it passes on. So
        # its effect is the weight of those rows: first of those outside the class, then inside.
        depths = self._tree.depths[:, np.newaxis]
        passed = np.array(
            [self._effects(depths * side, is_member)[1:].sum(1) for side in np.eye(2)]
        )
        slots = np.where(is_member, n_nodes + self._ends, self._ends)
        stopped = np.bincount(slots, self.held_out.weights, 2 * n_nodes)
        # Rows arrive at a node when its parent splits, and leave when it does.
        weights = np.hstack([passed + stopped.reshape(2, -1), -passed])
        moved = np.flatnonzero(weights.any(axis=0))
        _, ranks = np.unique(self.shares[moved % n_nodes, code], return_inverse=True)
        results = []
        for opens, n_steps in self._sequences:
            steps = np.concatenate([[0], opens[self._tree.parents[1:]], opens])[moved]
            order = np.argsort(steps, kind="stable")[: np.count_nonzero(steps < n_steps)]
            others, members = weights[:, moved[order]]
            results.append(measure(Moves(steps[order], ranks[order], others, members, n_steps)))
        return np.concatenate(results)

    @cached_property
    def shares(self) -> Floats:
        """Each node's probabilities of all classes, trained or not."""
        shares = np.zeros((len(self.value), len(self.held_out.classes)))
        shares[:, self.held_out.trained] = self.value[:, 0]
        return shares

    @cached_property
    def hits(self) -> Any:
        """Whether each node predicts each class."""
        return np.equal.outer(likeliest(self.shares), np.arange(self.shares.shape[1]))

    def _sum(self, table: NDArray[Any], truth: NDArray[Any], power: int = 0) -> Floats:
        effects = self._effects(table, truth, power)
        return np.concatenate([step_losses(effects, *each) for each in self._sequences])

    def _effects(self, table: NDArray[Any], truth: NDArray[Any], power: int = 0) -> Floats:
        return split_effects(
            self._tree.parents,
            self._ends,
            truth.astype(np.float64, copy=False),
            self.held_out.weights,
            np.ascontiguousarray(table, dtype=np.float64),
            power,
        )


def _neg_mean_absolute_error(losses: Losses) -> Any:
    return -(losses.of_distances(1) / losses.held_out.total).mean(axis=0)


def _neg_mean_squared_error(losses: Losses) -> Any:
    return -(losses.of_distances(2) / losses.held_out.total).mean(axis=0)


def _neg_root_mean_squared_error(losses: Losses) -> Any:
    return -np.sqrt(losses.of_distances(2) / losses.held_out.total).mean(axis=0)


def _r2(losses: Losses) -> Any:
    spread = losses.held_out.spread
    if not spread.all():
        return None
    return (1 - losses.of_distances(2) / spread[:, np.newaxis]).mean(axis=0)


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
    if not losses.held_out.second_is_one:
        return None
    return -losses.of_costs(losses.shares[:, ::-1] ** 2) / losses.held_out.total


def _f_score(recall_share: float, average: str, losses: Losses) -> Any:
    """A weighted harmonic mean of precision and recall, for class 1 or averaged over classes."""
    held_out = losses.held_out
    if not (held_out.same_classes or held_out.weights.all()):
        return None  # scikit-learn counts a class that is predicted only for rows of weight zero
    found, predicted = losses.of_classes
    base = recall_share * held_out.class_weights[:, np.newaxis] + (1 - recall_share) * predicted
    scores = np.divide(found, base, out=np.zeros_like(found), where=base > 0)
    if not average:
        return scores[1] if held_out.second_is_one else None
    if average == "_macro":
        counted = (predicted > 0) | held_out.is_tested[:, np.newaxis]
        return scores.sum(axis=0) / counted.sum(axis=0)
    return np.average(scores, axis=0, weights=held_out.class_weights)


def _matthews_corrcoef(losses: Losses) -> Any:
    actual = losses.held_out.class_weights[:, np.newaxis]
    found, predicted = losses.of_classes
    covariance = found.sum(axis=0) * actual.sum() - (actual * predicted).sum(axis=0)
    spreads = [(each * (each.sum(axis=0) - each)).sum(axis=0) for each in (actual, predicted)]
    scale = np.sqrt(spreads[0] * spreads[1])
    return np.divide(covariance, scale, out=np.zeros_like(scale), where=scale > 0)


def _area(losses: Losses, code: int) -> Any:
    """The area under the ROC curve of one class against the rest."""
    weights = losses.held_out.class_weights
    return losses.of_ranks(code, ordered_pairs) / (weights[code] * np.delete(weights, code).sum())


def _roc_auc(losses: Losses) -> Any:
    held_out = losses.held_out
    return _area(losses, 1) if held_out.is_binary and held_out.all_have_weight else None


def _roc_auc_ovr(losses: Losses, *, weighted: bool = False) -> Any:
    class_weights = losses.held_out.class_weights
    if len(class_weights) == 2 or not losses.held_out.all_have_weight:
        return _roc_auc(losses)
    areas = [_area(losses, code) for code in range(len(class_weights))]
    return np.average(areas, axis=0, weights=class_weights if weighted else None)


def _average_precision(losses: Losses) -> Any:
    if not (losses.held_out.second_is_one and losses.held_out.all_have_weight):
        return None
    return losses.of_ranks(1, summed_precisions) / losses.held_out.class_weights[1]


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
    "matthews_corrcoef": _matthews_corrcoef,
    "roc_auc": _roc_auc,
    "roc_auc_ovr": _roc_auc_ovr,
    "roc_auc_ovr_weighted": partial(_roc_auc_ovr, weighted=True),
    "average_precision": _average_precision,
}
for _name, _recall_share in {"precision": 0, "f1": 0.5, "recall": 1}.items():
    OF_LABELS[f"{_name}_micro"] = _accuracy
    for _average in ("", "_macro", "_weighted"):
        OF_LABELS[_name + _average] = partial(_f_score, _recall_share, _average)
