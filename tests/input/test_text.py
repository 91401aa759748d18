"""Text that stands for numbers, amounts, dates or times, and codes that only look so."""

from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fasttree import DecisionTreeRegressor
from fasttree._input.table import read_training

DAYS = pd.date_range("2021-01-05 09:30", periods=200, freq="1447min")


def frame(values):
    return pd.DataFrame({"x": values})


def memorise(X, **parameters):
    """A tree that predicts each training row's position, where the rows differ."""
    return DecisionTreeRegressor(**parameters).fit(X, np.arange(len(X)))


def kind(X, **parameters):
    return memorise(X, max_depth=1, **parameters).schema_.features[0].kind


def assert_read_alike(texts, values):
    (table, schema), (expected, expected_schema) = map(read_training, (frame(texts), frame(values)))
    assert schema == expected_schema
    assert_array_equal(table.data, expected.data)


@pytest.mark.parametrize("spelling", [" {}", "{}", "{}.5", "{}e-3"])
def test_text_that_spells_numbers_is_read_as_numbers_with_a_warning(spelling):
    texts = [spelling.format(number) for number in range(200)]
    with pytest.warns(UserWarning, match="'x' holds numbers typed as text.*category dtype"):
        model = memorise(frame(texts))
    assert model.predict(frame(list(map(float, texts)))).tolist() == list(range(200))


AMOUNTS = ["{},5", "$1,{:03}.00", "{}%", "{} kg", "{}.5kg", "EUR {}.5", "{} €", "R$ {}", "{}°C",
           "{} km/h", "{} sq ft", "{} months", "({}.50)", "{}.2M", "${}/month", '{}.5"',
           "{} years old", "{} sq. ft.", "{}.1 l/100km", "1.{:03},50", "1,23,{:03}"]  # fmt: skip


@pytest.mark.parametrize(
    "values",
    [
        *([form.format(n) for n in range(size)] for form in AMOUNTS for size in (20, 400)),
        *([f"{tag} {n}.50" for n in range(50)] for tag in ("PHP", "eur", "R")),
        [f"{n}{magnitude}" for n in range(1, 40) for magnitude in "KM"],
        ["12.5kg", "13kg", "?"],
        [*map(str, range(200)), "?"],
        [*map(str, range(200)), ""],
        [*np.arange(0.5, 200), "n/a"],
    ],
    ids=lambda values: f"{values[1]} to {values[-1]}",
)
def test_amounts_are_refused(values):
    X = frame(values * 2)
    with pytest.raises(ValueError, match=r"'x' looks like numbers.*to_numeric.*categorical_f"):
        memorise(X)
    assert kind(X, categorical_features=["x"]) == kind(X.astype("category")) == "nominal"


@pytest.mark.parametrize(
    "values",
    [
        ["1", "2", "3"],
        ["2", "4", "5more"],
        [" 36 months", " 60 months"],
        ["1.6", "2.0", "electric"],
        ["09:00", "13:00"],
        ["may", "jun", "jul"],
        ["0-10", "10-30", ">60"],
        ["<$50k", ">$50k"],
        ["S", "XL", "2XL", "3XL"],
        ["3G", "4G", "5G"],
        ["Q1 2020", "Q2 2020", "Q1 2021"],
        ["3 Series 2019", "5 Series 2020"],
        ["2.x", "3.x"],
        ["PHP 7.4", "PHP 8.1"],
        ["1.10.20", "2.15.30"],
        *([form.format(n) for n in range(10, 99)] for form in ("{}th", "9{}xx", "1{} 55")),
        [f"10.20.30.{host}" for host in range(10, 99)],
        [f"{year}{form}" for year in range(1, 8) for form in "abc"],
        *([form.format(n) for n in range(200)] for form in ("L{}", "shop {}", "SKU {}", "E{}.9")),
        *([form.format(n) for n in range(200)] for form in ("1.2.{}", "10.0.0.{}", "2021-{:04}")),
        [*map(str, range(10_000, 11_000)), "01234"],
        [f"{row}{seat}" for row in range(1, 40) for seat in "ABCD"],
        [*map(str, range(150)), *(f"PC {number}" for number in range(50))],
    ],
    ids=lambda values: values[-1],
)
def test_codes_are_levels(values):
    assert memorise(frame(values * 2), max_depth=1).schema_.features[0].levels == (*sorted(values),)


