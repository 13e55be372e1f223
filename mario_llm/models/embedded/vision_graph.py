"""SmolVLM's SigLIP encoder and connector as an ONNX graph, for any square of patches."""

import numpy as np

from mario_llm.models.embedded.graph import Graph, Quantized
from mario_llm.models.embedded.layout import PATCH_SIDE, PATCHES_PER_TOKEN_SIDE
from mario_llm.models.embedded.weights import Weights

_PREFIX = "model.vision_model"
_LAYERS = 12
_HEADS = 12
_WIDTH = 768
_EPSILON = 1e-6


def build_vision(graph: Graph, weights: Weights) -> None:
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
    tokens = graph.node("Reshape", hidden, np.array([-1, _WIDTH * PATCHES_PER_TOKEN_SIDE**2], np.int64))
    connector = weights["model.connector.modality_projection.proj.weight"]
    embeddings = graph.rotated_linear(tokens, connector)
    graph.output(graph.node("Identity", embeddings, outputs=["embeddings"]))


def _embed_patches(graph: Graph, weights: Weights) -> str:
    patches = graph.input("patches", np.float32, [1, "patches", 3 * PATCH_SIDE**2])
    positions = graph.input("positions", np.int64, [1, "patches"])
    name = f"{_PREFIX}.embeddings"
    kernel = weights[f"{name}.patch_embedding.weight"].reshape(_WIDTH, -1)
    embedded = graph.exact_linear(patches, kernel, weights[f"{name}.patch_embedding.bias"])
    placed = graph.node("Gather", weights[f"{name}.position_embedding.weight"], positions)
    return graph.node("Add", embedded, placed)
