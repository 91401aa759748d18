"""Pruning against its literal definition, and cut-backs against refits."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._tree.pruning import collapse_alphas, cut_back, kept_splits

from oracle import assert_same_splits, assert_same_tree
from problems import CART_CRITERIA, ID3_CRITERIA, WEIGHTS, estimator, features, pick, targets

every_criterion = pytest.mark.parametrize("criterion", CART_CRITERIA + ID3_CRITERIA)


def problem(criterion, seed, n_rows=70):
    rng = np.random.default_rng(seed)
    X = features(rng, n_rows, levels=[4], kinds=["normal", "ties", "rounded"])
    y = targets(rng, X, criterion, kind=pick(rng, ["plain", "tenths"]))
    weights = WEIGHTS[pick(rng, ["none", "tenths", "fractional"])](rng, n_rows)
    return estimator(criterion, categorical_features=[0]), (X, y, weights)


def weakest_links(tree):
    """Breiman's pruning, step by step. Yields each alpha, and the leaves that then remain."""
    cost = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    parents = tree.nodes["parent"]
    leaves = set(np.flatnonzero(tree.feature < 0))
    alpha = 0.0
    while True:
        yield alpha, sorted(leaves), cost[list(leaves)].sum()
        below = {}
        for leaf in leaves:
            node = leaf
            while (node := parents[node]) >= 0:
                below.setdefault(node, []).append(leaf)
        if not below:
            return
        alphas = {n: (cost[n] - cost[under].sum()) / (len(under) - 1) for n, under in below.items()}
        alpha = min(alphas.values())
        weakest = min(node for node in alphas if alphas[node] <= alpha + 1e-13 * cost[0])
        leaves = leaves - set(below[weakest]) | {weakest}


@every_criterion
@pytest.mark.parametrize("seed", range(5))
def test_path_and_pruned_trees_match_literal_weakest_links(criterion, seed):
    model, data = problem(criterion, seed)
    tree = model.fit(*data).tree_
    alphas, leaves, costs = zip(*weakest_links(tree), strict=True)
    path = model.cost_complexity_pruning_path(*data)
    noise = 1e-13 * tree.impurity[0]
    assert_allclose(path.ccp_alphas, alphas, 1e-9, noise)
    assert_allclose(path.impurities, costs, 1e-9, noise)
    assert (np.diff(path.ccp_alphas) >= 0).all()

    for alpha in np.unique(path.ccp_alphas[path.ccp_alphas > noise]):
        for tried, side in [(alpha, "right"), (alpha * (1 - 1e-8), "left")]:
            expected = leaves[np.searchsorted(path.ccp_alphas, alpha, side) - 1]
            pruned = model.pruned(ccp_alpha=tried).tree_
            assert_array_equal(pruned.value[pruned.feature < 0], tree.value[expected])
            assert (collapse_alphas(tree) > tried).sum() == (pruned.feature >= 0).sum()


def test_path_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 3)).astype(np.float32), rng.normal(size=400)
    ours = DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    theirs = sklearn.tree.DecisionTreeRegressor(random_state=0).cost_complexity_pruning_path(X, y)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, 1e-7, 1e-14)
    assert_allclose(ours.impurities, theirs.impurities, 1e-7, 1e-14)


@every_criterion
@pytest.mark.parametrize("seed", range(12))
def test_a_cut_back_equals_a_refit(criterion, seed):
    model, data = problem(criterion, seed, 150)
    if criterion in CART_CRITERIA:
        model.set_params(**[{}, {"max_features": 2}, {"splitter": "random"}][seed % 3])
    full = model.fit(*data).tree_
    rng = np.random.default_rng(seed)
    gains = full.decreases[full.feature >= 0]  # a limit right on a gain tries the rounding
    choices = {
        "max_depth": range(1, 8),
        "min_samples_split": range(2, 30),
        "min_impurity_decrease": gains,
        "max_leaf_nodes": [*range(2, 60), 10**6],
        "ccp_alpha": gains,
    }
    for _ in range(8):
        limits = {name: pick(rng, values) for name, values in choices.items() if rng.random() < 0.4}
        refit = type(model)(**model.get_params() | limits).fit(*data)
        assert_same_tree(cut_back(full, **limits), refit.tree_, rtol=1e-9)
        assert kept_splits(full, **limits).sum() == (refit.tree_.feature >= 0).sum()


