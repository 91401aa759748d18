"""Every view and export of a smoothed, edited, refreshed or quantile tree agrees with `predict`."""

import pickle
import re
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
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
    export_sql,
    export_text,
    leaf_report,
    load,
    plot_tree,
    save,
    shap_values,
)

from serving_tables import assert_onnx_agrees
from view_tables import ESTIMATORS, mixed_frame, rare_events, satisfies, with_unseen_levels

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


@cache
def edited_repeatedly(estimator):
    """Levels grouped twice on one path, a round threshold, and then splits without rows."""
    model = estimator(max_depth=5, smoothing=2)
    y = outcomes(model, len(OLD))
    model = model.fit(OLD, y).with_split(OLD, y, feature="text", levels=[*"abcd"], missing="left")
    model = model.with_split(OLD, y, node=1, feature="text", levels=[*"af"], missing="left")
    model = model.with_split(OLD, y, node=model.tree_.children(0)[1], feature=0, threshold=0.5)
    model = model.refreshed(ROWS[:25], y[:25])
    assert (model.tree_.n_node_samples[~model.tree_.is_leaf] == 0).any()
    return model, ROWS[:25]


CASES = {f"{kind}-{edit}": partial(adjusted, kind, edit) for kind in MODELS for edit in EDITS}
CASES |= {f"{each.__name__}-repeatedly": partial(edited_repeatedly, each) for each in ESTIMATORS}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]()


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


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
    assert sum(leaf.n_rows for leaf in report) == len(ROWS)
    learned = {leaf.node: leaf.train_rate for leaf in report}
    assert_array_equal([learned[node] for node in nodes], expected)
    assert ("are smoothed" in repr(report)) == (model.smoothing > 0)
    assert ("without training rows" in repr(report)) == (model.tree_.n_node_samples.min() == 0)


def test_rules_without_their_gaps_select_the_complete_rows_of_their_leaves(case):
    model, _ = case
    rows = OLD.dropna()
    nodes = model.apply(rows)
    for rule in export_rules(model, decimals=20):
        passes = np.all([nodes >= 0, *(satisfies(rows, each) for each in rule.conditions)], axis=0)
        assert_array_equal(passes, nodes == rule.leaf, err_msg=str(rule))


def test_views_have_no_undefined_figure(case):
    model, _ = case
    texts = [
        export_text(model, show_weights=True),
        export_graphviz(model),
        export_graphviz(model, event=EVENT if is_classifier(model) else None, filled=True),
        str(model.to_dict()),
        model._repr_html_(),
        *(str(explain(model, OLD.iloc[[row]])) for row in range(9)),
    ]
    assert not [text for text in texts if "nan" in text]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_plot_of_nodes_without_rows_has_no_undefined_figure(estimator):
    model, _ = edited_repeatedly(estimator)
    ax = Figure().subplots()
    plot_tree(model, ax=ax, proportion=True)
    assert ax.texts
    assert not [each for each in ax.texts if "nan" in each.get_text()]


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

    surest = predicted if is_value else model.predict_proba(ROWS).max(axis=1)
    for at, row in enumerate(ROWS[:20].to_dict("records")):
        story = explain(model, row)
        assert (story.leaf, story.prediction) == (nodes[at], predicted[at])
        assert all(step.after == surest[at] for step in story.steps[-1:])


def test_sql(case, database):
    model, _ = case
    assert database.run(model, ROWS) == model.predict(ROWS).tolist()
    assert database.run(model, output="leaf") == model.apply(ROWS).tolist()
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
    totals = shap_values(model, ROWS).sum(axis=1)
    assert_allclose(
        totals, answers(model, ROWS) - answers(model, own_rows).mean(axis=0), atol=1e-12
    )


def test_files_and_pickles(case, tmp_path):
    model, _ = case
    copies = [pickle.loads(pickle.dumps(model))]
    for name in "model.json", "model.npz":
        save(model, tmp_path / name)
        copies.append(load(tmp_path / name))
    for copy in copies:
        assert_array_equal(answers(copy, ROWS), answers(model, ROWS))
        assert export_text(copy) == export_text(model)


def test_a_smoothed_box_gives_the_probability_and_the_true_counts():
    # Half of the step from the root's 10% is kept.
    model = rare_events([0, 20], smoothing=200)
    assert r"class = good (95%)\nsamples = 100\ngini = 0\ngood: 100" in export_graphviz(model)
    assert r"bad: 5%\ngood: 95%" in export_graphviz(model, proportion=True)
    assert "[20.00, 80.00] class: good (85%, 100 rows)" in export_text(model, show_weights=True)


def test_a_quantile_trees_impurity_does_not_pose_as_its_quantile():
    model = DecisionTreeRegressor(criterion="quantile", quantile=0.9).fit([[0]] * 11, range(11))
    assert r"value = 9\nsamples = 11\npinball_loss = 0.491" in export_graphviz(model)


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
    assert export_rules(model)[0].conditions == (f"x0 <= {threshold}",)
    assert f" {float(threshold)}e0 THEN" in export_sql(model, dialect="duckdb")
    twin = model.to_sklearn()
    assert twin.tree_.threshold[0] == pytest.approx(threshold, rel=1e-7)
    assert_array_equal(twin.predict(X), model.predict(X))


def test_scikit_learn_averages_over_nodes_without_rows():
    X = np.arange(8.0)[:, None]
    model = DecisionTreeClassifier().fit(X, np.arange(8) // 2).refreshed(X[:2], [0, 1])
    twin = model.to_sklearn()
    assert (twin.tree_.weighted_n_node_samples > 0).all()
    assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
