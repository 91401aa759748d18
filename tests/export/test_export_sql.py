import sqlite3
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, export_sql

from view_tables import (
    ESTIMATORS,
    KINDS,
    chain,
    fit_to_noise,
    hostile_model,
    mixed_frame,
    only_in,
    with_threshold,
    with_unseen_levels,
)


@pytest.fixture
def run(database):
    return database.run


def held_by(database, X):
    """The rows as the database stores them: PostgreSQL has no nanoseconds."""
    if database.dialect == "postgres" and "nanoseconds" in X:
        return X.assign(nanoseconds=X["nanoseconds"].dt.floor("us"))
    return X


@pytest.mark.parametrize("estimator", [DecisionTreeRegressor, ID3Classifier])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_column_reaches_the_leaf_of_apply(database, run, estimator, kind):
    new = held_by(database, with_unseen_levels(mixed_frame([kind], seed=1)))
    for gaps in (0, 0.2):
        model = fit_to_noise(estimator, mixed_frame([kind], n=60, gaps=gaps))
        assert model.get_n_leaves() > 1
        assert_array_equal(run(model, new, output="leaf"), model.apply(new))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_all_outputs_on_a_mixed_frame(database, run, estimator):
    X = mixed_frame()
    model = fit_to_noise(estimator, X, n_outputs=2, min_samples_leaf=2)
    X = pd.concat([X, with_unseen_levels(mixed_frame(seed=1))], ignore_index=True)
    X = held_by(database, X)
    assert_array_equal(run(model, X, output="leaf"), model.apply(X))
    assert run(model, X, target=1) == model.predict(X)[:, 1].tolist()
    if estimator is not DecisionTreeRegressor:
        shares = run(model, X, output="probability", target=1, class_label="no")
        assert_array_equal(shares, model.predict_proba(X)[1][:, 1])


@pytest.mark.parametrize("estimator", [DecisionTreeRegressor, ID3Classifier])
@pytest.mark.parametrize("kind", ["float32", "big_integers", "boolean", "date", "zoned", "time"])
def test_any_kind_can_be_categorical(run, estimator, kind):
    model = fit_to_noise(estimator, mixed_frame([kind], n=40), categorical_features=[0])
    new = mixed_frame([kind], seed=1)
    assert_array_equal(run(model, new, output="leaf"), model.apply(new))


def test_thresholds_and_values_are_exact_to_the_last_bit(run):
    random = np.random.default_rng(0)
    x = random.normal(size=600) * 10.0 ** random.integers(-320, 300, 600)
    x[:300] = random.normal(size=300).round(4)
    model = DecisionTreeRegressor().fit(x[:, None], random.normal(size=600) * 1e-5)
    cuts = model.tree_.threshold[~model.tree_.is_leaf]
    X = np.concatenate([cuts, np.nextafter(cuts, np.inf)])[:, None]
    assert_array_equal(run(model, X, output="leaf"), model.apply(X))
    assert_array_equal(run(model, X), model.predict(X))


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats(), min_size=2, max_size=12))
def test_any_floats(run, values):
    X = pd.DataFrame({"x": values})
    model = DecisionTreeRegressor().fit(X, np.arange(len(X)))
    assert run(model, X, output="leaf") == model.apply(X).tolist()


def test_nan_that_is_not_null_counts_as_missing(database):
    model = DecisionTreeClassifier().fit([[1.0], [2.0], [np.nan]], [0, 1, 0])
    database.fill({"x0": "DOUBLE PRECISION"}, [[1.0], [2.0], [np.nan], [None]])
    assert database.run(model) == [0, 1, 0, 0]


@only_in("sqlite", "duckdb")
def test_finer_timestamps_than_the_fit_saw(run):
    model = fit_to_noise(DecisionTreeRegressor, mixed_frame(["datetime"], gaps=0))
    start = mixed_frame(["datetime"])["datetime"].min()
    new = pd.DataFrame({"datetime": start + pd.to_timedelta(np.arange(0, 400_000, 250), "ns")})
    assert_array_equal(run(model, new, output="leaf"), model.apply(new))


