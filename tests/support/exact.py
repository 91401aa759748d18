"""Impurities and gains without rounding that matters, at any scale.

Every float is an integer times a power of two, so sums are kept as Python integers. Only the last
step of each formula, which cancels nothing, is rounded, and that in `Decimal`, which neither
overflows nor underflows.
"""

import math
from bisect import bisect_left, bisect_right
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate

import numpy as np

LN_2 = Decimal(2).ln()
PRIOR_ROWS = 5
OUTLIER_FROM = 8  # times the median deviation
NEARLY_PURE = Fraction(1, 10**6)  # under this Gini impurity, the classes vary along one axis


def as_integers(array):
    """Integers in an object array, and the denominator that gives the floats back."""
    ratios = [float(number).as_integer_ratio() for number in np.ravel(array)]
    unit = max(denominator for _, denominator in ratios)
    integers = [numerator * (unit // denominator) for numerator, denominator in ratios]
    return np.array(integers, object).reshape(np.shape(array)), unit


def as_meant(share):
    """The simple fraction that a float such as 0.1 stands for, or else its exact value."""
    simple = Fraction(share).limit_denominator(10_000)
    return simple if float(simple) == share else Fraction(share)


def deviance(seen, expected):
    """Return seen * log(seen / expected) - seen + expected, for integers."""
    if not seen:
        return Decimal(expected)
    if not expected < 2 * seen < 4 * expected:
        return seen * Decimal(math.log(seen) - math.log(expected)) + (expected - seen)
    excess = Decimal(seen - expected) / expected
    small = float(excess)
    if abs(small) < 1e-3:
        factor = sum((-small) ** power / ((power + 1) * (power + 2)) for power in range(5))
    else:
        factor = ((1 + small) * math.log1p(small) - small) / small**2
    return expected * excess**2 * Decimal(factor)


class Sample:
    """Targets and weights under one criterion. A *cost* is a weight times an impurity.

    `sums` has a row for each sample: its weight, then its weight times each channel, a channel
    being an output or a class's indicator.
    """

    def __init__(self, criterion, y, weights, quantile=0.5):
        self.criterion = criterion
        self.has_quantiles = criterion in ("absolute_error", "quantile")
        self.quantile = as_meant(quantile if criterion == "quantile" else 0.5)
        self.y = np.asarray(y).reshape(len(y), -1)
        self.float_weights = np.asarray(weights)
        self.weights, self.weight_unit = as_integers(weights)
        if criterion in ("gini", "entropy"):
            indicators = [column[:, None] == np.unique(column) for column in self.y.T]
            self.n_classes = [block.shape[1] for block in indicators]
            self.channels, self.unit = as_integers(np.hstack(indicators))
        else:
            self.n_classes = None
            self.channels, self.unit = as_integers(self.y)
        self.sums = np.column_stack([self.weights, self.channels * self.weights[:, None]])
        per_cost = self.unit**2 if criterion == "squared_error" else self.unit
        self.cost_unit = Decimal(per_cost * self.weight_unit * self.y.shape[1])
        if criterion == "entropy":
            self.cost_unit *= LN_2
        # `_pinball` scales by the denominator. Absolute error, twice the median's loss, keeps it.
        if criterion == "quantile":
            self.cost_unit *= self.quantile.denominator

    def total(self, rows):
        return self.sums[rows].sum(axis=0)

    def weight(self, rows):
        return Decimal(self.weights[rows].sum()) / self.weight_unit

    def is_pure(self, rows):
        return (self.y[rows] == self.y[rows[0]]).all()

    def cost(self, rows):
        if self.has_quantiles:
            return self._pinball(rows) / self.cost_unit
        # The cost equals the gain from giving every row a leaf of its own.
        return self.gain_from_totals(self.sums[rows])

    def gain(self, parts, totals=None):
        """The cost that a partition removes. `totals` saves adding up its parts again."""
        if self.has_quantiles:
            before = self._pinball(np.concatenate(parts))
            return (before - sum(map(self._pinball, parts))) / self.cost_unit
        return self.gain_from_totals(totals or [self.total(part) for part in parts])

    def gain_from_totals(self, totals):
        weight, *wholes = sum(totals)
        gain = Decimal(0)
        for part_weight, *parts in totals:
            pairs = [(p * weight, w * part_weight) for p, w in zip(parts, wholes, strict=True)]
            if self.criterion in ("gini", "squared_error"):
                squares = sum((seen - expected) ** 2 for seen, expected in pairs)
                gain += Decimal(squares) / (part_weight * weight)
            else:
                gain += sum(deviance(seen, expected) for seen, expected in pairs)
        return gain / weight / self.cost_unit

    def split_information(self, parts):
        weights = [self.weights[part].sum() for part in parts]
        whole = sum(weights)
        nats = sum(deviance(w * whole, w * w) + (whole - w) * w for w in weights)
        return nats / whole**2 / LN_2

    def values(self, rows, lean=0):
        """Each channel's mean or quantile. `lean` moves a quantile's share by rounding's reach."""
        if not self.has_quantiles:
            weight, *sums = self.total(rows)
            return [Decimal(total) / (weight * self.unit) for total in sums]
        share = self.quantile
        if lean:
            share += lean * max(min(share, 1 - share) / 10**12, share / 2**52)
        columns = self.channels[rows].T
        return [Decimal(sum(self._quantiles(c, rows, share))) / (2 * self.unit) for c in columns]

    def signs(self, rows):
        """Each target's side of these rows' quantile, times the loss's slope on that side."""
        errors, quantile = self._deviations(rows), float(self.quantile)
        slopes = 2 * np.sign(errors) * np.where(errors > 0, quantile, 1 - quantile)
        return Sample("squared_error", slopes, self.float_weights)

    def chance_gain(self, levels):
        """What `level_penalty` multiplies, by docs/method.md. `levels` has each level's rows."""
        rows, n_levels = np.concatenate(levels), len(levels)
        n = Decimal(self.weights[rows].sum()) ** 2 / (self.weights[rows] ** 2).sum()
        if self.has_quantiles:
            squares = self.signs(rows)
        else:
            squares = self._under("gini" if self.n_classes else "squared_error")
        within = sum(map(squares.cost, levels)) / squares.cost(rows)
        noise = (n * within + PRIOR_ROWS) / (max(n - n_levels, 0) + PRIOR_ROWS)

        if self.n_classes:
            outputs = [self._class_unit(rows, output) for output in range(len(self.n_classes))]
        else:
            outputs = [(self._value_unit(rows, n_levels / n), Decimal(1))]
        root = Decimal(n_levels - 1).sqrt()
        gains = [
            unit * (n_levels - 2 + 2 * (axes.sqrt() - 1) * (root - 1)) for unit, axes in outputs
        ]
        return noise / n * sum(gains) / len(gains)

    def _under(self, criterion, outputs=slice(None)):
        return Sample(criterion, self.y[:, outputs], self.float_weights)

    def _deviations(self, rows):
        return self.y - np.array(self.values(rows), float)

    def _class_unit(self, rows, output):
        """One output's unit of chance, and the number of axes along which its classes vary."""
        alone = self._under(self.criterion, output)
        weight, *counts = alone.total(rows)
        shares = np.array([Fraction(count, weight) for count in counts])
        covariance = np.diag(shares) - np.outer(shares, shares)
        gini, axes = covariance.trace(), Decimal(1)
        if gini > NEARLY_PURE:
            axes = Decimal(float(gini**2 / (covariance**2).sum()))
        if self.criterion == "gini" or not gini:
            return alone.cost(rows) / axes, axes
        one_bit, half_a_nat = self.weight(rows), self.weight(rows) / 2 / LN_2
        return max(half_a_nat, min(alone.cost(rows), one_bit)), axes

    def _value_unit(self, rows, levels_per_row):
        """The unit of chance in regression, averaged over the outputs."""
        if self.criterion == "squared_error":
            return self.cost(rows)
        if self.criterion == "poisson":
            dispersions = [
                self._under("squared_error", output).cost(rows) / (2 * mean)
                for output, mean in enumerate(self.values(rows))
                if mean
            ]
            return max(self.cost(rows), sum(dispersions) / self.y.shape[1])
        quantile = float(self.quantile)
        tail = max(4 * quantile * (1 - quantile), min(float(levels_per_row), 1))
        return Decimal(math.pi / 4 * tail ** (-2 / 3)) * self._cost_without_outliers(rows)

    def _cost_without_outliers(self, rows):
        quantile, cost = Decimal(float(self.quantile)), Decimal(0)
        for errors in self._deviations(rows)[rows].T:
            sizes, weights = abs(errors[errors != 0]), self.weights[rows][errors != 0]
            if not len(sizes):
                continue
            median, _ = self._quantiles(sizes, rows[errors != 0], Fraction(1, 2))
            capped = np.minimum(sizes, OUTLIER_FROM * median)
            slopes = np.where(errors[errors != 0] > 0, quantile, 1 - quantile)
            cost += (weights * slopes * [*map(Decimal, capped)]).sum()
        return cost * self.quantile.denominator * self.unit / self.cost_unit

    def _quantiles(self, column, rows, share):
        """The lowest and the highest value that have this share of the weight below them."""
        values, weights = zip(*sorted(zip(column, self.weights[rows], strict=True)), strict=True)
        running = [share.denominator * total for total in accumulate(weights)]
        wanted = share.numerator * sum(weights)
        places = bisect_left(running, wanted), bisect_right(running, wanted)
        return [values[min(place, len(values) - 1)] for place in places]

    def _pinball(self, rows):
        """The loss about the quantile, times the denominator of its share."""
        above, whole = self.quantile.as_integer_ratio()
        loss = 0
        for column in self.channels[rows].T:
            errors = self.weights[rows] * (column - self._quantiles(column, rows, self.quantile)[0])
            loss += above * errors.sum() - whole * errors[errors < 0].sum()
        return loss
