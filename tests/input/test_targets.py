"""Labels, regression targets and weights."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.class_weight import compute_sample_weight

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._input.targets import label_codes

X = np.arange(4.0).reshape(-1, 1)
Colour = Enum("Colour", ["BLUE", "RED"])


@pytest.mark.parametrize(
    ("low", "high", "container", "kind"),
    [
        (-3, 7, list, "i"),
        (-4, 7, lambda y: np.array(y, ">i2"), "i"),
        (-5, 7, lambda y: pd.Series(y, dtype="Int64"), "i"),
        (-3, 7, lambda y: pd.Categorical(y, categories=[7, 0, -3]), "i"),
        (-6, 7, lambda y: np.array(y, object), "i"),
        (2**53, 2**53 + 1, np.array, "i"),
        (2**64 - 2, 2**64 - 1, pd.Series, "u"),
        (-1, 2**63 + 1, list, "O"),
        (2**70, 2**70 + 1, list, "O"),
        (0.0, 1e20, list, "f"),
        (False, True, pl.Series, "b"),
        ("a", "naïve", np.array, "U"),
        ("a", "b", pd.Series, "O"),
        ("a", "b", pa.array, "O"),
        (b"a", b"bc", np.array, "S"),
        (1, "1", list, "O"),
        ((1, 2), (1, 3), pd.Series, "O"),
        (Colour.BLUE, Colour.RED, list, "O"),
        (Decimal("0.1"), Decimal("0.2"), list, "O"),
        (date(2020, 1, 1), date(2021, 1, 1), list, "O"),
        (date(2020, 1, 1), date(2021, 1, 1), pl.Series, "M"),
        (time(1), time(2), pl.Series, "O"),
        (datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC), pd.Series, "O"),
    ],
)
def test_labels_come_back_as_given(low, high, container, kind):
    labels = [high, low, low, high]
    model = DecisionTreeClassifier().fit(X, container(labels))
    assert model.classes_.tolist() == [low, high]
    assert model.classes_.dtype.kind == kind
    assert model.predict(X).tolist() == labels
    for y in (container(labels), pd.Series(labels, dtype=object), model.predict(X)):
        assert label_codes(y, [model.classes_], 4).tolist() == [[1, 0, 0, 1]]


def test_label_codes_match_by_value_and_mark_strangers():
    days = np.array(["2020-01-01", "2020-01-02"], "M8[D]")
    y = pd.DataFrame(
        {"n": [2.0, 1, 5], "day": pd.to_datetime(["2020-01-02", "2020-01-09", "2020-01-01"])}
    )
    assert label_codes(y, [np.array([1, 2]), days], 3).tolist() == [[1, 0, -1], [1, -1, 0]]
    with pytest.raises(ValueError, match="y has 2 outputs, but the model has 1"):
        label_codes(y, [days], 3)


def test_zeros_of_either_sign_are_one_class():
    assert DecisionTreeClassifier().fit(X, np.array([0.0, -0.0, 1, 1])).n_classes_ == 2


def test_each_output_of_a_frame_keeps_its_type():
    y = pd.DataFrame({"size": [1, 1, 2, 2], "name": ["a", "long", "a", "long"]})
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y.to_numpy().tolist()
    words = np.array([["a", "longer"], ["b", "longest"]] * 2)
    assert_array_equal(DecisionTreeClassifier().fit(X, words).predict(X), words)


@pytest.mark.parametrize(
    "y",
    [
        [1, 2, 4, 8],
        ["1", "2", "4", "8"],
        [Decimal(1), 2, 4.0, np.float32(8)],
        np.array([1, 2, 4, 8], ">f4"),
        np.array([1, 2, 4, 8], "m8[D]"),
        np.array([[1], [2], [4], [8]]),
        pd.Series([1, 2, 4, 8], dtype="UInt8"),
        pd.Series([1, 2, 4, 8], dtype="category"),
        pl.DataFrame({"y": [1, 2, 4, 8]}),
    ],
)
def test_regression_targets_of_any_number_type(y):
    assert DecisionTreeRegressor().fit(X, y).predict(X).tolist() == [1, 2, 4, 8]


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        ([0, 1, 1, np.nan], ValueError, "y contains NaN"),
        (["0", "1", "1", np.nan], ValueError, "y contains NaN"),
        ([0, 1, 1, None], ValueError, "y contains NaN"),
        (pd.Series([0, 1, 1, pd.NA], dtype="Int64"), ValueError, "y contains NaN"),
        (pd.Series([0, 1, 1, None], dtype="category"), ValueError, "y contains NaN"),
        (pl.Series([True, False, True, None]), ValueError, "y contains NaN"),
        (np.array([0, 1, 1, "NaT"], "m8[s]"), ValueError, "y contains NaN"),
        (np.ma.masked_equal([0, 1, 1, 2], 2), ValueError, "y contains NaN"),
        ([0, 1, 1, np.inf], ValueError, "y contains infinity"),
        (np.array([0, 1, 1, 1j]), ValueError, "Complex data not supported"),
        ([0, 1, 1, 1j], ValueError, "Complex data not supported"),
        ([0, 1, 1], ValueError, "labels=3 does not match number of samples=4"),
        (np.zeros((4, 0)), ValueError, "y should be a 1d array"),
        (np.zeros((4, 1, 1)), ValueError, "y should be a 1d array"),
        (None, ValueError, "requires y to be passed"),
        (sparse.csr_array(X), TypeError, "dense data is required"),
    ],
)
def test_bad_targets_are_refused(estimator, y, error, message):
    with pytest.raises(error, match=message):
        estimator().fit(X, y)


def test_targets_of_the_other_task_are_refused():
    for y in (np.array([0, 1, 1, 0.5]), [0, 1, 1, 0.5]):
        with pytest.raises(ValueError, match=r"continuous\. y holds 0\.5"):
            DecisionTreeClassifier().fit(X, y)
    with pytest.raises(ValueError, match="y holds 'no' where a number is expected"):
        DecisionTreeRegressor().fit(X, ["no", "no", "yes", "yes"])


def test_poisson_needs_a_positive_target_with_weight():
    with pytest.raises(ValueError, match="y is not positive"):
        DecisionTreeRegressor(criterion="poisson").fit(X, [0, 0, 0, 5], sample_weight=[1, 1, 1, 0])


def test_a_label_per_row_is_refused_unless_the_tree_is_small():
    ids = np.arange(100_000)
    with (
        pytest.warns(UserWarning, match="greater than 50%"),
        pytest.raises(ValueError, match=r"100,000 classes.* GiB"),
    ):
        DecisionTreeClassifier().fit(ids[:, None], ids)
    with pytest.warns(UserWarning, match="greater than 50%"):
        model = DecisionTreeClassifier(max_depth=1).fit(np.zeros((100_000, 1)), ids)
    assert model.n_classes_ == 100_000


@pytest.mark.parametrize(
    ("weights", "total"),
    [(2, 8), ([1, 2, 3, 4], 10), (pd.Series([1, 2, 3, 4], dtype="Int8"), 10), (X[:, 0] > 0, 3)],
)
def test_forms_of_sample_weight(weights, total):
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 1], sample_weight=weights)
    assert model.tree_.weighted_n_node_samples[0] == total


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1, 1], "Negative values in sample_weight"),
        (-1, "Negative values in sample_weight"),
        ([1, None, 1, 1], "sample_weight contains NaN"),
        ([1, np.inf, 1, 1], "sample_weight contains NaN or infinity"),
        ([0, 0, 0, 0], "weight zero"),
        ([1, 1, 1], r"expected \(4,\)"),
        (np.ones((4, 1)), r"expected \(4,\)"),
        (["a"] * 4, "sample_weight holds 'a'"),
    ],
)
def test_bad_sample_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier().fit(X, [0, 0, 1, 1], sample_weight=weights)


@pytest.mark.parametrize(
    ("y", "class_weight"),
    [
        ([0, 1, 1, 1], "balanced"),
        ([0, 1, 1, 2], {1: 3}),
        ([0, 1, 1, 1], {0: 2, 1: 5, 7: 9}),
        ([[0, 0], [1, 0], [1, 1], [1, 2]], "balanced"),
        ([[0, 0], [1, 0], [1, 1], [1, 2]], [{0: 2, 1: 1}, {0: 3, 1: 0.5, 2: 7}]),
    ],
)
def test_class_weights_match_scikit_learn(y, class_weight):
    weights = np.array([1.0, 2, 3, 4])
    model = DecisionTreeClassifier(class_weight=class_weight).fit(X, y, sample_weight=weights)
    assert weights.tolist() == [1, 2, 3, 4]
    product = weights * compute_sample_weight(class_weight, y)
    expected = DecisionTreeClassifier().fit(X, y, sample_weight=product).tree_
    assert_allclose(model.tree_.weighted_n_node_samples, expected.weighted_n_node_samples)


def test_class_weights_on_text_that_spells_numbers():
    model = DecisionTreeClassifier(class_weight={"1": 3, "2": 1}).fit(X, ["1", "1", "2", "2"])
    assert_allclose(model.tree_.value[0, 0], [0.75, 0.25])


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({0: 0, 1: 0}, "weight zero under"),
        ({0: -1}, "class_weight for 0"),
        ({0: np.nan}, "class_weight for 0"),
        ({0: 1, "1": 2}, r"The classes, \[1\], are not in class_weight"),
        ({0: 1e300}, "sample_weight times class_weight contains NaN or infinity"),
        ([{0: 1}, {0: 1}], "should match number of outputs"),
    ],
)
def test_bad_class_weights_are_refused(class_weight, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(class_weight=class_weight).fit(X, [0, 0, 1, 1], sample_weight=1e10)
