"""Whatever `fit` takes as labels is scored and stratified as the plain numbers would be."""

from datetime import date
from decimal import Decimal

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.metrics import accuracy_score, cohen_kappa_score, make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, KFold, StratifiedShuffleSplit

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, TreeSearchCV

X, Y = load_iris(return_X_y=True)
WEIGHTS = np.random.default_rng(0).random(len(Y))
DEPTHS = {"max_depth": [1, 2]}

# Conversions of the labels to other types, each of which keeps the classes in order.
RETYPE = {
    "object integers": lambda y: y.astype(object),
    "bytes": lambda y: y.astype(bytes),
    "intervals": lambda y: pd.cut(y, [-1, 0, 1, 2]),
    "interval series": lambda y: pd.Series(pd.cut(y, [-1, 0, 1, 2])),
    "decimals": lambda y: [Decimal(int(label)) / 10 for label in y],
    "dates": lambda y: [date(2024, 1, 1 + label) for label in y],
    "polars dates": lambda y: pl.Series([date(2024, 1, 1 + label) for label in y]),
    "zoned times": lambda y: pd.Series(pd.to_datetime(y, unit="D", utc=True)),
    "durations": lambda y: y.astype("m8[s]"),
    "mixed": lambda y: [[7, "a", "b"][label] for label in y],
    "nullable integers": lambda y: pd.Series(y, dtype="Int64"),
    "arrow bytes": lambda y: pa.array(y.astype(bytes)),
    "arrow batch": lambda y: pa.record_batch({"y": y}),
}
every_type = pytest.mark.parametrize("retype", RETYPE.values(), ids=RETYPE)


def mean_scores(search):
    return [column for name, column in search.cv_results_.items() if name.startswith("mean_test")]


@every_type
@pytest.mark.parametrize("tree", [DecisionTreeClassifier, ID3Classifier])
def test_score(tree, retype):
    seen = slice(100)  # the third class is then unknown
    predicted = tree(max_depth=1).fit(X[seen, :2], Y[seen]).predict(X[:, :2])
    model = tree(max_depth=1).fit(X[seen, :2], retype(Y[seen]))
    expected = accuracy_score(Y, predicted, sample_weight=WEIGHTS)
    assert model.score(X[:, :2], retype(Y), WEIGHTS) == pytest.approx(expected)
    assert model.score(X[100:, :2], retype(Y[100:])) == 0


def test_score_needs_every_output_right_and_labels_of_the_fitted_type():
    model = DecisionTreeClassifier().fit([[0], [1], [2]], [[0, "a"], [1, "b"], [2, "c"]])
    assert model.score([[0], [1]], [[0, "a"], [1, "c"]]) == 0.5
    with pytest.raises(ValueError, match="another type"):
        model.fit(X, Y).score(X, Y.astype(str))


@every_type
@pytest.mark.parametrize("cv", [None, 3, StratifiedShuffleSplit(2, random_state=0)])
def test_folds_are_stratified(retype, cv):
    search = TreeSearchCV(DecisionTreeClassifier(), DEPTHS, cv=cv)
    assert_allclose(mean_scores(search.fit(X, retype(Y))), mean_scores(search.fit(X, Y)))
    assert search.best_score_ > 0.85


@every_type
@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (slice(None), ["jaccard_macro", "roc_auc_ovr", "neg_log_loss"]),
        (slice(100), ["roc_auc", "balanced_accuracy"]),
    ],
    ids=["three classes", "two"],
)
def test_scorers(retype, rows, names):
    scoring = {name: name for name in names} | {"kappa": make_scorer(cohen_kappa_score)}
    features, y, weights = X[rows, :2], Y[rows], WEIGHTS[rows]
    ours, theirs = (
        search(DecisionTreeClassifier(), DEPTHS, scoring=scoring, refit=names[0], cv=3).fit(
            features, labels, sample_weight=weights
        )
        for search, labels in [(TreeSearchCV, retype(y)), (GridSearchCV, y)]
    )
    assert_allclose(mean_scores(ours), mean_scores(theirs))
    assert ours.score(features, retype(y)) == pytest.approx(theirs.score(features, y))


