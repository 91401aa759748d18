"""Runs the engine: fills a row store, starts a team of threads, and wraps the kernels' records.

Each function takes checked input, which it leaves as it is: a whole `Table`, or a `Sample` of one
that many trees share.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.progress import Progress
from fasttree._core.records import (
    LEVEL,
    NODE,
    Needs,
    Request,
    Rules,
    SparseRows,
    Start,
    Table,
    Targets,
)
from fasttree._kernels import engine
from fasttree._kernels.engine import Plan, branch_path, find_needs
from fasttree._kernels.runtime.worker import Team
from fasttree._kernels.table.prepared import PreparedTable
from fasttree._kernels.vectors import loops_for
from fasttree._tree.paths import current_paths
from fasttree._tree.samples import Sample, SharedTable, fill_row_store, table_of
from fasttree._tree.tree import Tree
from fasttree._tree.unseen import averaging_unseen

_CELLS_PER_ITEM = 8  # what a stored entry costs, and a row's own upkeep


class Arrays(NamedTuple):
    """Records as the kernels wrote them, which need not be those of one whole tree."""

    nodes: NDArray[Any]
    value: NDArray[np.float64]
    levels: NDArray[Any]

    @staticmethod
    def from_bytes(buffers: Any, n_outputs: int, n_classes: tuple[int, ...] | None) -> Arrays:
        nodes, value, levels = buffers
        value = np.frombuffer(value).reshape(-1, n_outputs, max(n_classes or (1,)))
        return Arrays(np.frombuffer(nodes, NODE), value, np.frombuffer(levels, LEVEL))


def root_of(rules: Rules) -> Start:
    """Where a whole tree starts."""
    return Start(branch_path(rules.seed, 0))


def child_of(start: Start, branch: int) -> Start:
    """Where the subtree on one of a node's branches starts."""
    return start._replace(path=branch_path(start.path, branch), depth=start.depth + 1)


def start_of(tree: Tree, node: int, rules: Rules) -> Start:
    """Where growth under these rules would stand at a node."""
    start = root_of(rules)
    for parent, child in pairwise(tree.lineage(node)):
        siblings = tree.children(parent)
        branch = int(siblings.searchsorted(child))
        start = child_of(start, branch)
        if rules.monotonic is not None and (sign := rules.monotonic[tree.feature[parent]]):
            middle = (tree.unsmoothed.value[siblings, 0, -1] / 2).sum()
            is_lower_side = (branch == 0) == (sign > 0)
            start = start._replace(upper=middle) if is_lower_side else start._replace(lower=middle)
    return start


def grow(
    rows: Table | Sample,
    targets: Targets,
    rules: Rules,
    *,
    start: Start | None = None,
    n_threads: int = 1,
    progress: Progress | None = None,
) -> Tree:
    """Grow an unpruned tree, or the subtree that these rows would get at `start`.

    A subtree's gains, and the rules that are shares, are relative to its own rows. `progress`
    hears how many rows have reached their leaves.
    """
    arrays, _ = _run(engine.grow_tree, rows, targets, rules, n_threads, start, progress)
    tree = Tree(
        *arrays,
        n_features=table_of(rows).n_features,
        n_classes=targets.n_classes,
        multiway=rules.multiway,
        trusted=True,
    )
    return averaging_unseen(tree, rules.seed) if rules.averages_unseen else tree


def replay(
    tree: Tree,
    sample: Sample,
    targets: Targets,
    rules: Rules,
    *,
    restates: bool = False,
    n_threads: int = 1,
) -> Tree:
    """Return a tree with the same splits, and with the figures of these rows, unsmoothed.

    A node that the rows give no value takes its parent's. If it `restates` them, the cuts are put
    as growth would put them for these rows.
    """
    as_numbers = SharedTable(sample.shared.table._replace(n_levels=None))
    kernel = partial(engine.replay_tree, tree=tree, restates=restates)
    sample = sample._replace(shared=as_numbers)
    arrays, _ = _run(kernel, sample, targets, rules, n_threads, needs=Needs())
    return tree._with(**arrays._asdict(), unsmoothed_value=None)


def cut_each_feature(
    rows: Table | Sample,
    targets: Targets,
    rules: Rules,
    *,
    with_children: bool = False,
    favourite: int = -1,
    start: Start | None = None,
    n_threads: int = 1,
) -> tuple[Arrays, NDArray[np.float64]]:
    """Return a root for each feature, split by its best cut if it has one, and each one's merit.

    Growth would take the highest merit. It is -inf without a cut, and the `favourite` wins a tie.
    """
    kernel = partial(engine.cut_each_feature, records_children=with_children, favourite=favourite)
    start = (start or root_of(rules))._replace(depth=0)
    arrays, (merits,) = _run(kernel, rows, targets, rules._replace(max_depth=1), n_threads, start)
    return arrays, merits


def _run(
    kernel: Callable[[Plan, Team], tuple[Any, ...]],
    rows: Table | Sample,
    targets: Targets,
    rules: Rules,
    n_threads: int,
    start: Start | None = None,
    progress: Progress | None = None,
    needs: Needs | None = None,
) -> tuple[Arrays, tuple[Any, ...]]:
    """The records that a kernel writes, and whatever else it returns."""
    paths, table, n_classes = current_paths(), table_of(rows), targets.n_classes
    store = fill_row_store(rows, targets, rules, paths)
    n_outputs, n_rows = store.targets.shape
    n_sharing = rows.shared.n_trees if isinstance(rows, Sample) else 0
    needs = needs or find_needs(table, n_sharing, n_rows, n_outputs, n_classes, rules, paths)
    request = Request(
        rules=rules,
        start=start or root_of(rules),
        paths=paths,
        n_classes=n_classes,
        needs=needs,
        weight_unit=store.weight_unit,
        value_unit=store.value_unit,
        counts=store.counts,
    )
    loops = loops_for(paths.vectors)
    n_threads = min(n_threads, _work_at_root(table, n_rows) // max(paths.parallel_above, 1) + 1)

    def report(done: float) -> None:  # the store lacks the rows that were merged or weigh nothing
        if progress is not None:
            progress(done / n_rows * targets.n_rows)

    with Team(n_threads, paths.parallel_above, report) as team:
        if isinstance(rows, Sample):
            prepared = rows.shared.prepared(needs, loops, team)
        else:
            prepared = PreparedTable(table, needs, loops, team, store.ids)
        results = kernel(
            Plan(prepared, store.ids, store.targets, store.weights, request, team), team
        )
    if paths.census is not None:
        paths.census.tasks += team.n_tasks
    return Arrays.from_bytes(results[:3], n_outputs, n_classes), results[3:]


def _work_at_root(table: Table, n_rows: int) -> int:
    """In dense cells."""
    if isinstance(table.data, SparseRows):
        return _CELLS_PER_ITEM * (n_rows + len(table.data.values))
    return n_rows * (table.n_features + _CELLS_PER_ITEM)
