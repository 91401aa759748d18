"""Which values are one level, which are slips for one, and which columns are identifiers."""

import pickle
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fasttree
from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
)
from fasttree._input.table import column_of, read_table, read_training
from fasttree._schema import Feature, Schema


def frame(values):
    return pd.DataFrame({"x": values})


def memorise(X):
    """A tree that predicts the position of each level, and the last one for any other value."""
    return ID3Classifier(categorical_features=["x"]).fit(X, np.arange(len(X)))


def forms(*columns):
    return [each if hasattr(each, "columns") else frame(each) for each in columns]


TENTHS = [Decimal("0.10"), Decimal("0.30"), Decimal("2.00")]
DAYS = [date(2024, 2, day) for day in (1, 2, 3)]
MOMENTS = [datetime(2024, 2, 1, hour, tzinfo=UTC) for hour in (0, 1, 2)]
BANDS = pd.cut([5, 30, 70], [0, 18, 65, 99])
SAME_VALUES = {
    "whole": forms([7, 8, 9], [7.0, 8.0, 9.0], ["7", "8", "9"], [7, "8", Decimal("9.0")]),
    "fractions": forms(
        [0.1, 0.3, 2.0],
        np.float32([0.1, 0.3, 2]),
        ["0.1", "0.3", "2"],
        pd.Categorical(TENTHS),
        pa.table({"x": TENTHS}),
        pl.DataFrame({"x": TENTHS}),
    ),
    "printed": forms([1.5, 2.0, 1e-7], ["1.5", "2.0", "1e-07"]),
    "thirds": forms([1 / 3, 2 / 3, 1], np.float32([1 / 3, 2 / 3, 1])),
    "booleans": forms([False, True], ["False", "True"]),
    "bytes": forms([b"a", b"b"], ["a", "b"]),
    "days": forms(
        DAYS,
        pd.to_datetime(DAYS),
        pd.Categorical(pd.to_datetime(DAYS)),
        pl.DataFrame({"x": DAYS}),
        [str(day) for day in DAYS],
        [f"{day}T00:00:00" for day in DAYS],
    ),
    "times": forms([time(9), time(13, 30)], ["09:00", "13:30"], ["09:00:00", "13:30:00"]),
    "moments": forms(
        MOMENTS,
        [moment.astimezone(timezone(timedelta(hours=2))) for moment in MOMENTS],
        [moment.isoformat() for moment in MOMENTS],
    ),
    "intervals": forms(
        BANDS,
        pd.cut([5, 30, 70], [0.0, 18.0, 65.0, 99.0]),
        pd.IntervalIndex(BANDS),
        BANDS.astype(str),
        pa.Table.from_pandas(frame(BANDS)),
        pa.Table.from_pandas(frame(pd.IntervalIndex(BANDS))),
    ),
}


@pytest.mark.parametrize("tables", SAME_VALUES.values(), ids=SAME_VALUES)
def test_the_same_value_is_the_same_level(tables, tmp_path):
    for fitted in tables:
        fasttree.save(memorise(fitted), tmp_path / "model.json")
        model = fasttree.load(tmp_path / "model.json")
        for asked in tables:
            assert model.predict(asked).tolist() == list(range(len(fitted)))


@given(st.lists(st.tuples(st.integers(-3, 9), st.sampled_from([int, float, str, Decimal]))))
def test_a_column_of_mixed_types_has_the_levels_of_its_text(cells):
    mixed = frame(pd.Series([*(retype(n) for n, retype in cells), "X"], dtype=object))
    text = frame([*(str(n) for n, _ in cells), "X"])
    (table, schema), (expected_table, expected_schema) = read_training(mixed), read_training(text)
    assert schema == expected_schema
    assert_array_equal(table.data, expected_table.data)


