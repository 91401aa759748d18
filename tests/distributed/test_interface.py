"""Lazy predictions and scores on Dask tables, and what is refused."""

import copy
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fasttree
from fasttree import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._distributed.scheduling import Scheduler, Watchdog
from fasttree._tree import growth

pytestmark = pytest.mark.unsanitized


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous", num_workers=1):
        yield


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "city": rng.choice(["Oslo", "Lima"], 300)})
    amount = frame["x"] + (frame["city"] == "Oslo") + rng.normal(size=300)
    return frame.assign(
        amount=amount, label=np.where(amount > 0.5, "yes", "no"), weight=rng.random(300)
    )


def with_an_empty_partition(frame):
    table = dd.from_pandas(frame, npartitions=3)
    return table[table.index.to_series() // 100 != 1]


def never_read(*shape):
    def fail():
        raise AssertionError("the table was read")

    return da.from_delayed(dask.delayed(fail)(), shape, float)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=3),
        fasttree.ID3Classifier(max_depth=3),
        fasttree.RandomForestClassifier(3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "apply"])
def test_predictions_are_lazy_and_match_columns_by_name(model, method, frame):
    model.fit(frame[["x", "city"]], frame["label"])
    table = with_an_empty_partition(frame)[["weight", "city", "x"]]
    lazy, expected = getattr(model, method)(table), getattr(model, method)(table.compute())
    assert isinstance(lazy, dd.Series if expected.ndim == 1 else dd.DataFrame)
    assert lazy.compute().index.equals(table.compute().index)
    assert_array_equal(lazy.compute().to_numpy(), expected, strict=True)
    if "proba" in method:
        assert lazy.columns.tolist() == model.classes_.tolist()


def test_predictions_on_an_array_know_their_shape_and_their_model(frame):
    X, Y = frame[["x", "weight"]].to_numpy(), frame[["amount", "x"]].to_numpy()
    regressor = DecisionTreeRegressor(max_depth=3).fit(X, Y)
    classifier = DecisionTreeClassifier(max_depth=3).fit(X, Y.round().astype(int))
    assert regressor.predict(never_read(50, 2)).shape == (50, 2)
    assert regressor.apply(never_read(50, 2)).shape == (50,)
    array = da.from_array(X, (70, 1))
    for lazy, shares in zip(
        classifier.predict_proba(array), classifier.predict_proba(X), strict=True
    ):
        assert_array_equal(lazy.compute(), shares)
    lazy, expected = regressor.predict(array), regressor.predict(X)
    regressor.fit(X, -Y)
    assert_array_equal(lazy.compute(), expected)


def test_a_missing_column_is_found_before_any_work(frame):
    model = DecisionTreeRegressor(max_depth=1).fit(frame[["x", "city"]], frame["amount"])
    with pytest.raises(ValueError, match="missing: 'city'"):
        model.predict(dd.from_pandas(frame[["x"]], npartitions=2))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "target"),
    [
        (DecisionTreeClassifier, "label"),
        (DecisionTreeRegressor, "amount"),
        (DecisionTreeRegressor, ["amount", "constant"]),
    ],
)
def test_scores_are_those_of_the_whole_table(kind, target, is_weighted, frame):
    frame["constant"] = 0.1
    frame.loc[:99, "weight"] = 0
    model, table = (
        kind(max_depth=2).fit(frame[["x", "city"]], frame[target]),
        with_an_empty_partition(frame),
    )
    scores = [
        model.score(each, each[target], each["weight"] if is_weighted else None)
        for each in (table, table.compute())
    ]
    assert_allclose(*scores, rtol=1e-12)


