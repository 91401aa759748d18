from typing import Any, Self

from numpy.typing import NDArray
from typing_extensions import disjoint_base

@disjoint_base
class Columns:
    @property
    def n_rows(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    def __new__(cls, data: NDArray[Any] | list[NDArray[Any]]) -> Self: ...
