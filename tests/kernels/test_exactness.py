"""Every node against brute force, and the same tree on every path through the engine."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats

from oracle import Oracle, assert_same_tree, check_fit
from problems import (
    CART_CRITERIA,
    CLASS_CRITERIA,
    ID3_CRITERIA,
    VALUES,
    WEIGHTS,
    estimator,
    features,
    fits_on_every_path,
    limits,
    pick,
    targets,
)

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")

every_criterion = pytest.mark.parametrize("criterion", CART_CRITERIA)
ORDINARY_WEIGHTS = ["none", "none", "counts", "tenths", "fractional"]


def seeds(count):
    return pytest.mark.parametrize("seed", range(count))


def generator(*case):
    return np.random.default_rng(list(repr(case).encode()))


def check_everywhere(model, X, y, weights=None):
    check_fit(model, X, y, weights)
    check_paths_agree(model, X, y, weights)


def check_paths_agree(model, X, y, weights):
    reference = model.fit(X, y, sample_weight=weights).tree_
    for path, tree in fits_on_every_path(model, X, y, weights):
        try:
            assert_same_tree(tree, reference, rtol=1e-9)
        except AssertionError as error:
            error.add_note(f"on the path {path!r}")
            raise


def check_random_table(rng, model, n_rows=40, *, levels=(), weighting=None, **target_options):
    X = features(rng, n_rows, levels=levels)
    y = targets(rng, X, model.criterion, **target_options)
    weights = WEIGHTS[weighting or pick(rng, ORDINARY_WEIGHTS)](rng, n_rows)
    if model.criterion == "poisson" and weights is not None:
        weights[np.argmax(y, axis=0)] = weights.max()
    model.set_params(categorical_features=list(range(len(levels))) or None)
    check_everywhere(model, X, y, weights)


@every_criterion
@seeds(3)
@pytest.mark.parametrize("weighting", WEIGHTS)
def test_full_trees_under_any_weights(criterion, weighting, seed):
    rng = generator(criterion, weighting, seed)
    check_random_table(rng, estimator(criterion), 30, weighting=weighting)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
@seeds(3)
@pytest.mark.parametrize("kind", VALUES)
def test_full_trees_on_awkward_targets(criterion, kind, seed):
    check_random_table(generator(criterion, kind, seed), estimator(criterion), 30, kind=kind)


@every_criterion
@seeds(15)
def test_limits(criterion, seed):
    rng = generator(criterion, seed)
    check_random_table(rng, estimator(criterion, **limits(rng)), kind=pick(rng, ["plain", "ties"]))


@every_criterion
@seeds(4)
def test_several_outputs(criterion, seed):
    rng = generator(criterion, seed)
    check_random_table(rng, estimator(criterion, **limits(rng)), 25, n_outputs=2 + seed % 3)


@pytest.mark.parametrize("criterion", CLASS_CRITERIA)
@pytest.mark.parametrize("n_classes", [9, 17, 70])
def test_many_classes(criterion, n_classes):
    rng = generator(criterion, n_classes)
    check_random_table(rng, estimator(criterion, max_depth=4), 100, n_classes=n_classes)


@every_criterion
@seeds(3)
def test_float32_in_any_order(criterion, seed):
    rng = generator(criterion, seed)
    kinds = ["normal", "ties", "heavy tails", "offset", "infinite"]
    X = features(rng, 80, kinds=kinds).astype(np.float32, order="CF"[seed % 2])[::-2]
    check_everywhere(estimator(criterion), X, targets(rng, X, criterion))


@every_criterion
@settings(max_examples=25)
@given(data=st.data())
def test_tiny_tables_full_of_ties(criterion, data):
    n_rows = data.draw(st.integers(1, 12))
    cells = st.sampled_from([0, 1, 2, np.inf, np.nan])
    X = data.draw(arrays(np.float64, (n_rows, 3), elements=cells, fill=st.nothing()))
    y = data.draw(arrays(np.int64, n_rows, elements=st.integers(1, 3), fill=st.nothing()))
    check_everywhere(estimator(criterion), X, y)


@every_criterion
@seeds(8)
def test_monotonic_constraints(criterion, seed):
    rng = generator(criterion, seed)
    model = estimator(criterion, monotonic_cst=rng.integers(-1, 2, 4), **limits(rng))
    check_random_table(rng, model, n_classes=2)


@every_criterion
@seeds(6)
def test_max_features(criterion, seed):
    rng = generator(criterion, seed)
    model = estimator(criterion, max_features=1 + seed % 3, random_state=seed, **limits(rng))
    check_random_table(rng, model, 30)


@every_criterion
@seeds(6)
def test_random_splitter(criterion, seed):
    rng = generator(criterion, seed)
    model = estimator(criterion, splitter="random", random_state=seed)
    model.set_params(**limits(rng) if seed % 2 else {})
    check_random_table(rng, model, 30, levels=[5] if seed % 3 == 0 else [])


def test_random_thresholds_and_drawn_features_are_uniform():
    X = np.tile([[2.0], [2.1], [2.2], [12.0]], 4)
    model = estimator("squared_error", splitter="random", max_features=1, max_depth=1)
    trees = [model.set_params(random_state=seed).fit(X, range(4)).tree_ for seed in range(400)]
    assert stats.kstest([tree.threshold[0] for tree in trees], "uniform", (2, 10)).pvalue > 1e-3
    assert stats.chisquare(np.bincount([tree.feature[0] for tree in trees], None, 4)).pvalue > 1e-3


@every_criterion
@seeds(10)
def test_categorical_subsets(criterion, seed):
    rng = generator(criterion, seed)
    check_random_table(
        rng,
        estimator(criterion, **limits(rng) if seed % 2 else {}),
        30,
        levels=rng.integers(2, 7, 2),
        weighting=pick(rng, WEIGHTS),
        n_outputs=2 if seed % 3 == 0 else 1,
        kind=pick(rng, ["plain", "ties", "offset"]),
    )


@pytest.mark.parametrize(
    ("criterion", "n_outputs"), [("gini", 1), ("squared_error", 2), ("absolute_error", 1)]
)
def test_fourteen_levels_are_searched_exhaustively(criterion, n_outputs):
    rng = generator(criterion)
    X = np.arange(42.0)[:, None] % 14
    y = rng.integers(0, 4, (42, n_outputs))
    check_everywhere(estimator(criterion, max_depth=1, categorical_features=[0]), X, y)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("n_levels", [40, 300])
def test_many_levels_are_ordered_by_their_means(criterion, n_levels):
    rng = generator(criterion, n_levels)
    X = features(rng, 3 * n_levels, 1, levels=[n_levels])
    y = targets(rng, X, criterion, n_classes=2)
    model = estimator(criterion, max_depth=1, categorical_features=[0])
    check_everywhere(model, X, y, rng.exponential(size=len(X)))


@pytest.mark.parametrize("criterion", ID3_CRITERIA)
@seeds(25)
def test_id3(criterion, seed):
    rng = generator(criterion, seed)
    model = estimator(criterion, **limits(rng) if seed % 2 else {})
    levels = rng.integers(2, 6, rng.integers(1, 5))
    check_random_table(rng, model, 50, levels=levels, weighting=pick(rng, WEIGHTS))


@every_criterion
@seeds(8)
def test_sparse_input_gives_the_dense_tree(criterion, seed):
    rng = generator(criterion, seed)
    X = features(rng, 150, 12, kinds=["normal", "ties", "binary", "subnormal"], missing=False)
    X[rng.random(X.shape) < rng.choice([0, 0.5, 0.9, 0.99], 12)] = 0
    y = targets(rng, X, criterion, n_outputs=2 if seed == 0 else 1)
    weights = WEIGHTS[pick(rng, WEIGHTS)](rng, len(X))
    options = [{}, {"max_features": 3}, {"splitter": "random"}, limits(rng)][seed % 4]
    model = estimator(criterion, **options)
    dense = model.fit(X, y, sample_weight=weights).tree_
    for _, tree in fits_on_every_path(model, sparse.csc_array(X), y, weights):
        assert_same_tree(tree, dense, rtol=1e-9)


@pytest.mark.parametrize("criterion", ["entropy", "squared_error"])
def test_nodes_of_thousands_of_rows(criterion):
    rng = generator(criterion)
    X = features(rng, 5000, 2, kinds=["normal", "heavy tails"])
    y = targets(rng, X, criterion, n_classes=2, kind="offset")
    check_everywhere(estimator(criterion, max_depth=2), X, y)


@pytest.mark.parametrize(
    ("criterion", "n_rows", "weighting", "options"),
    [
        ("gini", 100_000, "none", {"n_classes": 2}),
        ("gini", 10_000, "vast spread", {"n_classes": 5}),
        ("entropy", 20_000, "none", {"n_classes": 7}),
        ("entropy", 10_000, "fractional", {"n_classes": 2}),
        ("squared_error", 30_000, "none", {}),
        ("squared_error", 10_000, "counts", {"kind": "far groups"}),
        ("squared_error", 10_000, "spread", {"kind": "heavy tails", "n_outputs": 2}),
        ("poisson", 10_000, "none", {"kind": "ties"}),
        ("absolute_error", 5_000, "tenths", {}),
        ("gain_ratio", 10_000, "none", {"n_classes": 3}),
    ],
)
def test_large_tables_give_one_tree_on_every_path(criterion, n_rows, weighting, options):
    rng = generator(criterion, n_rows, weighting)
    X = features(rng, n_rows, 8, levels=[6])
    y = targets(rng, X, criterion, **options)
    weights = WEIGHTS[weighting](rng, n_rows)
    model = estimator(criterion, max_depth=25, categorical_features=[0])
    check_paths_agree(model, X, y, weights)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("weighting", ["spread", "vast spread"])
@seeds(12)
def test_light_rows_survive_the_subtraction_of_heavy_ones(criterion, weighting, seed):
    rng = generator(criterion, weighting, seed)
    X = features(rng, 400, 6, levels=[5])
    y = targets(rng, X, criterion, kind=pick(rng, ["ties", "far groups", "heavy tails"]))
    model = estimator(criterion, categorical_features=[0])
    check_paths_agree(model, X, y, WEIGHTS[weighting](rng, len(X)))


@every_criterion
def test_the_oracle_notices_a_tree_that_is_not_the_best(criterion):
    rng = generator(criterion)
    X = features(rng, 40, kinds=["normal"], missing=False)
    y = targets(rng, X, criterion)
    for fitted, claimed, complaint in [
        ({"max_features": 1}, {"max_features_": 4}, "beat"),
        ({"max_depth": 1}, {"max_depth": None}, "could gain"),
        ({"max_depth": 2}, {"max_depth": 1}, "should be a leaf"),
    ]:
        model = estimator(criterion, **fitted).fit(X, y)
        vars(model).update(claimed)
        with pytest.raises(AssertionError, match=complaint):
            Oracle(model, X, y).check()
