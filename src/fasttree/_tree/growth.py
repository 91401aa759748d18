"""Grows a tree: lays out the row store, runs the kernels on a team and wraps their records."""

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import LEVEL, NODE, Rules, SparseRows, Table, Targets
from fasttree._kernels.chunk import join_chunks
from fasttree._kernels.duplicates import count_duplicates
from fasttree._kernels.grower import Grower
from fasttree._kernels.planning import HAS_AVX2, Plan
from fasttree._kernels.worker import Team
from fasttree._tree.tree import Tree

VECTOR_LEVELS = ("portable", "avx2") if HAS_AVX2 else ("portable",)

# Values above _HUGE are scaled down, exactly, so that sums of them cannot overflow.
_HUGE = 2.0**960
_HUGE_UNIT = 2.0**64

_DUPLICATE_SAMPLE = 2048


class Paths(NamedTuple):
    """Which code searches for cuts. Every choice gives the same tree."""

    vectors: str = os.environ.get("FASTTREE_VECTORS", VECTOR_LEVELS[-1])
    bins_above: int | None = None  # rows from which a node is searched by bins
    merges_above: int = 30_000  # rows from which equal rows are merged
    screens: bool = True
    parallel_above: int = 1 << 18  # cells from which work is worth handing to a thread

    @property
    def loops(self) -> object:
        if self.vectors not in VECTOR_LEVELS:
            raise ValueError(f"This processor runs {VECTOR_LEVELS}, not {self.vectors!r}.")
        return importlib.import_module(f"fasttree._kernels.lanes_{self.vectors}").loops


_paths = ContextVar("paths", default=Paths())  # noqa: B039 (a tuple cannot change)


@contextmanager
def forced(**choices: Any) -> Iterator[None]:
    """Override fields of `Paths`, for tests and benchmarks."""
    token = _paths.set(_paths.get()._replace(**choices))
    try:
        yield
    finally:
        _paths.reset(token)


def grow(
    table: Table, targets: Targets, rules: Rules, *, n_threads: int = 1, verbose: bool = False
) -> Tree:
    """Grow an unpruned tree from checked input, which is left as it is."""
    paths = _paths.get()
    ids, weights, weight_unit = _weigh_rows(table.n_rows, targets.weights)
    merged = None
    if weights is None and len(ids) == table.n_rows > paths.merges_above:
        merged = _merge_duplicates(table, targets)
    ids, weights = merged or (ids, weights)
    values, value_unit = _copy_targets(targets, ids)
    plan = Plan(table, rules, ids, values, targets.n_classes, weights, merged is not None, paths)

    n_threads = min(n_threads, _work_at_root(table, len(ids)) // max(paths.parallel_above, 1) + 1)
    records: list[memoryview] = []
    with _progress_bar(len(ids), verbose) as progress:
        team = Team(n_threads, paths.parallel_above, progress)
        grower = Grower(plan, rules, team, weight_unit, value_unit)
        value_size = 8 * len(values) * plan.max_classes
        team.run(
            lambda: plan.prepare(team),
            grower.grow,
            lambda: records.extend(join_chunks(grower.chunks, value_size, team)),
        )
    nodes, node_values, levels = records
    return Tree(
        np.frombuffer(nodes, NODE),
        np.frombuffer(node_values).reshape(-1, len(values), plan.max_classes),
        np.frombuffer(levels, LEVEL),
        n_features=table.n_features,
        n_classes=targets.n_classes,
        multiway=rules.multiway,
        trusted=True,
    )


def _work_at_root(table: Table, n_rows: int) -> int:
    """In dense cells, of which a stored entry costs several, as does a row's own upkeep."""
    if isinstance(table.data, SparseRows):
        return 8 * (n_rows + len(table.data.values))
    return n_rows * (table.n_features + 8)


def _weigh_rows(
    n_rows: int, weights: NDArray[np.float64] | None
) -> tuple[NDArray[np.int32], NDArray[np.float64] | None, float]:
    """Return the rows that have weight, their weights unless all are equal, and the unit."""
    if weights is None:
        return np.arange(n_rows, dtype=np.int32), None, 1.0
    ids = np.flatnonzero(weights).astype(np.int32)
    kept = weights[ids]
    heaviest = float(kept.max())
    if kept.min() == heaviest:
        return ids, None, heaviest
    if heaviest > _HUGE:
        return ids, np.maximum(kept / _HUGE_UNIT, np.finfo(float).smallest_subnormal), _HUGE_UNIT
    return ids, kept, 1.0


def _merge_duplicates(
    table: Table, targets: Targets
) -> tuple[NDArray[np.int32], NDArray[np.float64]] | None:
    """Return the first of each set of equal rows and its count, if such sets are few."""
    labels = targets.values
    if isinstance(table.data, SparseRows) or targets.n_classes is None or len(labels) > 1:
        return None
    # A sample comes first: a table without repeats shows it at once.
    step = max(table.n_rows // _DUPLICATE_SAMPLE, 1)
    for stride, limit in ((step, table.n_rows // step * 7 // 8), (1, table.n_rows // 4)):
        firsts, counts = np.empty(limit + 1, np.int32), np.zeros(limit + 1)
        n_distinct = count_duplicates(table.data, labels[0], stride, firsts, counts)
        if n_distinct < 0:
            return None
    return firsts[:n_distinct], counts[:n_distinct]


def _copy_targets(targets: Targets, ids: NDArray[np.int32]) -> tuple[NDArray[Any], float]:
    """Return the rows' targets, with classes numbered across outputs, and their unit."""
    values = targets.values
    values = values.copy() if len(ids) == values.shape[1] else values.take(ids, axis=1)
    if targets.n_classes is None:
        if max(values.max(), -values.min()) > _HUGE:
            return values / _HUGE_UNIT, _HUGE_UNIT
    elif len(values) > 1:
        values[1:] += np.cumsum(targets.n_classes[:-1], dtype=np.int32)[:, None]
    return values, 1.0


@contextmanager
def _progress_bar(n_rows: int, verbose: bool) -> Iterator[Callable[[float], object] | None]:
    """Yield a function that takes the number of rows that have reached their leaves."""
    if not verbose:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=n_rows, desc="Growing", unit="rows", unit_scale=True) as bar:
        yield lambda done: bar.update(min(int(done), n_rows) - bar.n)
        bar.update(n_rows - bar.n)
