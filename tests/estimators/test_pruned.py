"""`pruned` equals a refit, or says why it cannot."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

TREES = st.sampled_from(
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(max_features=2, class_weight="balanced", random_state=3),
        DecisionTreeRegressor(),
        DecisionTreeRegressor(criterion="absolute_error", splitter="random", random_state=0),
        DecisionTreeRegressor(monotonic_cst=[1, 0, 0]),
        ID3Classifier(),
        ID3Classifier(criterion="gain_ratio"),
    ]
)
LIMITS = st.fixed_dictionaries(
    {},
    optional={
        "ccp_alpha": st.sampled_from([0.0, 1e-12, 0.004, 0.01, 0.03]),
        "max_depth": st.integers(1, 7),
        "max_leaf_nodes": st.integers(2, 40),
    },
)


def table(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.random(90), "b": rng.integers(4, size=90)})
    y = (X["a"] * 2 + X["b"] % 2 + rng.random(90) * 2).astype(int) % 3
    return X.assign(c=rng.choice([*"pqr"], 90)), y


def assert_same_model(model, refit):
    assert model.get_params() == refit.get_params()
    for field in refit.tree_.nodes.dtype.names:
        assert_array_equal(model.tree_.nodes[field], refit.tree_.nodes[field], err_msg=field)
    assert_array_equal(model.tree_.value, refit.tree_.value)
    assert_array_equal(model.tree_.levels, refit.tree_.levels)
    assert_array_equal(model.feature_names_in_, refit.feature_names_in_)


@given(TREES, st.integers(0, 99), LIMITS)
def test_a_full_tree_cuts_back_to_any_refit(tree, seed, limits):
    X, y = table(seed)
    full = clone(tree).fit(X, y)
    before = pickle.dumps(full)
    assert_same_model(full.pruned(**limits), clone(tree).set_params(**limits).fit(X, y))
    assert pickle.dumps(full) == before


@settings(max_examples=400)
@given(TREES, st.integers(0, 99), LIMITS, LIMITS)
def test_a_limited_tree_equals_a_refit_or_refuses(tree, seed, fitted, limits):
    X, y = table(seed)
    model = clone(tree).set_params(**fitted).fit(X, y)
    try:
        pruned, refusal = model.pruned(**limits), None
    except ValueError as error:
        refusal = str(error)
    if refusal:
        assert "looser" in refusal or "max_leaf_nodes" in fitted | limits
    else:
        assert_same_model(pruned, clone(model).set_params(**limits).fit(X, y))


@pytest.mark.parametrize(
    ("fitted", "limits"),
    [
        ({"ccp_alpha": 0.004}, {"ccp_alpha": 0.01, "max_depth": 3}),
        ({"max_depth": 6}, {"max_depth": 4, "max_leaf_nodes": 7}),
        ({"max_leaf_nodes": 20}, {"max_leaf_nodes": 9, "ccp_alpha": 0.01}),
        ({"max_leaf_nodes": 20, "ccp_alpha": 0.004}, {"ccp_alpha": 0.01}),
        ({"max_leaf_nodes": 1000}, {"max_depth": 2}),
        ({"max_leaf_nodes": 20}, {"max_depth": 3, "max_leaf_nodes": 3}),
    ],
)
def test_limited_trees_that_hold_the_refit(fitted, limits):
    X, y = table(0)
    model = DecisionTreeClassifier(**fitted).fit(X, y)
    assert_same_model(model.pruned(**limits), DecisionTreeClassifier(**fitted | limits).fit(X, y))


@pytest.mark.parametrize(
    ("fitted", "limits", "reason"),
    [
        ({"max_depth": 2}, {"max_depth": 3}, "looser than the fitted max_depth=2"),
        ({"ccp_alpha": 0.01}, {"ccp_alpha": 0}, "looser than the fitted ccp_alpha=0.01"),
        ({"ccp_alpha": 0.01}, {"max_leaf_nodes": 4}, "counts leaves before ccp_alpha"),
        ({"max_leaf_nodes": 8}, {"max_depth": 2}, "may spend max_leaf_nodes on other splits"),
        ({}, {"max_depth": 0}, "'max_depth' parameter"),
    ],
)
def test_refusals_give_the_reason(fitted, limits, reason):
    with pytest.raises(ValueError, match=reason):
        DecisionTreeClassifier(**fitted).fit(*table(0)).pruned(**limits)


def test_the_limits_that_count_are_those_of_the_fit():
    model = DecisionTreeClassifier(max_depth=2).fit(*table(0)).set_params(max_depth=None)
    with pytest.raises(ValueError, match="looser"):
        model.pruned(max_depth=5)


@pytest.mark.parametrize("tree", [DecisionTreeClassifier, ID3Classifier])
def test_merging_keeps_the_labels_with_fewer_leaves(tree):
    model, (others, _) = tree(min_samples_leaf=3).fit(*table(1)), table(2)
    merged = model.pruned(merge_same_class=True)
    assert merged.get_n_leaves() < model.get_n_leaves()
    assert_array_equal(merged.predict(others), model.predict(others))
    assert merged.pruned(merge_same_class=True).get_n_leaves() == merged.get_n_leaves()
    with pytest.raises(ValueError, match="merge last"):
        merged.pruned(max_depth=2)


def test_a_regressor_has_no_classes_to_merge():
    with pytest.raises(ValueError, match="for classifiers"):
        DecisionTreeRegressor().fit(*table(0)).pruned(merge_same_class=True)
