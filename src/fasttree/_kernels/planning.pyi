from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fasttree._core.records import Rules, Table
from fasttree._tree.growth import Paths

from .worker import Team

CRITERIA: dict[str, int]
HAS_AVX2: bool

@disjoint_base
class Plan:
    @property
    def max_classes(self) -> int: ...
    def __init__(
        self,
        table: Table,
        rules: Rules,
        ids: NDArray[np.int32],
        targets: NDArray[Any],
        n_classes: tuple[int, ...] | None,
        weights: NDArray[np.float64] | None,
        weights_are_counts: bool,
        paths: Paths,
    ) -> None: ...
    def prepare(self, team: Team) -> None: ...
