"""Edited trees, against fits and against figures worked out from the rows in each node."""

import pickle
from datetime import date
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import fasttree
from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    LookaheadTreeClassifier,
    LookaheadTreeRegressor,
    export_rules,
)

import problems

CRITERIA = [*problems.CART_CRITERIA, "quantile", *problems.ID3_CRITERIA]


def fitted_problem(criterion, seed, **parameters):
    rng = np.random.default_rng([seed, CRITERIA.index(criterion)])
    X = problems.features(rng, 200, kinds=["normal", "rounded", "ties", "offset"], levels=[5])
    y = problems.targets(rng, X, criterion, n_outputs=1 + (seed % 3 == 2))
    weights = problems.WEIGHTS[problems.pick(rng, ["none", "counts", "fractional"])](rng, len(X))
    if criterion == "quantile":
        parameters["quantile"] = problems.pick(rng, [0.1, 0.75])
    model = problems.estimator(criterion, categorical_features=[0], **parameters)
    return model.fit(X, y, weights), X, y, weights


def same_split(model, node):
    """The arguments of `with_split` that repeat a node's split."""
    tree = model.tree_
    record = tree.nodes[node]
    split = {"node": node, "feature": int(record["feature"])}
    if not np.isnan(record["threshold"]):
        split["threshold"] = record["threshold"]
    elif tree.multiway:
        return split
    else:
        left = tree.levels[(tree.levels["node"] == node) & (tree.levels["branch"] == 0)]
        split["levels"] = [model.schema_.features[split["feature"]].levels[c] for c in left["code"]]
    return split | {"missing": ["left", "right"][record["missing_branch"]]}


def rows_by_node(model, X):
    return model.decision_path(X).toarray().T.astype(bool)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("criterion", CRITERIA)
