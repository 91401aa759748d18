"""Frames, lists of mixed rows and object arrays, from any library and at fit and predict."""

import json
import pickle
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import narwhals
import narwhals.stable.v1 as nw_v1
import narwhals.stable.v2 as nw_v2
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from fasttree._input.table import column_of, read_table

PARIS = ZoneInfo("Europe/Paris")

# Three values in increasing order, and the kind of feature that they make.
COLUMNS = {
    "float": ([-1.5, 0.25, 1e300], "number"),
    "integer": ([-7, 0, 2**40], "number"),
    "decimal": ([Decimal("0.25"), Decimal("0.50"), Decimal("1.75")], "number"),
    "boolean": ([False, True], "boolean"),
    "text": (["", "None", "中文"], "nominal"),
    "bytes": ([b"a", b"b", b"c"], "nominal"),
    "date": ([date(1960, 1, 1), date(2024, 2, 29), date(2024, 3, 1)], "date"),
    "datetime": ([datetime(2024, 1, 1, 0, 0, 0, micro) for micro in range(3)], "datetime"),
    "zoned": ([datetime(2024, month, 1, tzinfo=PARIS) for month in (1, 6, 12)], "datetime"),
    "time": ([time(0), time(9, 30), time(9, 30, 0, 1)], "time"),
    "duration": ([timedelta(-1), timedelta(0), timedelta(microseconds=1)], "duration"),
}

LIBRARIES = {
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "nullable": lambda columns: pd.DataFrame({k: pd.array(v) for k, v in columns.items()}),
    "arrow dtypes": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
    "chunks": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(3)),
    "batch": pa.RecordBatch.from_pydict,
}


def kinds(model):
    return [feature.kind for feature in model.schema_.features]


def memorise(X, **parameters):
    """A tree that predicts each training row's position, where the rows differ."""
    return DecisionTreeRegressor(**parameters).fit(X, np.arange(len(X)))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("column", COLUMNS)
def test_any_library_predicts_for_any_other(column, library):
    values, kind = COLUMNS[column]
    columns = {"x": [*values, None]}
    model = memorise(LIBRARIES[library](columns))
    assert kinds(model) == [kind]
    for other in LIBRARIES.values():
        assert model.predict(other(columns)).tolist() == list(range(len(values) + 1))
        assert model.predict(other({"x": [None]})).tolist() == [len(values)]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("gaps", [False, True])
def test_short_and_long_frames_are_read_alike(library, gaps):
    """Short ones are copied whole or boxed, and long ones are read a column at a time."""
    rng = np.random.default_rng(0)
    arrays = {
        "single": rng.random(5000, np.float32),
        "id": rng.integers(2**24, 2**24 + 99, 5000, np.int32),
        "byte": rng.integers(255, size=5000, dtype=np.uint8),
        "flag": rng.random(5000) < 0.5,
        "text": rng.choice(["", "a", "a long level, kept out of line"], 5000),
    }
    for names in (["single", "id"], ["flag"], ["byte", "flag", "single"], [*arrays]):
        columns = {
            name: pa.array(arrays[name], mask=gaps & (rng.random(5000) < 0.1)) for name in names
        }
        whole = pa.table(columns)
        model = DecisionTreeRegressor().fit(whole, rng.random(5000))
        for n_rows in (1, 50, 600, 5000):
            part = whole[:n_rows]
            native = {"polars": pl.from_arrow, "pyarrow": pa.table, "pandas": pa.Table.to_pandas}
            X = native[library](part) if library in native else LIBRARIES[library](part.to_pydict())
            assert_array_equal(model.apply(X), model.apply(whole)[:n_rows])


@pytest.mark.parametrize("column", COLUMNS)
def test_schema_gives_values_back_and_survives_json_and_pickle(column):
    values, _ = COLUMNS[column]
    for choice in ("from_dtype", ["x"]):
        schema = memorise(pa.table({"x": values}), categorical_features=choice).schema_
        (feature,) = schema.features
        numbers = column_of(read_table(pa.table({"x": values}), schema), 0).tolist()
        assert list(map(feature.value, numbers)) == values
        assert schema.from_data(json.loads(json.dumps(schema.to_data(), allow_nan=False))) == schema
        assert pickle.loads(pickle.dumps(schema)) == schema


