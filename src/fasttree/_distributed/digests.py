"""A column cut down to the few values from which its feature can be learnt.

Digests of a column's parts merge into that of the whole, and pandas settles their dtypes as it
would if it joined the parts themselves.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fasttree._core.records import MAX_LEVELS
from fasttree._input.columns import column_cells
from fasttree._input.features import Extent

_MOST_VALUES = MAX_LEVELS + 1  # which shows that there are too many for levels


class Digest(NamedTuple):
    """A column's distinct values or, if it holds numbers or times, an example of them."""

    values: Any  # a Series, with one missing value if there is no other
    n_filled: int  # counted only if the values are distinct
    is_complete: bool  # whether no part was cut down to an example

    @classmethod
    def of(cls, column: Any, label: str, *, needs_all: bool) -> Self:
        """The digest of a Series. With `needs_all`, numbers and times are listed too."""
        if _is_measured(column) and not needs_all:
            example = _example(column)
            return cls(example, 0, is_complete=bool(example.isna().all()))
        present = column.dropna()
        try:
            values = _distinct(present) if len(present) else column.iloc[:1].copy()
        except TypeError:
            column_cells(column, label)  # which names the unhashable value
            raise
        n_blank = int((present == "").sum()) if (values.astype(object) == "").any() else 0
        return cls(values, len(present) - n_blank, is_complete=True)

    @classmethod
    def merge(cls, digests: list[Self], label: str) -> Self:
        """The digest of the parts together. A part without values has no say in the dtype."""
        columns = [each.values for each in digests if each.values.notna().any()]
        joined = pd.concat(columns or [digests[0].values], ignore_index=True)
        if columns and all(map(_is_categorical, columns)) and not _is_categorical(joined):
            if any(column.dtype.ordered for column in columns):
                raise ValueError(
                    f"{label} is an ordered category whose levels differ between partitions, so "
                    "their order is unknown. Give it one dtype, with astype."
                )
            joined = joined.astype("category")
        is_complete = all(each.is_complete for each in digests)
        values = _example(joined) if _is_measured(joined) and not is_complete else _distinct(joined)
        return cls(values, sum(each.n_filled for each in digests), is_complete)

    @property
    def extent(self) -> Extent:
        """With too many values to list, their number is estimated from the lowest hashes."""
        n_distinct = len(self.values)
        if n_distinct == _MOST_VALUES:
            n_distinct = max(int(n_distinct * 2.0**64 / _hashes(self.values).max()), n_distinct)
        return Extent(min(n_distinct, self.n_filled), self.n_filled)


def _is_categorical(column: Any) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _is_measured(column: Any) -> bool:
    return bool(column.dtype.kind in "fiubMm")


def _example(column: Any) -> Any:
    """One value, and one with nanoseconds if there is any, since that decides a time's unit."""
    if column.dtype.kind in "Mm" and "ns" in str(column.dtype):
        is_fine = column.notna() & (column.dt.floor("us") != column)
        column = column[is_fine] if is_fine.any() else column
    if column.iloc[:1].isna().all() and column.notna().any():
        column = column.dropna()
    return column.iloc[:1].copy()


def _distinct(column: Any) -> Any:
    """In order of appearance; or if they are too many, those with the lowest hashes."""
    values = column.drop_duplicates()
    if len(values) > _MOST_VALUES:
        values = values.iloc[np.sort(_hashes(values).argpartition(_MOST_VALUES)[:_MOST_VALUES])]
    return values.reset_index(drop=True)


def _hashes(values: Any) -> Any:
    return pd.util.hash_pandas_object(values, index=False).to_numpy()
