"""A tree assembled from a grown tree's cuts is that tree."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fasttree._search.folds import read_shared
from fasttree._tree.assembly import assemble
from fasttree._tree.cuts import Cut, cut_at

import problems


class Outline(NamedTuple):
    cut: Cut | None = None
    sides: tuple = ()


def outline_of(tree, node=0):
    if tree.is_leaf[node]:
        return Outline()
    sides = tuple(outline_of(tree, child) for child in tree.children(node))
    return Outline(cut_at(tree.nodes, tree.levels, node), sides)


def assembled(outline, model, X, y, weights=None):
    sample, _ = read_shared(model, X)
    targets, _ = model._read_targets(y, len(y), weights)
    rules = model._rules(sample.shared.table, targets)
    return assemble(outline, sample, targets, rules, model.fit(X, y, weights).tree_)


@pytest.mark.parametrize("criterion", problems.CART_CRITERIA)
@pytest.mark.parametrize("seed", range(4))
def test_every_figure_is_recomputed(criterion, seed):
    rng = np.random.default_rng(seed)
    X = problems.features(rng, 200)
    y, weights = (
        problems.targets(rng, X, criterion, n_outputs=1 + seed % 2),
        rng.exponential(size=200),
    )
    model = problems.estimator(criterion, max_depth=4).fit(X, y, weights)
    tree = assembled(outline_of(model.tree_), model, X, y, weights)
    for field in tree.nodes.dtype.names:
        assert_allclose(tree.nodes[field], model.tree_.nodes[field], 1e-9, 1e-12, err_msg=field)
    assert_allclose(tree.value, model.tree_.value)


def test_gaps_alone_on_the_first_branch_move_to_the_second():
    X, y = np.array([[np.nan], [1], [2]]), np.array([5.0, 0, 2])
    split_again = Outline(Cut(0, 1.1, 0), (Outline(), Outline()))
    outline = Outline(Cut(0, -9.0, 0), (Outline(), split_again))
    tree = assembled(outline, problems.estimator("squared_error"), X, y)
    assert_array_equal(tree.threshold[~tree.is_leaf], [np.inf, 1.5])
    assert_array_equal(tree.predict(X)[:, 0], y)


def test_a_branch_without_rows_is_refused():
    outline = Outline(Cut(0, 9.0, 1), (Outline(), Outline()))
    with pytest.raises(ValueError, match="down one branch"):
        assembled(outline, problems.estimator("gini"), np.array([[1.0], [2]]), np.array([0, 1]))
