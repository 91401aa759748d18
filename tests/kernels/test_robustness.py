"""Interrupts, scarce memory, huge shapes, forks and threads.

A scenario that could crash, hang or change process-wide state runs in a process of its own.
"""

import contextlib
import ctypes
import gc
import io
import multiprocessing
import os
import pickle
import platform
import re
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from fasttree._tree.paths import forced

if platform.libc_ver()[0] != "glibc":
    pytest.skip("needs Linux's signals, limits and /proc, and glibc", allow_module_level=True)

import resource

HUNG_AFTER_SECONDS = 120
MIB = 2**20


def isolated(scenario, *arguments, start_method="forkserver"):
    """Return or raise what the scenario does. A crash or a hang raises BrokenProcessPool."""
    multiprocessing.set_forkserver_preload(["fasttree", "pytest"])
    context = multiprocessing.get_context(start_method)
    with ProcessPoolExecutor(1, context, signal.alarm, (HUNG_AFTER_SECONDS,)) as pool:
        return pool.submit(scenario, *arguments).result()


@contextlib.contextmanager
def memory_cap(headroom):
    """Caps writable memory: a cap on address space would let malloc use what it has reserved."""
    in_use = 1024 * int(re.search(rb"VmData:\s*(\d+)", Path("/proc/self/status").read_bytes())[1])
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (in_use + headroom, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def noisy_table(n_rows, form=np.asarray):
    """Two columns of continuous values, two of small integers, and three classes."""
    rng = np.random.default_rng(0)
    X = np.hstack([rng.standard_normal((n_rows, 2)), rng.integers(8, size=(n_rows, 2))])
    score = X[:, 0] * X[:, 1] + X[:, 2] % 2 + rng.standard_normal(n_rows)
    return form(X), np.digitize(score, [0, 1])


def chain_table(n_rows, form=np.asarray):
    """Every best split peels off one row, so a fit takes time quadratic in the rows."""
    return form(np.arange(n_rows, dtype=float).reshape(-1, 1)), np.arange(n_rows) % 2


def fingerprint(model):
    return pickle.dumps(model.tree_)


def case(name, model, form=np.asarray):
    return pytest.param(model, form, id=name)


EVERY_GROWER = [
    case("gini", DecisionTreeClassifier(n_jobs=1)),
    case("threads", DecisionTreeRegressor(n_jobs=2)),
    case("best-first", DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=10**7, n_jobs=2)),
    case("absolute-error", DecisionTreeRegressor(criterion="absolute_error", n_jobs=1)),
    case("sparse", DecisionTreeClassifier(n_jobs=1), sparse.csr_array),
    case("id3", ID3Classifier(n_jobs=2)),
]
EVERY_ALLOCATOR = [
    *EVERY_GROWER,
    case("levels", DecisionTreeClassifier(categorical_features=[2, 3], ccp_alpha=1e-5, n_jobs=2)),
    case("multiway", ID3Classifier(categorical_features=[2, 3], n_jobs=1)),
    case("random", DecisionTreeRegressor(splitter="random", max_features=2, random_state=0)),
]


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def fit_until_interrupted(model, form):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*chain_table(2_000_000, form))  # it would take hours


def interrupt_a_refit(model, form):
    before, threads = pickle.dumps(model.fit(*noisy_table(100, form))), threading.active_count()
    timer = threading.Timer(0.7, press_ctrl_c)
    timer.start()
    fit_until_interrupted(model, form)
    timer.join()
    assert threading.active_count() == threads
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(("model", "form"), EVERY_GROWER)
def test_ctrl_c_stops_a_fit_and_leaves_the_estimator_as_it_was(model, form):
    isolated(interrupt_a_refit, model, form)


def interrupt_routing(method, n_jobs):
    model = DecisionTreeClassifier(n_jobs=n_jobs).fit(*chain_table(20_000))
    rows = np.broadcast_to(20_000.0, (50_000_000, 1))  # 20,000 steps each: it would take an hour
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(rows)


@pytest.mark.unsanitized
@pytest.mark.parametrize(("method", "n_jobs"), [("predict", 1), ("decision_path", 2)])
def test_ctrl_c_stops_rows_on_their_way_down_a_deep_tree(method, n_jobs):
    isolated(interrupt_routing, method, n_jobs)


