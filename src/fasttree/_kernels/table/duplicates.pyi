from typing import Any

import numpy as np
from numpy.typing import NDArray

def count_duplicates(
    data: NDArray[Any] | list[NDArray[Any]],
    rows: NDArray[np.int32],
    tags: list[NDArray[Any]],
    step: int,
    firsts: NDArray[np.int32],
    counts: NDArray[np.float64],
) -> int: ...
