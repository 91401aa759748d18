"""A fitted tree from the parts of a saved file, checked since anyone can recompute a checksum."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fasttree._base import BaseClassifier, BaseModel, BaseTree, Classes
from fasttree._core.records import LEAF
from fasttree._core.values import labels_from_data, labels_to_data
from fasttree._id3 import ID3Classifier
from fasttree._schema import Schema
from fasttree._storage.parameters import estimator_to_data
from fasttree._storage.versions import VERSION, fields_in
from fasttree._tree import Tree


def tree_to_data(model: BaseTree) -> dict[str, Any]:
    """What a file says of a tree, besides its arrays and its training data."""
    fitted = model._fitted_limits | {"smoothing": model._fitted_smoothing}
    return estimator_to_data(model, fitted) | {"merged": model._merged, "edited": model._edited}


def data_description(model: BaseModel) -> dict[str, Any]:
    """What a file says of the training data."""
    return {
        "features": model.schema_.to_data(),
        "classes": [labels_to_data(labels) for labels in model._class_lists() or ()] or None,
        "n_outputs": int(model.n_outputs_),
        "fields": fields_in(VERSION),
    }


def tree_arrays(model: BaseTree) -> dict[str, NDArray[Any]]:
    tree = model.tree_
    values = tree.value.reshape(tree.node_count, -1)
    own = tree.unsmoothed.value.reshape(values.shape) if model._fitted_smoothing else values[:0]
    return {"nodes": tree._records, "values": values, "levels": tree.levels, "unsmoothed": own}


class TreeReader(NamedTuple):
    """What all the trees in a file share."""

    schema: Schema
    classes: Classes
    n_outputs: int
    is_nominal: NDArray[np.bool_]  # for each feature, as are the next two
    is_ordered: NDArray[np.bool_]
    n_levels: NDArray[np.intp]

    @classmethod
    def from_header(cls, header: Mapping[str, Any], model: BaseModel) -> Self:
        schema, n_outputs = Schema.from_data(header["features"]), header["n_outputs"]
        if type(n_outputs) is not int or not 0 < n_outputs < 2**31:
            raise ValueError("n_outputs must be a positive integer")
        if header["fields"] != (fields := fields_in(header["version"])):
            raise ValueError(f"the fields must be {fields}")
        kinds = np.array([feature.kind for feature in schema.features])
        n_levels = np.array([len(feature.levels) for feature in schema.features])
        classes = _classes(header["classes"], model, n_outputs)
        return cls(schema, classes, n_outputs, kinds == "nominal", kinds == "ordered", n_levels)

    def shaped(self, rows: NDArray[np.float64], part: str) -> NDArray[np.float64]:
        """Rows of values in the shape (rows, outputs, classes)."""
        width = max(map(len, self.classes)) if self.classes else 1
        if len(rows) and rows.shape[1] != self.n_outputs * width:
            raise ValueError(f"the {part} must be lists of {self.n_outputs * width} numbers")
        return rows.reshape(-1, self.n_outputs, width)

    def tree(self, model: BaseTree, arrays: Mapping[str, NDArray[Any]]) -> Tree:
        """The tree that these arrays describe, which is to be `model`'s."""
        if isinstance(model, BaseClassifier) != (self.classes is not None):
            raise ValueError("its trees must be all classifiers or all regressors, as it is")
        unsmoothed = arrays.get("unsmoothed", np.empty(0))
        if bool(len(unsmoothed)) != bool(model.smoothing):
            raise ValueError("it must have unsmoothed values if it has smoothing, and only then")
        tree = Tree(
            arrays["nodes"],
            self.shaped(arrays["values"], "values"),
            arrays["levels"],
            n_features=self.schema.n_features,
            n_classes=None if self.classes is None else tuple(map(len, self.classes)),
            multiway=isinstance(model, ID3Classifier),
            unsmoothed_value=self.shaped(unsmoothed, "unsmoothed") if model.smoothing else None,
        )
        self._check_splits_suit(tree)
        return tree

    def fitted(self, model: BaseTree, tree: Tree, entry: Mapping[str, Any]) -> BaseTree:
        """`model` with that tree. `entry` holds what `tree_to_data` wrote."""
        flags = {name: entry.get(name, False) for name in ("merged", "edited")}
        for name, flag in flags.items():
            if type(flag) is not bool:
                raise ValueError(f"{name} must be true or false")
        return model._adopt(tree, self.schema, self.classes, **flags)

    def _check_splits_suit(self, tree: Tree) -> None:
        nodes = tree.nodes
        splits = np.flatnonzero(nodes["feature"] != LEAF)
        feature, threshold = nodes["feature"][splits], nodes["threshold"][splits]
        if (np.isnan(threshold) != self.is_nominal[feature]).any():
            raise ValueError("nominal features must be split by levels, and others by thresholds")
        if (tree.levels["code"] >= self.n_levels[nodes["feature"][tree.levels["node"]]]).any():
            raise ValueError("a split lists a level that its feature lacks")
        is_cut = threshold < np.inf
        # A threshold that was set by hand has NaN below it.
        is_between = ~(nodes["below"][splits] > threshold) & (threshold < nodes["above"][splits])
        if (is_cut & ~is_between).any():
            raise ValueError("a threshold is not between the values below and above it")
        in_order = (threshold >= 0) & (threshold < self.n_levels[feature] - 1)
        if (is_cut & self.is_ordered[feature] & ~in_order).any():
            raise ValueError("a threshold is outside the levels of its ordered feature")


def _classes(data: Any, model: BaseModel, n_outputs: int) -> Classes:
    if not isinstance(model, BaseClassifier):
        if data is not None:
            raise ValueError("a regressor has no classes")
        return None
    if not isinstance(data, list) or len(data) != n_outputs:
        raise ValueError(
            f"the classes must be a list with an entry for each of {n_outputs} outputs"
        )
    return [labels_from_data(labels) for labels in data]
