"""An ONNX model's inputs, and their conversion to the numbers that trees test."""

import math
from typing import Any

import numpy as np

from fasttree._core.levels import level_text
from fasttree._input.cells import EXACT_INTEGERS, NOT_A_TIME
from fasttree._schema import Feature, Schema
from fasttree.export._onnx.graph import Graph

# ONNX's text has no null. onnxruntime writes Python's markers for one as `str` does.
_GAP_TEXTS = ("", "None", "nan", "<NA>", "NaT")
_NUMBERS = "Numbers, with NaN for a gap."


def read_columns(graph: Graph, schema: Schema) -> str:
    """Declares the inputs, and returns a matrix of their numbers."""
    features = schema.features
    if schema.is_numeric:
        return graph.add_input("X", np.float64, [len(features)], _NUMBERS)
    if schema.names is None and all(_input_type(each)[0] is np.float64 for each in features):
        matrix = graph.add_input("X", np.float64, [len(features)], _NUMBERS)
        columns = [
            graph.apply("Gather", matrix, np.array(position, np.int64), axis=1)
            for position in range(len(features))
        ]
    else:
        names = schema.names or [f"x{position}" for position in range(len(features))]
        columns = [
            graph.add_input(name, dtype, [], meaning)
            for name, (dtype, meaning) in zip(names, map(_input_type, features), strict=True)
        ]
    second_axis = np.array([1], np.int64)
    numbers = [
        graph.apply("Unsqueeze", _numbers(graph, column, feature), second_axis)
        for column, feature in zip(columns, features, strict=True)
    ]
    return graph.apply("Concat", *numbers, axis=1)


def _input_type(feature: Feature) -> tuple[Any, str]:
    """The type in which a column comes, and what it holds."""
    if feature.unit is not None:
        start = {"time": " from midnight", "duration": ""}.get(feature.kind, " from 1970")
        zone = " in UTC" if feature.zone else ""
        return np.int64, f"Counts of [{feature.unit}]{start}{zone}, with -2**63 for a gap."
    if feature.is_left_out:
        return object, "Any text: the model does not use it."
    if all(map(_fits_float64, feature.levels)):
        return np.float64, _NUMBERS
    return object, f"Text, with {_gap_texts(feature)[0]!r} for a gap."


def _fits_float64(level: Any) -> bool:
    return isinstance(level, float) or (isinstance(level, int) and abs(level) < EXACT_INTEGERS)


def _gap_texts(feature: Feature) -> list[str]:
    """The texts that mark a gap: the usual ones that are not levels, and at least one."""
    texts = [text for text in _GAP_TEXTS if feature.index.find(text) is None]
    spare = "<gap>"
    while feature.index.find(spare) is not None:
        spare += "_"
    return texts or [spare]


def _numbers(graph: Graph, column: str, feature: Feature) -> str:
    if feature.unit is not None:
        return _time_numbers(graph, column, feature.origin)
    if feature.kind in ("number", "boolean"):
        return column
    dtype, _ = _input_type(feature)
    forms = _texts if dtype is object else _floats
    codes: dict[Any, float] = {}
    for level in feature.levels:
        for key in forms(level):
            if (code := feature.index.find(key)) is not None:
                codes[key] = code
    if dtype is object:
        codes |= dict.fromkeys(_gap_texts(feature), math.nan)
    found = graph.apply(
        "LabelEncoder",
        column,
        keys_tensor=np.array(list(codes), dtype),
        values_tensor=np.array(list(codes.values()), np.float64),
        default_tensor=np.array([feature.unseen], np.float64),
    )
    if dtype is object:
        return found
    return graph.apply("Where", graph.apply("IsNaN", column), column, found)


def _texts(level: Any) -> tuple[str, ...]:
    """The ways in which a level is commonly written."""
    iso = level.isoformat() if hasattr(level, "isoformat") else level_text(level)
    return str(level), level_text(level), iso


def _floats(level: float) -> tuple[float, ...]:
    """A level as it is, widened from float32, and as that float32 is written."""
    with np.errstate(over="ignore"):
        single = np.float32(level)
    return float(level), float(single), float(str(single))


def _time_numbers(graph: Graph, ticks: str, origin: int) -> str:
    numbers = graph.cast(ticks, np.float64)
    if origin:  # as in `Feature.count_units`: exact near the origin, and no overflow far from it
        rough = graph.apply("Sub", numbers, np.array(origin, np.float64))
        exact = graph.cast(graph.apply("Sub", ticks, np.array(origin, np.int64)), np.float64)
        is_near = graph.apply("Less", graph.apply("Abs", rough), np.array(2.0**62))
        numbers = graph.apply("Where", is_near, exact, rough)
    is_gap = graph.apply("Equal", ticks, np.array(NOT_A_TIME, np.int64))
    return graph.apply("Where", is_gap, np.array(math.nan), numbers)