@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize(
    "form",
    ["%d %b %Y", "%B %d, %Y", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%Y/%m/%d", "%b-%Y",
     "%Y-%m",
     "%d-%b-%y", "%d%b%Y", "%a, %d %b %Y %H:%M:%S GMT", "%m/%d/%Y %I:%M %p", "%c"],
)  # fmt: skip
def test_other_dates_are_refused(form, size):
    X = frame(DAYS[:size].strftime(form))
    with pytest.raises(ValueError, match=r"'x' looks like dates.*to_datetime.*categorical_f"):
        memorise(X)
    assert kind(X, categorical_features=["x"]) == "nominal"


@pytest.mark.parametrize("form", ["{}. März 20{}", "{} janvier 20{}", "{} de mayo de 20{}"])
def test_dates_in_other_languages_are_refused(form):
    with pytest.raises(ValueError, match="'x' looks like dates"):
        memorise(frame([form.format(day, year) for day in range(1, 29) for year in (20, 21)]))


@given(st.lists(st.dates(), min_size=1), st.sampled_from([None, "", " "]))
def test_iso_dates_are_dates(days, gap):
    assert_read_alike([*map(date.isoformat, days), gap], [*days, None])


@given(st.lists(st.datetimes(), min_size=1), st.sampled_from("T "))
def test_iso_datetimes_are_datetimes(moments, separator):
    assert_read_alike(
        [each.isoformat(separator) for each in moments], pd.Series(moments, dtype=object)
    )


@given(st.lists(st.integers(-14 * 60, 14 * 60), min_size=1, max_size=200))
def test_offsets_are_applied(offsets):
    moments = list(DAYS.tz_localize(UTC).to_pydatetime()[: len(offsets)])
    zones = (timezone(timedelta(minutes=offset)) for offset in offsets)
    local = list(map(datetime.astimezone, moments, zones, strict=True))
    assert_read_alike([each.isoformat() for each in local], moments)
    assert_read_alike([each.strftime("%Y-%m-%d %H:%M%z") for each in local], moments)


def test_short_offsets_nanoseconds_and_times_of_day():
    moments = [datetime(2021, 1, 5, hour, tzinfo=UTC) for hour in (9, 12)]
    assert_read_alike(["2021-01-05T09:00Z", "2021-01-05 09:00:00-03"], moments)
    fine = np.datetime64("2024-05-01", "ns") + np.arange(4).astype("m8[ns]")
    assert_read_alike(fine.astype(str), fine)
    clocks = [time(9, minute) for minute in range(60)]
    assert_read_alike(list(map(str, clocks)), clocks)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pd", "pl", "pa"])
@pytest.mark.parametrize("values", [DAYS.date, DAYS.to_pydatetime(), DAYS.time[:9]])
def test_text_and_times_stand_for_each_other_at_predict(values, library):
    typed, text = library({"x": [*values, None]}), library({"x": [*map(str, values), None]})
    assert memorise(typed).predict(text).tolist() == list(range(len(values) + 1))
    assert memorise(text).predict(typed).tolist() == list(range(len(values) + 1))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("2021-02-30", "does not exist.*2021-02-30"),
        ("unknown", "'unknown'"),
        ("2021-01-05T09:00Z", "with and without a time zone"),
    ],
)
def test_a_bad_value_among_iso_dates_is_named(bad, message):
    good = ["2021-01-05", "2021-01-06"]
    with pytest.raises(ValueError, match=f"'x'.*{message}"):
        memorise(frame([*good, bad]))
    with pytest.raises(ValueError, match=f"'x'.*{message}"):
        memorise(frame(good)).predict(frame([*good, bad]))


def test_text_stands_for_booleans_at_predict():
    model = memorise(frame([False, True, None]))
    assert model.predict(frame(["true", "False", None, True])).tolist() == [1, 0, 2, 1]
