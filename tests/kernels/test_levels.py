"""Nominal features with many levels: the penalty for chance, and limits on leaves."""

import numpy as np
import pytest
from sklearn.base import clone

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, best_split

from exact import Sample
from oracle import Oracle, assert_same_splits, check_fit
from problems import CART_CRITERIA, CLASS_CRITERIA, estimator

DEFAULT_PENALTY = DecisionTreeRegressor().level_penalty


def targets_from(rng, signal, criterion, n_classes=2):
    noisy = signal + rng.normal(size=signal.shape)
    if criterion in CLASS_CRITERIA:
        return noisy.argsort(axis=0).argsort(axis=0) * n_classes // len(noisy)
    return rng.poisson(np.exp(signal)) if criterion == "poisson" else noisy


def stump(criterion, nominal, **parameters):
    parameters = {"level_penalty": DEFAULT_PENALTY, **parameters}
    return estimator(criterion, max_depth=1, categorical_features=nominal, **parameters)


@pytest.mark.parametrize("criterion", CART_CRITERIA)
@pytest.mark.parametrize("variant", ["plain", "weights", "seven classes", "two outputs"])
def test_levels_of_noise_lose_and_levels_of_signal_win(criterion, variant):
    rng, n = np.random.default_rng(0), 6000
    noise, shop = rng.integers(300, size=(2, n))
    X = np.column_stack([noise, rng.normal(size=n), shop])
    weights = rng.exponential(size=n) if variant == "weights" else None

    def root_feature(signal, **parameters):
        signal = np.column_stack([signal, signal] if variant == "two outputs" else [signal])
        y = targets_from(rng, signal, criterion, 7 if variant == "seven classes" else 2)
        return stump(criterion, [0, 2], **parameters).fit(X, y, weights).tree_.feature[0]

    assert root_feature(0.12 * X[:, 1]) == 1
    assert root_feature(0.12 * X[:, 1], level_penalty=0) != 1
    assert root_feature(0.12 * X[:, 1] + rng.normal(size=300)[shop]) == 2


@pytest.mark.parametrize("seed", range(20))
def test_the_penalty_is_the_documented_one(seed):
    rng, n, n_levels = np.random.default_rng(seed), 200, 12
    level, weights = rng.integers(n_levels, size=n), rng.random(n)
    if seed % 2 == 0:
        weights = np.ones(n)
    X, y = np.column_stack([level, rng.normal(size=n)]), rng.normal(size=n) + level / 3
    gains = [
        stump("squared_error", nominal).fit(X[:, [column]], y, weights).tree_.nodes["gain"][0]
        for column, nominal in [(0, [0]), (1, None)]
    ]
    means = np.bincount(level, weights * y) / np.bincount(level, weights)
    within = weights @ (y - means[level]) ** 2 / (weights @ (y - np.average(y, None, weights)) ** 2)
    rows = weights.sum() ** 2 / (weights**2).sum()
    chance = (n_levels - 2) * (rows * within + 5) / (rows - n_levels + 5) / rows
    balance = (gains[0] - gains[1]) / chance
    for factor, winner in (0.999, 0), (1.001, 1):
        model = stump("squared_error", [0], level_penalty=factor * balance)
        assert model.fit(X, y, weights).tree_.feature[0] == winner


@pytest.mark.parametrize("criterion", [*CART_CRITERIA, "quantile"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_oracle_knows_the_penalty_of_every_criterion(criterion, n_outputs):
    rng, n, n_levels = np.random.default_rng(0), 60, 5
    level, weights = rng.integers(n_levels, size=n), rng.random(n)
    X = np.column_stack([level, rng.normal(size=n)])
    y = targets_from(rng, np.column_stack([level * 3 % n_levels] * n_outputs), criterion, 3)
    if criterion not in CLASS_CRITERIA:
        y[weights.argmin()] = 99  # an outlier, whose size a quantile's penalty caps
    options = {"quantile": 0.8} if criterion == "quantile" else {}
    gains = [
        stump(criterion, nominal, **options).fit(X[:, [column]], y, weights).tree_.nodes["gain"][0]
        for column, nominal in [(0, [0]), (1, None)]
    ]
    sample = Sample(criterion, y, weights, **options)
    chance = sample.chance_gain([np.flatnonzero(level == each) for each in range(n_levels)])
    balance = (gains[0] - gains[1]) / float(chance / sample.cost(np.arange(n)))
    for factor, winner in (1 - 1e-6, 0), (1 + 1e-6, 1):
        model = stump(criterion, [0], level_penalty=factor * balance, **options)
        assert check_fit(model, X, y, weights).tree_.feature[0] == winner
        with pytest.raises(AssertionError, match="beat"):
            Oracle(model.set_params(level_penalty=balance / factor), X, y, weights).check()


@pytest.mark.parametrize("criterion", CART_CRITERIA)
def test_the_penalty_ignores_the_unit_of_the_weights(criterion):
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.integers(20, size=400), rng.normal(size=400)])
    y, weights = targets_from(rng, X[:, 0] % 3 + X[:, 1], criterion), rng.random(400)
    model = stump(criterion, [0]).set_params(max_depth=4)
    trees = [clone(model).fit(X, y, weights * unit).tree_ for unit in (1, 1e-6, 3e9)]
    assert {0, 1} < set(trees[0].feature)
    for tree in trees[1:]:
        assert_same_splits(tree, trees[0])


