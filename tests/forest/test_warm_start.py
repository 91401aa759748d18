"""Adding trees to a fitted forest, on the same table or on another."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fasttree import RandomForestClassifier, RandomForestRegressor

from forests import FORESTS, fingerprint, frame_problem, numeric_problem


@pytest.fixture
def started():
    X, y = frame_problem(RandomForestClassifier)
    forest = RandomForestClassifier(2, warm_start=True, random_state=0).fit(X, y)
    return forest.set_params(n_estimators=4), X, y


@pytest.mark.parametrize("kind", FORESTS)
def test_a_warm_start_equals_one_fit(kind):
    X, y = frame_problem(kind)
    whole = kind(26, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    forest = clone(whole).set_params(n_estimators=5, warm_start=True, oob_score=False).fit(X, y)
    first = forest.estimators_
    forest.set_params(n_estimators=26, oob_score=True).fit(X, y)
    assert forest.estimators_[:5] == first
    assert (fingerprint(forest), forest.oob_score_) == (fingerprint(whole), whole.oob_score_)


def test_a_batch_may_lack_levels_and_classes_and_reorder_its_columns(started):
    forest, X, y = started
    earlier_samples = forest.estimators_samples_
    keep = ((X["text"] != "a") & (X["ordered"] != "small")).to_numpy() & (y != "a")
    batch = X[keep].assign(ordered=X["ordered"][keep].cat.remove_unused_categories())
    forest.fit(batch.iloc[:, ::-1], y[keep])
    assert forest.classes_.tolist() == [*"abc"]
    assert_array_equal(forest.estimators_samples_[:2], earlier_samples)
    for member, rows in zip(forest[2:], forest.estimators_samples_[2:], strict=True):
        assert member.schema_ == forest.schema_
        assert_array_equal(member.predict(X[keep].iloc[rows]), y[keep][rows])
    assert_allclose(forest.predict_proba(X), np.mean([t.predict_proba(X) for t in forest], axis=0))


def failing_score(truth, predicted):
    raise ValueError("no score")


def with_new_rank(X):
    ranks = X["ordered"].cat.rename_categories({"huge": "giant"})
    return X.assign(ordered=ranks)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda X, y: (X.assign(text=X["text"].replace("a", "z")), y), {}, "levels.*'text'"),
        (lambda X, y: (with_new_rank(X), y), {}, "levels.*'ordered'"),
        (lambda X, y: (X, np.where(y == "a", "z", y)), {}, r"cannot add classes.*\['z'\]"),
        (lambda X, y: (X, np.c_[y, y]), {}, "same outputs"),
        (lambda X, y: (X.drop(columns="text"), y), {}, "missing: 'text'"),
        (lambda X, y: (X[:200], y[:200]), {"oob_score": True}, "same rows"),
        (lambda X, y: (X, y), {"oob_score": failing_score, "n_estimators": 40}, "no score"),
        (lambda X, y: (X, y), {"n_estimators": 1}, "larger or equal"),
    ],
)
def test_a_warm_start_that_cannot_be_right_leaves_the_forest_as_it_was(
    started, change, options, cause
):
    forest, X, y = started
    before = pickle.dumps(forest.set_params(**options))
    with pytest.raises(ValueError, match=cause):
        forest.fit(*change(X, y))
    assert pickle.dumps(forest) == before


@pytest.mark.parametrize("kept", [slice(5, None), slice(None, None, 2), slice(9, None)])
def test_a_warm_start_after_trimming_repeats_no_tree(kept):
    X, y = numeric_problem(RandomForestRegressor)
    forest = RandomForestRegressor(10, warm_start=True, random_state=0).fit(X, y)
    forest.estimators_ = forest.estimators_[kept]
    assert len({tree.predict(X).tobytes() for tree in forest.fit(X, y)}) == 10


def test_a_warm_start_takes_a_batch_that_lacks_a_weighted_class():
    X, y = numeric_problem(RandomForestClassifier)
    forest = RandomForestClassifier(2, class_weight={"a": 5}, warm_start=True).fit(X, y)
    forest.set_params(n_estimators=3).fit(X[y != "a"], y[y != "a"])
    assert forest[2].predict_proba(X).any(axis=0).tolist() == [False, True, True]
