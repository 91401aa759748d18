from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fasttree._core.records import Needs, Table
from fasttree._kernels.runtime.worker import Team

@disjoint_base
class PreparedTable:
    @property
    def source(self) -> Table: ...
    @property
    def coded_rows(self) -> NDArray[np.int32] | None: ...
    def __init__(
        self,
        source: Table,
        needs: Needs,
        loops: object,
        team: Team,
        coded_rows: NDArray[np.int32] | None = None,
    ) -> None: ...
    def column(self, feature: int) -> NDArray[Any]: ...
