"""Which rows each fold of a search trains and tests on, and those rows of the user's data."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pyarrow
from numpy.typing import NDArray
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import _safe_indexing  # public, despite its name
from sklearn.utils.multiclass import type_of_target

from fasttree._core.records import Targets

Rows = NDArray[np.intp]

_N_FOLDS = 5
_SHUFFLED = {"shuffle": True, "random_state": 0}  # tables are often sorted; a search must repeat


def split_rows(
    cv: Any, X: Any, y: Any, targets: Targets, metadata: dict[str, Any]
) -> list[list[Rows]]:
    """The training rows and the test rows of each fold. `metadata` is for the splitter."""
    stratified = targets.n_classes is not None and len(targets.n_classes) == 1
    if stratified and not _splitters_can_read(y):
        y = targets.values[0]
    if cv is None:
        splitter = _default_splitter(stratified, metadata.get("groups"))
    else:
        splitter = check_cv(cv, y, classifier=stratified)
    # A splitter of the user's own may require `groups`, as GridSearchCV always passes it.
    folds = splitter.split(X, y, **{"groups": None} | metadata)
    rows = np.arange(targets.values.shape[1])  # indexing checks the range, and reads masks as well
    splits = [[rows[part] for part in fold] for fold in folds]
    if not splits or not all(len(part) for split in splits for part in split):
        raise ValueError("cv must give at least one fold, each with training and test rows.")
    return splits


def rows_of(data: Any, rows: Rows) -> Any:
    """Some rows of a table or column, in the same kind of container."""
    arrow = get_pyarrow()
    if arrow and isinstance(
        data, arrow.Table | arrow.RecordBatch | arrow.ChunkedArray | arrow.Array
    ):
        return data.take(rows)
    if isinstance(data, nw.DataFrame | nw.Series):
        return data[rows]
    return _safe_indexing(data, rows)


def metadata_of(metadata: dict[str, Any], rows: Rows, n_rows: int) -> dict[str, Any]:
    """The metadata of some rows. A value without an entry for each row passes whole."""

    def has_rows(value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list | tuple) else np.shape(value)
        return shape[:1] == (n_rows,)

    return {
        name: rows_of(value, rows) if has_rows(value) else value for name, value in metadata.items()
    }


def _default_splitter(stratified: bool, groups: Any) -> Any:
    if groups is None:
        return (StratifiedKFold if stratified else KFold)(_N_FOLDS, **_SHUFFLED)
    # Shuffling rows would put every group on both sides of every fold.
    n_groups = len(np.unique(groups))
    if n_groups < 2:
        raise ValueError("groups must hold at least two groups, so that one can be held out.")
    if stratified and n_groups > _N_FOLDS:
        return StratifiedGroupKFold(_N_FOLDS, **_SHUFFLED)
    return GroupKFold(min(_N_FOLDS, n_groups), **_SHUFFLED)


def _splitters_can_read(labels: Any) -> bool:
    """Whether scikit-learn takes them for classes. It does not take bytes, or most objects."""
    try:
        return type_of_target(labels) in ("binary", "multiclass")
    except (TypeError, ValueError):
        return False
