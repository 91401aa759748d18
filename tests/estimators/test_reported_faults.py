"""Kinds of fault that are known in decision trees, each as a tiny input of our own.

Every test asserts the right answer, and scikit-learn 1.9.1 fails many: docs/differences.md lists
those. A link is to a user's report. "Variant" marks the report's kind of fault on a harsher input,
and "Policy" a choice that users asked for.
"""

import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz, export_text

nan, inf = np.nan, np.inf


def column(*values):
    return np.array(values, dtype=np.float64).reshape(-1, 1)


def ramp(n):
    return column(*range(n))


# ---- precision and overflow in X


@pytest.mark.parametrize(
    ("X", "threshold"),
    [
        (column(2e-9, 4e-9, 6e-9, 8e-9), pytest.approx(5e-9, rel=1e-12, abs=0)),
        (ramp(1000) * 5e-8, pytest.approx(499.5 * 5e-8, rel=1e-12, abs=0)),
        (1.7e9 + ramp(60), 1700000029.5),
        (1.8e9 + ramp(4), 1800000001.5),
        (2**24 + ramp(2), 2**24 + 0.5),
    ],
    ids=["small values", "small gaps", "timestamps", "few timestamps", "large ids"],
)
def test_close_values_are_told_apart(X, threshold):
    # https://github.com/scikit-learn/scikit-learn/issues/27782, and variants of it
    y = np.arange(len(X)) >= len(X) // 2
    model = DecisionTreeClassifier().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.tree_.threshold[0] == threshold


def test_midpoint_of_huge_values_does_not_overflow():
    # https://github.com/scikit-learn/scikit-learn/pull/10536
    X = np.array([[2.5e38], [3.25e38]], dtype=np.float32)
    model = DecisionTreeRegressor().fit(X, [3.0, 8.0])
    assert np.isfinite(model.tree_.threshold[0])
    assert_array_equal(model.predict(X), [3.0, 8.0])


def test_infinite_values_can_be_predicted():
    # Policy. https://github.com/scikit-learn/scikit-learn/issues/34668
    model = DecisionTreeClassifier().fit(column(1, 2), [0, 1])
    assert_array_equal(model.predict(column(-inf, inf)), [0, 1])


# ---- precision in y and in the weights


@pytest.mark.parametrize("y", [[1e-9, 1e-9, 5e-9, 5e-9], [0, 0, 1e-8, 1e-8]])
def test_small_targets_do_not_pass_for_pure(y):
    # https://github.com/scikit-learn/scikit-learn/issues/29922
    assert_array_equal(DecisionTreeRegressor().fit(ramp(4), y).predict(ramp(4)), y)


@pytest.mark.parametrize(("n_rows", "value"), [(10, 7.3), (100, 1234.567)])
def test_a_constant_target_is_not_split_on_rounding_noise(n_rows, value):
    # https://github.com/grf-labs/grf/issues/539
    model = DecisionTreeRegressor().fit(ramp(n_rows), np.full(n_rows, value))
    assert model.get_n_leaves() == 1
    assert_array_equal(model.feature_importances_, [0])


@pytest.mark.parametrize(("offset", "n_low", "n_high"), [(1e9, 50, 50), (1e8, 4, 2)])
def test_an_offset_in_y_changes_neither_the_variance_nor_the_split(offset, n_low, n_high):
    X, step = ramp(n_low + n_high), np.repeat([0.0, 1.0], [n_low, n_high])
    model = DecisionTreeRegressor().fit(X, offset + step)
    assert_allclose(model.tree_.impurity, [step.var(), 0, 0])
    assert model.tree_.threshold[0] == n_low - 0.5
    assert_array_equal(model.predict(X), offset + step)


def test_huge_targets_do_not_overflow_the_search():
    model = DecisionTreeRegressor().fit(ramp(4), [0, 0, 0, 1e160])
    assert model.get_n_leaves() == 2
    assert_array_equal(model.feature_importances_, [1])


