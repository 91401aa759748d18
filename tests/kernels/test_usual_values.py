"""Dense tables in which nearly every cell is its column's usual value are searched as sparse."""

import numpy as np
import pytest

from fasttree._tree.paths import forced

from oracle import assert_same_tree
from problems import ID3_CRITERIA, WEIGHTS, estimator, limits, pick, targets


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson", "gain_ratio"])
@pytest.mark.parametrize("seed", range(12))
def test_a_thinned_table_gives_the_plain_tree(criterion, seed):
    rng, shape = np.random.default_rng(seed), (300, 80)
    usual = rng.choice([0, 1.5, -np.inf, np.nan, np.nan, np.nan], shape[1])
    others = np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape).round(1))
    X = np.where(rng.random(shape) < np.where(np.isnan(usual), 0.08, 0.015), others, usual)
    y, weights = targets(rng, X, criterion), WEIGHTS[pick(rng, [*WEIGHTS, *["none"] * 8])](rng, 300)
    model = estimator(criterion, **limits(rng) if seed % 2 else {})
    if criterion not in ID3_CRITERIA and seed % 3 == 0:
        model.set_params(max_features=9)
    with forced(audits=seed % 4 == 0) as census:
        thinned = model.fit(X, y, weights).tree_
    assert census.nodes["entries"] > 0
    assert census.cuts["above their bounds"] == 0
    with forced(sorts_plainly=True):
        assert_same_tree(thinned, model.fit(X, y, weights).tree_, rtol=1e-9)


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "gain_ratio"])
@pytest.mark.parametrize("max_features", [None, 1, 40])
@pytest.mark.parametrize("path", [{}, {"bins_above": 0}, {"ranks": True}])
def test_a_few_full_columns_among_constant_ones_stay_dense(criterion, max_features, path):
    rng = np.random.default_rng(0)
    X = np.tile(rng.choice([0, 1.5, np.nan], 400), (300, 1))
    X[:, [7, 200, 398]] = rng.normal(size=(300, 3)).round(1)
    y, model = targets(rng, X[:, [7, 200, 398]], criterion), estimator(criterion)
    if criterion not in ID3_CRITERIA:
        model.set_params(max_features=max_features)
    with forced(**path) as census:
        narrowed = model.fit(X, y).tree_
    assert census.nodes["entries"] == 0
    with forced(sorts_plainly=True):
        assert_same_tree(narrowed, model.fit(X, y).tree_, rtol=1e-9)
