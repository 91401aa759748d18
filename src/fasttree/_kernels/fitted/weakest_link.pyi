from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

@disjoint_base
class Links:
    def __new__(
        cls,
        parents: NDArray[np.int32],
        decreases: NDArray[np.float64],
        splits: NDArray[np.bool_],
        tie: float,
    ) -> Self: ...
    def collapses(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
    def collapse_alphas(self) -> NDArray[np.float64]: ...

def gaining_enough(nodes: NDArray[Any], min_impurity_decrease: float) -> NDArray[np.bool_]: ...
def gains_from_costs(
    parents: NDArray[np.int32], costs: NDArray[np.float64]
) -> NDArray[np.float64]: ...
def best_first(
    nodes: NDArray[Any],
    child_starts: NDArray[np.int32],
    child_ids: NDArray[np.int32],
    allowed: NDArray[np.bool_],
    max_leaves: int,
) -> tuple[NDArray[np.bool_], NDArray[np.int32]]: ...
