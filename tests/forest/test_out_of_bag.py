"""Out-of-bag figures stand for held-out ones, or there are none."""

import re
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import fasttree
from fasttree import RandomForestClassifier, RandomForestRegressor


def noisy_events(n_rows, share, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    risk = X[:, 0] + rng.normal(size=n_rows)
    return X, risk > np.quantile(risk, 1 - share)


def test_rows_without_a_vote_are_nan_and_are_not_scored(tmp_path):
    X = np.random.default_rng(0).random((1000, 2))
    y = 1000 + 20 * X[:, 0]
    with pytest.warns(UserWarning, match="NaN and are not scored"):
        forest = RandomForestRegressor(5, oob_score=True, random_state=0).fit(X, y)
    drawn_by_all = set.intersection(*map(set, forest.estimators_samples_))
    has_votes = ~np.isnan(forest.oob_prediction_)
    assert set(np.flatnonzero(~has_votes)) == drawn_by_all
    assert forest.oob_score_ == metrics.r2_score(y[has_votes], forest.oob_prediction_[has_votes])
    for name in "forest.json", "forest.npz":
        fasttree.save(forest, tmp_path / name)
        assert_array_equal(fasttree.load(tmp_path / name).oob_prediction_, forest.oob_prediction_)


@pytest.mark.parametrize("n_trees", [3, 100])
@pytest.mark.parametrize("class_weight", ["balanced", {True: 20}, None])
def test_a_class_that_nearly_every_tree_draws_gives_no_figure(class_weight, n_trees):
    X, y = noisy_events(2000, 0.05)
    forest = RandomForestClassifier(n_trees, class_weight=class_weight, oob_score=True)
    with pytest.warns(UserWarning, match="class_weight times sample_weight.*cannot stand for"):
        forest.fit(X, y, None if class_weight else 1 + 19 * y)
    assert np.isnan(forest.oob_score_)
    assert np.isnan(forest.oob_decision_function_).all()


def test_the_cures_for_that_give_the_held_out_score():
    (X, y), held_out = noisy_events(6000, 0.05), noisy_events(20_000, 0.05, seed=1)
    forest = RandomForestClassifier(class_weight="balanced", oob_score="roc_auc", random_state=0)
    with pytest.warns(UserWarning, match="balanced_subsample") as caught:
        forest.fit(X, y)
    n_draws = int(re.search(r"max_samples=(\d+)", str(caught[0].message))[1])
    for cure in {"class_weight": "balanced_subsample"}, {"max_samples": n_draws}:
        cured = RandomForestClassifier(**forest.get_params() | cure).fit(X, y)
        expected = metrics.get_scorer("roc_auc")(cured, *held_out)
        assert cured.oob_score_ == pytest.approx(expected, abs=0.025)


def test_a_few_rows_with_most_of_the_weight_give_no_figure():
    X, y = noisy_events(1000, 0.01)
    with pytest.warns(UserWarning, match="their sample_weight.*max_samples"):
        forest = RandomForestRegressor(oob_score=True).fit(X, X[:, 1], 1 + 500 * y)
    assert np.isnan(forest.oob_score_)


@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        (True, lambda y, p, w: metrics.accuracy_score(y, p > 0.5, sample_weight=w)),
        ("f1", lambda y, p, w: metrics.f1_score(y, p > 0.5, sample_weight=w)),
        (metrics.f1_score, lambda y, p, w: metrics.f1_score(y, p > 0.5, sample_weight=w)),
        ("roc_auc", lambda y, p, w: metrics.roc_auc_score(y, p, sample_weight=w)),
        (metrics.roc_auc_score, lambda y, p, w: metrics.roc_auc_score(y, p, sample_weight=w)),
        (metrics.log_loss, lambda y, p, w: metrics.log_loss(y, p, sample_weight=w)),
        (metrics.brier_score_loss, lambda y, p, w: np.average((y - p) ** 2, weights=w)),
        (metrics.get_scorer("neg_brier_score"), lambda y, p, w: -np.average((y - p) ** 2, 0, w)),
    ],
)
def test_the_score_takes_names_probabilities_and_weights(scoring, metric):
    X, y = noisy_events(300, 0.4)
    weights = np.arange(len(y)) % 3
    forest = RandomForestClassifier(oob_score=scoring, random_state=0).fit(X, y, weights)
    assert_allclose(forest.oob_score_, metric(y, forest.oob_decision_function_[:, 1], weights))


def test_a_scorer_sees_the_labels_and_a_metric_their_positions():
    X, _ = noisy_events(300, 0.5)
    codes = np.digitize(X[:, 0] + X[:, 1] ** 3, [-1, 1])
    fit = partial(RandomForestClassifier, 40, random_state=0)
    of_b = metrics.make_scorer(metrics.recall_score, labels=["b"], average="macro")
    forest = fit(oob_score=of_b).fit(X, np.array([*"abc"])[codes])
    shares = forest.oob_decision_function_
    assert forest.oob_score_ == np.mean(shares[codes == 1].argmax(axis=1) == 1)
    area = partial(metrics.roc_auc_score, multi_class="ovr")
    assert fit(oob_score=area).fit(X, codes + 5).oob_score_ == area(codes, shares)


def test_a_regressors_score_takes_a_name_and_says_if_it_cannot_be_weighted():
    X, _ = noisy_events(200, 0.5)
    y, weights = X[:, 0], 1 + np.arange(200) % 2
    forest = RandomForestRegressor(oob_score="neg_mean_absolute_error").fit(X, y, weights)
    assert_allclose(-forest.oob_score_, np.average(abs(y - forest.oob_prediction_), 0, weights))
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        forest.set_params(oob_score=lambda y, _: len(y)).fit(X, y, weights)
    with pytest.raises(ValueError, match="'oob_score' parameter"):
        forest.set_params(oob_score="auc").fit(X, y)


@pytest.mark.parametrize("max_depth", [2, None])
@pytest.mark.parametrize(
    "rows",
    [np.arange(300)[::-1], np.arange(1, 301), np.arange(200)],
    ids=["reversed", "shifted", "fewer"],
)
def test_a_warm_start_on_other_rows_gives_no_score(rows, max_depth):
    X, y = noisy_events(301, 0.5)
    forest = RandomForestClassifier(30, max_depth=max_depth, warm_start=True, random_state=0)
    forest.fit(X[:300], y[:300]).set_params(n_estimators=40, oob_score=True)
    with pytest.raises(ValueError, match="same rows in the same order"):
        forest.fit(X[rows], y[rows])
    assert forest.fit(X[:300], y[:300]).oob_score_ > 0.6
