"""Every view and export stops a row where a forest's member does."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fasttree
from fasttree import ExtraTreesClassifier, RandomForestRegressor

from view_tables import forest_that_stops, satisfies


@pytest.fixture(scope="module", params=[RandomForestRegressor, ExtraTreesClassifier])
def stopping(request):
    forest, _, new = forest_that_stops(request.param)
    return forest, new


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def test_sql(stopping, database):
    forest, new = stopping
    assert database.run(forest[0], new, output="leaf") == forest[0].apply(new).tolist()


def test_onnx(stopping):
    forest, new = stopping
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(fasttree.export_onnx(forest).SerializeToString())
    inputs = {name: new[name].to_numpy(object, na_value="") for name in ("shop", "city", "line")}
    found = session.run(None, inputs | {"size": new["size"].to_numpy()})[-1]
    assert_array_equal(found, answers(forest, new))


def test_shap_values(stopping):
    forest, new = stopping
    values, base = fasttree.shap_values(forest, new, return_base=True)
    assert_allclose(base + values.sum(axis=1), answers(forest, new), atol=1e-12)


def test_rules_explanations_and_reports(stopping):
    forest, new = stopping
    member, stops = forest[0], forest[0].apply(new)
    for rule in fasttree.export_rules(member, show_missing=True):
        passes = np.all([satisfies(new, each) for each in rule.conditions], axis=0)
        assert_array_equal(passes, stops == rule.leaf)
    assert [fasttree.explain(member, row).leaf for row in new.to_dict("records")] == stops.tolist()
    report = fasttree.leaf_report(member, new, member.predict(new))
    assert {leaf.node: leaf.n_rows for leaf in report if leaf.n_rows} == dict(
        zip(*np.unique(stops, return_counts=True), strict=True)
    )


def test_scikit_learns_twin(stopping):
    forest, new = stopping
    stored = pickle.dumps(forest.to_sklearn())
    assert b"fasttree" not in stored
    twin = pickle.loads(stored)
    assert_array_equal(twin.apply(new), forest.apply(new))
    assert_allclose(answers(twin, new), answers(forest, new), atol=1e-12)
    assert_allclose(twin.feature_importances_, forest.feature_importances_, atol=1e-9)
    alone = forest[0].to_sklearn()
    assert_array_equal(alone.apply(new), forest[0].apply(new))
    assert "shop" in fasttree.export_text(alone)
