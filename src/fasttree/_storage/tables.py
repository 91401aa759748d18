"""A tree's arrays as the rows of a saved file, and back."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_WORDS = {None: math.nan, "inf": math.inf, "-inf": -math.inf}  # for what JSON has no number


def to_rows(records: NDArray[Any], names: list[str]) -> list[list[Any]]:
    """A list of the named fields for each record."""
    cells = np.empty((len(records), len(names)), object)
    for column, name in zip(cells.T, names, strict=True):
        column[:] = numbers = records[name]
        for word, number in _WORDS.items():
            column[np.isnan(numbers) if word is None else numbers == number] = word
    rows: list[list[Any]] = cells.tolist()
    return rows


def from_rows(rows: Any, dtype: np.dtype[Any], part: str) -> NDArray[Any]:
    """The inverse of `to_rows`. Anything that it would not write is a ValueError."""
    names = dtype.names or ()
    _check_rows(rows, len(names), part)
    records = np.zeros(len(rows), dtype)
    for name, cells in zip(names, zip(*rows, strict=True), strict=False):
        records[name] = _numbers(cells, dtype[name], f"the {name} of the {part}")
    return records


def matrix_from_rows(rows: Any, width: int, part: str) -> NDArray[np.float64]:
    """Rows of floats as an array."""
    _check_rows(rows, width, part)
    cells = [cell for row in rows for cell in row]
    return _numbers(cells, np.dtype(float), f"the {part}").reshape(-1, width)


def _check_rows(rows: Any, width: int, part: str) -> None:
    if type(rows) is not list or any(type(row) is not list or len(row) != width for row in rows):
        raise ValueError(f"the {part} must be lists of {width} numbers")


def _numbers(cells: Any, dtype: np.dtype[Any], what: str) -> NDArray[Any]:
    if dtype.kind == "f":
        cells = [
            _WORDS.get(cell, cell) if type(cell) in (str, type(None)) else cell for cell in cells
        ]
        if set(map(type, cells)) - {float}:
            raise ValueError(f'{what} must be floats, null, "inf" or "-inf"')
    else:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        if set(map(type, cells)) - {int} or not least <= min(cells) <= max(cells) <= most:
            raise ValueError(f"{what} must be integers from {least} to {most}")
    return np.array(cells, dtype)
