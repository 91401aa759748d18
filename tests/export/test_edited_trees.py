"""Every view and export follows an edited tree."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import fasttree
from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

from view_tables import ESTIMATORS, mixed_frame, satisfies, with_unseen_levels

KINDS = ["float64", "text", "category"]
X, NEW = mixed_frame(KINDS), with_unseen_levels(mixed_frame(KINDS, seed=1))


def outcomes(model):
    y = np.random.default_rng(0).integers(0, 2, len(X))
    return y if is_classifier(model) else y / 3


@cache
def edited(estimator):
    """Levels grouped twice on one path, a round threshold, and then nodes without rows."""
    model = estimator(max_depth=5, smoothing=2)
    y = outcomes(model)
    model = model.fit(X, y).with_split(X, y, feature="text", levels=[*"abcd"], missing="left")
    model = model.with_split(X, y, node=1, feature="text", levels=[*"af"], missing="left")
    model = model.with_split(X, y, node=model.tree_.children(0)[1], feature=0, threshold=0.5)
    model = model.refreshed(NEW[:25], y[:25])
    assert (model.tree_.n_node_samples[~model.tree_.is_leaf] == 0).any()
    return model


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_sql(database, estimator):
    model = edited(estimator)
    assert_array_equal(database.run(model, NEW, output="leaf"), model.apply(NEW))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_onnx(estimator):
    runtime, model = pytest.importorskip("onnxruntime"), edited(estimator)
    inputs = {name: NEW[name].to_numpy(object, na_value="") for name in KINDS[1:]}
    session = runtime.InferenceSession(fasttree.export_onnx(model).SerializeToString())
    found = session.run(None, inputs | {"float64": NEW["float64"].to_numpy()})[-1]
    assert_array_equal(found, answers(model, NEW))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_rules_select_the_rows_of_their_leaves(estimator):
    model = edited(estimator)
    rows = X.dropna()
    for rule in fasttree.export_rules(model, decimals=20):
        passes = np.all([satisfies(rows, each) for each in rule.conditions], axis=0)
        assert_array_equal(passes, model.apply(rows) == rule.leaf, err_msg=str(rule))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_views_have_no_undefined_figure(estimator):
    model = edited(estimator)
    ax = Figure().subplots()
    fasttree.plot_tree(model, ax=ax, proportion=True)
    texts = [
        fasttree.export_text(model, show_weights=True),
        fasttree.export_graphviz(model),
        str(model.to_dict()),
        model._repr_html_(),
        *(each.get_text() for each in ax.texts),
        *(str(fasttree.explain(model, X.iloc[[row]])) for row in range(9)),
    ]
    assert not [text for text in texts if "nan" in text]
    report = fasttree.leaf_report(model, NEW, outcomes(model))
    assert sum(leaf.n_rows for leaf in report) == len(NEW)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_shap_values_add_up(estimator):
    model = edited(estimator)
    rest = answers(model, NEW) - fasttree.shap_values(model, NEW).sum(axis=1)
    assert_allclose(rest - rest[0], 0, atol=1e-12)
    if is_classifier(model):
        assert rest[0].sum() == pytest.approx(1)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_files_and_pickles(estimator, tmp_path):
    model = edited(estimator)
    copies = [pickle.loads(pickle.dumps(model))]
    for name in "model.json", "model.npz":
        fasttree.save(model, tmp_path / name)
        copies.append(fasttree.load(tmp_path / name))
    for copy in copies:
        assert_array_equal(answers(copy, NEW), answers(model, NEW))
        assert fasttree.export_text(copy) == fasttree.export_text(model)


def test_a_dict_names_all_the_levels_of_a_multiway_branch():
    X, y = pd.DataFrame({"shop": [*"abc"]}), [0, 0, 1]
    model = ID3Classifier().fit(X, y).with_split(X, y, feature="shop", levels=["a", "b"])
    assert model.to_dict() == {"shop": {"in {a, b}": 0, "c": 1}}


@pytest.mark.parametrize("threshold", [0.1, 15, 16.123456])
def test_a_threshold_stays_as_it_was_given(threshold):
    X, y = np.c_[[0, 0.1, 15, 25, 40]], np.arange(5.0)
    model = DecisionTreeRegressor(max_depth=1).fit(X, y)
    model = model.with_split(X, y, feature=0, threshold=threshold).refreshed(X, y)
    assert model.tree_.threshold[0] == threshold
    assert fasttree.export_rules(model)[0].conditions == (f"x0 <= {threshold}",)
    assert f" {float(threshold)}e0 THEN" in fasttree.export_sql(model, dialect="duckdb")
    twin = model.to_sklearn()
    assert twin.tree_.threshold[0] == pytest.approx(threshold, rel=1e-7)
    assert_array_equal(twin.predict(X), model.predict(X))


def test_scikit_learn_averages_over_nodes_without_rows():
    X = np.arange(8.0)[:, None]
    model = DecisionTreeClassifier().fit(X, np.arange(8) // 2).refreshed(X[:2], [0, 1])
    twin = model.to_sklearn()
    assert (twin.tree_.weighted_n_node_samples > 0).all()
    assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
