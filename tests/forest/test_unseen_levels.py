"""Where a forest sends a row whose level a node never saw."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

import fasttree
from fasttree import DecisionTreeRegressor, RandomForestRegressor

from forests import fingerprint
from view_tables import forest_that_stops


def wines(gaps):
    """Two columns of many levels, and little else to go by."""
    rng, n = np.random.default_rng(0), 6000
    judge, wine = rng.integers(0, 340, n), rng.integers(0, 150, n)
    X = pd.DataFrame({"judge": judge, "wine": wine}).astype(str).radd("no. ")
    X = X.mask(rng.random(X.shape) < gaps).assign(flight=rng.integers(0, 6, n), years=judge % 4)
    taste = rng.normal(0, 0.35, 340)[judge] + rng.normal(0, 0.55, 150)[wine]
    return X, np.clip(np.round(3 + taste + rng.normal(0, 1.2, n)), 1, 5), np.arange(n) >= 4500


def new_shops():
    """A column that is split near the root, and whose held-out levels are all new."""
    rng, n = np.random.default_rng(0), 4000
    X, shop = pd.DataFrame(rng.normal(size=(n, 3)), columns=[*"abc"]), rng.integers(0, 200, n)
    y = 2 * X["a"] + X["b"] * X["c"] + 2 * rng.normal(size=200)[shop] + rng.normal(0, 0.5, n)
    return X.assign(shop=[f"shop {each}" for each in shop]), y, shop % 4 == 0


@pytest.mark.unsanitized
@pytest.mark.filterwarnings("ignore:.*none of its fitted levels")
@pytest.mark.parametrize("table", [wines(0), wines(0.2), new_shops()], ids=["wines", "gaps", "new"])
def test_a_default_forest_keeps_up_with_a_target_encoder(table):
    X, y, is_held_out = table
    text = X.columns[X.dtypes.map(lambda dtype: dtype.kind == "O")].tolist()
    encoder = TargetEncoder(target_type="continuous", cv=KFold(5))
    theirs = make_pipeline(
        make_column_transformer((encoder, text), remainder="passthrough"),
        sklearn.ensemble.RandomForestRegressor(random_state=0),
    )
    ours, expected = (
        model.fit(X[~is_held_out], y[~is_held_out]).score(X[is_held_out], y[is_held_out])
        for model in (RandomForestRegressor(random_state=0), theirs)
    )
    assert ours > expected - 0.02


def stop_of(model, row):
    """The node at which a row stops, by the rules in docs/file-format.md."""
    tree, node = model.tree_, 0
    while not tree.is_leaf[node]:
        record, feature = tree.nodes[node], model.schema_.features[tree.feature[node]]
        cell, branch = row[feature.name], record["missing_branch"]
        if feature.kind != "nominal" and not pd.isna(cell):
            branch = int(cell > record["threshold"])
        elif not pd.isna(cell):
            listed = {
                feature.levels[c]: to for owner, c, to in tree.levels.tolist() if owner == node
            }
            branch = listed.get(cell, 2 if record["stops_unseen"] else branch)
        if branch > 1:
            break
        node = tree.children(node)[branch]
    return node


def test_rows_stop_where_the_records_say():
    forest, _, new = forest_that_stops()
    rows = new.to_dict("records")
    expected = np.array([[stop_of(member, row) for member in forest] for row in rows])
    assert_array_equal(forest.apply(new), expected)
    values = [
        member.tree_.value[stops, 0, 0] for member, stops in zip(forest, expected.T, strict=True)
    ]
    assert_allclose(forest.predict(new), np.mean(values, axis=0))
    assert_array_equal([forest.predict(row)[0] for row in rows], forest.predict(new))
    assert 0.1 < np.mean(~forest[0].tree_.is_leaf[expected[:, 0]]) < 0.9


def test_a_member_is_the_tree_of_its_parameters_and_is_cut_back_as_a_refit():
    forest, (X, y), _ = forest_that_stops()
    weights = np.bincount(forest.estimators_samples_[0], minlength=len(X))
    alone = DecisionTreeRegressor(**forest[0].get_params())
    assert alone.fit(X, y, weights).tree_.nodes.tobytes() == forest[0].tree_.nodes.tobytes()
    alone.set_params(max_depth=6).fit(X, y, weights)
    assert alone.tree_.nodes.tobytes() == forest[0].pruned(max_depth=6).tree_.nodes.tobytes()


def test_the_rule_changes_no_split_and_a_refresh_moves_no_row():
    forest, (X, y), new = forest_that_stops()
    plain = RandomForestRegressor(**forest.get_params() | {"unseen_levels": "missing"}).fit(X, y)
    for member, other in zip(forest, plain, strict=True):
        assert_array_equal(member.tree_.levels, other.tree_.levels)
        assert_array_equal(member.tree_.value, other.tree_.value)
        assert other.tree_.is_leaf[other.apply(new)].all()
    assert_array_equal(
        forest[0].refreshed(new, new["size"].fillna(0)).apply(new), forest[0].apply(new)
    )


@pytest.mark.parametrize("name", ["forest.json", "forest.npz"])
def test_a_saved_forest_keeps_the_rule(name, tmp_path):
    forest, _, new = forest_that_stops()
    fasttree.save(forest, tmp_path / name)
    loaded = fasttree.load(tmp_path / name)
    assert fingerprint(loaded) == fingerprint(forest)
    assert_array_equal(loaded.predict(new), forest.predict(new))