@given(st.lists(st.integers(-(10**17), 10**17), min_size=1), st.integers(0, 18))
def test_decimals_are_the_same_numbers_in_every_library(digits, scale):
    decimals = [Decimal(each).scaleb(-scale) for each in digits]
    for library in (pd.DataFrame, pl.DataFrame, pa.table):
        table, _ = read_training(library({"x": decimals}))
        assert column_of(table, 0).tolist() == list(map(float, decimals))


def test_values_that_only_resemble_each_other_stay_apart():
    for values in (["7", "07", "7.0", " 7", "a", "A"], [0.1, 0.1 + 1e-12, 0.5, 0.5 + 1e-12]):
        assert memorise(frame(values)).predict(frame(values)).tolist() == list(range(len(values)))
    _, schema = read_training(frame([0.1, 0.5]), ["x"])
    assert column_of(read_table(frame([0.1 + 1e-12, 0.5 + 1e-12]), schema), 0).tolist() == [-1, -1]


def test_an_equal_level_wins_where_a_stored_model_has_two_spellings():
    schema = Schema((Feature("x", "nominal", (7, 8, "7", "X")),))
    assert column_of(read_table(frame([7, "7", "8"]), schema), 0).tolist() == [0, 2, 1]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    ("level", "slip"),
    [
        (" pilot", "pilot"),
        ("pilot", "Pilot\t"),
        ("01234", 1234),
        (1234, "01234"),
        ("7", "7.0"),
        ("1000", "1,000"),
        ("1.5", "1,50"),
        (True, "TRUE"),
    ],
)
def test_a_slip_for_a_level_is_an_error(level, slip, ordered):
    model = DecisionTreeRegressor().fit(frame(pd.Categorical([level], ordered=ordered)), [1])
    with pytest.raises(
        ValueError, match=r"only in case.*clean the whole column.*str\.strip"
    ) as caught:
        model.predict(frame([slip]))
    assert all(repr(part) in str(caught.value) for part in ("x", slip, level))
    unused = pd.Categorical([level], categories=[level, slip])
    assert model.predict(frame(unused)).tolist() == [1]


SPELLINGS = ["pilot", "Pilot", "pilot ", b"pilot", "7", "07", "7.0", 7, 7.0, Decimal("7.00"),
             0.1, "0.1", "0.10", np.float32(0.1), True, "True", "TRUE", DAYS[0], str(DAYS[0]),
             datetime(2024, 2, 1), "2024-02-01 00:00:00"]  # fmt: skip


@given(st.lists(st.sampled_from(SPELLINGS), min_size=1))
def test_a_value_seen_at_fit_is_never_taken_for_a_slip(values):
    X = frame(pd.Series(values, dtype=object))
    _, schema = read_training(X, ["x"])
    for batch in (X, *(X[row : row + 1] for row in range(len(X)))):
        assert column_of(read_table(batch, schema), 0).min() >= 0


def test_only_a_sizeable_batch_of_nothing_but_new_levels_warns():
    model = DecisionTreeClassifier().fit(frame(["north", "south", None]), [0, 1, 2])
    with pytest.warns(UserWarning, match="'x' holds none of its fitted levels.*'N'.*'north'"):
        assert set(model.predict(frame(["N", "S"] * 10))) == {2}
    for quiet in (["N", "S"], ["N"] * 99 + ["north"], ["N"] + [None] * 99, [None] * 99):
        assert model.predict(frame(quiet))[0] == 2


