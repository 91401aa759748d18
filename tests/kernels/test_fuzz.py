"""Random tables under random options, on every engine path.

`make sanitize` runs thousands of these. To repeat seed 1234 alone:
pytest "tests/kernels/test_fuzz.py::test_random_fit[1234]" --fuzz-cases=1235
"""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from fasttree._kernels.vectors import RUNNABLE
from fasttree._tree.paths import forced

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")

# Sizes on both sides of vector widths, block lengths and the number of bins.
ROW_COUNTS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 255, 256, 257, 700, 2_500]


def pick(rng, *options):
    return options[rng.integers(len(options))]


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
    nominal = rng.random(n_columns) < pick(rng, 0, 0, 0.4)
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
        (DecisionTreeClassifier, ("gini", "entropy")),
        (DecisionTreeClassifier, ("gini", "entropy")),
        (DecisionTreeRegressor, ("squared_error", "squared_error", "poisson", "absolute_error")),
        (DecisionTreeRegressor, ("squared_error", "squared_error", "poisson", "absolute_error")),
        (ID3Classifier, ("information_gain", "gain_ratio")),
    )
    model = kind(criterion=pick(rng, *criteria), categorical_features=nominal, n_jobs=1)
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
    }
    known = model.get_params()
    model.set_params(**{k: v for k, v in options.items() if k in known and rng.random() < 0.15})
    if "random_state" in known:
        model.set_params(random_state=int(rng.integers(100)))
    return model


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
        "masks_up_to": pick(rng, None, 32, 0),
        "ranks": pick(rng, None, True),
        "thins": pick(rng, True, False),
        "vectors": pick(rng, *RUNNABLE),
        "parallel_above": pick(rng, 0, 10**9),
        "audits": rng.random() < 0.3,
    }


def assert_same_tree(tree, expected):
    for field in "parent", "feature", "threshold", "n_rows", "missing_branch":
        assert_array_equal(tree.nodes[field], expected.nodes[field], err_msg=field)
    assert_array_equal(tree.levels, expected.levels)
    assert_allclose(tree.value, expected.value, 1e-9, 1e-9 * np.abs(expected.value).max())


def assert_describes_its_rows(model, X, weights):
    tree = model.tree_
    counted = X if weights is None else X[weights > 0]
    visits = np.asarray(model.decision_path(counted).sum(axis=0)).ravel()
    assert_array_equal(visits, tree.n_node_samples)
    assert tree.max_depth <= (model.max_depth or np.inf)
    assert tree.n_leaves <= (model.max_leaf_nodes or np.inf)
    if isinstance(model.min_samples_leaf, int) and tree.node_count > 1:
        assert tree.n_node_samples.min() >= model.min_samples_leaf
    assert np.isfinite(model.feature_importances_).all()
    if is_classifier(model):
        assert_allclose(tree.value.sum(axis=2), 1)


def test_random_fit(fuzz_seed):
    rng = np.random.default_rng(fuzz_seed)
    model, X, y, weights = random_case(rng)
    original = pickle.dumps((X, y, weights))
    with forced(sorts_plainly=True, vectors="portable"):
        model.fit(X, y, weights)
    assert_describes_its_rows(model, X, weights)

    # Loading checks every node. Shuffled cells make rows and levels that the tree has not seen.
    loaded, unseen = pickle.loads(pickle.dumps(model)), rng.permuted(X, axis=0)
    unseen[:, model.categorical_features] += rng.integers(2, size=(len(X), 1))
    assert_array_equal(loaded.apply(another_layout(rng, unseen, model)), model.apply(unseen))

    for _ in range(3):
        path, other = random_path(rng), another_layout(rng, X, model)
        print(model, path, type(other), other.shape, other.dtype)  # shown on failure
        with forced(**path) as census:
            refit = clone(model).set_params(n_jobs=pick(rng, 1, 2, 3)).fit(other, y, weights)
        assert_same_tree(refit.tree_, model.tree_)
        assert census.cuts["above their bounds"] == 0
    assert pickle.dumps((X, y, weights)) == original
