"""Saving a model as strict JSON, and loading it without running any code."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable
from collections.abc import Set as AbstractSet
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.lib.recfunctions import require_fields

from fasttree._base import BaseTree, Classes
from fasttree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fasttree._core.atomic import write_atomically
from fasttree._core.records import LEVEL, NODE
from fasttree._core.values import (
    labels_from_data,
    labels_to_data,
    sorted_values,
    value_from_data,
    value_to_data,
)
from fasttree._id3 import ID3Classifier
from fasttree._schema import Schema
from fasttree._storage.tables import from_rows, matrix_from_rows, to_rows
from fasttree._storage.versions import FIELDS, SAVED_LEVEL, SAVED_NODE, VERSION, saved_parameters
from fasttree._tree import Tree
from fasttree._unwrap import whole_tree

FORMAT = "fasttree"

_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind for kind in (DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier)
}
_KEYS = {
    *("format", "version", "estimator", "parameters", "merged", "features", "classes"),
    *("n_outputs", "fields", "nodes", "values", "levels", "sha256"),
}

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted tree to a JSON file, with a line for each feature and each node.

    The file appears whole or not at all. Equal models give equal bytes.

    Parameters
    ----------
    model : estimator
        A fitted tree, or a search, whose best tree is saved. A Pipeline must have no step that
        transforms the columns.
    path : str or path
        The file to write or replace.

    See Also
    --------
    load : Read the file back.
    """
    estimator = whole_tree(model, "save")
    tree = estimator.tree_
    parameters = {name: getattr(estimator, name) for name in sorted(estimator._constraints)}
    parameters |= estimator._fitted_limits
    estimator._check_parameters(parameters)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": next(
            name for name, kind in _ESTIMATORS.items() if isinstance(estimator, kind)
        ),
        "parameters": {name: _parameter_to_data(value) for name, value in parameters.items()},
        "merged": estimator._merged,
        "features": estimator.schema_.to_data(),
        "classes": [labels_to_data(labels) for labels in estimator._class_lists() or ()] or None,
        "n_outputs": tree.n_outputs,
        "fields": FIELDS,
        "nodes": to_rows(tree.nodes, FIELDS["nodes"]),
        "values": tree.value.reshape(tree.node_count, -1).tolist(),
        "levels": to_rows(tree.levels, FIELDS["levels"]),
    }
    document["sha256"] = _checksum(document)
    text = _block("{", (f'"{key}": {_laid_out(part)}' for key, part in document.items()), "}\n")
    # A lone surrogate has no UTF-8, and its Python escape is also its JSON escape.
    write_atomically(path, text.encode(errors="backslashreplace"))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is ever run.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    estimator
        The fitted tree, whose predictions equal the original's bit for bit.

    Raises
    ------
    ValueError
        If the file was cut short or edited, is not a fasttree model, or is in a newer format.
    """
    content = Path(path).read_bytes()
    try:
        return _build(_parse(content))
    except RecursionError:
        cause = "it is not a fasttree model: its JSON is nested too deeply"
    except ValueError as error:
        cause = str(error).rstrip(".")
    raise ValueError(f"Cannot load {os.fspath(path)!r}: {cause}.")


def _block(opening: str, lines: Iterable[str], closing: str) -> str:
    return opening + "\n" + ",\n".join(lines) + "\n" + closing


def _laid_out(part: Any) -> str:
    if isinstance(part, dict):
        return _block("{", (f' "{key}": {_encode(item)}' for key, item in part.items()), "}")
    if isinstance(part, list) and part:
        return _block("[", (f" {_encode(item)}" for item in part), "]")
    return _encode(part)


def _checksum(document: dict[str, Any]) -> str:
    """A digest of the content, which white space and the order of keys do not change."""
    content = {key: part for key, part in document.items() if key != "sha256"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _parse(content: bytes) -> dict[str, Any]:
    try:
        document = json.loads(content, parse_constant=_refuse_constant, object_pairs_hook=_object)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        start, ours = b"".join(content[:64].split()), f'{{"format":"{FORMAT}"'.encode()
        if start.startswith(ours) or ours.startswith(start):
            raise ValueError(f"it is cut short or damaged, and not valid JSON ({error})") from None
        raise ValueError(f"it is not a fasttree model, nor valid JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it is not a fasttree model: it lacks "format": "{FORMAT}"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"its version, {version!r:.80}, is not a positive integer")
    if version > VERSION:
        raise ValueError(
            f"its format is version {version}, newer than the {VERSION} that this release "
            "reads. Upgrade fasttree"
        )
    if odd := sorted(document.keys() ^ _KEYS):
        raise ValueError(
            f"it {'lacks the' if odd[0] in _KEYS else 'has an unknown'} {odd[0]!r:.80}"
        )
    if document["sha256"] != _checksum(document):
        raise ValueError("it was edited or damaged: its content does not match its checksum")
    return document


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"it is not strict JSON: it holds {name}")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("it is not strict JSON: an object repeats a key")
    return members


def _build(document: dict[str, Any]) -> BaseTree:
    """Check everything, since anyone can recompute a checksum."""
    model = _unfitted(document["estimator"], document["parameters"], document["version"])
    schema, n_outputs = Schema.from_data(document["features"]), document["n_outputs"]
    if type(n_outputs) is not int or not 0 < n_outputs < 2**31:
        raise ValueError("n_outputs must be a positive integer")
    if type(document["merged"]) is not bool:
        raise ValueError("merged must be true or false")
    if document["fields"] != FIELDS:
        raise ValueError(f"the fields must be {FIELDS}")
    classes = _classes(document["classes"], model, n_outputs)
    counts = None if classes is None else tuple(map(len, classes))
    width = max(counts or (1,))
    value = matrix_from_rows(document["values"], n_outputs * width, "values")
    tree = Tree(
        require_fields(from_rows(document["nodes"], SAVED_NODE, "nodes"), NODE),
        value.reshape(-1, n_outputs, width),
        require_fields(from_rows(document["levels"], SAVED_LEVEL, "levels"), LEVEL),
        n_features=schema.n_features,
        n_classes=counts,
        multiway=isinstance(model, ID3Classifier),
    )
    _check_splits_suit(tree, schema)
    return model._adopt(tree, schema, classes, merged=document["merged"])


def _unfitted(name: Any, parameters: Any, version: int) -> BaseTree:
    if not isinstance(name, str) or name not in _ESTIMATORS:
        raise ValueError(f"its estimator, {name!r:.80}, is none of {list(_ESTIMATORS)}")
    model: BaseTree = _ESTIMATORS[name]()
    names = saved_parameters(model._constraints, version)
    if not isinstance(parameters, dict) or sorted(parameters) != names:
        raise ValueError(f"in version {version} the parameters of {name} are {names}")
    stored = {key: _parameter_from_data(data) for key, data in parameters.items()}
    values = {**model._when_not_stored, **stored}
    model._check_parameters(values)
    model._store_arguments(values)
    return model


def _classes(data: Any, model: BaseTree, n_outputs: int) -> Classes:
    if isinstance(model, DecisionTreeRegressor):
        if data is not None:
            raise ValueError("a regressor has no classes")
        return None
    if not isinstance(data, list) or len(data) != n_outputs:
        raise ValueError(
            f"the classes must be a list with an entry for each of {n_outputs} outputs"
        )
    return [labels_from_data(labels) for labels in data]


def _check_splits_suit(tree: Tree, schema: Schema) -> None:
    splits = tree.nodes[~tree.is_leaf]
    kinds = np.array([feature.kind for feature in schema.features])[splits["feature"]]
    n_levels = np.array([len(feature.levels) for feature in schema.features])
    threshold = splits["threshold"]
    if (np.isnan(threshold) != (kinds == "nominal")).any():
        raise ValueError("nominal features must be split by levels, and others by thresholds")
    if (tree.levels["code"] >= n_levels[tree.feature[tree.levels["node"]]]).any():
        raise ValueError("a split lists a level that its feature lacks")
    is_cut = threshold < np.inf
    if (is_cut & ~((splits["below"] <= threshold) & (threshold < splits["above"]))).any():
        raise ValueError("a threshold is not between the values below and above it")
    in_order = (threshold >= 0) & (threshold < n_levels[splits["feature"]] - 1)
    if (is_cut & (kinds == "ordered") & ~in_order).any():
        raise ValueError("a threshold is outside the levels of its ordered feature")


def _parameter_to_data(value: Any) -> Any:
    if value is None or isinstance(value, np.random.RandomState):
        return None  # a generator has moved on since the fit, so its state says nothing of the tree
    # Dicts and sets are sorted, since their order is no part of their value.
    if isinstance(value, dict):
        pairs = [[_scalar_to_data(key), _parameter_to_data(item)] for key, item in value.items()]
        return {"dict": sorted(pairs, key=_encode)}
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
