"""What trees and forests share: their parameters, and how they read and remember a table."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fasttree._core.history import parameters_added
from fasttree._core.parameters import EXECUTION, Constraint, check_parameters
from fasttree._core.records import LEAF, Table, Targets
from fasttree._core.threads import thread_count
from fasttree._input.levels import SIZEABLE_BATCH
from fasttree._input.table import blank_columns, column_label, read_table, read_training
from fasttree._input.targets import check_outputs
from fasttree._schema import Schema
from fasttree._tree import Tree

# Each estimator brings in BaseEstimator itself. On a base class, scikit-learn would take
# `check_input` for metadata to route, before any subclass could say that it is not.
if TYPE_CHECKING:
    from sklearn.base import BaseEstimator as _Estimator
else:
    _Estimator = object

Classes = list[NDArray[Any]] | None


class BaseModel(ABC, _Estimator):
    """An estimator whose parameters are the keys of `_constraints`."""

    _constraints: ClassVar[Mapping[str, Constraint]]
    _nominal_integers: ClassVar[bool] = False

    schema_: Schema

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """Which features are split by their levels, not by thresholds; None if none is."""
        self._require_fit()
        nominal = np.array([feature.kind == "nominal" for feature in self.schema_.features])
        return nominal if nominal.any() else None

    def _store_arguments(self, arguments: dict[str, Any]) -> None:
        """Keep each argument of `__init__` under its own name, as scikit-learn requires."""
        self.__dict__.update({name: arguments[name] for name in self._constraints})

    def _check_parameters(self, values: Mapping[str, Any]) -> None:
        check_parameters(type(self).__name__, values, self._constraints)

    def _read_training(self, X: Any) -> tuple[Table, Schema]:
        return read_training(
            X,
            self.categorical_features,
            nominal_integers=self._nominal_integers,
            keep_identifiers=self._keeps_identifiers(),
        )

    def _keeps_identifiers(self) -> bool:
        return False

    @abstractmethod
    def _read_targets(
        self, y: Any, n_rows: int, sample_weight: Any, fitted: Classes = None
    ) -> tuple[Targets, Classes]:
        """The checked targets, and each output's classes: its own, or else the `fitted` ones."""

    def _read_new_targets(self, y: Any, n_rows: int, sample_weight: Any) -> Targets:
        """Targets for a model that is fitted already. They may lack some of its classes."""
        targets, _ = self._read_targets(y, n_rows, sample_weight, self._class_lists())
        check_outputs(len(targets.values), self.n_outputs_)
        return targets

    def _class_lists(self) -> Classes:
        """Each output's classes, even if there is one output."""
        return None

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # only for its error: it costs as much as predicting a row

    def _thread_count(self, n_walks: float = math.inf) -> int:
        if self.n_jobs is not None:  # `set_params` may have changed it since the fit
            check_parameters(type(self).__name__, {"n_jobs": self.n_jobs}, EXECUTION)
        return thread_count(self.n_jobs, n_walks)

    @abstractmethod
    def _trees(self) -> list[Tree]:
        """The fitted trees that read columns as the model does."""

    def _read(self, X: Any, schema: Schema | None = None) -> Table:
        """New rows, as the fitted schema or that of some members reads them."""
        table = read_table(X, schema or self.schema_, type(self).__name__)
        if table.n_rows >= SIZEABLE_BATCH and (schema is None or schema is self.schema_):
            self._warn_of_blank_columns(table)
        return table

    def _warn_of_blank_columns(self, table: Table) -> None:
        """A model that met no gap in a column has learnt nothing about doing without it."""
        if not (blank := blank_columns(table, self.schema_)):
            return
        tested = np.zeros(table.n_features, np.bool_)
        for tree in self._trees():
            nodes = tree._records
            tested[nodes["feature"][nodes["feature"] != LEAF]] = True
            if not (blank := blank - set(nodes["feature"][nodes["saw_missing"] == 1].tolist())):
                return
        for index in sorted(filter(tested.item, blank)):
            warnings.warn(
                f"{column_label(self.schema_.features[index].name, index)} has no value in any of "
                f"these {table.n_rows:,} rows, but the model uses it and met no gaps in it at fit. "
                "Check how the column was read.",
                UserWarning,
                stacklevel=2,
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(parameters_added(type(self)) | state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags


def data_attributes(schema: Schema, classes: Classes, n_outputs: int) -> dict[str, Any]:
    """The fitted attributes that describe the training data."""
    fitted = {"schema_": schema, "n_features_in_": schema.n_features, "n_outputs_": n_outputs}
    if schema.names is not None:
        fitted["feature_names_in_"] = np.array(schema.names, dtype=object)
    if classes is not None and len(classes) == 1:
        fitted.update(classes_=classes[0], n_classes_=np.intp(len(classes[0])))
    elif classes is not None:
        fitted.update(classes_=classes, n_classes_=np.array([*map(len, classes)], np.intp))
    return fitted
