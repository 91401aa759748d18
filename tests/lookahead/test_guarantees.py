"""What holds for every lookahead fit, checked against the rows on seeded hard tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.utils import compute_sample_weight

from fasttree import DecisionTreeClassifier, LookaheadTreeClassifier, LookaheadTreeRegressor
from fasttree._tree.paths import forced

import problems
from oracle import assert_same_splits, assert_same_tree
from small_trees import LOSSES, cost, greedy_twin, leaf_loss, lookahead

ROUNDING = 1e-9


def drawn_fit(seed):
    rng = np.random.default_rng(seed)
    loss, n_rows = LOSSES[seed % 3], problems.pick(rng, [9, 40, 150])
    is_sparse = rng.random() < 0.2
    levels = () if is_sparse else problems.pick(rng, [(), (3,), (12, 2)])
    kinds = ["spike", "ties", "binary"] if is_sparse else problems.COLUMNS
    X = problems.features(rng, n_rows, kinds=kinds, levels=levels, missing=not is_sparse)
    y = problems.targets(
        rng,
        X,
        "squared_error" if loss == "squared_error" else "gini",
        n_outputs=problems.pick(rng, [1, 1, 2]),
        kind=problems.pick(rng, ["plain", "ties", "tenths", "offset"]),
    )
    kind = problems.pick(rng, ["none", "none", "counts", "tenths", "fractional", "tiny", "huge"])
    weights = problems.WEIGHTS[kind](rng, n_rows)
    model = lookahead(
        loss,
        max_depth=problems.pick(rng, [1, 2, 3, 3, 5]),
        max_leaf_nodes=problems.pick(rng, [None, None, 2, 3, 6]),
        min_samples_leaf=problems.pick(rng, [1, 1, 3, 0.1]),
        min_weight_fraction_leaf=problems.pick(rng, [0, 0, 0, 0.15]),
        ccp_alpha=problems.pick(rng, [0, 0, 0.003, 0.05]),
        effort=problems.pick(rng, [1e-6, 0.05, 0.2]),
        categorical_features=list(range(len(levels))) or None,
        level_penalty=problems.pick(rng, [0, 1.25]),
    )
    if loss != "squared_error" and rng.random() < 0.25:
        model.set_params(class_weight="balanced")
    return loss, model, X, sparse.csr_array(X) if is_sparse else X, y, weights


def check_against_rows(loss, model, X, y, weights):
    """Each node's figures and cut are those of its rows, and each split pays."""
    tree, leaves = model.tree_, model.apply(X)
    visits = model.decision_path(X).toarray().astype(bool) & (weights > 0)[:, None]
    for node, (record, rows) in enumerate(zip(tree.nodes, visits.T, strict=True)):
        assert record["n_rows"] == rows.sum()
        assert record["weight"] == pytest.approx(weights[rows].sum(), rel=ROUNDING, abs=0)
        as_leaf = leaf_loss(loss, y[rows], weights[rows]) / weights[rows].sum()
        if loss != "error":
            assert record["impurity"] == pytest.approx(as_leaf, rel=1e-6)
        if tree.is_leaf[node]:
            continue
        price = model.ccp_alpha * weights.sum() / weights[rows].sum()
        assert cost(loss, leaves[rows], y[rows], weights[rows], price) < as_leaf + price
        children = tree.children(node)
        fall = tree.costs[node] - tree.costs[children].sum()
        assert record["gain"] == pytest.approx(fall / tree.costs[0], abs=ROUNDING)
        left, right = (X[visits[:, child], record["feature"]] for child in children)
        assert record["saw_missing"] == np.isnan([*left, *right]).any()
        if not record["saw_missing"]:
            assert record["missing_branch"] == (len(right) >= len(left))
        left, right = left[~np.isnan(left)], right[~np.isnan(right)]
        if np.isnan(record["threshold"]):
            assert (tree.levels["node"] == node).sum() == len({*left, *right})
        elif len(right):
            below, above = float(left.max()), float(right.min())
            assert (record["below"], record["above"]) == (below, above)
            middle = below / 2 + above / 2
            assert record["threshold"] == (middle if below <= middle < above else below)


