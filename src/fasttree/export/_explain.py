"""One row's way through a tree."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_series

from fasttree._core.records import Table
from fasttree._core.values import plain
from fasttree._describe.branches import Condition, Threshold
from fasttree._describe.literals import counted, value_text
from fasttree._describe.named import one_or_all
from fasttree._describe.wording import Wording, percent
from fasttree._input.table import column_of, read_row, read_training
from fasttree._schema import UNSEEN
from fasttree.export._subject import Subject
from fasttree.export._tables import aligned

MOST_LEVELS = 5  # in a printed step


class Step(NamedTuple):
    """One split on a row's path.

    Attributes
    ----------
    node : int
        The node that the step leads to.
    feature : str
        The column tested.
    value : object
        The row's value in it; None if that is missing.
    condition : str
        The branch taken.
    n_rows : int
        The number of training rows that came this far.
    before, after : float
        The predicted value, or the probability of the class finally predicted, on either side of
        the step. Tuples for several outputs.
    """

    node: int
    feature: str
    value: Any
    condition: str
    n_rows: int
    before: Any
    after: Any


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why a tree predicts what it does for one row. It prints as text.

    Attributes
    ----------
    steps : list of Step
        The splits passed, from the root.
    leaf : int
        The id that `apply` gives.
    prediction : label or float
        What `predict` gives; a tuple for several outputs.
    """

    steps: list[Step]
    leaf: int
    prediction: Any
    _text: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text


def explain(
    model: Any, row: Any, *, feature_names: Iterable[str] | None = None, decimals: int = 3
) -> Explanation:
    """Follow one row down a tree, showing its value at each split and how the prediction moves.

    Parameters
    ----------
    model : estimator
        A fitted tree, or a Pipeline or search that ends in one.
    row : dict, pandas Series, sequence, or table of one row
        The row, as `model` takes it.
    feature_names : list of str, optional
        Names to show instead of the fitted ones.
    decimals : int, default=3
        The decimals to show. A threshold gets more if it needs them to part the training values,
        or to show which side the row is on.

    Returns
    -------
    Explanation
        The steps and the prediction.

    Examples
    --------
    >>> from fasttree import DecisionTreeRegressor, explain
    >>> model = DecisionTreeRegressor().fit([[1], [2]], [10, 20])
    >>> explain(model, [1.8], feature_names=["size"])
    value      rows  step
       15         2  all rows
       20  +5     1  size is 1.8, so size > 1.5
    prediction: 20 (node 2, 1 row)
    """
    subject = Subject(model, feature_names)
    wording = Wording(subject, decimals)
    row, table = transformed_row(subject, row)
    leaf = int(subject.tree.route(table)[0])
    path = subject.tree.lineage(leaf)
    outputs = range(subject.tree.n_outputs)
    tracked = subject.tree.value[path][:, outputs, subject.tree.winners[leaf]]

    steps, stories = [], ["all rows"]
    for (parent, node), (before, after) in zip(pairwise(path), pairwise(tracked), strict=True):
        condition = dict(subject.branches.of(parent))[node]
        number, value, story = _look_up(wording, row, table, condition.feature)
        condition = _around(condition, number)
        full = replace(wording, show_missing=math.isnan(number))
        name, taken = subject.names[condition.feature], full.branch(condition)
        brief = replace(full, most_levels=MOST_LEVELS).branch(condition)
        stories.append(f"{story}, so {wording.name(condition.feature)} {brief}")
        moved = (one_or_all(each.tolist()) for each in (before, after))
        n_rows = int(subject.tree.n_node_samples[node])
        steps.append(Step(node, name, value, f"{name} {taken}", n_rows, *moved))

    lines = _table_lines(wording, path, tracked, stories)
    if not subject.tree.is_leaf[leaf]:
        story = _look_up(wording, row, table, int(subject.tree.feature[leaf]))[2]
        lines.append(f"{story}: no branch takes it, so the row stops here")
    rows = counted(int(subject.tree.n_node_samples[leaf]), "row")
    lines.append(f"prediction: {wording.prediction(leaf)} (node {leaf}, {rows})")
    return Explanation(steps, leaf, one_or_all(subject.predictions(leaf)), "\n".join(lines))


def transformed_row(subject: Subject, row: Any) -> tuple[Any, Table]:
    """A row after any earlier steps of a Pipeline, as it stands and converted."""
    if subject.transformers:
        if is_pandas_series(row) or isinstance(row, Mapping):
            cells = {name: [math.nan if cell is None else cell] for name, cell in row.items()}
            row = nw.from_dict(cells, backend="pandas").to_native()
        elif np.ndim(row) == 1:
            row = [row]
        row = subject.transform(row)
    return row, read_row(row, subject.schema)


def _look_up(wording: Wording, row: Any, table: Table, index: int) -> tuple[float, Any, str]:
    """A row's number in one feature, the value that this stands for, and words for that."""
    feature, cell = wording.subject.features[index], column_of(table, index)[0]
    value, note = feature.value(float(cell)), ""
    if feature.levels and (cell == UNSEEN or np.isnan(cell)):
        # The conversion kept no trace of an unseen level, so read the row again for its own.
        value = _given_value(row, wording.subject.schema.names, index)
        note = " (unseen)"
    text = "missing" if value is None else value_text(cell if feature.kind == "number" else value)
    return float(cell), value, f"{wording.name(index)} is {text}{'' if value is None else note}"


def _given_value(row: Any, names: tuple[str, ...] | None, index: int) -> Any:
    """A feature's cell as the user gave it; None if the input layer takes it for a gap."""
    if is_into_dataframe(row):
        row = nw.from_native(row, eager_only=True).rows(named=True)[0]
    if is_pandas_series(row) or isinstance(row, Mapping):
        cells = dict(row.items())
        key = names[index] if names else index
        cell = cells[key] if key in cells else list(cells.values())[index]
    else:
        cell = np.ravel(row.toarray() if hasattr(row, "toarray") else np.array(row, object))[index]
    alone, _ = read_training([[cell]], [0])
    return None if np.isnan(column_of(alone, 0)[0]) else plain(cell)


def _around(condition: Condition, number: float) -> Condition:
    """The condition with the row among its training values, so that rounding respects it too."""

    def tightened(cut: Threshold | None) -> Threshold | None:
        if cut and cut.below < number <= cut.threshold:
            return cut._replace(below=number)
        if cut and cut.threshold < number < cut.above:
            return cut._replace(above=number)
        return cut

    return condition._replace(low=tightened(condition.low), high=tightened(condition.high))


def _table_lines(wording: Wording, path: list[int], tracked: Any, stories: list[str]) -> list[str]:
    subject = wording.subject
    is_value = subject.classes is None

    def change(amount: float) -> str:
        size = wording.number(abs(amount)) if is_value else f"{100 * abs(amount):.1f}"
        return f"-{size}" if amount < 0 else f"+{size}"

    figure = wording.number if is_value else percent
    weighted = "weighted " if subject.is_weighted else ""
    heading = "value" if is_value else f"{weighted}P({wording.prediction(path[-1])})"
    changes = ["", *(" / ".join(map(change, each)) for each in np.diff(tracked, axis=0))]
    rows = [[heading, "", "rows"]]
    for node, figures, moved in zip(path, tracked, changes, strict=True):
        n_rows = subject.tree.n_node_samples[node]
        rows.append([" / ".join(map(figure, figures)), moved, str(n_rows)])
    return [cells + story for cells, story in zip(aligned(rows), ["step", *stories], strict=True)]
