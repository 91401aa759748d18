"""The records of a leaf report, and how they print."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, overload

import narwhals as nw
import numpy as np

from fasttree._describe.literals import number_text, one_line
from fasttree._describe.wording import percent
from fasttree.export._intervals import CONFIDENCE
from fasttree.export._tables import TextTable

MOST_PRINTED = 60  # a report with more leaves prints only its largest


class Leaf(NamedTuple):
    """One leaf, and the given rows that end in it.

    Attributes
    ----------
    node : int
        The id that `apply` gives.
    conditions : tuple of str
        What a row must satisfy to end here. `rule` joins them.
    event : label or None
        The class whose rate is given; None for regression.
    n_rows : int
        The number of rows, less any of weight zero.
    share : float
        Their share of all the rows.
    rate : float
        The event's share of their weight or, for regression, their mean. NaN without rows.
    low, high : float
        A 95% confidence interval for `rate`.
    lift : float
        `rate` over the same figure for all the rows. NaN if that is zero.
    train_rate : float
        What the leaf learned, and predicts: the event's probability, or the value.
    train_rows : int
        The number of training rows in the node.
    """

    node: int
    conditions: tuple[str, ...]
    event: Any
    n_rows: int
    share: float
    rate: float
    low: float
    high: float
    lift: float
    train_rate: float
    train_rows: int

    @property
    def rule(self) -> str:
        """The conditions, joined by "and"."""
        return " and ".join(self.conditions) or "always"


@dataclass(frozen=True, repr=False)
class LeafReport(Sequence[Leaf]):
    """A sequence of `Leaf`, in the order of the tree's branches, that prints as a table."""

    _leaves: list[Leaf]
    _title: str
    _notes: list[str]
    _decimals: int

    def __len__(self) -> int:
        return len(self._leaves)

    def __iter__(self) -> Iterator[Leaf]:
        return iter(self._leaves)

    @overload
    def __getitem__(self, index: int) -> Leaf: ...
    @overload
    def __getitem__(self, index: slice) -> LeafReport: ...
    def __getitem__(self, index: int | slice) -> Leaf | LeafReport:
        if isinstance(index, slice):
            return replace(self, _leaves=self._leaves[index])
        return self._leaves[index]

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def to_frame(self, library: Any = "pandas") -> Any:
        """Return a table with a row for each leaf.

        Parameters
        ----------
        library : {"pandas", "polars", "pyarrow"}, default="pandas"
            The kind of table.

        Returns
        -------
        data frame
            The fields of `Leaf`, with `rule` for `conditions`. Regression has no `event`.
        """
        names = ["rule" if name == "conditions" else name for name in Leaf._fields]
        if all(leaf.event is None for leaf in self):
            names.remove("event")
        columns = {name: [getattr(leaf, name) for leaf in self] for name in names}
        return nw.from_dict(columns, backend=library).to_native()

    def _table(self) -> TextTable:
        shown, notes = self._leaves, self._notes
        if len(shown) > MOST_PRINTED:
            largest = np.argsort([-leaf.n_rows for leaf in shown], kind="stable")[:MOST_PRINTED]
            shown = [shown[position] for position in np.sort(largest)]
            cut = f"These are the {len(shown)} largest of {len(self)} leaves. to_frame() has all."
            notes = [cut, *notes]
        events = {leaf.event for leaf in shown}
        is_value, names_events = None in events, len(events) > 1
        figure = partial(number_text, decimals=self._decimals) if is_value else percent
        header = ["node", "rows", "share"]
        if names_events:
            header.append("class")
        header += ["mean" if is_value else "rate", f"{CONFIDENCE:.0%} interval", "lift", "train"]
        rows = [(header, ["rule"])]
        for leaf in shown:
            low, high = _or_dash(figure, leaf.low), _or_dash(figure, leaf.high)
            cells = [str(leaf.node), str(leaf.n_rows), percent(leaf.share)]
            if names_events:
                cells.append(one_line(str(leaf.event)))
            cells += [
                _or_dash(figure, leaf.rate),
                "-" if low == "-" else f"{low} to {high}",
                _or_dash("{:.2f}".format, leaf.lift),
                figure(leaf.train_rate),
            ]
            first, *others = leaf.conditions or (leaf.rule,)
            rows.append((cells, [first, *(f"and {each}" for each in others)]))
        return TextTable(self._title, rows, notes)


def _or_dash(write: Callable[[float], str], number: float) -> str:
    return write(number) if math.isfinite(number) else "-"
