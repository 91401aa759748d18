"""What trees and forests share: their parameters, and how they read and remember a table."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fasttree._core.parameters import EXECUTION, Constraint, check_parameters
from fasttree._core.records import Table, Targets
from fasttree._core.threads import thread_count
from fasttree._input.table import read_table, read_training
from fasttree._schema import Schema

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
    # For each parameter that older stored models lack, the value that describes their fit.
    _when_not_stored: ClassVar[Mapping[str, Any]] = {
        "level_penalty": 0.0,
        "smoothing": 0.0,
        "quantile": 0.5,
    }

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
    def _read_targets(self, y: Any, n_rows: int, sample_weight: Any) -> tuple[Targets, Classes]:
        """The checked targets, and each output's classes."""

    def _class_lists(self) -> Classes:
        """Each output's classes, even if there is one output."""
        return None

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # only for its error: it costs as much as predicting a row

    def _thread_count(self) -> int:
        if self.n_jobs is not None:  # `set_params` may have changed it since the fit
            check_parameters(type(self).__name__, {"n_jobs": self.n_jobs}, EXECUTION)
        return thread_count(self.n_jobs)

    def _read(self, X: Any) -> Table:
        return read_table(X, self.schema_, type(self).__name__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        later = self._when_not_stored.items()
        super().__setstate__(
            {name: old for name, old in later if name in self._constraints} | state
        )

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
