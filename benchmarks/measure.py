"""Times one model on one workload, in a process of its own. Linux only."""

import multiprocessing
import pickle
import signal
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, TypedDict

import numpy as np
from joblib import wrap_non_picklable_objects

from benchmarks import forests
from benchmarks.datasets import Data
from benchmarks.workloads import FOREST_SECTIONS, USUAL_TREES, Workload

MOST_ROWS_PREDICTED = 200_000  # by a forest


class Traffic(TypedDict):
    """Of a fit on a cluster. The last three are bytes."""

    rounds: int
    restarts: int
    received: int  # by the client
    client_memory: int
    tree: int


class Measurement(TypedDict, total=False):
    """Times are in seconds. It holds either `fit` or `failed`."""

    failed: str
    fit: float
    timed_out: bool  # `fit` is then the limit that was passed
    predict: float
    predict_one: float
    error: float
    bytes_per_cell: float
    row_levels: int
    shape: tuple[int, int]
    choice: str
    n_trees: int
    memory: dict[str, int]
    scores: list[float]
    save: float
    load: float
    cluster: Traffic


class Budget(NamedTuple):
    patience: float  # seconds for which a quick fit is repeated
    limit: float  # seconds after which a fit is given up


def proc_field(file: str, key: str) -> str:
    lines = (Path("/proc") / file).read_text(encoding="utf-8").splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "")


def proc_bytes(file: str, key: str) -> int:
    return 1024 * int(proc_field(file, key).removesuffix("kB"))


def timed(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def best_time(call: Callable[[], object], patience: float, first: float | None = None) -> float:
    """Repeats a call for `patience` seconds, or for up to three times that to get three runs."""
    best = spent = first or timed(call)
    runs = 1
    while spent < patience or (runs < 3 and spent < 3 * patience):
        seconds = timed(call)
        best, spent, runs = min(best, seconds), spent + seconds, runs + 1
    return best


def training_error(predicted: Any, data: Data, *, classify: bool) -> float:
    """The share of wrong labels, or of unexplained variance."""
    predicted, y = np.asarray(predicted), np.asarray(data.y)
    if classify:
        # Some peers fit two classes by squared error on 0 and 1, which is Gini, and predict shares.
        labels = predicted.round() if predicted.dtype.kind == "f" else predicted
        return float(np.mean(labels != y))
    return float(np.mean((predicted - y) ** 2) / np.var(y))


def measure_model(
    model: Any, workload: Workload, budget: Budget, *, is_compared: bool = False
) -> Measurement:
    """Times the whole `fit` call of anything with scikit-learn's interface.

    A forest that `is_compared` also has its predictions timed, and its memory and scores taken.
    """
    data = workload.load()
    method = model.cost_complexity_pruning_path if workload.job == "pruning_path" else model.fit
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    fit = partial(method, data.X, data.y, **weights)

    resident = proc_bytes("self/status", "VmRSS")
    # With no handler, the alarm ends this process even in the middle of compiled code.
    signal.setitimer(signal.ITIMER_REAL, budget.limit)
    first = timed(fit)
    signal.setitimer(signal.ITIMER_REAL, 0)
    growth = proc_bytes("self/status", "VmHWM") - resident
    result = Measurement(fit=best_time(fit, budget.patience, first), shape=data.X.shape)

    if workload.job == "saving":
        return result | _time_saving(model, budget.patience)
    if workload.section in FOREST_SECTIONS:
        result["n_trees"] = workload.params["n_estimators"]
        return result | _compare_forest(model, data, budget) if is_compared else result
    if workload.section == "scale":
        result["bytes_per_cell"] = growth / data.X.size
    if workload.section in {"headline", "scale"} and hasattr(model, "tree_"):
        result["row_levels"] = int(model.tree_.n_node_samples[model.tree_.feature >= 0].sum())
    if workload.section == "headline":
        result["predict"] = best_time(partial(model.predict, data.X), budget.patience / 4)
        result["predict_one"] = best_time(partial(model.predict, data.X[:1]), budget.patience / 10)
    if workload.job in {"fit", "id3"} and workload.compare_errors:
        result["error"] = training_error(model.predict(data.X), data, classify=workload.classify)
    if data.held_out:
        score = model.score(data.held_out.X, data.held_out.y)
        result["choice"] = f"{model.best_params_}, test score {score:.3f}"
    return result


def _compare_forest(model: Any, data: Data, budget: Budget) -> Measurement:
    result = Measurement(scores=forests.held_out_scores(model, data))
    twin = pickle.loads(pickle.dumps(model))  # `model` must not predict before it is weighed
    result["memory"] = forests.memory(model, data.X)
    many_rows = data.X[:MOST_ROWS_PREDICTED]
    result["predict"] = best_time(partial(twin.predict, many_rows), budget.patience / 2)
    if len(twin) == USUAL_TREES:
        result["predict_one"] = best_time(partial(twin.predict, data.X[:1]), budget.patience / 10)
    return result


def _time_saving(model: Any, patience: float) -> Measurement:
    import fasttree

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "forest.npz")
        save, load = partial(fasttree.save, model, path), partial(fasttree.load, path)
        return Measurement(save=best_time(save, patience), load=best_time(load, patience))


def isolated(measure: Callable[[], Measurement], limit: float) -> Measurement:
    """Runs a measurement in a new process, so that no peer inherits another's heap or threads."""
    context = multiprocessing.get_context("forkserver")
    # fasttree is not preloaded, since a process may first choose its copy and its instruction set.
    context.set_forkserver_preload([__name__, "sklearn.compose", "sklearn.ensemble"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(
        target=_send_result, args=(wrap_non_picklable_objects(measure), sender)
    )
    with sender:
        process.start()
    with receiver:
        try:
            result: Measurement | None = receiver.recv()
        except EOFError:
            result = None
    process.join()
    if process.exitcode == -signal.SIGALRM:
        return Measurement(fit=limit, timed_out=True)
    return result or Measurement(failed=f"exit status {process.exitcode}")


def _send_result(measure: Callable[[], Measurement], sender: Connection) -> None:
    try:
        sender.send(measure())
    except subprocess.TimeoutExpired:
        signal.raise_signal(signal.SIGALRM)
