"""SHAP values against Shapley's own formula, over every subset of the features."""

import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    ID3Classifier,
    LookaheadTreeClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    shap_values,
)

from forests import numeric_problem


def table(n_rows, seed, levels="abcd"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "gappy": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "whole": rng.normal(size=n_rows),
            "colour": rng.choice([*levels, None], n_rows),
            "shape": rng.choice([*levels], n_rows),
        }
    )
    return X, rng.integers(3, size=n_rows), rng.uniform(0.1, 3, n_rows)


def mean_value(model, row, known, node=0):
    """Follows the row where a feature is known, and the training weight where it is not."""
    tree = model.tree_
    split, children = tree.nodes[node], tree.children(node)
    if tree.is_leaf[node]:
        return tree.value[node]
    if not known[split["feature"]]:
        if not split["weight"]:  # no row reached it, so every node below has its value
            return tree.value[node]
        shares = tree.weighted_n_node_samples[children] / split["weight"]
        return (1 - shares.sum()) * tree.value[node] + sum(
            share * mean_value(model, row, known, child)
            for share, child in zip(shares, children, strict=True)
        )
    cell, branch = row[split["feature"]], split["missing_branch"]
    if not pd.isna(cell) and not np.isnan(split["threshold"]):
        branch = int(cell > split["threshold"])
    elif not pd.isna(cell):
        levels = model.schema_.features[split["feature"]].levels
        listed = {levels[code]: way for owner, code, way in tree.levels.tolist() if owner == node}
        branch = listed.get(cell, len(children) if tree.multiway else branch)
    if branch >= len(children):
        return tree.value[node]
    return mean_value(model, row, known, children[branch])


def by_every_subset(model, row):
    members, n = getattr(model, "estimators_", [model]), len(row)
    worth = {
        known: np.mean([mean_value(member, row, known) for member in members], axis=0)
        for known in product((0, 1), repeat=n)
    }
    return [
        sum(
            (worth[(*known[:feature], 1, *known[feature + 1 :])] - worth[known])
            / (n * math.comb(n - 1, sum(known)))
            for known in worth
            if not known[feature]
        )
        for feature in range(n)
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(level_penalty=0),
        DecisionTreeRegressor(criterion="absolute_error", level_penalty=0),
        ID3Classifier(),
        ID3Classifier(categorical_features=["colour", "shape"], max_depth=3),
        LookaheadTreeClassifier(max_depth=2),
        RandomForestClassifier(3, max_depth=4, random_state=0),
        ExtraTreesRegressor(2, max_depth=5, random_state=0),
    ],
    ids=repr,
)
def test_values_are_shapleys_with_levels_gaps_and_weights(model, seed):
    X, y, weights = table(50, seed)
    model.fit(X, y, sample_weight=weights)
    rows, _, _ = table(8, seed + 10, levels="abcdz")
    rows.loc[0, ["whole", "shape"]] = np.nan  # gaps that the fit never saw
    expected = np.array([by_every_subset(model, row) for row in rows.to_numpy()])
    np.testing.assert_allclose(shap_values(model, rows), expected.squeeze(), atol=1e-13)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("estimator", [DecisionTreeRegressor, ID3Classifier])
def test_values_are_shapleys_where_few_rows_refreshed_a_smoothed_tree(estimator, seed):
    X, y, _ = table(80, seed)
    few, labels, weights = table(12, seed + 5, levels="abcdz")  # ID3 stops some of these early
    model = estimator(smoothing=2).fit(X, y).refreshed(few, labels, weights)
    assert model.tree_.n_node_samples.min() == 0
    expected = np.array([by_every_subset(model, row) for row in X[:15].to_numpy()])
    np.testing.assert_allclose(shap_values(model, X[:15]), expected.squeeze(), atol=1e-13)


