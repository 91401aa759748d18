"""export_text, export_rules, explain and to_dict."""

import inspect
import pickle
import re
import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.tree
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fasttree
from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    TreeSearchCV,
    explain,
    export_rules,
    export_text,
)

from view_tables import (
    ESTIMATORS,
    HOSTILE,
    chain,
    fit_to_noise,
    hostile_model,
    mixed_frame,
    satisfies,
    with_threshold,
    with_unseen_levels,
)


def first_line(values, y=(0, 1), **options):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": values}), list(y))
    return export_text(model, **options).splitlines()[0].removeprefix("|--- ")


def test_iris_text():
    iris = load_iris(as_frame=True)
    model = DecisionTreeClassifier(criterion="entropy", max_depth=2)
    model.fit(iris.data.iloc[:, 1:3], iris.target)
    assert export_text(model, class_names=iris.target_names, show_weights=True, decimals=1) == (
        "|--- petal length (cm) <= 2.5\n"
        "|   |--- weights: [50.0, 0.0, 0.0] class: setosa (100%, 50 rows)\n"
        "|--- petal length (cm) > 2.5\n"
        "|   |--- petal length (cm) <= 4.75\n"
        "|   |   |--- weights: [0.0, 44.0, 1.0] class: versicolor (97.8%, 45 rows)\n"
        "|   |--- petal length (cm) > 4.75\n"
        "|   |   |--- weights: [0.0, 6.0, 49.0] class: virginica (89.1%, 55 rows)\n"
    )
    assert export_text(model, max_depth=0, spacing=1, feature_names=["a", "b"]).endswith(
        "|- b > 2.45\n| |- truncated branch, class: 1 (50%, 100 rows)\n"
    )


@pytest.mark.parametrize("name", ["export_text", "export_graphviz", "plot_tree"])
def test_scikit_learns_arguments_are_accepted(name):
    theirs, ours = (
        inspect.signature(getattr(m, name)).parameters for m in (sklearn.tree, fasttree)
    )
    assert [(p.name, p.kind) for p in theirs.values()] == [(p.name, p.kind) for p in ours.values()][
        : len(theirs)
    ]


@given(st.sampled_from([32, 64]).flatmap(lambda w: st.tuples(st.just(w), pairs(w))))
def test_printed_threshold_parts_the_training_values(drawn):
    width, values = drawn
    values = np.array(sorted(values), f"f{width // 8}")
    printed = float(first_line(values).split()[-1])
    assert float(values[0]) <= printed < float(values[1])
    with np.errstate(over="ignore"):
        assert_array_equal(values <= values.dtype.type(printed), [True, False])


def pairs(width):
    floats = st.floats(allow_nan=False, width=width)
    return st.lists(floats, min_size=2, max_size=2, unique=True)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.101, 0.102], "x <= 0.1015"),
        ([4e-9, 6e-9], "x <= 5e-09"),
        (np.float32([0.096, 0.1]), "x <= 0.098"),
        ([1.7e9, 1.7e9 + 1], "x <= 1700000000.50"),
        ([1, np.nan], "x is not missing"),
        ([False, True], "x = False"),
        (pd.Categorical(["low", "high"], ["low", "high"], ordered=True), "x <= low"),
        ([date(2020, 1, 1), date(2020, 1, 2)], "x <= 2020-01-01"),
        (pd.to_datetime(["2020-01-01", "2020-01-02"]), "x <= 2020-01-01"),
        (pd.to_datetime(["2020-01-01 23:00", "2020-01-02 09:00"]), "x <= 2020-01-02 00:00:00"),
        (pd.to_datetime(["2020-01-01 10:10", "2020-01-01 10:21"]), "x <= 2020-01-01 10:15:00"),
        (
            pd.to_datetime(["2020-01-01 10:00", "2020-01-01 11:00"]).tz_localize("Asia/Tokyo"),
            "x <= 2020-01-01 10:00:00+09:00",
        ),
        ([timedelta(hours=-3), timedelta(hours=-1)], "x <= -2:00:00"),
    ],
)
def test_thresholds_read_in_the_columns_own_terms(values, expected):
    assert first_line(values) == expected


