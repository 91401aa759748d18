"""A model's arrays as the rows of a JSON file, and back."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_WORDS = {None: math.nan, "inf": math.inf, "-inf": -math.inf}  # JSON has no numbers for these


def to_rows(array: NDArray[Any]) -> list[list[Any]]:
    """A list of numbers for each record, or for each row of a matrix."""
    if array.dtype.names is None:
        cells = _cells(array)
    else:
        cells = np.column_stack([_cells(array[name]) for name in array.dtype.names])
    rows: list[list[Any]] = cells.tolist()
    return rows


def from_rows(rows: Any, dtype: np.dtype[Any], part: str) -> NDArray[Any]:
    """The inverse of `to_rows`. Anything that it would not write is a ValueError."""
    if dtype.names is None:
        width = len(rows[0]) if type(rows) is list and rows and type(rows[0]) is list else 1
        _check_rows(rows, width, part)
        cells = [cell for row in rows for cell in row]
        return _numbers(cells, dtype, f"the {part}").reshape(len(rows), width)
    _check_rows(rows, len(dtype.names), part)
    records = np.zeros(len(rows), dtype)
    for name, column in zip(dtype.names, zip(*rows, strict=True), strict=False):
        records[name] = _numbers(column, dtype[name], f"the {name} of the {part}")
    return records


def _cells(numbers: NDArray[Any]) -> NDArray[np.object_]:
    cells = numbers.astype(object)
    for word, number in _WORDS.items():
        cells[np.isnan(numbers) if word is None else numbers == number] = word
    return cells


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
