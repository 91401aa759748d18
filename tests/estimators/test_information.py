"""The information measures against published figures, SciPy and scikit-learn."""

import math
from collections import Counter
from datetime import date
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.metrics import mutual_info_score

from fasttree import conditional_entropy, entropy, gain_ratio, gini, information_gain, joint_entropy

FISH = ["yes", "yes", "no", "no", "no"]

# Quinlan (1986), Induction of Decision Trees, table 1, by first letters.
PLAY = list("NNPPPNPNPPPPPN")
WEATHER = {
    "outlook": list("ssorrrossrsoor"),
    "temperature": list("hhhmcccmcmmmhm"),
    "humidity": list("hhhhnnnhnnnhnh"),
    "windy": list("ftfffttfffttft"),
}


def counted_entropy(labels):
    return scipy.stats.entropy(list(Counter(labels).values()), base=2)


def test_published_entropies():
    assert entropy(FISH) == 0.9709505944546686
    assert entropy(["maybe", *FISH[1:]]) == 1.3709505944546687
    assert entropy(load_iris().target) == 1.584962500721156
    assert gini(FISH) == pytest.approx(0.48)


def test_quinlans_gains():
    gains = [information_gain(PLAY, values) for values in WEATHER.values()]
    assert gains == pytest.approx([0.247, 0.029, 0.152, 0.048], abs=5e-4)
    assert gain_ratio(PLAY, WEATHER["outlook"]) == pytest.approx(0.156, abs=5e-4)


@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from("abc")), min_size=1, max_size=60))
def test_measures_match_counting(pairs):
    a, b = map(list, zip(*pairs, strict=True))
    gain = mutual_info_score(a, b) / math.log(2)
    assert entropy(a) == pytest.approx(counted_entropy(a))
    assert gini(a) == pytest.approx(np.not_equal.outer(a, a).mean())
    assert joint_entropy(a, b) == entropy(pairs) == pytest.approx(counted_entropy(pairs))
    assert conditional_entropy(a, b) == pytest.approx(counted_entropy(a) - gain)
    assert information_gain(a, b) == pytest.approx(gain)
    assert gain_ratio(a, b) * counted_entropy(b) == pytest.approx(gain)


@pytest.mark.parametrize("scale", [1, 1e-300, 1e307])
@pytest.mark.parametrize(
    "measure", [entropy, gini, joint_entropy, conditional_entropy, information_gain, gain_ratio]
)
def test_weights_count_as_repeats(measure, scale):
    counts = np.arange(14) % 5
    columns = [PLAY] if measure in (entropy, gini) else [PLAY, WEATHER["outlook"]]
    repeated = measure(*(np.repeat(column, counts) for column in columns))
    assert measure(*columns, sample_weight=counts * scale) == pytest.approx(repeated)


@pytest.mark.parametrize(
    "labels",
    [
        [2**70, 2**70, 2**70 + 1, 2**70 + 1, 2**70 + 1],
        [1, 1, "1", "1", "1"],
        [0.5, 0.5, None, math.nan, pd.NA],
        np.array([0.0, -0.0, np.nan, -np.nan, np.nan]),
        np.array([2**63, 2**63, 2**63 + 1, 2**63 + 1, 2**63 + 1], np.uint64),
        np.array([True, True, False, False, False]),
        np.array(FISH, "S"),
        [date(2020, 1, 1)] * 2 + [date(2020, 1, 2)] * 3,
        pd.Series([0, 0, None, None, None], dtype="Int64"),
        pd.Series([(1, 2), (1, 2), (1, 3), (1, 3), (1, 3)]),
        pd.Categorical(FISH, categories=["yes", "unused", "no"]),
        pd.to_datetime(["2020-01-01", "2020-01-01", None, None, None]),
        pl.Series(FISH),
        pa.array(FISH),
    ],
)
def test_labels_of_any_type(labels):
    assert entropy(labels) == pytest.approx(0.9709505944546686)
    assert conditional_entropy(FISH, labels) == 0


@pytest.mark.parametrize("dtype", ["i2", "i4", "i8", "f8", "U3", "U11", "S5", "S7", "O"])
def test_many_distinct_labels(dtype):
    labels = np.random.default_rng(0).integers(0, 60_000, 100_000).astype(dtype)[::-1]
    assert entropy(labels) == pytest.approx(counted_entropy(labels.tolist()), rel=1e-12)


def test_several_given_columns_act_as_one():
    assert conditional_entropy(PLAY, pd.DataFrame(WEATHER)) == 0


def test_constant_labels_give_positive_zero():
    for value in (entropy(["a", "a"]), gini([3]), gain_ratio(FISH, [1] * 5)):
        assert repr(value) == "0.0"


@pytest.mark.parametrize("measure", [entropy, gini])
@pytest.mark.parametrize(
    "shares",
    [
        [0.9, 0.1],
        (0.5, 0.5),
        [0.33] * 3,
        [0, 0.25, 0.75],
        np.full(10, 0.1, np.float32),
        [Fraction(1, 3), Fraction(2, 3)],
        pd.Series(FISH).value_counts(normalize=True),
        pl.Series([0.2, 0.8]),
    ],
)
def test_shares_are_not_taken_for_labels(measure, shares):
    with pytest.raises(ValueError, match=f"{measure.__name__} takes labels"):
        measure(shares)


@pytest.mark.parametrize("labels", [[0, 1], [1.0, 0.0], [0.5, 0.25], [1.5, -0.5], ["0.9", "0.1"]])
def test_numbers_that_are_not_shares_are_labels(labels):
    assert (entropy(labels), gini(labels)) == (1, 0.5)


def test_bad_input_is_refused():
    for labels in ([], "text", np.zeros((2, 2, 2))):
        with pytest.raises(ValueError, match="y must be a sequence of labels"):
            entropy(labels)
    with pytest.raises(ValueError, match="differ in length: 5 and 4"):
        information_gain(FISH, [1, 2, 3, 4])
    with pytest.raises(ValueError, match="Negative values in sample_weight"):
        gini([0, 1], sample_weight=[1, -1])
