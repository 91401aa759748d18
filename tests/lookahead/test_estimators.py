"""The lookahead estimators in the hands of scikit-learn, the views and the user."""

import gc
import signal
import sqlite3

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from fasttree import (
    LookaheadTreeClassifier,
    LookaheadTreeRegressor,
    explain,
    export_graphviz,
    export_rules,
    export_sql,
    export_text,
    plot_tree,
)

from small_trees import LOSSES, cost, lookahead


@parametrize_with_checks(
    [
        LookaheadTreeClassifier(effort=0.05),
        LookaheadTreeClassifier(loss="log_loss", effort=0.01),
        LookaheadTreeRegressor(effort=0.05),
    ]
)
@pytest.mark.filterwarnings("default")
def test_common_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def customers():
    rng, n = np.random.default_rng(0), 300
    X = pd.DataFrame(
        {
            "plan": rng.choice(["free", "basic", "family", None], n),
            "visits": np.where(rng.random(n) < 0.2, np.nan, rng.poisson(8, n)),
            "age": rng.uniform(18, 80, n).round(1),
        }
    )
    y = (X["plan"].isin(["free", None]) ^ (X["visits"].fillna(0) < 7)) ^ (rng.random(n) < 0.1)
    return X, y.to_numpy(int)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_views_take_it(loss, customers):
    X, y = customers
    model = lookahead(loss, max_depth=3, effort=0.1).fit(X, y)
    assert {"plan", "visits"} <= set(X.columns[model.feature_importances_ > 0])
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert "plan in" in export_text(model)
    assert len(export_rules(model)) == model.get_n_leaves()
    assert f"node {model.apply(X[:1])[0]}" in str(explain(model, X[:1]))
    impurity = "gini" if loss == "error" else loss
    assert f"{impurity} = " in export_graphviz(model, impurity=True)
    assert len(plot_tree(model)) >= model.tree_.node_count
    plt.close("all")

    database = sqlite3.connect(":memory:")
    X.to_sql("customers", database)
    rows = database.execute(f"SELECT {export_sql(model)} FROM customers").fetchall()
    database.close()
    assert_allclose(np.ravel(rows), model.predict(X))


@pytest.mark.parametrize("loss", LOSSES)
def test_to_sklearn(loss, customers):
    X, y = customers[0][["visits", "age"]], customers[1]
    model = lookahead(loss, max_depth=3, effort=0.1).fit(X, y)
    twin = model.to_sklearn()
    assert_array_equal(twin.apply(X), model.apply(X))
    assert_array_equal(twin.predict(X), model.predict(X))
    assert_allclose(twin.feature_importances_, model.feature_importances_)
    assert clone(twin).fit(X, y).get_depth() == 3


@pytest.mark.parametrize("limit", [{"max_depth": 2}, {"max_leaf_nodes": 3}, {"ccp_alpha": 0.1}])
def test_pruned_does_not_pass_a_cut_back_off_as_a_refit(limit):
    model = LookaheadTreeClassifier(max_depth=3, effort=0.1)
    with pytest.raises(NotFittedError):
        model.pruned(**limit)
    with pytest.raises(ValueError, match=f"Refit with {next(iter(limit))}="):
        model.fit(*load_iris(return_X_y=True)).pruned(**limit)


def test_pruned_merges_leaves_of_one_class(customers):
    X, y = customers
    model = LookaheadTreeClassifier(loss="log_loss", max_depth=3, effort=0.1).fit(X, y)
    merged = model.pruned(max_depth=3, merge_same_class=True)
    assert merged.get_n_leaves() < model.get_n_leaves()
    assert_array_equal(merged.predict(X), model.predict(X))


@pytest.mark.parametrize("loss", LOSSES)
def test_the_pruning_path_is_in_the_units_of_the_loss(loss, customers):
    X, y = customers
    model, weights = lookahead(loss, max_depth=3, effort=0.1), np.ones(len(y))
    path = model.set_params(ccp_alpha=1).cost_complexity_pruning_path(X, y)
    leaves = model.set_params(ccp_alpha=0).fit(X, y).apply(X)
    assert path.impurities[0] == pytest.approx(cost(loss, leaves, y, weights))
    assert path.impurities[-1] == pytest.approx(cost(loss, leaves * 0, y, weights))
    alphas = 0.9 * path.ccp_alphas[-1], path.impurities[-1]
    sizes = [model.set_params(ccp_alpha=alpha).fit(X, y).get_n_leaves() for alpha in alphas]
    assert sizes[0] > sizes[1] == 1


@pytest.mark.parametrize("effort", [0, -1, np.inf, np.nan, "high", None])
def test_a_bad_effort_is_refused(effort):
    with pytest.raises(ValueError, match="'effort' parameter of LookaheadTreeRegressor"):
        LookaheadTreeRegressor(effort=effort).fit([[0], [1]], [0, 1])


def test_more_effort_finds_a_better_tree():
    X, y = make_classification(500, 10, n_informative=8, n_classes=4, random_state=0)
    scores = [
        LookaheadTreeClassifier(max_depth=3, effort=effort).fit(X, y).score(X, y)
        for effort in (0.001, 1)
    ]
    assert scores[0] < scores[1]


def test_verbose_shows_a_bar_and_changes_nothing(capsys, customers):
    quiet = LookaheadTreeClassifier(effort=0.1).fit(*customers)
    assert capsys.readouterr().err == ""
    loud = LookaheadTreeClassifier(effort=0.1, verbose=True).fit(*customers)
    assert "100%" in capsys.readouterr().err
    assert loud.tree_.nodes.tobytes() == quiet.tree_.nodes.tobytes()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_an_interrupted_fit_leaves_the_estimator_as_it_was():
    model = LookaheadTreeClassifier().fit([[0], [1]], [0, 1]).set_params(max_depth=8, effort=2)
    before = dict(vars(model))
    X, y = make_classification(5000, flip_y=0.5, random_state=0)
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    # Python ignores an interrupt that arrives while it finalizes the garbage of other tests.
    gc.disable()
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
        gc.enable()
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
