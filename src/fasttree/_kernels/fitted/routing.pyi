from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fasttree._core.records import SparseRows, Table

@disjoint_base
class Router:
    @property
    def depth(self) -> int: ...
    def __new__(
        cls,
        nodes: NDArray[Any],
        levels: NDArray[Any],
        n_features: int,
        child_starts: NDArray[np.int32] | None,
    ) -> Self: ...
    def route(
        self,
        data: NDArray[Any] | list[NDArray[Any]] | SparseRows,
        rows: NDArray[np.int32] | None,
        stops: NDArray[np.intp],
        start: int,
        end: int,
    ) -> None: ...
    def average(
        self,
        grid: NDArray[np.float64],
        grid_columns: NDArray[np.int32],
        child_starts: NDArray[np.int32],
        weights: NDArray[np.float64],
        values: NDArray[np.float64],
    ) -> NDArray[np.float64]: ...

@disjoint_base
class Voter:
    def __new__(cls, router: Router, values: NDArray[np.float64]) -> Self: ...

@disjoint_base
class Adder:
    def __new__(cls, voters: tuple[Voter, ...], scale: float, block_rows: int) -> Self: ...
    def add(
        self,
        table: Table,
        rows: NDArray[np.int32] | None,
        sums: NDArray[np.float64],
        start: int,
        end: int,
    ) -> None: ...
