"""What a fit asks of whichever Dask scheduler is active."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple
from weakref import WeakSet

import dask
import pyarrow
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.utils import parse_bytes
from distributed import Event, futures_of
from distributed.system import MEMORY_LIMIT

TASK_BYTES_SETTING = "fasttree.task-bytes"

# A task holds its rows several times over while they are joined, sorted and grown into a tree,
# and shares its worker with the libraries and with results that have yet to be spilled.
_TASKS_PER_THREAD = 10
_IDLE_WORKER_BYTES = 256 << 20
_BYTES_WITHOUT_LIMIT = MEMORY_LIMIT // 2  # which leaves the rest of the machine to others
_LEAST_TASK_BYTES = 8 << 20
_MOST_TASK_BYTES = 1 << 30

_RESULTS_PER_MERGE = 4
_SECONDS_BETWEEN_LOOKS = 0.2  # on a cluster, each is a call to the scheduler


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """A call for Dask to make. Its arguments are results of other tasks, or plain values."""
    call: Delayed = dask.delayed(function, pure=False)(*map(constant, arguments))
    return call


def constant(value: Any) -> Delayed:
    """A value as one node of a graph, however many tasks use it. Dask does not look inside."""
    return value if isinstance(value, Delayed) else dask.delayed(_Box(value), traverse=False).value


class _Box:
    def __init__(self, value: Any) -> None:
        self.value = value


def merged(results: Sequence[Delayed], merge: Callable[..., Any]) -> Delayed:
    """Merge the results a few at a time, in a fixed order, so that sums do not depend on timing."""
    while len(results) > 1:
        starts = range(0, len(results), _RESULTS_PER_MERGE)
        results = [task(merge, *results[start : start + _RESULTS_PER_MERGE]) for start in starts]
    return results[0]


def _release_arrow_pool() -> None:
    pyarrow.default_memory_pool().release_unused()


class Scheduler:
    """The active scheduler: a `distributed` cluster, or one of Dask's own on this machine."""

    def __init__(self) -> None:
        owner = getattr(get_scheduler(), "__self__", None)
        self._client: Any = owner if hasattr(owner, "scheduler_info") else None
        self._held: WeakSet[Any] = WeakSet()

    @property
    def is_cluster(self) -> bool:
        return self._client is not None

    @property
    def n_threads(self) -> int:
        """How many tasks run at once."""
        if self._client is None:
            return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)
        return int(sum(self._client.nthreads().values())) or 1

    @property
    def n_tasks_in_one(self) -> int:
        """For how many tasks' rows there is room in one that runs alone."""
        return 1 if self.is_cluster else self.n_threads

    def task_bytes(self) -> int:
        """The most bytes of rows that one task may gather."""
        if setting := dask.config.get(TASK_BYTES_SETTING, None):
            return int(parse_bytes(setting))
        workers = self._client.scheduler_info()["workers"].values() if self._client else ()
        sizes = [(each["memory_limit"], each["nthreads"]) for each in workers]
        share = min(
            ((limit or _BYTES_WITHOUT_LIMIT) - _IDLE_WORKER_BYTES) // (threads * _TASKS_PER_THREAD)
            for limit, threads in sizes or [(None, self.n_threads)]
        )
        return int(min(max(share, _LEAST_TASK_BYTES), _MOST_TASK_BYTES))

    def release_readers_memory(self) -> None:
        """Arrow keeps what reading a file took, and Dask cannot spill that."""
        if self._client is not None:
            self._client.run(_release_arrow_pool, on_error="ignore")

    def can_hold(self, n_bytes: int) -> bool:
        """A cluster spills what does not fit. Other schedulers have what their tasks may gather."""
        return self.is_cluster or n_bytes <= self.n_threads * self.task_bytes()

    def hold(self, parts: list[Delayed]) -> list[Delayed]:
        """Keep the parts while they are referred to, so that no pass computes them anew."""
        parts = list(dask.persist(*parts))
        self._held.update(futures_of(parts))
        return parts

    @contextmanager
    def running(self) -> Iterator[Lease]:
        """At the end, stop the fit's tasks and free their memory and files.

        That must not wait for the parts to be collected, since a traceback may keep them alive.
        """
        if self._client is None:
            parent = dask.config.get("temporary-directory", None)
            with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
                yield Lease(Path(folder).exists, Path(folder))
            return
        event = Event(client=self._client)
        event.set()
        try:
            yield Lease(event.is_set, None)
        finally:
            event.clear()
            for future in list(self._held):
                future.release()


class Lease(NamedTuple):
    """What a fit's tasks have for as long as it lasts."""

    is_valid: Callable[[], bool]
    folder: Path | None  # for files, unless the tasks run on a cluster


class Watchdog:
    """A callback for growth that ends it once the fit is over, since Dask cannot stop a thread."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._next_look = -math.inf

    def __call__(self, _rows_done: float) -> None:
        if monotonic() > self._next_look:
            if not self._lease.is_valid():
                raise CancelledError
            self._next_look = monotonic() + _SECONDS_BETWEEN_LOOKS
