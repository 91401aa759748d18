from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

@disjoint_base
class Explainer:
    @property
    def most_features(self) -> int: ...
    def __new__(
        cls,
        nodes: NDArray[Any],
        levels: NDArray[Any],
        values: NDArray[np.float64],
        shares: NDArray[np.float64],
        n_features: int,
    ) -> Self: ...
    def add(
        self,
        data: NDArray[Any] | list[NDArray[Any]],
        points: NDArray[np.float64],
        weights: NDArray[np.float64],
        sums: NDArray[np.float64],
        start: int,
        end: int,
    ) -> None: ...
