"""Seeded tables of odd shapes, each with a numeric target that `datasets.cut` makes classes of."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.datasets import Array, Data, regression, seeded, signal, sparse_square


def _reshaped(n_rows: int, change: Callable[[Array], Array], n_columns: int = 10) -> Data:
    """A target that depends on the columns as they are after the change."""
    X = change(regression(n_rows, n_columns).X).astype(np.float32)
    return Data(X, signal(X))


def sorted_columns(n_rows: int) -> Data:
    return _reshaped(n_rows, lambda X: np.sort(X, axis=0))


def constant_columns(n_rows: int, n_real: int = 2, n_constant: int = 8) -> Data:
    n_columns = n_real + n_constant
    return _reshaped(n_rows, lambda X: np.where(np.arange(n_columns) < n_real, X, 1), n_columns)


def copied_columns(n_rows: int) -> Data:
    """Ten columns, each in four units, so that every best cut ties with three others."""
    return _reshaped(n_rows, lambda X: np.hstack([X * unit for unit in (1, 2, 4, 8)]))


def mostly_one_value(n_rows: int) -> Data:
    return _reshaped(n_rows, lambda X: X * (seeded(2).random(X.shape) < 0.01))


def flags(n_rows: int) -> Data:
    """Sixty yes-or-no columns, each set in about a sixth of the rows."""
    return _reshaped(n_rows, lambda X: X > 1, 60)


def ratings(n_rows: int) -> Data:
    """Thirty answers on a scale of one to five, as bytes."""
    X = seeded().integers(1, 6, (n_rows, 30), dtype=np.uint8)
    return Data(X, signal(X - 3.0))


def repeated_rows(n_rows: int) -> Data:
    """At most 1,024 different rows, whose copies differ in their targets."""
    return _reshaped(n_rows, lambda X: np.clip(np.floor(X), -2, 1) * (np.arange(10) < 5))


def heavy_tails(n_rows: int) -> Data:
    """Columns that span some ten orders of magnitude, and a target that spans four."""
    X, y, *_ = regression(n_rows, 10)
    return Data(np.exp(3 * X), np.exp(y / 2))


def timestamps(n_rows: int) -> Data:
    """A log in order of time, with float64 seconds since 1970 and a target that follows them."""
    X, y, *_ = regression(n_rows, 10, np.float64)
    X[:, -1] = 1.7e9 + seeded(2).exponential(600, n_rows).cumsum()
    return Data(X, y + np.sin(np.linspace(0, 50, n_rows)))


def column_major(n_rows: int) -> Data:
    X, y, *_ = regression(n_rows, 10)
    return Data(np.asfortranarray(X), y)


def one_column(n_rows: int) -> Data:
    X, y, *_ = regression(n_rows, 10)
    return Data(X[:, 2:3].copy(), y)


def outlier(n_rows: int) -> Data:
    data = regression(n_rows, 10)
    data.X[0], data.y[0] = 1e30, 1e6
    return data


def pure_noise(n_rows: int) -> Data:
    return Data(regression(n_rows, 10).X, seeded(2).standard_normal(n_rows))


def rare_positives(n_rows: int) -> Data:
    """A target that is zero in all but a thousandth of the rows."""
    X, y, *_ = regression(n_rows, 10)
    return Data(X, np.maximum(y - np.quantile(y, 0.999), 0))


def uneven_weights(n_rows: int) -> Data:
    return regression(n_rows, 10)._replace(weights=seeded(2).lognormal(0, 2, n_rows))


def chain(n_rows: int) -> Data:
    """An alternating target, so that every split peels off one row."""
    return Data(np.arange(n_rows, dtype=np.float32).reshape(-1, 1), np.arange(n_rows) % 2.0)


def nan_diagonal(size: int) -> Data:
    """Each column tells one row from the rest, so hundreds of columns tie at every node."""
    X = np.ones((size, size), np.float32)
    np.fill_diagonal(X, np.nan)
    return Data(X, seeded(1).standard_normal(size))


def noisy_sparse(size: int) -> Data:
    """Without noise a third of the targets are zero, and cannot be cut into equal classes."""
    X, y, *_ = sparse_square(size)
    return Data(X, y + seeded(2).standard_normal(size) / 10)


def one_hot(data: Data) -> Data:
    return data._replace(X=pd.get_dummies(data.X).to_numpy(np.float32))


def nominal(n_rows: int, n_levels: int, n_columns: int = 5, n_outputs: int = 1) -> Data:
    """A frame of category columns, in which each level adds an amount of its own to each output."""
    codes = seeded().integers(n_levels, size=(n_columns, n_rows))
    levels = [f"level {level}" for level in range(n_levels)]
    X = pd.DataFrame({f"x{i}": pd.Categorical.from_codes(c, levels) for i, c in enumerate(codes)})
    amounts = seeded(1).standard_normal((n_columns, n_levels, n_outputs))
    y = sum(amount[code] for amount, code in zip(amounts, codes, strict=True))
    return Data(X, np.squeeze(y + seeded(2).standard_normal((n_rows, n_outputs))))