def test_missing_route_is_named_where_training_had_gaps_or_on_request():
    assert first_line([1, np.nan, 2], y=(0, 0, 1)) == "x <= 1.50 or missing"
    assert first_line([0, 1, 2], y=(0, 0, 1)) == "x <= 1.50"
    assert first_line([0, 1, 2], y=(0, 0, 1), show_missing=True) == "x <= 1.50 or missing"


def test_long_level_lists_are_folded_and_confusing_levels_quoted():
    levels = [f"level {index}" for index in range(60)] + ["missing", "a, b"]
    X = pd.DataFrame({"x": levels * 2})
    text = export_text(DecisionTreeClassifier().fit(X, np.arange(len(X)) % 2))
    assert max(map(len, text.splitlines())) < 115
    assert all(level in text for level in [*levels, '"missing"', '"a, b"'])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_rules_as_printed_select_the_rows_of_their_leaves(estimator):
    numbers = ["float64", "float32", "neighbours", "extremes"]
    levels = ["text", "category", "boolean"]
    for X, new in (
        (mixed_frame(numbers + levels), None),
        (mixed_frame(levels), with_unseen_levels(mixed_frame(levels, seed=1))),
    ):
        model = fit_to_noise(estimator, X, min_samples_leaf=3)
        rows = X if new is None else new
        rules, leaves, predictions = (
            export_rules(model, show_missing=True),
            *(method(rows) for method in (model.apply, model.predict)),
        )
        assert len(rules) == model.get_n_leaves()
        assert sum(rule.n_rows for rule in rules) == len(X)
        for rule in rules:
            selected = np.all([satisfies(rows, each) for each in rule.conditions], axis=0)
            assert_array_equal(selected, leaves == rule.leaf, err_msg=str(rule))
            assert (predictions[selected] == rule.prediction).all()
            assert len(rule.conditions) <= X.shape[1]


def test_rules_print_and_become_frames():
    model = DecisionTreeClassifier().fit([[1], [2], [3]], ["a", "b", "a"])
    rules = export_rules(model, feature_names=["size"])
    assert str(rules).splitlines()[1] == "leaf 3: b (100%, n = 1) if 1.5 < size <= 2.5"
    row = {"leaf": 3, "conditions": "1.5 < size <= 2.5", "n_rows": 1, "prediction": "b"}
    assert rules.to_frame().iloc[1].to_dict() == row | {"probability": 1}
    assert rules.to_frame("polars").row(1, named=True) == row | {"probability": 1}
    assert pd.DataFrame(rules)["leaf"].tolist() == [1, 3, 4]
    several = export_rules(DecisionTreeRegressor().fit([[0], [0]], [[1, 2], [2, 5]]))
    assert str(several) == "leaf 0: 1.5, 3.5 (n = 2) always"
    assert several.to_frame().columns[-2:].tolist() == ["prediction_0", "prediction_1"]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_explanations_follow_predict(estimator, n_outputs):
    model = fit_to_noise(estimator, mixed_frame(), n_outputs, min_samples_leaf=3)
    new = with_unseen_levels(mixed_frame(n=15, seed=1, gaps=0.3))
    for index, prediction in enumerate(model.predict(new)):
        row = new.iloc[[index]]
        found = explain(model, row)
        assert [0] + [step.node for step in found.steps] == [*model.decision_path(row).indices]
        assert found.leaf == model.apply(row)[0]
        assert_array_equal(found.prediction, prediction)
        assert found == explain(model, new.iloc[index])
        for step in found.steps:
            assert (step.value is None) == pd.isna(row[step.feature].iloc[0])
            assert step.value is not None or step.condition.endswith("missing")


def test_explanation_text():
    X = pd.DataFrame({"job": ["a", "a", "a", "b", "b"], "pay": [1, np.nan, 9, 1, np.nan]})
    model = DecisionTreeClassifier().fit(X, ["bad", "bad", "good", "good", "good"])
    row = {"job": "pilot", "pay": None}
    assert str(explain(model, row)).splitlines() == [
        "P(bad)         rows  step",
        "   40%            5  all rows",
        " 66.7%  +26.7     3  job is pilot (unseen), so job = a or unseen",
        "  100%  +33.3     2  pay is missing, so pay <= 5 or missing",
        "prediction: bad (node 2, 2 rows)",
    ]
    for same in (["pilot", None], pl.DataFrame([row | {"extra": 1}]), pd.Series(row)):
        assert explain(model, same) == explain(model, row)
    assert explain(model, row).steps[0][1:] == ("job", "pilot", "job = a or unseen", 3, 0.4, 2 / 3)
    with pytest.raises(ValueError, match="one row"):
        explain(model, X)