IDENTIFIERS = {
    "prefixed": lambda n: f"c{n}",
    "padded": lambda n: f"{n:05}",
    "hyphenated": lambda n: f"A-{n}",
    "card": lambda n: str(4 * 10**15 + n),
    "uuid": lambda n: str(uuid.uuid5(uuid.NAMESPACE_OID, str(n))),
    "mail": lambda n: f"{n}@example.org",
    "address": lambda n: f"{n} Main St",
    "repeats": lambda n: f"c{n - 1 if n % 7 == 1 else n}",
    "gaps": lambda n: f"c{n}" if n % 3 == 0 else None,
    "blanks": lambda n: f"c{n}" if n % 3 == 0 else "",
}


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, ID3Classifier])
@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("spell", IDENTIFIERS.values(), ids=IDENTIFIERS)
def test_an_identifier_is_left_out(spell, dtype, estimator):
    rng = np.random.default_rng(0)
    X = frame(rng.normal(size=300))
    y = X["x"] + rng.normal(size=300) > 0
    with_id = X.assign(who=pd.Series(map(spell, range(300)), dtype=dtype))
    with pytest.warns(UserWarning, match="'who' looks like an identifier"):
        model = estimator(max_depth=3).fit(with_id, y)
    assert model.feature_importances_.tolist() == [1, 0]
    assert_array_equal(model.predict(with_id), estimator(max_depth=3).fit(X, y).predict(X))


def test_a_column_that_is_left_out_is_neither_stored_nor_read(tmp_path):
    X = pd.DataFrame({"who": [f"secret{n}" for n in range(100)], "x": range(100)})
    with pytest.warns(UserWarning, match="'who'"):
        model = DecisionTreeClassifier().fit(X, X["x"] > 40)
    fasttree.save(model, tmp_path / "model.json")
    assert b"secret" not in (tmp_path / "model.json").read_bytes() + pickle.dumps(model)
    unreadable = X.assign(who=[{}] * 100)
    assert_array_equal(fasttree.load(tmp_path / "model.json").predict(unreadable), X["x"] > 40)


def test_without_the_penalty_an_identifier_is_kept_while_a_feature_can_hold_it():
    options = {"keep_identifiers": True}
    ids = frame([f"c{n}" for n in range(65_535)])
    assert read_training(ids[1:], **options)[1].n_levels.tolist() == [65_534]
    with pytest.warns(UserWarning, match="'x' looks like an identifier"):
        assert read_training(ids, **options)[1].n_levels.tolist() == [0]


def test_short_tables_and_repeated_levels_are_no_identifiers():
    days = frame([f"D{n}" for n in range(14)])
    assert ID3Classifier().fit(days, np.arange(14) % 2).get_n_leaves() == 14
    shops = frame([f"shop {n % 500}" for n in range(1500)])
    assert read_training(shops)[1].n_levels.tolist() == [500]


@pytest.mark.parametrize(
    ("level", "given"),
    [
        ("Z\u00fcrich", "Zu\u0308rich"),
        ("Zu\u0308rich", "Z\u00fcrich"),
        ("New York", "New\u00a0York"),
        ("New\u2009York", "New  York"),
        ("Bern", "\ufeffBern\u200b"),
        ("A1", "\uff21\uff11"),
    ],
)
def test_a_level_in_another_unicode_form_or_with_other_spaces_is_a_near_miss(level, given):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"city": [level, "Oslo"]}), [1, 0])
    for rows in {"city": given}, pd.DataFrame({"city": [given, "Oslo"]}):
        with pytest.raises(ValueError, match=r"Column 'city'.*Unicode form"):
            model.predict(rows)


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), RandomForestClassifier(3, max_features=None)]
)
def test_a_used_column_that_has_gone_blank_gets_a_warning(model):
    row = np.arange(64)
    X = pd.DataFrame({"size": row % 4, "city": np.array([*"ab"])[row // 4 % 2], "idle": 1.0})
    X["gappy"] = np.where(row // 8 % 2, np.nan, 1.0)
    model.fit(X, (X["size"] > 1) * 4 + (X["city"] == "a") * 2 + X["gappy"].isna())
    for name in "size", "city":
        with pytest.warns(UserWarning, match=f"Column '{name}' has no value in any of these 64"):
            model.predict(X.assign(**{name: None}))
    for harmless in X.assign(idle=None, gappy=None), X.assign(size=None)[:10]:
        assert len(model.predict(harmless)) == len(harmless)
