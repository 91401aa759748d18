"""Turns the X that a user brings into a `Table`, and remembers in a `Schema` how it did."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series
from numpy.typing import NDArray
from scipy.sparse import issparse

from fasttree._core.parameters import InvalidParameterError
from fasttree._core.records import MAX_FEATURES, MAX_ROWS, SparseRows, Table
from fasttree._input.cells import FLOAT32, FLOAT64, native_floats
from fasttree._input.columns import column_cells
from fasttree._input.features import (
    Extent,
    Policy,
    Role,
    convert_column,
    learn_feature,
    settle_column,
)
from fasttree._input.frames import Mappings, Source, open_source
from fasttree._input.rows import row_numbers
from fasttree._input.sparse import as_matrix, read_sparse
from fasttree._schema import Feature, Schema

# Up to this many dicts, reading each as a row is quicker than reading them by columns.
_MOST_DICTS_READ_SINGLY = 16
_ROWS_PER_GLANCE = 64


def read_training(
    X: Any,
    categorical_features: Any = "from_dtype",
    *,
    nominal_integers: bool = False,
    keep_identifiers: bool = False,
) -> tuple[Table, Schema]:
    """Reads X for fitting.

    `nominal_integers` applies ID3's rule to "from_dtype". `keep_identifiers` fits a column of
    distinct values as levels, if a feature can hold that many.
    """
    from_dtype = _is_from_dtype(categorical_features)
    if issparse(X):
        _, n_features = _checked_shape(X.shape)
        if listed_columns(categorical_features, None, n_features):
            raise ValueError("Sparse X cannot have categorical_features. Pass a frame or array.")
        return Table(read_sparse(X, private=True), *X.shape), Schema.unnamed(n_features)

    source = open_source(X, "X", keep_types=nominal_integers or not from_dtype)
    n_rows, n_features = _checked_shape(source.shape)
    names = training_names(source.names)
    listed = listed_columns(categorical_features, names, n_features)
    integers_may_be_levels = nominal_integers and from_dtype
    # A frame's integers would be lost among its floats in one array.
    if not listed and not (integers_may_be_levels and source.names is not None):
        numbers = source.numbers()
        if numbers is not None and not (integers_may_be_levels and numbers.dtype.kind != "f"):
            kind: Any = "boolean" if numbers.dtype.kind == "b" else "number"
            if names is None:
                return _numeric_table(numbers), Schema.unnamed(n_features, kind)
            return _numeric_table(numbers), Schema(tuple(Feature(name, kind) for name in names))

    policy = unlisted_policy(categorical_features, nominal_integers, keep_identifiers)
    columns, schema = learn_columns(source.columns(), names, policy, listed)
    return Table(columns, n_rows, n_features, schema.n_levels), schema


def unlisted_policy(choice: Any, nominal_integers: bool, keep_identifiers: bool) -> Policy:
    """How to read the columns that this `categorical_features` does not list."""
    role: Role = "numeric" if choice is None else "unlisted"
    if _is_from_dtype(choice):
        role = "from_dtype"
    return Policy(role, nominal_integers, keep_identifiers)


def learn_columns(
    raw_columns: Iterable[Any],
    names: Sequence[str] | None,
    unlisted: Policy,
    listed: set[int],
    extents: Sequence[Extent] | None = None,
) -> tuple[list[NDArray[Any]], Schema]:
    """Each column's numbers and feature. With `extents`, the columns stand for longer ones."""
    features, columns = [], []
    for position, raw in enumerate(raw_columns):
        name = None if names is None else names[position]
        label = column_label(name, position)
        policy = unlisted._replace(role="listed") if position in listed else unlisted
        cells = settle_column(column_cells(raw, label), label, policy)
        feature = learn_feature(cells, name, label, policy, extents[position] if extents else None)
        features.append(feature)
        columns.append(
            _all_missing(len(raw)) if feature.is_left_out else convert_column(cells, feature, label)
        )
    return columns, Schema(tuple(features))


def read_table(X: Any, schema: Schema, owner: str = "this model") -> Table:
    """Reads X as the schema says. `owner` names the model in messages."""
    if type(X) is np.ndarray and X.ndim == 2 and schema.is_numeric and schema.names is None:
        # Predicting one row takes microseconds, so its usual form skips everything below.
        n_rows, n_features = X.shape
        is_ready = (X.dtype is FLOAT64 or X.dtype is FLOAT32) and X.flags.aligned
        if is_ready and n_features == schema.n_features and 0 < n_rows <= MAX_ROWS:
            return Table(X, n_rows, n_features)

    if issparse(X):
        _check_width(_checked_shape(X.shape)[1], schema, owner)
        if not schema.is_numeric:
            raise ValueError(f"X is sparse, but {owner} has features that are not numbers.")
        _warn_of_lone_names(False, schema, owner)
        return _numeric_table(X)
    if isinstance(X, Mapping):
        _check_is_row(X, schema)
        return _read_mappings([X], schema, owner)
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return _read_mappings(X, schema, owner)

    source = open_source(X, "X", keep_types=not schema.is_numeric)
    _, n_features = _checked_shape(source.shape)
    has_names = source.names is not None and any(isinstance(name, str) for name in source.names)
    if has_names and schema.names is not None:
        return _convert(source, schema, _match_names(source, schema.names))
    _check_width(n_features, schema, owner)
    _warn_of_lone_names(has_names, schema, owner)
    return _convert(source, schema)


