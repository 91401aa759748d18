"""The views that stand in for scikit-learn's functions take scikit-learn's own trees."""

import inspect
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError

import fasttree

from view_tables import (
    fit_to_noise,
    mixed_frame,
    only_in,
    satisfies,
    with_unseen_levels,
)

X, y = load_iris(return_X_y=True, as_frame=True)

MODELS = {
    "classifier": lambda: sklearn.tree.DecisionTreeClassifier(random_state=0).fit(X, y),
    "best first": lambda: sklearn.tree.DecisionTreeRegressor(max_leaf_nodes=6).fit(X, y),
    "extra": lambda: sklearn.tree.ExtraTreeClassifier(max_depth=3, random_state=0).fit(X, y),
    "outputs": lambda: sklearn.tree.DecisionTreeClassifier(max_depth=3).fit(X, np.c_[y, y % 2]),
    "forest": lambda: RandomForestClassifier(1, max_depth=3, random_state=0).fit(X, y)[0],
    "boosted": lambda: GradientBoostingClassifier(n_estimators=2).fit(X, y)[1][0],
    "one leaf": lambda: sklearn.tree.DecisionTreeRegressor().fit(X, 0 * y),
}


@pytest.mark.parametrize("name", MODELS)
def test_views_show_what_scikit_learns_show(name):
    model, names = MODELS[name](), [*"abcd"]
    ours, theirs = (
        re.findall(r"^(.*--- [a-d] (?:<=|>)) +(\S+)", text, re.MULTILINE)
        for text in (
            each.export_text(model, feature_names=names) for each in (fasttree, sklearn.tree)
        )
    )
    assert ours == theirs
    edges = (
        sorted(re.findall(r"\d+ -> \d+", each.export_graphviz(model)))
        for each in (fasttree, sklearn.tree)
    )
    assert next(edges) == next(edges)
    assert len(fasttree.plot_tree(model)) >= model.tree_.node_count
    plt.close("all")


def test_names_classes_and_missing_values_are_kept():
    model = sklearn.tree.DecisionTreeClassifier().fit(X[:100], ["no"] * 50 + ["yes"] * 50)
    assert re.fullmatch(r"(?s)\|--- petal .*no \(100%, 50.*yes .*", fasttree.export_text(model))
    model = sklearn.tree.DecisionTreeClassifier().fit([[1], [2], [np.nan]], [0, 0, 1])
    assert "feature_0 is missing\n|   |--- class: 1" in fasttree.export_text(model)


def printed_leaf_values(text, X):
    """Follow each row down the lines of `export_text`."""
    values, reaching = np.full(len(X), np.nan), [np.ones(len(X), bool)]
    for indent, line in re.findall(r"^(.*)\|--- (.*)", text, re.MULTILINE):
        del reaching[len(indent) // 4 + 1 :]
        if line.startswith("value"):
            values[reaching[-1]] = line.split()[1]
            continue
        # "other" means unseen here, since every level that can reach a split is listed.
        reaching.append(reaching[-1] & satisfies(X, line.replace(" other", " unseen")))
    return values


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_categorical_splits_read_as_they_route(splitter, gaps):
    kinds = ["text", "few_integers", "category"]
    rows = mixed_frame(kinds, n=80, gaps=gaps).astype({"few_integers": float})
    model = sklearn.tree.DecisionTreeRegressor(
        splitter=splitter, categorical_features=["text", "category"], random_state=0
    ).fit(rows, np.random.default_rng(0).normal(size=80))
    new = with_unseen_levels(mixed_frame(kinds, seed=1)).astype({"few_integers": float})
    text = fasttree.export_text(model, max_depth=None, decimals=9, show_missing=True)
    assert printed_leaf_values(text, new) == pytest.approx(model.predict(new), abs=1e-8)
    assert "inf" not in fasttree.export_graphviz(model)


def test_a_forests_member_shows_the_codes_that_it_knows():
    forest = RandomForestClassifier(1, bootstrap=False, categorical_features=[0])
    forest.fit(np.array([["a"], ["b"], ["c"]] * 2, object), [0, 1, 0] * 2)
    assert "feature_0 in {0, 2}" in fasttree.export_text(forest[0])


@pytest.mark.parametrize("name", ["classifier", "best first", "outputs", "one leaf"])
def test_rules_hold_the_rows_of_their_leaves(name):
    model, rows = MODELS[name](), X.set_axis([*"abcd"], axis=1)
    leaves, predictions = model.apply(X), model.predict(X)
    rules = fasttree.export_rules(model, feature_names=[*"abcd"])
    assert len(rules) == model.get_n_leaves()
    for rule in rules:
        passes = [np.ones(len(X), bool), *(satisfies(rows, each) for each in rule.conditions)]
        assert_array_equal(np.all(passes, axis=0), leaves == rule.leaf)
        assert (predictions[leaves == rule.leaf] == rule.prediction).all()


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_sql_rounds_to_float32_as_scikit_learn_does(database, splitter):
    random = np.random.default_rng(0)
    values = np.r_[random.normal(size=20), 100 + np.arange(8) * 2.0**-17][:, None]
    model = sklearn.tree.DecisionTreeRegressor(splitter=splitter, random_state=0)
    model.fit(values, random.normal(size=len(values)))
    cuts = model.tree_.threshold[model.tree_.feature >= 0].astype(np.float32)
    halfways = np.concatenate([cuts + np.spacing(cuts).astype(float) * k / 2 for k in range(-3, 4)])
    near = [halfways, np.nextafter(halfways, np.inf), np.nextafter(halfways, -np.inf), [np.nan]]
    rows = np.concatenate(near)[:, None]
    assert_array_equal(database.run(model, rows, output="leaf"), model.apply(rows))
    assert_array_equal(database.run(model), model.predict(rows))


@only_in("sqlite")
def test_sql_gives_scikit_learns_labels_and_probabilities(database):
    rows = mixed_frame(["float64", "few_integers"], gaps=0.3).astype(float)
    model = fit_to_noise(sklearn.tree.DecisionTreeClassifier, rows, max_depth=6, random_state=0)
    assert_array_equal(database.run(model, rows), model.predict(rows))
    shares = database.run(model, output="probability", class_label="no")
    assert_array_equal(shares, model.predict_proba(rows)[:, 1])


@only_in("sqlite")
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_sql_routes_levels_as_scikit_learn_does(database, splitter, gaps):
    kinds = ["text", "float64", "category"]
    model = sklearn.tree.DecisionTreeRegressor(
        splitter=splitter, categorical_features=["text", "category"], random_state=0
    ).fit(mixed_frame(kinds, n=80, gaps=gaps), np.random.default_rng(0).normal(size=80))
    new = with_unseen_levels(mixed_frame(kinds, seed=1))
    assert_array_equal(database.run(model, new), model.predict(new))


def test_what_would_route_rows_is_refused():
    model = MODELS["classifier"]()
    with pytest.raises(TypeError, match="one of fasttree's trees"):
        fasttree.explain(model, X.iloc[0])
    with pytest.raises(TypeError, match="one of fasttree's trees"):
        fasttree.plot_tree(model, highlight=X.iloc[0])
    with pytest.raises(NotFittedError):
        fasttree.export_text(sklearn.tree.DecisionTreeClassifier())


@pytest.mark.parametrize("name", ["export_text", "export_graphviz", "plot_tree"])
def test_every_argument_of_scikit_learns_is_taken(name):
    ours, theirs = (inspect.signature(getattr(each, name)) for each in (fasttree, sklearn.tree))
    assert ours.parameters.keys() >= theirs.parameters.keys()
