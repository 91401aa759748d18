"""Growth from samples of a shared table, from any node, and for one node."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fasttree._core.records import Criterion
from fasttree._tree import growth
from fasttree._tree.paths import forced
from fasttree._tree.samples import Sample, SharedTable

from problems import CART_CRITERIA, estimator, features, targets

every_criterion = pytest.mark.parametrize("criterion", CART_CRITERIA)
every_form = pytest.mark.parametrize("form", ["lists", "bins", "sparse"])


class Case:
    """A table, and an estimator whose ordinary fits are the answers."""

    def __init__(self, criterion, form="lists", **parameters):
        self.rng = np.random.default_rng(list(repr((criterion, form)).encode()))
        levels = [] if form == "sparse" else [4]
        self.X = features(self.rng, 300, 5, kinds=["normal", "ties"], levels=levels, missing=levels)
        self.y = targets(self.rng, self.X, criterion, n_classes=2)
        self.X = sparse.csr_array(self.X) if form == "sparse" else self.X
        self.model = estimator(criterion, categorical_features=[0] * len(levels), **parameters)
        self.table, _ = self.model._read_training(self.X)
        self.shared = SharedTable(self.table)
        self.path = forced(bins_above=8 if form == "bins" else None)

    def arguments(self, rows):
        read, _ = self.model._read_targets(self.y[rows], len(rows), None)
        sample = Sample(self.shared, np.asarray(rows, np.int32))
        return sample, read, self.model._rules(self.table, read)

    def fit(self, rows):
        return self.model.fit(self.X[rows], self.y[rows]).tree_


@every_criterion
@every_form
def test_samples_on_many_threads_give_the_trees_of_their_copies(criterion, form):
    case = Case(criterion, form)
    samples = [case.rng.integers(300, size=250) for _ in range(4)]  # unsorted, with repeats

    def grow(rows):
        with forced(bins_above=8 if form == "bins" else None) as census:
            return growth.grow(*case.arguments(rows)), census.nodes["bins"]

    with ThreadPoolExecutor(4) as pool:
        for rows, (tree, n_binned) in zip(samples, pool.map(grow, samples), strict=True):
            assert (n_binned > 0) == (form == "bins" and criterion != "absolute_error")
            assert pickle.dumps(tree) == pickle.dumps(case.fit(rows))


@every_criterion
@pytest.mark.parametrize("draws", [{}, {"max_features": 2}, {"splitter": "random"}])
def test_a_subtree_grows_from_its_rows_and_path_alone(criterion, draws):
    case = Case(criterion, max_depth=6, **draws)
    _, read, rules = case.arguments(np.arange(300))
    whole = growth.grow(case.table, read, rules)
    node = whole.children(0)[1]
    rows = np.flatnonzero(whole.route(case.table) >= node)
    sample = Sample(case.shared, rows.astype(np.int32))
    start = growth.child_of(growth.root_of(rules), 1)
    subtree = growth.grow(sample, read._replace(values=read.values[:, rows]), rules, start=start)
    for field in "feature", "threshold", "n_rows", "impurity":
        assert_array_equal(subtree.nodes[field], whole.nodes[field][node:])


@every_criterion
@every_form
def test_each_feature_gets_the_cut_of_its_own_stump(criterion, form):
    case = Case(criterion, form, max_depth=1)
    with case.path:
        (cuts, _, levels), merits = growth.cut_each_feature(*case.arguments(np.arange(300)))
    assert merits.argmax() == case.fit(...).feature[0]
    for feature, cut in enumerate(cuts):
        case.model.set_params(categorical_features=[0] * (feature == 0 and form != "sparse"))
        stump = case.model.fit(case.X[:, [feature]], case.y).tree_
        assert cut["feature"] == feature
        assert_array_equal(cut["threshold"], stump.nodes["threshold"][0])
        assert cut["gain"] == pytest.approx(stump.nodes["gain"][0])
        assert_array_equal(levels["branch"][levels["node"] == feature], stump.levels["branch"])


def pinball(y, weights, quantile):
    """The least loss of any prediction, which some target reaches."""
    errors = y[:, None] - y
    return 2 * (weights @ np.maximum(quantile * errors, (quantile - 1) * errors)).min()


@pytest.mark.parametrize("quantile", [0.1, 0.75])
@pytest.mark.parametrize("form", ["lists", "sparse"])
@pytest.mark.parametrize("spread", [0, 1, 12])
def test_any_quantile_finds_the_cuts_of_brute_force(quantile, form, spread):
    case = Case("absolute_error", form)
    rows, weights = np.arange(40), 10 ** case.rng.uniform(0, spread, 40)
    sample, read, rules = case.arguments(rows)
    rules = rules._replace(criterion=Criterion("quantile", quantile))
    (cuts, _, _), _ = growth.cut_each_feature(sample, read._replace(weights=weights), rules)
    X, y = case.X[rows].toarray() if form == "sparse" else case.X[rows], case.y[rows]
    for x, cut in zip(X.T, cuts, strict=True):
        sides = [x <= value for value in np.unique(x[~np.isnan(x)])]
        if np.isnan(cut["threshold"]):
            codes = np.unique(x, return_inverse=True)[1]
            sides = [((mask >> codes) & 1) == 1 for mask in range(1, 2 ** codes.max())]
        sides += [side | np.isnan(x) for side in sides]
        remains = min(
            sum(pinball(y[part], weights[part], quantile) for part in (side, ~side))
            for side in sides
            if not side.all()
        )
        assert_allclose(cut["gain"], 1 - remains / pinball(y, weights, quantile), 1e-6, 1e-9)
