"""How each leaf of a tree does on some rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fasttree._describe.literals import counted
from fasttree._describe.wording import Wording, percent
from fasttree._input.frames import is_dask
from fasttree._input.targets import check_outputs, label_codes, read_values, read_weights
from fasttree.export._intervals import Floats, means, rates
from fasttree.export._leaves import Leaf, LeafReport
from fasttree.export._subject import Subject

# What the leaves predict, under the criteria for which that is not the mean.
_STATISTICS = {"absolute_error": "median", "quantile": "quantile"}


def leaf_report(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    event: Any = None,
    sample_weight: ArrayLike | None = None,
    target: int | None = None,
    feature_names: Iterable[str] | None = None,
    decimals: int = 3,
) -> LeafReport:
    """Report how each leaf does on some rows, beside what it learned in training.

    The intervals hold for rows that the fit has not seen. On its own rows a tree flatters itself.

    Parameters
    ----------
    model : estimator
        A fitted tree, or a Pipeline or search that ends in one.
    X, y
        The rows and their outcomes, as `model.score` takes them.
    event : label, optional
        The class whose rate to report. By default the second of two classes, and among more the
        one that each leaf predicts.
    sample_weight : array-like of shape (n_samples,), optional
        How much each row matters. Only the ratios count, and rows of weight zero are left out.
    target : int, optional
        Which output to report, if there are several.
    feature_names, decimals
        As for `export_rules`.

    Returns
    -------
    LeafReport
        A `Leaf` for each leaf, even one that no row reaches, and for each split at which some rows
        stop. It prints as a table, and has a `to_frame` method.

    Examples
    --------
    >>> from fasttree import DecisionTreeClassifier, leaf_report
    >>> model = DecisionTreeClassifier().fit([[1], [2]], ["lost", "repaid"])
    >>> X, y = [[1]] * 10 + [[2]] * 40, ["lost"] * 6 + ["repaid"] * 44
    >>> leaf_report(model, X, y, event="lost", feature_names=["income"])
    Rate of lost in 50 rows: 12%
    node  rows  share  rate    95% interval  lift  train  rule
       1    10    20%   60%  26.2% to 87.8%  5.00   100%  income <= 1.5
       2    40    80%    0%      0% to 8.8%  0.00     0%  income > 1.5
    """
    subject = Subject(model, feature_names)
    wording, tree = Wording(subject, decimals), subject.tree
    output, code = subject.chosen_output(target), None
    if event is not None or (subject.classes and tree.n_classes[output] <= 2):
        code = subject.class_code(event, "event", output)
    rows = _read_rows(subject, X, y, sample_weight, output)
    n_rows = np.bincount(rows.nodes, minlength=tree.node_count)
    stops = np.flatnonzero((n_rows > 0) & ~tree.is_leaf)
    conditions = _conditions(wording, set(stops.tolist()))
    nodes = np.fromiter(conditions, np.intp)
    position = np.empty(tree.node_count, np.intp)
    position[nodes] = np.arange(len(nodes))
    groups = position[rows.nodes]

    if subject.classes is None:
        codes, events = np.zeros(len(nodes), np.intp), [None] * len(nodes)
        found = means(rows.outcomes, groups, rows.weights, len(nodes))
        overall = np.full(len(nodes), rows.outcomes @ (rows.weights / rows.weights.sum()))
        topic, total = "Mean", wording.number(overall[0])
    else:
        codes = tree.winners[nodes, output] if code is None else np.full(len(nodes), code)
        events = [*map(subject.labels[output].__getitem__, codes.tolist())]
        hits = rows.outcomes == codes[groups]
        found = rates(hits, groups, rows.weights, len(nodes))
        # An unseen label's code, -1, is tallied first and dropped.
        tallies = np.bincount(rows.outcomes + 1, rows.weights, tree.n_classes[output] + 1)
        overall = tallies[1:][codes] / tallies.sum()
        whose = "each leaf's class" if code is None else wording.class_name(output, code)
        topic, total = f"Rate of {whose}", percent(float(np.average(hits, weights=rows.weights)))

    figures = (
        n_rows[nodes],
        n_rows[nodes] / len(groups),
        *found,
        found.mean / np.where(overall == 0, np.nan, overall),
        tree.value[nodes, output, codes],
        tree.n_node_samples[nodes],
    )
    leaves = map(
        Leaf,
        conditions,
        conditions.values(),
        events,
        *(each.tolist() for each in figures),
        strict=False,
    )
    weighted = "" if sample_weight is None else "weighted "
    title = f"{topic} in {counted(len(groups), f'{weighted}row')}: {total}"
    return LeafReport([*leaves], title, _notes(subject, rows, output), decimals)


class _RoutedRows(NamedTuple):
    """The rows of positive weight."""

    nodes: NDArray[np.intp]
    outcomes: NDArray[Any]  # values, or class codes with -1 for a label that the fit never saw
    weights: Floats  # scaled to at most 1, so that their sum is finite


def _read_rows(subject: Subject, X: Any, y: Any, sample_weight: Any, output: int) -> _RoutedRows:
    if is_dask(X):
        from fasttree._distributed.predictions import rows_for_report

        table = X, y, sample_weight
        nodes, y, sample_weight = rows_for_report(subject.estimator, subject.transform, *table)
    else:
        nodes = subject.estimator.apply(subject.transform(X))
    if subject.classes is None:
        outcomes = read_values(y, len(nodes)).values
        check_outputs(len(outcomes), subject.tree.n_outputs)
    else:
        outcomes = label_codes(y, subject.classes, len(nodes))
        if (outcomes[output] < 0).all():
            raise ValueError(
                f"y holds none of the model's classes, {subject.labels[output]!r:.200}. "
                "Give it the labels that the model was fitted on."
            )
    weights = read_weights(sample_weight, len(nodes))
    if weights is None:
        return _RoutedRows(nodes, outcomes[output], np.ones(len(nodes)))
    weights = weights / weights.max()
    kept = weights > 0
    return _RoutedRows(nodes[kept], outcomes[output][kept], weights[kept])


def _conditions(wording: Wording, stops: set[int]) -> dict[int, tuple[str, ...]]:
    """The conditions for ending at each leaf, and at the inner nodes `stops`."""
    conditions = {}
    for (node, _, _, is_open), clauses in wording.paths():
        if not is_open:
            conditions[node] = clauses
        elif node in stops:
            name = wording.name(wording.subject.tree.feature[node])
            conditions[node] = (*clauses, f"no branch takes {name}")
    return conditions


def _notes(subject: Subject, rows: _RoutedRows, output: int) -> list[str]:
    """What a reader must know before comparing the figures."""
    notes = []
    if subject.is_weighted:
        notes.append("The training figures are under the weights of the fit.")
    if subject.is_smoothed:
        notes.append("The training figures are smoothed, as the predictions are.")
    if statistic := _STATISTICS.get(subject.estimator.criterion):
        is_within = rows.outcomes <= subject.tree.value[rows.nodes, output, 0]
        within = percent(float(np.average(is_within, weights=rows.weights)))
        notes.append(
            f"The training figure is a {statistic}, not a mean. It is not exceeded by {within} "
            "of these rows."
        )
    if not subject.tree.n_node_samples.all():
        notes.append("A leaf without training rows has its parent's figure.")
    if subject.classes and (n_unseen := int((rows.outcomes < 0).sum())):
        notes.append(
            f"Labels that the fit never saw are not the event: {counted(n_unseen, 'row')}."
        )
    return notes