def test_explanation_never_rounds_a_threshold_past_the_row():
    model = DecisionTreeRegressor().fit([[0], [0.6666]], [0, 1])
    assert explain(model, [0.3332]).steps[0].condition == "x0 <= 0.3333"


def test_explanation_says_where_an_id3_row_stops():
    model = ID3Classifier().fit([["a"], ["b"], ["b"]], [0, 1, 1])
    assert "x0 is c (unseen): no branch takes it" in str(explain(model, ["c"]))


def test_to_dict_takes_feature_names():
    model = ID3Classifier().fit([["a"], ["b"]], [0, 1])
    assert model.to_dict(feature_names=["letter"]) == {"letter": {"a": 0, "b": 1}}
    with pytest.raises(ValueError, match="feature_names must contain 1 elements"):
        model.to_dict(feature_names=["one", "two"])


def test_to_dict():
    X = pd.DataFrame([[1, 1], [1, 1], [1, 0], [0, 1], [0, 1]], columns=["no surfacing", "flippers"])
    fish = ID3Classifier().fit(X, ["yes", "yes", "no", "no", "no"]).to_dict()
    assert repr(fish) == "{'no surfacing': {0: 'no', 1: {'flippers': {0: 'no', 1: 'yes'}}}}"
    assert ID3Classifier().fit([["a"], [None]], [0, 1]).to_dict() == {"x0": {"a": 0, None: 1}}
    cut = ID3Classifier().fit([[0.5], [1.5]], [0, 1]).to_dict()
    assert cut == {"x0": {"<= 1": 0, "> 1": 1}}
    assert ID3Classifier().fit([["a"]], ["only"]).to_dict() == "only"


def test_hostile_text_stays_on_its_line():
    model, X = hostile_model()
    for text in (export_text(model, max_depth=None), str(export_rules(model))):
        assert all(name.replace("\n", "\\n") in text for name in HOSTILE)
    assert all(line.startswith("|") for line in export_text(model).splitlines())
    found = explain(model, X.iloc[6])
    assert len(str(found).splitlines()) == len(found.steps) + 3


def test_nothing_recurses_on_depth():
    model, X = chain(1500)
    assert export_text(model, max_depth=None).count("class") == len(X)
    assert max(len(rule.conditions) for rule in export_rules(model)) == 1
    assert len(explain(model, X[model.decision_path(X).sum(axis=1).argmax()]).steps) == 1500
    assert fasttree.export_graphviz(model).count(" -> ") == 3000
    assert model.to_dict().keys() == {"x0"}


def test_pipelines_and_searches_are_unwrapped():
    X = pd.DataFrame({"job": ["a", "b"] * 10, "pay": 1.0})
    y = [0, 1] * 10
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, TreeSearchCV(DecisionTreeClassifier()))
    search = GridSearchCV(pipeline, {"treesearchcv__select": ["best"]}, cv=2).fit(X, y)
    assert export_text(search).startswith("|--- onehotencoder__job_a <= 0.50")
    for row in (X.iloc[1], X.iloc[[1]], {"job": "b", "pay": None}):
        assert explain(search, row).prediction == 1


def test_bad_arguments():
    with pytest.raises(NotFittedError):
        export_text(DecisionTreeClassifier())
    with pytest.raises(NotFittedError):
        export_text(TreeSearchCV(DecisionTreeClassifier()))
    with pytest.raises(TypeError, match="one of fasttree's trees"):
        export_text("tree")
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    for options, message in [
        ({"feature_names": ["a", "b"]}, "feature_names must contain 1 elements, got 2"),
        ({"feature_names": "a"}, "list of 1 names"),
        ({"class_names": {0: "a", 1: "b"}}, "list of 2 names"),
        ({"class_names": ["a"]}, "class_names must contain 2"),
        ({"max_depth": -1}, "max_depth"),
        ({"spacing": 0}, "spacing"),
        ({"decimals": 1.5}, "decimals"),
    ]:
        with pytest.raises(ValueError, match=message):
            export_text(model, **options)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["heavy", "light"], ["light", "heavy"]),
        (["heavy", "light"], ["Light", "Heavy"]),
        (["A", "a"], ["a", "A"]),
        (["a", "b", "c"], ["b", "a", "other"]),
        ([0, 1, 2], ["1", "2", "0"]),
        ([0.0, 1.0], [1, 0]),
        ([False, True], np.array([True, False])),
    ],
)
@pytest.mark.parametrize("view", [export_text, fasttree.export_graphviz, fasttree.plot_tree])
def test_class_names_in_another_order_are_refused(view, labels, names):
    model = DecisionTreeClassifier().fit(np.arange(len(labels))[:, None], labels)
    with pytest.raises(ValueError, match="class_names is a reordering"):
        view(model, class_names=names)


