"""Turns a chain into an ONNX model."""

from functools import partialmethod
from typing import Any

import numpy as np
import onnx

from .chains import Array, Chain, dtype


class Value:
    def __init__(self, graph: onnx.GraphProto, name: str) -> None:
        self.graph, self.name = graph, name

    def then(self, op: str, *operands: Any, **attributes: Any) -> "Value":
        result = f"v{len(self.graph.node)}"
        names = [self.name, *map(self._name_of, operands)]
        self.graph.node.append(onnx.helper.make_node(op, names, [result], **attributes))
        return Value(self.graph, result)

    def _name_of(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        name = f"c{len(self.graph.initializer)}"
        array = np.array(operand, np.float32 if isinstance(operand, float) else np.int64)
        self.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return name

    __add__ = partialmethod(then, "Add")
    __sub__ = partialmethod(then, "Sub")
    __mul__ = partialmethod(then, "Mul")
    __truediv__ = partialmethod(then, "Div")


def element_type(numpy_type: np.dtype[Any]) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(numpy_type))


class Ops:
    def to(self, x: Value, name: str) -> Value:
        return x.then("Cast", to=element_type(dtype(name)))

    def mean(self, x: Value) -> Value:
        return x.then("ReduceMean", [-1])

    def __getattr__(self, name: str) -> Any:
        return lambda x, *operands: x.then(name.title(), *operands)


def serialise(subject: Chain, inputs: list[Array]) -> bytes:
    """The model's inputs are named in0, in1 and so on."""
    model = onnx.ModelProto(ir_version=10, opset_import=[onnx.helper.make_opsetid("", 21)])
    graph = model.graph
    graph.name = subject.compute.__name__
    for i, array in enumerate(inputs):
        declared = onnx.helper.make_tensor_value_info(
            f"in{i}", element_type(array.dtype), array.shape
        )
        graph.input.append(declared)
    for result in subject.compute(Ops(), *(Value(graph, port.name) for port in graph.input)):
        graph.output.add(name=result.name)
    return bytes(onnx.shape_inference.infer_shapes(model, strict_mode=True).SerializeToString())
