"""However a cell is stored, the SQL gives it the leaf of `apply`, or NULL if that is refused."""

from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, export_sql

from view_tables import only_in


def frame(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def telling_apart(values, estimator=DecisionTreeRegressor, dtype=None, **parameters):
    """A tree with a leaf for each value."""
    X = frame(values, dtype)
    X, y = pd.concat([X] * 4), [*range(len(X))] * 4
    model = estimator(**parameters).fit(X, y)
    assert model.get_n_leaves() == len(values)
    return model


def by_level(levels, estimator=ID3Classifier):
    return telling_apart(levels, estimator, object, categorical_features=["x"])


def leaf_or_none(model, value):
    try:
        return model.apply(frame([value], object)).item()
    except ValueError:
        return None


def assert_agrees(database, model, sql_type, cells, values=None):
    """Store `cells`, and expect what `apply` says of each of `values`, by default the same."""
    database.fill({"x": sql_type}, ([cell] for cell in cells))
    expected = [leaf_or_none(model, value) for value in values or cells]
    found = database.run(model, output="leaf")
    assert list(zip(cells, found, strict=True)) == list(zip(cells, expected, strict=True))


# Numbers and booleans


@pytest.mark.parametrize("gap_like", [-np.inf, 0, 900])
def test_numbers_stored_as_text(database, gap_like):
    X = frame([-np.inf, -5, 0, 10, 900, np.inf, np.nan])
    model = DecisionTreeRegressor().fit(X, X["x"].fillna(gap_like).clip(-99, 999))
    texts = [
        "-5",
        " 10 ",
        "9e2",
        "+.5",
        "nan",
        "NaN",
        "inf",
        "-inf",
        "+Infinity",
        "-INFINITY",
        None,
    ]
    assert_agrees(database, model, "TEXT", [*texts, "", " "], [*texts, None, None])


@pytest.mark.parametrize("text", ["n/a", "12abc", "1,5", "1 2", "-", "True", "infinite"])
def test_text_that_is_no_number_gets_no_answer(database, text):
    model = telling_apart([0.0, 12.0, np.nan])
    assert leaf_or_none(model, text) is None
    if database.dialect == "postgres":
        with pytest.raises(psycopg.errors.InvalidTextRepresentation):
            database.run(model, frame([text]))
    else:
        assert database.run(model, frame([text])) == [None]


@only_in("sqlite")
@pytest.mark.parametrize("sql_type", ["REAL", "INTEGER", "TEXT", ""])
@pytest.mark.parametrize(
    "values", [[0, 10], [0.5, 1.5], ["a", "b"], ["2020-01-01", "2021-01-01"], [False, True]]
)
def test_gaps_that_sqlite_imported_as_empty_text(database, sql_type, values):
    model = telling_apart([*values, None], ID3Classifier, object)
    assert_agrees(database, model, sql_type, [*values, ""], [*values, None])


@pytest.mark.parametrize("estimator", [DecisionTreeRegressor, ID3Classifier])
@pytest.mark.parametrize("fitted", [[False, True], [0, 1], [0.0, 1.0]])
@pytest.mark.parametrize(
    ("sql_type", "cells"),
    [("BOOLEAN", [False, True]), ("SMALLINT", [0, 1, 2]), ("DOUBLE PRECISION", [0.0, 1.0, 0.25])],
)
def test_booleans_and_numbers_stand_for_each_other(database, estimator, fitted, sql_type, cells):
    assert_agrees(database, telling_apart(fitted, estimator), sql_type, [*cells, None])


def test_booleans_stored_as_text(database):
    model = telling_apart([False, True, None], dtype="boolean")
    assert_agrees(database, model, "TEXT", ["True", "false", "TRUE", "0", "1", None])


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, ID3Classifier])
def test_columns_named_true_and_false(database, estimator):
    X = pd.DataFrame({"True": [False, True, False, True], "False": [True, True, False, False]})
    y = [True, False, False, False]
    assert database.run(estimator().fit(X, y), X) == y


