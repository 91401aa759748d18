"""What is measured of a fitted forest besides its times: its memory and its scores."""

import ctypes
import gc
import pickle
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks.datasets import Data, seeded

# The scores come from small forests on a part of the table, so that several seeds take seconds.
SCORED_SEEDS = 5
SCORED_TREES = 20
SCORED_ROWS = 4_000  # to fit, and as many to test


class _Heap(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (("counts", ctypes.c_size_t * 10),)
    HBLKHD, UORDBLKS = 4, 7  # the places of the bytes in mappings, and of those in the heaps


def _bytes_in_use() -> int:
    """All that `malloc` has handed out, in its heaps and in mappings of their own."""
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _Heap
    heap = mallinfo2()
    return int(heap.counts[_Heap.UORDBLKS] + heap.counts[_Heap.HBLKHD])


def memory(forest: Any, X: Any) -> dict[str, int]:
    """The bytes of a newly fitted forest, then after it predicts, and pickled. It is emptied."""
    fitted = _bytes_in_use()
    forest.predict(X[:1])
    used, pickled = _bytes_in_use(), len(pickle.dumps(forest))
    vars(forest).clear()
    emptied = _bytes_in_use()
    return {"fitted": fitted - emptied, "used": used - emptied, "pickled": pickled}


def held_out_scores(forest: Any, data: Data) -> list[float]:
    """Accuracy or R² for each seed, on one division of the rows."""
    rows = seeded().permutation(len(data.y))[: 2 * SCORED_ROWS]
    training, test = np.array_split(rows, 2)
    forests = (
        clone(forest).set_params(n_estimators=SCORED_TREES, random_state=seed)
        for seed in range(SCORED_SEEDS)
    )
    fitted = (each.fit(data.X[training], data.y[training]) for each in forests)
    return [float(each.score(data.X[test], data.y[test])) for each in fitted]
