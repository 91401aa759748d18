"""How many threads a call may use, and their pool, which lives for that call alone."""

import mmap
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from numbers import Integral

import joblib

_BYTES_A_THREAD = 1 << 24


def thread_count(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` stands for.

    None means the usable cores, but at most ``OMP_NUM_THREADS``, which joblib sets in its workers
    so that they do not oversubscribe. -1 means all the usable cores, -2 all but one, and so on.
    """
    if n_jobs is None:
        # OpenMP allows a list, of which the first entry is for the outermost level.
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        cores = _usable_cores(os.getpid())
        return min(int(limit) or cores, cores) if limit.isdecimal() else cores
    if not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer. Got {n_jobs!r} instead.")
    return int(n_jobs) if n_jobs > 0 else max(_usable_cores(os.getpid()) + 1 + int(n_jobs), 1)


def start_pool(n_threads: int) -> ThreadPoolExecutor:
    """Start all the threads now, so that no later `submit` can fail with its task queued."""
    pool, gate = ThreadPoolExecutor(n_threads), threading.Event()
    try:
        # CPython waits for ever on a thread that gets a stack but no room for its first frame.
        mmap.mmap(-1, n_threads * _BYTES_A_THREAD, access=mmap.ACCESS_COPY).close()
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