# Levels


@pytest.mark.parametrize(
    "levels", [[7, 80], ["7", "80"], [7.0, 80.0], [7, "80", "X"], ["007", "8"]]
)
@pytest.mark.parametrize(
    ("sql_type", "cells"),
    [
        ("INTEGER", [7, 80, 8, 0]),
        ("DOUBLE PRECISION", [7.0, 80.0, 7.5, 800.0, np.nan]),
        ("DECIMAL(6, 2)", [7, 80, 7.5]),
        ("TEXT", ["7", "80", "X", "Y", "007", "7.0", " 7", "8e1", "x", "7x"]),
    ],
)
def test_a_level_may_be_stored_as_a_number_or_as_text(database, levels, sql_type, cells):
    values = [float(cell) for cell in cells] if "DECIMAL" in sql_type else cells
    assert_agrees(database, by_level([*levels, None]), sql_type, [*cells, None], [*values, None])


@pytest.mark.parametrize("kind", [float, np.float32, Decimal])
@pytest.mark.parametrize("sql_type", ["REAL", "DOUBLE PRECISION", "DECIMAL(6, 3)"])
def test_fractions_as_levels(database, kind, sql_type):
    model = by_level([kind(text) for text in ("0.1", "2.5", "10.01")])
    assert_agrees(database, model, sql_type, [0.1, 2.5, 10.01, 10.1])


def test_extreme_numbers_as_levels(database):
    levels = [-np.inf, 0.0, 1e-7, 1e15, 1.5e22, np.inf]
    assert_agrees(database, by_level(levels), "DOUBLE PRECISION", [*levels, -0.0, 1e16])


@pytest.mark.parametrize("estimator", [DecisionTreeRegressor, ID3Classifier])
def test_another_spelling_of_a_level_gets_no_answer(database, estimator):
    model = by_level(["pilot", " clerk", "Ärztin", "1000", "NY", "ny"], estimator)
    slips = ["Pilot", "pilot ", "pilot\r", "clerk", "ÄRZTIN", "ärztin", "1,000", "1000.0", "Ny"]
    assert {leaf_or_none(model, slip) for slip in slips} == {None}
    assert_agrees(database, model, "TEXT", [*slips, "pilot", " clerk", "NY", "ny", "new", None])


@only_in("postgres")
@pytest.mark.parametrize("width", [0, 4])
def test_fixed_width_text_suits_a_fit_with_or_without_its_padding(database, width):
    texts = ["a", "bc", "full"]
    values = [*(text.ljust(width) for text in texts), None]
    assert_agrees(database, by_level(values), "CHAR(4)", [*texts, None], values)


@only_in("postgres")
def test_levels_that_differ_only_in_padding_stay_apart(database):
    assert_agrees(database, by_level(["a", "a ", "b"]), "VARCHAR(4)", ["a", "a ", "b", "b "])


@only_in("duckdb", "postgres")
def test_an_enum_may_lack_some_levels(database):
    database.connection.execute("CREATE TYPE job AS ENUM ('pilot', 'cook')")
    assert_agrees(database, by_level(["pilot", "clerk"]), "job", ["pilot", "cook", None])


def test_an_identifier_column_need_not_be_in_the_table(database):
    X = pd.DataFrame({"id": [f"c{row}" for row in range(100)], "x": np.arange(100.0)})
    with pytest.warns(UserWarning, match="identifier"):
        model = DecisionTreeClassifier().fit(X, X["x"] > 30)
    assert database.run(model, X[["x"]]) == model.predict(X).tolist()


# Dates, times and durations

