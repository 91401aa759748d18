"""Parameters, fitted attributes and predictions of the CART estimators, and `best_split`."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

import fasttree
from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, best_split

IRIS_X, IRIS_Y = load_iris(return_X_y=True)
TREES = [DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier]

BAD_VALUES = {
    "smoothing": [-1, np.nan, np.inf, "1"],
    "quantile": [0, 1, np.nan, "0.5"],
    "criterion": ["mse", "friedman_mse", None, ["gini"]],
    "splitter": ["worst", 1],
    "max_depth": [0, 2.0, "3"],
    "min_samples_split": [1, 0.0, 1.5, np.nan, None],
    "min_samples_leaf": [0, 1.0, -0.1],
    "min_weight_fraction_leaf": [-0.1, 0.6, np.nan],
    "max_features": [0, 0.0, 1.1, "auto"],
    "random_state": [-1, 2**32, 0.5, np.random.default_rng(0)],
    "max_leaf_nodes": [1, 4.0],
    "min_impurity_decrease": [-1, np.inf, None],
    "class_weight": ["even", 2],
    "ccp_alpha": [-1e-9, np.nan, "0"],
    "monotonic_cst": [1, "up"],
    "categorical_features": ["auto", 0],
    "level_penalty": [-1, np.inf, None, "on"],
    "unseen_levels": ["stop", None],
    "n_jobs": [0, 1.5, True],
    "verbose": [-1, "yes"],
}


def describe(split):
    return split.feature, split.threshold, split.impurity, split.impurity_left, split.impurity_right


def test_best_split_on_iris():
    X = IRIS_X[:, 1:3]
    first = best_split(X, IRIS_Y, criterion="entropy")
    assert describe(first) == pytest.approx((1, 2.45, 2 / 3, 0, 1), rel=1e-14)
    assert first.gain == pytest.approx(np.log2(3) - 2 / 3)
    right = ~first.goes_left(X)
    second = best_split(X[right], IRIS_Y[right], criterion="entropy")
    expected = (1, 4.75, 0.34262624992678425, 0.15374218032876188, 0.4971677614160753)
    assert describe(second) == pytest.approx(expected, rel=1e-14)


def test_iris_at_depth_two():
    tree = (
        DecisionTreeClassifier(criterion="entropy", max_depth=2).fit(IRIS_X[:, 1:3], IRIS_Y).tree_
    )
    counts = tree.value[:, 0] * tree.weighted_n_node_samples[:, np.newaxis]
    assert_allclose(counts[tree.children_left == -1], [[50, 0, 0], [0, 44, 1], [0, 6, 49]])


def test_best_split_of_weighted_values_with_a_gap():
    X, y = [[1], [2], [np.nan], [9]], [0, 2, 1, 10]
    split = best_split(X, y, criterion="squared_error", sample_weight=[1, 1, 2, 4])
    assert describe(split) == pytest.approx((0, 5.5, 0.25, 0.5, 0))
    assert_array_equal(split.goes_left(X), [True, True, True, False])


def test_best_split_of_levels():
    X = pd.DataFrame({"colour": ["red", "green", "blue", "red"]})
    split = best_split(X, [1, 0, 1, 1])
    left = split.goes_left(X)
    assert np.isnan(split.threshold)
    assert left[0] == left[2] == left[3] != left[1]


def test_best_split_without_a_split():
    assert best_split([[1], [2]], ["a", "a"]) is None
    assert best_split([[1], [1]], ["a", "b"]) is None
    with pytest.raises(ValueError, match="'criterion' parameter of best_split"):
        best_split([[1], [2]], [0, 1], criterion="twoing")


@pytest.mark.parametrize("tree", TREES)
def test_bad_parameters_are_named(tree):
    for name in tree().get_params():
        for value in BAD_VALUES[name]:
            with pytest.raises(ValueError, match=f"'{name}' parameter of {tree.__name__}") as error:
                tree().set_params(**{name: value}).fit(IRIS_X, IRIS_Y)
            assert isinstance(error.value, TypeError)


@pytest.mark.parametrize("tree", TREES)
def test_numpy_and_huge_limits_are_accepted(tree):
    full = tree().fit(IRIS_X, IRIS_Y).get_n_leaves()
    assert tree(max_depth=10**30, max_leaf_nodes=10**30).fit(IRIS_X, IRIS_Y).get_n_leaves() == full
    assert tree(min_samples_leaf=10**30).fit(IRIS_X, IRIS_Y).get_n_leaves() == 1
    assert tree(max_depth=np.uint8(2), ccp_alpha=np.float32(0)).fit(IRIS_X, IRIS_Y).get_depth() == 2


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([1, 2], [1, 2], "2D"),
        (np.empty((0, 2)), [], "0 sample"),
        (np.empty((2, 0)), [1, 2], "0 feature"),
        ([[1], [2]], [1], "samples|rows"),
        ([[1], [2]], [1, np.nan], "NaN|missing"),
    ],
)
@pytest.mark.parametrize("tree", TREES)
def test_bad_input_leaves_a_fitted_model_as_it_was(tree, X, y, cause):
    model = tree().fit(IRIS_X, IRIS_Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("tree", TREES)
def test_unfitted_use_is_refused(tree):
    for method in ("predict", "apply", "decision_path"):
        with pytest.raises(NotFittedError):
            getattr(tree(), method)(IRIS_X)
    for method in ("get_depth", "get_n_leaves", "pruned"):
        with pytest.raises(NotFittedError):
            getattr(tree(), method)()


def test_fractions_round_as_in_scikit_learn():
    X, y = np.tile(np.arange(100.0)[:, np.newaxis], 100), np.arange(100) < 1
    model = DecisionTreeClassifier(min_samples_leaf=0.07, max_features=0.29).fit(X, y)
    assert (model.tree_.n_node_samples.min(), model.max_features_) == (8, 28)
    for given, count in [("sqrt", 10), ("log2", 6), (1.0, 100), (1e-9, 1), (500, 500), (None, 100)]:
        assert DecisionTreeClassifier(max_features=given).fit(X, y).max_features_ == count


def test_a_generator_advances_and_a_seed_repeats():
    def thresholds(random_state):
        model = DecisionTreeClassifier(splitter="random", random_state=random_state)
        return model.fit(IRIS_X, IRIS_Y).tree_.threshold.tolist()

    generator = np.random.RandomState(0)
    assert thresholds(generator) == thresholds(np.random.RandomState(0)) != thresholds(generator)
    assert thresholds(0) == thresholds(0) != thresholds(1)


@pytest.fixture
def global_generator():
    """NumPy's own, which is put back as it was."""
    generator = check_random_state(None)
    state = generator.get_state()
    generator.seed(0)
    yield generator
    generator.set_state(state)


