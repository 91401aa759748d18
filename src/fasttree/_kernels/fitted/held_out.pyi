import numpy as np
from numpy.typing import NDArray

def split_effects(
    parents: NDArray[np.int32],
    ends: NDArray[np.intp],
    truth: NDArray[np.float64],
    weights: NDArray[np.float64],
    table: NDArray[np.float64],
    power: int,
) -> NDArray[np.float64]: ...
def step_losses(
    effects: NDArray[np.float64], opens: NDArray[np.intp], n_steps: int
) -> NDArray[np.float64]: ...
