"""Searches over lookahead trees, which are grown anew for every candidate."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from fasttree import TreeSearchCV, plot_pruning

from oracle import assert_same_tree
from small_trees import LOSSES, lookahead


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=150), "b": rng.normal(size=150)})
    X["shop"] = [*rng.choice(list("vwxyz"), 149), "rare"]
    return X, ((X["a"] * X["b"] > 0) ^ (rng.random(150) < 0.15)).astype(int)


def assert_same_search(ours, theirs):
    for name in "split0_test_score", "split1_test_score", "rank_test_score":
        assert_allclose(ours.cv_results_[name], theirs.cv_results_[name])
    assert ours.best_params_ == theirs.best_params_
    assert_same_tree(ours.best_estimator_.tree_, theirs.best_estimator_.tree_)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y) - model.ccp_alpha])
def test_a_grid_scores_as_in_grid_search(loss, scoring, table):
    grid = [{"max_depth": [1, 3], "ccp_alpha": [0, 0.03]}, {"max_leaf_nodes": [3, 5]}]
    model = lookahead(loss, effort=0.05)
    ours = TreeSearchCV(model, grid, cv=2, scoring=scoring).fit(*table)
    assert_same_search(ours, GridSearchCV(model, grid, cv=2, scoring=scoring).fit(*table))


@pytest.mark.parametrize("loss", LOSSES)
def test_each_alpha_on_the_path_is_a_refit(loss, table):
    model = lookahead(loss, max_depth=3, effort=0.05)
    ours = TreeSearchCV(model, cv=2).fit(*table)
    alphas = list(ours.cv_results_["param_ccp_alpha"])
    assert_same_search(ours, GridSearchCV(model, {"ccp_alpha": alphas}, cv=2).fit(*table))
    sizes = [
        clone(model).set_params(ccp_alpha=alpha).fit(*table).get_n_leaves() for alpha in alphas
    ]
    assert_array_equal(ours.cv_results_["n_leaves"], sizes)
    assert (sizes[0], alphas[-1]) == (1, 0)
    assert_array_equal(plot_pruning(ours).lines[0].get_xdata(), sorted(sizes))
    plt.close("all")


def test_a_long_path_is_thinned():
    X = np.random.default_rng(0).normal(size=(120, 2))
    model = lookahead("squared_error", max_depth=6, effort=0.001)
    assert len(model.cost_complexity_pruning_path(X, X[:, 0]).ccp_alphas) > 30
    assert len(TreeSearchCV(model, cv=2).fit(X, X[:, 0]).cv_results_["params"]) == 24
