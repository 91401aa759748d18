"""Brings each small node's rows to one task, where the in-memory engine grows its subtree."""

from itertools import pairwise
from typing import Any

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from fasttree._core.progress import Progress
from fasttree._core.records import Start, Targets
from fasttree._distributed.parts import Layout, Part, Routes, changed_table_error
from fasttree._distributed.rounds import FitSetup
from fasttree._distributed.scheduling import Lease, Watchdog, constant, task
from fasttree._distributed.shuffling import Delivery, Parcels, deliveries
from fasttree._distributed.top import TopNode
from fasttree._input.targets import no_weight_error
from fasttree._tree import growth
from fasttree._tree.growth import Arrays


def grow_whole(setup: FitSetup, n_threads: int, progress: Progress | None, *parts: Part) -> Arrays:
    """The tree of a table that fits in one task."""
    columns, targets = Part.joined(*parts)
    if targets.n_rows == 0:
        raise no_weight_error("sample_weight times class_weight")
    table = setup.layout.table(columns)
    tree = growth.grow(table, targets, setup.rules, n_threads=n_threads, progress=progress)
    return Arrays(tree.nodes, tree.value, tree.levels)


def grow_subtrees(
    parts: list[Delayed],
    routes: Routes,
    nodes: list[TopNode],
    setup: FitSetup,
    most_rows: int,
    lease: Lease,
) -> list[Delayed]:
    """Tasks that each give the pieces of some of the nodes, in order, from `most_rows` at most."""
    firsts, n_rows = [0], 0
    for place, node in enumerate(nodes):
        if n_rows and n_rows + node.n_rows > most_rows:
            firsts, n_rows = [*firsts, place], 0
        n_rows += node.n_rows
    shared_routes, shared_job = constant(routes), constant(setup)
    parcels, edges = [task(_parcels, part, shared_routes) for part in parts], [*firsts, len(nodes)]
    wanted = [(place, node.start, node.n_rows) for place, node in enumerate(nodes)]
    return [
        task(_grow_group, delivery, wanted[first:end], shared_job, lease)
        for delivery, (first, end) in zip(
            deliveries(parcels, edges, lease.folder), pairwise(edges), strict=True
        )
    ]


def _records(part: Part) -> Any:
    """A record for each row."""
    values, _, weights = part.targets
    arrays = [*part.columns, *values, *([] if weights is None else [weights])]
    record = np.dtype([("", each.dtype) for each in arrays], align=True)
    return np.rec.fromarrays(arrays, record).view(np.ndarray)


def _parcels(part: Part, routes: Routes) -> Parcels:
    by_node = part.rows_by_node(routes)
    return {place: _records(part.at(rows)).view(np.uint8) for place, rows in by_node}


def _unpacked(parcels: list[NDArray[np.uint8]], layout: Layout) -> Part:
    """The rows in the order that they would have in memory."""
    joined = np.concatenate([np.empty(0, np.uint8), *parcels])
    records = joined.view(_records(layout.empty_part()).dtype)
    arrays = [records[name] for name in records.dtype.names or ()]
    n_features, weights = len(layout.dtypes), arrays.pop().copy() if layout.has_weights else None
    return Part(
        arrays[:n_features], Targets(np.stack(arrays[n_features:]), layout.n_classes, weights)
    )


def _grow_group(
    delivery: Delivery, nodes: list[tuple[int, Start, int]], setup: FitSetup, lease: Lease
) -> list[Arrays]:
    pieces, watchdog = [], Watchdog(lease)
    for place, start, n_rows in nodes:
        columns, targets = _unpacked(delivery.get(place, []), setup.layout)
        if targets.n_rows != n_rows:
            raise changed_table_error()
        rules = setup.rules_for(n_rows if targets.weights is None else targets.weights.sum())
        tree = growth.grow(
            setup.layout.table(columns), targets, rules, start=start, progress=watchdog
        )
        pieces.append(Arrays(tree.nodes, tree.value, tree.levels))
    return pieces
