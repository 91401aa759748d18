from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._records import SparseRows

class Router:
    def __init__(
        self,
        nodes: NDArray[Any],
        levels: NDArray[Any],
        n_features: int,
        child_starts: NDArray[np.int32] | None,
    ) -> None: ...
    def route(
        self,
        data: NDArray[Any] | list[NDArray[Any]] | SparseRows,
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