def test_fractional_weights_leave_a_pure_node_pure():
    model = DecisionTreeClassifier(class_weight="balanced")
    assert model.fit(ramp(100), np.arange(100) >= 63).get_n_leaves() == 2


def test_negative_weights_are_refused():
    with pytest.raises(ValueError, match=r"(?i)negative"):
        DecisionTreeClassifier().fit(column(0, 1, 2), [0, 1, 0], sample_weight=[2, -1, 2])


def test_class_weights_that_are_all_zero_are_refused():
    with pytest.raises(ValueError, match="zero"):
        DecisionTreeClassifier(class_weight={0: 0, 1: 0}).fit([[0], [1]], [0, 1])


def test_class_weights_find_labels_that_look_like_numbers():
    model = DecisionTreeClassifier(class_weight={"1": 3, "2": 1}).fit([[0], [0]], ["1", "2"])
    assert_allclose(model.predict_proba([[0]]), [[0.75, 0.25]])


def test_scaling_all_weights_keeps_the_tree():
    # https://github.com/scikit-learn/scikit-learn/issues/4366
    # The cuts at 1.5 and 3.5 tie exactly; either is right, but it must be the same one.
    X, y = ramp(6), [0, 0, 1, 1, 0, 0]
    plain = DecisionTreeClassifier(max_depth=1, random_state=0).fit(X, y)
    scaled = DecisionTreeClassifier(max_depth=1, random_state=0)
    scaled.fit(X, y, sample_weight=np.full(6, 0.1))
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X))


def test_leaf_holding_exactly_the_minimum_weight_is_allowed():
    # Variant of https://github.com/scikit-learn/scikit-learn/issues/4366 (no tie here)
    X, y = ramp(6), [0, 0, 0, 1, 1, 1]
    model = DecisionTreeClassifier(min_weight_fraction_leaf=0.5)
    assert_array_equal(model.fit(X, y, sample_weight=np.full(6, 0.1)).predict(X), y)


def test_sums_are_not_kept_in_float32():
    # https://github.com/uxlfoundation/oneDAL/pull/3360
    # One heavy row stands in for 2**24 ordinary ones.
    X = np.zeros((4, 1), dtype=np.float32)
    model = DecisionTreeRegressor()
    model.fit(X, [0, 1, 1, 1], sample_weight=np.array([2.0**24, 1, 1, 1]))
    assert_allclose(model.predict(X), 3 / (2**24 + 3), rtol=1e-10)


# ---- choice of split


def test_weighted_absolute_error_split():
    # https://github.com/scikit-learn/scikit-learn/issues/32099
    # https://github.com/scikit-learn/scikit-learn/issues/11460
    # The three cuts cost 9, 10 and 7 (without weights: 5, 10 and 7).
    X = ramp(4)
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=1)
    model.fit(X, [0, 6, 7, 11], sample_weight=np.array([1.0, 1, 1, 5]))
    assert_allclose(model.predict(X), [6, 6, 6, 11])
    assert_allclose(model.tree_.impurity[0], 20 / 8)


def test_poisson_children_count_by_their_size():
    # https://github.com/scikit-learn/scikit-learn/issues/22186
    # Giving both children equal say would cut off the 9 alone.
    X = ramp(6)
    model = DecisionTreeRegressor(criterion="poisson", max_depth=1)
    assert_allclose(model.fit(X, [1, 1, 1, 6, 6, 9]).predict(X), [1, 1, 1, 7, 7, 7])


def test_max_depth_holds_with_max_leaf_nodes():
    # https://github.com/scikit-learn/scikit-learn/issues/13149
    model = DecisionTreeRegressor(max_depth=2, max_leaf_nodes=50)
    model.fit(ramp(16), np.arange(16.0))
    assert (model.get_depth(), model.get_n_leaves()) == (2, 4)


