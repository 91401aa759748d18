"""A row alone, as a dict or a frame, gets the numbers that it gets in a longer table."""

from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import combinations
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    TreeSearchCV,
)
from fasttree._input.table import column_of, read_table, read_training

from serving_tables import every_kind

TRAINING, NEW = every_kind(200, 0), every_kind(30, 1, new_levels=True)
LABELS = np.random.default_rng(0).integers(3, size=200)


def first_row(X, schema):
    """The numbers of the first row, or the error."""
    try:
        table = read_table(X, schema)
    except (TypeError, ValueError) as error:
        return repr(error)
    return [str(float(column_of(table, feature)[0])) for feature in range(table.n_features)]


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(level_penalty=0),
        ID3Classifier(),
        RandomForestClassifier(3, random_state=0),
        TreeSearchCV(DecisionTreeClassifier(), {"max_depth": [4]}, cv=2),
    ],
    ids=repr,
)
def test_dicts_are_predicted_as_their_frame_is(model):
    expected = model.fit(TRAINING, LABELS).predict_proba(NEW)
    rows = NEW.iloc[:, ::-1].assign(unused="anything").to_dict("records")
    assert_array_equal(model.predict_proba(rows), expected)
    assert_array_equal(model.predict_proba(tuple(map(MappingProxyType, rows[:5]))), expected[:5])
    assert_array_equal(np.vstack([model.predict_proba(row) for row in rows]), expected)
    assert model.predict(rows[0]).shape == (1,)


@pytest.mark.parametrize(
    "container",
    [
        lambda X: X,
        lambda X: X.iloc[:, ::-1].assign(unused=[[1]] * len(X)),
        lambda X: pa.Table.from_pandas(X).to_pandas(types_mapper=pd.ArrowDtype),
        lambda X: X.to_dict("records"),
        lambda X: pl.from_pandas(X.drop(columns="code")).with_columns(code=pl.lit(20)),
        pa.Table.from_pandas,
    ],
    ids=["pandas", "other order", "arrow types", "dicts", "polars", "pyarrow"],
)
@pytest.mark.parametrize("names", [list(NEW), ["text", "code", "flag"], ["score", "count"]])
def test_a_row_alone_is_read_as_it_is_among_others(container, names):
    _, schema = read_training(TRAINING[names])
    X = container(NEW if len(names) == NEW.shape[1] else NEW[list({*names, "code"})])
    table = read_table(X, schema)
    expected = np.column_stack([column_of(table, feature) for feature in range(len(names))])
    for row in range(len(NEW)):
        assert first_row(X[row : row + 1], schema) == list(map(str, expected[row].tolist()))


VALUES = [
    *(None, np.nan, pd.NA, pd.NaT, True, np.True_, 1, 10, np.int8(20), 10**400),
    *(10.0, 10.5, np.float32(0.1), np.inf, Decimal("10.0"), 1j, {1}, b"ash"),
    *("", "ash", np.str_("fir"), "Ash", "oak", "10", "010", "true", "M"),
    *("2024-03-01", " 2024-03-01", "2024-02-30", "20240301", "2024-03-01 12:00:01.5", "09:30"),
    *("2024-03-01T12:00:00.000000003", "2024-03-01T12:00Z", "2024-03-01T12:00+0530"),
    *(date(2024, 3, 1), datetime(1969, 12, 31, 23), datetime(2024, 3, 1, tzinfo=UTC)),
    *(pd.Timestamp("2024-03-01 12:00:00.000000003"), pd.Timestamp("2024-03-01", tz="Asia/Tokyo")),
    *(pd.Timestamp(np.datetime64("12000-01-01")), np.datetime64("2024-03-01")),
    *(time(9, 30), timedelta(-1, 5), pd.Timedelta(-1500, "ns"), pd.Timedelta(-3, "s")),
]


@pytest.mark.parametrize("name", list(NEW))
def test_any_value_in_a_dict_gets_its_columns_number_or_error(name):
    _, schema = read_training(TRAINING[[name]])
    for value in VALUES:
        column = np.fromiter([value, value], object)
        expected = first_row(pd.DataFrame({name: pd.Series(column, dtype=object)}), schema)
        assert first_row({name: value}, schema) == expected, value


def test_the_type_that_pandas_finds_for_a_row_changes_no_value():
    columns = [
        *(pd.Series([value] * 2) for value in (True, 3, 2**53 + 1, 2**64 - 1, 0.1, "a")),
        *(pd.Series([0.1] * 2, dtype=dtype) for dtype in ("float32", "Float32", "Sparse[float]")),
        *(pd.Series([None, 1], dtype=dtype) for dtype in ("Int8", "boolean", "bool[pyarrow]")),
        *(pd.Series([None, value], dtype="category") for value in (True, 1, "a")),
        *(pd.Series([2**53 + 1, 2**53], dtype=dtype) for dtype in ("category", "int64[pyarrow]")),
        pd.Series([Decimal("0.15")] * 2, dtype=pd.ArrowDtype(pa.decimal128(4, 2))),
        pd.Series(np.array(["3000-01-01"] * 2, "M8[s]")),
        pd.Series(np.array([1, 2], "M8[ns]")),
        pd.Series(pd.period_range("2024-01", periods=2, freq="M")),
    ]
    for pair in combinations(columns, 2):
        X = pd.concat(pair, axis=1, keys=["a", "b"])
        for listed in ("from_dtype", ["a", "b"]):
            _, schema = read_training(X, listed)
            assert first_row(X[:1], schema) == first_row(X, schema), X.dtypes


def test_many_dicts_of_one_key_are_a_column():
    model = DecisionTreeRegressor().fit(pd.DataFrame({"a": ["xy", "z"]}), [3, 4])
    assert model.predict([{"a": "xy"}, {"a": "z"}] * 20).tolist() == [3, 4] * 20


def test_a_model_without_names_takes_positions_as_keys():
    model = DecisionTreeRegressor().fit([[0, 0], [0, 1]], [3, 4])
    assert model.predict({1: 1, 0: 0}).tolist() == [4]
    with pytest.raises(ValueError, match="keys are positions, since DecisionTreeRegressor was"):
        model.predict({"a": 0, "b": 1})


def test_faulty_dicts_are_refused_and_left_as_they_were():
    model = DecisionTreeRegressor().fit(pd.DataFrame({"a": [0, 1], "b": ["x", "y"]}), [3, 4])
    good, forgiving = {"a": 0, "b": "x"}, defaultdict(int, a=0)
    with pytest.raises(ValueError, match=r"missing: 'b'\. Mark a gap with None"):
        model.predict(forgiving)
    assert forgiving == {"a": 0}
    with pytest.raises(ValueError, match=r"missing: 'a'\. Row 1 lacks them"):
        model.predict([good, {"b": "x"}])
    with pytest.raises(TypeError, match="row 1 is a list"):
        model.predict([good, [0, "x"]])
    with pytest.raises(TypeError, match="Column 'b' holds an unhashable value"):
        model.predict({"a": 0, "b": ["x", "y"]})
    for column in [0, 1], np.arange(2), pd.Series([0]):
        with pytest.raises(TypeError, match="A dict is read as one row, but its 'a' holds a"):
            model.predict({"a": column, "b": ["x", "y"]})
