"""The search of one large node from its sums, by the engine's own bounds and scanner."""

import math
from typing import NamedTuple

import numpy as np

from fasttree._core.records import Criterion, Request, Rules, Start, unit_of
from fasttree._distributed.cells import (
    CHANNELS,
    ROWS,
    WEIGHT,
    Array,
    FeatureCells,
    join_runs,
)
from fasttree._distributed.parts import Layout
from fasttree._distributed.tallies import Totals, Units
from fasttree._kernels.engine import SummedNode, sums_targets
from fasttree._kernels.runtime.worker import Team
from fasttree._kernels.table.prepared import PreparedTable
from fasttree._kernels.vectors import loops_for
from fasttree._tree.growth import Arrays
from fasttree._tree.paths import current_paths

_CELLS_PER_SCREEN = 500
_TAME_SIZE = 2.0**200  # products of a few figures within this of 1 neither overflow nor vanish


class Found(NamedTuple):
    """The best cut between cells."""

    records: Arrays  # of the one node, whose gain is a share of its own cost
    floor: float  # no cut that gains less can tie with it
    drawn: list[int]  # the features that were searched


def mended_units(totals: Totals, units: Units, criterion: Criterion) -> Units | None:
    """Better units for a node, if the sums in these have lost more than a digit or so."""
    weight_scale, scale = units.weight_scale, units.scale
    if not 1 / _TAME_SIZE < totals.highest[-1] * weight_scale < _TAME_SIZE:
        weight_scale = 1 / max(unit_of(totals.highest[-1:]), 2.0**-1000)
    lowest, highest = totals.lowest[:-1], totals.highest[:-1]
    if (lowest == highest).all():  # a pure node needs only its weight
        return (
            None
            if weight_scale == units.weight_scale
            else units._replace(weight_scale=weight_scale)
        )
    centre = units.centre.clip(lowest, highest)
    spread = np.maximum(highest - centre, centre - lowest)
    if not 1 / _TAME_SIZE < spread.max() * scale < _TAME_SIZE:
        scale = 1 / max(unit_of(spread), 2.0**-1000)
    if (scale, weight_scale) == units[1:] and (centre == units.centre).all():
        n_outputs, weight = len(centre), totals.cell[WEIGHT]
        shift = totals.cell[CHANNELS : CHANNELS + n_outputs] / weight
        is_off = 2 * shift**2 * weight > totals.cell[-n_outputs:]
        if sums_targets(criterion):  # the mean may then be tiny beside the centre
            mean = totals.cell[CHANNELS + n_outputs : -n_outputs] / weight / scale
            is_off |= 2 * np.abs(mean - centre) > centre
        else:
            mean = centre + shift / scale
        centre = np.where(is_off, mean.clip(lowest, highest), centre)
        if (centre == units.centre).all():
            return None
    return Units(centre, scale, weight_scale)


class LargeNode:
    """The search of a node's cells, given its totals."""

    def __init__(
        self,
        layout: Layout,
        rules: Rules,
        start: Start,
        totals: Totals,
        units: Units,
        additions: int,
    ) -> None:
        self._layout, self._units, self._weight = layout, units, totals.cell[WEIGHT]
        self._sums_targets = sums_targets(rules.criterion)
        request = Request(rules, start, current_paths(), layout.n_classes)
        no_rows = layout.table(layout.empty_part().columns)
        table = PreparedTable(no_rows, request.needs, loops_for(request.paths.vectors), Team())
        # Arrays that came from another worker may lie anywhere in its message.
        totals = totals._replace(cell=totals.cell.copy(), lowest=totals.lowest.copy())
        units = units._replace(centre=units.centre.copy())
        self._kernel = SummedNode(table, request, layout.has_weights, totals, units, additions)
        self.is_pure = self._kernel.is_pure

    def search(self, features: dict[int, FeatureCells]) -> Found:
        """Score every cut between cells, and the subsets of a nominal feature's."""
        given = {
            feature: (np.concatenate([cells.present, cells.missing]), bool(cells.is_open.any()))
            for feature, cells in features.items()
        }
        *buffers, floor, drawn = self._kernel.search(given)
        records = Arrays.from_bytes(buffers, self._layout.n_outputs, self._layout.n_classes)
        return Found(records, floor, drawn)

    def bounds(self, cells: FeatureCells, least_share: float) -> Array:
        """Bound the gain within each cell and at its ends, if a side may have `least_share`.

        The screen takes a few hundred cells at a time, between one for all before and all after.
        """
        present, missing, _ = cells
        starts = np.arange(0, len(present), _CELLS_PER_SCREEN)
        runs = join_runs(present, starts)
        before, after = np.zeros((2, *runs.shape))
        before[1:, ROWS:] = runs[:-1, ROWS:].cumsum(axis=0)
        after[:-1, ROWS:] = runs[:0:-1, ROWS:].cumsum(axis=0)[::-1]
        bounds = np.concatenate(
            [
                self._kernel.bound(
                    np.vstack([first, present[start : start + _CELLS_PER_SCREEN], last, missing])
                )[1:-1]
                for first, start, last in zip(before, starts, after, strict=True)
            ]
        )
        # The screen knows no limit on weight, and the cuts near the ends often gain the most.
        weights = present[:, WEIGHT]
        most_on_lighter_side = np.minimum(weights.cumsum(), weights[::-1].cumsum()[::-1])
        least = least_share * self._weight * (1 - math.sqrt(np.finfo(float).eps))
        return np.where(most_on_lighter_side + missing[0, WEIGHT] < least, -np.inf, bounds)

    def centre_of(self, side: Array) -> Array:
        """The mean of some rows, given their cell, as nearly as the node's units tell it."""
        centre, scale, _ = self._units
        n_outputs = len(centre)
        if self._sums_targets:
            return side[CHANNELS + n_outputs : -n_outputs] / float(side[WEIGHT]) / scale
        with np.errstate(invalid="ignore"):  # their weights may have vanished in these units
            shift = side[CHANNELS : CHANNELS + n_outputs] / float(side[WEIGHT])
        return centre + np.nan_to_num(shift) / scale
