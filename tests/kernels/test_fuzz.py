"""Random tables under random options, on every engine path.

`make sanitize` runs thousands of these. To repeat seed 1234 alone:
pytest tests/kernels/test_fuzz.py --fuzz-from=1234 --fuzz-cases=1
"""

import copy
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fasttree._kernels.vectors import RUNNABLE
from fasttree._tree.paths import forced

from oracle import NO_BRANCH, Oracle, assert_same_splits
from problems import QUANTILE_CRITERIA

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")

# Sizes on both sides of vector widths, block lengths and the number of bins.
ROW_COUNTS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 255, 256, 257, 700, 2_500]
CLASS_CRITERIA = "gini", "entropy"
VALUE_CRITERIA = "squared_error", "squared_error", "poisson", "absolute_error", "quantile"
# The oracle scores every cut of every node in exact arithmetic, so it judges only the small trees.
MOST_JUDGED_CUTS = 1_000
ROWS_ROUTED_BY_HAND = 8


def pick(rng, *options):
    return options[rng.integers(len(options))]


def is_forest(model):
    return hasattr(model, "n_estimators")


def trees_of(model):
    return model.estimators_ if is_forest(model) else [model]


def random_column(rng, n, dtype):
    normal, limits = rng.standard_normal(n), np.finfo(dtype)
    extremes = [-np.inf, limits.min, -0.0, 0.0, limits.smallest_subnormal, limits.max, np.inf]
    return pick(
        rng,
        normal,
        normal,
        np.sort(normal),
        normal.round(1),
        rng.standard_cauchy(n) ** 3,
        rng.integers(pick(rng, 1, 2, 5, 254, 257), size=n),
        normal * (rng.random(n) < 0.05),
        1 + rng.integers(300, size=n) * float(limits.eps),
        1e9 + normal,
        normal * limits.tiny,
        rng.choice(extremes, n),
    ).astype(dtype)


def random_table(rng, n):
    """The features, and which of them are nominal."""
    dtype, n_columns = pick(rng, np.float32, np.float64), pick(rng, 1, 2, 3, 7, 8, 9, 17, 40)
    X = np.column_stack([random_column(rng, n, dtype) for _ in range(n_columns)])
    if n_columns > 1 and rng.random() < 0.2:
        X[:, -1] = X[:, 0]
    nominal = rng.random(n_columns) < pick(rng, 0, 0.4)
    for feature in np.flatnonzero(nominal):
        X[:, feature] = rng.integers(pick(rng, 1, 2, 5, 9, 16, 300), size=n)
    if rng.random() < 0.4:
        X[rng.random(X.shape) < rng.choice([0, 0.05, 0.5, 1], n_columns)] = np.nan
    return X, nominal


def random_targets(rng, X, model):
    n, n_outputs = len(X), pick(rng, 1, 1, 1, 2, 3)
    ranks = X[:, rng.integers(X.shape[1], size=n_outputs)].argsort(axis=0).argsort(axis=0) / n
    y = np.sin(6 * ranks) + rng.standard_normal(ranks.shape) * pick(rng, 0, 0.3, 3)
    if is_classifier(model):
        y = (y * pick(rng, 1, 4)).round().astype(int) % pick(rng, 1, 2, 2, 2, 3, 9, 40)
    elif model.criterion == "poisson":
        y = rng.poisson(np.exp(np.minimum(y, 5))) * pick(rng, 1, 1e-30, 1e30)
        y[0] = y.max() or 1
    else:
        y = pick(rng, y, y, y.round(), y + 1e9, y * 1e-100, y * 1e100, y**9)
    return y[:, 0] if n_outputs == 1 else y


def random_weights(rng, n):
    if rng.random() < 0.5:
        return None
    spans = 10 ** rng.uniform(-100, 100, n)
    weights = pick(rng, rng.integers(4, size=n), rng.random(n), np.full(n, 0.1), spans)
    weights[0] = weights.max() or 1
    return weights