def test_refreshing_on_the_training_rows_restores_the_fit(criterion, seed):
    signs = {"monotonic_cst": [0, 1, -1, 0]} if seed < 2 and criterion in CRITERIA[2:6] else {}
    model, X, y, weights = fitted_problem(criterion, seed, smoothing=seed % 2 * 9, **signs)
    tree = model.refreshed(X, y[::-1]).refreshed(X, y, weights).tree_
    for field in {*tree.nodes.dtype.names} - {"below", "above"}:
        assert_allclose(tree.nodes[field], model.tree_.nodes[field], 1e-9, 1e-12, err_msg=field)
    assert_allclose(tree.value, model.tree_.value, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_refreshed_node_has_the_figures_of_a_leaf_fitted_on_its_rows(criterion, seed):
    model, X, y, _ = fitted_problem(criterion, seed, max_depth=4)
    before = pickle.dumps(model)
    new_X, new_y, weights = X[:40] + np.array([0, 0.1, 0, 0]), y[-40:], np.arange(40.0) % 4 + 1
    new_X[::7, 0] = 99  # an unseen level
    fresh = model.refreshed(new_X, new_y, weights)
    assert pickle.dumps(model) == before
    assert_array_equal(fresh.apply(X), model.apply(X))
    tree = fresh.tree_
    for node, rows in enumerate(rows_by_node(model, new_X)):
        assert tree.n_node_samples[node] == rows.sum()
        if not rows.any():
            assert_array_equal(tree.value[node], tree.value[tree.parents[node]])
            continue
        leaf = clone(model).fit(np.zeros((rows.sum(), 1)), new_y[rows], weights[rows]).tree_
        assert_allclose(tree.impurity[node], leaf.impurity[0], atol=1e-12)
        assert_allclose(tree.weighted_n_node_samples[node], weights[rows].sum())
        assert_allclose(tree.value[node][tree.value[node] != 0], leaf.value[leaf.value != 0])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("criterion", CRITERIA)
def test_setting_a_nodes_own_split_regrows_the_same_tree(criterion, seed):
    rng = np.random.default_rng(seed)
    limits = problems.limits(rng) | {"ccp_alpha": 0.003 * (seed == 3)}
    if criterion in CRITERIA[:6]:
        limits |= [{}, {"max_features": 2}, {}, {}][seed % 4]
    if criterion in CRITERIA[2:6] and seed == 4:
        limits["monotonic_cst"] = [0, 1, -1, 0]
    model, X, y, weights = fitted_problem(criterion, seed, **limits)
    for node in rng.permutation(np.flatnonzero(~model.tree_.is_leaf))[:3]:
        edited = model.with_split(X, y, sample_weight=weights, **same_split(model, node))
        assert edited.get_n_leaves() == model.get_n_leaves()
        assert_allclose(edited.tree_.value[edited.apply(X)], model.tree_.value[model.apply(X)])


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=3, min_samples_leaf=5),
        DecisionTreeRegressor(max_depth=3, min_samples_leaf=5),
        ID3Classifier(max_depth=3, min_samples_leaf=5),
        LookaheadTreeClassifier(max_depth=3, min_samples_leaf=5, effort=0.2),
        LookaheadTreeRegressor(max_depth=3, min_samples_leaf=5, effort=0.2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_each_side_of_a_new_split_is_the_fit_of_its_rows(model, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = problems.targets(rng, X, "gini" if is_classifier(model) else "squared_error", n_classes=3)
    edited = clone(model).fit(X, y).with_split(container(X), y, feature=2, threshold=0.25)
    assert edited.get_params() == model.get_params()
    for side in X[:, 2] <= 0.25, X[:, 2] > 0.25:
        alone = clone(model).set_params(max_depth=2).fit(X[side], y[side])
        assert edited.score(X[side], y[side]) == pytest.approx(alone.score(X[side], y[side]))


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, LookaheadTreeRegressor])
def test_regrowth_keeps_to_the_leaf_budget_but_the_split_itself_need_not(kind):
    X, y = np.arange(64.0)[:, None], np.arange(64.0) ** 2
    model = kind(max_leaf_nodes=5).fit(X, y)
    assert model.with_split(X, y, feature=0, threshold=9).get_n_leaves() == 5
    leaf = model.apply(X[:1])[0]
    assert model.with_split(X, y, node=leaf, feature=0, threshold=1).get_n_leaves() == 6


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_monotonic_constraints_hold_against_the_new_rows(kind, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 2))
    y = (np.sin(3 * X[:, 0]) + X[:, 0] + X[:, 1] + rng.normal(size=200) > 0).astype(int)
    model = kind(monotonic_cst=[1, 0], smoothing=seed % 2 * 5).fit(X, y)
    grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, 60)] * 2), axis=2).reshape(-1, 2)
    for edited in (
        model.refreshed(X[:60], rng.permutation(y)[:60]),
        model.with_split(X, 1 - y, feature=0, threshold=0),
        model.with_split(
            X, y, node=1, feature=1, threshold=np.median(X[rows_by_node(model, X)[1], 1])
        ),
    ):
        curves = edited.tree_.value[edited.apply(grid), 0, -1].reshape(60, 60)
        assert (np.diff(curves) >= 0).all()


def test_a_poisson_node_without_counts_keeps_a_positive_rate():
    X = [[0], [1], [2], [3]]
    model = DecisionTreeRegressor(criterion="poisson", max_depth=2).fit(X, [1, 1, 5, 5])
    assert_array_equal(model.refreshed(X, [0, 0, 4, 4]).predict(X), [2, 2, 4, 4])
    edited = model.with_split(X, [0, 0, 4, 4], feature=0, threshold=1)
    assert_array_equal(edited.predict(X), [2, 2, 4, 4])


@pytest.mark.parametrize("scale", [1e-250, 1e300])
def test_a_refresh_takes_any_units(scale):
    model, X, y, _ = fitted_problem("squared_error", 0, max_depth=3)
    expected, found = model.refreshed(X, y), model.refreshed(X, y * scale, np.full(len(y), scale))
    assert_allclose(found.predict(X) / scale, expected.predict(X))
    assert_allclose(found.feature_importances_, expected.feature_importances_)