@pytest.mark.parametrize("library", LIBRARIES)
def test_tall_frames_read_as_short_ones_do(library):
    columns = {name: [*values[:2], None] * 1500 for name, (values, _) in COLUMNS.items()}
    for name, values in columns.items():
        model = memorise(pa.table({name: values[:3]}))
        assert model.predict(LIBRARIES[library]({name: values})).tolist() == [0, 1, 2] * 1500


@pytest.mark.parametrize("marker", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT])
@pytest.mark.parametrize("column", COLUMNS)
def test_every_marker_is_missing_in_lists(column, marker):
    values, kind = COLUMNS[column]
    model = memorise([[value, "a"] for value in [marker, *values]])
    assert kinds(model) == [kind, "nominal"]
    rows = [[value, "a"] for value in [None, *values, marker]]
    assert model.predict(rows).tolist() == [*range(len(values) + 1), 0]


@given(st.lists(st.sampled_from(["a", "b", "c", "d", None]), min_size=1), st.permutations("abcde"))
def test_levels_match_by_value(values, order):
    model = memorise(pd.DataFrame({"x": pd.Categorical(values, categories=list("edcba"))}))
    assert model.schema_.features[0].levels == tuple(sorted(set(values) - {None}))
    expected = model.predict(pd.DataFrame({"x": values}))
    halves = [pa.array(half, pa.string()).dictionary_encode() for half in (values[:2], values[2:])]
    for frame in [
        pd.DataFrame({"x": pd.Categorical(values, categories=order, ordered=True)}),
        pl.DataFrame({"x": values}, schema={"x": pl.Categorical}),
        pl.DataFrame({"x": values}, schema={"x": pl.Enum(order)}),
        pa.table({"x": pa.chunked_array(halves)}),
    ]:
        assert_array_equal(model.predict(frame), expected)


def test_an_unseen_level_follows_missing_values():
    model = memorise(pd.DataFrame({"x": ["a", "b", None]}))
    assert model.predict(pd.DataFrame({"x": ["new", "b"]})).tolist() == [2, 1]


def test_a_column_with_no_values_accepts_any_later():
    model = memorise([[None, 1], [None, 2]])
    assert model.predict([["a", 1], [3.5, 2]]).tolist() == [0, 1]


def test_levels_that_float64_would_merge():
    for ids in (
        np.array([2**60, 2**60 + 1]),
        pd.array([2**60, 2**60 + 1, None]),
        [2**70, 2**70 + 1],
    ):
        frame = pd.DataFrame({"id": ids})
        assert memorise(frame, categorical_features=["id"]).get_n_leaves() == len(ids)


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.Table.from_pandas])
def test_ordered_categories_split_in_their_order(convert):
    sizes = ["small", "medium", "large", "huge"]
    seen = pd.Categorical(["small", "medium", "huge"] * 2, categories=sizes, ordered=True)
    frame, y = convert(pd.DataFrame({"size": seen})), [0, 1, 0] * 2
    assert DecisionTreeClassifier().fit(frame, y).get_n_leaves() == 3
    assert DecisionTreeClassifier(categorical_features=["size"]).fit(frame, y).get_n_leaves() == 2
    model = DecisionTreeClassifier().fit(frame, [0, 1, 1] * 2)
    assert model.predict(pl.DataFrame({"size": sizes})).tolist() == [0, 1, 1, 1]


def test_pandas_intervals_and_periods():
    frame = pd.DataFrame(
        {
            "band": pd.cut([5, 50, 500], [0, 9, 99, 999]),
            "month": pd.period_range("2020-01", periods=3, freq="M"),
        }
    )
    model = memorise(frame)
    assert kinds(model) == ["ordered", "datetime"]
    assert model.schema_.features[0].levels == ("(0, 9]", "(9, 99]", "(99, 999]")
    assert model.predict(frame[::-1]).tolist() == [2, 1, 0]


def test_nanoseconds_stay_distinct():
    moments = np.datetime64("2024-05-01", "ns") + np.arange(4).astype("m8[ns]")
    model = memorise(pd.DataFrame({"at": moments}))
    assert model.predict(pl.DataFrame({"at": moments})).tolist() == [0, 1, 2, 3]
    far = pl.DataFrame({"at": [datetime(1, 1, 1), datetime(9999, 1, 1)]})
    assert model.predict(far).tolist() == [0, 3]


