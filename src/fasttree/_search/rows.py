"""Taking a fold's rows from the user's own containers."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pyarrow
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, indexable  # both are public, despite the underscore

RowIds = NDArray[np.intp]


def takeable(data: Any) -> Any:
    """A table or column with the same values, in a form that `rows_of` takes."""
    data, arrow = nw.to_native(data, pass_through=True), get_pyarrow()
    if arrow and isinstance(data, arrow.Table | arrow.RecordBatch):
        return arrow.table([*map(_takeable_column, data.columns)], names=data.column_names)
    if arrow and isinstance(data, arrow.ChunkedArray | arrow.Array):
        return _takeable_column(data)
    return indexable(data)[0]


def rows_of(data: Any, rows: RowIds) -> Any:
    """Some rows of a table or column, in the same kind of container."""
    arrow = get_pyarrow()
    if arrow and isinstance(data, arrow.Table | arrow.ChunkedArray | arrow.Array):
        return data.take(rows)
    return _safe_indexing(data, rows)


def metadata_of(metadata: dict[str, Any], rows: RowIds, n_rows: int) -> dict[str, Any]:
    """The metadata of some rows. A value without an entry for each row passes whole."""

    def part(value: Any) -> Any:
        shape = (len(value),) if isinstance(value, list | tuple) else np.shape(value)
        return rows_of(takeable(value), rows) if shape[:1] == (n_rows,) else value

    return {name: part(value) for name, value in metadata.items()}


def _takeable_column(column: Any) -> Any:
    """Arrow cannot take from views, nor across dictionaries that hold nulls or outgrow an index."""
    arrow = get_pyarrow()
    solid = {"string_view": arrow.large_string(), "binary_view": arrow.large_binary()}
    kind = column.type
    if not arrow.types.is_dictionary(kind):
        return column.cast(solid.get(str(kind), kind))
    values = solid.get(str(kind.value_type), kind.value_type)
    widened = column.cast(arrow.dictionary(arrow.int32(), values, kind.ordered))
    return widened if kind.ordered else widened.cast(values).dictionary_encode()