def test_deep_tree_parses(run):
    model, X = chain(1500)
    assert_array_equal(run(model, X[::10], output="leaf"), model.apply(X[::10]))
    assert len(export_sql(model)) < 100 * model.get_n_leaves()


def test_path_through_more_features_than_sqlite_nests(run):
    n = 150
    X = pd.DataFrame(np.where(np.eye(n + 1, n), np.nan, 0)).add_prefix("x")
    model = DecisionTreeClassifier().fit(X, np.arange(n + 1) < n)
    expression = export_sql(model, output="leaf")
    assert max(line.count(" AND ") for line in expression.splitlines()) == n - 1
    assert run(model, X, output="leaf") == model.apply(X).tolist()


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, ID3Classifier])
def test_hostile_text_stays_text(run, estimator):
    model, X = hostile_model(estimator)
    assert run(model, X) == model.predict(X).tolist()


@pytest.mark.parametrize("labels", [[True, False], [-(2**62) - 1, 7], [2.0, -1.0], ["", " "]])
def test_labels_keep_their_values(run, labels):
    X = np.array([[0.0], [1.0]])
    model = DecisionTreeClassifier().fit(X, labels)
    assert run(model, X) == labels
    assert run(model, X, output="probability") == model.predict_proba(X)[:, 1].tolist()


@only_in("duckdb", "postgres")
def test_dates_as_labels(database):
    days = [date(2020, 1, 1), date(2021, 1, 1)]
    X = pd.DataFrame({"x": [0, 1]})
    model = DecisionTreeClassifier().fit(X, np.array(days, "M8[D]"))
    assert database.run(model, X) == days


def test_lone_leaf(run):
    X = np.zeros((2, 1))
    assert run(DecisionTreeRegressor().fit(X, [1, 2]), X) == [1.5, 1.5]


@only_in("sqlite")
def test_sqlite_does_not_take_an_absent_column_for_text(run):
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        run(model, pd.DataFrame({"other": [1]}))


@pytest.mark.parametrize("kind", ["few_integers", "ordered", "boolean"])
@pytest.mark.parametrize("threshold", [-2.5, 0, 2, 9])
def test_an_edited_threshold_is_followed(run, kind, threshold):
    X = mixed_frame([kind], n=60)
    model = with_threshold(fit_to_noise(DecisionTreeRegressor, X), threshold)
    assert_array_equal(run(model, X, output="leaf"), model.apply(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "oracle"}, "dialect must be"),
        ({"output": "class"}, "output must be"),
        ({}, "choose one with target"),
        ({"target": 2}, "from 0 to 1"),
        ({"target": 0, "output": "probability"}, "class_label must be one of"),
        ({"target": 0, "class_label": "no"}, "only to output='probability'"),
        ({"output": "leaf"}, "no type for durations"),
        ({"output": "leaf", "feature_names": ["a\0b"]}, "NUL"),
    ],
)
def test_bad_requests(options, message):
    model = fit_to_noise(DecisionTreeClassifier, mixed_frame(["duration"]), n_outputs=2)
    with pytest.raises(ValueError, match=message):
        export_sql(model, **options)


def test_pipeline_steps_are_never_silently_dropped():
    X, y = [[0], [1]], [0, 1]
    with pytest.raises(ValueError, match="StandardScaler"):
        export_sql(make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(X, y))
    plain = make_pipeline("passthrough", DecisionTreeClassifier()).fit(X, y)
    assert export_sql(plain) == export_sql(plain[-1])


def test_the_expression_is_at_home_in_any_clause(database):
    X = pd.DataFrame({"cells": np.arange(6.0), "iso": pd.date_range("2020-01-01", periods=6)})
    X.loc[[1, 4], "cells"] = 0
    model = DecisionTreeClassifier().fit(X, [0, 1, 1, 0, 1, 0])
    assert set(model.tree_.feature) >= {0, 1}
    database.fill_from(X)
    score = export_sql(model, dialect=database.dialect)
    for query in (
        f"SELECT sum({score}) FROM t AS cells",
        f"SELECT count(*) FROM t WHERE {score} = 1",
        f"SELECT count(*) FROM t GROUP BY {score} ORDER BY 1 LIMIT 1",
    ):
        assert database.connection.execute(query).fetchall() == [(3,)]