def test_units_and_zones_may_differ_at_predict():
    days = np.array(["2024-01-01", "2024-01-02"], "M8[D]")
    for fitted in ("D", "s", "ns"):
        model = memorise(days.astype(f"M8[{fitted}]")[:, None])
        for unit in ("D", "h", "ms", "ns"):
            assert model.predict(days.astype(f"M8[{unit}]")[:, None]).tolist() == [0, 1]
    zoned = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=3, freq="h", tz=PARIS)})
    model = memorise(zoned)
    assert model.predict(zoned["at"].dt.tz_convert(UTC).to_frame()).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="'at' has a time zone at only one"):
        model.predict(zoned["at"].dt.tz_localize(None).to_frame())
    assert model.predict(zoned.astype(str)).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="'at' holds integer values, but held datetimes"):
        model.predict(pd.DataFrame({"at": [1]}))


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize("second", [[0.5, 0.5, 1.5, 1.5], ["a", "a", "b", "b"]])
def test_columns_match_by_name(library, second):
    columns = {"age": [1.0, 2.0, 1.0, 2.0], "other": second}
    model = memorise(pd.DataFrame(columns))
    shuffled = {"extra": [[1]] * 4, "other": second, "age": columns["age"]}
    if library is not LIBRARIES["nullable"]:
        assert model.predict(library(shuffled)).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="missing: 'age'"):
        model.predict(library({"other": second}))
    with pytest.raises(ValueError, match="'age' holds 'old' where a number is expected"):
        model.predict(library(columns | {"age": ["1", "old", "1", "2"]}))
    with pytest.raises(ValueError, match="'age' holds date"):
        model.predict(library(columns | {"age": [date(2020, 1, 1)] * 4}))


def test_without_names_on_both_sides_columns_match_by_position():
    frame = pd.DataFrame({"a": [1, 2, 2], "b": ["x", "x", "y"]})
    for unnamed in (frame.to_numpy(), frame.set_axis([7, 3], axis=1)):
        with pytest.warns(UserWarning, match="X does not have valid feature names"):
            assert memorise(frame).predict(unnamed).tolist() == [0, 1, 2]
        model = memorise(unnamed)
        assert not hasattr(model, "feature_names_in_")
        with pytest.warns(UserWarning, match="X has feature names"):
            assert model.predict(frame).tolist() == [0, 1, 2]


def test_a_structured_array_has_named_columns():
    frame = pd.DataFrame({"a": [1.0, 2, 2], "b": ["x", "x", "y"]})
    records = np.array([("x", 1), ("x", 2), ("y", 2)], dtype=[("b", "U1"), ("a", "f8")])
    assert memorise(frame).predict(records).tolist() == [0, 1, 2]
    assert memorise(records).predict(frame).tolist() == [0, 1, 2]


def test_ambiguous_names_are_refused():
    with pytest.raises(ValueError, match="2 columns named 'a'"):
        memorise(pd.DataFrame([[1, 2]], columns=["a", "a"]))
    with pytest.raises(TypeError, match="a column named 0"):
        memorise(pd.DataFrame([[1, 2]], columns=["a", 0]))


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("from_dtype", ["number", "nominal"]),
        (None, ["number", "number"]),
        ([], ["number", "number"]),
        (["zip"], ["nominal", "number"]),
        (np.array([0, 1]), ["nominal", "nominal"]),
        ([True, False], ["nominal", "number"]),
        (pd.Series([False, True]), ["number", "nominal"]),
    ],
)
def test_categorical_features_overrides_the_dtypes(choice, expected):
    frame = pd.DataFrame({"zip": [75001, 10115], "stars": pd.Categorical([5, 3])})
    assert kinds(memorise(frame, categorical_features=choice)) == expected


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (None, "'city' holds 'Paris' .* list it in categorical_features"),
        (["town"], "'town', but X has no such column"),
        ([2], "integers from 0 to 1"),
        ([0.5], "categorical_features"),
        ([True], "mask of 2 booleans"),
        ("city", "categorical_features"),
    ],
)
def test_bad_categorical_features_are_refused(choice, message):
    frame = pd.DataFrame({"zip": [75001, 10115], "city": ["Paris", "Berlin"]})
    with pytest.raises(ValueError, match=message):
        memorise(frame, categorical_features=choice)