def read_row(row: Any, schema: Schema) -> Table:
    """Reads one row: a mapping or pandas Series by name, a sequence, or a table of one row."""
    if is_pandas_series(row):
        by_name = schema.names is not None and any(isinstance(key, str) for key in row.index)
        row = dict(row.items()) if by_name else row.tolist()
    if issparse(row):
        table = read_table(row.reshape(1, -1) if row.ndim == 1 else row, schema)
    elif isinstance(row, Mapping):
        table = read_table(row, schema)
    elif len(shape := open_source(row, "row", keep_types=True).shape) == 1:
        _check_width(shape[0], schema, "this model")
        table = _convert(open_source([list(row)], "row", keep_types=True), schema)
    else:
        table = read_table(row, schema)
    if table.n_rows != 1:
        raise ValueError(f"Expected one row, got {table.n_rows:,}.")
    return table


def read_grid(grid: Any, schema: Schema, features: Iterable[int]) -> NDArray[np.float64]:
    """Reads the user's values of some features, a column each, as the numbers that trees test."""
    unnamed = tuple(replace(schema.features[index], name=None) for index in features)
    points = read_table(np.asarray(grid), Schema(unnamed))
    return np.column_stack([column_of(points, index) for index in range(len(unnamed))])


def column_of(table: Table, feature: int) -> NDArray[Any]:
    """One feature's numbers as a dense array."""
    if isinstance(table.data, SparseRows):
        return np.ravel(as_matrix(table.data, table.n_features)[:, [feature]].toarray())
    return table.data[feature] if isinstance(table.data, list) else table.data[:, feature]


def blank_columns(table: Table, schema: Schema) -> set[int]:
    """The features that have no value in any row, apart from those that are never read."""
    data = table.data
    if isinstance(data, SparseRows):
        return set()
    first_row = [column.item(0) for column in data] if isinstance(data, list) else data[0]
    return {
        index
        for index in np.isnan(first_row).nonzero()[0].tolist()
        if not schema.features[index].is_left_out and _is_blank(column_of(table, index))
    }


def _is_blank(column: NDArray[Any]) -> bool:
    """Whether it is all NaN. A glance at a few rows nearly always spares reading the rest."""
    glance = column[:: len(column) // _ROWS_PER_GLANCE + 1]
    return bool(np.isnan(glance).all() and np.isnan(column).all())


def check_row_limit(n_rows: int, name: str) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"{name} has {n_rows:,} rows; the limit is {MAX_ROWS:,} (2**30 - 1).")


def _checked_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array instead (shape={shape}). Reshape your "
            "data: X needs a row for each sample and a column for each feature."
        )
    n_rows, n_features = shape
    if n_rows == 0 or n_features == 0:
        raise ValueError(
            f"Found array with 0 {'sample' if n_rows == 0 else 'feature'}(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    check_row_limit(n_rows, "X")
    if n_features > MAX_FEATURES:
        raise ValueError(f"X has {n_features:,} features; the limit is {MAX_FEATURES:,}.")
    return n_rows, n_features


def _numeric_table(numbers: Any) -> Table:
    data = native_floats(numbers) if isinstance(numbers, np.ndarray) else read_sparse(numbers)
    return Table(data, *numbers.shape)


def _check_is_row(mapping: Mapping[Any, Any], schema: Schema) -> None:
    """Refuses a dict of columns, a likely mistake, which its first feature gives away."""
    key = schema.names[0] if schema.names else 0
    if isinstance(cell := mapping.get(key), list) or getattr(cell, "ndim", 0) > 0:
        raise TypeError(
            f"A dict is read as one row, but its {key!r} holds a {type(cell).__name__}. For "
            "several rows, pass a list of dicts or a data frame."
        )


def _read_mappings(rows: Sequence[Any], schema: Schema, owner: str) -> Table:
    """Reads mappings by the fitted names, or by position if there are none."""
    keys = schema.names or range(schema.n_features)
    for position, row in enumerate(rows):
        if type(row) is not dict and not isinstance(row, Mapping):
            raise TypeError(f"X is a list of dicts, but row {position} is a {type(row).__name__}.")
        if not all(map(row.__contains__, keys)):
            place = f" Row {position} lacks them." if len(rows) > 1 else ""
            advice = "Mark a gap with None."
            if schema.names is None:
                advice = f"The keys are positions, since {owner} was fitted without feature names."
            _check_present([key for key in keys if key not in row], f"{place} {advice}")
    if not 1 < len(rows) <= _MOST_DICTS_READ_SINGLY:
        return _convert(Mappings(rows, keys), schema)
    singles: list[Any] = [_convert(Mappings([row], keys), schema).data for row in rows]
    return Table(np.concatenate(singles), len(rows), schema.n_features, schema.n_levels)


def _convert(source: Source, schema: Schema, places: list[int] | None = None) -> Table:
    """Reads a source. `places` says where each feature is in it, if not at its own position."""
    n_rows, features = source.shape[0], schema.features
    if n_rows == 1 and (row := source.only_row()) is not None:
        numbers, left = row_numbers(row if places is None else [row[at] for at in places], schema)
        if left:
            rest = source.select(left if places is None else [places[each] for each in left])
            for position, raw in zip(left, rest.columns(), strict=True):
                numbers[position] = _column_numbers(raw, features[position], position)[0]
        return Table(numbers[None], 1, schema.n_features, schema.n_levels)
    if places is not None:
        source = source.select(places)
    if schema.is_numeric and (numbers := source.numbers(booleans=True)) is not None:
        return _numeric_table(numbers)
    columns = [
        _column_numbers(raw, feature, position)
        for position, (raw, feature) in enumerate(zip(source.columns(), features, strict=True))
    ]
    return Table(columns, n_rows, schema.n_features, schema.n_levels)


def _column_numbers(raw: Any, feature: Feature, position: int) -> NDArray[Any]:
    if feature.is_left_out:
        return _all_missing(len(raw))
    label = column_label(feature.name, position)
    return convert_column(column_cells(raw, label), feature, label)


def _all_missing(n_rows: int) -> NDArray[np.float32]:
    return np.full(n_rows, np.nan, np.float32)


def column_label(name: str | None, position: int) -> str:
    """How messages name a column."""
    return f"Column {position if name is None else name!r}"


def training_names(names: Sequence[Any] | None) -> list[str] | None:
    """The feature names. As in scikit-learn, only strings count as such."""
    if names is None:
        return None
    others = [name for name in names if not isinstance(name, str)]
    if len(others) == len(names):
        return None
    if others:
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X has "
            f"a column named {others[0]!r:.80}. Use X.columns = X.columns.astype(str)."
        )
    _check_unique(names, names)
    return list(map(str.__str__, names))


