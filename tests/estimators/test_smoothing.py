"""Smoothing follows its definition, and everything that reads a tree sees the same values."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV

import fasttree
from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, TreeSearchCV

import problems

TREES = [
    DecisionTreeClassifier(),
    DecisionTreeRegressor(),
    DecisionTreeRegressor(criterion="quantile", quantile=0.8),
    fasttree.ID3Classifier(categorical_features=[0]),
    fasttree.LookaheadTreeClassifier(max_depth=3, effort=0.1),
    fasttree.LookaheadTreeRegressor(max_depth=3, effort=0.1),
]
FORESTS = [
    fasttree.RandomForestClassifier(3, random_state=0),
    fasttree.ExtraTreesRegressor(3, criterion="quantile", quantile=0.2, random_state=0),
]


def problem(model, n_outputs=1, seed=0):
    rng = np.random.default_rng(seed)
    X = problems.features(rng, 150, kinds=["normal", "rounded"], levels=[4])
    X[::9, 1] = np.nan
    criterion = "gini" if is_classifier(model) else "squared_error"
    return X, problems.targets(rng, X, criterion, n_outputs=n_outputs, n_classes=2)


def changed(model, **parameters):
    return clone(model).set_params(**parameters)


def trees_of(model):
    return [each.tree_ for each in getattr(model, "estimators_", [model])]


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("model", TREES + FORESTS, ids=repr)
def test_each_step_is_shrunk_by_its_parents_rows(model, n_outputs):
    X, y = problem(model, n_outputs)
    plain, smooth = (changed(model, smoothing=s).fit(X, y, 1 + np.arange(150) % 3) for s in (0, 7))
    for before, after in zip(trees_of(plain), trees_of(smooth), strict=True):
        expected = before.value.copy()
        for node, parent in enumerate(before.parents[1:], 1):
            step = before.value[node] - before.value[parent]
            expected[node] = expected[parent] + step / (1 + 7 / before.n_node_samples[parent])
        assert after.nodes.tobytes() == before.nodes.tobytes()
        assert_allclose(after.value, expected, atol=1e-12)
        assert_array_equal(after.unsmoothed.value, before.value)


@pytest.mark.parametrize("model", TREES, ids=repr)
def test_pruned_equals_a_refit_with_any_smoothing(model):
    X, y = problem(model)
    fitted = changed(model, smoothing=7).fit(X, y).set_params(smoothing=99)
    for asked in {"smoothing": 0}, {"smoothing": 30, "max_depth": 3}, {"max_depth": 3}:
        found, refit = fitted.pruned(**asked), changed(model, **{"smoothing": 7} | asked).fit(X, y)
        assert found.get_params() == refit.get_params()
        assert_array_equal(found.tree_.value, refit.tree_.value)


@pytest.mark.parametrize("model", TREES + FORESTS, ids=repr)
def test_copies_and_exports_agree_with_predict(model, tmp_path):
    X, y = problem(model)
    model = changed(model, smoothing=20).fit(X, y)
    copies = [pickle.loads(pickle.dumps(model))]
    for name in "model.json", "model.npz":
        fasttree.save(model, tmp_path / name)
        copies.append(fasttree.load(tmp_path / name))
    for copy in copies:
        assert copy.get_params() == model.get_params()
        assert_array_equal(answers(copy, X), answers(model, X))
        assert_array_equal(
            trees_of(copy)[-1].unsmoothed.value, trees_of(model)[-1].unsmoothed.value
        )
    if hasattr(model, "to_sklearn"):
        assert_allclose(answers(model.to_sklearn(), X), answers(model, X))
    rest = answers(model, X) - fasttree.shap_values(model, X).sum(axis=1)
    assert_allclose(rest - rest[0], 0, atol=1e-12)


def test_a_forest_whose_members_differ_in_smoothing_is_saved(tmp_path):
    X, y = problem(FORESTS[0])
    forest = clone(FORESTS[0]).fit(X, y)
    forest.estimators_[1] = forest.estimators_[1].pruned(smoothing=9)
    fasttree.save(forest, tmp_path / "forest.npz")
    for found, own in zip(
        trees_of(fasttree.load(tmp_path / "forest.npz")), trees_of(forest), strict=True
    ):
        assert_array_equal(found.value, own.value)
        assert_array_equal(found.unsmoothed.value, own.unsmoothed.value)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("model", TREES[:3], ids=repr)
def test_monotonic_constraints_hold(model, seed):
    X, y = problem(model, seed=seed)
    X = np.nan_to_num(X)
    model = changed(model, monotonic_cst=[0, 1, -1, 0], smoothing=3**seed).fit(X, y)
    for feature, sign in (1, 1), (2, -1):
        moved = X.repeat(40, axis=0)
        moved[:, feature] = np.tile(np.linspace(-3, 3, 40), len(X))
        curves = answers(model, moved).reshape(len(X), 40, -1)[:, :, -1]
        assert (sign * np.diff(curves) >= 0).all()


@pytest.mark.parametrize("model", TREES, ids=repr)
def test_a_search_scores_as_a_grid_search_from_one_tree_a_fold(model, monkeypatch):
    X, y = problem(model)
    grid = {"smoothing": [0, 5, 80.0]} | ({} if hasattr(model, "effort") else {"max_depth": [2, 5]})
    fast = "neg_log_loss" if is_classifier(model) else "r2"
    scoring = {
        "fast": fast,
        "called": lambda model, X, y: answers(model, X).std() * model.smoothing,
    }
    options = {"cv": 3, "scoring": scoring, "refit": "fast"}
    expected = GridSearchCV(model, grid, **options).fit(X, y)
    grow, grown = type(model)._grow, []
    monkeypatch.setattr(type(model), "_grow", lambda *given: grown.append(1) or grow(*given))
    found = TreeSearchCV(model, grid, **options).fit(X, y)
    assert len(grown) == 3 + 1
    for column in "mean_test_fast", "mean_test_called":
        assert_allclose(found.cv_results_[column], expected.cv_results_[column])
    assert_array_equal(answers(found, X), answers(expected, X))


def test_the_whole_path_is_scored_with_the_estimators_smoothing():
    model = DecisionTreeRegressor(max_depth=3, smoothing=40)
    X, y = problem(model)
    found = TreeSearchCV(model, cv=3).fit(X, y)
    grid = {"ccp_alpha": list(found.cv_results_["param_ccp_alpha"])}
    expected = GridSearchCV(model, grid, cv=3).fit(X, y)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert_array_equal(found.predict(X), expected.predict(X))


def test_the_largest_values_stay_finite():
    X, y = [[0], [1], [2], [3]], [-1.7e308, -1.7e308, -1.7e308, 1.7e308]
    found = DecisionTreeRegressor(smoothing=4).fit(X, y).predict([[0], [3]])
    assert_allclose(found, [-1.275e308, 0.425e308])


def test_pruned_refuses_bad_smoothing():
    with pytest.raises(ValueError, match="'smoothing' parameter"):
        DecisionTreeRegressor().fit([[0], [1]], [0, 1]).pruned(smoothing=-1)
