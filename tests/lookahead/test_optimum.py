"""Lookahead trees beside exhaustive search, and on tables whose best tree is known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine

from fasttree import DecisionTreeClassifier, LookaheadTreeClassifier

from small_trees import LOSSES, cost, greedy_twin, least_cost, lookahead


def tiny_table(seed, loss, n_rows=24):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (n_rows, 3)).astype(float)
    y = (
        rng.normal(size=n_rows)
        if loss == "squared_error"
        else rng.integers(0, 2 + seed % 2, n_rows)
    )
    return X, y, rng.exponential(size=n_rows) if seed % 3 == 0 else np.ones(n_rows)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("min_samples_leaf", [1, 4])
def test_one_split_is_the_best_there_is(loss, min_samples_leaf):
    for seed in range(12):
        X, y, weights = tiny_table(seed, loss, n_rows=40)
        limits = {"max_depth": 1, "min_samples_leaf": min_samples_leaf}
        leaves = lookahead(loss, **limits).fit(X, y, weights).apply(X)
        least = least_cost(loss, X, y, weights, **limits)
        assert cost(loss, leaves, y, weights) == pytest.approx(least)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("limits", "price"),
    [
        ({"max_depth": 2}, 0),
        ({"max_depth": 3, "min_samples_leaf": 2}, 0),
        ({"max_depth": 3, "max_leaf_nodes": 5}, 0),
        ({"max_depth": 3}, 0.04),
    ],
)
def test_a_tiny_table_gets_the_best_tree_there_is(loss, limits, price):
    for seed in range(4):
        X, y, weights = tiny_table(seed, loss)
        leaves = lookahead(loss, ccp_alpha=price, **limits).fit(X, y, weights).apply(X)
        least = least_cost(loss, X, y, weights, price=price, **limits)
        assert cost(loss, leaves, y, weights, price) == pytest.approx(least)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("limits", [{"max_depth": 2}, {"max_depth": 3, "max_leaf_nodes": 5}])
def test_the_search_closes_most_of_the_gap_where_not_every_tree_is_tried(loss, limits):
    excess = []
    for seed in range(8):
        X, y, weights = tiny_table(seed, loss)
        model = lookahead(loss, **limits)
        padded = np.column_stack([X, np.zeros((len(X), 1000))])  # too wide to enumerate
        fits = [m.fit(padded, y, weights).apply(padded) for m in (model, greedy_twin(model))]
        least = least_cost(loss, X, y, weights, **limits)
        excess.append([cost(loss, leaves, y, weights) - least for leaves in fits])
    ours, greedy = np.transpose(excess)
    assert ours.min() > -1e-12
    assert ours.sum() < greedy.sum() / 2


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("n_bits", [2, 3])
def test_parity_is_found_behind_a_tempting_column(loss, n_bits):
    bits = np.array([*product([0, 1], repeat=n_bits)] * 10)
    y = bits.sum(axis=1) % 2
    tempting = np.where(np.random.default_rng(0).random(len(y)) < 0.75, y, 1 - y)
    X = np.column_stack([tempting, bits])
    for limits in {"max_depth": n_bits}, {"max_depth": None, "max_leaf_nodes": 2**n_bits}:
        model = lookahead(loss, **limits)
        assert model.fit(X, y).score(X, y) == 1
        assert greedy_twin(model).fit(X, y).score(X, y) < 1


@pytest.mark.parametrize("seed", range(3))
def test_a_chequerboard_is_found_among_noise(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (600, 20))
    y = X[:, 7] * X[:, 13] > 0
    model = LookaheadTreeClassifier(max_depth=2).fit(X, y)
    assert model.score(X, y) == 1
    assert set(np.flatnonzero(model.feature_importances_)) == {7, 13}


@pytest.mark.parametrize("seed", range(3))
def test_spare_depth_is_not_spent_on_a_perfect_tree(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (200, 5))
    y = X[:, 1] * X[:, 3] > 0
    model = LookaheadTreeClassifier(max_depth=6).fit(X, y)
    assert (model.score(X, y), model.get_n_leaves()) == (1, 4)


def test_xor_of_levels_and_of_gaps():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.choice(list("abcd"), 400), "noise": rng.normal(size=400)})
    X["size"] = np.where(rng.random(400) < 0.5, np.nan, rng.normal(size=400))
    y = X["shop"].isin(["a", "c"]) ^ X["size"].isna()
    assert LookaheadTreeClassifier(max_depth=2).fit(X, y).score(X, y) == 1


def test_a_leaf_budget_chooses_the_shape():
    X = np.arange(60.0)[:, None]
    y = np.repeat([0, 1, 0, 1, 0], [20, 4, 12, 4, 20])
    chain = LookaheadTreeClassifier(max_depth=None, max_leaf_nodes=5).fit(X, y)
    assert (chain.score(X, y), chain.get_n_leaves()) == (1, 5)
    # A fourth leaf would save no error, so it is not spent.
    assert LookaheadTreeClassifier(max_leaf_nodes=4).fit(X, y).get_n_leaves() == 3


def test_errors_are_minimised_where_impurity_would_cut_elsewhere():
    X, y = (
        np.repeat([[0], [1], [2]], [10, 15, 5], axis=0),
        np.repeat([0, 1, 0, 1, 0], [10, 7, 8, 3, 2]),
    )
    assert DecisionTreeClassifier(max_depth=1).fit(X, y).tree_.threshold[0] == 0.5
    assert LookaheadTreeClassifier(max_depth=1).fit(X, y).tree_.threshold[0] == 1.5


def test_impurity_settles_a_tie_in_errors():
    # Either column leaves 20 errors: the first as 10 and 10, the second as 20 and none.
    y = np.repeat([0, 1], 40)
    X = np.column_stack([np.repeat([0, 1, 0, 1], [30, 10, 10, 30]), np.repeat([0, 1], [20, 60])])
    assert LookaheadTreeClassifier(max_depth=1).fit(X, y).tree_.feature[0] == 1


def test_log_loss_splits_where_no_leaf_would_predict_a_rare_event():
    X = np.repeat([[0], [1]], 100, axis=0)
    y = np.repeat([1, 0, 1, 0], [1, 99, 20, 80])
    assert LookaheadTreeClassifier().fit(X, y).get_n_leaves() == 1
    model = LookaheadTreeClassifier(loss="log_loss").fit(X, y)
    assert model.predict_proba([[0], [1]])[:, 1] == pytest.approx([0.01, 0.2])


@pytest.mark.parametrize(("load", "fewest_errors"), [(load_iris, 1), (load_wine, 0)])
def test_the_optimum_that_an_exact_solver_proves_at_depth_three(load, fewest_errors):
    X, y = load(return_X_y=True)
    assert (LookaheadTreeClassifier(max_depth=3).fit(X, y).predict(X) != y).sum() == fewest_errors
