"""The Llama decoder of SmolLM2 and SmolVLM as an ONNX graph that writes its KV cache in place."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mario_llm.models.embedded.graph import Graph
from mario_llm.models.embedded.layout import DecoderShape
from mario_llm.models.embedded.weights import Floats, Weights


def build_decoder(
    graph: Graph,
    weights: Weights,
    prefix: str,
    shape: DecoderShape,
    config: Mapping[str, Any],
    report: Callable[[float], None],
) -> None:
    """From `embeddings` to the `logits` of the positions in `wanted`, which may be none."""

    def normalize(value: str, name: str) -> str:
        scale = weights[f"{name}.weight"]
        return graph.node("SimplifiedLayerNormalization", value, scale, epsilon=config["rms_norm_eps"])

    hidden = graph.input("embeddings", np.float32, [1, "tokens", shape.width])
    wanted = graph.input("wanted", np.int64, ["wanted"])
    lengths = graph.input("last_position", np.int32, [1]), graph.input("length", np.int32, [])
    angles = _rotary_angles(shape, config["rope_theta"])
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
        report((index + 1) / shape.layers)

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


def _rotary_angles(shape: DecoderShape, theta: float) -> Floats:
    frequencies = float(theta) ** -(np.arange(0, shape.head_width, 2) / shape.head_width)
    return np.outer(np.arange(shape.context), frequencies).astype(np.float32)
