"""One feature of a node as *cells*: ranges of its values, each with the sums of its rows.

A cell is a row of an array, laid out as `_kernels/growth/summed.pxi` says. Cells with the same
range add up across the parts of a table. An array ends with the cell of the missing values.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

LOW, HIGH, ROWS, WEIGHT, CHANNELS = range(5)

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

_SIGN = np.int64(-(2**63))


def add_cells(arrays: Sequence[Array]) -> Array:
    """The cells of several parts together."""
    total = arrays[0].copy()
    for cells in arrays[1:]:
        np.minimum(total[..., LOW], cells[..., LOW], out=total[..., LOW])
        np.maximum(total[..., HIGH], cells[..., HIGH], out=total[..., HIGH])
        total[..., ROWS:] += cells[..., ROWS:]
    return total


def join_runs(cells: Array, starts: NDArray[np.intp]) -> Array:
    """One cell for each run of cells, given where the runs start."""
    joined = np.empty((len(starts), cells.shape[1]))
    joined[:, ROWS:] = np.add.reduceat(cells[:, ROWS:], starts)
    joined[:, LOW] = np.minimum.reduceat(cells[:, LOW], starts)
    joined[:, HIGH] = np.maximum.reduceat(cells[:, HIGH], starts)
    return joined


class FeatureCells(NamedTuple):
    """The cells that have rows, in order, and what the search has found out about them."""

    present: Array
    missing: Array  # one cell, which may have no rows
    bounds: Array  # on the gain of a cut within each; -inf once none of them can win

    @classmethod
    def of(cls, tallied: Array) -> Self:
        """From a tally, with nothing ruled out but cuts within a single value."""
        present = tallied[:-1][tallied[:-1, ROWS] > 0]
        bounds = np.where(present[:, LOW] < present[:, HIGH], np.inf, -np.inf)
        return cls(present, tallied[-1:], bounds)

    @property
    def is_open(self) -> Mask:
        """Which cells may hide the best cut."""
        return self.bounds > -np.inf

    def with_pieces(self, chosen: Mask, tallied: Array) -> Self:
        """The chosen cells replaced by their pieces, from a tally that may have others too."""
        pieces = self.of(tallied)
        owners = self.present[:, HIGH].searchsorted(pieces.present[:, LOW])
        is_wanted = chosen.take(owners, mode="clip")
        present = np.concatenate([self.present[~chosen], pieces.present[is_wanted]])
        bounds = np.concatenate([self.bounds[~chosen], pieces.bounds[is_wanted]])
        order = present[:, LOW].argsort(kind="stable")
        return type(self)(present[order], self.missing, bounds[order])

    def narrowed(self, bounds: Array, floor: float) -> Self:
        """Close the cells whose bounds are under the floor, and join each run of those.

        The floor only rises, so no cut within such a run will ever matter.
        """
        matters = (bounds >= floor) & (bounds > -np.inf)
        starts = np.flatnonzero(matters | np.append(True, matters[:-1]))
        kept = np.where(matters & self.is_open, bounds, -np.inf)[starts]
        return type(self)(join_runs(self.present, starts), self.missing, kept)

    def edges(self, chosen: Mask, n_pieces: int) -> Array:
        """Edges that keep every cell apart, and divide each chosen one into about so many pieces.

        Half of them are evenly spaced. The other half are evenly spaced in the values' bits, which
        parts any values within a few rounds, however they are spread.
        """
        low, high = (self.present[chosen, end, None] for end in (LOW, HIGH))
        shares = np.arange(n_pieces // 2) / (n_pieces // 2)
        with np.errstate(invalid="ignore"):
            even = np.nan_to_num(low * (1 - shares) + high * shares).clip(low, high)
        first, last = _ordered_bits(low.view(np.int64)), _ordered_bits(high.view(np.int64))
        steps = (last.view(np.uint64) - first.view(np.uint64)) // np.uint64(len(shares))
        by_bits = _ordered_bits(first + steps.view(np.int64) * np.arange(len(shares)))
        everything = even.ravel(), by_bits.view(np.float64).ravel(), self.present[:, HIGH]
        return np.unique(np.concatenate(everything))


def _ordered_bits(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Turns a float's bits into an integer that rises with the float, and back."""
    return np.where(bits < 0, _SIGN - bits, bits)