@pytest.mark.parametrize("library", ["objects", "nullable", "polars"])
def test_id3_takes_few_integers_as_levels(library):
    columns = {
        "ten": [*range(1, 11), None],
        "eleven": list(range(11)),
        "flag": [True] * 10 + [False],
        "floats": [1.0] * 10 + [2.0],
    }
    expected = ["nominal", "number", "nominal", "number"]
    y = np.arange(11) % 2
    assert kinds(ID3Classifier().fit(LIBRARIES[library](columns), y)) == expected
    assert kinds(ID3Classifier().fit(list(zip(*columns.values(), strict=True)), y)) == expected


def test_listing_some_columns_leaves_other_text_as_it_would_be():
    frame = pd.DataFrame(
        {
            "zip": [1234, 9876],
            "home": ["rent", "own"],
            "region": pd.Categorical(["north", "south"]),
            "branch": ["007", "120"],
            "opened": ["2021-01-05", "2021-01-06"],
            "rooms": ["1", "2"],
        }
    )
    expected = ["nominal", "nominal", "nominal", "nominal", "date", "number"]
    for listed in (["zip"], {"zip"}, [0]):
        assert kinds(memorise(frame, categorical_features=listed)) == expected


def test_the_level_limit():
    ids = np.arange(65_535)
    for column in (ids, np.char.add("id", ids.astype(str))):
        model = DecisionTreeClassifier(categorical_features=[0], max_depth=1)
        with pytest.raises(ValueError, match="Column 0 has more than 65,534 levels"):
            model.fit(column[:, None], ids % 2)
        assert model.fit(column[1:, None], ids[1:] % 2).score(column[1:, None], ids[1:] % 2) == 1


@pytest.mark.parametrize("ordered", [False, True])
def test_arrow_dictionaries_that_outgrow_their_indices_or_hold_nulls(ordered):
    parts = [[*(f"{part}{n:02}" for n in range(70)), None] for part in "ab"]
    indices = pa.array([*range(71), None] * 2, pa.int8())
    chunks = [pa.DictionaryArray.from_arrays(indices, part, ordered=ordered) for part in parts]
    column = pa.chunked_array([chunks[0], chunks[0][:0], chunks[1], chunks[1]])
    plain = pd.DataFrame({"x": column.to_pylist()})
    y = plain["x"].fillna("gap")
    for frame in (
        pa.table({"x": column}),
        pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(column)}),
    ):
        model = DecisionTreeClassifier().fit(frame, y)
        assert model.schema_.features[0].levels == (*parts[0][:-1], *parts[1][:-1])
        assert model.predict(plain).tolist() == model.predict(frame).tolist() == y.tolist()


@pytest.mark.parametrize("last", [2.5, np.nan])
@pytest.mark.parametrize("fill", [0, np.nan])
def test_sparse_pandas_columns_of_several_types(last, fill):
    dense = pd.DataFrame(
        {"x": [0, 1.5, 0, last], "flag": [True, False, False, False], "n": [0, 0, 7, 0]}
    )
    types = {"x": pd.SparseDtype(float, fill), "flag": "Sparse[bool]", "n": "Sparse[int8]"}
    frame = dense.astype(types)
    for fitted, asked in ((frame, dense), (dense, frame)):
        assert memorise(fitted).predict(asked).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("api", [narwhals, nw_v1, nw_v2])
def test_frames_wrapped_by_narwhals(library, api):
    frame = api.from_native(LIBRARIES[library]({"x": [1.0, 2, 2], "town": ["a", "a", "b"]}))
    model = DecisionTreeClassifier().fit(frame, frame["town"])
    assert model.feature_names_in_.tolist() == ["x", "town"]
    assert model.predict(frame).tolist() == ["a", "a", "b"]


def test_what_is_not_yet_a_table_is_refused_with_what_to_pass():
    for path in ("loans.csv", Path("loans.csv")):
        with pytest.raises(ValueError, match=r"X is a path.*read_csv"):
            DecisionTreeRegressor().fit(path, [1])
    with duckdb.connect() as database:
        lazy = pl.LazyFrame({"a": [1]})
        for query in (lazy, narwhals.from_native(lazy), database.sql("SELECT 1 AS a")):
            with pytest.raises(TypeError, match=r"collect\(\) in polars or df\(\) in DuckDB"):
                DecisionTreeRegressor().fit(query, [1])
    with pytest.raises(TypeError, match="not a RecordBatchReader"):
        DecisionTreeRegressor().fit(pa.table({"a": [1]}).to_reader(), [1])


def test_a_list_of_dicts_is_refused_with_the_way_out():
    with pytest.raises(TypeError, match="Make a data frame"):
        memorise([{"a": 1}, {"a": 2}])
