"""C4.5's pruning, against what Weka's J48 does to the same trees."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

CONFIDENCES = 0.05, 0.25, 0.5

# For a table's seed, the leaves that have rows and the training errors at each confidence, from
# Weka 3.6.14's `J48 -M 1 -S -C confidence`. On these tables it grows ID3's tree by gain ratio.
J48 = {
    0: [(30, 83), (40, 66), (42, 64)],
    1: [(17, 98), (21, 93), (31, 86)],
    2: [(20, 87), (30, 71), (36, 65)],
    3: [(8, 114), (17, 96), (24, 90)],
    4: [(12, 117), (31, 82), (43, 72)],
    5: [(16, 90), (23, 79), (23, 79)],
    6: [(19, 83), (29, 71), (36, 64)],
    7: [(10, 121), (24, 98), (27, 96)],
}


def table(seed):
    """Four nominal columns, and two or three classes that a third of the rows draw at random."""
    rng = np.random.RandomState(seed)  # whose stream never changes
    codes = rng.randint([2, 3, 3, 4], size=(400, 4))
    signal = (codes[:, 0] + (codes[:, 1] > 0) * codes[:, 2] + (codes[:, 3] == 0)) // (1 + seed % 2)
    classes = np.where(rng.random(400) < 1 / 3, rng.randint(6, size=400), signal) % (2 + seed % 2)
    return np.array([*"abcd"])[codes], np.array([*"pqr"])[classes]


@pytest.mark.parametrize("seed", J48)
def test_the_pruned_trees_are_j48s(seed):
    X, y = table(seed)
    model = ID3Classifier(criterion="gain_ratio").fit(X, y)
    pruned = [model.pruned(confidence=confidence) for confidence in CONFIDENCES]
    assert [(each.get_n_leaves(), (each.predict(X) != y).sum()) for each in pruned] == J48[seed]


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier])
def test_neither_smoothing_nor_the_unit_of_the_weights_matters(kind):
    X, y = table(0)
    weights = 1 + np.arange(len(y)) % 3
    full = kind().fit(X, y, weights)
    plain = full.pruned(confidence=0.25)
    other = kind(smoothing=50).fit(X, y, weights / 1024).pruned(confidence=0.25)
    assert 1 < plain.get_n_leaves() < full.get_n_leaves()
    assert_array_equal(other.apply(X), plain.apply(X))


def test_a_split_that_no_refreshed_row_needs_is_pruned():
    X, y = np.c_[[*"aaaabbbbcccc"]], [0] * 4 + [1] * 4 + [0] * 4
    model = ID3Classifier().fit(X, y)
    assert model.refreshed(X[:8], y[:8]).pruned(confidence=0.25).get_n_leaves() == 3
    assert model.refreshed(X[:4], y[:4]).pruned(confidence=0.25).get_n_leaves() == 1


def test_bad_uses_are_refused():
    X, y = [[0], [1]], [0, 1]
    for confidence in 0, 0.6, np.nan, "0.25":
        with pytest.raises(ValueError, match="'confidence' parameter"):
            DecisionTreeClassifier().fit(X, y).pruned(confidence=confidence)
    with pytest.raises(ValueError, match="confidence is for classifiers"):
        DecisionTreeRegressor().fit(X, y).pruned(confidence=0.25)