def _check_unique(names: Sequence[Any], needed: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        counts = Counter(names)
        for name in needed:
            if counts[name] > 1:
                raise ValueError(f"X has {counts[name]} columns named {name!r}. Rename them.")


def _check_present(absent: list[Any], advice: str = "") -> None:
    if absent:
        more = f" and {len(absent) - 10:,} more" if len(absent) > 10 else ""
        raise ValueError(
            f"Columns seen at fit are missing: {', '.join(map(repr, absent[:10]))}{more}.{advice}"
        )


def _match_names(source: Source, fitted: tuple[str, ...]) -> list[int] | None:
    """Where each fitted column is in the source; None if they are the same."""
    names = tuple(source.names or ())
    if names == fitted:
        return None
    positions = {name: position for position, name in enumerate(names)}
    _check_present([name for name in fitted if name not in positions])
    _check_unique(names, fitted)
    return [positions[name] for name in fitted]


def _check_width(n_features: int, schema: Schema, owner: str) -> None:
    if n_features != schema.n_features:
        raise ValueError(
            f"X has {n_features} features, but {owner} is expecting {schema.n_features} features "
            "as input."
        )


def _warn_of_lone_names(has_names: bool, schema: Schema, owner: str) -> None:
    """Warns if only one table has names, in scikit-learn's words, which filters may match."""
    if has_names:
        message = f"X has feature names, but {owner} was fitted without feature names"
    elif schema.names is not None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
    else:
        return
    warnings.warn(message, UserWarning, stacklevel=2)


def _is_from_dtype(choice: Any) -> bool:
    return isinstance(choice, str) and choice == "from_dtype"


def listed_columns(choice: Any, names: Sequence[str] | None, n_features: int) -> set[int]:
    """The positions of the columns that `categorical_features` lists."""
    if choice is None or _is_from_dtype(choice):
        return set()
    if isinstance(choice, Iterable) and not isinstance(choice, str | bytes | Mapping):
        items = list(choice)
        is_flag = [isinstance(item, bool | np.bool_) for item in items]
        if not any(is_flag):
            positions = {name: position for position, name in enumerate(names or ())}
            return {_position(item, positions, n_features) for item in items}
        if all(is_flag) and len(items) == n_features:
            return {position for position, flag in enumerate(items) if flag}
    raise InvalidParameterError(
        "categorical_features must be 'from_dtype', None, a list of column names or indices, or "
        f"a mask of {n_features} booleans. Got {choice!r:.200} instead."
    )


def _position(item: Any, positions: dict[str, int], n_features: int) -> int:
    if isinstance(item, str) and item in positions:
        return positions[item]
    if isinstance(item, Integral) and 0 <= int(item) < n_features:
        return int(item)
    if isinstance(item, str):
        reason = "X has no such column" if positions else "X has no column names"
    else:
        reason = f"indices are integers from 0 to {n_features - 1}"
    raise InvalidParameterError(f"categorical_features lists {item!r:.80}, but {reason}.")
