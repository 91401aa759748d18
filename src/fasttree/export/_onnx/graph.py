"""An ONNX graph under construction. No other module touches the onnx package."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The oldest versions in which LabelEncoder takes float64, so that older runtimes serve too.
_IR_VERSION = 9
_OPERATOR_SETS = {"": 19, "ai.onnx.ml": 4}
_DOMAINS = {"LabelEncoder": "ai.onnx.ml", "TreeEnsembleRegressor": "ai.onnx.ml"}

_MOST_BYTES = 2**31 - 1  # in a protocol buffer
_ROWS = "rows"  # the name of the dimension that may have any size


class Graph:
    """Values are known by their names. Declare the inputs first, so that they keep their own."""

    def __init__(self, name: str) -> None:
        import onnx

        self._onnx, self._helper = onnx, onnx.helper
        self.model = onnx.helper.make_model(
            onnx.helper.make_graph([], name, [], []),
            producer_name="fasttree",
            ir_version=_IR_VERSION,
            opset_imports=[onnx.helper.make_opsetid(*each) for each in _OPERATOR_SETS.items()],
        )
        self._graph = self.model.graph
        self._names = {""}  # ONNX takes the empty name for an absent value
        self._numbers = count()
        self._n_bytes = 0

    def add_input(self, name: str, dtype: Any, row_shape: list[int], meaning: str) -> str:
        """Declares an input with this shape for each row."""
        name = self._claim(name)
        self._graph.input.append(self._describe(name, dtype, row_shape, meaning))
        return name

    def add_output(self, name: str, value: str, dtype: Any, row_shape: list[int]) -> None:
        """Declares a value as an output, with this shape for each row."""
        shaped = self.apply("Reshape", value, np.array([0, *row_shape], np.int64))
        name = self._claim(name)
        self._graph.node.append(self._helper.make_node("Identity", [shaped], [name]))
        self._graph.output.append(self._describe(name, dtype, row_shape, ""))

    def apply(self, operator: str, *operands: str | NDArray[Any], **attributes: Any) -> str:
        """Applies an operator to values and constants, and returns its result."""
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = self._claim(f"{operator}_{next(self._numbers)}")
        node = self._graph.node.add(
            op_type=operator, domain=_DOMAINS.get(operator, ""), input=inputs, output=[result]
        )
        for name, value in attributes.items():
            self._set_attribute(node.attribute.add(), name, value)
        self._count(node)
        return result

    def cast(self, value: str, dtype: Any) -> str:
        """The value as another type."""
        return self.apply("Cast", value, to=self._element_type(dtype))

    def _set_attribute(self, attribute: Any, name: str, value: Any) -> None:
        """An array is a tensor if the attribute's name says so, and otherwise a list."""
        if not isinstance(value, np.ndarray):
            attribute.CopyFrom(self._helper.make_attribute(name, value))
        elif name.endswith("_tensor"):
            tensor = self._onnx.numpy_helper.from_array(value)
            attribute.CopyFrom(self._helper.make_attribute(name, tensor))
        else:  # `make_attribute` would check the type of every item, which takes most of the time
            field = {"f": "floats", "S": "strings"}.get(value.dtype.kind, "ints")
            attribute.name, attribute.type = name, getattr(attribute, field.upper())
            getattr(attribute, field).extend(value.tolist())

    def _constant(self, array: NDArray[Any]) -> str:
        name = self._claim(f"constant_{next(self._numbers)}")
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        self._count(self._graph.initializer[-1])
        return name

    def _claim(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _count(self, message: Any) -> None:
        self._n_bytes += message.ByteSize()
        if self._n_bytes > _MOST_BYTES:
            raise ValueError("An ONNX model holds at most 2 GiB. Fit fewer or smaller trees.")

    def _describe(self, name: str, dtype: Any, row_shape: list[int], meaning: str) -> Any:
        element = self._element_type(dtype)
        return self._helper.make_tensor_value_info(name, element, [_ROWS, *row_shape], meaning)

    def _element_type(self, dtype: Any) -> int:
        return int(self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
