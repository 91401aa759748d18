import numpy as np
from numpy.typing import NDArray
from typing_extensions import Buffer, disjoint_base

from fasttree._core.records import Needs, Paths, Request, Rules, Table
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
