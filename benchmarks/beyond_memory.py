"""Fits Parquet folders on a Dask cluster of two workers, beside Spark and a fit in memory.

The scheduler and each worker have a process of their own, so that the client's is measured alone.
"""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.measure import Measurement, Traffic, best_time, isolated, proc_bytes, timed
from fasttree import DecisionTreeClassifier

NAME = "dask"
N_WORKERS = 2  # of one thread each; the fits without a cluster get as many threads
N_COLUMNS = 20
TARGET = "target"

RACE_ROWS, RACE_DEPTH = 10_000_000, 10
RACE_FILE_ROWS = 500_000
TIGHT_WORKER_BYTES = 2_000_000_000  # too few for one task to take the whole table

SMALL_WORKER_BYTES = 700_000_000
TIMES_THE_MEMORY = 4
HUGE_ROWS = TIMES_THE_MEMORY * N_WORKERS * SMALL_WORKER_BYTES // (8 * N_COLUMNS)  # of float64
HUGE_FILE_ROWS = HUGE_ROWS // 200  # 28 MB, so that a small worker can hold a few
HUGE_LIMITS = {"depth-12": {"max_depth": 12}, "leaves-of-1000": {"min_samples_leaf": 1000}}

PATIENCE = 2.0
LIMIT = 1800.0


def has_spark() -> bool:
    return bool(find_spec("pyspark") and shutil.which("java"))


def measure(shrink: int) -> dict[str, Measurement]:
    """Each fit by name, on one in `shrink` of the rows."""
    found = {}
    with _table(RACE_ROWS // shrink, RACE_FILE_ROWS, np.float32) as files:
        for name, fit in RACERS.items():
            if name != "spark" or has_spark():
                found[name] = isolated(partial(fit, files, {"max_depth": RACE_DEPTH}), LIMIT)
    with _table(HUGE_ROWS // shrink, HUGE_FILE_ROWS, np.float64) as files:
        small_workers = partial(_on_cluster, worker_bytes=SMALL_WORKER_BYTES, patience=0)
        for name, limits in HUGE_LIMITS.items():
            found[name] = isolated(partial(small_workers, files, limits), LIMIT)
        tenth = files[: ceil(len(files) / 10)]
        found["tenth"] = isolated(partial(small_workers, tenth, HUGE_LIMITS["depth-12"]), LIMIT)
    return found


@contextmanager
def _table(n_rows: int, file_rows: int, dtype: Any) -> Iterator[list[str]]:
    """The files of a table like the headline's, with two classes."""
    with tempfile.TemporaryDirectory() as folder:
        files = []
        for index in range(ceil(n_rows / file_rows)):
            shape = min(file_rows, n_rows), N_COLUMNS
            X = datasets.seeded(index + 2).standard_normal(shape, dtype=dtype)
            y = datasets.signal(X)
            frame = pd.DataFrame(X).add_prefix("x").assign(**{TARGET: np.int32(y > np.median(y))})
            files.append(str(Path(folder, f"{index:04}.parquet")))
            frame.to_parquet(files[-1], compression=None, use_dictionary=False)
        yield files


def _measured(model: Any, read: Callable[[], Any], patience: float) -> Measurement:
    def fit() -> None:
        table = read()
        model.fit(table.drop(columns=TARGET), table[TARGET])

    seconds, tree = best_time(fit, patience), model.tree_
    right = tree.value[tree.is_leaf, 0].max(axis=1) @ tree.n_node_samples[tree.is_leaf]
    n_rows = int(tree.n_node_samples[0])
    return Measurement(fit=seconds, shape=(n_rows, N_COLUMNS), error=1 - float(right) / n_rows)


def _on_threads(library: str, files: list[str], limits: dict[str, Any]) -> Measurement:
    import dask

    with dask.config.set(num_workers=N_WORKERS):
        model = DecisionTreeClassifier(**limits, n_jobs=N_WORKERS)
        return _measured(model, partial(import_module(library).read_parquet, files), PATIENCE)


def _on_cluster(
    files: list[str], limits: dict[str, Any], worker_bytes: Any = "auto", patience: float = PATIENCE
) -> Measurement:
    """The time is the best of a few fits, but the traffic and memory are the first fit's."""
    import dask.dataframe as dd
    from distributed import Client, SubprocessCluster
    from distributed.comm import tcp

    from fasttree._distributed.fitting import _Fit

    cluster = SubprocessCluster(
        host="127.0.0.1",
        dashboard_address=None,
        n_workers=N_WORKERS,
        threads_per_worker=1,
        worker_kwargs={"memory_limit": worker_bytes},
        silence_logs=logging.ERROR,
    )
    received: list[int] = []
    decode = tcp.from_frames

    def counting(frames: list[Any], **options: Any) -> Any:
        received.append(sum(memoryview(frame).nbytes for frame in frames))
        return decode(frames, **options)

    with (
        cluster,
        Client(cluster) as client,
        patch.object(tcp, "from_frames", counting),
        patch.object(_Fit, "_report", autospec=True) as after_round,
    ):
        client.wait_for_workers(N_WORKERS)
        client.run(lambda: import_module(_Fit.__module__).__name__)  # import before timing
        workers, model = set(client.nthreads()), DecisionTreeClassifier(**limits)
        resident = proc_bytes("self/status", "VmRSS")
        received.clear()
        result = _measured(model, partial(dd.read_parquet, files), 0)
        tree = model.tree_
        result["cluster"] = Traffic(
            rounds=after_round.call_count,
            restarts=len(workers - set(client.nthreads())),
            received=sum(received),
            client_memory=proc_bytes("self/status", "VmHWM") - resident,
            tree=tree.nodes.nbytes + tree.value.nbytes,
        )
        if patience:
            result |= _measured(model, partial(dd.read_parquet, files), patience)
        return result


def _on_spark(files: list[str], limits: dict[str, Any]) -> Measurement:
    """MLlib's defaults, with 32 bins. The session's start is not timed, nor is the cluster's."""
    from pyspark.ml.classification import DecisionTreeClassifier as SparkTree
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": f"local[{N_WORKERS}]",
        "spark.driver.memory": "12g",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as spark:
        table = spark.read.parquet(*files)
        rows = VectorAssembler(inputCols=table.columns[:-1], outputCol="features").transform(table)
        fit = partial(SparkTree(labelCol=TARGET, maxDepth=limits["max_depth"]).fit, rows)
        fitted = []
        seconds, n_rows = timed(lambda: fitted.append(fit())), table.count()
        n_wrong = fitted[0].transform(rows).where(f"prediction != {TARGET}").count()
        return Measurement(fit=seconds, shape=(n_rows, N_COLUMNS), error=n_wrong / n_rows)


RACERS: dict[str, Callable[[list[str], dict[str, Any]], Measurement]] = {
    "cluster": _on_cluster,
    "tight-cluster": partial(_on_cluster, worker_bytes=TIGHT_WORKER_BYTES),
    "threads": partial(_on_threads, "dask.dataframe"),
    "memory": partial(_on_threads, "pandas"),
    "spark": _on_spark,
}
