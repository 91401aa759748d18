import numpy as np
from numpy.typing import NDArray

def count_draws(
    generator: np.random.RandomState, n_rows: int, n_draws: int
) -> NDArray[np.int32]: ...
def drawn_rows(counts: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.float64]]: ...