def test_ties_are_settled_alike_in_every_fit():
    # Policy. https://github.com/scikit-learn/scikit-learn/issues/8443
    fits = [DecisionTreeClassifier().fit(np.tile(ramp(4), 5), [0, 0, 1, 1]) for _ in range(40)]
    assert {model.tree_.feature[0] for model in fits} == {0}
    assert {model.predict([[0, 3, 3, 3, 3]])[0] for model in fits} == {0}


def test_xor_is_learnt_whatever_its_two_values():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [1.1, 11.7, 11.7, 1.1]
    assert DecisionTreeRegressor().fit(X, y).get_n_leaves() == 4


def test_drawing_goes_on_until_a_feature_has_a_valid_split():
    X, y = np.column_stack([[0, 0, 0, 1], [0, 0, 1, 1]]), [0, 0, 1, 1]
    for seed in range(10):
        model = DecisionTreeClassifier(max_features=1, min_samples_leaf=2, random_state=seed)
        assert model.fit(X, y).tree_.feature[0] == 1


def test_poisson_makes_no_leaf_of_zeros():
    """The rule is scikit-learn's too."""
    X = ramp(4)
    model = DecisionTreeRegressor(criterion="poisson").fit(X, [0, 0, 4, 4])
    assert_allclose(model.predict(X), [4 / 3, 4 / 3, 4 / 3, 4])


def test_refits_see_the_same_constraint():
    X, y = ramp(4), [0, 0, 1, 1]
    constraint = np.array([1], dtype=np.int8)
    model = DecisionTreeClassifier(monotonic_cst=constraint)
    for _ in range(3):
        assert_array_equal(model.fit(X, y).predict(X), y)
        assert model.get_n_leaves() == 2
        assert constraint[0] == 1


def test_a_constraint_on_a_single_class_is_harmless():
    model = DecisionTreeClassifier(monotonic_cst=[1]).fit(ramp(4), [7, 7, 7, 7])
    assert_array_equal(model.predict_proba([[0]]), [[1]])


# ---- missing values


def test_one_value_plus_nan_is_not_constant():
    # https://github.com/scikit-learn/scikit-learn/pull/32274
    X, y = column(nan, 7, nan, 7, 7, nan), [1, 0, 1, 0, 0, 1]
    assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), y)


def test_missing_split_has_its_true_gain():
    # https://github.com/scikit-learn/scikit-learn/issues/32178
    # Missing against present leaves two pure children and gains the whole variance, 4.
    X = np.column_stack([[3, 1, 2, 2, 1, 3], [nan, 5, nan, 8, nan, 6]])
    y = [5, 1, 5, 1, 5, 1]
    for seed in range(8):
        model = DecisionTreeRegressor(min_impurity_decrease=3.9, random_state=seed)
        assert_allclose(model.fit(X, y).tree_.impurity, [4, 0, 0], atol=1e-12)


def test_child_impurities_when_nan_goes_left():
    # https://github.com/scikit-learn/scikit-learn/issues/28316
    # https://github.com/scikit-learn/scikit-learn/issues/32870
    X, y = column(nan, 1, 5, nan, 2, 6), [2, 2, 8, 2, 2, 8]
    for criterion, root in [("squared_error", 8), ("poisson", 4 * np.log(2) / 3)]:
        model = DecisionTreeRegressor(criterion=criterion).fit(X, y)
        assert_allclose(model.tree_.impurity, [root, 0, 0], atol=1e-12)


def test_a_first_nan_follows_the_rows_and_not_the_weight():
    """The rule is scikit-learn's too: ordinary results depend on it."""
    model = DecisionTreeClassifier()
    model.fit(column(0, 0, 0, 1), [0, 0, 0, 1], sample_weight=[1, 1, 1, 100])
    assert model.predict([[np.nan]]) == [0]


def test_decision_path_routes_nan_like_apply():
    # https://github.com/scikit-learn/scikit-learn/pull/32280
    X = column(1, 8, nan, 9, 2)
    model = DecisionTreeClassifier().fit(X, [0, 1, 0, 1, 0])
    visited = model.decision_path(X).toarray()
    assert visited[np.arange(5), model.apply(X)].all()
    assert_array_equal(visited[2], visited[0])