def random_model(rng, nominal):
    kind, criteria = pick(
        rng,
        *[(DecisionTreeClassifier, CLASS_CRITERIA)] * 3,
        *[(DecisionTreeRegressor, VALUE_CRITERIA)] * 3,
        (ID3Classifier, ("information_gain", "gain_ratio")),
        (pick(rng, RandomForestClassifier, ExtraTreesClassifier), CLASS_CRITERIA),
        (pick(rng, RandomForestRegressor, ExtraTreesRegressor), VALUE_CRITERIA),
    )
    model = kind(criterion=pick(rng, *criteria), categorical_features=nominal, n_jobs=1)
    known = model.get_params()
    options = {
        "max_depth": pick(rng, 1, 3, 8),
        "min_samples_split": pick(rng, 3, 20, 0.3),
        "min_samples_leaf": pick(rng, 2, 9, 0.2),
        "min_weight_fraction_leaf": pick(rng, 0.01, 0.2, 0.5),
        "min_impurity_decrease": pick(rng, 1.1e-4, 0.011),
        "max_leaf_nodes": pick(rng, 2, 11, 1_000),
        "ccp_alpha": pick(rng, 1.1e-4, 0.011),
        "class_weight": "balanced",
        "max_features": pick(rng, 1, 0.5, "sqrt"),
        "splitter": "random",
        "smoothing": pick(rng, 0.5, 20, 1e6),
    }
    chosen = {name: value for name, value in options.items() if rng.random() < 0.15}
    chosen["level_penalty"] = pick(rng, 1.25, 1.25, 0, 0.3, 20)
    chosen["unseen_levels"] = pick(rng, "missing", "average")
    chosen["random_state"] = int(rng.integers(100))
    if model.criterion == "quantile":
        chosen["quantile"] = pick(rng, 0.5, 0.25, 0.7, 0.9, 1 / 3, 0.001, rng.uniform(0.01, 0.99))
    if is_forest(model):
        chosen |= {"n_estimators": pick(rng, 1, 2, 3), "bootstrap": pick(rng, True, True, False)}
        if chosen["bootstrap"]:
            chosen["max_samples"] = pick(rng, None, None, 5, 100)
        if "class_weight" in chosen:
            chosen["class_weight"] = pick(rng, "balanced", "balanced_subsample")
    return model.set_params(**{name: value for name, value in chosen.items() if name in known})


def random_case(rng):
    X, nominal = random_table(rng, pick(rng, *ROW_COUNTS))
    model = random_model(rng, nominal)
    y = random_targets(rng, X, model)
    can_be_monotonic = y.ndim == 1 and (not is_classifier(model) or len(np.unique(y)) <= 2)
    if can_be_monotonic and not isinstance(model, ID3Classifier) and rng.random() < 0.2:
        model.set_params(monotonic_cst=rng.integers(-1, 2, len(nominal)) * ~nominal)
    return model, X, y, random_weights(rng, len(X))


def another_layout(rng, X, model):
    """The same numbers, stored differently."""
    wide = X.astype(np.float64)
    layouts = [X, wide, np.asfortranarray(X), np.repeat(X[::-1], 2, axis=1)[::-1, ::2]]
    if not np.isnan(X).any() and not model.categorical_features.any():
        layouts += [sparse.csr_array(X), sparse.csc_array(wide)]
    return pick(rng, *layouts)


def random_path(rng):
    return {
        "bins_above": pick(rng, 4, 4, 40, 300, 10**9),
        "merges_above": pick(rng, 0, 10**9),
        "screens": pick(rng, True, True, False),
        "batches_up_to": pick(rng, None, 5, 128, 128, 0),
        "ranks": pick(rng, None, True),
        "thins": pick(rng, True, False),
        "vectors": pick(rng, *RUNNABLE),
        "parallel_above": pick(rng, 0, 10**9),
        "audits": rng.random() < 0.3,
    }


def balanced(y, weights=None):
    """For each row, the factor that gives every class of every output the same total weight."""
    factors = np.ones(len(y))
    for labels in y.reshape(len(y), -1).T:
        totals = np.bincount(labels, weights)
        with np.errstate(divide="ignore"):
            shares = totals.sum() / (np.count_nonzero(totals) * totals)
        factors *= np.where(totals > 0, shares, 0)[labels]
    return factors


