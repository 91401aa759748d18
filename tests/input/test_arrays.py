"""Dense and sparse numeric X, in every form that NumPy and SciPy give it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._input.table import read_training

RNG = np.random.default_rng(0)
X = RNG.integers(0, 9, (60, 4)) * (RNG.random((60, 4)) < 0.6)
y = RNG.normal(size=60)


def assert_same_as_float64(variant, plain=X):
    plain = np.array(plain, dtype=np.float64)
    expected = DecisionTreeRegressor().fit(plain, y)
    model = DecisionTreeRegressor().fit(variant, y)
    assert_array_equal(model.tree_.feature, expected.tree_.feature)
    assert_array_equal(model.tree_.threshold, expected.tree_.threshold)
    assert_array_equal(expected.apply(variant), expected.apply(plain))


def unaligned(array):
    shifted = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", "bBhHiIqQefdg")
def test_every_number_type_and_byte_order(code, order):
    assert_same_as_float64(X.astype(np.dtype(code).newbyteorder(order)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, object])
@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        pytest.param(lambda array: np.repeat(array, 3, axis=1)[:, ::3], id="strided"),
        pytest.param(lambda array: array[::-1, ::-1].copy()[::-1, ::-1], id="reversed"),
        pytest.param(lambda array: np.broadcast_to(array, array.shape), id="read-only"),
        np.ndarray.tolist,
        list,
        pd.DataFrame,
    ],
)
def test_every_layout(layout, dtype):
    assert_same_as_float64(layout(X.astype(dtype)))


def test_booleans_and_unaligned_memory():
    assert_same_as_float64(X > 3, X > 3)
    assert_same_as_float64(unaligned(X.astype(np.float64)))


def test_memory_map(tmp_path):
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    assert_same_as_float64(np.load(tmp_path / "X.npy", mmap_mode="r"))


@pytest.mark.parametrize("dtype", [np.int8, np.float64])
def test_masked_cells_are_missing(dtype):
    assert_same_as_float64(np.ma.masked_equal(X.astype(dtype), 3), np.where(X == 3, np.nan, X))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, object])
def test_integers_past_float32_stay_distinct(dtype):
    ids = np.array([[2**24], [2**24 + 1]], dtype=dtype)
    assert DecisionTreeClassifier().fit(ids, [0, 1]).predict(ids).tolist() == [0, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_floats_are_read_in_place(container, dtype):
    values = np.random.default_rng(0).random((10_000, 100), dtype=dtype)
    table = container(values)
    model = DecisionTreeClassifier(max_depth=1).fit(values[:20], np.arange(20) % 2)
    tracemalloc.start()
    try:
        model.predict(table)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 4


@pytest.mark.parametrize("dtype", [np.int64, np.float32, object])
def test_too_many_rows_are_refused_unread(dtype):
    endless = np.broadcast_to(np.zeros((1, 1000), dtype), (2**31, 1000))
    with pytest.raises(ValueError, match="the limit is 1,073,741,823"):
        DecisionTreeRegressor().fit(endless, np.broadcast_to(0.0, 2**31))
    with pytest.raises(ValueError, match="the limit is 1,073,741,823"):
        DecisionTreeRegressor().fit(sparse.coo_array((2**40, 3)), [0])


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ([1.0, 2.0], ValueError, "Reshape your data"),
        (pd.Series([1.0, 2.0]), ValueError, "Reshape your data"),
        (np.zeros((2, 2, 2)), ValueError, "got 3D array"),
        (None, ValueError, "Expected 2D array"),
        (np.zeros((0, 2)), ValueError, r"0 sample\(s\)"),
        ([[], []], ValueError, r"0 feature\(s\)"),
        ([[1, 2], [3]], ValueError, "not rectangular"),
        ([["a", 2], ["b"]], ValueError, "not rectangular"),
        ([[1j], [2j]], ValueError, "Complex data not supported"),
        ([[10**400], [1]], ValueError, "Column 0 holds an integer too large"),
        ([[1, {}], [2, {}]], TypeError, "Column 1 holds an unhashable"),
        ({"a": [1, 2]}, TypeError, "not a dict"),
        (sparse.csr_array([[np.nan], [1]]), ValueError, "Input X contains NaN"),
        (sparse.csr_array([[1j], [1]]), ValueError, "Complex data not supported"),
    ],
)
def test_bad_tables_are_refused(bad, error, message):
    with pytest.raises(error, match=message):
        DecisionTreeRegressor().fit(bad, [0, 1])


@pytest.mark.parametrize("container", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_every_sparse_format(form, container):
    assert_same_as_float64(container(X).asformat(form))


def test_sparse_with_wide_indices_or_in_a_frame():
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    assert_same_as_float64(matrix)
    assert_same_as_float64(pd.DataFrame(X).astype(pd.SparseDtype(np.int64, 0)))


@given(st.lists(st.tuples(st.integers(0, 59), st.integers(0, 3), st.integers(-2, 2)), min_size=1))
def test_duplicate_and_unsorted_entries_add_up_and_stay_as_given(entries):
    rows, columns, values = np.array(sorted(entries, key=lambda entry: entry[0])).T
    indptr = rows.searchsorted(np.arange(61))
    matrix = sparse.csr_array((values.astype(float), columns.copy(), indptr), shape=(60, 4))
    matrix.has_canonical_format = True  # as after editing the arrays of a canonical matrix
    assert_same_as_float64(matrix, matrix.toarray())
    assert_array_equal(matrix.indices, columns)
    assert_array_equal(matrix.data, values)


@pytest.mark.parametrize(
    ("form", "field", "position", "value"),
    [
        (form, *damage)
        for form in ("csr", "csc", "bsr")
        for damage in [
            ("indices", 3, 1000),
            ("indices", 3, -1),
            ("indptr", 0, -5),
            ("indptr", 1, 10**6),
            ("indptr", -1, 10**6),
            ("indptr", -1, 0),
        ]
    ]
    + [("coo", "row", 0, 60), ("coo", "col", 0, -1)],
)
def test_corrupt_sparse_indices_are_refused(form, field, position, value):
    matrix = sparse.coo_array(X).asformat(form)
    getattr(matrix, field)[position] = value
    with pytest.raises(ValueError, match="corrupt sparse matrix"):
        DecisionTreeRegressor().fit(matrix, y)
    with pytest.raises(ValueError, match="corrupt sparse matrix"):
        DecisionTreeRegressor(max_depth=1).fit(X, y).predict(matrix)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_a_sparse_training_table_shares_no_memory_with_its_matrix(index_type):
    """Another thread could otherwise change the indices after they were checked."""
    matrix = sparse.csr_array(X.astype(np.float64))
    matrix.indices, matrix.indptr = (
        matrix.indices.astype(index_type),
        matrix.indptr.astype(index_type),
    )
    table, _ = read_training(matrix)
    for ours, theirs in zip(table.data, (matrix.indptr, matrix.indices, matrix.data), strict=True):
        assert_array_equal(ours, theirs)
        assert not np.shares_memory(ours, theirs)


def test_sparse_has_no_categories():
    with pytest.raises(ValueError, match="Sparse X cannot have categorical_features"):
        DecisionTreeRegressor(categorical_features=[0]).fit(sparse.csr_array(X), y)
    with pytest.raises(ValueError, match="X is sparse"):
        DecisionTreeRegressor(categorical_features=[0]).fit(X, y).predict(sparse.csr_array(X))


@pytest.mark.parametrize("dtype", ["M8[D]", "m8[s]"])
def test_masked_times_are_missing(dtype):
    times = np.ma.array(np.arange(4).astype(dtype)[:, None], mask=[0, 0, 1, 0])
    model = DecisionTreeClassifier().fit(times, [0, 0, 1, 0])
    assert model.predict(np.array([[2], ["NaT"]], object).astype(dtype)).tolist() == [0, 1]
