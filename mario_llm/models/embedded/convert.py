"""Turn an official checkpoint into the folder that the runtime loads."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mario_llm.models.embedded import layout
from mario_llm.models.embedded.decoder_graph import build_decoder
from mario_llm.models.embedded.graph import writing_graph
from mario_llm.models.embedded.vision_graph import build_vision
from mario_llm.models.embedded.weights import EmbeddingTable, Weights

_DECODER_SHARE = 0.8


def convert(sources: Mapping[str, Path], folder: Path, report: Callable[[float], None]) -> None:
    config = json.loads(sources["config.json"].read_bytes())
    write_model(Weights(sources["model.safetensors"]), config, sources["tokenizer.json"], folder, report)


def write_model(
    weights: Weights, config: dict[str, Any], tokenizer: Path, folder: Path, report: Callable[[float], None]
) -> None:
    has_vision = "vision_config" in config
    text_config = config["text_config"] if has_vision else config
    prefix = "model.text_model" if has_vision else "model"
    shape = layout.DecoderShape(
        layers=text_config["num_hidden_layers"],
        width=text_config["hidden_size"],
        heads=text_config["num_attention_heads"],
        kv_heads=text_config["num_key_value_heads"],
        vocabulary=text_config["vocab_size"],
        context=text_config["max_position_embeddings"],
    )
    shape.write(folder)
    shutil.copyfile(tokenizer, folder / layout.TOKENIZER)
    EmbeddingTable.write(folder / layout.EMBEDDINGS, weights[f"{prefix}.embed_tokens.weight"])
    with writing_graph(folder / layout.DECODER) as graph:
        build_decoder(
            graph, weights, prefix, shape, text_config, lambda share: report(share * _DECODER_SHARE)
        )
    if has_vision:
        with writing_graph(folder / layout.VISION) as graph:
            build_vision(graph, weights)
