"""Tables and comparisons that the tests of forests share."""

import hashlib

import numpy as np
from sklearn.base import ClassifierMixin

from fasttree import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from view_tables import mixed_frame

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
COLUMNS = ["float64", "float32", "text", "category", "ordered", "zoned", "boolean"]


def target(kind, signal, n_outputs, n_classes):
    """Noisy numbers for a regressor, or the letters of their ranges for a classifier."""
    y = signal[:, None] + np.random.default_rng(1).normal(size=(len(signal), n_outputs))
    if issubclass(kind, ClassifierMixin):
        edges = np.quantile(y, np.arange(1, n_classes) / n_classes)
        y = np.array([*"abcdefg"])[np.digitize(y, edges)]
    return y[:, 0] if n_outputs == 1 else y


def numeric_problem(kind, n_rows=300, *, n_outputs=1, n_classes=3):
    """Five columns whose values float32 can hold."""
    X = np.random.default_rng(0).normal(size=(n_rows, 5)).astype(np.float32).astype(float)
    return X, target(kind, X[:, 0] + X[:, 1] * X[:, 2], n_outputs, n_classes)


def frame_problem(kind, n_rows=300, *, n_outputs=1, n_classes=3):
    """A frame with text, dates and gaps."""
    X = mixed_frame(COLUMNS, n_rows)
    signal = X["text"].isin([*"adf"]) * 2.0 + (X["float64"] > 0)
    return X, target(kind, signal.to_numpy(), n_outputs, n_classes)


def fingerprint(forest):
    """Equal for forests whose trees are equal to the last bit."""
    trees = [member.tree_ for member in forest.estimators_]
    arrays = (array for tree in trees for array in (tree.nodes, tree.value, tree.levels))
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
