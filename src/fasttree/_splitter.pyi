from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Buffer, disjoint_base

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

@disjoint_base
class Plan: ...

@disjoint_base
class NodeRows(Plan):
    def __init__(
        self,
        labels: NDArray[np.int32] | None,
        values: NDArray[np.float64] | None,
        weights: NDArray[np.float64] | None,
        n_classes: tuple[int, ...] | None,
        criterion: Criterion,
        centre: NDArray[np.float64],
        scale: float,
    ) -> None: ...
    def deviance(self) -> float: ...
    def tally(
        self, column: Columns, places: NDArray[np.int32], edges: NDArray[np.float64], block: int
    ) -> NDArray[np.float64]: ...

@disjoint_base
class SummedNode(Plan):
    def __init__(
        self,
        table: PreparedTable,
        rows: NDArray[np.int32],
        labels: NDArray[np.int32] | None,
        values: NDArray[np.float64] | None,
        weights: NDArray[np.float64] | None,
        request: Request,
        team: Team,
        totals: NDArray[np.float64],
        deviance: float,
        effective_rows: float,
        additions: int,
    ) -> None: ...
    @property
    def cost(self) -> float: ...
    def search(
        self, features: dict[int, tuple[NDArray[Any], NDArray[Any], NDArray[Any], bool]]
    ) -> tuple[Any, Any, float, list[int]]: ...
    def bound(self, cells: NDArray[np.float64]) -> NDArray[np.float64]: ...

def find_needs(
    source: Table,
    is_shared: bool,
    n_rows: int,
    n_outputs: int,
    n_classes: tuple[int, ...] | None,
    rules: Rules,
    paths: Paths,
) -> Needs: ...
def branch_path(path: int, branch: int) -> int: ...
def grow_tree(
    table: PreparedTable,
    rows: NDArray[np.int32],
    labels: NDArray[np.int32] | None,
    values: NDArray[np.float64] | None,
    weights: NDArray[np.float64] | None,
    request: Request,
    team: Team,
) -> tuple[Buffer, Buffer, Buffer]: ...
def split_node(
    table: PreparedTable,
    rows: NDArray[np.int32],
    labels: NDArray[np.int32] | None,
    values: NDArray[np.float64] | None,
    weights: NDArray[np.float64] | None,
    request: Request,
    team: Team,
    each_feature: bool = False,
) -> tuple[Buffer, Buffer, Buffer]: ...
