"""With metadata routing on, the search sends metadata where GridSearchCV does."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import accuracy_score, get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from fasttree import DecisionTreeClassifier, TreeSearchCV

X, Y = load_iris(return_X_y=True)
X = X[:, :2]
WEIGHTS, OTHER_WEIGHTS = np.random.default_rng(0).random((2, len(Y))) ** 4
GROUPS = np.arange(len(Y)) % 7
DEPTHS = {"max_depth": [1, 3]}


@pytest.fixture(autouse=True)
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def tree(fit, score):
    model = DecisionTreeClassifier().set_fit_request(sample_weight=fit)
    return model.set_score_request(sample_weight=score)


def searches(estimator, metadata, **options):
    ours, theirs = (
        search(estimator, DEPTHS, **{"cv": 3} | options).fit(X, Y, **metadata)
        for search in (TreeSearchCV, GridSearchCV)
    )
    for name, expected in theirs.cv_results_.items():
        if name.startswith("split"):
            assert_allclose(ours.cv_results_[name], expected, err_msg=name)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    return ours, theirs


@pytest.mark.parametrize(("fit", "score"), [(True, True), (True, False), (False, True)])
def test_weights_go_where_they_are_requested(fit, score):
    ours, theirs = searches(tree(fit, score), {"sample_weight": WEIGHTS})
    weights = {"sample_weight": WEIGHTS} if score else {}
    assert ours.score(X, Y, **weights) == theirs.score(X, Y, **weights)


def test_each_scorer_gets_its_own_metadata():
    def cost(truth, predicted, prices, unit):
        return unit * prices @ (truth != predicted)

    scoring = {
        "plain": make_scorer(accuracy_score).set_score_request(sample_weight=False),
        "weighted": get_scorer("f1_macro").set_score_request(sample_weight="other"),
        "cost": make_scorer(cost).set_score_request(prices=True, unit=True),
    }
    metadata = {
        "own": WEIGHTS,
        "other": OTHER_WEIGHTS,
        "prices": Y + 1,
        "unit": 2,
        "groups": GROUPS,
    }
    options = {"scoring": scoring, "refit": "weighted", "cv": GroupKFold(3)}
    ours, theirs = searches(tree("own", False), metadata, **options)
    expected = scoring["weighted"](theirs, X, Y, sample_weight=WEIGHTS)
    assert ours.score(X, Y, other=WEIGHTS) == expected


def test_a_search_routes_inside_other_routers():
    ours, theirs = (
        cross_val_score(
            make_pipeline(search(tree(True, True), DEPTHS, cv=GroupKFold(3))),
            X,
            Y,
            params={"sample_weight": WEIGHTS, "groups": GROUPS},
        )
        for search in (TreeSearchCV, GridSearchCV)
    )
    assert_allclose(ours, theirs)


def test_the_default_folds_request_groups():
    search = TreeSearchCV(DecisionTreeClassifier(), DEPTHS)
    assert search.fit(X, Y, groups=GROUPS % 3).n_splits_ == 3


def test_metadata_that_nothing_requests_are_refused():
    search = TreeSearchCV(tree(None, True), DEPTHS)
    with pytest.raises(UnsetMetadataPassedError):
        search.fit(X, Y, sample_weight=WEIGHTS)
    with pytest.raises(TypeError, match="prices"):
        search.fit(X, Y, prices=WEIGHTS)
    with (
        sklearn.config_context(enable_metadata_routing=False),
        pytest.raises(TypeError, match=r"prices.*enable_metadata_routing"),
    ):
        search.fit(X, Y, prices=WEIGHTS)
