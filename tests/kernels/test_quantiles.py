"""The pinball loss at any quantile, against brute force, NumPy and scikit-learn's metric."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import mean_pinball_loss

from fasttree._tree.paths import forced

from oracle import assert_same_splits, assert_same_tree, check_fit
from problems import VALUES, WEIGHTS, estimator, features, fits_on_every_path, limits, pick, targets

QUANTILES = [1e-30, 1e-9, 0.001, 0.05, 0.1, 0.25, 1 / 3, 0.6, 0.75, 0.9, 0.99, 1 - 1e-12]
FORMS = ["plain", "limits", "levels", "outputs", "monotonic", "random", "sparse"]

every_quantile = pytest.mark.parametrize("quantile", QUANTILES)


def check_random_table(rng, quantile, form, n_rows=30):
    options = {
        "limits": limits(rng),
        "levels": {"categorical_features": [0, 1]},
        "monotonic": {"monotonic_cst": rng.integers(-1, 2, 4)},
        "random": {"splitter": "random"},
    }
    model = estimator("quantile", quantile=quantile, **options.get(form, {}))
    levels = rng.integers(2, 7, 2 if form == "levels" else 0)
    X = features(rng, n_rows, levels=levels, missing=form != "sparse")
    if form == "sparse":
        X[(rng.random(X.shape) < 0.6) | np.isinf(X)] = 0
    y = targets(rng, X, "quantile", n_outputs=2 if form == "outputs" else 1, kind=pick(rng, VALUES))
    weights = WEIGHTS[pick(rng, ["none", "none", *WEIGHTS])](rng, n_rows)
    reference = check_fit(model, X, y, weights).tree_
    X = sparse.csc_array(X) if form == "sparse" else X
    for _, tree in fits_on_every_path(model, X, y, weights):
        assert_same_tree(tree, reference, rtol=1e-9)


@every_quantile
@pytest.mark.parametrize("form", FORMS)
def test_every_node_is_the_best_on_every_path(quantile, form):
    check_random_table(np.random.default_rng(list(f"{quantile}{form}".encode())), quantile, form)


@pytest.mark.parametrize("quantile", [0.0005, 0.02, 0.3, 0.9, 0.999])
@pytest.mark.parametrize("weighting", ["none", "fractional"])
def test_the_screen_loses_no_cut_of_a_large_node(quantile, weighting):
    rng = np.random.default_rng(0)
    X = features(rng, 3000, 8, kinds=["normal", "rounded"])
    y, weights = targets(rng, X, "quantile"), WEIGHTS[weighting](rng, len(X))
    model = estimator("quantile", quantile=quantile, max_depth=6, n_jobs=1)
    with forced(screens=False):
        scanned = model.fit(X, y, weights).tree_
    with forced(audits=True):
        assert_same_tree(model.fit(X, y, weights).tree_, scanned)


@pytest.mark.parametrize("quantile", [0.1, 0.25, 0.8])
def test_leaves_hold_numpys_quantile_and_the_mean_pinball_loss(quantile):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)), rng.exponential(size=400)
    model = estimator("quantile", quantile=quantile, min_samples_leaf=20).fit(X, y)
    leaves, predicted = model.apply(X), model.predict(X)
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        expected = np.quantile(y[rows], quantile, method="averaged_inverted_cdf")
        assert_allclose(predicted[rows], expected)
        loss = mean_pinball_loss(y[rows], predicted[rows], alpha=quantile)
        assert_allclose(model.tree_.impurity[leaf], loss)


@pytest.mark.parametrize(("quantile", "expected"), [(0.0001, 0.5), (0.9999, 9998.5)])
@pytest.mark.parametrize("weight", [1, 0.1])
def test_a_decimal_share_ends_exactly_between_two_rows(quantile, expected, weight):
    y = np.arange(10_000)
    model = estimator("quantile", quantile=quantile)
    assert model.fit(np.zeros((len(y), 1)), y, np.full(len(y), weight)).predict([[0]]) == expected


def test_the_median_is_absolute_error_at_half_the_impurity():
    rng = np.random.default_rng(0)
    X = features(rng, 500, levels=[20])
    y, options = targets(rng, X, "quantile"), {"categorical_features": [0], "level_penalty": 1}
    half = estimator("quantile", quantile=0.5, min_impurity_decrease=1e-3, **options).fit(X, y)
    whole = estimator("absolute_error", min_impurity_decrease=2e-3, **options).fit(X, y)
    assert_same_splits(half.tree_, whole.tree_)
    assert_allclose(2 * half.tree_.impurity, whole.tree_.impurity)


@pytest.mark.parametrize("quantile", [0.05, 0.7, 0.9])
def test_merged_rows_give_the_same_tree(quantile):
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(3000, 3)), rng.integers(10, size=3000)
    model = estimator("quantile", quantile=quantile, min_samples_leaf=150)
    apart = model.fit(X, y + X[:, 0]).tree_
    with forced(merges_above=0):
        assert_same_tree(model.fit(X, y + X[:, 0]).tree_, apart, rtol=1e-9)


@pytest.mark.parametrize("quantile", [0.02, 0.5, 0.98])
def test_the_level_penalty_keeps_up_with_chance_in_the_tails(quantile):
    rng, n = np.random.default_rng(0), 4000
    model = estimator("quantile", quantile=quantile, max_depth=1, categorical_features=[0])
    model.set_params(level_penalty=1.25)
    chosen = []
    for _ in range(20):
        X = np.column_stack([rng.integers(60, size=n), rng.normal(size=n)])
        chosen.append(model.fit(X, rng.normal(size=n)).tree_.feature[0])
    assert chosen.count(0) <= 2


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_mostly_equal_targets_make_no_chain(quantile):
    rng, n = np.random.default_rng(0), 4000
    X, y = rng.normal(size=(n, 3)), rng.normal(size=n) * (rng.random(n) < 0.05)
    assert estimator("quantile", quantile=quantile).fit(X, y).get_depth() < 100