def test_the_fitted_model_needs_no_dask(frame):
    table = dd.from_pandas(frame, npartitions=3)
    model = DecisionTreeRegressor(max_depth=2).fit(table[["x", "city"]], table["amount"])
    script = (
        "import pickle, sys; sys.modules['dask'] = None;"
        "print(pickle.load(sys.stdin.buffer).predict([[0.0, 'Oslo']])[0])"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(model), capture_output=True, check=True
    )
    assert float(run.stdout) == model.predict(pd.DataFrame({"x": [0.0], "city": ["Oslo"]}))[0]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (DecisionTreeRegressor(criterion="absolute_error"), "median"),
        (DecisionTreeRegressor(criterion="quantile"), "criterion='quantile'"),
        (DecisionTreeRegressor(splitter="random"), "splitter='random'"),
        (DecisionTreeRegressor(monotonic_cst=[1, 0]), "monotonic_cst"),
        (fasttree.ID3Classifier(), "in memory"),
        (fasttree.RandomForestRegressor(), "in memory"),
        (fasttree.ExtraTreesClassifier(), "in memory"),
        (fasttree.LookaheadTreeRegressor(), "in memory"),
        (fasttree.TreeSearchCV(DecisionTreeRegressor()), "in memory"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(model, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        model.fit(never_read(50, 2), never_read(50))


def test_nothing_else_loads_a_dask_table():
    X, y = np.arange(8.0).reshape(4, 2), np.arange(4)
    model = DecisionTreeRegressor().fit(X, y)
    for call in (
        lambda: model.decision_path(never_read(4, 2)),
        lambda: model.fit(X, never_read(4)),
        lambda: model.fit(X, y, never_read(4)),
        lambda: fasttree.best_split(never_read(4, 2), y),
        lambda: fasttree.entropy(never_read(4)),
    ):
        with pytest.raises(TypeError, match=r"Dask.*compute\(\)"):
            call()


def test_too_many_rows_are_refused_before_any_work():
    with pytest.raises(ValueError, match="the limit is 1,073,741,823"):
        DecisionTreeRegressor().fit(never_read(10**10, 2), never_read(10**10))


@pytest.mark.parametrize("task_bytes", ["2kB", "1GB"])
@pytest.mark.parametrize(
    ("parameters", "change", "message"),
    [
        ({}, lambda table: table.assign(weight=0.0), "weight zero"),
        ({}, lambda table: table.assign(amount=table["amount"].where(table["x"] < 2)), "NaN"),
        ({}, lambda table: table.assign(amount=table["amount"] * 1e200), "other units"),
        ({}, lambda table: table[table["x"] > 9], "0 sample"),
        ({"criterion": "poisson"}, lambda table: table.assign(amount=0.0), "not strictly positive"),
    ],
)
def test_bad_targets_get_clear_errors(parameters, change, message, task_bytes, frame):
    table = change(dd.from_pandas(frame, npartitions=3))
    with (
        dask.config.set({"fasttree.task-bytes": task_bytes}),
        pytest.raises(ValueError, match=message),
    ):
        DecisionTreeRegressor(**parameters).fit(table[["x"]], table["amount"], table["weight"])


def test_a_table_that_changes_between_passes_is_an_error():
    rng = np.random.default_rng(0)
    X = da.from_delayed(dask.delayed(lambda: rng.random((2_000, 1)))(), (2_000, 1), float)
    with (
        dask.config.set({"fasttree.task-bytes": "9kB"}),
        pytest.raises(RuntimeError, match="again"),
    ):
        DecisionTreeRegressor().fit(X, X[:, 0])


def test_a_fit_changes_no_setting_and_leaves_no_file(frame, tmp_path):
    seen = []

    def read(part):
        seen.append(copy.deepcopy(dask.config.config))
        return part

    table = dd.from_pandas(frame, npartitions=3).map_partitions(read, meta=frame[:0])
    with dask.config.set({"fasttree.task-bytes": "2kB", "temporary-directory": str(tmp_path)}):
        DecisionTreeRegressor().fit(table[["x"]], table["amount"])
        assert len(seen) > 6  # so the table was read in many passes
        assert all(settings == dask.config.config for settings in seen)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_stops_a_table_that_fits_one_task(monkeypatch):
    rng, grow, grown = np.random.default_rng(0), growth.grow, []

    def interrupted(*arguments, progress, **options):
        assert threading.current_thread() is threading.main_thread()
        interrupt = partial(signal.raise_signal, signal.SIGINT)
        grown.append(grow(*arguments, progress=lambda _: interrupt(), **options))

    monkeypatch.setattr(growth, "grow", interrupted)
    X = da.from_array(rng.random((100_000, 5)), 50_000)
    with dask.config.set(scheduler="threads"), pytest.raises(KeyboardInterrupt):
        DecisionTreeRegressor(n_jobs=1).fit(X, rng.random(100_000))
    assert not grown


def test_tasks_on_threads_stop_when_their_fit_is_over():
    with Scheduler().running() as lease:
        Watchdog(lease)(0)
    with pytest.raises(CancelledError):
        Watchdog(lease)(0)