def test_several_outputs_are_shaped_as_their_predictions():
    X, y, _ = table(40, 0)
    Y = np.c_[y, y[::-1] > 0]
    regressor, classifier = DecisionTreeRegressor().fit(X, Y), DecisionTreeClassifier().fit(X, Y)
    values = shap_values(regressor, X)
    assert values.shape == (40, 4, 2)
    np.testing.assert_allclose(values.sum(1), regressor.predict(X) - Y.mean(0), atol=1e-13)
    outputs = zip(shap_values(classifier, X), classifier.predict_proba(X), strict=True)
    for (values, shares), n_classes in zip(outputs, (3, 2), strict=True):
        assert values.shape == (40, 4, n_classes)
        np.testing.assert_allclose(values.sum(1), shares - shares.mean(0), atol=1e-13)


def test_a_lone_leaf_credits_no_feature():
    model = DecisionTreeRegressor().fit([[0, 1], [1, 0]], [3, 3])
    assert shap_values(model, [[0, 0]]).tolist() == [[0, 0]]


def test_a_path_of_hundreds_of_features_loses_no_precision():
    # Each split peels off one row, and only the last leaf is not 0. So the expected prediction is a
    # product with a factor for each feature.
    n = 300
    X, y = np.eye(n + 1, n), np.arange(n + 1) == n
    model = DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() == n
    values = shap_values(model, X[::50])
    np.testing.assert_allclose(values.sum(1), y[::50] - y.mean(), atol=1e-12)
    # Shapley's weights, applied to the coefficients of a polynomial that counts known features.
    splits = np.flatnonzero(~model.tree_.is_leaf)
    covers = 1 - 1 / model.tree_.weighted_n_node_samples[splits]
    by_size = np.ones(1)
    for cover in covers[:-1]:
        by_size = np.convolve(by_size, [cover, 1])
    weights = [1 / (n * math.comb(n - 1, size)) for size in range(n)]
    last_feature = model.tree_.feature[splits[-1]]
    assert values[-1, last_feature] == pytest.approx((1 - covers[-1]) * by_size @ weights, 1e-10)


def test_a_tree_thousands_of_nodes_deep():
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() > 2000
    np.testing.assert_allclose(shap_values(model, X[::99])[:, 0], y[::99] - 0.5, atol=1e-11)


def test_a_row_has_the_same_values_in_any_table_on_any_threads():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(700, 6)) * (rng.random((700, 6)) < 0.5)).astype(np.float32)
    model = DecisionTreeClassifier(n_jobs=1).fit(X, rng.integers(4, size=700))
    expected = shap_values(model, X)
    model.set_params(n_jobs=3)
    for rows in (X, np.asfortranarray(X, float), sparse.csc_array(X)):
        np.testing.assert_array_equal(shap_values(model, rows), expected)
    np.testing.assert_array_equal(shap_values(make_pipeline(model), X[77:78]), expected[77:78])


def test_models_that_cannot_be_explained_are_refused():
    X, y = [[0.0], [1.0]], [0, 1]
    with pytest.raises(NotFittedError):
        shap_values(DecisionTreeClassifier(), X)
    with pytest.raises(ValueError, match="cannot include the Pipeline's StandardScaler"):
        shap_values(make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(X, y), X)
    with pytest.raises(ValueError, match="X has 2 features"):
        shap_values(DecisionTreeClassifier().fit(X, y), [[0, 1]])
    forest = RandomForestClassifier(1).fit(X, y)
    forest.estimators_ += RandomForestClassifier(1).fit(X, [1, 2]).estimators_
    with pytest.raises(ValueError, match="shap_values needs trees that all have"):
        shap_values(forest, X)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(5, criterion="absolute_error", max_depth=3),
        RandomForestClassifier(5, class_weight="balanced", smoothing=5),
    ],
)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_base_and_the_values_add_up_to_the_prediction(model, n_outputs):
    X, y = numeric_problem(type(model), 100, n_outputs=n_outputs)
    values, base = shap_values(model.fit(X, y), X, return_base=True)
    predicted = getattr(model, "predict_proba", model.predict)(X)
    is_list = isinstance(predicted, list)
    assert_allclose(
        np.sum(values, axis=1 + is_list) + np.expand_dims(base, int(is_list)), predicted, atol=1e-12
    )
