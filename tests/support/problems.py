"""Seeded random tables that are hard on a tree's arithmetic, and the ways to make it grow them."""

import numpy as np
from scipy import sparse

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from fasttree._kernels.vectors import RUNNABLE
from fasttree._tree.paths import forced

CLASS_CRITERIA = ["gini", "entropy"]
CART_CRITERIA = [*CLASS_CRITERIA, "squared_error", "poisson", "absolute_error"]
QUANTILE_CRITERIA = ["absolute_error", "quantile"]
ID3_CRITERIA = ["information_gain", "gain_ratio"]

PATHS = {
    "plain": {"sorts_plainly": True},
    "unscreened": {"screens": False},
    "two threads": {"parallel_above": 0},
    "binned on three threads": {"bins_above": 0, "parallel_above": 0},
    **{
        f"batched {level}": {"bins_above": 10**9, "batches_up_to": 32, "vectors": level}
        for level in RUNNABLE
    },
    **{
        f"ranked and batched {level}": {"ranks": True, "batches_up_to": 128, "vectors": level}
        for level in RUNNABLE
    },
    **{f"listed {level}": {"batches_up_to": 0, "vectors": level} for level in RUNNABLE},
    **{
        f"ranked {level}": {"ranks": True, "batches_up_to": 0, "vectors": level}
        for level in RUNNABLE
    },
    **{f"binned {level}": {"bins_above": 0, "vectors": level} for level in RUNNABLE},
}

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "ties": lambda rng, n: rng.integers(-2, 3, n) * rng.choice([-1.0, 1.0], n),  # -0.0 too
    "binary": lambda rng, n: rng.integers(0, 2, n),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "offset": lambda rng, n: 1.7e9 + rng.integers(0, n, n) / 1024,
    "neighbours": lambda rng, n: 1 + rng.integers(0, 9, n) * 2.0**-52,
    "spike": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.15),
    "sorted": lambda rng, n: np.arange(n),
    "constant": lambda rng, n: np.full(n, 7.3),
    "subnormal": lambda rng, n: rng.integers(-9, 9, n) * 5e-324,
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
    "infinite": lambda rng, n: rng.choice([-np.inf, -1, 0, 2, np.inf], n),
}

WEIGHTS = {
    "none": lambda rng, n: None,
    "counts": lambda rng, n: np.append(1.0, rng.integers(0, 4, n - 1)),
    "tenths": lambda rng, n: np.full(n, 0.1),
    "fractional": lambda rng, n: rng.exponential(size=n),
    "tiny": lambda rng, n: rng.exponential(size=n) * 1e-250,
    "huge": lambda rng, n: rng.exponential(size=n) * 1e250,
    "spread": lambda rng, n: 10 ** rng.uniform(-12, 12, n),
    "vast spread": lambda rng, n: 10 ** rng.uniform(-280, 0, n),
}

# Each turns a signal of about unit size into targets.
VALUES = {
    "plain": lambda rng, signal: signal,
    "ties": lambda rng, signal: signal.round(),
    "tenths": lambda rng, signal: signal.round() / 10 + 0.3,
    "heavy tails": lambda rng, signal: signal * rng.standard_cauchy(signal.shape) ** 3,
    "offset": lambda rng, signal: signal + 1e9,
    "far groups": lambda rng, signal: signal + 1e12 * (signal > 0),
    "outlier": lambda rng, signal: np.where(signal == signal.max(), 1e100, signal),
    "tiny": lambda rng, signal: signal * 1e-200,
    "huge": lambda rng, signal: signal * 1e200,
}


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def estimator(criterion, **parameters):
    parameters = {"criterion": criterion, "categorical_features": None, **parameters}
    if criterion in ID3_CRITERIA:
        return ID3Classifier(**parameters)
    parameters = {"level_penalty": 0, "random_state": 0, **parameters}
    if criterion in CLASS_CRITERIA:
        return DecisionTreeClassifier(**parameters)
    return DecisionTreeRegressor(**parameters)


