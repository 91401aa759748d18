"""Inputs on which scikit-learn 1.9.1 is wrong, as docs/differences.md lists them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor


def column(values):
    return np.array(values, dtype=float).reshape(-1, 1)


@pytest.mark.parametrize(
    ("values", "threshold"),
    [
        (1.7e9 + np.arange(60), 1700000029.5),
        ([2**24, 2**24 + 1], 2**24 + 0.5),
        (np.arange(1000) * 5e-8, pytest.approx(499.5 * 5e-8, rel=1e-12, abs=0)),
    ],
    ids=["timestamps", "large ids", "small gaps"],
)
def test_close_values_are_told_apart(values, threshold):
    X, y = column(values), np.arange(len(values)) >= len(values) // 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.score(X, y) == 1
    assert model.tree_.threshold[0] == threshold


def test_an_offset_in_y_keeps_its_variance():
    tree = DecisionTreeRegressor().fit(column(range(100)), 1e9 + (np.arange(100) >= 50)).tree_
    assert_allclose(tree.impurity, [0.25, 0, 0])
    assert tree.threshold[0] == 49.5


def test_small_targets_do_not_pass_for_pure():
    X, y = column(range(4)), [0, 0, 1e-8, 1e-8]
    assert_array_equal(DecisionTreeRegressor().fit(X, y).predict(X), y)


def test_a_constant_target_is_not_split_on_rounding_noise():
    model = DecisionTreeRegressor().fit(column(range(100)), np.full(100, 1234.567))
    assert model.get_n_leaves() == 1
    assert_array_equal(model.feature_importances_, [0])


def test_xor_is_learnt_whatever_its_two_values():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [1.1, 11.7, 11.7, 1.1]
    assert DecisionTreeRegressor().fit(X, y).get_n_leaves() == 4


def test_ties_are_settled_alike_in_every_fit():
    fits = [DecisionTreeClassifier().fit([[0, 0], [1, 1]], [0, 1]) for _ in range(40)]
    assert {model.predict([[0, 1]])[0] for model in fits} == {0}


def test_fractional_weights_leave_a_pure_node_pure():
    model = DecisionTreeClassifier(class_weight="balanced")
    assert model.fit(column(range(100)), np.arange(100) >= 63).get_n_leaves() == 2


def test_negative_weights_are_refused():
    with pytest.raises(ValueError, match=r"(?i)negative"):
        DecisionTreeClassifier().fit(column([0, 1, 2]), [0, 1, 0], sample_weight=[2, -1, 2])


def test_refits_see_the_same_constraint():
    model = DecisionTreeClassifier(monotonic_cst=np.array([1], dtype=np.int8))
    assert [model.fit(column([0, 1]), [0, 1]).get_n_leaves() for _ in range(3)] == [2, 2, 2]


def test_a_first_nan_follows_the_rows_and_not_the_weight():
    """The rule is scikit-learn's too: ordinary results depend on it."""
    model = DecisionTreeClassifier()
    model.fit(column([0, 0, 0, 1]), [0, 0, 0, 1], sample_weight=[1, 1, 1, 100])
    assert model.predict([[np.nan]]) == [0]


def test_huge_targets_do_not_overflow_the_search():
    model = DecisionTreeRegressor().fit(column(range(4)), [0, 0, 0, 1e160])
    assert model.get_n_leaves() == 2
    assert_array_equal(model.feature_importances_, [1])


def test_drawing_goes_on_until_a_feature_has_a_valid_split():
    X, y = np.column_stack([[0, 0, 0, 1], [0, 0, 1, 1]]), [0, 0, 1, 1]
    for seed in range(10):
        model = DecisionTreeClassifier(max_features=1, min_samples_leaf=2, random_state=seed)
        assert model.fit(X, y).tree_.feature[0] == 1


def test_class_weights_find_labels_that_look_like_numbers():
    model = DecisionTreeClassifier(class_weight={"1": 3, "2": 1}).fit([[0], [0]], ["1", "2"])
    assert_allclose(model.predict_proba([[0]]), [[0.75, 0.25]])


def test_class_weights_that_are_all_zero_are_refused():
    with pytest.raises(ValueError, match="zero"):
        DecisionTreeClassifier(class_weight={0: 0, 1: 0}).fit([[0], [1]], [0, 1])


def test_poisson_makes_no_leaf_of_zeros():
    """The rule is scikit-learn's too."""
    X = column(range(4))
    model = DecisionTreeRegressor(criterion="poisson").fit(X, [0, 0, 4, 4])
    assert_allclose(model.predict(X), [4 / 3, 4 / 3, 4 / 3, 4])


def test_a_constraint_on_a_single_class_is_harmless():
    model = DecisionTreeClassifier(monotonic_cst=[1]).fit(column(range(4)), [7, 7, 7, 7])
    assert_array_equal(model.predict_proba([[0]]), [[1]])