def test_a_penalised_feature_still_splits_if_it_has_no_rival():
    X = np.indices((6, 6)).reshape(2, -1).T
    y = X.sum(axis=1) % 2
    assert DecisionTreeClassifier(categorical_features=[0, 1]).fit(X, y).score(X, y) == 1


def test_best_split_is_never_penalised():
    rng = np.random.default_rng(0)
    X = [[f"level {rng.integers(30)}", x] for x in np.arange(120.0)]
    assert best_split(X, rng.integers(2, size=120)).feature == 0


def best_allowed_gain(level, y, least_rows):
    """Of squared error, as a share of the root's, over every subset."""
    rows, sums = np.zeros(1), np.zeros(1)
    for count, total in zip(np.bincount(level), np.bincount(level, y - y.mean()), strict=True):
        rows, sums = np.append(rows, rows + count), np.append(sums, sums + total)
    allowed = (rows >= least_rows) & (len(y) - rows >= least_rows)
    gains = sums[allowed] ** 2 / (rows * (len(y) - rows))[allowed] / y.var()
    return gains.max(initial=0)


def lopsided_levels(rng):
    """Seventeen levels, of which one or two hold most of the rows."""
    counts = rng.integers(1, 12, 17)
    counts[rng.integers(17, size=2)] = rng.integers(10, 600, 2)
    level = np.repeat(np.arange(17), counts)
    effects = rng.normal(size=17) * 3 / counts**0.3
    return level, effects[level], int(rng.integers(20, len(level) // 2 + 1))


@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
@pytest.mark.parametrize("limit", ["min_samples_leaf", "min_weight_fraction_leaf"])
@pytest.mark.parametrize("seed", range(25))
def test_many_levels_under_a_leaf_minimum_give_the_best_allowed_subset(criterion, limit, seed):
    rng = np.random.default_rng(seed)
    level, signal, least = lopsided_levels(rng)
    y = targets_from(rng, signal, criterion)
    model = stump(criterion, [0])
    model.set_params(**{limit: least if limit == "min_samples_leaf" else (least - 0.5) / len(y)})
    gain = model.fit(level[:, None], y).tree_.nodes["gain"][0]
    assert gain == pytest.approx(best_allowed_gain(level, y, least))


@pytest.mark.parametrize("criterion", CART_CRITERIA)
@pytest.mark.parametrize("scale", [1, 300])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_one_large_level_amid_small_ones_does_not_block_a_split(criterion, scale, is_weighted):
    level = np.repeat(np.arange(15), np.append(np.full(14, 8), 1000) * scale)
    y = np.select([level < 3, level < 14], [0, 10], 1)
    weights = np.random.default_rng(0).uniform(1, 2, len(y)) if is_weighted else None
    model = stump(criterion, [0], min_samples_leaf=100 * scale).fit(level[:, None], y, weights)
    assert model.tree_.n_node_samples.min() >= 100 * scale
    assert model.tree_.nodes["gain"][0] > 0.6


@pytest.mark.parametrize("seed", range(30))
def test_poisson_finds_the_best_subset_beside_levels_of_zeros(seed):
    rng = np.random.default_rng(seed)
    level = np.repeat(np.arange(12), rng.integers(1, 9, 12) ** 2)
    y = rng.poisson((rng.exponential(1, 12) + 1)[level]) * (level % 3 > 0)
    check_fit(stump("poisson", [0], level_penalty=0), level[:, None], y)
