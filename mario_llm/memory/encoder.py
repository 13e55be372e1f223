"""The sentence embedder's BERT on onnxruntime, built once from its safetensors."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from mario_llm.base.events import Listener
from mario_llm.memory.unigram import END, START, Unigram, convert_vocabulary
from mario_llm.models.embedded.cache import converted_folder
from mario_llm.models.embedded.graph import Graph, Quantized, writing_graph
from mario_llm.models.embedded.session import open_session
from mario_llm.models.embedded.weights import EmbeddingTable, Floats, Weights

_SOURCES = ("tokenizer.json", "model.safetensors")
_DOWNLOAD_BYTES = 480_000_000
_CONVERSION_VERSION = 2
_GRAPH, _TABLE, _VOCABULARY = "encoder.onnx", "embeddings.f16", "vocabulary.json"
_LAYERS = 12
_HEADS = 12
_WIDTH = 384
_EPSILON = 1e-12
_MAX_TOKENS = 128


class Encoder:
    def __init__(self, repo: str, on_event: Listener) -> None:
        folder = converted_folder(repo, _SOURCES, _DOWNLOAD_BYTES, _convert, _CONVERSION_VERSION, on_event)
        self._tokenizer = Unigram(folder / _VOCABULARY)
        self._table = EmbeddingTable(folder / _TABLE, _WIDTH)
        # One thread leaves the other cores to the model that runs beside it.
        self._session = open_session(folder / _GRAPH, threads=1)

    def encode(self, text: str) -> Floats:
        ids = [START, *self._tokenizer.ids(text)[: _MAX_TOKENS - 2], END]
        inputs = {"tokens": self._table.rows(ids)[None], "positions": np.arange(len(ids), dtype=np.int64)}
        (hidden,) = self._session.run(None, inputs)
        mean: Floats = hidden[0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    def pieces(self, text: str) -> list[str]:
        return self._tokenizer.pieces(text)


def _convert(sources: Mapping[str, Path], folder: Path, on_progress: Callable[[float], None]) -> None:
    convert_vocabulary(sources["tokenizer.json"], folder / _VOCABULARY)
    weights = Weights(sources["model.safetensors"])
    EmbeddingTable.write(folder / _TABLE, weights["embeddings.word_embeddings.weight"])
    on_progress(0.7)
    with writing_graph(folder / _GRAPH) as graph:
        _build(graph, weights)


def _build(graph: Graph, weights: Weights) -> None:
    def linear(value: str | Quantized, name: str) -> str:
        return graph.rotated_linear(value, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def add_and_normalize(value: str, other: str, name: str) -> str:
        scale, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return graph.node(
            "LayerNormalization", graph.node("Add", value, other), scale, bias, epsilon=_EPSILON
        )

    tokens = graph.input("tokens", np.float32, [1, "tokens", _WIDTH])
    positions = graph.input("positions", np.int64, ["tokens"])
    places = weights["embeddings.position_embeddings.weight"][:_MAX_TOKENS]
    first_segment = weights["embeddings.token_type_embeddings.weight"][0]
    hidden = add_and_normalize(tokens, graph.node("Gather", places + first_segment, positions), "embeddings")
    for index in range(_LAYERS):
        layer = f"encoder.layer.{index}"
        shared = graph.quantize(hidden)
        projections = [linear(shared, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        attended = graph.fused("MultiHeadAttention", *projections, num_heads=_HEADS)
        output = f"{layer}.attention.output"
        hidden = add_and_normalize(hidden, linear(attended, f"{output}.dense"), output)
        widened = graph.fused("Gelu", linear(hidden, f"{layer}.intermediate.dense"))
        hidden = add_and_normalize(hidden, linear(widened, f"{layer}.output.dense"), f"{layer}.output")
    graph.output(graph.node("Identity", hidden, outputs=["hidden"]))
