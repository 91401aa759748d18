"""Absolute error where most targets are equal, and where a few are huge."""

import numpy as np
import pytest
from scipy import sparse

from fasttree._tree.paths import forced

from oracle import assert_same_splits
from problems import estimator


@pytest.mark.parametrize("form", ["dense", "sparse", "levels", "weights", "two outputs"])
@pytest.mark.parametrize("usual", [0, 7.5])
def test_mostly_equal_targets_make_no_chain(form, usual):
    rng, n = np.random.default_rng(0), 4000
    X = rng.integers(500, size=(n, 3)) if form == "levels" else rng.normal(size=(n, 3))
    shape = n, (2 if form == "two outputs" else 1)
    y = usual + rng.exponential(1000, shape) * (rng.random(shape) < 0.05)
    model = estimator("absolute_error", categorical_features=[0, 1, 2] if form == "levels" else [])
    weights = rng.random(n) if form == "weights" else None
    model.fit(sparse.csr_array(X.clip(0)) if form == "sparse" else X, y, weights)
    assert model.get_depth() < 100


def test_gainless_splits_lead_to_where_the_median_differs():
    X = np.random.default_rng(0).uniform(size=(2000, 4))
    y = 5.0 * ((X[:, 1] > 0.8) & (X[:, 3] < 0.2))
    assert estimator("absolute_error", max_depth=2).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("form", ["dense", "sparse", "levels", "weights"])
@pytest.mark.parametrize("size", [1e17, -1e17, 9.97e36, -1e250])
@pytest.mark.parametrize("n_outliers", [1, 30])
def test_the_size_of_outliers_changes_no_split(form, size, n_outliers):
    rng, n = np.random.default_rng(1), 1500
    X = rng.integers(9, size=(n, 4)) - 4.0 if form == "levels" else rng.normal(size=(n, 4))
    y = (X[:, 3] > 0) + 0.5 * (X[:, 1] > 1) + 0.1 * rng.normal(size=n)
    weights = rng.uniform(1, 2, n) if form == "weights" else None
    model = estimator("absolute_error", max_depth=3, min_samples_leaf=70)
    model.set_params(categorical_features=[0, 1, 2, 3] if form == "levels" else [], level_penalty=1)
    model.set_params(min_impurity_decrease=1e-4)
    X = sparse.csr_array(X.clip(0)) if form == "sparse" else X
    trees = []
    for outlier in np.sign(size) * 100, size:
        y[:n_outliers] = outlier * rng.uniform(1, 2, n_outliers)
        trees.append(model.fit(X, y, weights).tree_)
    assert trees[0].feature[0] == 3
    assert_same_splits(*trees)
    np.testing.assert_allclose(trees[1].decreases, trees[0].decreases, rtol=1e-6)


def test_an_exact_half_is_found_among_many_fractional_weights():
    y, weights = np.repeat([0.0, 1.0], 50_000), np.tile([0.1, 0.3], 50_000)
    with forced(merges_above=10**9):
        model = estimator("absolute_error").fit(np.zeros((len(y), 1)), y, weights)
    assert model.predict([[0]]) == 0.5
