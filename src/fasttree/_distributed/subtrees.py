"""Brings each small node's rows to one task, where the in-memory engine grows its subtree.

Dask shuffles *parcels*: the rows that one part has of one node, as bytes. It then has few items to
move and sort, and never looks at a column.
"""

from itertools import pairwise
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from fasttree._core.records import Start, Targets
from fasttree._distributed.parts import Layout, Part, Routes, changed_table_error
from fasttree._distributed.rounds import Job
from fasttree._distributed.scheduling import constant, task
from fasttree._distributed.top import Piece, TopNode
from fasttree._input.targets import no_weight_error
from fasttree._tree import growth


def grow_whole(job: Job, n_threads: int, *parts: Part) -> Piece:
    """The tree of a table that fits in one task."""
    columns, targets = Part.joined(*parts)
    if targets.n_rows == 0:
        raise no_weight_error("sample_weight times class_weight")
    tree = growth.grow(job.layout.table(columns), targets, job.rules, n_threads=n_threads)
    return Piece(tree.nodes, tree.value, tree.levels)


def grow_subtrees(
    parts: list[Delayed],
    routes: Routes,
    nodes: list[TopNode],
    job: Job,
    most_rows: int,
    shuffle_method: str,
) -> list[Delayed]:
    """Tasks that each give the pieces of some of the nodes, in order, from `most_rows` at most."""
    firsts, n_rows = [0], 0
    for place, node in enumerate(nodes):
        if n_rows and n_rows + node.n_rows > most_rows:
            firsts, n_rows = [*firsts, place], 0
        n_rows += node.n_rows
    shared_routes, shared_job = constant(routes), constant(job)
    frames = [task(_parcels, part, shared_routes, index) for index, part in enumerate(parts)]
    with dask.config.set({"dataframe.convert-string": False}):  # parcels are not text
        table = dd.from_delayed(
            frames, _parcels(job.layout.empty_part(), routes, 0), verify_meta=False
        )
        groups = table.set_index(
            "node", divisions=[*firsts, len(nodes)], shuffle_method=shuffle_method
        ).to_delayed()
    wanted = [(place, node.start, node.n_rows) for place, node in enumerate(nodes)]
    return [
        task(_grow_group, group, wanted[first:end], shared_job)
        for group, (first, end) in zip(groups, pairwise([*firsts, len(nodes)]), strict=True)
    ]


def _records(part: Part) -> Any:
    """A record for each row."""
    values, _, weights = part.targets
    arrays = [*part.columns, *values, *([] if weights is None else [weights])]
    record = np.dtype([("", each.dtype) for each in arrays], align=True)
    return np.rec.fromarrays(arrays, record).view(np.ndarray)


def _parcels(part: Part, routes: Routes, index: int) -> Any:
    """As arrays of bytes, which Dask spills and sends without a copy."""
    parcels = {
        place: _records(part.at(rows)).view(np.uint8) for place, rows in part.rows_by_node(routes)
    }
    nodes, rows = np.array(list(parcels), np.int64), np.fromiter(parcels.values(), object)
    return pd.DataFrame({"node": nodes, "part": index, "rows": rows})


def _unpacked(parcels: Any, layout: Layout) -> Part:
    """The rows in the order that they would have in memory."""
    joined = np.concatenate([np.empty(0, np.uint8), *parcels.sort_values("part")["rows"]])
    records = joined.view(_records(layout.empty_part()).dtype)
    arrays = [records[name] for name in records.dtype.names or ()]
    n_features, weights = len(layout.dtypes), arrays.pop().copy() if layout.has_weights else None
    return Part(
        arrays[:n_features], Targets(np.stack(arrays[n_features:]), layout.n_classes, weights)
    )


def _grow_group(parcels: Any, nodes: list[tuple[int, Start, int]], job: Job) -> list[Piece]:
    pieces = []
    for place, start, n_rows in nodes:
        columns, targets = _unpacked(parcels.loc[place:place], job.layout)
        if targets.n_rows != n_rows:
            raise changed_table_error()
        rules = job.rules_for(n_rows if targets.weights is None else targets.weights.sum())
        tree = growth.grow(job.layout.table(columns), targets, rules, start=start)
        pieces.append(Piece(tree.nodes, tree.value, tree.levels))
    return pieces