def fit_while_another_thread_writes(model, form):
    X, y = noisy_table(20_000, form)
    cells = X.data if sparse.issparse(X) else X
    original, is_done = cells.copy(), threading.Event()

    def scribble():
        while not is_done.is_set():
            for content in np.nan, original[::-1], np.inf, 0, -original, original:
                cells[:] = content

    sys.setswitchinterval(1e-4)
    writer = threading.Thread(target=scribble)
    writer.start()
    try:
        for _ in range(25):
            try:
                model.fit(X, y)
            except ValueError, RuntimeError:
                continue
            splits = pickle.loads(pickle.dumps(model.tree_)).nodes  # loading checks every node
            assert not (splits["below"] >= splits["above"]).any()
    finally:
        is_done.set()
        writer.join()


@pytest.mark.parametrize(("model", "form"), [*EVERY_GROWER, EVERY_ALLOCATOR[-1]])
def test_writing_to_x_during_a_fit_gives_an_error_or_some_tree(model, form):
    isolated(fit_while_another_thread_writes, model, form)


class ImpatientTerminal(io.StringIO):
    """Presses Ctrl-C on first seeing a progress bar."""

    def write(self, text):
        if "%|" in text and "%|" not in self.getvalue():
            threading.Timer(0.1, press_ctrl_c).start()
        return super().write(text)


def watch_a_long_fit():
    with contextlib.redirect_stderr(ImpatientTerminal()) as terminal:
        fit_until_interrupted(DecisionTreeClassifier(verbose=True), np.asarray)
    return terminal.getvalue()


def test_verbose_shows_a_bar_while_a_long_fit_runs():
    assert "%|" in isolated(watch_a_long_fit)


def test_verbose_changes_nothing_but_the_output(capfd):
    X, y = noisy_table(20_000)
    quiet = DecisionTreeClassifier().fit(X, y)
    assert capfd.readouterr() == ("", "")
    assert fingerprint(DecisionTreeClassifier(verbose=True).fit(X, y)) == fingerprint(quiet)


def sweep_memory_caps(model, form):
    """Raise the cap in small steps, so that one allocation after another is the one to fail."""
    before = fingerprint(model.fit(*noisy_table(100, form)))
    X, y = noisy_table(30_000, form)
    for failures, headroom in enumerate(np.geomspace(MIB / 16, 1024 * MIB, 100).astype(int)):
        try:
            with memory_cap(headroom):
                model.fit(X, y)
        except MemoryError:
            assert fingerprint(model) == before
        else:
            assert fingerprint(model) == fingerprint(model.fit(X, y))
            return failures
    raise AssertionError("The fit never succeeded.")


@pytest.mark.unsanitized
@pytest.mark.parametrize(("model", "form"), EVERY_ALLOCATOR)
def test_a_memory_cap_gives_memory_error_or_the_right_tree(model, form):
    assert isolated(sweep_memory_caps, model, form) > 10


class Mallinfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def memory_in_use():
    """The bytes that malloc has handed out, and the number of Python's own blocks."""
    # The attribute cache keeps thousands of the names that compiled code has looked up.
    sys._clear_internal_caches()
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Mallinfo
    counts = mallinfo().counts
    mapped, on_heap = counts[4], counts[7]
    return np.array([mapped + on_heap, sys.getallocatedblocks()])


def growth_per_fit(model, form):
    X, y = noisy_table(500, form)
    n_fits, readings = 40, []
    with forced(bins_above=100, parallel_above=0):
        for _ in range(4):
            for _ in range(n_fits):
                model.fit(X, y).predict(X)
            readings.append(memory_in_use())
    # Caches fill up, but a leak shows in every round.
    return np.diff(readings, axis=0).min(axis=0) / n_fits


@pytest.mark.unsanitized
@pytest.mark.parametrize(("model", "form"), EVERY_ALLOCATOR)
def test_repeated_fits_leak_nothing(model, form):
    n_bytes, n_blocks = isolated(growth_per_fit, model, form)
    assert n_bytes < 32  # malloc's smallest chunk
    assert n_blocks < 1


def test_a_model_keeps_no_hold_on_its_input():
    X, y = noisy_table(5_000)
    before = sys.getrefcount(X), sys.getrefcount(y)
    model = DecisionTreeClassifier().fit(X, y)
    model.predict(X)
    assert (sys.getrefcount(X), sys.getrefcount(y)) == before


def fit_with_little_memory(model, X, y):
    with memory_cap(256 * MIB):
        return model.fit(X, y)


def fit_too_many_rows(model, n_rows, dtype):
    X = np.broadcast_to(np.zeros(1, dtype), (n_rows, 1))
    fit_with_little_memory(model, X, X[:, 0])


