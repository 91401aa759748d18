"""SciPy's sparse formats as checked rows."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fasttree._core.records import SparseRows

_COMPRESSED = {"csr": sparse.csr_array, "csc": sparse.csc_array, "bsr": sparse.bsr_array}


def read_sparse(matrix: Any, *, private: bool = False) -> SparseRows:
    """Converts a 2-D matrix of any format, without changing it.

    With `private`, the arrays are copied before they are checked, so that what another thread
    writes to the matrix cannot undo the checks.
    """
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    try:
        rows = _checked(matrix, copy=private)
        if rows.format != "csr":
            rows = _checked(rows.tocsr(), copy=False)
    except (OverflowError, ValueError) as error:
        raise ValueError(f"X is a corrupt sparse matrix: {error}") from error
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    values = _native(rows.data, np.float64)
    if np.isnan(values).any():
        raise ValueError("Input X contains NaN. Missing values need a dense array or a frame.")
    return SparseRows(_native(rows.indptr, np.int64), _native(rows.indices, np.int32), values)


def as_matrix(rows: SparseRows, n_features: int) -> Any:
    shape = len(rows.indptr) - 1, n_features
    return sparse.csr_array((rows.values, rows.indices, rows.indptr), shape=shape)


def _native(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    return np.asarray(np.require(array, dtype, ["CONTIGUOUS", "ALIGNED"]).view(dtype))


def _checked(matrix: Any, *, copy: bool) -> Any:
    """A new matrix on the same arrays or on copies, with valid indices and no stale flags.

    SciPy's own conversions trust the indices, so this has to come before them.
    """
    if matrix.format in ("lil", "dok"):
        return matrix
    take = partial(np.asarray, copy=True if copy else None)
    data = take(matrix.data, matrix.dtype.newbyteorder("="))
    if matrix.format == "coo":
        return sparse.coo_array((data, (take(matrix.row), take(matrix.col))), shape=matrix.shape)
    if matrix.format == "dia":
        return sparse.dia_array((data, take(matrix.offsets)), shape=matrix.shape)
    indices, indptr = take(matrix.indices), take(matrix.indptr)
    if (indptr[1:] < indptr[:-1]).any():
        raise ValueError("indptr must not decrease")
    fresh = _COMPRESSED[matrix.format]((data, indices, indptr), shape=matrix.shape)
    fresh.check_format(full_check=True)
    return fresh
