"""A forest's members: the rows that they draw, and that each is the tree of those rows."""

import pickle
import threading

import joblib
import numpy as np
import pytest
import sklearn.ensemble
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import f1_score
from sklearn.utils.class_weight import compute_sample_weight

import fasttree
from fasttree import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

from forests import FORESTS, fingerprint, frame_problem, numeric_problem
from oracle import assert_same_tree

OPTIONS = [
    {},
    {"bootstrap": False},
    {"bootstrap": True, "max_samples": 0.4, "min_samples_leaf": 0.02, "level_penalty": 0},
    {"bootstrap": True, "max_samples": 700, "min_samples_split": 0.05, "ccp_alpha": 0.002},
    {"bootstrap": True, "max_leaf_nodes": 9, "min_weight_fraction_leaf": 0.03},
    {"bootstrap": True, "max_depth": 4, "max_features": 2, "min_impurity_decrease": 0.001},
]


def assert_members_are_trees_of_their_samples(forest, X, y, weights=None):
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        own = np.bincount(rows, minlength=len(y)) if forest.bootstrap else weights
        alone = type(member)(**member.get_params()).fit(X, y, own)
        assert_same_tree(member.tree_, alone.tree_)
        assert_array_equal(member.predict(X), alone.predict(X), strict=True)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_member_is_the_tree_of_its_sample(kind, options, weighted):
    X, y = frame_problem(kind)
    weights = np.random.default_rng(0).integers(0, 4, len(y)) / 2 if weighted else None
    forest = kind(3, random_state=0, **options).fit(X, y, weights)
    assert_members_are_trees_of_their_samples(forest, X, y, weights)


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_so_it_is_with_many_rows_and_two_outputs(kind, form):
    X, y = numeric_problem(kind, 6_000, n_outputs=2)
    X = form(np.where(X > 0.3, X, 0))
    assert_members_are_trees_of_their_samples(kind(2, random_state=0).fit(X, y), X, y)


@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
def test_so_it_is_under_other_losses_and_monotonic_constraints(criterion):
    X, y = numeric_problem(RandomForestRegressor)
    forest = RandomForestRegressor(3, criterion=criterion, monotonic_cst=[1, 0, 0, 0, -1])
    assert_members_are_trees_of_their_samples(forest.fit(X, np.exp(y)), X, np.exp(y))


def test_a_poisson_member_that_drew_only_zeros_predicts_zero():
    X, y = np.arange(30.0)[:, None], np.eye(30)[0]
    forest = RandomForestRegressor(10, criterion="poisson", random_state=0).fit(X, y)
    barren = [0 not in rows for rows in forest.estimators_samples_]
    assert any(barren)
    assert [not member.predict(X).any() for member in pickle.loads(pickle.dumps(forest))] == barren


@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 3.0, "b": 1.0, "c": 0.5}])
@pytest.mark.parametrize("max_samples", [None, 0.5, 50])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_seed_draws_the_rows_that_it_does_in_scikit_learn(class_weight, max_samples, weighted):
    X, y = numeric_problem(RandomForestClassifier)
    weights = np.random.default_rng(0).uniform(0, 3, len(y)) if weighted else None
    options = {"class_weight": class_weight, "max_samples": max_samples, "random_state": 7}
    ours = RandomForestClassifier(3, max_depth=1, **options).fit(X, y, weights)
    theirs = sklearn.ensemble.RandomForestClassifier(3, max_depth=1, **options).fit(X, y, weights)
    assert [tree.random_state for tree in ours] == [tree.random_state for tree in theirs]
    assert_array_equal(ours.estimators_samples_, theirs.estimators_samples_, strict=True)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 64, 65, 624, 1_025])
@pytest.mark.parametrize("n_draws", [1, 624, 2_000])
def test_a_member_weighs_each_row_as_often_as_numpy_draws_it(n_rows, n_draws):
    rows = np.arange(n_rows)
    for member in RandomForestRegressor(2, max_samples=n_draws, random_state=n_rows).fit(
        rows[:, None], rows
    ):
        drawn = np.random.RandomState(member.random_state).randint(n_rows, size=n_draws)
        distinct, counts = np.unique(drawn, return_counts=True)
        leaves = member.apply(distinct[:, None])
        assert_array_equal(member.tree_.weighted_n_node_samples[leaves], counts)


def test_where_nothing_ties_the_forest_is_scikit_learns():
    X, y = numeric_problem(RandomForestRegressor, 1_000)
    options = {"min_samples_leaf": 20, "oob_score": True, "random_state": 0}
    ours = RandomForestRegressor(30, **options).fit(X, y)
    theirs = sklearn.ensemble.RandomForestRegressor(30, **options).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    assert_allclose(ours.oob_prediction_, theirs.oob_prediction_)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_balanced_subsample_balances_each_sample(n_outputs):
    X, y = numeric_problem(RandomForestClassifier, n_outputs=n_outputs)
    y[0] = "d"  # which some samples lack
    forest = RandomForestClassifier(5, class_weight="balanced_subsample", random_state=0).fit(X, y)
    assert not all(0 in rows for rows in forest.estimators_samples_)
    for member, rows in zip(forest, forest.estimators_samples_, strict=True):
        counts = np.bincount(rows, minlength=len(y))
        weights = counts * compute_sample_weight("balanced", y, indices=rows)
        assert_same_tree(member.tree_, clone(member).fit(X, y, weights).tree_, rtol=1e-9)


