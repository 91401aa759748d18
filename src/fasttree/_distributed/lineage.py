"""What a Dask collection's graph says of the order of its rows.

A shuffle or a join orders each partition differently every time that it runs, and `from_pandas`
sorts the rows without a word. A persisted table may have been through either.
"""

import re
from typing import Any, NamedTuple

import dask.dataframe as dd
from dask.core import get_deps

from fasttree._input.frames import is_dask

_SHUFFLING_STEP = re.compile("shuffle-(partition|transfer)|taskshuffle|join-transfer|broadcastjoin")
_FROM_PANDAS = "frompandas"
_READERS = "read-", "read_"


class Lineage(NamedTuple):
    """Where a collection's rows come from. An array in memory has no steps, and no doubts."""

    sources: frozenset[str] = frozenset()  # the names of its first steps
    persisted: frozenset[str] = frozenset()  # those that hold a table, unless it came straight
    is_sorted: bool = False  # by `from_pandas`, or perhaps so
    is_shuffled: bool = False  # anew in each computation

    def pairs_by_position(self, other: Lineage) -> bool:
        """Whether rows in the same place are sure to belong together."""
        return all(
            not one.is_shuffled
            and one.persisted <= another.sources
            and (not one.is_sorted or _FROM_PANDAS in another.sources)
            for one, another in ((self, other), (other, self))
        )


def is_frame(table: Any) -> bool:
    """Whether it is one of Dask's collections that have an index."""
    return isinstance(table, dd.DataFrame | dd.Series)


def lineage_of(collection: Any) -> Lineage:
    """That of a Dask collection, or of anything in memory."""
    if not is_dask(collection):
        return Lineage()
    dependencies, _ = get_deps(dict(collection.__dask_graph__()))
    is_first = {_step_of(key): needs <= {key} for key, needs in dependencies.items()}
    sources = frozenset(step for step in is_first if is_first[step])
    is_shuffled = any(map(_SHUFFLING_STEP.search, is_first.keys() - sources))
    if not is_frame(collection):
        return Lineage(sources, is_sorted=_FROM_PANDAS in sources, is_shuffled=is_shuffled)

    # A data frame still has its expression, which tells more than the names of steps do.
    held = {_step_of(step.operand("keys")[0]) for step in _steps(collection, "FromGraph")}
    is_sorted = _FROM_PANDAS in held or any(
        step.sort and not step.operand("frame").index.is_monotonic_increasing
        for step in _steps(collection, "FromPandas")
    )
    persisted = frozenset(step for step in held if not step.startswith((*_READERS, _FROM_PANDAS)))
    return Lineage(sources, persisted, is_sorted, is_shuffled)


def is_persisted(frame: Any) -> bool:
    """Whether a data frame's partitions were fixed, and perhaps fused, before it was given."""
    return bool(_steps(frame, "FromGraph"))


def without_phantoms(frame: Any) -> Any:
    """If Dask fuses partitions while it persists them, it may go on listing those that are gone."""
    for step in _steps(frame, "FromGraph"):
        if (n_held := len(step.operand("keys"))) < step.npartitions == frame.npartitions:
            return frame.clear_divisions().partitions[:n_held]
    return frame


def _steps(frame: Any, kind: str) -> list[Any]:
    return [step for step in frame.expr.walk() if type(step).__name__ == kind]


def _step_of(key: Any) -> str:
    """Each selection of columns from a pandas frame is a step of its own, but all sort alike."""
    name = str(key[0] if isinstance(key, tuple) else key)
    return _FROM_PANDAS if name.startswith(_FROM_PANDAS) else name