@pytest.mark.parametrize("kind", ["offset", "far groups", "heavy tails", "ties"])
@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
def test_a_refresh_keeps_the_digits_of_hard_targets(criterion, kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = problems.targets(rng, X, criterion, kind=kind)
    model = problems.estimator(criterion, max_depth=5).fit(X, y)
    tree = model.refreshed(X, y).tree_
    assert_allclose(tree.value, model.tree_.value, 1e-12, 1e-15)
    assert_allclose(tree.impurity, model.tree_.impurity, 1e-9)


def test_a_refresh_may_lack_classes():
    X = [[0], [1], [2]]
    model = DecisionTreeClassifier(class_weight={"c": 3}).fit(X, [*"abc"])
    fresh = model.refreshed([[2], [2]], ["b", "c"])
    assert_array_equal(fresh.predict_proba(X), [[0, 0.25, 0.75]] * 3)


LOANS = pd.DataFrame(
    {
        "rate": [1.0, 2, 3, 4, 5, 6, np.nan, np.nan],
        "shop": [*"aabbccdd"],
        "size": pd.Categorical([*"SMLSMLSM"], [*"SML"], ordered=True),
        "day": [date(2024, 1, day) for day in range(1, 9)],
        "flag": [True, False] * 4,
    }
)
LOST = [1, 1, 0, 0, 0, 0, 1, 1]
STUMP = DecisionTreeClassifier(max_depth=1).fit(LOANS, LOST)


@pytest.mark.parametrize(
    ("split", "left"),
    [
        ({"feature": "rate", "threshold": 2}, [0, 1, 6, 7]),  # the gaps go where they gain most
        ({"feature": "rate", "threshold": 2, "missing": "right"}, [0, 1]),
        ({"feature": 0, "threshold": np.inf}, [0, 1, 2, 3, 4, 5]),
        ({"feature": "shop", "levels": ["c", "a"]}, [0, 1, 4, 5]),
        ({"feature": "size", "threshold": "S"}, [0, 3, 6]),
        ({"feature": "size", "levels": ["S", "M"]}, [0, 1, 3, 4, 6, 7]),
        ({"feature": "day", "threshold": date(2024, 1, 3)}, [0, 1, 2]),
        ({"feature": "day", "threshold": "2024-01-02"}, [0, 1]),
        ({"feature": "flag", "threshold": False}, [1, 3, 5, 7]),
    ],
)
def test_a_split_is_given_in_its_columns_own_terms(split, left):
    assert np.flatnonzero(STUMP.with_split(LOANS, LOST, **split).apply(LOANS) == 1).tolist() == left


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ({"feature": "rat", "threshold": 2}, "no feature 'rat'"),
        ({"feature": "rate", "threshold": 2, "node": 3}, "no node 3"),
        ({"feature": "rate", "threshold": 2, "node": -1}, "no node -1"),
        ({"feature": "rate"}, "either threshold or levels"),
        ({"feature": "rate", "threshold": np.nan}, "must be a value of the number column 'rate'"),
        ({"feature": "rate", "threshold": "high"}, "must be a value"),
        ({"feature": "rate", "threshold": 6}, "column 'rate' would leave a branch of node 0 empty"),
        ({"feature": "rate", "threshold": 0}, "empty"),
        ({"feature": "rate", "threshold": np.inf, "missing": "left"}, "empty"),
        ({"feature": "rate", "levels": [1]}, "give a threshold"),
        ({"feature": "rate", "threshold": 2, "missing": "up"}, "missing must be"),
        ({"feature": "shop", "threshold": "b"}, "no order"),
        ({"feature": "shop", "levels": "ab"}, "must list the levels"),
        ({"feature": "shop", "levels": ["e"]}, "'e' is not a level of column 'shop'"),
        ({"feature": "shop", "levels": [*"abcd"]}, "empty"),
        ({"feature": "size", "levels": ["M"]}, "must be the first of"),
    ],
)
def test_a_bad_split_is_named(split, cause):
    with pytest.raises(ValueError, match=cause):
        STUMP.with_split(LOANS, LOST, **split)


