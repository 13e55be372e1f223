"""Turn an official checkpoint into the folder that the runtime loads."""

import functools
import itertools
import random
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from mario_llm.llm.local import runtime
from mario_llm.llm.local.runtime import DecoderShape, EmbeddingTable, Floats, Weights

type _Operand = str | NDArray[Any]
"""The name of a value in the graph ("" for an input left out), or a constant."""

_FUSED_DOMAIN = "com.microsoft"
_OPSETS = (("", 21), (_FUSED_DOMAIN, 1))
_IR_VERSION = 10
_PAGE_BYTES = 4096
_ROTATION_WIDTH = 64
_ROWS_AT_ONCE = 1024
_DECODER_SHARE = 0.8

# SmolVLM's SigLIP encoder.
_PREFIX = "model.vision_model"
_LAYERS = 12
_HEADS = 12
_WIDTH = 768
_EPSILON = 1e-6


def write_model(
    weights: Weights, config: dict[str, Any], tokenizer: Path, folder: Path, report: Callable[[float], None]
) -> None:
    has_vision = "vision_config" in config
    text_config = config["text_config"] if has_vision else config
    prefix = "model.text_model" if has_vision else "model"
    shape = DecoderShape(
        layers=text_config["num_hidden_layers"],
        width=text_config["hidden_size"],
        heads=text_config["num_attention_heads"],
        kv_heads=text_config["num_key_value_heads"],
        vocabulary=text_config["vocab_size"],
        context=text_config["max_position_embeddings"],
    )
    shape.write(folder)
    shutil.copyfile(tokenizer, folder / runtime.TOKENIZER)
    EmbeddingTable.write(folder / runtime.EMBEDDINGS, weights[f"{prefix}.embed_tokens.weight"])
    with writing_graph(folder / runtime.DECODER) as graph:
        _build_decoder(graph, weights, prefix, shape, text_config, report)
    if has_vision:
        with writing_graph(folder / runtime.VISION) as graph:
            _build_vision(graph, weights)


@functools.cache
def _rotation() -> Floats:
    """The fastest integer product has one scale for a whole row, which a few huge features would use up.

    So weights and activations both go through the same Hadamard rotation, which spreads each feature over
    its neighbours and leaves their product as it was.
    """
    hadamard = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]])] * (_ROTATION_WIDTH.bit_length() - 1))
    # Without mixed signs, features that share an offset would pile it up in one place.
    chance = random.Random(0)
    signs = np.array([[1 if chance.random() < 0.5 else -1] for _ in range(_ROTATION_WIDTH)])
    return np.asarray(signs * hadamard / _ROTATION_WIDTH**0.5, np.float32)