@every_criterion
def test_a_best_first_tree_cuts_back_to_smaller_budgets(criterion):
    model, data = problem(criterion, 0, 150)
    large = type(model)(**model.get_params() | {"max_leaf_nodes": 30}).fit(*data)
    for budget in range(2, 30, 3):
        refit = model.set_params(max_leaf_nodes=budget).fit(*data)
        assert_same_tree(large.pruned(max_leaf_nodes=budget).tree_, refit.tree_, rtol=1e-9)


def test_any_positive_alpha_removes_splits_that_gain_nothing():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [1.1, 11.7, 11.7, 1.1]
    assert DecisionTreeRegressor(max_depth=1).fit(X, y).get_n_leaves() == 2
    assert DecisionTreeRegressor(max_depth=1, ccp_alpha=1e-20).fit(X, y).get_n_leaves() == 1
    assert DecisionTreeRegressor(ccp_alpha=1e-20).fit(X, y).get_n_leaves() == 4


@pytest.mark.parametrize("scale", [0.1, 1e-140, 1e140])
def test_pruning_follows_the_units_of_the_targets(scale):
    model, (X, y, _) = problem("squared_error", 0, 200)
    y = y.round()
    alphas = model.cost_complexity_pruning_path(X, y).ccp_alphas
    scaled = model.cost_complexity_pruning_path(X, y * scale).ccp_alphas
    assert_allclose(scaled / scale**2, alphas, 1e-9, 1e-20)
    for alpha in alphas[alphas > 1e-20][::5]:
        plain = model.set_params(ccp_alpha=alpha).fit(X, y).tree_
        model.set_params(ccp_alpha=alpha * scale**2)
        assert_same_splits(model.fit(X, y * scale).tree_, plain)


def test_tame_subtrees_are_pruned_properly_when_the_root_overflows():
    X, y = np.arange(5.0)[:, None], [0, 1, 10, 13, 1e200]
    path = DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    assert_allclose(path.ccp_alphas, [0, 0.5 / 5, 4.5 / 5, 121 / 5, np.inf])
    assert_allclose(path.impurities, [0, 0.5 / 5, 5 / 5, 126 / 5, np.inf])
    predicted = DecisionTreeRegressor(ccp_alpha=0.5).fit(X, y).predict(X)
    assert_allclose(predicted, [0.5, 0.5, 10, 13, 1e200])


@pytest.mark.parametrize("criterion", ["gini", "information_gain"])
@pytest.mark.parametrize("seed", range(4))
def test_merging_keeps_every_label_and_leaves_nothing_to_merge(criterion, seed):
    model, (X, y, weights) = problem(criterion, seed, 400)
    merged = model.set_params(min_samples_leaf=8).fit(X, y, weights).pruned(merge_same_class=True)
    probes = np.random.default_rng(seed).permuted(X, axis=0)
    assert_array_equal(merged.predict(probes), model.predict(probes))
    tree = merged.tree_
    for node in np.flatnonzero(~tree.is_leaf):
        children = tree.children(node)
        if tree.is_leaf[children].all():
            assert len(set(tree.value[[node, *children], 0].argmax(axis=1))) > 1


def test_a_lone_leaf_has_a_path_of_one_step():
    model = DecisionTreeClassifier()
    path = model.cost_complexity_pruning_path([[0], [0]], [0, 1])
    assert (path.ccp_alphas.tolist(), path.impurities.tolist()) == ([0], [0.5])
    assert model.fit([[0], [0]], [0, 1]).pruned(max_leaf_nodes=2, ccp_alpha=0.1).get_n_leaves() == 1
