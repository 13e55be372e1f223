"""Load a model with transformers. No code from a model's repository is ever run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from mario_llm.base.errors import MarioError, UsageError
from mario_llm.base.text import one_line
from mario_llm.models.constrained import SchemaWriter
from mario_llm.models.hf.chat import Chat
from mario_llm.models.hf.hardware import Hardware, is_out_of_memory
from mario_llm.models.hf.names import FOR_A_CPU
from mario_llm.models.hub import describe_size, hub_silenced
from mario_llm.models.types import OR_SCENE

_NO_REMOTE_CODE = {"trust_remote_code": False}
_UNSTATED_CONTEXT = 1_000_000


@dataclass(frozen=True)
class Blueprint:
    """All of a model but its weights."""

    name: str
    config: Any
    vision: bool
    chat: Chat

    @property
    def context(self) -> int:
        return getattr(self.config.get_text_config(), "max_position_embeddings", None) or _UNSTATED_CONTEXT

    @property
    def auto_class(self) -> Any:
        return transformers.AutoModelForImageTextToText if self.vision else transformers.AutoModelForCausalLM


def read_blueprint(name: str, needs_vision: bool) -> Blueprint:
    with _explained(name):
        config = transformers.AutoConfig.from_pretrained(name, **_NO_REMOTE_CODE)
        vision = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        if not vision and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            raise UsageError(f"hf/{name} is no chat model: a {config.model_type} writes no replies.")
        if needs_vision and not vision:
            raise UsageError(
                f"hf/{name} is text-only and can't see the game. Use one like hf/{FOR_A_CPU}. {OR_SCENE}"
            )
        reader = transformers.AutoProcessor if vision else transformers.AutoTokenizer
        processor = reader.from_pretrained(name, **_NO_REMOTE_CODE)
        if vision and not hasattr(processor, "image_processor"):
            raise UsageError(f"hf/{name} has no image processor. Save the processor beside the model.")
        if not (processor.chat_template or (vision and processor.tokenizer.chat_template)):
            raise UsageError(f"hf/{name} has no chat template. Use its Instruct or Chat version.")
        return Blueprint(name, config, vision, Chat(processor, vision))


def require_memory(blueprint: Blueprint, hardware: Hardware) -> None:
    """Before any download. A process that outgrows the main memory is killed without a word."""
    if getattr(blueprint.config, "quantization_config", None):
        return
    with _explained(blueprint.name), torch.device("meta"):
        parameters = blueprint.auto_class.from_config(blueprint.config, **_NO_REMOTE_CODE).num_parameters()
    size = parameters * getattr(torch, hardware.dtype).itemsize
    if size > hardware.memory_bytes:
        way_out = "a GPU (in Colab: Runtime, Change runtime type) or " if hardware.device == "cpu" else ""
        raise UsageError(
            f"hf/{blueprint.name} needs {describe_size(size)} in {hardware.dtype}, and the "
            f"{hardware.name} has {describe_size(hardware.memory_bytes)}. Use {way_out}a smaller model."
        )


def load_network(blueprint: Blueprint, hardware: Hardware) -> Any:
    with _explained(blueprint.name):
        network, report = blueprint.auto_class.from_pretrained(
            blueprint.name,
            dtype=hardware.dtype,
            device_map=hardware.device,
            output_loading_info=True,
            **_NO_REMOTE_CODE,
        )
    # transformers fills such gaps with random numbers, which would look like bad play.
    if missing := report["missing_keys"]:
        raise UsageError(f"hf/{blueprint.name} lacks some weights, such as {min(missing)}. Get it again.")
    # The model's own penalties, beams and stops would fight the schema.
    network.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=network.generation_config.decoder_start_token_id
    )
    return network


def make_writer(blueprint: Blueprint) -> SchemaWriter:
    chat = blueprint.chat
    with _explained(blueprint.name):
        source = json.loads(chat.tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
        return SchemaWriter(
            json.dumps(source), chat.vocabulary, chat.tokenizer.eos_token_id, chat.reply_opening
        )


@contextmanager
def quiet() -> Iterator[None]:
    """Only the command line prints."""
    logging = transformers.utils.logging
    level = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    hook = logging.set_tqdm_hook(
        lambda bar, arguments, options: bar(*arguments, **options | {"disable": True})
    )
    try:
        with hub_silenced():
            yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(level)


def explain(name: str, error: Exception) -> str:
    """For the errors of transformers and torch, which share no base class."""
    if is_out_of_memory(error):
        return f"hf/{name} ran out of memory. Close other models, or use a smaller model or --scale."
    if "trust_remote_code" in str(error):
        return f"hf/{name} needs code from its repository, which is never run. Serve it with vllm/ instead."
    if "does not recognize this architecture" in str(error):
        return f"transformers {transformers.__version__} does not know the type of hf/{name}. Upgrade it."
    problem = one_line(str(error), 250).rstrip(".") or type(error).__name__
    return f"transformers can't run hf/{name}: {problem}."


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        with quiet():
            yield
    except MarioError:
        raise
    except Exception as error:
        raise UsageError(explain(name, error)) from error