def weights_of_each_tree(model, y, sample_weight):
    """What each tree was to be grown on, by docs/estimators.md and docs/forests.md."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight.astype(float)
    class_weight = getattr(model, "class_weight", None)
    if not is_forest(model):
        return [weights * balanced(y) if class_weight else weights]
    if not model.bootstrap:
        return [weights * balanced(y, weights) if class_weight else weights] * len(model)
    draws = [np.bincount(rows, minlength=len(y)) for rows in model.estimators_samples_]
    for counts in draws:
        assert counts.sum() == (model.max_samples or len(y))
        assert not counts[weights == 0].any()
    if class_weight == "balanced_subsample":
        return [counts * balanced(y, counts) for counts in draws]
    return draws


def assert_same_tree(tree, expected):
    fields = "parent", "feature", "threshold", "n_rows", "missing_branch", "stops_unseen"
    assert_same_splits(tree, expected, fields)
    assert_allclose(tree.value, expected.value, 1e-9, 1e-9 * np.abs(expected.value).max())


def assert_describes_its_rows(model, X, weights):
    tree = model.tree_
    visits = np.asarray(model.decision_path(X[weights > 0]).sum(axis=0)).ravel()
    assert_array_equal(visits, tree.n_node_samples)
    assert tree.max_depth <= (model.max_depth or np.inf)
    assert tree.n_leaves <= (model.max_leaf_nodes or np.inf)
    if isinstance(model.min_samples_leaf, int) and tree.node_count > 1:
        assert tree.n_node_samples.min() >= model.min_samples_leaf
    assert np.isfinite(model.feature_importances_).all()
    if is_classifier(model):
        assert_allclose(tree.value.sum(axis=2), 1)


def assert_each_step_is_shrunk(tree, smoothing):
    """The definition of smoothing in docs/decisions.md."""
    own, parents = tree.unsmoothed.value, tree.parents[1:]
    divisors = 1 + smoothing / tree.n_node_samples[parents, None, None]
    expected = tree.value[parents] + (own[1:] - own[parents]) / divisors
    assert_array_equal(tree.value[0], own[0])
    assert_allclose(tree.value[1:], expected, rtol=0, atol=1e-14 * np.abs(own).max())


def assert_unseen_levels_stop_in_small_nodes(model):
    """The rule in docs/forests.md. ID3 stops them at every split on levels."""
    nodes, on_levels = model.tree_.nodes, model.tree_.split_kind == 1
    if isinstance(model, ID3Classifier):
        assert_array_equal(nodes["stops_unseen"], on_levels)
        return
    is_small = nodes["n_rows"] < min(128, nodes["n_rows"][0] / 8)
    stops = on_levels & is_small & (model.unseen_levels == "average")
    assert_array_equal(nodes["stops_unseen"], stops)
    stops_gaps = model.tree_.is_leaf | (stops & (nodes["saw_missing"] == 0))
    assert_array_equal(nodes["missing_branch"] == NO_BRANCH, stops_gaps)


def can_be_judged(model, X, weights):
    """Whether the oracle knows this tree's rules, and can score all its cuts quickly."""
    tree, nominal = model.tree_, model.categorical_features
    if model.ccp_alpha:
        return False
    # Where a weight vanishes in the sum of the others, rounding decides the quantiles.
    has_vanishing_weights = weights[weights > 0].min() < 1e-12 * weights.max()
    if model.criterion in QUANTILE_CRITERIA and has_vanishing_weights:
        return False
    n_thresholds = int(tree.n_node_samples.sum()) * int(np.count_nonzero(~nominal))
    n_subsets = sum(2 ** len(np.unique(column)) for column in X[weights > 0][:, nominal].T)
    return n_thresholds + n_subsets * int(tree.max_depth + 1) <= MOST_JUDGED_CUTS


def assert_oracle_agrees(model, X, y, weights):
    """The oracle reads counts of rows, indices of columns, and values before smoothing."""
    plain = copy.copy(model)
    plain.tree_ = model.tree_.unsmoothed
    plain.categorical_features = np.flatnonzero(model.categorical_features).tolist()
    for name in "min_samples_split", "min_samples_leaf":
        if isinstance(share := getattr(model, name), float):
            setattr(plain, name, math.ceil(share * len(X)))
    Oracle(plain, X, y, weights).check()


