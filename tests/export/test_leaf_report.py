"""The figures of `leaf_report` against pandas and SciPy, and how it prints."""

import pickle
from xml.etree import ElementTree

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    LookaheadTreeClassifier,
    RandomForestClassifier,
    TreeSearchCV,
    export_rules,
    leaf_report,
)

from view_tables import HOSTILE, fit_to_noise, hostile_model, mixed_frame, with_unseen_levels

KINDS = ["float64", "text", "category", "date"]
FIGURES = ["rate", "low", "high", "lift"]


def separating(estimator, n_leaves):
    """A tree with a leaf for each of the rows [0], [1] and so on, in that order."""
    return estimator().fit(np.arange(n_leaves)[:, None], np.arange(n_leaves) % 2)


@pytest.mark.filterwarnings("ignore:.*none of its fitted levels")  # in the rows of one node
@pytest.mark.parametrize(
    "estimator", [DecisionTreeClassifier, ID3Classifier, LookaheadTreeClassifier]
)
def test_rates_on_new_rows_match_counting(estimator):
    model = fit_to_noise(estimator, mixed_frame(KINDS), max_depth=3)
    X = with_unseen_levels(mixed_frame(KINDS, seed=1))
    y = np.random.default_rng(2).choice(model.classes_, len(X))
    report, nodes = leaf_report(model, X, y, event="no"), model.apply(X)
    assert sum(leaf.n_rows for leaf in report) == len(X)
    rules = {rule.leaf: rule for rule in export_rules(model)}
    assert {leaf.node for leaf in report} == {*rules, *nodes}
    for leaf in report:
        if rule := rules.get(leaf.node):
            assert (leaf.rule, leaf.train_rows) == (" and ".join(rule.conditions), rule.n_rows)
        if (inside := nodes == leaf.node).any():
            test = scipy.stats.binomtest((y[inside] == "no").sum(), inside.sum())
            assert (leaf.n_rows, leaf.share) == (inside.sum(), inside.mean())
            assert (leaf.low, leaf.high) == pytest.approx(test.proportion_ci(), abs=1e-9)
            assert leaf.rate == test.statistic
            assert leaf.lift == pytest.approx(test.statistic / (y == "no").mean())
            assert leaf.train_rate == model.predict_proba(X[inside])[0, 1]


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_means_have_students_interval(scale):
    model = fit_to_noise(DecisionTreeRegressor, mixed_frame(KINDS), min_samples_leaf=40)
    X = mixed_frame(KINDS, seed=1)
    y = np.random.default_rng(2).normal(5, 1, len(X))
    for leaf in leaf_report(model, X, y * scale):
        inside = model.apply(X) == leaf.node
        interval = scipy.stats.ttest_1samp(y[inside], 0).confidence_interval()
        expected = np.array([y[inside].mean(), *interval]) * scale
        assert_allclose([leaf.rate, leaf.low, leaf.high], expected)
        assert leaf.lift == pytest.approx(y[inside].mean() / y.mean())
        assert leaf.train_rate == model.predict(X[inside])[0]


@pytest.mark.parametrize(
    ("estimator", "bounds"),
    [(DecisionTreeClassifier, (0.025, 1)), (DecisionTreeRegressor, (-np.inf, np.inf))],
)
def test_leaves_with_no_rows_or_one_claim_nothing(estimator, bounds):
    report = leaf_report(separating(estimator, 2), [[0], [1]], [1, 1], sample_weight=[0, 3])
    empty, lone = report
    assert (empty.n_rows, empty.share, lone.n_rows, lone.share) == (0, 0, 1, 1)
    assert np.isnan([getattr(empty, name) for name in FIGURES]).all()
    assert (lone.low, lone.high) == pytest.approx(bounds)
    assert "nan" not in repr(report)


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize("scale", [1e-300, 7, 1e307])
def test_only_the_ratios_of_weights_count(estimator, scale):
    random, model = np.random.default_rng(0), separating(estimator, 3)
    X, y, weights = random.integers(0, 3, (90, 1)), random.integers(0, 2, 90), random.random(90)

    def figures(sample_weight):
        return leaf_report(model, X, y, sample_weight=sample_weight).to_frame()[FIGURES]

    assert_allclose(figures(scale), figures(None))
    assert_allclose(figures(weights * scale), figures(weights))
    expected = [np.average(y, weights=weights * (X[:, 0] == each)) for each in range(3)]
    assert_allclose(figures(weights)["rate"], expected)
    assert_allclose(figures(weights)["lift"], expected / np.average(y, weights=weights))


@pytest.mark.parametrize("weighting", ["random", "heavy events", "light events"])
@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_weighted_intervals_cover_the_truth(estimator, weighting):
    random, n_leaves, size = np.random.default_rng(0), 400, 300
    chance = 0.03 if estimator is DecisionTreeClassifier else 0.3
    X = np.arange(n_leaves).repeat(size)[:, None]
    y = (random.random(len(X)) < chance).astype(int)
    factor = {"random": 1, "heavy events": 5, "light events": 0.2}[weighting]
    weights = random.lognormal(0, 0.7, len(X)) * np.where(y, factor, 1)
    truth = chance * factor / (chance * factor + 1 - chance)
    report = leaf_report(separating(estimator, n_leaves), X, y, sample_weight=weights)
    assert np.mean([leaf.low <= truth <= leaf.high for leaf in report]) > 0.92
    assert np.mean([leaf.high - leaf.low for leaf in report]) < 0.3


