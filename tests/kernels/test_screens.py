"""What the speed rests on: no cut gains more than its bound, and the bounds rule out most cuts."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse

from fasttree._kernels.vectors import RUNNABLE
from fasttree._tree.paths import forced

from oracle import assert_same_tree
from problems import VALUES, WEIGHTS, estimator, features, pick, targets

SCREENED = ["gini", "entropy", "squared_error", "poisson"]
METHODS = {
    "lists": {"batches_up_to": 0},
    "ranks": {"ranks": True, "batches_up_to": 0},
    "bins": {"bins_above": 0},
}
SCREENS = [*product(METHODS, SCREENED), ("lists", "absolute_error")]


@pytest.mark.parametrize("vectors", RUNNABLE)
@pytest.mark.parametrize(("method", "criterion"), SCREENS)
@pytest.mark.parametrize("weighting", WEIGHTS)
def test_every_cut_lies_under_its_bound(vectors, method, criterion, weighting):
    rng = np.random.default_rng(list(repr((method, criterion, weighting)).encode()))
    with forced(audits=True, vectors=vectors, **METHODS[method]) as census:
        for kind in "plain", *(pick(rng, VALUES) for _ in range(3)):
            X = features(rng, pick(rng, [40, 300, 700]), 6)
            y = targets(
                rng, X, criterion, kind=kind, n_outputs=1 if kind == "plain" else pick(rng, [1, 2])
            )
            weights = WEIGHTS[weighting](rng, len(X))
            if weights is not None:
                weights[np.argmax(y, axis=0)] = weights.max()
            estimator(criterion, min_samples_leaf=pick(rng, [1, 1, 5])).fit(X, y, weights)
    is_too_spread = method == "ranks" and "spread" in weighting  # light rows would round to nothing
    assert census.nodes["lists" if is_too_spread else method] > 0
    assert census.cuts["audited"] > 100
    assert census.cuts["above their bounds"] == 0


def smooth_table(criterion, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 10))
    signal = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n_rows) / 2
    if criterion == "poisson":
        return X, rng.poisson(np.exp(1 + signal / 3))
    return X, signal if criterion.endswith("_error") else signal > 0


@pytest.mark.parametrize(("method", "criterion"), SCREENS)
def test_the_bounds_are_tight(method, criterion):
    """So the audit would notice a bound that erred low by a hundredth."""
    with forced(audits=True, **METHODS[method]) as census:
        estimator(criterion).fit(*smooth_table(criterion, 500))
    assert 0.99 < census.tightest <= 1


@pytest.mark.parametrize("criterion", SCREENED)
@pytest.mark.parametrize(("n_rows", "method"), [(3000, "lists"), (40_000, "bins")])
def test_few_cuts_are_scanned(criterion, n_rows, method):
    X, y = smooth_table(criterion, n_rows)
    with forced() as census:
        tree = estimator(criterion, max_depth=6, n_jobs=1).fit(X, y).tree_
    assert census.nodes[method] > 0
    n_cuts = (tree.n_node_samples[~tree.is_leaf] - 1).sum() * X.shape[1]
    assert 0 < census.cuts["scanned"] < 0.01 * n_cuts
    with forced(sorts_plainly=True) as plain:
        estimator(criterion, max_depth=6, n_jobs=1).fit(X, y)
    assert plain.cuts["scanned"] >= n_cuts


def test_absolute_error_scans_few_features():
    X, y = smooth_table("absolute_error", 3000)
    with forced() as census:
        tree = estimator("absolute_error", max_depth=6, n_jobs=1).fit(X, y).tree_
    n_cuts = (tree.n_node_samples[~tree.is_leaf] - 1).sum() * X.shape[1]
    assert 0 < census.cuts["scanned"] < 0.4 * n_cuts


@pytest.mark.parametrize("vectors", RUNNABLE)
@pytest.mark.parametrize("criterion", SCREENED)
@pytest.mark.parametrize("weighting", ["none", "fractional", "spread"])
def test_every_subset_lies_under_its_bound(vectors, criterion, weighting):
    rng = np.random.default_rng(0)
    X = features(rng, 400, 2, levels=[14, 7])
    y = targets(rng, X, criterion, n_outputs=2, n_classes=4)
    model = estimator(criterion, categorical_features=[0, 1], max_depth=4)
    weights = (
        10 ** rng.uniform(-7, 0, 400) if weighting == "spread" else WEIGHTS[weighting](rng, 400)
    )
    with forced(audits=True, vectors=vectors) as census:
        screened = model.fit(X, y, weights).tree_
    assert census.cuts["audited"] > 2**13
    assert census.cuts["above their bounds"] == 0
    with forced(screens=False):
        assert_same_tree(screened, model.fit(X, y, weights).tree_)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("n_classes", [2, 9])
@pytest.mark.parametrize("has_counts", [False, True])
def test_every_sparse_feature_lies_under_its_bound(criterion, n_classes, has_counts):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 30)).round(1) * (rng.random((500, 30)) < 0.2)
    y, counts = targets(rng, X, criterion, n_classes=n_classes), rng.poisson(1, 500)
    with forced(audits=True) as census:
        estimator(criterion).fit(sparse.csr_array(X), y, counts if has_counts else None)
    assert census.cuts["above their bounds"] == 0
    assert 0.99 < census.tightest <= 1