@pytest.mark.parametrize(
    ("labels", "plain"), [([Decimal(1), Decimal(2)], [1, 2]), ([b"no", b"yes"], [0, 1])]
)
def test_the_positive_class_is_1_or_else_the_second(labels, plain):
    search = TreeSearchCV(DecisionTreeClassifier(), DEPTHS, scoring="f1")
    scores = (mean_scores(search.fit(X[:, :2], np.take(each, Y % 2))) for each in (labels, plain))
    assert_allclose(*scores)


def test_a_metric_that_reads_the_labels_gets_them():
    def days_off(truth, predicted):
        return np.mean([abs(true - said).days for true, said in zip(truth, predicted, strict=True)])

    y = [date(2024, 1, 1 + 10 * label) for label in Y]
    search = TreeSearchCV(
        DecisionTreeClassifier(), {"max_depth": [1]}, scoring=make_scorer(days_off)
    )
    assert search.fit(X, y).best_score_ == pytest.approx(10 / 3, abs=0.2)


@pytest.mark.parametrize(
    "container", [pa.table, pa.record_batch, lambda frame: nw.from_native(pa.table(frame))]
)
@pytest.mark.parametrize(
    ("tree", "metric"),
    [
        (DecisionTreeClassifier(), "jaccard_macro"),
        (ID3Classifier(), "jaccard_macro"),
        (DecisionTreeRegressor(splitter="random", random_state=0), "neg_median_absolute_error"),
    ],
)
def test_arrow_tables_and_batches(container, tree, metric):
    features = pd.DataFrame({"length": X[:, 0], "width": np.where(X[:, 3] > 1, "wide", "slim")})
    y = pd.DataFrame({"species": Y})
    scoring = {"usual": None, "other": metric}
    search = TreeSearchCV(
        tree, DEPTHS, scoring=scoring, refit="other", cv=KFold(3, shuffle=True, random_state=0)
    )
    expected = mean_scores(search.fit(features, Y)), search.score(features, Y)
    assert_allclose(mean_scores(search.fit(container(features), container(y))), expected[0])
    assert search.score(container(features), container(y)) == expected[1]


@pytest.mark.parametrize("tree", [DecisionTreeClassifier, ID3Classifier])
@pytest.mark.parametrize("layout", ["views", "narrow indices", "null entries"])
def test_arrow_columns_from_which_arrow_cannot_take_rows(tree, layout):
    parts = [[f"{part}{level}" for level in range(70)] * 8 + [None] * 8 for part in "ab"]
    if layout == "views":
        chunks = [pa.array(part, pa.string_view()) for part in parts]
    elif layout == "narrow indices":
        chunks = [pa.array(part, pa.dictionary(pa.int8(), pa.string())) for part in parts]
    else:
        chunks = [pa.array(part).dictionary_encode(null_encoding="encode") for part in parts]
    arrow, plain = (
        pa.table({"a": pa.chunked_array(chunks)}),
        pd.DataFrame({"a": parts[0] + parts[1]}),
    )
    search, y = TreeSearchCV(tree(), DEPTHS, scoring="jaccard"), np.arange(len(plain)) % 2
    assert_allclose(mean_scores(search.fit(arrow, y)), mean_scores(search.fit(plain, y)))


@pytest.mark.parametrize("kind", ["decimals", "arrow batch"])
def test_a_regressors_score(kind):
    retype = RETYPE[kind]
    predicted = DecisionTreeRegressor(max_depth=1).fit(X, Y).predict(X)
    score = DecisionTreeRegressor(max_depth=1).fit(X, retype(Y)).score(X, retype(Y), WEIGHTS)
    assert score == pytest.approx(r2_score(Y, predicted, sample_weight=WEIGHTS))
