"""ID3 against textbook trees and a textbook implementation."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy

from fasttree import ID3Classifier

# Quinlan (1986), Induction of Decision Trees, table 1.
WEATHER = pd.DataFrame(
    map(
        str.split,
        [
            "sunny hot high false no",
            "sunny hot high true no",
            "overcast hot high false yes",
            "rain mild high false yes",
            "rain cool normal false yes",
            "rain cool normal true no",
            "overcast cool normal true yes",
            "sunny mild high false no",
            "sunny cool normal false yes",
            "rain mild normal false yes",
            "sunny mild normal true yes",
            "overcast mild high true yes",
            "overcast hot normal false yes",
            "rain mild high true no",
        ],
    ),
    columns=["outlook", "temperature", "humidity", "windy", "play"],
)
DAYS, PLAY = WEATHER.drop(columns="play"), WEATHER["play"]


def bits(values):
    return entropy([*Counter(values).values()], base=2)


def textbook_id3(X, y, by_ratio):
    gains = {
        name: bits(y) - sum(len(part) * bits(part) for _, part in y.groupby(X[name])) / len(y)
        for name in X
        if X[name].nunique() > 1
    }
    if y.nunique() == 1 or not gains:
        return y.mode()[0]
    if by_ratio:
        floor = np.mean([*gains.values()]) - 1e-12
        gains = {name: gain / bits(X[name]) for name, gain in gains.items() if gain >= floor}
    best = next(name for name in gains if gains[name] >= max(gains.values()) - 1e-12)
    branches = X.groupby(best)
    return {best: {level: textbook_id3(part, y[part.index], by_ratio) for level, part in branches}}


def test_the_fish_table():
    X = pd.DataFrame([[1, 1], [1, 1], [1, 0], [0, 1], [0, 1]], columns=["no surfacing", "flippers"])
    model = ID3Classifier().fit(X, ["yes", "yes", "no", "no", "no"])
    assert model.to_dict() == {"no surfacing": {0: "no", 1: {"flippers": {0: "no", 1: "yes"}}}}


@pytest.mark.parametrize("criterion", ["information_gain", "gain_ratio"])
def test_quinlans_tree(criterion):
    assert ID3Classifier(criterion=criterion).fit(DAYS, PLAY).to_dict() == {
        "outlook": {
            "overcast": "yes",
            "rain": {"windy": {"false": "yes", "true": "no"}},
            "sunny": {"humidity": {"high": "no", "normal": "yes"}},
        }
    }


@settings(max_examples=30)
@given(st.integers(0, 2**32 - 1), st.sampled_from(["information_gain", "gain_ratio"]))
def test_random_tables_give_the_textbook_tree(seed, criterion):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers([2, 5, 3], size=(25, 3)), columns=[*"abc"])
    y = pd.Series(rng.choice([*"xyz"], 25))
    expected = textbook_id3(X, y, criterion == "gain_ratio")
    assert ID3Classifier(criterion=criterion).fit(X, y).to_dict() == expected


def test_an_unseen_level_gets_its_nodes_distribution():
    model = ID3Classifier().fit(DAYS, PLAY)
    days = DAYS[:2].assign(outlook=["fog", "sunny"], humidity="dry")
    assert_allclose(model.predict_proba(days), [[5 / 14, 9 / 14], [3 / 5, 2 / 5]])
    assert model.apply(days)[0] == 0


def test_missing_values_get_a_branch():
    X, y = pd.DataFrame({"sky": ["sun", "rain", None]}), ["walk", "read", "ask"]
    model = ID3Classifier().fit(X, y)
    assert (model.get_depth(), model.get_n_leaves()) == (1, 3)
    assert_array_equal(model.predict(X), y)


def test_weights_count_as_repeats():
    repeats = np.arange(14) % 4
    weighted = ID3Classifier().fit(DAYS, PLAY, sample_weight=repeats)
    rows = DAYS.index.repeat(repeats)
    repeated = ID3Classifier().fit(DAYS.loc[rows], PLAY[rows])
    assert weighted.to_dict() == repeated.to_dict()
    assert_allclose(weighted.feature_importances_, repeated.feature_importances_)


@pytest.mark.parametrize(
    ("values", "named", "branches"),
    [
        (np.arange(10), "from_dtype", 10),
        (np.arange(11), "from_dtype", 2),
        (np.arange(10.0), "from_dtype", 2),
        (np.arange(10), None, 2),
        (np.arange(11), [0], 11),
    ],
)
def test_which_numbers_are_nominal(values, named, branches):
    model = ID3Classifier(categorical_features=named).fit(values[:, np.newaxis], values % 2)
    assert len(model.tree_.children(0)) == branches


@pytest.mark.parametrize(
    ("limit", "n_leaves"),
    [
        ({"max_depth": 1}, 3),
        ({"min_samples_split": 6}, 3),
        ({"min_samples_leaf": 7}, 2),
        ({"min_impurity_decrease": 0.25}, 1),
        ({"max_leaf_nodes": 4}, 4),
        ({"max_leaf_nodes": 2}, 1),
        ({"ccp_alpha": 0.23}, 5),
        ({"ccp_alpha": 0.24}, 1),  # four more leaves remove 0.940 bits
    ],
)
def test_limits(limit, n_leaves):
    assert ID3Classifier(**limit).fit(DAYS, PLAY).get_n_leaves() == n_leaves