@pytest.mark.parametrize("view", [export_text, export_rules, fasttree.export_sql])
def test_feature_names_in_another_order_are_refused(view):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"age": [1, 2], "pay": [0, 0]}), [0, 1])
    with pytest.raises(ValueError, match=r"feature_names .* show 'age' as 'pay'"):
        view(model, feature_names=["pay", "age"])
    assert "AGE" in str(view(model, feature_names=["AGE", "wage"]))


def test_names_that_only_overlap_the_fitted_ones_are_taken():
    model = DecisionTreeClassifier().fit([[0, 0], [1, 0], [2, 0]], [0, 1, 2])
    text = export_text(model, class_names=["1", "2", "3"], feature_names=["feature_1", "feature_0"])
    assert re.findall(r"class: (\d)", text) == ["1", "2", "3"]
    assert text.startswith("|--- feature_1")


def views_of_shares(model):
    rules = pickle.loads(pickle.dumps(export_rules(model)))
    outline = model._repr_html_().partition("</code>")[2]
    dot = fasttree.export_graphviz(model)
    return [export_text(model), str(rules), str(rules[0]), str(explain(model, [0])), outline, dot]


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, ID3Classifier])
def test_shares_of_weight_say_so(estimator):
    X, y = [[0.5]] * 5 + [[1.5]] * 3, [0, 0, 0, 0, 1, 0, 1, 1]
    weighted = estimator().fit(X, y, sample_weight=[1, 1, 1, 1, 6, 1, 1, 1])
    assert str(export_rules(weighted)[0]) == "leaf 1: 1 (60% weighted, n = 5) if x0 <= 1"
    for model in (weighted, estimator(class_weight="balanced").fit(X, y)):
        assert all("weighted" in text for text in views_of_shares(model))
    assert not any("weighted" in text for text in views_of_shares(estimator().fit(X, y)))


def test_a_balanced_lone_leaf_says_that_it_is_weighted():
    model = DecisionTreeClassifier(class_weight="balanced").fit([[0]] * 5, [0, 0, 0, 0, 1])
    assert str(export_rules(model)) == "leaf 0: 0 (50% weighted, n = 5) always"


@pytest.mark.parametrize("threshold", [200.25, 90.0, 3.14159, -1e-7])
def test_an_edited_threshold_prints_as_it_is(threshold):
    model = DecisionTreeClassifier().fit([[80], [89], [90], [300]], [0, 0, 1, 1])
    with_threshold(model, threshold)
    for text in (export_text(model), export_rules(model), explain(model, [-5]), model.to_dict()):
        assert float(re.search(r"<= ([-+.e\d]+)", str(text))[1]) == threshold


def test_an_edited_time_prints_as_it_is():
    X = pd.DataFrame({"x": pd.to_datetime(["2020-01-01", "2020-01-02"])})
    moment = pd.Timestamp("2020-03-04 05:06:07")
    model = with_threshold(DecisionTreeClassifier().fit(X, [0, 1]), moment.timestamp() * 1e6)
    assert export_rules(model)[0].conditions == (f"x <= {moment}",)


@given(st.integers(-2, 24))
def test_rules_follow_a_threshold_edited_past_those_below_it(threshold):
    X = pd.DataFrame({"x": np.arange(20.0)})
    model = with_threshold(DecisionTreeRegressor().fit(X, X["x"]), threshold)
    for rule in export_rules(model):
        assert_array_equal(satisfies(X, *rule.conditions), model.apply(X) == rule.leaf)


def test_import_leaves_the_extras_alone():
    code = "import sys, fasttree; print({'matplotlib', 'sqlglot'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