DAYS = ["1969-12-30", "1969-12-31", "2024-05-02", "2024-05-03"]
MOMENTS = ["1969-12-30 23:59:59.999999", "2024-05-02 10:30:00", "2024-05-02T23:59", "9999-12-31"]
TIME_MODELS = {
    "text dates": lambda: telling_apart(DAYS),
    "dates": lambda: telling_apart([*map(date.fromisoformat, DAYS), None], ID3Classifier),
    "text moments": lambda: telling_apart([f"{day}T09:00" for day in DAYS]),
    "nanoseconds": lambda: telling_apart(pd.to_datetime(DAYS) + pd.Timedelta(1, "ns")),
    "zoned": lambda: telling_apart(pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")),
}


@pytest.mark.parametrize("name", TIME_MODELS)
@pytest.mark.parametrize(
    ("sql_type", "cells"),
    [
        ("DATE", DAYS),
        ("TIMESTAMP", DAYS + MOMENTS),
        ("TIMESTAMPTZ", [f"{day} 13:00:00+00:00" for day in DAYS]),
        ("TEXT", [*DAYS, *MOMENTS, " 2024-05-03 ", "2024-05-02T10:30:00Z", ""]),
        ("TEXT", ["05/02/2024", "2024-5-2", "20240502", "now", "2024-05-02 noon", "infinity"]),
    ],
)
def test_a_time_may_be_stored_in_any_type(database, name, sql_type, cells):
    assert_agrees(database, TIME_MODELS[name](), sql_type, [*cells, None])


@only_in("sqlite", "duckdb")
def test_a_day_that_does_not_exist_gets_no_answer(database):
    assert database.run(telling_apart(DAYS), frame(["2023-02-30"])) == [None]


@pytest.mark.parametrize("sql_type", ["TEXT", "TIMESTAMP"])
@pytest.mark.parametrize("as_level", [str, date.fromisoformat])
def test_a_date_as_a_level_is_its_midnight(database, sql_type, as_level):
    cells = ["2024-05-02 00:00:00", "2024-05-02 10:30:00", "2024-05-03"]
    if database.dialect == "postgres":  # levels of text are compared with the session's text
        database.connection.execute("SET DateStyle = ISO")
    assert_agrees(database, by_level([*map(as_level, DAYS)]), sql_type, cells)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 1200), st.integers(-48, 56)), min_size=1, max_size=5))
def test_every_way_to_write_an_offset(database, drawn):
    start = pd.Timestamp("2020-01-01", tz="UTC")
    model = telling_apart(pd.date_range(start, periods=20, freq="1h"))
    cells = []
    for minutes, quarters in drawn:
        local = start + pd.Timedelta(minutes=minutes + 15 * quarters)
        sign, (hours, rest) = "-" if quarters < 0 else "+", divmod(abs(15 * quarters), 60)
        offsets = [f"{sign}{hours:02}:{rest:02}", f"{sign}{hours:02}{rest:02}", f"{sign}{hours:02}"]
        for form in ("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.25", "%Y-%m-%dT%H:%M"):
            cells += [local.strftime(form) + offset for offset in [*offsets, "Z"]]
    assert_agrees(database, model, "TEXT", cells)


def test_nanoseconds_in_text_round_up(database):
    model = telling_apart(pd.to_datetime(["2020-01-01 00:00:00", "2020-01-01 00:00:02"]))
    digits = ["000000000", "000000001", "000000499", "000001"]
    assert_agrees(database, model, "TEXT", [f"2020-01-01 00:00:01.{each}" for each in digits])


@only_in("duckdb")
@pytest.mark.parametrize("day", ["1960-01-01", "2020-01-01"])
def test_nanoseconds_in_a_timestamp_round_up(database, day):
    start = pd.Timestamp(day)
    model = telling_apart([start, start + pd.Timedelta(2, "s")])
    X = frame(start + pd.to_timedelta(10**9 + np.array([-999, -1, 0, 1, 499, 1000]), "ns"))
    assert database.run(model, X, output="leaf") == model.apply(X).tolist()


