"""Fits on a real cluster of worker processes on loopback."""

import os
import pickle
import signal
import time
from concurrent.futures import CancelledError
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

from fasttree import DecisionTreeRegressor
from fasttree._distributed import fitting
from fasttree._distributed.scheduling import Scheduler, Watchdog

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.filterwarnings("ignore::ResourceWarning"),  # of a killed worker's sockets
]

FEATURES = ["a", "b", "shop"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workers")


@pytest.fixture(scope="module")
def client(folder):
    # Workers spill all that they hold.
    settings = {"fasttree.task-bytes": "300kB", "distributed.worker.memory.target": 1e-6}
    options = {"host": "127.0.0.1", "local_directory": str(folder)}
    options |= dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with (
        dask.config.set(settings),
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30_000, 3)), columns=["a", "b", "y"])
    frame["shop"] = rng.choice(list("pqrst"), len(frame))
    return frame.assign(y=frame["y"] + frame["a"] * frame["b"] + (frame["shop"] > "q"))


def fit(table):
    return DecisionTreeRegressor(max_depth=6).fit(table[FEATURES], table["y"])


def after_round(monkeypatch, number, action):
    rounds, report = iter(range(1, 10**6)), fitting._Fit._report

    def act_and_report(self):
        if next(rounds) == number:
            action()
        report(self)

    monkeypatch.setattr(fitting._Fit, "_report", act_and_report)


def spilled_files(folder):
    return [path for path in Path(folder).glob("**/storage/*") if path.is_file()]


def eventually(condition):
    for _ in range(300):
        if condition():
            return True
        time.sleep(0.1)
    return False


def test_the_tree_is_that_of_one_machine_even_if_a_worker_is_killed(client, frame, monkeypatch):
    table = dd.from_pandas(frame, npartitions=5)
    undisturbed, expected = fit(table), fit(frame)
    for field in "parent", "feature", "threshold", "n_rows":
        assert_array_equal(undisturbed.tree_.nodes[field], expected.tree_.nodes[field])
    assert_array_equal(undisturbed.predict(table).compute(), undisturbed.predict(frame))

    processes = set(client.run(os.getpid).values())
    after_round(monkeypatch, 3, lambda: os.kill(min(processes), signal.SIGKILL))
    assert pickle.dumps(fit(table).tree_) == pickle.dumps(undisturbed.tree_)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != processes


def test_ctrl_c_frees_the_workers_memory_and_files(client, frame, folder, monkeypatch):
    # A killed worker's files stay, and an earlier fit's may not have gone yet.
    before = set(spilled_files(folder))

    def interrupt():
        assert set(spilled_files(folder)) - before
        signal.raise_signal(signal.SIGINT)

    after_round(monkeypatch, 2, interrupt)
    with pytest.raises(KeyboardInterrupt) as traceback_that_holds_the_parts:
        fit(dd.from_pandas(frame, npartitions=5))
    assert eventually(lambda: not any(client.has_what().values()))
    assert eventually(lambda: set(spilled_files(folder)) <= before)
    assert traceback_that_holds_the_parts.tb is not None


def test_rows_keep_their_targets_through_a_shuffle(client, frame):
    table = dd.from_pandas(frame, npartitions=4).shuffle("shop", ignore_index=True)
    assert_array_equal(fit(table).tree_.n_node_samples, fit(frame).tree_.n_node_samples)


def test_tasks_stop_when_their_fit_is_over(client):
    def wait(lease):
        watchdog = Watchdog(lease)
        while True:
            watchdog(0)

    with Scheduler().running() as lease:
        waiting = client.submit(wait, lease)
        time.sleep(0.5)
        assert not waiting.done()
    assert isinstance(waiting.exception(timeout=30), CancelledError)
