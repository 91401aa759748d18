"""Seeded tables of ordinary shapes. Features are float32 unless a name says otherwise."""

import tempfile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]


class Data(NamedTuple):
    X: Any
    y: Any
    weights: Array | None = None
    held_out: Data | None = None


def seeded(stream: int = 0) -> np.random.Generator:
    return np.random.default_rng(stream)


def signal(X: Array) -> Array:
    x = X.T
    smooth = x[0] * x[1] + np.sin(2 * x[2]) + x[3] / 2 - np.abs(x[4]) + 0.3 * x[5:10].sum(axis=0)
    return np.asarray(smooth + seeded(1).standard_normal(len(X)) / 2)


def cut(data: Data, n_classes: int = 2) -> Data:
    """The same table, with each output cut into classes as equal in size as ties allow."""
    shares = np.arange(1, n_classes) / n_classes
    labels = np.apply_along_axis(lambda y: np.searchsorted(np.quantile(y, shares), y), 0, data.y)
    return data._replace(y=labels)


def with_weights(data: Data) -> Data:
    return data._replace(weights=seeded(2).uniform(0.1, 2, len(data.y)))


def with_counts(data: Data, typical: float) -> Data:
    """The same table, with counts that grow with its target and are `typical` where that is 0."""
    return data._replace(y=seeded(2).poisson(typical * np.exp(data.y / 3)).astype(np.float64))


def regression(n_rows: int, n_columns: int = 20, dtype: Any = np.float32) -> Data:
    """Standard normal columns, of which the first ten bear on a noisy, non-linear target."""
    X = seeded().standard_normal((n_rows, n_columns), dtype=dtype)
    return Data(X, signal(X))


def gaps(n_rows: int, share: float) -> Data:
    data = regression(n_rows)
    data.X[seeded(2).random(data.X.shape) < share] = np.nan
    return data


def four_outputs(n_rows: int) -> Data:
    X = regression(n_rows).X
    return Data(X, np.column_stack([signal(X[:, first:]) for first in range(4)]))


def sparse_square(size: int, per_row: int = 50) -> Data:
    """A square matrix whose target is a vote of the first fiftieth of its columns."""
    X = sparse.random(size, size, per_row / size, "csc", np.float32, seeded())
    return Data(X, X[:, : size // 50] @ seeded(1).standard_normal(size // 50))


def memory_map(n_rows: int) -> Data:
    with tempfile.TemporaryFile() as file:
        X = np.memmap(file, np.float32, "w+", shape=(n_rows, 20))
    seeded().standard_normal(dtype=np.float32, out=X)
    X.flush()
    return Data(X, signal(X))


def categories(n_rows: int) -> Data:
    """Eight category columns of two to five levels, and a rule with a tenth of labels flipped."""
    n_levels = [3, 2, 4, 3, 5, 2, 3, 4]
    codes = seeded().integers(n_levels, size=(n_rows, len(n_levels))).T
    X = pd.DataFrame(
        {
            f"x{i}": pd.Categorical.from_codes(codes[i], list("abcde"[:n]))
            for i, n in enumerate(n_levels)
        }
    )
    rule = np.where(codes[0] == 0, codes[1] == 1, codes[2] + codes[3] > codes[4])
    labels = rule ^ (seeded(1).random(n_rows) < 0.1)
    return Data(X, pd.Series(pd.Categorical.from_codes(labels.view(np.int8), ["no", "yes"])))