def test_minus_infinity_must_part_values_too():
    X, y = [[-np.inf], [np.nan]], [0, 1]
    with pytest.raises(ValueError, match="empty"):
        DecisionTreeClassifier().fit(X, y).with_split(X, y, feature=0, threshold=-np.inf)


def test_data_that_does_not_suit_the_model_is_refused():
    with pytest.raises(ValueError, match=r"classes \[2\], which the model lacks"):
        STUMP.refreshed(LOANS, [2] * 8)
    with pytest.raises(ValueError, match="y has 2 outputs"):
        STUMP.refreshed(LOANS, np.c_[LOST, LOST])
    with pytest.raises(ValueError, match=r"No row of X .* reaches node"):
        STUMP.with_split(LOANS[:2], LOST[:2], node=STUMP.apply(LOANS)[2], feature=0, threshold=1)
    with pytest.raises(TypeError, match="in memory"):
        STUMP.refreshed(da.zeros((8, 5)), LOST)
    with pytest.raises(NotFittedError):
        DecisionTreeClassifier().refreshed(LOANS, LOST)


@pytest.mark.parametrize("criterion", ["squared_error", "gain_ratio"])
def test_snipped_nodes_become_leaves_and_the_rest_stays(criterion):
    model, X, _, _ = fitted_problem(criterion, 0, smoothing=3)
    snips = np.flatnonzero(~model.tree_.is_leaf)[[9, 4, 2]]
    expected = model.apply(X)
    for node in snips:
        expected[rows_by_node(model, X)[node]] = node
    snipped = model.pruned(nodes=snips)
    assert_array_equal(snipped.tree_.value[snipped.apply(X)], model.tree_.value[expected])
    for nodes, cause in ([10**6], "no node"), ([1.0], "no node"), (1, "list of node ids"):
        with pytest.raises(ValueError, match=cause):
            model.pruned(nodes=nodes)


@pytest.mark.parametrize("name", ["model.json", "model.npz"])
def test_an_edited_tree_is_pruned_as_it_stands(name, tmp_path):
    X, y = np.arange(16.0)[:, None], np.arange(16.0)
    model = DecisionTreeRegressor(max_depth=1).fit(X, y)
    deeper = model.with_split(X, y, node=1, feature=0, threshold=3)
    fasttree.save(deeper.with_split(X, y, node=2, feature=0, threshold=1), tmp_path / name)
    edited = pickle.loads(pickle.dumps(fasttree.load(tmp_path / name)))
    assert edited.pruned(ccp_alpha=1e-9).get_depth() == 3
    assert [edited.pruned(max_depth=depth).get_depth() for depth in (1, 2, 9)] == [1, 2, 3]
    assert edited.pruned(max_leaf_nodes=3).get_n_leaves() == 3
    with pytest.raises(ValueError, match="looser"):
        edited.fit(X, y).pruned(max_depth=2)
    with pytest.raises(ValueError, match="edited lookahead"):
        LookaheadTreeRegressor().fit(X, y).pruned(nodes=[1]).pruned(max_depth=4)


def crossed_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((2000, 3)), columns=[*"abc"])
    X["shop"] = rng.choice([*"pqrst"], len(X))
    X.loc[::15, ["a", "shop"]] = None
    return X, (X["a"] > 0.3) ^ (X["b"] > 0.6) ^ X["shop"].isin([*"pq"]) ^ (rng.random(len(X)) < 0.1)


