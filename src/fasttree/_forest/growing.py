"""Grows a forest's trees from one shared table: on threads, or on a joblib backend's workers."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from numpy.typing import NDArray

from fasttree._base.limits import cut_back
from fasttree._core.progress import Progress, progress_bar
from fasttree._core.records import Rules, Targets
from fasttree._core.threads import for_each, thread_count
from fasttree._forest.bootstrap import drawn_rows
from fasttree._forest.sampling import Sampling, balancing_weights
from fasttree._tree import Tree, growth
from fasttree._tree.packed import PackedTree
from fasttree._tree.samples import Sample, SharedTable
from fasttree._tree.smoothing import smoothed

# A smaller tree spends most of its time in Python, where threads only get in each other's way.
_THREADS_FROM_CELLS = 1 << 13


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that a member depends on, besides its seed."""

    shared: SharedTable
    targets: Targets
    rules: Rules
    sampling: Sampling
    smoothing: float
    balances_samples: bool

    def __sizeof__(self) -> int:
        """Roughly. Dask sends a large argument to each worker once, and not with every task."""
        data = self.shared.table.data
        arrays = [data] if isinstance(data, np.ndarray) else data
        return sum(array.nbytes for array in (*arrays, self.targets.values))

    def grow(self, seed: int, n_threads: int = 1, progress: Progress | None = None) -> Tree:
        """Grow the member with this seed."""
        rows, targets = self._sample(seed)
        sample, rules = Sample(self.shared, rows), self.rules._replace(seed=seed)
        tree = growth.grow(sample, targets, rules, n_threads=n_threads, progress=progress)
        if rules.ccp_alpha > 0:
            tree = cut_back(tree, rules.ccp_alpha)
        return PackedTree(smoothed(tree, self.smoothing))

    def _sample(self, seed: int) -> tuple[NDArray[np.int32], Targets]:
        """The distinct rows that a member draws, each weighted by how often it does."""
        if self.sampling.n_draws is None:
            return self._every_row, self.targets
        rows, weights = drawn_rows(self.sampling.counts(seed))
        targets = Targets(self.targets.values.take(rows, axis=1), self.targets.n_classes, weights)
        if self.balances_samples:
            targets = targets._replace(weights=balancing_weights(targets))
        return rows, targets

    @cached_property
    def _every_row(self) -> NDArray[np.int32]:
        return np.arange(self.sampling.n_rows, dtype=np.int32)


def grow_trees(
    recipe: Recipe, seeds: Sequence[int], n_jobs: int | None, *, verbose: bool
) -> list[Tree]:
    """A tree for each seed, in their order, whoever grows it."""
    backend, _ = get_active_backend(prefer="threads")  # threads, unless the caller chose another
    with progress_bar(len(seeds), "trees", shown=verbose) as progress:
        if getattr(backend, "uses_threads", False) or effective_n_jobs(n_jobs) == 1:
            return _grow_on_threads(recipe, seeds, thread_count(n_jobs), progress)
        return_as = "generator" if backend.supports_return_generator else "list"
        parallel = Parallel(n_jobs, batch_size=1, return_as=return_as)
        return _grow_on_workers(recipe, seeds, parallel, progress)


def _grow_on_threads(
    recipe: Recipe, seeds: Sequence[int], n_threads: int = 1, progress: Progress | None = None
) -> list[Tree]:
    trees: dict[int, Tree] = {}
    stopping, reporting = threading.Event(), threading.Lock()
    n_rows = recipe.sampling.n_draws or recipe.sampling.n_rows
    if n_rows * recipe.shared.table.n_features < _THREADS_FROM_CELLS:
        n_threads = 1

    def check_in(_rows_done: float) -> None:
        if stopping.is_set():
            raise CancelledError

    def grow(index: int) -> None:
        team_size = _team_size(index, len(seeds), n_threads)
        trees[index] = recipe.grow(seeds[index], team_size, check_in)
        if progress is not None:
            with reporting:
                progress(len(trees))

    for_each(grow, len(seeds), n_threads, stopping)
    return [trees[index] for index in range(len(seeds))]


def _team_size(index: int, n_trees: int, n_threads: int) -> int:
    """The threads for one tree: its own, and those that would otherwise wait.

    The others wait while the first tree prepares the table, and when too few trees are left.
    """
    if index == 0:
        return n_threads
    n_last = n_trees % n_threads
    return math.ceil(n_threads / n_last) if index >= n_trees - n_last else 1


def _grow_on_workers(
    recipe: Recipe, seeds: Sequence[int], parallel: Parallel, progress: Progress | None
) -> list[Tree]:
    """One batch for each of the backend's cores, since each batch may have to prepare the table."""
    batches = np.array_split(seeds, min(effective_n_jobs(parallel.n_jobs), len(seeds)))
    tasks = (delayed(_grow_on_threads)(recipe, batch.tolist()) for batch in batches)
    trees: list[Tree] = []
    for grown in parallel(tasks):
        trees += grown
        if progress is not None:
            progress(len(trees))
    return trees
