"""Real architectures with a few random weights, saved as a user's folder would be."""

import tokenizers
import torch
import transformers

_TEXT = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "max_position_embeddings": 4096,
}

_THINKING_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.role == 'assistant' and loop.last %}<think>\n\n</think>\n\n{% endif %}"
    "{% for part in message.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
)
_NO_SYSTEM_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{% if message.role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
    "<start_of_turn>{{ message.role }}\n{{ message.content }}<end_of_turn>\n{% endfor %}"
    "{% if add_generation_prompt %}<start_of_turn>assistant\n{% endif %}"
)


def save_qwen3_vl(folder):
    """Bytes as tokens, a template that thinks first, positions in three axes, and spare rows of logits."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = transformers.Qwen2Tokenizer({letter: number for number, letter in enumerate(alphabet)}, [])
    names = ("im_start", "im_end", "vision_start", "vision_end", "image_pad", "video_pad")
    tokenizer.add_tokens([f"<|{name}|>" for name in names], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    number = dict(zip(names, tokenizer.convert_tokens_to_ids([f"<|{name}|>" for name in names]), strict=True))
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    config = transformers.Qwen3VLConfig(
        text_config=_TEXT | {"vocab_size": 320, "rope_parameters": rope},
        vision_config={
            **{"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2},
            **{"out_hidden_size": 32, "deepstack_visual_indexes": [0]},
        },
        image_token_id=number["image_pad"],
        video_token_id=number["video_pad"],
        vision_start_token_id=number["vision_start"],
        vision_end_token_id=number["vision_end"],
    )
    transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(patch_size=16),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(),
        chat_template=_THINKING_TEMPLATE,
    ).save_pretrained(folder)
    return _save(transformers.Qwen3VLForConditionalGeneration, config, folder)


def save_gemma(folder):
    """SentencePiece's kind of tokens, with added ones that are plain text or past the logits' end."""
    pieces = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += ["▁", "\n", "\n\n", *map(chr, range(33, 127)), "<b", "<b>", "<start_of_turn>", "<end_of_turn>"]
    merges = [("\n", "\n"), ("<", "b"), ("<b", ">")]
    tokenizer = transformers.GemmaTokenizer({piece: number for number, piece in enumerate(pieces)}, merges)
    tokenizer.add_tokens(["\n\n", "<b>", "unwritable"])
    tokenizer.add_tokens(["<start_of_turn>", "<end_of_turn>"], special_tokens=True)
    tokenizer.chat_template = _NO_SYSTEM_TEMPLATE
    tokenizer.save_pretrained(folder)
    config = transformers.Gemma2Config(**_TEXT, vocab_size=len(pieces), sliding_window=16)
    return _save(transformers.Gemma2ForCausalLM, config, folder)


def _save(network_class, config, folder):
    torch.manual_seed(0)
    network_class(config).save_pretrained(folder)
    return folder
