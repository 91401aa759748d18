"""The choice of code paths through the engine, which tests and benchmarks can force."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from fasttree._core.records import Paths
from fasttree._kernels.engine import Census
from fasttree._kernels.vectors import RUNNABLE

_DEFAULT = Paths(vectors=os.environ.get("FASTTREE_VECTORS", RUNNABLE[-1]))
_paths = ContextVar("paths", default=_DEFAULT)
current_paths = _paths.get


@contextmanager
def forced(**choices: Any) -> Iterator[Census]:
    """Override fields of `Paths`, and yield the counts of what the fits in the block did."""
    census = Census()
    token = _paths.set(current_paths()._replace(census=census, **choices))
    try:
        yield census
    finally:
        _paths.reset(token)
