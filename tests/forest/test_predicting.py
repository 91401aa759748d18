"""A forest answers as its members do, whatever the table's form and whoever the members are."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import load_iris
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.pipeline import make_pipeline

import fasttree
from fasttree import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)

from forests import COLUMNS, FORESTS, frame_problem, numeric_problem, target
from view_tables import mixed_frame, with_unseen_levels


def values(model, X):
    return np.asarray(model.predict_proba(X) if is_classifier(model) else model.predict(X))


def assert_is_mean_of_members(forest, X):
    """To the last bit, since the trees' values are added in their order."""
    expected = sum(values(member, X) for member in forest) / len(forest)
    assert_array_equal(values(forest, X), expected, strict=True)


FORMS = {
    "rows": np.asarray,
    "float32 rows": lambda X: X.astype(np.float32),
    "columns": np.asfortranarray,
    "reversed": lambda X: X[::-1],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "sparse": lambda X: sparse.csr_array(np.nan_to_num(X)),
}


@pytest.mark.parametrize("kind", FORESTS[:2])
@pytest.mark.parametrize(("n_outputs", "n_classes"), [(1, 2), (1, 5), (2, 3)])
@pytest.mark.parametrize("min_samples_leaf", [1, 3])
def test_arrays_of_every_form_and_length(kind, n_outputs, n_classes, min_samples_leaf):
    X, y = numeric_problem(kind, n_outputs=n_outputs, n_classes=n_classes)
    X[::7, 1] = np.nan
    forest = kind(20, min_samples_leaf=min_samples_leaf, random_state=0).fit(X[:200], y[:200])
    for form in FORMS.values():
        for n_rows in 1, 15, 16, 300:
            assert_is_mean_of_members(forest, form(X[:n_rows]))


@pytest.mark.parametrize("kind", FORESTS)
def test_frames_with_gaps_and_unseen_levels(kind):
    forest = kind(130, max_depth=6, random_state=0).fit(*frame_problem(kind))
    X = with_unseen_levels(mixed_frame(COLUMNS, seed=1))
    # A few rows go down 128 trees at a time, so 130 trees need a second pass.
    assert_array_equal(values(forest, X[:3]), values(forest, X)[:3])
    del forest.estimators_[6:]
    assert_is_mean_of_members(forest, X)


@pytest.mark.parametrize("n_levels", [49, 50, 51, 52, 300])
def test_levels_on_either_side_of_the_most_that_a_mask_holds(n_levels):
    codes = np.arange(2_000) % (n_levels + 2)
    X = pd.DataFrame({"shop": [f"{code:03}x" for code in codes], "noise": codes * 7 % 11})
    X["shop"] = X["shop"].mask(codes == n_levels)
    seen = codes <= n_levels
    forest = ExtraTreesRegressor(3, random_state=0).fit(X[seen], codes[seen])
    assert len(forest.schema_.features[0].levels) == n_levels
    assert_array_equal(forest.predict(X)[seen], codes[seen])
    assert_is_mean_of_members(forest, X)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray])
def test_many_rows_in_blocks_and_batches_on_any_threads(form):
    X, y = numeric_problem(RandomForestRegressor, 70_000)
    forest = RandomForestRegressor(24, random_state=0).fit(X[:1_000], y[:1_000])
    for n_jobs in 1, 3:
        assert_is_mean_of_members(forest.set_params(n_jobs=n_jobs), form(X))


def test_a_wide_table():
    X = np.random.default_rng(0).normal(size=(300, 2_500))
    forest = RandomForestRegressor(3, max_features=20).fit(X, X[:, -1])
    assert_is_mean_of_members(forest, X)


def test_the_largest_floats_do_not_overflow():
    X, y = np.arange(40.0)[:, None], np.repeat([-1.7e308, 1.7e308], 20)
    forest = RandomForestRegressor(8, random_state=0).fit(X, y)
    assert_allclose(forest.predict([[0], [39]]), y[[0, -1]])


def test_leaves_paths_and_importances_are_the_members():
    X, y = frame_problem(RandomForestClassifier)
    forest = RandomForestClassifier(4, random_state=0).fit(X, y)
    assert_array_equal(forest.apply(X).T, [member.apply(X) for member in forest])
    paths, edges = forest.decision_path(X)
    for member, start, end in zip(forest, edges[:-1], edges[1:], strict=True):
        assert (paths[:, start:end] != member.decision_path(X)).nnz == 0
    each = [member.feature_importances_ for member in forest]
    assert_allclose(forest.feature_importances_, np.mean(each, axis=0))


def test_predictions_follow_every_change_to_the_list():
    X, y = numeric_problem(RandomForestRegressor)
    forest = RandomForestRegressor(6, random_state=0).fit(X, y)
    for change in (
        lambda members: members.pop(2),
        lambda members: members.reverse(),
        lambda members: members.extend(ExtraTreesRegressor(2).fit(X, -y)),
        lambda members: members.insert(0, members.pop().pruned(max_depth=2)),
        lambda members: members[1].fit(X, y**2),
        lambda members: members.append(DecisionTreeRegressor().fit(X, y)),
    ):
        before = forest.predict(X)
        change(forest.estimators_)
        assert_is_mean_of_members(forest, X)
        assert not np.array_equal(forest.predict(X), before)
    assert not hasattr(forest, "estimators_samples_")
    forest.estimators_ = np.array(forest.estimators_, object)[[4, 0]]
    assert_is_mean_of_members(forest, X)


