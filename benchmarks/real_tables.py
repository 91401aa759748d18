"""Readers for real tables: Parquet files in which the column "target" is y."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.datasets import Data

MOST_CLASSES = 100


def is_regression(target: Any) -> bool:
    return bool(target.dtype.kind == "f" or target.nunique() > MOST_CLASSES)


def text_columns(X: Any) -> Any:
    return X.select_dtypes(exclude=["number", "bool"])


def frame(path: Path, step: int = 1) -> Data:
    """Every step-th row, as it comes."""
    table = pd.read_parquet(path).iloc[::step]
    return Data(table.drop(columns="target"), table["target"])


def coded(path: Path, step: int = 1) -> Data:
    """The same as plain arrays, with text coded as integers."""
    X, y, *_ = frame(path, step)
    X = X.assign(**{name: X[name].factorize(sort=True)[0] for name in text_columns(X)})
    y = y.to_numpy(np.float64) if is_regression(y) else y.factorize(sort=True)[0]
    return Data(np.ascontiguousarray(X.to_numpy(np.float32)), y)


def without_gaps(path: Path, step: int = 1) -> Data:
    """The same with each gap as a value below its column's, for libraries that take no NaN."""
    X, y, *_ = coded(path, step)
    return Data(np.where(np.isnan(X), np.nanmin(X, axis=0, initial=0) - 1, X), y)


def training_part(path: Path) -> Data:
    X, y, *_ = frame(path)
    X_train, X_test, y_train, y_test = train_test_split(
        X.to_numpy(), y.to_numpy(), random_state=233
    )
    return Data(X_train, y_train, held_out=Data(X_test, y_test))
