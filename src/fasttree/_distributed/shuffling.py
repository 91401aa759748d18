"""Moves *parcels*, the rows that one part has of one node, to the tasks that grow those nodes.

Parcels are arrays of bytes, so there are few items to move and nothing looks at a column. None of
this may change Dask's settings, which all threads share.
"""

from itertools import pairwise
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from numpy.typing import NDArray

from fasttree._distributed.scheduling import task

Parcels = dict[int, NDArray[np.uint8]]  # of one part, by node
Delivery = dict[int, list[NDArray[np.uint8]]]  # by node, each in the order of the parts


def deliveries(parts: list[Delayed], edges: list[int], folder: Path | None) -> list[Delayed]:
    """From each part's `Parcels`, a `Delivery` for the nodes between each two edges.

    A cluster spills by itself. Other schedulers cannot, so their parcels go through the `folder`.
    """
    if folder is not None:
        stored = [task(_store, part, folder / str(index)) for index, part in enumerate(parts)]
        return [task(_fetch, range(*span), *stored) for span in pairwise(edges)]
    frames = [task(_as_frame, part, index) for index, part in enumerate(parts)]
    # `from_delayed` takes a column of objects for text, so it is not told of the parcels' column.
    table = dd.from_delayed(frames, _as_frame({}, 0).drop(columns="rows"), verify_meta=False)
    table = table.map_partitions(pd.DataFrame, meta=_as_frame({}, 0), enforce_metadata=False)
    # The default shuffle keeps buffers that it cannot spill, and stalls small workers.
    groups = table.set_index("node", divisions=edges, shuffle_method="tasks")
    return [task(_from_frame, group) for group in groups.to_delayed()]


def _store(parcels: Parcels, path: Path) -> tuple[Path, dict[int, tuple[int, int]]]:
    """Returns the file, and where in it each node's parcel starts and how long it is."""
    places = {}
    with path.open("wb") as file:
        for node, parcel in parcels.items():
            places[node] = file.tell(), len(parcel)
            file.write(parcel.data)
    return path, places


def _fetch(nodes: range, *files: tuple[Path, dict[int, tuple[int, int]]]) -> Delivery:
    delivery: Delivery = {node: [] for node in nodes}
    for path, places in files:
        for node in places.keys() & nodes:
            start, size = places[node]
            delivery[node].append(np.fromfile(path, np.uint8, size, offset=start))
    return delivery


def _as_frame(parcels: Parcels, index: int) -> Any:
    nodes, rows = np.array(list(parcels), np.int64), np.fromiter(parcels.values(), object)
    return pd.DataFrame({"node": nodes, "part": index, "rows": rows})


def _from_frame(frame: Any) -> Delivery:
    return {node: list(own) for node, own in frame.sort_values("part")["rows"].groupby(level=0)}
