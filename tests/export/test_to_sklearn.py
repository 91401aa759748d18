import pickle

import numpy as np
import pytest
import sklearn.tree
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor

from view_tables import fit_to_noise, mixed_frame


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
        ("text", "'text' is categorical"),
        ("ordered", "'ordered' is categorical"),
        ("date", "'date' is date"),
        ("extremes", "cannot hold"),
    ],
)
def test_what_scikit_learn_cannot_represent_is_refused(kind, reason):
    with pytest.raises(ValueError, match=reason):
        fit_to_noise(DecisionTreeRegressor, mixed_frame([kind])).to_sklearn()
