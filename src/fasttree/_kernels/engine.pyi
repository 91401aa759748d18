from collections.abc import Buffer
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fasttree._core.records import Criterion, Needs, Paths, Request, Rules, Table
from fasttree._kernels.runtime.columns import Columns
from fasttree._kernels.runtime.worker import Team
from fasttree._kernels.table.prepared import PreparedTable

@disjoint_base
class Census:
    rows_merged: int
    tasks: int
    @property
    def nodes(self) -> dict[str, int]: ...
    @property
    def cuts(self) -> dict[str, int]: ...
    @property
    def tightest(self) -> float: ...

type _Records = tuple[Buffer, Buffer, Buffer]

@disjoint_base
class Plan:
    def __init__(
        self,
        table: PreparedTable,
        rows: NDArray[np.int32],
        targets: NDArray[Any],
        weights: NDArray[np.float64] | None,
        request: Request,
        team: Team,
    ) -> None: ...

class Leaves(Plan):
    def __init__(
        self,
        targets: NDArray[Any],
        weights: NDArray[np.float64] | None,
        n_classes: tuple[int, ...] | None,
        criterion: Criterion,
    ) -> None: ...
    def figures_of(self, rows: NDArray[np.intp]) -> tuple[float, float, NDArray[np.float64]]: ...

@disjoint_base
class NodeRows(Plan):
    def __init__(
        self,
        targets: NDArray[Any],
        weights: NDArray[np.float64] | None,
        n_classes: tuple[int, ...] | None,
        criterion: Criterion,
        centre: NDArray[np.float64],
        scale: float,
    ) -> None: ...
    def cost(self) -> float: ...
    def tally(
        self, column: Columns, places: NDArray[np.int32], edges: NDArray[np.float64], block: int
    ) -> NDArray[np.float64]: ...

@disjoint_base
class SummedNode(Plan):
    def __init__(
        self,
        table: PreparedTable,
        request: Request,
        has_weights: bool,
        totals: Any,
        units: Any,
        additions: int,
    ) -> None: ...
    @property
    def is_pure(self) -> bool: ...
    def search(
        self, features: dict[int, tuple[NDArray[np.float64], bool]]
    ) -> tuple[*_Records, float, list[int]]: ...
    def bound(self, cells: NDArray[np.float64]) -> NDArray[np.float64]: ...

def find_needs(
    source: Table,
    n_sharing: float,
    n_rows: int,
    n_outputs: int,
    n_classes: tuple[int, ...] | None,
    rules: Rules,
    paths: Paths,
) -> Needs: ...
def sums_targets(criterion: Criterion) -> bool: ...
def branch_path(path: int, branch: int) -> int: ...
def grow_tree(plan: Plan, team: Team) -> _Records: ...
def replay_tree(plan: Plan, team: Team, tree: Any, restates: bool) -> _Records: ...
def cut_each_feature(
    plan: Plan, team: Team, records_children: bool, favourite: int
) -> tuple[*_Records, NDArray[np.float64]]: ...
