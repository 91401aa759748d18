"""Which rows each fold of a search trains and tests on."""

from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils.multiclass import type_of_target

from fasttree._core.records import Targets
from fasttree._search.rows import RowIds

_N_FOLDS = 5
_SHUFFLED = {"shuffle": True, "random_state": 0}  # tables are often sorted; a search must repeat


def split_rows(
    cv: Any, X: Any, y: Any, targets: Targets, metadata: dict[str, Any]
) -> list[list[RowIds]]:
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
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "biufU":
        return True
    try:
        return type_of_target(labels) in ("binary", "multiclass")
    except TypeError, ValueError:
        return False