def test_times_of_day_as_text(database):
    model = telling_apart([time(9), time(9, 0, 1), time(17)])
    cells = ["09:00", "09:00:00.5", "09:00:00.500001", "23:59:59", "9am", "09:00+01", "", None]
    assert_agrees(database, model, "TEXT", cells)


def test_times_of_day_as_levels(database):
    model = by_level(["09:00", "13:30", None])
    assert_agrees(database, model, "TIME", ["09:00:00", "13:30:00", "17:00:00"])


def test_long_durations(database):
    spans = [timedelta(days, 0, step) for days in (-40_000, -1, 0, 40_000) for step in (-1, 1)]
    model, X = telling_apart(spans), frame(spans)
    assert database.run(model, X, output="leaf") == model.apply(X).tolist()


# Where the expression may stand

KINDS = {
    "numbers": [0.5, 1.5, None],
    "levels": ["a", "b", None],
    "dates": [*map(date.fromisoformat, DAYS)],
    "zoned": pd.to_datetime(DAYS, utc=True),
}


def stored_kind(database, kind):
    """The SQL of a tree that gives each row of the table its position, and those positions."""
    X = frame(KINDS[kind])
    database.fill_from(X)
    database.connection.execute("CREATE TABLE u AS SELECT x, -1 AS leaf FROM t")
    return export_sql(telling_apart(KINDS[kind]), dialect=database.dialect), [*range(len(X))]


def fetched(database, query):
    return sorted(row[0] for row in database.connection.execute(query).fetchall())


@pytest.mark.parametrize("kind", KINDS)
def test_the_expression_serves_in_any_clause(database, kind):
    sql, rows = stored_kind(database, kind)
    assert fetched(database, f"SELECT {sql} FROM u GROUP BY {sql} ORDER BY {sql}") == rows
    assert fetched(database, f"SELECT sum({sql}) FROM u WHERE {sql} > 0") == [sum(rows)]
    database.connection.execute(f"CREATE VIEW v AS SELECT {sql} AS answer FROM u")
    database.connection.execute(f"UPDATE u SET leaf = {sql}")
    assert fetched(database, "SELECT * FROM v") == fetched(database, "SELECT leaf FROM u") == rows


@only_in("sqlite")
@pytest.mark.parametrize("kind", KINDS)
def test_the_expression_defines_a_generated_column_and_an_index(database, kind):
    sql, rows = stored_kind(database, kind)
    database.connection.execute(f"ALTER TABLE u ADD COLUMN answer AS ({sql})")
    database.connection.execute(f"CREATE INDEX answers ON u ({sql})")
    assert fetched(database, "SELECT answer FROM u") == rows


@only_in("postgres")
def test_a_tree_of_words_defines_a_generated_column(database):
    sql, rows = stored_kind(database, "levels")
    database.connection.execute(
        f"ALTER TABLE u ADD answer FLOAT GENERATED ALWAYS AS ({sql}) STORED"
    )
    assert fetched(database, "SELECT answer FROM u") == rows


@only_in("duckdb")
@pytest.mark.parametrize("kind", KINDS)
def test_the_expression_defines_a_generated_column(database, kind):
    sql, rows = stored_kind(database, kind)
    (sql_type,) = fetched(database, "SELECT DISTINCT typeof(x) FROM u")
    database.connection.execute(f"CREATE TABLE g (x {sql_type}, answer AS ({sql}))")
    database.connection.execute("INSERT INTO g SELECT x FROM u")
    assert fetched(database, "SELECT answer FROM g") == rows


@only_in("sqlite")
@pytest.mark.parametrize(
    "values",
    [
        np.arange(300.0),
        pd.date_range("2020", periods=300).astype(str),
        [f"a{n}" for n in range(300)],
    ],
    ids=["numbers", "dates", "levels"],
)
def test_a_large_tree_reads_and_refuses_the_same_cells(database, values):
    model = telling_apart(values, level_penalty=0)
    assert_agrees(database, model, "TEXT", [*map(str, values), "A1", "inf", None])
