"""Brings each small node's rows to one task, where the in-memory engine grows its subtree."""

from itertools import accumulate, pairwise
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from fasttree._core.records import MAX_ROWS, Start, Targets
from fasttree._distributed.parts import Layout, Part, Routes, changed_table_error
from fasttree._distributed.rounds import Job
from fasttree._distributed.scheduling import constant, task
from fasttree._distributed.top import Piece, TopNode
from fasttree._input.targets import no_weight_error
from fasttree._tree import growth

# A row's key is its node's place among the small ones, above its place in the table. In order of
# key, each node's rows lie together and as they would in memory.
_PLACE_BITS = MAX_ROWS.bit_length()
_KEY = "key"


def grow_whole(job: Job, n_threads: int, *parts: Part) -> Piece:
    """The tree of a table that fits in one task."""
    columns = list(map(np.concatenate, zip(*(part.columns for part in parts), strict=True)))
    targets = Targets.joined([part.targets for part in parts])
    if targets.n_rows == 0:
        raise no_weight_error("sample_weight times class_weight")
    tree = growth.grow(job.layout.table(columns), targets, job.rules, n_threads=n_threads)
    return Piece(tree.nodes, tree.value, tree.levels)


def grow_subtrees(
    parts: list[Delayed],
    lengths: list[int],
    routes: Routes,
    nodes: list[TopNode],
    job: Job,
    most_rows: int,
) -> list[Delayed]:
    """Tasks that each give the pieces of some of the nodes, in order, from `most_rows` at most."""
    firsts, n_rows = [0], 0
    for place, node in enumerate(nodes):
        if n_rows and n_rows + node.n_rows > most_rows:
            firsts, n_rows = [*firsts, place], 0
        n_rows += node.n_rows
    shared_routes, shared_job = constant(routes), constant(job)
    frames = [
        task(_keyed_frame, part, shared_routes, offset)
        for part, offset in zip(parts, accumulate(lengths, initial=0), strict=False)
    ]
    meta = _frame(job.layout.empty_part(), np.empty(0, np.int64))
    table = dd.from_delayed(frames, meta, verify_meta=False)
    divisions = [first << _PLACE_BITS for first in (*firsts, len(nodes))]
    groups = table.set_index(_KEY, divisions=divisions).to_delayed()
    return [
        task(
            _grow_group, group, [(node.start, node.n_rows) for node in nodes[first:end]], shared_job
        )
        for group, (first, end) in zip(groups, pairwise([*firsts, len(nodes)]), strict=True)
    ]


def _frame(part: Part, keys: Any) -> Any:
    values, _, weights = part.targets
    arrays = [*part.columns, *values, *([] if weights is None else [weights])]
    return pd.DataFrame({**{str(place): each for place, each in enumerate(arrays)}, _KEY: keys})


def _keyed_frame(part: Part, routes: Routes, offset: int) -> Any:
    keys = [place << _PLACE_BITS | offset + rows for place, rows in part.rows_by_node(routes)]
    joined = np.concatenate([np.empty(0, np.int64), *keys])
    return _frame(part.at((joined & MAX_ROWS) - offset), joined)


def _part(frame: Any, layout: Layout) -> Part:
    arrays = [column.to_numpy() for _, column in frame.items()]
    n_features, weights = len(layout.dtypes), arrays.pop() if layout.has_weights else None
    targets = Targets(np.stack(arrays[n_features:]), layout.n_classes, weights)
    return Part(arrays[:n_features], targets).aligned()


def _grow_group(frame: Any, nodes: list[tuple[Start, int]], job: Job) -> list[Piece]:
    ends = list(accumulate((n_rows for _, n_rows in nodes), initial=0))
    if ends[-1] != len(frame):
        raise changed_table_error()
    pieces = []
    for (start, n_rows), (first, end) in zip(nodes, pairwise(ends), strict=True):
        columns, targets = _part(frame.iloc[first:end], job.layout)
        rules = job.rules_for(n_rows if targets.weights is None else targets.weights.sum())
        tree = growth.grow(job.layout.table(columns), targets, rules, start=start)
        pieces.append(Piece(tree.nodes, tree.value, tree.levels))
    return pieces
