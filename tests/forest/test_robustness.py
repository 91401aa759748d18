"""Ctrl-C and scarce memory, each in a process of its own."""

import signal
import threading

import numpy as np
import pytest

from fasttree import ExtraTreesClassifier, RandomForestClassifier
from tests.kernels.test_robustness import (
    MIB,
    chain_table,
    interrupt_a_refit,
    isolated,
    memory_cap,
    noisy_table,
    press_ctrl_c,
)

from forests import fingerprint

pytestmark = pytest.mark.unsanitized


@pytest.mark.parametrize(("n_estimators", "n_jobs"), [(4, 1), (4, 2), (2, 4)])
def test_ctrl_c_stops_every_tree_and_leaves_the_forest_as_it_was(n_estimators, n_jobs):
    forest = RandomForestClassifier(n_estimators, bootstrap=False, n_jobs=n_jobs)
    isolated(interrupt_a_refit, forest, np.asarray)


def interrupt_predicting(n_jobs):
    forest = RandomForestClassifier(1, bootstrap=False, n_jobs=n_jobs).fit(*chain_table(5_000))
    forest.estimators_ *= 200
    rows = np.broadcast_to(5_000.0, (5_000_000, 1))  # a million steps each
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        forest.predict(rows)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_prediction(n_jobs):
    isolated(interrupt_predicting, n_jobs)


def count_failures_under_caps(forest):
    before = fingerprint(forest.fit(*noisy_table(100)))
    X, y = noisy_table(30_000)
    for failures, headroom in enumerate(np.geomspace(MIB / 16, 1024 * MIB, 40).astype(int)):
        try:
            with memory_cap(headroom):
                forest.fit(X, y)
        except MemoryError:
            assert fingerprint(forest) == before
        else:
            assert fingerprint(forest) == fingerprint(forest.fit(X, y))
            return failures
    raise AssertionError("The fit never succeeded.")


@pytest.mark.parametrize(
    "forest",
    [
        RandomForestClassifier(4, n_jobs=1, random_state=0),
        ExtraTreesClassifier(4, n_jobs=2, random_state=0),
    ],
)
def test_a_memory_cap_gives_memory_error_or_the_right_forest(forest):
    assert isolated(count_failures_under_caps, forest) > 0
