"""A Dask table gives the tree of the same rows in memory, however it is partitioned."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._distributed import fitting

from problems import WEIGHTS, estimator, features, limits, pick, targets

CRITERIA = ["gini", "entropy", "squared_error", "poisson"]


@pytest.fixture(autouse=True)
def _small_tasks():
    """Nodes of over a few hundred rows are large, and all runs in this thread."""
    with dask.config.set({"fasttree.task-bytes": "40kB"}, scheduler="synchronous", num_workers=1):
        yield


def in_chunks(rng, *arrays, n_parts=4):
    """Uneven chunks, of which one is empty."""
    ends = np.sort([0, *rng.integers(len(arrays[0]), size=n_parts - 2), len(arrays[0])])
    lengths = tuple(np.diff(ends, prepend=0).tolist())
    return [
        None if each is None else da.from_array(each, (lengths, *each.shape[1:])) for each in arrays
    ]


def in_frames(*parts):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([*map(dask.delayed, parts)], parts[0].iloc[:0], verify_meta=False)


def assert_same_model(model, expected):
    tree, other = model.tree_, expected.tree_
    assert tree.node_count == other.node_count
    for field in ("parent", "feature", "threshold", "below", "above", "n_rows", "missing_branch"):
        assert_array_equal(tree.nodes[field], other.nodes[field], err_msg=field)
    assert_array_equal(tree.nodes["saw_missing"], other.nodes["saw_missing"])
    assert_array_equal(tree.levels, other.levels)
    assert_allclose(tree.value, other.value, 1e-9, 1e-12 * np.abs(other.value).max())
    assert_allclose(tree.weighted_n_node_samples, other.weighted_n_node_samples, 1e-9)
    assert_allclose(tree.impurity, other.impurity, 1e-7, 1e-12 * other.impurity[0])
    assert_allclose(tree.nodes["gain"], other.nodes["gain"], 1e-7, 1e-10)
    assert model.schema_ == expected.schema_
    assert_array_equal(getattr(model, "classes_", 0), getattr(expected, "classes_", 0))


def assert_fits_alike(model, X, y, weights=None, *, rng=None):
    lazy = in_chunks(rng or np.random.default_rng(0), X, y, weights)
    assert_same_model(clone(model).fit(*lazy), clone(model).fit(X, y, weights))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(10))
def test_hard_tables_under_any_limits(criterion, seed):
    rng = np.random.default_rng([seed, CRITERIA.index(criterion)])
    levels = pick(rng, [[], [], [5], [3, 20]])
    X = features(rng, 1_200, 4, levels=levels, missing=pick(rng, [[], [0, 3]]))
    y = targets(
        rng, X, criterion, kind=pick(rng, ["plain", "offset"]), n_outputs=pick(rng, [1, 1, 2])
    )
    weights = WEIGHTS[pick(rng, [*sorted(WEIGHTS.keys() - {"huge"}), "none", "none"])](rng, len(X))
    model = estimator(criterion, categorical_features=list(range(len(levels))), max_depth=6)
    model.set_params(**limits(rng), max_features=pick(rng, [None, None, 1, 2]), random_state=seed)
    assert_fits_alike(model.set_params(smoothing=seed % 2 * 30), X, y, weights, rng=rng)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("kind", ["outlier", "tiny", "scales", "constant"])
def test_targets_whose_units_change_from_node_to_node(criterion, kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_500, 3))
    plain = np.exp(X[:, 1] + rng.normal(size=len(X)) / 4)
    y = {
        "outlier": np.where(X[:, 0] == X[:, 0].max(), 1e30, plain),
        "tiny": plain * 1e-120,
        "scales": plain * np.where(X[:, 0] > 1, 1, 1e-200),
        "constant": np.full(len(X), 0.1),
    }[kind]
    assert_fits_alike(estimator(criterion, max_depth=4), X, y)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_open_cells_are_divided_until_their_rows_may_travel(criterion, monkeypatch):
    """On noise nearly every bin is open, and here a round has room for few cells."""
    monkeypatch.setattr(fitting, "_LEAST_ROUND_BYTES", 40_000)
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=20_000), np.exp(20 * rng.normal(size=20_000))])
    X[:5, 1] = np.inf
    y = rng.poisson(1.0, len(X))
    with dask.config.set({"fasttree.task-bytes": "150kB"}):
        assert_fits_alike(estimator(criterion, max_depth=2), X, y % 3)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": 23},
        {"min_impurity_decrease": 0.002},
        {"ccp_alpha": 0.002},
        {"min_samples_leaf": 0.07},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.07},
        {"min_weight_fraction_leaf": 0.07, "class_weight": "balanced"},
        {"class_weight": {0: 0, 1: 2.5}},
    ],
    ids=str,
)
def test_each_limit_on_a_sorted_table(parameters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_500, 3))
    y = np.digitize(X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=len(X)) / 3, [-0.5, 1])
    order = np.lexsort([X[:, 2], y])  # so that the parts differ in their classes
    assert_fits_alike(DecisionTreeClassifier(**parameters), X[order], y[order])


def test_a_limit_on_weight_in_large_nodes_that_weigh_little():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3_000, 2))
    weights = np.append(1, np.full(len(X) - 1, 1e-4))
    model = DecisionTreeRegressor(min_weight_fraction_leaf=0.03)
    assert_fits_alike(model, X, X[:, 0] + rng.normal(size=len(X)), weights)


def customers(rng, n):
    frame = pd.DataFrame(
        {
            "id": [f"customer {number}" for number in range(n)],
            "city": rng.choice(["Oslo", "Lima", "Pune", "Kobe", None], n),
            "plan": pd.Categorical(rng.choice(list("abc"), n), list("cab"), ordered=True),
            "joined": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(rng.random(n), "D"),
            "day": (np.datetime64("2020-01-01") + rng.integers(400, size=n).astype("m8[D]")).astype(
                str
            ),
            "visits": pd.array(rng.poisson(3, n), "Int64"),
            "is_new": rng.random(n) < 0.3,
            "spend": rng.lognormal(size=n).astype(np.float32),
        }
    )
    frame["joined"] = frame["joined"].dt.floor("us")
    frame.loc[rng.random(n) < 0.1, ["visits", "joined", "spend"]] = None
    score = (
        frame["city"].isin(["Oslo", "Pune"]) + (frame["day"] > "2020-07") + frame["plan"].cat.codes
    )
    return frame.assign(target=np.where(score + rng.normal(size=n) > 2, "stays", "leaves"))


@pytest.mark.parametrize("task_bytes", ["40kB", "1GB"])
def test_a_parquet_folder_with_text_dates_and_gaps(task_bytes, tmp_path):
    frame = customers(np.random.default_rng(0), 2_000).sort_values("city")
    dd.from_pandas(frame, npartitions=5, sort=False).to_parquet(tmp_path)
    table, model = dd.read_parquet(tmp_path), DecisionTreeClassifier(max_depth=7)
    with (
        dask.config.set({"fasttree.task-bytes": task_bytes}),
        pytest.warns(UserWarning, match="'id' looks like an identifier, with 2,000 distinct"),
    ):
        lazy = clone(model).fit(table.drop(columns="target"), table["target"])
    with pytest.warns(UserWarning, match="identifier"):
        assert_same_model(lazy, model.fit(frame.drop(columns="target"), frame["target"]))
    assert list(lazy.feature_names_in_) == list(frame.columns[:-1])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pd.Series([1, 2, 3], dtype="int8"), pd.Series([0.5, np.nan, 2**24 + 1])),
        (pd.Series([0.1, 0.2, 0.3], dtype="float32"), pd.Series([0.1, 0.2, 0.3])),
        (pd.Series([np.nan] * 3), pd.Series(["a", "b", None])),
        (pd.Series([None] * 3), pd.Series([1.5, 2.5, 0])),
        (pd.Series([1, 2, 3]), pd.Series(["3", "four", "five"])),
        (pd.Series([True, False, True]), pd.Series([True, None, False])),
        (pd.Series(list("abc"), dtype="category"), pd.Series(list("dcb"), dtype="category")),
        (pd.Series([0, 1, 2], dtype="M8[s]"), pd.Series([5_000, 6_000, None], dtype="M8[ms]")),
    ],
)
def test_dtypes_and_levels_that_differ_between_partitions(first, second):
    rng = np.random.default_rng(0)
    parts = []
    for offset, column in (0, first), (3, second):
        picks = rng.integers(3, size=600)
        target = (picks + offset) % 4 + rng.normal(size=600) / 9
        parts.append(
            pd.DataFrame({"x": column.iloc[picks].array, "z": rng.random(600), "y": target})
        )
    table, whole = in_frames(parts[0], parts[0].iloc[:0], parts[1]), pd.concat(parts)
    model = DecisionTreeRegressor(max_depth=5)
    lazy = clone(model).fit(table[["x", "z"]], table["y"])
    assert_same_model(lazy, model.fit(whole[["x", "z"]], whole["y"]))


def test_listed_numbers_are_levels_from_every_partition():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": np.arange(1_500) // 50, "x": rng.random(1_500)})
    y = pd.Series(rng.normal(size=30)[frame["shop"]] + frame["x"])
    model = DecisionTreeRegressor(max_depth=4, categorical_features=["shop"])
    lazy = clone(model).fit(dd.from_pandas(frame, npartitions=6), dd.from_pandas(y, npartitions=6))
    assert_same_model(lazy, model.fit(frame, y))


def test_an_identifier_with_too_many_values_to_list_is_left_out():
    frame = pd.DataFrame({"id": [f"row {row}" for row in range(90_000)], "x": np.arange(90_000)})
    table = dd.from_pandas(frame, npartitions=3)
    with dask.config.set({"fasttree.task-bytes": "1GB"}), pytest.warns(UserWarning, match="'id'"):
        model = DecisionTreeClassifier().fit(table, table["x"] > 100)
    assert model.schema_.features[0].is_left_out
    assert model.tree_.threshold[0] == 100.5


def test_targets_and_weights_in_memory_are_matched_by_position():
    rng = np.random.default_rng(0)
    frame, y = pd.DataFrame(rng.normal(size=(900, 2)), columns=["a", "b"]), rng.normal(size=900)
    model, weights = DecisionTreeRegressor(max_depth=3), rng.random(900)
    lazy = clone(model).fit(dd.from_pandas(frame, npartitions=4), y, list(weights))
    assert_same_model(lazy, model.fit(frame, y, weights))
    array = da.from_array(frame.to_numpy(), (200, 1))
    assert_same_model(
        clone(model).fit(array, da.from_array(y, 70), 2.0), model.fit(frame.values, y, 2.0)
    )


def test_the_default_scheduler_needs_no_set_up_and_leaves_no_files(tmp_path, capsys):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2_000, 3)), rng.normal(size=2_000)
    with dask.config.set({"scheduler": None, "temporary-directory": str(tmp_path)}):
        assert_fits_alike(DecisionTreeRegressor(min_samples_leaf=20, verbose=True), X, y + X[:, 0])
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr().err.count("100%") >= 2
