"""An estimator's class and parameters as JSON data, and back."""

from collections.abc import Collection, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

import numpy as np

from fasttree._base import BaseModel
from fasttree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._core.history import parameters_added
from fasttree._core.values import sorted_values, value_from_data, value_to_data
from fasttree._forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fasttree._id3 import ID3Classifier
from fasttree._lookahead import LookaheadTreeClassifier, LookaheadTreeRegressor
from fasttree._storage.headers import encode

# All that `load` will ever construct.
_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ID3Classifier,
        LookaheadTreeClassifier,
        LookaheadTreeRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
        ExtraTreesClassifier,
        ExtraTreesRegressor,
    )
}


def estimator_to_data(model: BaseModel, fitted: Mapping[str, Any]) -> dict[str, Any]:
    """The keys "estimator" and "parameters". `fitted` holds parameters as they were at the fit."""
    parameters = {name: getattr(model, name) for name in sorted(model._constraints)} | dict(fitted)
    model._check_parameters(parameters)
    names = [name for name, kind in _ESTIMATORS.items() if isinstance(model, kind)]
    if not names:
        raise TypeError(f"A {type(model).__name__} cannot be saved.")
    return {
        "estimator": names[0],
        "parameters": {name: _parameter_to_data(value) for name, value in parameters.items()},
    }


def estimator_from_data(data: Mapping[str, Any], version: int) -> BaseModel:
    """The unfitted estimator that those two keys describe."""
    name, parameters = data["estimator"], data["parameters"]
    if not isinstance(name, str) or name not in _ESTIMATORS:
        raise ValueError(f"its estimator, {name!r:.80}, is none of {list(_ESTIMATORS)}")
    model: BaseModel = _ESTIMATORS[name]()
    later = parameters_added(type(model), after_version=version)
    names = sorted(model._constraints.keys() - later.keys())
    if not isinstance(parameters, dict) or sorted(parameters) != names:
        raise ValueError(f"in version {version} the parameters of {name} are {names}")
    stored = {key: _parameter_from_data(item) for key, item in parameters.items()}
    values = stored | later
    model._check_parameters(values)
    model._store_arguments(values)
    return model


def _parameter_to_data(value: Any) -> Any:
    if value is None or isinstance(value, np.random.RandomState):
        return None  # a generator has moved on since the fit, so its state says nothing of the tree
    # Dicts and sets are sorted, since their order is no part of their value.
    if isinstance(value, dict):
        pairs = [[_scalar_to_data(key), _parameter_to_data(item)] for key, item in value.items()]
        return {"dict": sorted(pairs, key=encode)}
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        items = sorted_values(value) if isinstance(value, AbstractSet) else value
        return [_parameter_to_data(item) for item in items]
    return _scalar_to_data(value)


def _scalar_to_data(value: Any) -> Any:
    return value_to_data(value.item() if isinstance(value, np.number | np.bool_) else value)


def _parameter_from_data(data: Any) -> Any:
    match data:
        case None:
            return None
        case list():
            return [_parameter_from_data(item) for item in data]
        case {"dict": list(pairs)} if all(type(pair) is list and len(pair) == 2 for pair in pairs):
            return {value_from_data(key): _parameter_from_data(item) for key, item in pairs}
    return value_from_data(data)
