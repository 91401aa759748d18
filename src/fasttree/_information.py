"""Entropy, Gini impurity and their relatives, on labels of any type."""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fasttree._input.cells import first_rows, hashed_cells, recode
from fasttree._input.columns import label_cells
from fasttree._input.frames import open_source
from fasttree._input.levels import as_coded
from fasttree._input.table import check_row_limit
from fasttree._input.targets import read_weights

_ROUNDING = 0.0101  # shares that were typed in may miss 1 by this much, as three times 0.33 does


class _Partition(NamedTuple):
    """Rows grouped by value. A code may have no rows."""

    codes: NDArray[np.int32]
    size: int
    values: Sequence[Any] = ()  # for a lone column, each code's value; the last code is for gaps


def entropy(y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Compute the Shannon entropy of labels, in bits.

    Parameters
    ----------
    y : array-like of shape (n_samples,) or (n_samples, n_columns)
        Labels of any hashable type. All missing values count as one more label. With several
        columns, each row is one label.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts. None counts each once.

    Returns
    -------
    float
        ``-sum(p * log2(p))`` over the labels' shares ``p``.

    Raises
    ------
    ValueError
        If `y` is fractions that add up to 1. Shares go in `sample_weight`.

    Examples
    --------
    >>> entropy(["yes", "yes", "no", "no"])
    1.0
    >>> round(entropy(["yes", "no"], sample_weight=[0.9, 0.1]), 3)
    0.469
    """
    labels = _labels_only(y, "entropy")
    return _entropy(_shares(labels, _weights(sample_weight, labels)))


def gini(y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Compute the Gini impurity of labels: the chance that two draws differ.

    Parameters
    ----------
    y, sample_weight
        As for :func:`entropy`.

    Returns
    -------
    float
        ``1 - sum(p ** 2)`` over the labels' shares ``p``.

    Raises
    ------
    ValueError
        If `y` is fractions that add up to 1. Shares go in `sample_weight`.

    Examples
    --------
    >>> gini(["yes", "yes", "no", "no"])
    0.5
    """
    labels = _labels_only(y, "gini")
    shares = _shares(labels, _weights(sample_weight, labels))
    return float((shares * (1 - shares)).sum())


def joint_entropy(a: ArrayLike, b: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Compute the entropy of pairs of labels, in bits.

    Parameters
    ----------
    a, b, sample_weight
        Two sets of labels and their weights, as for :func:`entropy`.

    Returns
    -------
    float
        ``H(a, b)``.

    Examples
    --------
    >>> joint_entropy([0, 0, 1, 1], ["x", "y", "x", "y"])
    2.0
    """
    pairs, _ = _cross(_partition(a, "a"), _partition(b, "b"))
    return _entropy(_shares(pairs, _weights(sample_weight, pairs)))


def conditional_entropy(
    y: ArrayLike, given: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Compute the entropy that is left in `y` once `given` is known, in bits.

    Parameters
    ----------
    y, given, sample_weight
        As for :func:`entropy`. Each distinct value of `given` is a group of rows.

    Returns
    -------
    float
        ``H(y | given)``, the weighted mean of the entropy of `y` in each group.

    Examples
    --------
    >>> conditional_entropy(["a", "b", "c", "c"], given=[0, 0, 1, 1])
    0.5
    """
    return _split(y, given, sample_weight).after


def information_gain(
    y: ArrayLike, given: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Compute how far knowing `given` lowers the entropy of `y`, in bits.

    Parameters
    ----------
    y, given, sample_weight
        As for :func:`entropy`. Each distinct value of `given` is a group of rows.

    Returns
    -------
    float
        ``H(y) - H(y | given)``, the mutual information.

    Examples
    --------
    >>> information_gain(["a", "b", "c", "c"], given=[0, 0, 1, 1])
    1.0
    """
    return _split(y, given, sample_weight).gain


def gain_ratio(y: ArrayLike, given: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Compute the information gain as a share of the entropy of `given`, as C4.5 does.

    Parameters
    ----------
    y, given, sample_weight
        As for :func:`entropy`. Each distinct value of `given` is a group of rows.

    Returns
    -------
    float
        ``(H(y) - H(y | given)) / H(given)``, or 0 if `given` has only one value.

    Examples
    --------
    >>> gain_ratio(["a", "a", "b", "b"], given=[1, 2, 3, 4])
    0.5
    """
    split = _split(y, given, sample_weight)
    return min(split.gain / split.of_groups, 1.0) if split.of_groups else 0.0


class _Entropies(NamedTuple):
    after: float
    gain: float
    of_groups: float


def _split(y: Any, given: Any, sample_weight: Any) -> _Entropies:
    labels, groups = _partition(y, "y"), _partition(given, "given")
    pairs, group_of_pair = _cross(labels, groups)
    weights = _weights(sample_weight, pairs)
    pair_shares = _shares(pairs, weights)
    # Summed from the pairs, so that a pure group leaves exactly no entropy.
    group_shares = np.bincount(group_of_pair, pair_shares)
    after = _entropy(pair_shares, within=group_shares[group_of_pair])
    gain = max(_entropy(_shares(labels, weights)) - after, 0.0)
    return _Entropies(after, gain, _entropy(group_shares / group_shares.sum()))


def _entropy(shares: NDArray[Any], within: NDArray[Any] | None = None) -> float:
    present = shares > 0
    chances = shares[present] if within is None else shares[present] / within[present]
    return abs(float((shares[present] * np.log2(chances)).sum()))


def _shares(partition: _Partition, weights: NDArray[np.float64] | None) -> NDArray[Any]:
    totals = np.bincount(partition.codes, weights)
    return totals / float(totals.sum())


def _weights(sample_weight: Any, partition: _Partition) -> NDArray[np.float64] | None:
    weights = read_weights(sample_weight, len(partition.codes))
    # Scaling by a power of two is exact, and keeps the sum of huge weights finite.
    return None if weights is None else np.ldexp(weights, -np.frexp(weights.max())[1])


def _cross(first: _Partition, second: _Partition) -> tuple[_Partition, NDArray[Any]]:
    """Groups by both, and gives each new group's code in `second`."""
    if len(first.codes) != len(second.codes):
        raise ValueError(
            f"The labels differ in length: {len(first.codes):,} and {len(second.codes):,}."
        )
    codes, firsts = first_rows(first.codes.astype(np.int64) * second.size + second.codes)
    return _Partition(codes, len(firsts)), second.codes[firsts]


def _labels_only(y: Any, caller: str) -> _Partition:
    """Labels, unless they look like the shares that the textbooks' formulas take."""
    labels = _partition(y, "y")
    values = labels.values
    if values and all(
        isinstance(value, Real | Decimal) and 0 <= float(value) <= 1 for value in values
    ):
        shares, counts = np.array(values, np.float64), np.bincount(labels.codes, None, labels.size)
        has_fraction = counts[:-1][shares % 1 > 0].any()
        if has_fraction and not counts[-1] and abs(shares @ counts[:-1] - 1) <= _ROUNDING:
            raise ValueError(
                f"{caller} takes labels, one a row, but y holds fractions that add up to 1. For "
                f"shares, call {caller}(range(len(shares)), sample_weight=shares). If they are "
                "labels, pass them as text."
            )
    return labels


def _partition(labels: Any, name: str) -> _Partition:
    source = open_source(labels, name, keep_types=True)
    if len(source.shape) not in (1, 2) or 0 in source.shape:
        raise ValueError(f"{name} must be a sequence of labels, not empty. Got {source.shape}.")
    check_row_limit(source.shape[0], name)
    partition, *others = (_column_partition(column, name) for column in source.columns())
    for other in others:
        partition, _ = _cross(partition, other)
    return partition


def _column_partition(column: Any, name: str) -> _Partition:
    coded = as_coded(label_cells(column, name), name)
    # Equal values, such as 0.0 and -0.0, may have had different codes.
    merged = hashed_cells(coded.values, name)
    missing = len(merged.values)
    return _Partition(
        recode(coded.data, merged.data, missing, np.int32), missing + 1, merged.values
    )