@pytest.mark.parametrize(
    "model",
    [
        LookaheadTreeClassifier(max_depth=None, max_leaf_nodes=12),
        DecisionTreeClassifier(max_leaf_nodes=12, max_features=1, random_state=0),
        ID3Classifier(max_depth=3),
    ],
    ids=["lookahead", "cart", "id3"],
)
def test_setting_any_split_to_what_it_is_changes_nothing(model):
    X, y = crossed_table()
    tree = model.fit(X, y).tree_
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        feature, listed = int(tree.feature[node]), tree.levels[tree.levels["node"] == node]
        sides = [
            [model.schema_.features[3].levels[c] for _, c, to in listed if to == side]
            for side in (0, 1)
        ]
        forms = [{"threshold": tree.nodes["threshold"][node]}]
        if len(listed):
            forms = [{}] if tree.multiway else [{"levels": side} for side in sides if all(sides)]
        for form in forms:
            same = model.with_split(X, y, node=node, feature=feature, **form)
            assert_allclose(same.predict_proba(X), model.predict_proba(X))
            assert same.get_n_leaves() == model.get_n_leaves()


def test_a_moved_threshold_keeps_the_splits_below_unless_asked_to_regrow():
    X, y = crossed_table()
    model = DecisionTreeClassifier(max_leaf_nodes=20).fit(X[["a", "b", "c"]], y)
    edit = partial(model.with_split, X, y, feature=int(model.tree_.feature[0]), threshold=0.5)
    moved = edit().tree_
    assert_array_equal(moved.feature, model.tree_.feature)
    assert_array_equal(moved.threshold, [0.5, *model.tree_.threshold[1:]])
    assert_array_equal(moved.missing_go_to_left, model.tree_.missing_go_to_left)
    leaves = edit().apply(X)
    assert_allclose(moved.value[leaves, 0, 1], y.groupby(leaves).transform("mean"))
    assert not np.array_equal(edit(regrow=True).tree_.feature, moved.feature)


@pytest.mark.parametrize("typed", [0.3, 0.7, np.float32(0.3), np.float32(0.7)])
@pytest.mark.parametrize("others", [{}, {"wide": 0.1}])
def test_a_threshold_on_float32_means_one_thing(typed, others):
    X, y = pd.DataFrame({"x": np.arange(1, 10, dtype="f4") / 10, **others}), np.arange(9) > 4
    edited = (
        DecisionTreeClassifier(max_depth=1).fit(X, y).with_split(X, y, feature="x", threshold=typed)
    )
    n_left = round(10 * float(typed))
    expected = [1] * n_left + [2] * (9 - n_left)
    assert edited.apply(X).tolist() == expected
    assert edited.apply([{"x": k / 10, **others} for k in range(1, 10)]).tolist() == expected
    assert export_rules(edited)[0].conditions == (f"x <= 0.{n_left}",)


@pytest.mark.parametrize("class_weight", [{"fraud": 5}, "balanced"])
def test_a_batch_may_lack_a_weighted_class(class_weight):
    model = DecisionTreeClassifier(class_weight=class_weight).fit([[1], [2]], ["fine", "fraud"])
    refreshed = model.refreshed([[1], [2]], ["fine", "fine"])
    assert refreshed.predict_proba([[2]]).tolist() == [[1, 0]]
    assert refreshed.tree_.weighted_n_node_samples[0] == 2


@pytest.mark.parametrize("criterion", [c for c in problems.CART_CRITERIA if c != "absolute_error"])
@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 12}, {"splitter": "random"}])
def test_a_refresh_on_the_training_rows_changes_no_bit(criterion, limits):
    rng = np.random.default_rng(0)
    X = problems.features(rng, 300)
    y, weights = problems.targets(rng, X, criterion), rng.exponential(size=300)
    model = problems.estimator(criterion, **limits).fit(X, y, weights)
    assert pickle.dumps(model.refreshed(X, y, weights).tree_) == pickle.dumps(model.tree_)


def test_a_fit_and_a_refresh_agree_on_what_gains_nothing():
    X, y = [[0], [0], [1], [1]], [-1, 1, -1 + 1.4e-6, 1 + 1.4e-6]
    model = DecisionTreeRegressor().fit(X, y)
    assert model.refreshed(X, y).feature_importances_ == model.feature_importances_
