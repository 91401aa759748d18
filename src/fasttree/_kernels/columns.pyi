from typing import Any

from numpy.typing import NDArray

class Columns:
    @property
    def n_rows(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    def __init__(self, data: NDArray[Any] | list[NDArray[Any]]) -> None: ...