def test_weights_of_any_size_draw_alike_and_are_not_borrowed():
    X, y = numeric_problem(RandomForestRegressor)
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    plain = RandomForestRegressor(2, random_state=0).fit(X, y, weights)
    huge = clone(plain).fit(X, y, weights * 2.0**1022)
    weights[:100] = 0
    assert_array_equal(plain.estimators_samples_, huge.estimators_samples_)
    with pytest.raises(ValueError, match="asks for more than"):
        RandomForestRegressor(max_samples=0.5).fit(X, y, weights * 1e300)


@pytest.mark.parametrize("kind", FORESTS)
def test_a_seed_fixes_the_forest_on_any_threads_and_none_does_not(kind):
    X, y = numeric_problem(kind, 3_000)
    forests = [kind(5, n_jobs=n_jobs, random_state=1).fit(X, y) for n_jobs in (1, 2, 3, 8)]
    assert len(set(map(fingerprint, forests))) == 1
    assert fingerprint(kind(2).fit(X, y)) != fingerprint(kind(2).fit(X, y))


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_out_of_bag_values_come_from_the_trees_that_did_not_draw_the_row(kind, n_outputs):
    X, y = frame_problem(kind, n_outputs=n_outputs, n_classes=2)
    forest = kind(25, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    is_out = np.array([~np.isin(range(len(y)), rows) for rows in forest.estimators_samples_])
    if is_classifier(forest):
        shares = [np.reshape(tree.predict_proba(X), (n_outputs, -1, 2)) for tree in forest]
        votes, found = np.transpose(shares, (0, 2, 3, 1)), forest.oob_decision_function_
    else:
        votes, found = np.array([tree.predict(X) for tree in forest]), forest.oob_prediction_
    expected = np.array([votes[out, row].mean(axis=0) for row, out in enumerate(is_out.T)])
    assert_allclose(found, expected.squeeze())
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_a_function_scores_the_classes_by_their_positions():
    X, y = numeric_problem(RandomForestClassifier, n_classes=2)
    forest = RandomForestClassifier(25, oob_score=f1_score, random_state=0).fit(X, y)
    predicted = forest.classes_[forest.oob_decision_function_.argmax(axis=1)]
    assert forest.oob_score_ == f1_score(y, predicted, pos_label="b")


def test_verbose_shows_a_bar_and_changes_nothing(capsys):
    X, y = numeric_problem(RandomForestRegressor, 2_000)
    quiet = RandomForestRegressor(7, n_jobs=2, random_state=0).fit(X, y)
    assert capsys.readouterr() == ("", "")
    assert fingerprint(clone(quiet).set_params(verbose=True).fit(X, y)) == fingerprint(quiet)
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_estimators", 0), ("n_estimators", 2.0), ("bootstrap", "no"), ("oob_score", None)),
        *(("max_samples", 0), ("max_samples", np.inf), ("class_weight", "auto"), ("n_jobs", 0)),
        *(("warm_start", 1), ("max_depth", 0), ("criterion", "poisson"), ("level_penalty", -1)),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter of RandomForestClassifier"):
        RandomForestClassifier(**{name: value}).fit([[0], [1]], [0, 1])


def test_a_forest_whose_classes_would_fill_the_memory_warns_first():
    X, y = np.zeros((10_000, 1)), np.arange(10_000) // 2
    with pytest.raises(UserWarning, match=r"5,000 classes.*the forest may need"):
        RandomForestClassifier().fit(X, y)


@pytest.mark.unsanitized
def test_batches_of_trees_go_to_dasks_workers():
    X, y = frame_problem(ExtraTreesRegressor)
    large = numeric_problem(RandomForestRegressor, 300_000)  # Dask warns if a task holds so much
    forests = (
        ExtraTreesRegressor(7, random_state=0),
        RandomForestRegressor(3, max_depth=3, random_state=0),
    )
    expected = fingerprint(forests[0].fit(X, y)), fingerprint(forests[1].fit(*large))
    loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with (
        LocalCluster(host="127.0.0.1", n_workers=1, threads_per_worker=2, **loopback) as cluster,
        Client(cluster) as client,
        get_task_stream(client) as tasks,
        joblib.parallel_config(backend="dask"),
    ):
        found = fingerprint(forests[0].fit(X, y)), fingerprint(forests[1].fit(*large))
    assert found == expected
    assert sum("grow" in task["key"] for task in tasks.data) == 4
    assert fasttree.export_text(forests[0][0])


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("quantile", [0.05, 0.3, 0.5, 0.9])
def test_a_quantile_forest_covers_what_it_names(kind, quantile):
    rng = np.random.default_rng(0)
    X = rng.random((6000, 2))
    y = 3 * X[:, 0] + rng.gamma(2, size=len(X))
    forest = kind(30, criterion="quantile", quantile=quantile, random_state=0).fit(
        X[:3000], y[:3000]
    )
    covered = np.mean(y[3000:] <= forest.predict(X[3000:]))
    assert covered == pytest.approx(quantile, abs=0.1 * np.sqrt(quantile * (1 - quantile)) + 0.01)


@pytest.mark.parametrize(
    "limit", [{"n_jobs": 1}, {"backend": "threading", "n_jobs": 1}, {"backend": "sequential"}]
)
def test_joblibs_limit_on_threads_holds_for_fits_and_predictions(limit, monkeypatch):
    X, y = numeric_problem(RandomForestClassifier, 40_000)
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("A thread was started."))
    with joblib.parallel_config(**limit):
        assert RandomForestClassifier(4, max_depth=3).fit(X, y).score(X, y) > 0.4
