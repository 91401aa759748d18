"""Tables whose rows repeat are grown from their distinct rows, and must give the same tree."""

import numpy as np
import pytest

from fasttree._tree.paths import forced

from oracle import assert_same_tree, check_fit
from problems import (
    CART_CRITERIA,
    CLASS_CRITERIA,
    ID3_CRITERIA,
    estimator,
    features,
    limits,
    targets,
)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("criterion", CLASS_CRITERIA + ID3_CRITERIA)
def test_merging_equal_rows_keeps_the_tree(criterion, seed):
    rng = np.random.default_rng(seed)
    distinct = features(rng, 40, levels=[4])
    rows = rng.zipf(1.3, 400) % len(distinct)
    X, y = distinct[rows], targets(rng, distinct, criterion)[rows]
    y[::37] = y[0]  # equal features with different classes stay apart
    model = estimator(criterion, categorical_features=[0], **limits(rng))
    with forced(merges_above=0) as census:
        merged = check_fit(model, X, y).tree_
    assert census.rows_merged > 300
    assert_same_tree(merged, model.fit(X, y).tree_)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("criterion", CART_CRITERIA)
def test_rows_with_equal_targets_and_weights_are_merged_too(criterion, seed):
    rng = np.random.default_rng(seed)
    distinct = features(rng, 40, levels=[4])
    rows = rng.integers(len(distinct), size=1000)
    X, y = distinct[rows], targets(rng, distinct, criterion, n_outputs=1 + seed % 2)[rows]
    weights = rng.choice([0, 0.3, 2.5], 1000) if seed % 3 else None
    model = estimator(criterion, categorical_features=[0])
    with forced(merges_above=0) as census:
        check_fit(model, X, y, weights)
        merged = model.set_params(level_penalty=1).fit(X, y, weights).tree_
    assert census.rows_merged > 1000
    assert_same_tree(merged, model.fit(X, y, weights).tree_, rtol=1e-9)
