"""How many threads a call may use."""

import os
from functools import cache
from numbers import Integral

import joblib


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


@cache
def _usable_cores(process_id: int) -> int:
    """Count once a process: reading the affinity and quota costs more than a small predict."""
    return int(joblib.cpu_count())
