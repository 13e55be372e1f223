"""Write an ONNX graph node by node, with its weights streamed to a file beside it."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from mario_llm.models.embedded.quantization import ROTATION, ROTATION_WIDTH, quantize_rotated
from mario_llm.models.embedded.weights import Floats

type Operand = str | NDArray[Any]
"""The name of a value in the graph ("" for an input left out), or a constant."""

_FUSED_DOMAIN = "com.microsoft"
_OPSETS = (("", 21), (_FUSED_DOMAIN, 1))
_IR_VERSION = 10
_PAGE_BYTES = 4096


@dataclass(frozen=True)
class Quantized:
    """The names of a value's rotated bytes and of each row's scale."""

    levels: str
    peaks: str


class Graph:
    """Each method that adds a node returns the name of its result."""

    def __init__(self, data_file: BinaryIO, data_name: str) -> None:
        self._data_file = data_file
        self._data_name = data_name
        self._numbers = itertools.count()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._shared_names: dict[str, str] = {}
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, _onnx_type(dtype), shape))
        return name

    def output(self, name: str, shape: Sequence[int | str] | None = None) -> None:
        """Expose the float32 result that a node was told to call `name`."""
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def constant(self, array: NDArray[Any]) -> str:
        name = f"constant{next(self._numbers)}"
        if array.nbytes < _PAGE_BYTES:
            self._constants.append(numpy_helper.from_array(array, name))
            return name
        self._data_file.write(bytes(-self._data_file.tell() % _PAGE_BYTES))
        tensor = TensorProto(
            name=name, dims=array.shape, data_type=_onnx_type(array.dtype), data_location=TensorProto.EXTERNAL
        )
        place = {"location": self._data_name, "offset": self._data_file.tell(), "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._data_file.write(np.ascontiguousarray(array).data)
        self._constants.append(tensor)
        return name

    def node(
        self, kind: str, *operands: Operand, outputs: Sequence[str] = (), domain: str = "", **attributes: Any
    ) -> str:
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        outputs = outputs or [f"{kind}{next(self._numbers)}"]
        self._nodes.append(helper.make_node(kind, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def fused(self, kind: str, *operands: Operand, outputs: Sequence[str] = (), **attributes: Any) -> str:
        """One of onnxruntime's own operators, such as MultiHeadAttention."""
        return self.node(kind, *operands, outputs=outputs, domain=_FUSED_DOMAIN, **attributes)

    def rotated_linear(self, value: str | Quantized, weight: Floats, bias: Floats | None = None) -> str:
        """`value @ weight.T + bias` in int8, with a scale for each row. Its width is a multiple of 64."""
        rows = self.quantize(value) if isinstance(value, str) else value
        levels, scales = quantize_rotated(weight)
        step, zero = self._grid()
        product = self.fused("MatMulIntegerToFloat", rows.levels, levels, step, scales, zero)
        product = self.node("Mul", product, rows.peaks)
        return product if bias is None else self.node("Add", product, bias)

    def quantize(self, value: str) -> Quantized:
        """The input side of `rotated_linear`, for a value that several weights share."""
        block_shape = self._shared("block_shape", np.array([-1, ROTATION_WIDTH], np.int64))
        last_axis = self._shared("last_axis", np.array([-1], np.int64))
        blocks = self.node(
            "MatMul", self.node("Reshape", value, block_shape), self._shared("rotation", ROTATION)
        )
        rotated = self.node("Reshape", blocks, self.node("Shape", value), allowzero=1)
        peaks = self.node("ReduceMax", self.node("Abs", rotated), last_axis)
        return Quantized(self.node("QuantizeLinear", self.node("Div", rotated, peaks), *self._grid()), peaks)

    def exact_linear(self, value: str, weight: Floats, bias: Floats | None = None) -> str:
        """`value @ weight.T + bias` in float32."""
        product = self.node("MatMul", value, weight.T)
        return product if bias is None else self.node("Add", product, bias)

    def serialize(self) -> bytes:
        graph = helper.make_graph(self._nodes, "graph", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS]
        return bytes(
            helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets).SerializeToString()
        )

    def _grid(self) -> tuple[str, str]:
        """The step and the zero of the bytes that stand for -1 to 1."""
        return self._shared("step", np.array(1 / 127, np.float32)), self._shared(
            "zero", np.array(128, np.uint8)
        )

    def _shared(self, role: str, array: NDArray[Any]) -> str:
        if role not in self._shared_names:
            self._shared_names[role] = self.constant(array)
        return self._shared_names[role]


@contextmanager
def writing_graph(path: Path) -> Iterator[Graph]:
    """Yield an empty graph, and save it to `path` and `path.data` when the block ends."""
    data_path = path.with_name(f"{path.name}.data")
    with data_path.open("wb") as data_file:
        graph = Graph(data_file, data_path.name)
        yield graph
    path.write_bytes(graph.serialize())


def _onnx_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
