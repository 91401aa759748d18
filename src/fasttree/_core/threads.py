"""How many threads a call may use, and their pool, which lives for that call alone."""

import math
import mmap
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache

import joblib
from joblib.parallel import SequentialBackend, get_active_backend

_BYTES_PER_THREAD = 1 << 24
STEPS_PER_SPAN = 1 << 24  # from a node to its child or parent: a tenth of a second at worst
_ROWS_PER_THREAD = 1 << 16  # down one tree: about a millisecond, which repays starting one
_SECONDS_PER_WAIT = 0.1  # on Windows, Ctrl-C cannot interrupt a wait
_SPANS_PER_THREAD = 4  # evens out the load when some cores are busy


def thread_count(n_jobs: int | None, n_walks: float = math.inf) -> int:
    """Return the number of threads that `n_jobs` stands for.

    None means the usable cores, but no more than ``joblib.parallel_config`` allows, or than
    ``OMP_NUM_THREADS``, which joblib sets in its workers so that they do not oversubscribe.
    -1 means all the usable cores, -2 all but one, and so on.

    `n_walks` counts the rows times the trees of a prediction. Looking up the limits would take
    longer than a small one does.
    """
    if n_walks < 2 * _ROWS_PER_THREAD:
        return 1
    cores = _usable_cores(os.getpid())
    if n_jobs is not None:
        return int(n_jobs) if n_jobs > 0 else max(cores + 1 + int(n_jobs), 1)
    backend, configured = get_active_backend()
    if isinstance(backend, SequentialBackend):
        return 1
    if configured is not None:
        cores = min(cores, thread_count(configured))
    # OpenMP allows a list, of which the first entry is for the outermost level.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(limit) or cores, cores) if limit.isdecimal() else cores


def for_each_span(
    task: Callable[[int, int], object],
    n_rows: int,
    steps_per_row: int,
    n_threads: int = 1,
    *,
    n_trees: int = 1,
) -> None:
    """Call `task(start, end)` on spans of rows, each so short that Ctrl-C gets through soon.

    `steps_per_row` is the most that a row takes in all `n_trees` trees together.
    """
    n_threads = min(n_threads, n_rows * n_trees // _ROWS_PER_THREAD)
    n_spans = min(n_rows * steps_per_row // STEPS_PER_SPAN + 1, n_rows)
    if n_threads > 1:
        n_spans = min(max(n_spans, _SPANS_PER_THREAD * n_threads), n_rows)
    elif n_spans <= 1:
        task(0, n_rows)
        return
    edges = [n_rows * span // n_spans for span in range(n_spans + 1)]
    for_each(lambda span: task(edges[span], edges[span + 1]), n_spans, n_threads)


def for_each(
    task: Callable[[int], object],
    count: int,
    n_threads: int,
    stopping: threading.Event | None = None,
) -> None:
    """Call `task(index)` for each index below `count`, and raise the first error.

    After an error or Ctrl-C no task starts. A long one should watch `stopping`, and end early.
    """
    remaining, stop = iter(range(count)), stopping or threading.Event()
    errors: list[BaseException] = []

    def take_tasks() -> None:
        try:
            for index in remaining:
                if stop.is_set():
                    break
                task(index)
        except BaseException as error:
            errors.append(error)
            stop.set()

    if (n_threads := min(n_threads, count)) <= 1:
        take_tasks()
    else:
        # Threads help themselves: Ctrl-C during a long run of `submit`s could leave a lock held.
        pool = start_pool(n_threads)
        try:
            threads = [pool.submit(copy_context().run, take_tasks) for _ in range(n_threads)]
            while wait(threads, _SECONDS_PER_WAIT).not_done:
                pass
        finally:
            stop.set()
            pool.shutdown()
    try:
        if errors:
            raise errors[0]
    finally:
        errors.clear()  # or a cycle through the traceback would keep the tasks' memory


def start_pool(n_threads: int) -> ThreadPoolExecutor:
    """Start all the threads now, so that no later `submit` can fail with its task queued."""
    pool, gate = ThreadPoolExecutor(n_threads), threading.Event()
    try:
        # CPython waits for ever on a thread that gets a stack but no room for its first frame.
        mmap.mmap(-1, n_threads * _BYTES_PER_THREAD, access=mmap.ACCESS_COPY).close()
        for _ in range(n_threads):
            pool.submit(gate.wait)
    except (OSError, RuntimeError) as error:
        raise MemoryError(f"Unable to start {n_threads} threads. Lower n_jobs.") from error
    finally:
        gate.set()
    return pool


@cache
def _usable_cores(process_id: int) -> int:
    """Count once a process: reading the affinity and quota costs more than a small predict."""
    return int(joblib.cpu_count())