def test_rows_that_no_branch_takes_get_a_record():
    X = pd.DataFrame({"sky": ["rain", "sun"]})
    model = ID3Classifier().fit(X, [0, 1])
    assert [leaf.node for leaf in leaf_report(model, X, [0, 1])] == [1, 2]
    stop = leaf_report(model, pd.DataFrame({"sky": ["fog", None, "sun"]}), [1, 1, 0])[0]
    assert (stop.node, stop.rule) == (0, "no branch takes sky")
    assert (stop.n_rows, stop.rate, stop.train_rate) == (2, 1, 0.5)


def test_default_events():
    model = separating(DecisionTreeClassifier, 2)
    assert [leaf.rate for leaf in leaf_report(model, [[0], [1]], [0, 1])] == [0, 1]
    assert [leaf.rate for leaf in leaf_report(model, [[0], [1]], [0, 1], event=0)] == [1, 0]
    X, y = load_iris(return_X_y=True)
    model = DecisionTreeClassifier(max_depth=2).fit(X, y)
    frame = leaf_report(model, X, y).to_frame()
    assert frame["event"].tolist() == [0, 1, 2]
    assert frame["rate"] @ frame["share"] == pytest.approx(model.score(X, y))
    assert_allclose(frame["lift"], frame["rate"] * 3)


def test_pipelines_searches_and_outputs():
    X, y = load_iris(return_X_y=True, as_frame=True)
    search = TreeSearchCV(DecisionTreeClassifier(), {"max_depth": [2]})
    frame = leaf_report(make_pipeline(StandardScaler(), search).fit(X, y), X, y).to_frame()
    assert_allclose(frame["rate"], frame["train_rate"])
    assert frame["rule"].str.startswith("petal").all()
    Y = np.c_[y, X.iloc[:, 0]]
    model = DecisionTreeRegressor(max_depth=2).fit(X, Y)
    frame = leaf_report(model, X, Y, target=1).to_frame()
    assert_allclose(frame["rate"], X.iloc[:, 0].groupby(model.apply(X)).mean()[frame["node"]])
    with pytest.raises(ValueError, match="choose one with target="):
        leaf_report(model, X, Y)
    with pytest.raises(ValueError, match="y has 1 outputs, but the model has 2"):
        leaf_report(model, X, y, target=0)


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (DecisionTreeClassifier, {"event": "1"}, r"event must be one of \[0, 1\]"),
        (DecisionTreeClassifier, {"event": np.array([0, 1])}, "event must be one of"),
        (DecisionTreeClassifier, {"y": ["0", "1"]}, "none of the model's classes"),
        (DecisionTreeClassifier, {"y": [0]}, "does not match"),
        (DecisionTreeRegressor, {"event": 1}, "event is for classifiers"),
        (DecisionTreeRegressor, {"y": [0, np.nan]}, "y contains NaN"),
        (DecisionTreeRegressor, {"sample_weight": [1, -1]}, "Negative"),
    ],
)
def test_bad_input_is_refused(estimator, arguments, message):
    with pytest.raises(ValueError, match=message):
        leaf_report(separating(estimator, 2), **{"X": [[0], [1]], "y": [0, 1], **arguments})


def test_a_dask_table_gives_the_same_report():
    X = mixed_frame(["float64", "few_integers"]).astype(float)
    model, weights = fit_to_noise(DecisionTreeClassifier, X, max_depth=2), pd.Series(X.index % 3)
    y = pd.Series(model.predict(X)[::-1])
    lazy_X, lazy_y, lazy_weights = (dd.from_pandas(each, npartitions=3) for each in (X, y, weights))
    lazy = leaf_report(model, lazy_X, lazy_y, sample_weight=lazy_weights)
    assert repr(lazy) == repr(leaf_report(model, X, y, sample_weight=weights))


def test_a_forest_is_refused():
    with pytest.raises(TypeError, match="Expected one tree"):
        leaf_report(RandomForestClassifier(2).fit([[0], [1]], [0, 1]), [[0]], [0])


def test_notes_say_what_cannot_be_compared():
    X, y = [[0], [0], [1]], [0, 1, 1]
    model = DecisionTreeClassifier(class_weight="balanced").fit(X, y)
    report = leaf_report(model, X, [2, 1, 1])
    assert report[0].rate == 0.5
    assert "weights of the fit" in repr(report)
    assert "never saw are not the event: 1 row" in repr(report)
    model = DecisionTreeRegressor(criterion="absolute_error").fit(X, y)
    assert "is a median" in repr(leaf_report(model, X, y))
    model = DecisionTreeRegressor(criterion="quantile", quantile=0.9).fit([[0]] * 11, range(11))
    report = repr(leaf_report(model, [[0]] * 4, [1, 2, 9, 20]))
    assert "is a quantile, not a mean. It is not exceeded by 75% of these rows." in report


def test_a_long_report_prints_its_largest_leaves_and_keeps_all():
    X = np.r_[np.arange(200), 199, 199][:, None]
    report = leaf_report(separating(DecisionTreeRegressor, 200), X, X[:, 0])
    assert "60 largest of 200 leaves" in repr(report)
    assert "x0 > 198.5" in repr(report)
    assert report._repr_html_().count("<tr>") == 61
    assert len(repr(report[:3]).splitlines()) == 5
    for library in ("pandas", "polars", "pyarrow"):
        assert_array_equal(report.to_frame(library)["rate"], np.arange(200))
    assert repr(pickle.loads(pickle.dumps(report))) == repr(report)


def test_notebook_shows_hostile_text_as_text():
    model, X = hostile_model()
    markup = leaf_report(model, X, HOSTILE * 2)._repr_html_()
    view = ElementTree.fromstring(markup)
    tags = {"div", "p", "table", "thead", "tbody", "tr", "th", "td", "span"}
    assert {each.tag for each in view.iter()} == tags
    assert all(name.replace("\n", "\\n") in "".join(view.itertext()) for name in HOSTILE)
    assert markup.count("$") == markup.count("<span>$</span>")
