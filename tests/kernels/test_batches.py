"""The sort-and-scan of `_splitter.pyx` finds most splits, and the same ones as the textbook."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fasttree._kernels.vectors import RUNNABLE
from fasttree._tree.paths import forced

from oracle import assert_same_tree
from problems import WEIGHTS, estimator, features, targets

every_set = pytest.mark.parametrize("vectors", RUNNABLE)
both_kinds_of_ranks = pytest.mark.parametrize("ranks", [False, True])


def assert_batches_give_the_plain_tree(model, X, y, weights=None, **path):
    """Returns the share of the searched nodes that were in batches."""
    with forced(batches_up_to=128, **path) as census:
        batched = clone(model).fit(X, y, sample_weight=weights).tree_
    with forced(sorts_plainly=True):
        assert_same_tree(batched, clone(model).fit(X, y, sample_weight=weights).tree_)
    return census.nodes["batches"] / sum(census.nodes.values())


@pytest.mark.parametrize(
    ("model", "load", "share"),
    [
        (DecisionTreeRegressor(), load_diabetes, 0.8),
        (RandomForestRegressor(10), load_diabetes, 0.8),
        (RandomForestClassifier(10), load_digits, 0.8),
        (DecisionTreeClassifier(), load_digits, 0.5),  # many nodes are pure before they are small
    ],
)
def test_the_share_of_a_default_models_splits(model, load, share):
    with forced() as census:
        fitted = clone(model).set_params(random_state=0, n_jobs=1).fit(*load(return_X_y=True))
    n_splits = sum(each.get_n_leaves() - 1 for each in getattr(fitted, "estimators_", [fitted]))
    n_elsewhere = sum(census.nodes.values()) - census.nodes["batches"]
    assert n_splits - n_elsewhere >= share * n_splits


@every_set
@both_kinds_of_ranks
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_a_root_of_every_size(vectors, ranks, criterion):
    rng = np.random.default_rng(0)
    model = estimator(criterion, max_depth=1)
    for n_rows in range(2, 129 if ranks else 33):
        X = features(rng, n_rows, 19, kinds=["normal", "ties"])
        y = targets(rng, X, criterion)
        assert assert_batches_give_the_plain_tree(model, X, y, ranks=ranks, vectors=vectors) == 1


@every_set
@both_kinds_of_ranks
@pytest.mark.parametrize(
    ("criterion", "shape", "weighting"),
    [
        ("gini", {"n_classes": 2}, "fractional"),
        ("gini", {"n_classes": 3}, "none"),
        ("gini", {"n_classes": 9}, "fractional"),
        ("gini", {"n_classes": 40}, "counts"),
        ("gini", {"n_classes": 4, "n_outputs": 3}, "tenths"),
        ("entropy", {"n_classes": 2}, "none"),
        ("entropy", {"n_classes": 40}, "counts"),
        ("squared_error", {"kind": "offset"}, "tiny"),
        ("squared_error", {"n_outputs": 3}, "fractional"),
    ],
)
@pytest.mark.parametrize(
    "limits",
    [{}, {"min_samples_leaf": 3, "max_features": 2}, {"min_weight_fraction_leaf": 0.004}],
)
def test_targets_weights_gaps_levels_and_limits(
    vectors, ranks, criterion, shape, weighting, limits
):
    rng = np.random.default_rng(0)
    X = features(rng, 600, 7, kinds=["normal", "rounded", "ties"], levels=[5])
    X[rng.random(len(X)) < 0.2, 1] = np.nan
    y, weights = targets(rng, X, criterion, **shape), WEIGHTS[weighting](rng, len(X))
    model = estimator(criterion, categorical_features=[0], **limits)
    share = assert_batches_give_the_plain_tree(model, X, y, weights, ranks=ranks, vectors=vectors)
    assert share > 0.5


@both_kinds_of_ranks
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("rules", [{"max_leaf_nodes": 90}, {"monotonic_cst": [1, -1, 0, 0, 1]}])
def test_best_first_and_monotonic_trees(ranks, criterion, rules):
    rng = np.random.default_rng(0)
    X = features(rng, 400, 5, kinds=["normal", "rounded"], missing="max_leaf_nodes" in rules)
    y = targets(rng, rng.permuted(X, axis=0), criterion, n_classes=2)
    assert (
        assert_batches_give_the_plain_tree(estimator(criterion, **rules), X, y, ranks=ranks) > 0.4
    )


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_nodes_too_heavy_or_uneven_for_a_batch_go_to_the_scanner(criterion):
    rng = np.random.default_rng(0)
    X = features(rng, 300, 5, kinds=["normal"])
    y = targets(rng, X, criterion, n_classes=9)
    weights = np.where(rng.random(len(X)) < 0.1, 10_000.0, 1.0)
    assert 0 < assert_batches_give_the_plain_tree(estimator(criterion), X, y, weights) < 0.8
