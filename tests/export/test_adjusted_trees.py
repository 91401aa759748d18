"""Every view and export of a smoothed, edited, refreshed or quantile tree agrees with `predict`."""

import re
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    LookaheadTreeClassifier,
    explain,
    export_graphviz,
    export_rules,
    export_text,
    leaf_report,
    shap_values,
)

from serving_tables import assert_onnx_agrees
from view_tables import mixed_frame, rare_events, satisfies, with_unseen_levels

KINDS = ["float64", "few_integers", "boolean", "text", "category"]
OLD, NEW = (mixed_frame(KINDS, 200, seed) for seed in (0, 1))
ROWS = with_unseen_levels(mixed_frame(KINDS, 150, seed=2))
DRAWS = np.random.default_rng(0).integers(3, size=200)
EVENT = "maybe"

MODELS = {
    "classifier": lambda: DecisionTreeClassifier(smoothing=20, level_penalty=0, max_depth=6),
    "quantile": lambda: DecisionTreeRegressor(criterion="quantile", quantile=0.8, max_depth=5),
    "regressor": lambda: DecisionTreeRegressor(smoothing=5, max_leaf_nodes=25),
    "id3": lambda: ID3Classifier(smoothing=3, max_depth=3),
    "lookahead": lambda: LookaheadTreeClassifier(smoothing=10, max_depth=2),
}
EDITS = ["fitted", "threshold", "levels", "snipped", "refreshed"]


def outcomes(model, n_rows):
    return (np.array(["no", "yes", EVENT])[DRAWS] if is_classifier(model) else DRAWS**2)[:n_rows]


@cache
def adjusted(kind, edit):
    """A model, and the rows that its figures come from."""
    model = MODELS[kind]()
    y = outcomes(model, len(OLD))
    model.fit(OLD, y)
    if edit == "threshold":
        return model.with_split(NEW, y, node=0, feature="float64", threshold=0.012345), NEW
    if edit == "levels":
        return model.with_split(OLD, y, node=0, feature="text", levels=["a", "d"]), OLD
    if edit == "snipped":
        return model.pruned(nodes=[1]), OLD
    if edit == "refreshed":  # with too few rows to reach every node, some of which stop early
        return model.refreshed(ROWS[:8], y[:8]), ROWS[:8]
    return model, OLD


@pytest.fixture(params=[(kind, edit) for kind in MODELS for edit in EDITS], ids="-".join)
def case(request):
    return adjusted(*request.param)


def figures(model, X):
    """The event's probability, which is the first class's, or the value."""
    return model.predict_proba(X)[:, 0] if is_classifier(model) else model.predict(X)


def test_rules_and_report(case):
    model, _ = case
    event = EVENT if is_classifier(model) else None
    nodes, expected = model.apply(ROWS), figures(model, ROWS)
    for rule in export_rules(model, event=event, show_missing=True, decimals=12):
        passes = np.all([nodes >= 0, *(satisfies(ROWS, each) for each in rule.conditions)], axis=0)
        assert_array_equal(passes, nodes == rule.leaf)
        assert (model.predict(ROWS)[passes] == rule.prediction).all()
        assert (expected[passes] == (rule.probability if event else rule.prediction)).all()
    report = leaf_report(model, ROWS, outcomes(model, len(ROWS)), event=event)
    learned = {leaf.node: leaf.train_rate for leaf in report}
    assert_array_equal([learned[node] for node in nodes], expected)
    assert ("are smoothed" in repr(report)) == (model.smoothing > 0)
    assert ("without training rows" in repr(report)) == (model.tree_.n_node_samples.min() == 0)


def test_text_picture_and_explanation(case):
    model, _ = case
    is_value = not is_classifier(model)
    nodes, predicted = model.apply(ROWS), model.predict(ROWS)
    dot = export_graphviz(model, event=None if is_value else EVENT, filled=True)
    boxes = dict(re.findall(r"^(\d+) \[.*?(?:value|P\(maybe\)) = ([\d.]+)", dot, re.MULTILINE))
    drawn = [float(boxes[str(node)]) / (1 if is_value else 100) for node in nodes]
    assert_allclose(drawn, figures(model, ROWS), atol=5.1e-4)

    written = re.findall(r"(?:class|value): (\S+)", export_text(model, max_depth=None))
    rules = export_rules(model)
    assert written == [f"{rule.prediction:.2f}" if is_value else rule.prediction for rule in rules]
    assert "nan" not in dot + export_text(model, show_weights=True) + model._repr_html_()

    surest = predicted if is_value else model.predict_proba(ROWS).max(axis=1)
    for at, row in enumerate(ROWS[:20].to_dict("records")):
        story = explain(model, row)
        assert (story.leaf, story.prediction) == (nodes[at], predicted[at])
        assert all(step.after == surest[at] for step in story.steps[-1:])


def test_sql(case, database):
    model, _ = case
    assert database.run(model, ROWS) == model.predict(ROWS).tolist()
    if is_classifier(model):
        in_sql = database.run(model, output="probability", class_label=EVENT)
        assert_allclose(in_sql, figures(model, ROWS), rtol=1e-15)


def test_onnx(case):
    model, _ = case
    inputs = {name: ROWS[name].to_numpy(float, na_value=np.nan) for name in KINDS[:3]}
    inputs |= {name: ROWS[name].to_numpy(object, na_value="") for name in KINDS[3:]}
    assert_onnx_agrees(model, ROWS, inputs)


def test_shap_values_add_up_from_the_mean_of_the_models_own_rows(case):
    model, own_rows = case
    values = shap_values(model, ROWS)
    totals = (values[:, :, 0] if is_classifier(model) else values).sum(axis=1)
    assert_allclose(totals, figures(model, ROWS) - figures(model, own_rows).mean(), atol=1e-12)


def test_a_smoothed_box_gives_the_probability_and_the_true_counts():
    # Half of the step from the root's 10% is kept.
    model = rare_events([0, 20], smoothing=200)
    assert r"class = good (95%)\nsamples = 100\ngini = 0\ngood: 100" in export_graphviz(model)
    assert r"bad: 5%\ngood: 95%" in export_graphviz(model, proportion=True)
    assert "[20.00, 80.00] class: good (85%, 100 rows)" in export_text(model, show_weights=True)


def test_a_quantile_trees_impurity_does_not_pose_as_its_quantile():
    model = DecisionTreeRegressor(criterion="quantile", quantile=0.9).fit([[0]] * 11, range(11))
    assert r"value = 9\nsamples = 11\npinball_loss = 0.491" in export_graphviz(model)