def test_trees_of_other_levels_and_fewer_classes_vote_rightly(tmp_path):
    X, y = frame_problem(RandomForestClassifier)
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    part = (X["text"] != "a").to_numpy() & (y != "a")
    others = [*RandomForestClassifier(2).fit(X[part], y[part]), ID3Classifier().fit(X, y)]
    expected = 3 * forest.predict_proba(X)
    for other in others:
        expected[:, -len(other.classes_) :] += other.predict_proba(X)
    forest.estimators_[1:1] = others
    assert_allclose(forest.predict_proba(X), expected / 6)
    assert_array_equal(forest.apply(X).T, [member.apply(X) for member in forest])
    with pytest.raises(ValueError, match="fitted on others"):
        fasttree.save(forest, tmp_path / "forest.npz")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([], "no trees"),
        ([sklearn.tree.DecisionTreeClassifier().fit([[0]], [0])], "tree of fasttree's"),
        ([fasttree.DecisionTreeClassifier()], "unfitted"),
        ([DecisionTreeRegressor().fit([[0]], [0])], "forest's outputs"),
        ([fasttree.DecisionTreeClassifier().fit([[0]], [7])], r"classes \[7\]"),
        ([fasttree.DecisionTreeClassifier().fit([[0, 0]], [0])], "expecting 2 features"),
    ],
)
def test_members_that_cannot_vote_are_refused(members, cause):
    forest = RandomForestClassifier(2).fit([[0], [1]], [0, 1])
    forest.estimators_ = members
    with pytest.raises((TypeError, ValueError), match=cause):
        forest.predict([[0]])


VIEWS = [fasttree.export_text, fasttree.export_rules, fasttree.export_graphviz, fasttree.export_sql]


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_takes_a_member_and_not_the_forest(view):
    X, y = frame_problem(RandomForestClassifier)
    forest = RandomForestClassifier(2, max_depth=3, random_state=0).fit(X, y)
    counts = np.bincount(forest.estimators_samples_[1], minlength=len(y))
    alone = fasttree.DecisionTreeClassifier(**forest[1].get_params()).fit(X, y, counts)
    assert str(view(forest[1])) == str(view(alone))
    for whole in forest, make_pipeline(forest):
        with pytest.raises(TypeError, match=r"forest\.estimators_\[i\]"):
            view(whole)


def test_scikit_learns_inspection_tools():
    X, y = numeric_problem(RandomForestRegressor)
    forest = RandomForestRegressor(5, min_samples_leaf=10, random_state=0).fit(X, y)
    ours, theirs = (
        partial_dependence(model, X, [0], method="recursion", grid_resolution=9)["average"]
        for model in (forest, forest.to_sklearn())
    )
    assert_allclose(ours, theirs)
    importances = permutation_importance(forest, X, y, n_repeats=1, random_state=0)
    assert importances.importances_mean.argmax() == 0


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("table", ["numbers", "text"])
def test_to_sklearn_gives_scikit_learns_forest(kind, table):
    X = pd.DataFrame(numeric_problem(kind)[0], columns=[*"vwxyz"])
    if table == "text":
        X["w"] = mixed_frame(["text"])["text"]
    y = target(kind, X["v"].to_numpy(), 1, 3)
    forest = kind(25, bootstrap=True, oob_score=True, max_depth=4, random_state=0)
    twin = pickle.loads(pickle.dumps(forest.fit(X, y, X["x"].abs() + 5).to_sklearn()))
    assert type(twin) is getattr(sklearn.ensemble, kind.__name__)
    assert type(twin[0]) is type(twin.estimator)
    assert_allclose(values(twin, X), values(forest, X))
    assert_array_equal(twin.apply(X), forest.apply(X))
    assert_array_equal(twin.estimators_samples_, forest.estimators_samples_)
    assert_allclose(twin.feature_importances_, forest.feature_importances_)
    assert (twin.max_depth, twin.oob_score_) == (4, forest.oob_score_)


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("min_samples_leaf", [1, 5])
def test_a_forest_in_use_is_smaller_than_scikit_learns(kind, min_samples_leaf):
    X, y = numeric_problem(kind, 20_000)
    pickled = pickle.dumps(kind(2, min_samples_leaf=min_samples_leaf, random_state=0).fit(X, y))
    tracemalloc.start()
    try:
        forest = pickle.loads(pickled)  # so that Python allocates, and tracemalloc sees, all of it
        forest.predict(X), forest.feature_importances_, [tree.get_depth() for tree in forest]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    states = [tree.tree_.__getstate__() for tree in forest.to_sklearn()]
    theirs = sum(state["nodes"].nbytes + state["values"].nbytes for state in states)
    assert len(pickle.dumps(forest)) < 0.8 * theirs
    assert held < theirs


@pytest.mark.parametrize("form", ["tenths", "float32", "standardised"])
def test_a_twin_routes_rows_on_midpoints_alike(form):
    """A row that a member did not draw often lies midway between two that it did."""
    X, y = load_iris(return_X_y=True)
    X = {"tenths": X, "float32": X.astype("f4"), "standardised": (X - X.mean(0)) / X.std(0)}[form]
    forest = RandomForestClassifier(random_state=0).fit(X, y)
    assert_array_equal(forest.to_sklearn().apply(X), forest.apply(X))


def test_a_weighted_twin_tells_the_right_samples_or_none():
    X, y = load_iris(return_X_y=True)
    forest = RandomForestClassifier(3, random_state=0).fit(X, y, 1 + y)
    if hasattr(twin := forest.to_sklearn(), "estimators_samples_"):
        assert_array_equal(twin.estimators_samples_, forest.estimators_samples_)
    assert_array_equal(twin.predict(X), forest.predict(X))