@pytest.mark.parametrize("draws", [{"splitter": "random"}, {"max_features": 1}])
def test_unseeded_draws_come_from_the_global_generator(draws, global_generator):
    def five_trees():
        models = (DecisionTreeRegressor(**draws).fit(IRIS_X, IRIS_Y) for _ in range(5))
        return [model.tree_.threshold.tobytes() for model in models]

    first = five_trees()
    global_generator.seed(0)
    assert five_trees() == first
    assert len(set(first)) == 5


@pytest.mark.parametrize("max_features", [None, 4, 9, 1.0])
def test_a_fit_that_draws_nothing_leaves_the_global_generator_alone(max_features, global_generator):
    unseeded, seeded = (
        DecisionTreeClassifier(max_features=max_features, random_state=seed).fit(IRIS_X, IRIS_Y)
        for seed in (None, 0)
    )
    assert_array_equal(unseeded.tree_.feature, seeded.tree_.feature)
    assert global_generator.rand() == np.random.RandomState(0).rand()


def test_cutting_back_keeps_unseeded_draws():
    model = DecisionTreeClassifier(splitter="random").fit(IRIS_X, IRIS_Y)
    stump = model.pruned(max_depth=1)
    assert (stump.tree_.threshold[0], stump.random_state) == (model.tree_.threshold[0], None)


@pytest.mark.parametrize("method", ["predict", "decision_path"])
def test_a_bad_n_jobs_set_after_the_fit_is_named(method):
    model = DecisionTreeClassifier().fit(IRIS_X, IRIS_Y).set_params(n_jobs=0)
    with pytest.raises(ValueError, match="'n_jobs' parameter"):
        getattr(model, method)(IRIS_X)


@pytest.mark.parametrize("tree", TREES)
def test_is_categorical_marks_the_features_split_by_levels(tree):
    size = pd.Categorical(["S", "L"], ["S", "L"], ordered=True)
    X = pd.DataFrame({"age": [1.5, 2], "town": ["Ayr", "Ely"], "size": size})
    assert not hasattr(tree(), "is_categorical_")
    assert tree().fit(X[["age"]], [0, 1]).is_categorical_ is None
    marks = tree().fit(X, [0, 1]).is_categorical_
    assert marks.tolist() == [False, True, tree is ID3Classifier]


def test_a_constraint_on_unordered_levels_is_refused():
    with pytest.raises(ValueError, match="column 1, whose categories have no order"):
        DecisionTreeRegressor(monotonic_cst=[1, 1]).fit([[1, "a"], [2, "b"]], [0, 1])


def test_a_refit_forgets_column_names():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"age": [1, 2]}), [0, 1])
    assert model.feature_names_in_.tolist() == ["age"]
    assert not hasattr(model.fit([[1], [2]], [0, 1]), "feature_names_in_")


@pytest.mark.parametrize("n_rows", [1, 150], ids=["fewer rows than nodes", "more"])
def test_several_outputs_keep_their_labels(n_rows):
    y = pd.DataFrame({"species": np.array(["s", "ve", "vir"])[IRIS_Y], "first": (IRIS_Y == 0) * 7})
    model, X = DecisionTreeClassifier().fit(IRIS_X, y), IRIS_X[:n_rows]
    assert model.predict(X).tolist() == y.to_numpy()[:n_rows].tolist()
    assert [shares.shape for shares in model.predict_proba(X)] == [(n_rows, 3), (n_rows, 2)]
    assert_array_equal(np.exp(model.predict_log_proba(X)[1]), model.predict_proba(X)[1])


@pytest.mark.parametrize("tree", TREES)
def test_a_notebook_shows_the_fitted_tree(tree):
    X = pd.DataFrame({"petal": IRIS_X[:, 2]})
    assert "2.45" not in tree()._repr_mimebundle_()["text/html"]
    assert "2.45" in tree(max_depth=1).fit(X, IRIS_Y)._repr_mimebundle_()["text/html"]
    with sklearn.config_context(display="text"):
        assert [*tree().fit(X, IRIS_Y)._repr_mimebundle_()] == ["text/plain"]


@pytest.mark.parametrize(
    "fit",
    [
        DecisionTreeRegressor(quantile=0.9).fit,
        fasttree.ExtraTreesRegressor(criterion="absolute_error", quantile=0.9).fit,
        partial(fasttree.best_split, quantile=0.9),
    ],
    ids=["tree", "forest", "best_split"],
)
def test_a_quantile_needs_its_criterion(fit):
    with pytest.raises(ValueError, match=r"quantile=0\.9 needs criterion='quantile'"):
        fit(IRIS_X, IRIS_Y)
