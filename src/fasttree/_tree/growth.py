"""Grows a tree: fills a row store, runs the kernels on a team of threads and wraps their records.

Each function takes checked input, which it leaves as it is: a whole `Table`, or a `Sample` of one
that many trees share.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._core.progress import Progress
from fasttree._core.records import LEVEL, NODE, Request, Rules, SparseRows, Start, Table, Targets
from fasttree._kernels.fitted import topology
from fasttree._kernels.runtime.worker import Team
from fasttree._kernels.table.prepared import PreparedTable
from fasttree._kernels.vectors import loops_for
from fasttree._splitter import branch_path, find_needs, grow_tree, split_node
from fasttree._tree.paths import current_paths
from fasttree._tree.samples import RowStore, Sample, fill_row_store, table_of
from fasttree._tree.tree import Tree
from fasttree._tree.unseen import averaging_unseen

_CELLS_AN_ITEM = 8  # what a stored entry costs, and a row's own upkeep


class Records(NamedTuple):
    """What the kernels wrote, and the row store as they left it."""

    nodes: NDArray[Any]
    value: NDArray[np.float64]
    levels: NDArray[Any]
    store: RowStore


def root_of(rules: Rules) -> Start:
    """Where a whole tree starts."""
    return Start(branch_path(rules.seed, 0))


def child_of(start: Start, branch: int) -> Start:
    """Where the subtree on one of a node's branches starts."""
    return start._replace(path=branch_path(start.path, branch), depth=start.depth + 1)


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
    records = _run(grow_tree, rows, targets, rules, start, n_threads, progress=progress)
    tree = _as_tree(records, rows, targets, rules)
    return averaging_unseen(tree, rules.seed) if rules.averages_unseen else tree


def grow_with_leaves(
    rows: Table | Sample,
    targets: Targets,
    rules: Rules,
    *,
    start: Start | None = None,
    n_threads: int = 1,
) -> tuple[Tree, NDArray[np.int32]]:
    """Like `grow`, and return the leaf of each row of the whole table; -1 if it was not used."""
    records = _run(grow_tree, rows, targets, rules, start, n_threads, keeps_ids=True)
    tree, store = _as_tree(records, rows, targets, rules), records.store
    # Growth leaves each leaf's rows together, with the leaves in pre-order.
    order = topology.preorder(tree.parents)
    in_order = order[tree.is_leaf[order]]
    rows_so_far = np.arange(1, len(store.ids) + 1)
    if store.counts is not None:
        rows_so_far = store.counts.cumsum().astype(np.intp)
    leaves = np.full(table_of(rows).n_rows, -1, np.int32)
    leaves[store.ids] = in_order[tree.n_node_samples[in_order].cumsum().searchsorted(rows_so_far)]
    return tree, leaves


def split_once(
    rows: Table | Sample,
    targets: Targets,
    rules: Rules,
    *,
    start: Start | None = None,
    n_threads: int = 1,
) -> Tree:
    """Search one node, and return it with its children, if it has any."""
    records = _run(split_node, rows, targets, rules._replace(max_depth=1), start, n_threads)
    return _as_tree(records, rows, targets, rules)


def cut_each_feature(
    rows: Table | Sample, targets: Targets, rules: Rules, *, n_threads: int = 1
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a node record for each feature, with its best cut if it has one, and their levels."""
    kernel = partial(split_node, each_feature=True)
    records = _run(kernel, rows, targets, rules._replace(max_depth=1), None, n_threads)
    return records.nodes, records.levels


def _run(
    kernel: Callable[..., tuple[Any, Any, Any]],
    rows: Table | Sample,
    targets: Targets,
    rules: Rules,
    start: Start | None,
    n_threads: int,
    *,
    progress: Progress | None = None,
    keeps_ids: bool = False,
) -> Records:
    paths, table, n_classes = current_paths(), table_of(rows), targets.n_classes
    store = fill_row_store(rows, targets, rules, paths, may_merge=not keeps_ids)
    n_outputs, n_rows = store.targets.shape
    needs = find_needs(table, isinstance(rows, Sample), n_rows, n_outputs, n_classes, rules, paths)
    request = Request(
        rules=rules,
        start=start or root_of(rules),
        paths=paths,
        n_classes=n_classes,
        weight_unit=store.weight_unit,
        value_unit=store.value_unit,
        counts=store.counts,
        needs=needs,
        keeps_ids=keeps_ids,
    )
    loops = loops_for(paths.vectors)
    labels, values = (None, store.targets) if n_classes is None else (store.targets, None)
    n_threads = min(n_threads, _work_at_root(table, n_rows) // max(paths.parallel_above, 1) + 1)

    def report(done: float) -> None:  # the store lacks the rows that were merged or weigh nothing
        if progress is not None:
            progress(done / n_rows * targets.n_rows)

    with Team(n_threads, paths.parallel_above, report) as team:
        if isinstance(rows, Sample):
            prepared = rows.shared.prepared(needs, loops, team)
        else:
            prepared = PreparedTable(table, needs, loops, team, store.ids)
        nodes, value, levels = kernel(
            prepared, store.ids, labels, values, store.weights, request, team
        )
    if paths.census is not None:
        paths.census.tasks += team.n_tasks
    value = np.frombuffer(value).reshape(-1, n_outputs, max(n_classes or (1,)))
    return Records(np.frombuffer(nodes, NODE), value, np.frombuffer(levels, LEVEL), store)


def _as_tree(records: Records, rows: Table | Sample, targets: Targets, rules: Rules) -> Tree:
    return Tree(
        records.nodes,
        records.value,
        records.levels,
        n_features=table_of(rows).n_features,
        n_classes=targets.n_classes,
        multiway=rules.multiway,
        trusted=True,
    )


def _work_at_root(table: Table, n_rows: int) -> int:
    """In dense cells."""
    if isinstance(table.data, SparseRows):
        return _CELLS_AN_ITEM * (n_rows + len(table.data.values))
    return n_rows * (table.n_features + _CELLS_AN_ITEM)