def quantize_rotated(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    """The rotated levels, with inputs as rows, and a scale for each output."""
    levels = np.empty(weight.shape[::-1], np.int8)
    scales = np.empty(len(weight), np.float32)
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        rotated = (weight[rows].reshape(-1, _ROTATION_WIDTH) @ _rotation()).reshape(-1, weight.shape[1])
        # AVX2 adds neighbouring products in 16 bits, which holds 255 * 128. So each pair's sum must fit too.
        pairs = rotated[:, 0::2] + rotated[:, 1::2]
        peaks = np.maximum(np.abs(rotated).max(axis=1), np.abs(pairs).max(axis=1))
        scales[rows] = np.maximum(peaks / 127, 1e-12)
        levels[:, rows] = np.rint(rotated / scales[rows, None]).T
    return levels, scales


@dataclass(frozen=True)
class Quantized:
    """The names of a value's rotated bytes and of each row's scale."""

    levels: str
    peaks: str


class Graph:
    """An ONNX graph whose weights stream to a file. A method that adds a node returns its result's name."""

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
        self, kind: str, *operands: _Operand, outputs: Sequence[str] = (), domain: str = "", **attributes: Any
    ) -> str:
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        outputs = outputs or [f"{kind}{next(self._numbers)}"]
        self._nodes.append(helper.make_node(kind, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def fused(self, kind: str, *operands: _Operand, outputs: Sequence[str] = (), **attributes: Any) -> str:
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
        block_shape = self._shared("block_shape", np.array([-1, _ROTATION_WIDTH], np.int64))
        last_axis = self._shared("last_axis", np.array([-1], np.int64))
        blocks = self.node(
            "MatMul", self.node("Reshape", value, block_shape), self._shared("rotation", _rotation())
        )
        rotated = self.node("Reshape", blocks, self.node("Shape", value), allowzero=1)
        peaks = self.node("ReduceMax", self.node("Abs", rotated), last_axis)
        return Quantized(self.node("QuantizeLinear", self.node("Div", rotated, peaks), *self._grid()), peaks)

    def serialize(self) -> bytes:
        graph = helper.make_graph(self._nodes, "graph", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS]
        model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)
        return bytes(model.SerializeToString())

    def _grid(self) -> tuple[str, str]:
        """The step and the zero of the bytes that stand for -1 to 1."""
        step = self._shared("step", np.array(1 / 127, np.float32))
        return step, self._shared("zero", np.array(128, np.uint8))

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


def _build_decoder(
    graph: Graph,
    weights: Weights,
    prefix: str,
    shape: DecoderShape,
    config: Mapping[str, Any],
    report: Callable[[float], None],
) -> None:
    """Llama's, from `embeddings` to the `logits` of the positions in `wanted`, which may be none."""

    def normalize(value: str, name: str) -> str:
        scale = weights[f"{name}.weight"]
        return graph.node("SimplifiedLayerNormalization", value, scale, epsilon=config["rms_norm_eps"])

    hidden = graph.input("embeddings", np.float32, [1, "tokens", shape.width])
    wanted = graph.input("wanted", np.int64, ["wanted"])
    lengths = graph.input("last_position", np.int32, [1]), graph.input("length", np.int32, [])
    frequencies = float(config["rope_theta"]) ** -(np.arange(0, shape.head_width, 2) / shape.head_width)
    angles = np.outer(np.arange(shape.context), frequencies).astype(np.float32)
    rotary = [graph.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]
    cache_shape: list[int | str] = [1, shape.kv_heads, "capacity", shape.head_width]
    for name in shape.kv_names:
        graph.input(name, np.float32, cache_shape)
        graph.output(f"new_{name}", cache_shape)

    for index in range(shape.layers):
        layer = f"{prefix}.layers.{index}"
        projections = np.concatenate([weights[f"{layer}.self_attn.{part}_proj.weight"] for part in "qkv"])
        caches = shape.kv_names[2 * index : 2 * index + 2]
        attended = graph.fused(
            "GroupQueryAttention",
            graph.rotated_linear(normalize(hidden, f"{layer}.input_layernorm"), projections),
            "",
            "",
            *caches,
            *lengths,
            *rotary,
            outputs=[f"attended{index}", *(f"new_{name}" for name in caches)],
            num_heads=shape.heads,
            kv_num_heads=shape.kv_heads,
            do_rotary=1,
        )
        if index == shape.layers - 1:
            # The cache is complete here, and all that follows serves only the logits.
            hidden, attended = (graph.node("Gather", value, wanted, axis=1) for value in (hidden, attended))
        hidden = graph.node(
            "Add", hidden, graph.rotated_linear(attended, weights[f"{layer}.self_attn.o_proj.weight"])
        )
        normalized = normalize(hidden, f"{layer}.post_attention_layernorm")
        hidden = graph.node("Add", hidden, _feed_forward(graph, normalized, weights, f"{layer}.mlp"))
        report((index + 1) / shape.layers * _DECODER_SHARE)

    head = "lm_head.weight" if "lm_head.weight" in weights else f"{prefix}.embed_tokens.weight"
    logits = graph.rotated_linear(normalize(hidden, f"{prefix}.norm"), weights[head])
    graph.output(graph.node("Identity", logits, outputs=["logits"]))


def _feed_forward(graph: Graph, value: str, weights: Weights, name: str) -> str:
    quantized = graph.quantize(value)
    gate, up = (
        graph.rotated_linear(quantized, weights[f"{name}.{part}_proj.weight"]) for part in ("gate", "up")
    )
    # With an alpha of 1, QuickGelu is SiLU.
    gated = graph.node("Mul", graph.fused("QuickGelu", gate, alpha=1.0), up)
    return graph.rotated_linear(gated, weights[f"{name}.down_proj.weight"])


def _build_vision(graph: Graph, weights: Weights) -> None:
    """From `patches` and their `positions` to `embeddings`. Each run of 16 patches becomes one token."""

    def normalize(value: str, name: str) -> str:
        scale, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return graph.node("LayerNormalization", value, scale, bias, epsilon=_EPSILON)

    def linear(value: str | Quantized, name: str) -> str:
        return graph.rotated_linear(value, weights[f"{name}.weight"], weights[f"{name}.bias"])

    hidden = _embed_patches(graph, weights)
    for index in range(_LAYERS):
        layer = f"{_PREFIX}.encoder.layers.{index}"
        shared = graph.quantize(normalize(hidden, f"{layer}.layer_norm1"))
        projections = [linear(shared, f"{layer}.self_attn.{part}_proj") for part in "qkv"]
        attended = graph.fused("MultiHeadAttention", *projections, num_heads=_HEADS)
        hidden = graph.node("Add", hidden, linear(attended, f"{layer}.self_attn.out_proj"))
        normalized = normalize(hidden, f"{layer}.layer_norm2")
        widened = graph.fused("FastGelu", linear(normalized, f"{layer}.mlp.fc1"))
        hidden = graph.node("Add", hidden, linear(widened, f"{layer}.mlp.fc2"))

    hidden = normalize(hidden, f"{_PREFIX}.post_layernorm")
    tokens = graph.node(
        "Reshape", hidden, np.array([-1, _WIDTH * runtime.PATCHES_PER_TOKEN_SIDE**2], np.int64)
    )
    connector = weights["model.connector.modality_projection.proj.weight"]
    embeddings = graph.rotated_linear(tokens, connector)
    graph.output(graph.node("Identity", embeddings, outputs=["embeddings"]))


def _embed_patches(graph: Graph, weights: Weights) -> str:
    patches = graph.input("patches", np.float32, [1, "patches", 3 * runtime.PATCH_SIDE**2])
    positions = graph.input("positions", np.int64, [1, "patches"])
    name = f"{_PREFIX}.embeddings"
    kernel = weights[f"{name}.patch_embedding.weight"].reshape(_WIDTH, -1)
    product = graph.node("MatMul", patches, kernel.T)
    embedded = graph.node("Add", product, weights[f"{name}.patch_embedding.bias"])
    placed = graph.node("Gather", weights[f"{name}.position_embedding.weight"], positions)
    return graph.node("Add", embedded, placed)