@pytest.mark.unsanitized
@pytest.mark.parametrize("model", [DecisionTreeRegressor(), ID3Classifier()], ids=repr)
@pytest.mark.parametrize(("n_rows", "dtype"), [(2**30, "f4"), (2**32 + 5, "i1")])
def test_too_many_rows_are_refused_before_any_is_copied(model, n_rows, dtype):
    with pytest.raises(ValueError, match="1,073,741,823"):
        isolated(fit_too_many_rows, model, n_rows, dtype)


@pytest.mark.unsanitized
@pytest.mark.parametrize("model", [DecisionTreeClassifier(), ID3Classifier()], ids=repr)
def test_a_label_per_row_is_refused_before_it_takes_all_memory(model):
    X, _ = noisy_table(500_000)
    with pytest.raises(ValueError, match="500,000 classes"):
        isolated(fit_with_little_memory, model, X, np.arange(len(X)))


def use_a_chain(depth):
    X, y = chain_table(depth + 1)
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert model.get_depth() == depth
    ends = np.r_[:100, -100:0]
    assert_array_equal(model.predict(X[ends]), y[ends])
    assert model.decision_path(X[ends]).sum(axis=1).max() == depth + 1
    assert model.pruned(max_depth=depth - 5).get_depth() == depth - 5
    assert model.pruned(ccp_alpha=1e-9).get_n_leaves() == depth + 1
    assert model.pruned(ccp_alpha=0.1).get_n_leaves() == 1


def use_a_chain_on_a_small_stack(depth):
    threading.stack_size(MIB // 2)  # too little for 50,000 levels of compiled recursion
    with ThreadPoolExecutor(1) as pool:
        pool.submit(use_a_chain, depth).result()


@pytest.mark.parametrize("depth", [2_000, pytest.param(50_000, marks=pytest.mark.unsanitized)])
def test_a_deep_chain_fits_predicts_prunes_and_pickles(depth):
    isolated(use_a_chain_on_a_small_stack, depth)


def fit_and_predict_on_threads():
    X, y = noisy_table(200_000)
    return DecisionTreeClassifier(max_depth=8, n_jobs=2).fit(X, y).predict_proba(X)


def fit_before_and_after_a_fork():
    return fit_and_predict_on_threads(), isolated(fit_and_predict_on_threads, start_method="fork")


def test_a_forked_child_fits_after_its_parent():
    assert_array_equal(*isolated(fit_before_and_after_a_fork))


def on_many_threads(call, n_threads=8):
    together = threading.Barrier(n_threads)

    def run(_):
        together.wait()
        return call()

    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(run, range(n_threads)))


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier])
def test_many_threads_predict_with_one_model(kind):
    X, y = noisy_table(30_000)
    # The threads get a model that has never predicted, so they also race to prepare it.
    model = kind(categorical_features=[2]).fit(X, y)
    for predicted in on_many_threads(lambda: model.predict(X)):
        assert_array_equal(predicted, y)


def test_many_threads_fit_at_once():
    X, y = noisy_table(10_000)

    def fit():
        return fingerprint(DecisionTreeClassifier(criterion="entropy", n_jobs=2).fit(X, y))

    assert set(on_many_threads(fit)) == {fit()}


@pytest.mark.parametrize("bins_above", [4, 10**9])
@pytest.mark.parametrize("strides", [(2**26 + 64, 4), (4, 3 * 2**31)], ids=["rows", "columns"])
def test_offsets_past_32_bits(tmp_path, strides, bins_above):
    X, y = noisy_table(300, np.float32)
    n_bytes = int(np.dot(np.subtract(X.shape, 1), strides)) + X.itemsize
    assert n_bytes // X.itemsize > 2**32
    # The file is sparse: only the pages that are written to take up disk.
    memory = np.memmap(tmp_path / "X", np.uint8, "w+", shape=n_bytes)
    (tmp_path / "X").unlink()
    spread = np.ndarray(X.shape, X.dtype, memory, strides=strides)
    spread[:] = X
    with forced(bins_above=bins_above):
        model = DecisionTreeClassifier().fit(spread, y)
    assert fingerprint(model) == fingerprint(DecisionTreeClassifier().fit(X, y))
    assert_array_equal(model.predict(spread), y)


def test_a_sparse_matrix_with_more_than_2_to_the_32_cells():
    size = 100_000
    y = np.arange(size) % 3 == 0
    X = sparse.csr_array((np.ones(size), (np.arange(size), np.where(y, size - 1, np.arange(size)))))
    model = DecisionTreeClassifier().fit(X, y)
    assert model.tree_.feature[0] == size - 1
    assert_array_equal(model.predict(X), y)
