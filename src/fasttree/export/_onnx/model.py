"""A tree or forest as an ONNX model.

ONNX's tree operator gives float32, so it is asked only where each row stops. The values are then
looked up and added in float64, in the order in which `predict` adds them, so that ties between
classes fall the same way.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._tree import Tree
from fasttree._tree.ensemble import safe_scale
from fasttree._unwrap import trees_of, whole_model
from fasttree.export._onnx.columns import read_columns
from fasttree.export._onnx.graph import Graph
from fasttree.export._onnx.trees import find_stops


def export_onnx(model: Any) -> Any:
    """Write a tree or forest as an ONNX model that agrees with `predict` on every row.

    Needs onnx, which ``pip install ".[onnx]"`` in a clone of fasttree brings.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or search. A Pipeline must have no step that transforms the columns.

    Returns
    -------
    onnx.ModelProto
        A model of numeric columns takes one float64 matrix, "X". Any other takes a vector for each
        column, under the column's name, and each input's `doc_string` says what it holds. The first
        output is "prediction", which a classifier follows with "probabilities".

    Raises
    ------
    ValueError
        If the model is too large for ONNX.

    Examples
    --------
    >>> from fasttree import DecisionTreeClassifier, export_onnx
    >>> model = DecisionTreeClassifier().fit([[0.5], [1.5]], ["low", "high"])
    >>> [output.name for output in export_onnx(model).graph.output]
    ['prediction', 'probabilities']
    """
    estimator = whole_model(model, "export_onnx")
    trees, classes = trees_of(estimator, "export_onnx"), estimator._class_lists()
    graph = Graph(type(estimator).__name__)
    mean = _mean_value(graph, trees, read_columns(graph, estimator.schema_))
    shape = [] if estimator.n_outputs_ == 1 else [estimator.n_outputs_]
    if classes is None:
        graph.add_output("prediction", mean, np.float64, shape)
    else:
        _add_classes(graph, mean, classes, shape)
    return graph.model


def _mean_value(graph: Graph, trees: list[Tree], numbers: str) -> str:
    """The trees' mean value for each row, in the shape (rows, 1, outputs, classes)."""
    scale, total = safe_scale(trees), ""
    for tree in trees:
        places, nodes = find_stops(graph, tree, numbers)
        value = graph.apply("Gather", scale * tree.value[nodes], places)
        total = graph.apply("Add", total, value) if total else value
    return graph.apply("Div", total, np.array(len(trees) * scale))


def _add_classes(graph: Graph, shares: str, classes: list[NDArray[Any]], shape: list[int]) -> None:
    counts = [len(each) for each in classes]
    labels = _labels(classes)
    winners = graph.apply("ArgMax", shares, axis=-1, keepdims=0)
    places = graph.apply("Add", winners, np.cumsum([0, *counts[:-1]], dtype=np.int64))
    graph.add_output("prediction", graph.apply("Gather", labels, places), labels.dtype, shape)
    for output, count in enumerate(counts):
        starts, ends, axes = np.array([[output, 0], [output + 1, count], [2, 3]], np.int64)
        own = graph.apply("Slice", shares, starts, ends, axes)
        name = "probabilities" if len(classes) == 1 else f"probabilities_{output}"
        graph.add_output(name, own, np.float64, [count])


def _labels(classes: list[NDArray[Any]]) -> NDArray[Any]:
    """All outputs' labels in a row: as they are if one of ONNX's types holds them, else as text."""
    labels = [label for each in classes for label in each]
    if all(isinstance(label, bool | np.bool_) for label in labels):
        return np.array(labels, np.bool_)
    if all(isinstance(label, float | np.floating) for label in labels):
        return np.array(labels, np.float64)
    if all(map(_fits_int64, labels)):
        return np.array(labels, np.int64)
    return np.array(list(map(str, labels)), object)


def _fits_int64(label: Any) -> bool:
    is_whole = isinstance(label, int | np.integer) and not isinstance(label, np.timedelta64)
    return is_whole and -(2**63) <= int(label) < 2**63
