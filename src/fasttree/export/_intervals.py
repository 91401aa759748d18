"""The mean of each group of rows, with a confidence interval.

Weights say how much a row matters, not how often it was seen: scaling them changes nothing, and
unequal ones widen an interval. With equal weights the intervals are the textbook ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

CONFIDENCE = 0.95
_TAIL = (1 - CONFIDENCE) / 2

Floats = NDArray[np.float64]


class Estimates(NamedTuple):
    """A mean and its bounds for each group. All are NaN for a group that has no rows."""

    mean: Floats
    low: Floats
    high: Floats


class _Moments(NamedTuple):
    mean: Floats
    variance: Floats  # of that mean: the sum of (share of weight * deviation) ** 2
    size: Floats  # Kish's effective number of rows: 1 / sum of (share of weight) ** 2


def rates(hits: NDArray[np.bool_], groups: NDArray[np.intp], weights: Floats, n: int) -> Estimates:
    """The share of hits in each of `n` groups, with Clopper and Pearson's exact interval.

    Weighted rows stand for the number of plain rows that would give a rate of the same variance.
    That is far below Kish's number when the few hits are the heavy rows. It is never taken to be
    above it, since a group with few hits understates its variance, and one with none shows none.
    """
    rate, variance, size = _moments(hits.astype(np.float64), groups, weights, n)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(rate < 1, np.fmin(size, rate * (1 - rate) / variance), size)
    # The quantiles are slow, and the small groups of a large tree repeat a few pairs of counts.
    # As a complex number, a pair is one item for `np.unique`.
    pairs, pair_of = np.unique(size * rate + 1j * size * (1 - rate), return_inverse=True)
    n_hits, n_misses = pairs.real, pairs.imag
    low = np.where(n_hits == 0, 0, betaincinv(n_hits, n_misses + 1, _TAIL))
    high = np.where(n_misses == 0, 1, betaincinv(n_hits + 1, n_misses, 1 - _TAIL))
    return Estimates(rate, low[pair_of], high[pair_of])


def means(values: Floats, groups: NDArray[np.intp], weights: Floats, n: int) -> Estimates:
    """The mean in each of `n` groups, with Student's interval. One row gives an endless one."""
    exponent = np.frexp(np.abs(values).max())[1]  # scale by this, so that no square overflows
    mean, variance, size = _moments(np.ldexp(values, -exponent), groups, weights, n)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        reach = stdtrit(size - 1, 1 - _TAIL) * np.sqrt(variance * size / (size - 1))
        reach[size <= 1] = np.inf
        return Estimates(*np.ldexp([mean, mean - reach, mean + reach], exponent))


def _moments(values: Floats, groups: NDArray[np.intp], weights: Floats, n: int) -> _Moments:
    """The weights must be positive, and have a finite sum."""
    is_empty = np.bincount(groups, minlength=n) == 0

    def sums(terms: Floats) -> Floats:
        return np.where(is_empty, np.nan, np.bincount(groups, terms, n))

    totals = sums(weights)
    mean = sums(weights * values) / totals
    shares = weights / totals[groups]
    variance = sums((shares * (values - mean[groups])) ** 2)
    return _Moments(mean, variance, 1 / sums(shares**2))
