"""The estimators in scikit-learn's hands: its common checks, its parent classes and its tools."""

import inspect

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.datasets import load_iris, make_classification, make_friedman1
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, TreeSearchCV

PAIRS = [
    (DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier),
    (DecisionTreeRegressor, sklearn.tree.DecisionTreeRegressor),
]

# What scikit-learn builds for any estimator from its parameters and tags.
GENERIC = {"get_params", "set_params", "get_metadata_routing"}


def regression():
    X, y = make_friedman1(300, random_state=0)
    return X.astype(np.float32).astype(np.float64), y


@parametrize_with_checks(
    [
        DecisionTreeClassifier(),
        DecisionTreeRegressor(),
        ID3Classifier(),
        TreeSearchCV(DecisionTreeClassifier(), {"max_depth": [2, None]}, cv=2),
        TreeSearchCV(DecisionTreeRegressor(), cv=2),
    ]
)
@pytest.mark.filterwarnings("default")
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("ours", "parent"), PAIRS)
def test_no_public_method_of_the_parent_is_inherited(ours, parent):
    public = {name for name in dir(parent) if not name.startswith("_")}
    requests = {"set_fit_request", "set_score_request"}  # generated anew for every class
    for name in public - GENERIC - requests:
        owner = next(base for base in ours.__mro__ if name in vars(base))
        assert owner.__module__.startswith("fasttree."), f"{name} comes from {owner}"
    assert {name for name in dir(ours) if name.startswith("set_")} == {"set_params", *requests}


@pytest.mark.parametrize(("ours", "parent"), PAIRS)
def test_every_parameter_of_the_parent_is_taken(ours, parent):
    defaults = parent().get_params() | {"categorical_features": "from_dtype"}  # theirs is None
    assert defaults.items() <= ours().get_params().items()
    assert ours().get_params().keys() == ours._constraints.keys()
    for name, method in inspect.getmembers(parent, inspect.isfunction):
        if not name.startswith("_"):
            theirs = [*inspect.signature(method).parameters]
            assert [*inspect.signature(getattr(ours, name)).parameters] == theirs


@pytest.mark.parametrize(("ours", "parent"), PAIRS)
def test_identity_and_tags_are_the_parents(ours, parent):
    assert isinstance(ours(), parent)
    assert get_tags(ours()) == get_tags(parent())


def test_the_tree_is_scikit_learns_where_nothing_ties():
    X, y = regression()
    limits = {"min_samples_leaf": 15, "max_features": None}
    ours = DecisionTreeRegressor(**limits).fit(X, y)
    theirs = sklearn.tree.DecisionTreeRegressor(**limits, random_state=0).fit(X, y)
    for name in ("children_left", "children_right", "feature", "threshold", "impurity", "value"):
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    our_path, their_path = (m.cost_complexity_pruning_path(X, y) for m in (ours, theirs))
    assert_allclose(our_path.ccp_alphas, their_path.ccp_alphas)
    assert_allclose(our_path.impurities, their_path.impurities)


def test_scikit_learns_exporters_show_the_same_tree():
    X, y = regression()
    ours = DecisionTreeRegressor(max_depth=2).fit(X, y)
    theirs = sklearn.tree.DecisionTreeRegressor(max_depth=2).fit(X, y)
    for export in (sklearn.tree.export_text, sklearn.tree.export_graphviz):
        assert export(ours) == export(theirs)
    figure, (left, right) = plt.subplots(1, 2)
    drawn = sklearn.tree.plot_tree(ours, ax=left), sklearn.tree.plot_tree(theirs, ax=right)
    plt.close(figure)
    assert [box.get_text() for box in drawn[0]] == [box.get_text() for box in drawn[1]]


@pytest.mark.parametrize("export", [sklearn.tree.export_text, sklearn.tree.export_graphviz])
def test_scikit_learns_exporters_do_not_misdraw_categories(export):
    model = DecisionTreeClassifier().fit([["a"], ["b"], ["c"]], [0, 1, 0])
    with pytest.raises(ValueError, match="categorical splits"):
        export(model)


@pytest.mark.parametrize("method", ["auto", "recursion", "brute"])
def test_partial_dependence_equals_scikit_learns(method):
    X, y = regression()
    models = (tree(min_samples_leaf=15).fit(X, y) for tree in PAIRS[1])
    ours, theirs = (
        partial_dependence(m, X, [0, 3], method=method, grid_resolution=6) for m in models
    )
    assert_allclose(ours.average, theirs.average)


def test_partial_dependence_keeps_float64():
    X = 1.7e9 + np.arange(4.0).reshape(-1, 1)
    model = DecisionTreeRegressor().fit(X, [1, 2, 3, 4])
    assert_allclose(partial_dependence(model, X, [0]).average, [[1, 2, 3, 4]])


@pytest.mark.parametrize("levels", [["a", "b", "c"], [10, 20, 30]])
def test_partial_dependence_reads_levels_by_value(levels):
    X = pd.DataFrame({"size": [0.0] * 3, "kind": pd.Categorical(levels)})
    model = DecisionTreeRegressor().fit(X, [5, 1, 3])
    result = partial_dependence(model, X, ["kind"], categorical_features=["kind"])
    assert_allclose(result.average, [[5, 1, 3]])


@pytest.mark.parametrize("name", ["Bagging", "AdaBoost"])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_ensembles_score_as_with_scikit_learns_trees(name, task):
    X, y = regression() if task == "Regressor" else make_classification(300, random_state=0)
    build = getattr(ensemble, name + task)
    ours, theirs = (
        build(tree(max_depth=4), n_estimators=30, random_state=0).fit(X[:200], y[:200])
        for tree in PAIRS[task == "Regressor"]
    )
    assert ours.score(X[200:], y[200:]) == pytest.approx(theirs.score(X[200:], y[200:]), abs=0.06)


def test_pipeline_and_parallel_grid_search():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), DecisionTreeClassifier())
    search = GridSearchCV(pipeline, {"decisiontreeclassifier__max_depth": [1, 3]}, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"decisiontreeclassifier__max_depth": 3}


def test_metadata_routing_reaches_fit():
    X, y = regression()
    weights = {"sample_weight": np.arange(len(y)) % 3}
    with sklearn.config_context(enable_metadata_routing=True):
        model = DecisionTreeRegressor(max_depth=3).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        routed = cross_val_score(model, X, y, params=weights)
    assert_allclose(
        routed, cross_val_score(DecisionTreeRegressor(max_depth=3), X, y, params=weights)
    )
