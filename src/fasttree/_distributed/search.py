"""The search of one large node from its sums, by the engine's own bounds and scanner."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import LEVEL, NODE, Needs, Request, Rules, Start, Targets
from fasttree._distributed.cells import (
    CHANNELS,
    HIGH,
    LOW,
    ROWS,
    WEIGHT,
    Array,
    Cells,
    join_runs,
)
from fasttree._distributed.parts import Layout
from fasttree._distributed.tallies import Tally, Totals, Units
from fasttree._kernels.runtime.worker import Team
from fasttree._kernels.table.prepared import PreparedTable
from fasttree._kernels.vectors import loops_for
from fasttree._splitter import SummedNode
from fasttree._tree.assembly import unit_of
from fasttree._tree.paths import current_paths

_CELLS_A_SCREEN = 500
_ANY_FRACTION = 0.5  # the made-up row's weight, so that the kernel assumes no whole weights
_TAME_SIZE = 2.0**200  # products of a few figures within this of 1 neither overflow nor vanish


class Found(NamedTuple):
    """The best cut between cells."""

    node: NDArray[Any]  # one record, whose gain is a share of the node's cost
    levels: NDArray[Any]
    floor: float  # no cut that gains less can tie with it
    drawn: list[int]  # the features that were searched


def mended_units(totals: Totals, units: Units, *, is_poisson: bool) -> Units | None:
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
        if is_poisson:  # whose mean may be tiny beside the centre, and has a sum of its own
            mean = totals.cell[CHANNELS + n_outputs : -n_outputs] / weight / scale
            is_off |= 2 * np.abs(mean - centre) > centre
        else:
            mean = centre + shift / scale
        centre = np.where(is_off, mean.clip(lowest, highest), centre)
        if (centre == units.centre).all():
            return None
    return Units(centre, scale, weight_scale)


class LargeNode:
    """A node's value and impurity, and the search of its cells, given its totals."""

    def __init__(
        self,
        layout: Layout,
        rules: Rules,
        start: Start,
        totals: Totals,
        units: Units,
        additions: int,
    ) -> None:
        self._layout, self._totals, self._units = layout, totals, units
        self._weight = weight = totals.cell[WEIGHT]
        self._columns = np.arange(len(totals.cell))
        self._shift, self._stretch = np.empty(0), 1.0
        self._is_poisson = layout.classes is None and rules.criterion.loss == "deviance"
        n_outputs, deviance = layout.n_outputs, 0.0
        if layout.n_classes is None:
            lowest, highest = totals.lowest[:-1], totals.highest[:-1]
            self.is_pure = bool((lowest == highest).all())
            if self.is_pure:
                self.value = lowest.reshape(1, -1, 1)
                return
            self._shift = totals.cell[CHANNELS : CHANNELS + n_outputs] / weight
            self.value = (units.centre + self._shift / units.scale).reshape(1, -1, 1)
            # The screens work in float32, so deviations are brought to about 1.
            variances = totals.cell[-n_outputs:] / weight - self._shift**2
            self._stretch = 1 / max(unit_of(np.sqrt(variances.clip(min=0))), 2.0**-500)
            if self._is_poisson:
                deviance = (totals.deviance - self._deviance_of_mean(rules)) * self._stretch
            stand_in = Targets(self.value[0] * units.scale * self._stretch, None, None)
        else:
            by_output = np.split(totals.cell[CHANNELS:], np.cumsum(layout.n_classes)[:-1])
            self.value = np.zeros((1, n_outputs, max(layout.n_classes)))
            for shares, weights in zip(self.value[0], by_output, strict=True):
                shares[: len(weights)] = weights / weight
            n_present = tuple(int(np.count_nonzero(weights)) for weights in by_output)
            self.is_pure = max(n_present) == 1
            if self.is_pure:
                return
            self._columns = self._columns[(self._columns < CHANNELS) | (totals.cell > 0)]
            stand_in = Targets(np.zeros((n_outputs, 1), np.int32), n_present, None)
        self._kernel = self._start_kernel(rules, start, stand_in, deviance, additions)

    def _deviance_of_mean(self, rules: Rules) -> float:
        """What the centre adds to the cost, which is that of one row at the mean."""
        one_row = Targets(self.value[0], None, np.array([self._weight]))
        return (
            Tally(one_row, rules.criterion, self._units._replace(weight_scale=1)).totals().deviance
        )

    def _start_kernel(
        self, rules: Rules, start: Start, stand_in: Targets, deviance: float, additions: int
    ) -> SummedNode:
        paths, needs, team = current_paths(), Needs(0, ranks=False, may_thin=False), Team()
        table = self._layout.table([np.zeros(1)] * len(self._layout.dtypes))
        rows, n_classes = np.zeros(1, np.int32), stand_in.n_classes
        labels, values = (None, stand_in.values) if n_classes is None else (stand_in.values, None)
        return SummedNode(
            PreparedTable(table, needs, loops_for(paths.vectors), team, rows),
            rows,
            labels,
            values,
            np.full(1, _ANY_FRACTION) if self._layout.has_weights else None,
            Request(rules, start, paths, n_classes, 1.0, 1.0, None, needs, keeps_ids=False),
            team,
            self._for_kernel(self._totals.cell[None])[0],
            deviance,
            self._weight**2 / self._totals.squared_weights,
            additions,
        )

    @property
    def weight(self) -> float:
        """In the user's units, as is the impurity."""
        return float(self._weight / self._units.weight_scale)

    @property
    def impurity(self) -> float:
        if self.is_pure:
            return 0.0
        unit = 1 / self._stretch / self._units.scale if self._layout.classes is None else 1
        per_weight = self._kernel.cost / self._weight / self._layout.n_outputs
        return float(per_weight * unit * (1 if self._is_poisson else unit))

    def _for_kernel(self, cells: Array) -> Array:
        """The cells without absent classes, and with deviations from the mean itself."""
        cells = np.ascontiguousarray(cells[:, self._columns])
        if n_outputs := len(self._shift):
            deviations = cells[:, CHANNELS : CHANNELS + n_outputs]
            excess = deviations - self._shift * cells[:, WEIGHT, None]
            squares = cells[:, -n_outputs:] - self._shift * (deviations + excess)
            deviations[:], cells[:, -n_outputs:] = excess, squares.clip(min=0) * self._stretch
            cells[:, CHANNELS:] *= self._stretch
        return cells

    def search(self, features: dict[int, Cells]) -> Found:
        """Score every cut between cells, and the subsets of a nominal feature's."""
        sides, given = slice(ROWS, len(self._columns) - len(self._shift)), {}
        for feature, (present, missing, bounds) in features.items():
            cells = np.concatenate([present, missing[missing[:, ROWS] > 0]])
            sums = np.ascontiguousarray(self._for_kernel(cells)[:, sides])
            is_open = bool((bounds > -np.inf).any())
            given[feature] = present[:, LOW].copy(), present[:, HIGH].copy(), sums, is_open
        node, levels, floor, drawn = self._kernel.search(given)
        return Found(np.frombuffer(node, NODE).copy(), np.frombuffer(levels, LEVEL), floor, drawn)

    def bounds(self, cells: Cells, least_share: float) -> Array:
        """Bound the gain within each cell and at its ends, if a side may have `least_share`.

        The screen takes a few hundred cells at a time, between one for all before and all after.
        """
        present, missing = self._for_kernel(cells.present), self._for_kernel(cells.missing)
        starts = np.arange(0, len(present), _CELLS_A_SCREEN)
        runs = join_runs(present, starts)
        before, after = np.zeros((2, *runs.shape))
        before[1:, ROWS:] = runs[:-1, ROWS:].cumsum(axis=0)
        after[:-1, ROWS:] = runs[:0:-1, ROWS:].cumsum(axis=0)[::-1]
        bounds = np.concatenate(
            [
                self._kernel.bound(
                    np.vstack([first, present[start : start + _CELLS_A_SCREEN], last, missing])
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
        n_outputs, (centre, scale, _) = len(self._shift), self._units
        if self._is_poisson:
            return side[CHANNELS + n_outputs : -n_outputs] / float(side[WEIGHT]) / scale
        with np.errstate(invalid="ignore"):  # their weights may have vanished in these units
            shift = side[CHANNELS : CHANNELS + n_outputs] / float(side[WEIGHT])
        return centre + np.nan_to_num(shift) / scale