@pytest.mark.parametrize("seed", range(150))
def test_a_drawn_fit(seed):
    loss, model, X, given, y, sample_weight = drawn_fit(seed)
    tree = model.fit(given, y, sample_weight).tree_
    greedy = greedy_twin(model).fit(given, y, sample_weight)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    if getattr(model, "class_weight", None):
        weights = weights * compute_sample_weight("balanced", y)
        assert tree.weighted_n_node_samples[0] == greedy.tree_.weighted_n_node_samples[0]

    ours, theirs = (cost(loss, m.apply(X), y, weights, model.ccp_alpha) for m in (model, greedy))
    assert ours <= theirs * (1 + ROUNDING)
    assert tree.max_depth <= model.max_depth
    assert tree.n_leaves <= (model.max_leaf_nodes or np.inf)
    least = model.min_samples_leaf * (len(y) if model.min_samples_leaf < 1 else 1)
    assert tree.n_leaves == 1 or tree.n_node_samples.min() >= least
    shares = tree.weighted_n_node_samples / weights.sum()
    assert shares.min() >= model.min_weight_fraction_leaf * (1 - ROUNDING)
    check_against_rows(loss, model, X, y, weights)
    assert_same_tree(pickle.loads(pickle.dumps(tree)), tree)  # loading checks every node


@pytest.mark.parametrize("loss", LOSSES)
def test_a_table_too_large_to_search_whole(loss):
    X, y = make_classification(40_000, 5, n_informative=4, n_redundant=0, random_state=0)
    weights = np.ones(len(y))
    model = lookahead(loss, max_depth=3, min_samples_leaf=2500, effort=0.3, n_jobs=1).fit(X, y)
    greedy = greedy_twin(model).fit(X, y)
    assert cost(loss, model.apply(X), y, weights) < cost(loss, greedy.apply(X), y, weights)
    assert model.tree_.n_node_samples.min() >= 2500
    assert_array_equal(
        np.bincount(model.apply(X))[model.tree_.is_leaf],
        model.tree_.n_node_samples[model.tree_.is_leaf],
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_threads_and_sparseness_do_not_change_the_tree(loss):
    X, y = make_classification(300, 6, n_informative=4, random_state=1)
    X[np.abs(X) < 0.5] = 0
    model = lookahead(loss, max_depth=3, effort=0.1, n_jobs=1).fit(X, y)
    with forced(parallel_above=0) as census:
        threaded = clone(model).set_params(n_jobs=3).fit(X, y)
    assert census.tasks > 0
    assert_same_tree(threaded.tree_, model.tree_)
    assert_same_splits(clone(model).fit(sparse.csc_array(X), y).tree_, model.tree_)


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_the_units_of_targets_and_weights_do_not_matter(unit):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(80, 3)), rng.exponential(size=80)
    y = X[:, 0] * X[:, 1]
    model = LookaheadTreeRegressor(max_depth=3, effort=0.2)
    plain, scaled = clone(model).fit(X, y, weights), model.fit(X, y * unit, weights * unit)
    assert_array_equal(scaled.predict(X), plain.predict(X) * unit)
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)


@pytest.mark.parametrize("loss", LOSSES)
def test_columns_of_many_random_levels_are_passed_over(loss):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({f"x{index}": rng.normal(size=1500) for index in range(3)})
    y = X.sum(axis=1) + rng.normal(size=1500) * 2 > 0
    X = X.assign(**{f"{n} levels": pd.Categorical(rng.integers(n, size=1500)) for n in (40, 300)})
    model = lookahead(loss, max_depth=3, effort=0.5)
    assert model.fit(X, y).feature_importances_[3:].sum() == 0
    assert model.set_params(level_penalty=0).fit(X, y).feature_importances_[3:].sum() > 0.5


def test_a_column_of_many_levels_that_matters_is_used():
    rng = np.random.default_rng(0)
    shop, x = rng.integers(60, size=3000), rng.normal(size=3000)
    X, y = pd.DataFrame({"shop": pd.Categorical(shop), "x": x}), (shop % 2 == 0) & (x > -0.5)
    assert LookaheadTreeClassifier(max_depth=2).fit(X, y).score(X, y) == 1


def test_work_does_not_double_with_each_level():
    X, y = make_classification(3000, 8, n_informative=6, flip_y=0.3, random_state=0)
    searches = {}
    for depth in 5, 10:
        with forced() as census:
            model = LookaheadTreeClassifier(max_depth=depth, effort=0.2).fit(X, y)
        searches[depth] = sum(census.nodes.values())
        assert model.score(X, y) > DecisionTreeClassifier(max_depth=depth).fit(X, y).score(X, y)
    assert searches[10] < 2**5 / 2 * searches[5]


def test_a_tree_too_deep_to_search_is_refused():
    X, y = np.arange(400.0)[:, None], np.arange(400) % 2
    with pytest.raises(ValueError, match=r"small trees.* 399 levels. Lower max_depth"):
        LookaheadTreeClassifier(max_depth=None).fit(X, y)
    model = LookaheadTreeClassifier(max_depth=100, effort=0.05).fit(X, y)
    assert model.get_n_leaves() >= 100
