"""Kinds of fault that users have reported in decision trees, each as a tiny input of our own.

Every test asserts the right answer; scikit-learn 1.9.1 fails about half.
"Variant": the report's kind of fault on a harsher input. "Policy": a choice that users asked for.
"""

import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz, export_text

nan, inf = np.nan, np.inf


def column(*values):
    return np.array(values, dtype=np.float64).reshape(-1, 1)


def ramp(n):
    return column(*range(n))


# ---- precision and overflow in X


def test_small_feature_values_are_distinct():
    # https://github.com/scikit-learn/scikit-learn/issues/27782
    X, y = column(2e-9, 4e-9, 6e-9, 8e-9), [0, 0, 1, 1]
    assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), y)


def test_float64_timestamps_are_distinct():
    # Variant of https://github.com/scikit-learn/scikit-learn/issues/27782
    X, y = 1_800_000_000 + ramp(4), [0, 0, 1, 1]
    assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), y)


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


def test_small_targets_are_fitted():
    # https://github.com/scikit-learn/scikit-learn/issues/29922
    X, y = ramp(4), [1e-9, 1e-9, 5e-9, 5e-9]
    assert_allclose(DecisionTreeRegressor().fit(X, y).predict(X), y, rtol=1e-12)


def test_constant_target_gives_one_leaf():
    # https://github.com/grf-labs/grf/issues/539
    model = DecisionTreeRegressor().fit(ramp(10), np.full(10, 7.3))
    assert model.get_n_leaves() == 1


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


def test_default_fit_is_repeatable_with_tied_features():
    # Policy. https://github.com/scikit-learn/scikit-learn/issues/8443
    X, y = np.tile(ramp(4), 5), [0, 0, 1, 1]
    roots = {DecisionTreeClassifier().fit(X, y).tree_.feature[0] for _ in range(20)}
    assert len(roots) == 1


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


def assert_dot_quotes_balance(class_name):
    model = DecisionTreeClassifier().fit(ramp(2), [0, 1])
    dot = export_graphviz(model, class_names=[class_name, "other"])
    for line in dot.splitlines():
        assert '"' not in re.sub(r'"(?:\\.|[^"\\])*"', "", line), line


def test_dot_escapes_double_quotes():
    # https://github.com/scikit-learn/scikit-learn/pull/17575
    assert_dot_quotes_balance('12" pipe')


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


# ---- found while probing; no public report seen


def test_offset_targets_are_fitted():
    # No report seen. Adding a constant to y must not change the splits.
    X, step = ramp(6), np.array([0.0, 0, 0, 0, 1, 1])
    model = DecisionTreeRegressor().fit(X, 1e8 + step)
    assert_allclose(model.predict(X) - 1e8, step, atol=1e-6)


def test_fit_leaves_monotonic_cst_alone():
    # No report seen. A second fit must see the same constraint as the first.
    X, y = ramp(4), [0, 0, 1, 1]
    constraint = np.array([1], dtype=np.int8)
    model = DecisionTreeClassifier(monotonic_cst=constraint)
    for _ in range(2):
        assert_array_equal(model.fit(X, y).predict(X), y)
    assert constraint[0] == 1


def test_read_only_array_with_nan():
    # No report seen; a relative of https://github.com/scikit-learn/scikit-learn/issues/15851
    # pandas 3 hands over such an array for a one-column Int64 or float32 frame with a gap.
    X, y = column(1, 2, nan, 9).astype(np.float32), [3, 3, 7, 7]
    X.flags.writeable = False
    assert_array_equal(DecisionTreeClassifier().fit(X, y).predict(X), y)
