"""One of scikit-learn's trees as a `Tree` and a `Schema`, to be shown.

The result is not for predicting: it does not round its input to float32, as the original does.
"""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from fasttree._core.records import LEAF, LEVEL, MAX_LEVELS, NO_BRANCH, NODE
from fasttree._core.values import plain
from fasttree._schema import Feature, Schema
from fasttree._tree import Tree


def from_sklearn(model: Any) -> tuple[Tree, Schema, list[NDArray[Any]] | None]:
    """The tree, the features and each output's classes of a fitted scikit-learn tree."""
    classes = None
    if is_classifier(model):
        classes = [model.classes_] if model.n_outputs_ == 1 else list(model.classes_)
    source, (schema, gappy) = _with_parents_first(model.tree_), _schema(model)
    nodes, levels = _nodes(source), _levels(source, schema)
    by_level = np.unique(levels["node"])
    for field in ("threshold", "below", "above"):
        nodes[field][by_level] = np.nan
    nodes["saw_missing"] |= np.isin(nodes["feature"], gappy)
    tree = Tree(
        nodes,
        source.value,
        levels,
        n_features=source.n_features,
        n_classes=None if classes is None else tuple(map(len, classes)),
        multiway=False,
    )
    return tree, schema, classes


def _with_parents_first(source: Any) -> Any:
    """The tree itself or, if it is a twin whose added nodes come last, a copy in pre-order."""
    if ((source.children_left < 0) | (source.children_left > np.arange(source.node_count))).all():
        return source
    state, order, waiting = source.__getstate__(), [], [0]
    while waiting:
        order.append(node := waiting.pop())
        if source.children_left[node] >= 0:
            waiting += source.children_right[node], source.children_left[node]
    nodes, new_ids = state["nodes"][order], np.append(np.argsort(order), -1)
    for side in "left_child", "right_child":
        nodes[side] = new_ids[nodes[side]]
    ordered = copy.copy(source)
    ordered.__setstate__(state | {"nodes": nodes, "values": state["values"][order]})
    return ordered


def _schema(model: Any) -> tuple[Schema, list[int]]:
    """The features, and those of the categorical ones that are known to have had gaps."""
    names = getattr(model, "feature_names_in_", [None] * model.tree_.n_features)
    features, gappy = [*map(Feature, names)], []
    if getattr(model, "is_categorical_", None) is not None:
        encoder = model._categorical_encoder
        for position, index in enumerate(np.flatnonzero(model.is_categorical_).tolist()):
            count = model.tree_._n_categories[index]
            if count > MAX_LEVELS:
                raise ValueError(f"Column {index} has more than {MAX_LEVELS:,} levels to show.")
            # A forest keeps the encoder to itself, and its members know only the codes.
            categories = range(count) if encoder is None else encoder.categories_[position]
            if len(categories) > count:  # NaN is listed last
                gappy.append(index)
            levels = tuple(map(plain, categories[:count]))
            features[index] = Feature(names[index], "nominal", levels)
    return Schema(tuple(features)), gappy


def _nodes(source: Any) -> NDArray[Any]:
    is_split = source.children_left >= 0
    splits = np.flatnonzero(is_split)
    nodes = np.zeros(source.node_count, NODE)
    nodes["parent"][0] = -1
    for children in (source.children_left, source.children_right):
        nodes["parent"][children[splits]] = splits
    nodes["feature"] = np.where(is_split, source.feature, LEAF)
    nodes["threshold"] = np.where(is_split, source.threshold, LEAF)
    # The training values beside a threshold are not recorded, so no rounding is ruled out.
    nodes["below"], nodes["above"] = -np.inf, np.inf
    nodes["impurity"] = source.impurity.clip(min=0)
    nodes["weight"] = np.where(source.n_node_samples > 0, source.weighted_n_node_samples, 0)
    nodes["n_rows"] = source.n_node_samples
    nodes["missing_branch"] = NO_BRANCH
    nodes["missing_branch"][splits] = source.missing_go_to_left[splits] == 0
    nodes["saw_missing"] = nodes["threshold"] == np.inf
    return nodes


def _levels(source: Any, schema: Schema) -> NDArray[Any]:
    """A record for each level that can reach a categorical split, and the side that it takes."""
    records: list[tuple[int, int, int]] = []
    if schema.is_numeric:
        return np.array(records, LEVEL)
    splits = source.__getstate__()["nodes"]
    every_code = {
        index: np.arange(len(feature.levels))
        for index, feature in enumerate(schema.features)
        if feature.kind == "nominal"
    }
    stack = [(0, every_code)]
    while stack:
        node, reaching = stack.pop()
        left, right, index = splits[["left_child", "right_child", "feature"]][node].item()
        if index in reaching:
            codes = reaching[index]
            sides = _sides(type(source), splits[node], codes)
            records += [(node, *each) for each in zip(codes.tolist(), sides.tolist(), strict=True)]
            stack.append((left, reaching | {index: codes[sides == 0]}))
            stack.append((right, reaching | {index: codes[sides == 1]}))
        elif left >= 0:
            stack += [(left, reaching), (right, reaching)]
    return np.array(sorted(records), LEVEL)


def _sides(tree_class: Any, split: Any, codes: NDArray[Any]) -> NDArray[np.intp]:
    """0 for each code that goes left at a split, and 1 for the others.

    A split holds a set of bits or the seed of a hash. A tree of that split alone reads either.
    """
    nodes = np.zeros(3, split.dtype)
    nodes[0] = split
    nodes["left_child"], nodes["right_child"], nodes["feature"] = (1, -1, -1), (2, -1, -1), 0
    stump = tree_class(1, np.ones(1, np.intp), 1, np.array([codes.max() + 1], np.intp))
    values = np.zeros((3, 1, 1))
    stump.__setstate__({"max_depth": 1, "node_count": 3, "nodes": nodes, "values": values})
    leaves: NDArray[np.intp] = stump.apply(codes.astype(np.float32)[:, None])
    return leaves - 1