# ---- input containers, size and pickles


def test_read_only_and_strided_arrays():
    # https://github.com/scikit-learn/scikit-learn/issues/15851 (strides are our addition)
    X = np.arange(32, dtype=np.float32).reshape(8, 4)[::-2, ::3]
    y = np.repeat([4.0, 4, 9, 9], 2)[::2]
    weight = np.ones(8)[::2]
    for array in (X, y, weight):
        array.flags.writeable = False
    model = DecisionTreeRegressor().fit(X, y, sample_weight=weight)
    assert_array_equal(model.predict(X), y)
    assert model.decision_path(X).shape == (4, 3)


def test_read_only_array_with_nan():
    # Variant of https://github.com/scikit-learn/scikit-learn/issues/15851
    # pandas 3 hands over such an array for a one-column Int64 or float32 frame with a gap.
    X, y = column(1, 2, nan, 9).astype(np.float32), [3, 3, 7, 7]
    X.flags.writeable = False
    assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), y)


def test_read_only_sparse_matrix():
    # https://github.com/scikit-learn/scikit-learn/issues/25333
    X, y = sparse.csc_matrix(column(0, 3, 0, 4).astype(np.float32)), [0, 1, 0, 1]
    for array in (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), y)


def test_pandas_nullable_columns():
    # https://github.com/scikit-learn/scikit-learn/issues/25953
    X = pd.DataFrame({"visits": [1, 2, None, 9], "site": [4, 4, 4, 4]}, dtype="Int64")
    y = pd.Series([3, 3, 7, 7], dtype="Int64")
    assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), [3, 3, 7, 7])


def test_very_deep_tree_fits_and_pickles():
    # Variant of https://github.com/online-ml/river/issues/1578
    # Alternating labels peel off one row a level, past Python's recursion limit.
    X, y = ramp(1200), np.arange(1200) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert model.get_depth() > 1000
    assert_array_equal(model.predict(X), y)


def test_very_deep_tree_exports():
    # Variant of https://github.com/online-ml/river/issues/1578
    model = DecisionTreeClassifier().fit(ramp(1200), np.arange(1200) % 2)
    try:
        text = export_text(model, max_depth=2)
    except RecursionError:
        text = ""  # keeps a thousand frames out of the failure report
    assert text, "RecursionError while printing the top two levels"


def test_equal_fits_give_equal_pickles():
    # https://github.com/scikit-learn/scikit-learn/pull/27580
    X, y = ramp(9), [0, 1, 1, 0, 2, 2, 0, 1, 2]
    fits = [DecisionTreeClassifier(random_state=3).fit(X, y) for _ in range(4)]
    assert len({pickle.dumps(model) for model in fits}) == 1


# ---- exports


def test_dot_escapes_double_quotes():
    # https://github.com/scikit-learn/scikit-learn/pull/17575
    model = DecisionTreeClassifier().fit(ramp(2), [0, 1])
    for line in export_graphviz(model, class_names=['12" pipe', "other"]).splitlines():
        assert '"' not in re.sub(r'"(?:\\.|[^"\\])*"', "", line), line


def test_dot_html_labels_are_well_formed():
    # https://github.com/scikit-learn/scikit-learn/issues/28339
    model = DecisionTreeClassifier().fit(ramp(2), [0, 1])
    dot = export_graphviz(model, feature_names=["R&D<5"], special_characters=True)
    label = re.search(r"\blabel=<(.*)>", dot).group(1).replace("&le;", "&#8804;")
    assert "R&D<5" in "".join(ElementTree.fromstring(f"<p>{label}</p>").itertext())


def test_text_names_the_missing_value_split():
    # Policy. https://github.com/scikit-learn/scikit-learn/issues/26887
    model = DecisionTreeClassifier().fit(column(1, 2, nan, nan), [0, 0, 1, 1])
    assert re.search(r"missing|nan|null", export_text(model), re.IGNORECASE)