def assert_members_have_its_parameters(forest, n_rows):
    expected = forest.get_params() | {"class_weight": None, "verbose": False}
    is_extra = isinstance(forest, ExtraTreesClassifier | ExtraTreesRegressor)
    expected["splitter"] = "random" if is_extra else "best"
    if forest.criterion == "quantile":
        least = round(min(4 / (forest.quantile * (1 - forest.quantile)), n_rows))
        asked = forest.min_samples_leaf
        asked = math.ceil(asked * n_rows) if isinstance(asked, float) else asked
        expected["min_samples_leaf"] = max(asked, least)
    for member in forest:
        for name, value in member.get_params().items():
            assert name == "random_state" or np.array_equal(value, expected[name]), name


def assert_is_the_tree_of_its_weights(member, X, y, weights):
    # A single tree refuses counts that are all zero, though a member may draw such rows.
    if member.criterion != "poisson" or y[weights > 0].any(axis=0).all():
        assert_same_tree(member.tree_, clone(member).fit(X, y, weights).tree_)


def stop_of(model, row):
    """The node at which a row stops, by the steps in docs/file-format.md."""
    tree, node = model.tree_, 0
    while not tree.is_leaf[node]:
        record = tree.nodes[node]
        cell, branch = float(row[record["feature"]]), record["missing_branch"]
        if not math.isnan(cell) and tree.split_kind[node] == 0:
            branch = int(cell > record["threshold"])
        elif not math.isnan(cell):
            levels = model.schema_.features[record["feature"]].levels
            records = tree.levels[tree.levels["node"] == node].tolist()
            listed = {levels[code]: side for _, code, side in records}
            branch = listed.get(cell, NO_BRANCH if record["stops_unseen"] else branch)
        if branch == NO_BRANCH:
            break
        node = tree.children(node)[branch]
    return node


def assert_predicts_from_its_records(model, X):
    """A prediction is the mean, over the trees, of the value at which the row stops."""
    trees = trees_of(model)
    stops = np.array([[stop_of(each, row) for row in X] for each in trees])
    assert_array_equal(model.apply(X).reshape(len(X), -1), stops.T)
    values = [each.tree_.value[nodes] for each, nodes in zip(trees, stops, strict=True)]
    expected = sum(values) / len(trees)
    if not is_classifier(model):
        found = model.predict(X).reshape(expected.shape)
        assert_allclose(found, expected, rtol=0, atol=1e-15 * np.abs(values).max())
        return
    shares = model.predict_proba(X)
    for output, found in enumerate(shares if model.n_outputs_ > 1 else [shares]):
        assert_allclose(found, expected[:, output, : found.shape[1]], rtol=1e-15)


def test_random_fit(fuzz_seed):
    rng = np.random.default_rng(fuzz_seed)
    model, X, y, weights = random_case(rng)
    original = pickle.dumps((X, y, weights))
    with forced(sorts_plainly=True, vectors="portable"):
        model.fit(X, y, weights)
    if is_forest(model):
        assert_members_have_its_parameters(model, len(X))
    for each, own in zip(trees_of(model), weights_of_each_tree(model, y, weights), strict=True):
        assert_describes_its_rows(each, X, own)
        assert_each_step_is_shrunk(each.tree_, model.smoothing)
        assert_unseen_levels_stop_in_small_nodes(each)
        if is_forest(model):
            assert_is_the_tree_of_its_weights(each, X, y, own)
        if can_be_judged(each, X, own):
            assert_oracle_agrees(each, X, y, own)

    # Loading checks every node. Shuffled cells make rows and levels that the tree has not seen.
    loaded, unseen = pickle.loads(pickle.dumps(model)), rng.permuted(X, axis=0)
    unseen[:, model.categorical_features] += rng.integers(2, size=(len(X), 1))
    assert_array_equal(loaded.apply(another_layout(rng, unseen, model)), model.apply(unseen))
    assert_predicts_from_its_records(model, unseen[:ROWS_ROUTED_BY_HAND])

    for _ in range(3):
        path, other = random_path(rng), another_layout(rng, X, model)
        refit = clone(model).set_params(n_jobs=pick(rng, 1, 2, 3))
        print(vars(refit), path, type(other), other.shape, other.dtype)  # shown on failure
        with forced(**path) as census:
            refit.fit(other, y, weights)
        for found, expected in zip(trees_of(refit), trees_of(model), strict=True):
            assert_same_tree(found.tree_, expected.tree_)
        assert census.cuts["above their bounds"] == 0
    assert pickle.dumps((X, y, weights)) == original
