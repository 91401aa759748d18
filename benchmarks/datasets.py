"""Seeded tables, and readers for real ones. Features are float32 unless a name says otherwise."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

Array = NDArray[Any]


class Data(NamedTuple):
    X: Any
    y: Any
    weights: Array | None = None
    held_out: "Data | None" = None


def _random(stream: int = 0) -> np.random.Generator:
    return np.random.default_rng(stream)


def _signal(X: Array) -> Array:
    x = X.T
    smooth = x[0] * x[1] + np.sin(2 * x[2]) + x[3] / 2 - np.abs(x[4]) + 0.3 * x[5:10].sum(axis=0)
    return np.asarray(smooth + _random(1).standard_normal(len(X)) / 2)


def _classes(signal: Array, n_classes: int = 2) -> Array:
    return np.searchsorted(np.quantile(signal, np.arange(1, n_classes) / n_classes), signal)


def regression(n_rows: int, n_columns: int = 20, dtype: Any = np.float32) -> Data:
    """Standard normal columns, of which the first ten bear on a noisy, non-linear target."""
    X = _random().standard_normal((n_rows, n_columns), dtype=dtype)
    return Data(X, _signal(X))


def classes(n_rows: int, n_columns: int = 20, dtype: Any = np.float32, n_classes: int = 2) -> Data:
    """The regression table, its target cut into classes of equal size."""
    X, signal, *_ = regression(n_rows, n_columns, dtype)
    return Data(X, _classes(signal, n_classes))


def weighted(n_rows: int) -> Data:
    return classes(n_rows)._replace(weights=_random(2).uniform(0.1, 2, n_rows))


def gaps(n_rows: int) -> Data:
    data = classes(n_rows)
    data.X[_random(2).random(data.X.shape) < 0.15] = np.nan
    return data


def counts(n_rows: int) -> Data:
    X, signal, *_ = regression(n_rows)
    return Data(X, _random(2).poisson(np.exp(2 + signal / 3)).astype(np.float64))


def four_outputs(n_rows: int) -> Data:
    X = regression(n_rows).X
    return Data(X, np.column_stack([_signal(X[:, first:]) for first in range(4)]))


def sparse_square(size: int, per_row: int) -> Data:
    """A square matrix whose class is a vote of the first fiftieth of its columns."""
    X = sparse.random(size, size, per_row / size, "csc", np.float32, _random())
    votes = X[:, : size // 50] @ _random(1).standard_normal(size // 50)
    return Data(X, (votes > 0).astype(np.int64))


def memory_map(n_rows: int) -> Data:
    with tempfile.TemporaryFile() as file:
        X = np.memmap(file, np.float32, "w+", shape=(n_rows, 20))
    _random().standard_normal(dtype=np.float32, out=X)
    X.flush()
    return Data(X, _classes(_signal(X)))


def iris() -> Data:
    return Data(*load_iris(return_X_y=True))


def categories(n_rows: int) -> Data:
    """Eight category columns of two to five levels, and a rule with a tenth of labels flipped."""
    import pandas as pd

    n_levels = [3, 2, 4, 3, 5, 2, 3, 4]
    codes = _random().integers(n_levels, size=(n_rows, len(n_levels))).T
    X = pd.DataFrame(
        {
            f"x{i}": pd.Categorical.from_codes(codes[i], list("abcde"[:n]))
            for i, n in enumerate(n_levels)
        }
    )
    rule = np.where(codes[0] == 0, codes[1] == 1, codes[2] + codes[3] > codes[4])
    labels = rule ^ (_random(1).random(n_rows) < 0.1)
    return Data(X, pd.Series(pd.Categorical.from_codes(labels.view(np.int8), ["no", "yes"])))


def _reshaped(n_rows: int, change: Callable[[Array], Array]) -> Data:
    """Two classes that depend on the columns as they are after the change."""
    X = change(regression(n_rows, 10).X).astype(np.float32)
    return Data(X, _classes(_signal(X)))


def sorted_columns(n_rows: int) -> Data:
    return _reshaped(n_rows, lambda X: np.sort(X, axis=0))


def constant_columns(n_rows: int) -> Data:
    return _reshaped(n_rows, lambda X: np.where(np.arange(10) < 2, X, 1))


def mostly_one_value(n_rows: int) -> Data:
    return _reshaped(n_rows, lambda X: X * (_random(2).random(X.shape) < 0.01))


def outlier(n_rows: int) -> Data:
    data = regression(n_rows, 10)
    data.X[0], data.y[0] = 1e30, 1e6
    return data


def pure_noise(n_rows: int) -> Data:
    return Data(regression(n_rows, 10).X, _random(2).integers(2, size=n_rows))


def rare_positives(n_rows: int) -> Data:
    X, signal, *_ = regression(n_rows, 10)
    return Data(X, (signal > np.quantile(signal, 0.999)).astype(np.int64))


def one_column(n_rows: int) -> Data:
    X, y, *_ = classes(n_rows, 10)
    return Data(X[:, 2:3].copy(), y)


def chain(n_rows: int) -> Data:
    """Alternating labels, so that every split peels off one row."""
    return Data(np.arange(n_rows, dtype=np.float32).reshape(-1, 1), np.arange(n_rows) % 2)


def is_regression(target: Any) -> bool:
    return bool(target.dtype.kind == "f" or target.nunique() > 100)


def frame(path: Path, step: int = 1) -> Data:
    """Every step-th row of a Parquet table as it comes; the column "target" is y."""
    import pandas as pd

    table = pd.read_parquet(path).iloc[::step]
    return Data(table.drop(columns="target"), table["target"])


def coded(path: Path, step: int = 1) -> Data:
    """The same as plain arrays, with text coded as integers."""
    X, y, *_ = frame(path, step)
    text = X.select_dtypes(exclude=["number", "bool"])
    X = X.assign(**{name: text[name].factorize(sort=True)[0] for name in text})
    y = y.to_numpy(np.float64) if is_regression(y) else y.factorize(sort=True)[0]
    return Data(np.ascontiguousarray(X.to_numpy(np.float32)), y)


def training_part(path: Path) -> Data:
    X, y, *_ = frame(path)
    X_train, X_test, y_train, y_test = train_test_split(
        X.to_numpy(), y.to_numpy(), random_state=233
    )
    return Data(X_train, y_train, held_out=Data(X_test, y_test))