def features(rng, n_rows, n_features=4, *, kinds=COLUMNS, levels=(), missing=True):
    """The first columns are categorical, with the given numbers of levels."""
    columns = [rng.integers(0, count, n_rows) * 3 - 4 for count in levels]
    columns += [COLUMNS[pick(rng, kinds)](rng, n_rows) for _ in range(n_features - len(levels))]
    X = np.column_stack(columns).astype(np.float64)
    if missing:
        X[rng.random(X.shape) < rng.choice([0, 0, 0, 0.1, 0.5], n_features)] = np.nan
    return X


def targets(rng, X, criterion, *, n_outputs=1, n_classes=None, kind="plain"):
    """Noisy functions of the columns' ranks, so that their scales do not matter."""
    ranks = np.column_stack([np.unique(x, return_inverse=True)[1] for x in X.T])
    waves = np.sin(ranks / (ranks.max(axis=0) + 1) * rng.uniform(2, 9, X.shape[1]))
    noise = rng.normal(size=(len(X), n_outputs))
    signal = waves @ rng.normal(size=(X.shape[1], n_outputs)) + noise * rng.choice([0.2, 1])
    if criterion in CLASS_CRITERIA + ID3_CRITERIA:
        n_classes = n_classes or rng.choice([2, 2, 3, 7])
        y = signal.argsort(axis=0).argsort(axis=0) * n_classes // len(X)
    else:
        y = VALUES[kind](rng, signal)
    if criterion == "poisson":
        y = np.abs(y)
        y[0, ~y.any(axis=0)] = 1  # Poisson refuses an output that is all zeros
    return y[:, 0] if n_outputs == 1 else y


def limits(rng):
    choices = {
        "max_depth": [1, 2, 4],
        "min_samples_split": [3, 10],
        "min_samples_leaf": [2, 3, 7],
        "min_weight_fraction_leaf": [0.05, 0.25, 0.5],
        "min_impurity_decrease": [1e-3, 0.03],
        "max_leaf_nodes": [2, 5, 12],
    }
    return {name: pick(rng, values) for name, values in choices.items() if rng.random() < 0.3}


def expected_method(path, model, X, n_rows):
    """The method that a path must use at the root; None where it cannot apply to this fit."""
    if sparse.issparse(X):
        return "entries"
    if getattr(model, "splitter", "best") == "random":
        return "draws"
    if path.get("sorts_plainly"):
        return "sorting"
    if len(model.categorical_features or ()) == X.shape[1]:
        return None
    if path.get("ranks"):
        return None  # ranks have conditions of their own: see test_ranks.py
    if path.get("bins_above") == 0:
        return None if model.criterion in QUANTILE_CRITERIA else "bins"
    if n_rows <= path.get("batches_up_to", 32):
        return None  # and so have batches: see test_batches.py
    return "lists" if n_rows <= 4096 else None


def fits_on_every_path(model, X, y, sample_weight=None):
    """Yield the name of each path through the engine and its tree, having seen that it ran."""
    for name, path in PATHS.items():
        n_jobs = 3 if "three" in name else 2 if "two" in name else 1
        with forced(**path) as census:
            tree = model.set_params(n_jobs=n_jobs).fit(X, y, sample_weight=sample_weight).tree_
        assert (census.tasks > 0) == (n_jobs > 1)
        method = expected_method(path, model, X, tree.n_node_samples[0])
        if method and tree.node_count > 1 and (method != "bins" or is_screenable(tree, y)):
            assert census.nodes[method] > 0, f"the path {name!r} never searched by {method}"
        yield name, tree


def is_screenable(tree, y):
    """Whether float32 surely has the range for the root's cost, beside its largest deviation."""
    with np.errstate(all="ignore"):
        spread = 1.0 if tree.class_counts else np.ptp(y).astype(float)
        return tree.impurity[0] / max(spread, spread**2) > 1e-12 and spread > 1e-6 * np.abs(y).max()
