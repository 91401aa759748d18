"""Units do not matter, fits repeat, and ties are settled fairly."""

import pickle

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal

from oracle import assert_same_splits, assert_same_tree
from problems import (
    CART_CRITERIA,
    ID3_CRITERIA,
    estimator,
    features,
    fits_on_every_path,
    targets,
)

every_criterion = pytest.mark.parametrize("criterion", CART_CRITERIA + ID3_CRITERIA)
regression = pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
sizes = pytest.mark.parametrize("n_rows", [200, 6000])


def tied_problem(criterion, n_rows):
    """Small integers, whose many exact ties any change of units turns into near ties."""
    rng = np.random.default_rng(n_rows)
    X = features(rng, n_rows, 5, kinds=["ties", "binary", "sorted", "rounded"])
    return (X * 10).round(), targets(rng, X, criterion, kind="ties"), rng.integers(1, 4, n_rows)


def grown(criterion, X, y, weights=None, **parameters):
    return estimator(criterion, max_depth=30, **parameters).fit(X, y, sample_weight=weights).tree_


@every_criterion
@sizes
def test_units_of_features_do_not_matter(criterion, n_rows):
    X, y, _ = tied_problem(criterion, n_rows)
    reference = grown(criterion, X, y)
    for changed in (X * 1e-300, X * 1e300, X + 1e15, X.astype(np.float32), np.asfortranarray(X)):
        assert_same_splits(grown(criterion, changed, y), reference)


@every_criterion
@sizes
def test_units_of_weights_do_not_matter(criterion, n_rows):
    X, y, weights = tied_problem(criterion, n_rows)
    plain, weighted = grown(criterion, X, y), grown(criterion, X, y, weights)
    for scale in (0.1, 1e-300, 1e300 / 3):
        assert_same_splits(grown(criterion, X, y, np.full(n_rows, scale)), plain)
        assert_same_splits(grown(criterion, X, y, weights * scale), weighted)


@regression
@sizes
def test_units_of_targets_do_not_matter(criterion, n_rows):
    X, y, _ = tied_problem(criterion, n_rows)
    reference = grown(criterion, X, y)
    changes = [y * 0.1, y * 1e-300, y * 1e300]
    if criterion != "poisson":
        changes += [y + 1e15, y - 12345.5, -y]
    for changed in changes:
        assert_same_splits(grown(criterion, X, changed), reference)


@every_criterion
@sizes
def test_the_order_of_rows_does_not_matter(criterion, n_rows):
    X, y, weights = tied_problem(criterion, n_rows)
    order = np.random.default_rng(0).permutation(n_rows)
    shuffled = grown(criterion, X[order], y[order], weights[order] / 7)
    assert_same_tree(shuffled, grown(criterion, X, y, weights / 7), rtol=1e-9)


@every_criterion
def test_integer_weights_act_as_repeated_rows(criterion):
    X, y, weights = tied_problem(criterion, 200)
    weights -= 1
    repeated = grown(criterion, X.repeat(weights, axis=0), y.repeat(weights))
    fields = ("parent", "feature", "threshold", "weight")
    assert_same_splits(grown(criterion, X, y, weights), repeated, fields)


@every_criterion
def test_threads_and_vectors_change_no_byte(criterion):
    X, y, weights = tied_problem(criterion, 6000)
    model = estimator(criterion, max_depth=12)
    trees = {
        path: pickle.dumps(tree) for path, tree in fits_on_every_path(model, X, y, weights / 7)
    }
    for method in ("batched", "ranked and batched", "listed", "binned"):
        alike = [path for path in trees if path.startswith(method) and "threads" not in path]
        assert len({trees[path] for path in alike}) == 1
    assert trees["two threads"] == pickle.dumps(
        model.set_params(n_jobs=1).fit(X, y, sample_weight=weights / 7).tree_
    )


def test_without_draws_no_seed_is_seed_zero_and_leaves_numpy_alone():
    X, y, _ = tied_problem("gini", 200)
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    unseeded = grown("gini", X, y, random_state=None)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
    assert_same_tree(unseeded, grown("gini", X, y, random_state=0))
    assert not np.array_equal(unseeded.feature, grown("gini", X, y, random_state=1).feature)


def test_copies_of_a_column_share_the_splits_below_the_root():
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(4000, 1)), 4)
    y = X[:, 0] + rng.normal(size=4000) / 100
    tree = grown("squared_error", X, y)
    assert tree.feature[0] == 0
    counts = np.bincount(tree.feature[tree.feature >= 0])
    assert_allclose(counts / counts.sum(), 0.25, atol=0.03)


@pytest.mark.parametrize("criterion", CART_CRITERIA)
@pytest.mark.parametrize("max_leaf_nodes", [None, 20])
def test_without_ties_the_tree_is_scikit_learns(criterion, max_leaf_nodes):
    rng = np.random.default_rng(1)
    X = features(rng, 20_000, 6, kinds=["normal"]).astype(np.float32)
    y, weights = targets(rng, X, criterion), rng.exponential(size=len(X))
    parameters = {"max_depth": 5, "min_samples_leaf": 200, "max_leaf_nodes": max_leaf_nodes}
    parameters |= {"criterion": criterion, "min_impurity_decrease": 1e-4}
    ours = estimator(**parameters).fit(X, y, sample_weight=weights)
    theirs = getattr(sklearn.tree, type(ours).__name__)(**parameters, random_state=0)
    theirs.fit(X, y, sample_weight=weights)
    for name in ("children_left", "children_right", "feature", "threshold", "n_node_samples"):
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), err_msg=name)
    for name in ("impurity", "weighted_n_node_samples", "value"):
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), 1e-8, 1e-10)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, 1e-8)
    assert_array_equal(ours.apply(X), theirs.apply(X))
