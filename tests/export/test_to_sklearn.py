import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.tree
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, export_text

from view_tables import (
    fit_to_noise,
    mixed_frame,
    with_threshold,
    with_unseen_levels,
)


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("max_leaf_nodes", [None, 20])
def test_twin_is_scikit_learns_own_and_predicts_alike(estimator, n_outputs, max_leaf_nodes):
    X = mixed_frame(["float64", "float32", "few_integers", "boolean"]).astype(float)
    model = fit_to_noise(estimator, X, n_outputs, max_leaf_nodes=max_leaf_nodes)
    twin = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert type(twin) is getattr(sklearn.tree, estimator.__name__)
    assert type(twin.tree_).__module__ == "sklearn.tree._tree"
    assert twin.get_params().items() <= model.get_params().items()
    assert_array_equal(twin.apply(X), model.apply(X))
    assert_array_equal(twin.predict(X), model.predict(X))
    assert twin.feature_importances_ == pytest.approx(model.feature_importances_)


@given(st.lists(st.integers(0, 40), min_size=2, max_size=6, unique=True))
def test_refused_exactly_when_float32_merges_separated_values(steps):
    X = 1 + np.array(steps)[:, None] * 2.0**-25
    model = DecisionTreeRegressor().fit(X, steps)
    if len(np.unique(X.astype(np.float32))) == len(X):
        assert_array_equal(model.to_sklearn().predict(X), steps)
    else:
        with pytest.raises(ValueError, match=r"cannot tell apart .* column 'x0'"):
            model.to_sklearn()


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("date", "'date' is date"),
        ("extremes", "cannot hold"),
    ],
)
def test_what_scikit_learn_cannot_represent_is_refused(kind, reason):
    with pytest.raises(ValueError, match=reason):
        fit_to_noise(DecisionTreeRegressor, mixed_frame([kind])).to_sklearn()


def test_an_edited_threshold_is_kept():
    model = with_threshold(DecisionTreeClassifier().fit([[1], [2]], [0, 1]), 7.25)
    assert model.to_sklearn().predict([[7], [8]]).tolist() == [0, 1]


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_twin_routes_levels_gaps_and_unseen_levels_alike(estimator, n_outputs):
    kinds = ["text", "float32", "category", "ordered", "few_integers", "boolean"]
    X, new = mixed_frame(kinds), with_unseen_levels(mixed_frame(kinds, seed=1))
    listed = ["text", "category", "few_integers", "boolean"]
    model = fit_to_noise(estimator, X, n_outputs, categorical_features=listed, level_penalty=0)
    stored = pickle.dumps(model.to_sklearn())
    assert b"fasttree" not in stored
    twin = pickle.loads(stored)
    assert twin.is_categorical_.tolist() == [kind != "float32" for kind in kinds]
    for rows in (X, new, pl.from_pandas(new)):
        assert_array_equal(twin.apply(rows), model.apply(rows))
    assert_array_equal(twin.predict(X), model.predict(X))


def test_levels_survive_the_way_there_and_back():
    X = [["b", 1], ["a", 1], ["c", 1]] * 5
    model = DecisionTreeClassifier().fit(X, [0, 1, 0] * 5)
    twin = model.to_sklearn()
    assert twin.predict(np.array(X[:3], object)).tolist() == [0, 1, 0]
    assert export_text(twin) == export_text(model)


def test_a_split_holds_up_to_256_levels():
    def fitted(n_levels):
        codes = np.arange(n_levels).repeat(5)
        X = pd.DataFrame({"shop": pd.Categorical(codes)})
        return DecisionTreeClassifier().fit(X, codes % 3 == 0), X

    model, X = fitted(256)
    assert_array_equal(model.to_sklearn().predict(X), model.predict(X))
    with pytest.raises(ValueError, match="at most 256 levels, but column 'shop' has 257"):
        fitted(257)[0].to_sklearn()


@pytest.mark.parametrize(
    "values",
    [
        pd.cut([5, 30, 70, np.nan], [0, 18, 65, 99]),
        pd.Series([7, "8", "X", None], dtype=object),
        pd.Series(["None", "nan", "some", None], dtype=object),
    ],
)
def test_twin_knows_levels_that_the_fit_turned_into_text(values):
    X = pd.concat([pd.DataFrame({"x": values, "size": pd.Categorical([1] * 4)})] * 5)
    model = DecisionTreeClassifier().fit(X, [0, 1, 2, 3] * 5)
    assert model.to_sklearn().predict(X).tolist() == [0, 1, 2, 3] * 5


def test_twin_passes_over_an_identifier():
    X = pd.DataFrame({"id": [f"c{row}" for row in range(300)], "x": np.arange(300.0)})
    with pytest.warns(UserWarning, match="identifier"):
        model = DecisionTreeClassifier().fit(X, X["x"] > 30)
    assert_array_equal(model.to_sklearn().predict(X), X["x"] > 30)


def test_dates_as_levels_are_refused():
    model = fit_to_noise(DecisionTreeRegressor, mixed_frame(["date"]), categorical_features=[0])
    with pytest.raises(ValueError, match="all text or all numbers, unlike column 'date'"):
        model.to_sklearn()
