"""Each feature's best split at a node, against a search of that feature alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fasttree import (
    DecisionTreeClassifier,
    ID3Classifier,
    LookaheadTreeClassifier,
    RandomForestClassifier,
    best_split,
    competing_splits,
)

import problems


def problem(criterion, seed, levels=()):
    rng = np.random.default_rng(seed)
    X = problems.features(rng, 200, 5, kinds=["normal", "ties", "spike", "constant"], levels=levels)
    return X, problems.targets(rng, X, criterion), rng.exponential(size=200)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("criterion", [*problems.CART_CRITERIA, "quantile"])
def test_each_is_the_best_of_its_feature_and_the_best_comes_first(criterion, seed):
    X, y, weights = problem(criterion, seed)
    model = problems.estimator(criterion, max_depth=2).fit(X, y, weights)
    for node, rows in enumerate(model.decision_path(X).toarray().T.astype(bool)):
        found = competing_splits(model, X, y, node, sample_weight=weights)
        options = {"criterion": criterion, "sample_weight": weights[rows]}
        alone = [best_split(column[rows, None], y[rows], **options) for column in X.T]
        assert {each.feature for each in found} == {i for i, each in enumerate(alone) if each}
        for split in found:
            expected = alone[split.feature]
            assert (split.threshold, split.gain) == pytest.approx(
                (expected.threshold, expected.gain)
            )
            assert_array_equal(split.goes_left(X), expected.goes_left(X[:, [split.feature]]))
        assert (np.diff([each.gain for each in found]) < 1e-9).all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("criterion", "parameters"),
    [
        ("gini", {"level_penalty": 1.25, "class_weight": "balanced"}),
        ("squared_error", {"level_penalty": 1.25, "monotonic_cst": [0, 0, 1, -1, 1]}),
        ("poisson", {"min_weight_fraction_leaf": 0.1}),
        ("information_gain", {}),
        ("gain_ratio", {}),
    ],
)
def test_the_first_is_the_trees_own(criterion, parameters, seed):
    X, y, weights = problem(criterion, seed, levels=[12, 4])
    options = {"categorical_features": [0, 1], "max_depth": 4, "min_samples_leaf": 3}
    model = problems.estimator(criterion, **options, **parameters).fit(X, y, weights)
    for node in np.flatnonzero(~model.tree_.is_leaf):
        first = competing_splits(model, X, y, node, sample_weight=weights)[0]
        own = model.tree_.nodes[node]
        assert_array_equal([first.feature, first.threshold], [own["feature"], own["threshold"]])


X = pd.DataFrame(
    {
        "rate": [1.0, 2, 3, 4, 5, np.nan],
        "shop": [*"abcbcc"],
        "size": pd.Categorical([*"SLMLLL"], [*"SML"], ordered=True),
    }
)
Y = [0, 0, 0, 1, 1, 1]


def test_a_split_prints_its_column_and_levels_and_can_be_set():
    model = DecisionTreeClassifier(level_penalty=0, max_depth=1).fit(X, Y)
    rate, size, shop = competing_splits(model, X, Y)
    assert repr(rate) == "Split(rate <= 3.5, gain=0.5)"
    assert repr(size) == "Split(size <= M, gain=0.25)"
    assert repr(shop) == "Split(shop = a, gain=0.1)"
    assert [(each.name, each.levels) for each in (rate, size, shop)] == [
        ("rate", None),
        ("size", ("S", "M")),
        ("shop", ("a",)),
    ]
    for split in size, shop:
        edited = model.with_split(X, Y, feature=split.name, levels=split.levels)
        assert_array_equal(edited.apply(X) == 1, split.goes_left(X))


def test_a_multiway_split_prints_all_its_branches():
    split = competing_splits(ID3Classifier().fit(X, Y), X, Y)[-1]
    assert repr(split) == "Split(shop = a | = b | = c, gain=0.2075)"
    assert split.levels is None


def test_sparse_tables_pipelines_and_lookahead_trees():
    X, y, _ = problem("gini", 0)
    X = np.nan_to_num(X)
    expected = competing_splits(DecisionTreeClassifier().fit(X, y), X, y)
    pipeline = make_pipeline(FunctionTransformer(sparse.csr_array), DecisionTreeClassifier())
    for model in pipeline, LookaheadTreeClassifier(max_depth=1):
        assert repr(competing_splits(model.fit(X, y), X, y)) == repr(expected)


def test_threads_change_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30_000, 5)), rng.integers(2, size=30_000)
    models = (DecisionTreeClassifier(max_depth=1, n_jobs=n).fit(X, y) for n in (1, 3))
    alone, shared = (competing_splits(model, X, y) for model in models)
    assert shared == alone


def test_what_has_no_such_node_is_refused():
    with pytest.raises(ValueError, match="no node 99"):
        competing_splits(DecisionTreeClassifier().fit(X, Y), X, Y, node=99)
    with pytest.raises(TypeError, match="Expected one tree"):
        competing_splits(RandomForestClassifier(2).fit(X, Y), X, Y)
