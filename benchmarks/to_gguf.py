"""Write a SmolVLM as the two Q8_0 GGUF files that llama-server loads. Needs the gguf package, not torch."""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
from huggingface_hub import hf_hub_download

from mario_llm.core.files import replacing
from mario_llm.llm.local.downloads import EMBEDDED_MODELS
from mario_llm.llm.local.runtime import Floats, Weights

TEXT_LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}
VISION_LAYER_NAMES = {
    "layer_norm1": "ln1",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.out_proj": "attn_out",
    "layer_norm2": "ln2",
    "mlp.fc1": "ffn_up",
    "mlp.fc2": "ffn_down",
}
VISION_LAYERS = 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    seeing = [name for name, entry in EMBEDDED_MODELS.items() if entry.vision]
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", choices=seeing, default=seeing[0])
    options = parser.parse_args()
    write_gguf(options.model, options.folder)
    text, projector = gguf_paths(options.model, options.folder)
    print(f"llama-server -m {text} --mmproj {projector}")


def gguf_paths(name: str, folder: Path) -> tuple[Path, Path]:
    return folder / f"{name}.gguf", folder / f"{name}.mmproj.gguf"


def write_gguf(name: str, folder: Path) -> None:
    repo = EMBEDDED_MODELS[name].repo
    weights = Weights(Path(hf_hub_download(repo, "model.safetensors")))
    config, tokenizer, template = (
        json.loads(Path(hf_hub_download(repo, f"{stem}.json")).read_bytes())
        for stem in ("config", "tokenizer", "chat_template")
    )
    folder.mkdir(parents=True, exist_ok=True)
    text, projector = gguf_paths(name, folder)
    with writing(text, "llama") as writer:
        add_tokenizer(writer, tokenizer, template["chat_template"])
        add_decoder(writer, weights, config["text_config"])
    with writing(projector, "clip") as writer:
        add_vision(writer, weights, config)


@contextmanager
def writing(path: Path, architecture: str) -> Iterator[gguf.GGUFWriter]:
    with replacing(path) as scratch:
        writer = gguf.GGUFWriter(scratch, architecture)
        yield writer
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def add_weight(writer: gguf.GGUFWriter, name: str, weight: Floats) -> None:
    if weight.ndim == 2:
        kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(name, gguf.quantize(weight, kind), raw_dtype=kind)
    else:
        writer.add_tensor(name, weight)


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], template: str) -> None:
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.get)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(special["<|im_start|>"])
    writer.add_eos_token_id(special["<end_of_utterance>"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def add_decoder(writer: gguf.GGUFWriter, weights: Weights, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["head_dim"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_weight(writer, "token_embd.weight", weights["model.text_model.embed_tokens.weight"])
    for index in range(config["num_hidden_layers"]):
        for official, renamed in TEXT_LAYER_NAMES.items():
            weight = weights[f"model.text_model.layers.{index}.{official}.weight"]
            if renamed in ("attn_q", "attn_k"):
                weight = interleave_halves(weight, config["head_dim"])
            add_weight(writer, f"blk.{index}.{renamed}.weight", weight)
    add_weight(writer, "output_norm.weight", weights["model.text_model.norm.weight"])
    add_weight(writer, "output.weight", weights["lm_head.weight"])


def interleave_halves(weight: Floats, head_width: int) -> Floats:
    """transformers rotates a feature with the one half a head away, and llama.cpp with its neighbour."""
    halves = weight.reshape(-1, 2, head_width // 2, weight.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(weight.shape)


def add_vision(writer: gguf.GGUFWriter, weights: Weights, config: dict[str, Any]) -> None:
    """No size to split images at is given, so the server encodes one tile, which is its fastest way."""
    vision = config["vision_config"]
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("idefics3")
    writer.add_vision_image_size(vision["image_size"])
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_image_mean([0.5, 0.5, 0.5])
    writer.add_vision_image_std([0.5, 0.5, 0.5])
    writer.add_vision_block_count(VISION_LAYERS)
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(4 * vision["hidden_size"])
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_use_gelu(True)
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])

    names = {"embeddings.patch_embedding": "patch_embd", "post_layernorm": "post_ln"} | {
        f"encoder.layers.{index}.{official}": f"blk.{index}.{renamed}"
        for index in range(VISION_LAYERS)
        for official, renamed in VISION_LAYER_NAMES.items()
    }
    for official, renamed in names.items():
        for kind in ("weight", "bias"):
            add_weight(writer, f"v.{renamed}.{kind}", weights[f"model.vision_model.{official}.{kind}"])
    # This table is added and not multiplied, so it stays in float32.
    positions = weights["model.vision_model.embeddings.position_embedding.weight"]
    writer.add_tensor("v.position_embd.weight", positions)
    add_weight(writer, "mm.model.fc.weight", weights["model.connector.modality_projection.proj.weight"])


if __name__ == "__main__":
    main()
