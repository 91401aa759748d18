"""The search by ranks, and the sorting network, at sizes that reach each of their branches."""

import numpy as np
import pytest
from sklearn.base import clone

from fasttree import RandomForestClassifier
from fasttree._kernels.vectors import RUNNABLE
from fasttree._tree.paths import forced

from oracle import assert_same_tree
from problems import estimator, targets

every_set = pytest.mark.parametrize("vectors", RUNNABLE)


def varied_table(rng, n):
    """Ranks of one, two and (from 65,536 rows) four bytes, with ties, gaps and close values."""
    normal = rng.normal(size=(6, n))
    columns = [
        normal[0],
        normal[1].round(),
        normal[2].round(2),
        np.where(rng.random(n) < 0.3, np.nan, normal[3]),
        normal[4].round() + normal[5] * 1e-9,  # so close that the vector sort sees ties
        np.where(rng.random(n) < 0.02, 1e4 * normal[5], normal[5]),
        np.where(rng.random(n) < 0.5, np.inf, np.nan),
        np.ones(n),
    ]
    return np.column_stack(columns)


def assert_path_gives_the_plain_tree(model, X, y, weights, method, **path):
    with forced(**path) as census:
        tree = model.fit(X, y, weights).tree_
    assert census.nodes[method] > 0
    with forced(sorts_plainly=True):
        assert_same_tree(tree, model.fit(X, y, weights).tree_, rtol=1e-9)


@every_set
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("least", [1, 7])
def test_a_bootstrap_searched_by_ranks(vectors, criterion, least):
    rng = np.random.default_rng(0)
    X = varied_table(rng, 5_000)
    y, counts = targets(rng, X[:, :3], criterion, n_classes=5), rng.poisson(1, len(X))
    model = estimator(criterion, max_features=2, min_samples_leaf=least)
    assert_path_gives_the_plain_tree(model, X, y, counts, "ranks", ranks=True, vectors=vectors)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [0, 3, 5, 1]], ids=["coded", "continuous"])
def test_a_table_whose_ranks_outgrow_the_cache(splitter, columns):
    rng = np.random.default_rng(0)
    X = varied_table(rng, 80_000)[:, columns]
    X[:, 3] = X[:, 3].round(1)
    model = estimator("gini", splitter=splitter, max_features=2, min_samples_split=100)
    method = "ranks" if splitter == "best" else "draws"
    y = targets(rng, X[:, :1], "gini", n_classes=3)
    assert_path_gives_the_plain_tree(model, X, y, None, method, ranks=True)


@every_set
@pytest.mark.parametrize("n_rows", [15, 16, 17, 100, 1_023, 1_024, 1_025, 4_000])
def test_lists_sorted_by_the_network(vectors, n_rows):
    rng = np.random.default_rng(n_rows)
    for column in varied_table(rng, n_rows).T[:-1]:
        X, y = np.column_stack([column, np.ones(n_rows)]), rng.normal(size=n_rows)
        model = estimator("squared_error")
        assert_path_gives_the_plain_tree(
            model, X, y, None, "lists", batches_up_to=0, vectors=vectors
        )


def test_a_forest_that_draws_few_features_uses_ranks():
    rng = np.random.default_rng(0)
    X = varied_table(rng, 1_000)
    y = targets(rng, X[:, :3], "gini")
    forest = RandomForestClassifier(3, random_state=0, n_jobs=1)
    with forced() as census:
        forest.fit(X, y)
    assert census.nodes["ranks"] > 0
    with forced(sorts_plainly=True):
        plain = clone(forest).fit(X, y)
    for member, expected in zip(forest.estimators_, plain.estimators_, strict=True):
        assert_same_tree(member.tree_, expected.tree_)


@pytest.mark.parametrize("little", [{"max_samples": 20}, {"max_depth": 1}])
def test_a_table_is_not_ranked_for_little_work(little):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2_000, 100))
    forest = RandomForestClassifier(5, random_state=0, n_jobs=1)
    with forced(batches_up_to=0) as census:
        clone(forest).set_params(**little).fit(X, X[:, 0] > 0)
    assert census.nodes["ranks"] == 0
    with forced(batches_up_to=0) as census:
        forest.fit(X, X[:, 0] > 0)
    assert census.nodes["ranks"] > 0


def test_a_random_subset_holds_about_half_of_the_levels():
    X, y = np.arange(200).reshape(-1, 1), np.arange(200) % 2
    model = estimator("gini", splitter="random", max_depth=1, categorical_features=[0])
    sizes = [
        model.set_params(random_state=seed).fit(X, y).tree_.n_node_samples[1] for seed in range(50)
    ]
    assert np.mean(sizes) == pytest.approx(100, abs=4)
    assert np.std(sizes) == pytest.approx(np.sqrt(200) / 2, rel=0.3)  # as for fair coins
