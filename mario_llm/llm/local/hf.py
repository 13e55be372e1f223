"""A transformers model that runs inside this process."""

import itertools
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import jinja2
import psutil
import torch
import transformers

from mario_llm.core.errors import MarioError, UsageError
from mario_llm.core.events import Listener, Notice, ignore
from mario_llm.core.text import one_line, sendable
from mario_llm.llm.local.downloads import describe_size, download_weights, hub_silenced
from mario_llm.llm.local.in_process import (
    THREADS_VARIABLE,
    Draft,
    InProcessModel,
    SchemaWriter,
    Written,
    decode_png,
    is_markup,
    thread_count,
)
from mario_llm.llm.local.names import FOR_A_CPU, is_tiny, public_name
from mario_llm.llm.types import OR_SCENE, Image, Message, ModelOptions, ProviderError, Request

# § Where a model runs, and in which type of number.

DTYPE_VARIABLE = "MARIO_LLM_DTYPE"
_DTYPES = ("float32", "bfloat16", "float16")
_FIRST_GPU_WITH_BFLOAT16 = (8, 0)


@dataclass(frozen=True)
class Hardware:
    device: str
    dtype: str
    memory_bytes: int

    @property
    def name(self) -> str:
        return "CPU" if self.device == "cpu" else "GPU"


def choose_hardware() -> Hardware:
    chosen = os.environ.get(DTYPE_VARIABLE, "").strip().lower()
    if chosen and chosen not in _DTYPES:
        raise UsageError(f"{DTYPE_VARIABLE} is {one_line(chosen, 40)!r}. It takes {', '.join(_DTYPES)}.")
    if os.environ.get(THREADS_VARIABLE):
        torch.set_num_threads(thread_count())
    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties()
        # Not is_bf16_supported(), which counts the slow emulation on a T4.
        dtype = "bfloat16" if (gpu.major, gpu.minor) >= _FIRST_GPU_WITH_BFLOAT16 else "float16"
        return Hardware("cuda", chosen or dtype, gpu.total_memory)
    if torch.backends.mps.is_available():
        return Hardware("mps", chosen or "float16", psutil.virtual_memory().total)
    return Hardware("cpu", chosen or "float32", psutil.virtual_memory().total)


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA has an error class for it."""
    phrases = ("out of memory", "can't allocate memory", "cannot allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in phrases)


def empty_cache(hardware: Hardware) -> None:
    if hardware.device != "cpu":
        getattr(torch, hardware.device).empty_cache()


# § From messages to a model's inputs, through its own chat template.

# Each family's switch for cutting an image into tiles, which show nothing more of so small a frame.
_SPLITTING_SWITCHES = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan", "slice_mode")
_PROBE = "mario-llm-probe"
_QUESTION = Message("user", ("Hello.",))


class Chat:
    def __init__(self, processor: Any, vision: bool) -> None:
        """Without vision, the processor is a tokenizer."""
        self._processor = processor
        self._vision = vision
        self.tokenizer = processor.tokenizer if vision else processor
        self.vocabulary = len(self.tokenizer)
        self._template = processor.chat_template or self.tokenizer.chat_template
        added = self.tokenizer.added_tokens_decoder.values()
        self._markup = [token.content for token in added if is_markup(token.content, token.special)]
        self._takes_system = self._shows_system_text()
        lead_in = self._lead_in()
        self._lead = lead_in.rstrip(" ")
        self.reply_opening = lead_in.removeprefix(self._lead)
        """A space belongs to the reply's first token."""

    def inputs(self, messages: Sequence[Message]) -> Any:
        """The tensors of the prompt that asks for the assistant's next turn."""
        text = self._render(messages if self._takes_system else _without_system(messages)) + self._lead
        start = self.tokenizer.bos_token
        options = {"add_special_tokens": not (start and text.startswith(start)), "return_tensors": "pt"}
        if not self._vision:
            return self.tokenizer(
                text, **options | {"add_special_tokens": False}, return_token_type_ids=False
            )
        parts = (part for message in messages for part in message.parts)
        images = [decode_png(part.png) for part in parts if isinstance(part, Image)]
        whole = {
            name: False for name in _SPLITTING_SWITCHES if hasattr(self._processor.image_processor, name)
        }
        return self._processor(text=text, images=[images] if images else None, **options, **whole)

    def _render(self, messages: Sequence[Message], asks: bool = True) -> str:
        turns = [{"role": message.role, "content": self._content(message)} for message in messages]
        template = self._template if isinstance(self._template, str) else None
        thinking = {"enable_thinking": False} if "enable_thinking" in str(self._template) else {}
        return str(
            self._processor.apply_chat_template(
                turns, chat_template=template, tokenize=False, add_generation_prompt=asks, **thinking
            )
        )

    def _content(self, message: Message) -> str | list[dict[str, str]]:
        blocks: list[dict[str, str]] = []
        # Neighbouring texts are joined first, because a token can span their border.
        for is_text, parts in itertools.groupby(message.parts, lambda part: isinstance(part, str)):
            if is_text:
                blocks.append({"type": "text", "text": self._as_text("".join(map(str, parts)))})
            else:
                blocks += ({"type": "image"} for _ in parts)
        return blocks if self._vision else "".join(block["text"] for block in blocks)

    def _as_text(self, text: str) -> str:
        """A processor takes one string, so a special token's name is broken by a space: `< image>`."""
        text = sendable(text)
        for token in self._markup:
            text = text.replace(token, f"{token[0]} {token[1:]}" if len(token) > 1 else " ")
        return text

    def _shows_system_text(self) -> bool:
        try:
            return _PROBE in self._render([Message("system", (_PROBE,)), _QUESTION])
        except jinja2.TemplateError:
            return False

    def _lead_in(self) -> str:
        """What stands between the prompt and a finished answer, such as a space or an empty `<think>`."""
        prompt = self._render([_QUESTION])
        before, answer, _ = self._render([_QUESTION, Message("assistant", (_PROBE,))], False).partition(
            _PROBE
        )
        return before.removeprefix(prompt) if answer and before.startswith(prompt) else ""


def _without_system(messages: Sequence[Message]) -> Sequence[Message]:
    """The system text opens the first question."""
    if len(messages) < 2 or messages[0].role != "system":
        return messages
    system, first, *rest = messages
    return [Message(first.role, (*system.parts, "\n\n", *first.parts)), *rest]


# § Load a model with transformers. No code from a model's repository is ever run.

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


# § A transformers model that runs inside this process.

# A tiny model keeps the embedded models' lower cap, since it rambles on to any cap.
_DEFAULT_MAX_TOKENS = 2048


class TransformersModel(InProcessModel[tuple[Any, SchemaWriter]]):
    def __init__(
        self, name: str, options: ModelOptions, on_event: Listener = ignore, needs_vision: bool = False
    ) -> None:
        self._hardware = choose_hardware()
        self._blueprint = read_blueprint(name, needs_vision)
        self._on_event = on_event
        if options.max_tokens is None and not is_tiny(name):
            options = replace(options, max_tokens=_DEFAULT_MAX_TOKENS)
        super().__init__(f"hf/{public_name(name)}", public_name(name), self._blueprint.vision, options)

    def _load(self) -> tuple[Any, SchemaWriter]:
        blueprint, hardware = self._blueprint, self._hardware
        require_memory(blueprint, hardware)
        writer = make_writer(blueprint)
        download_weights(blueprint.name, self._on_event)
        self._on_event(Notice(f"Loading {self._spec} on the {hardware.name}, in {hardware.dtype}."))
        return load_network(blueprint, hardware), writer

    def _write(self, request: Request, loaded: tuple[Any, SchemaWriter]) -> tuple[int, Written]:
        network, writer = loaded
        try:
            with quiet():
                inputs = self._blueprint.chat.inputs(request.messages)
                input_tokens = inputs["input_ids"].shape[-1]
                sampling = self._sampling(request, input_tokens, self._blueprint.context)
                draft = writer.start(request.schema, sampling)
                if not draft.is_over:
                    self._generate(network, inputs, draft, sampling.max_tokens)
        except MarioError:
            raise
        except Exception as error:
            raise ProviderError(explain(self._reported_id, error), "setup") from error
        return input_tokens, writer.finish(draft)

    def _generate(self, network: Any, inputs: Any, draft: Draft, max_tokens: int) -> None:
        """`generate` knows each family's cache and positions, so it runs the loop and the draft steers it."""
        fed = 0

        def steer(_: Any, scores: Any) -> Any:
            nonlocal fed
            if fed == len(draft.tokens):
                if scores.isnan().any() or scores.isposinf().any():
                    raise ProviderError(
                        f"{self._spec} overflows in {self._hardware.dtype}. "
                        f"Set {DTYPE_VARIABLE} to float32 or bfloat16, or use another model.",
                        "setup",
                    )
                # A tokenizer may know tokens that its model can't write.
                unknown = max(self._blueprint.chat.vocabulary - scores.shape[-1], 0)
                logits = torch.nn.functional.pad(scores[0], (0, unknown), value=-torch.inf)
                draft.choose(logits.float().cpu().numpy())
            only_choice = torch.full_like(scores, -torch.inf)
            only_choice[0, draft.tokens[fed]] = 0
            fed += 1
            return only_choice

        def is_over(tokens: Any, *_: Any, **__: Any) -> Any:
            return torch.tensor([draft.is_over], device=tokens.device)

        for name, value in inputs.items():
            if torch.is_tensor(value):
                inputs[name] = value.to(network.device, network.dtype if value.is_floating_point() else None)
        network.generate(
            **inputs, max_new_tokens=max_tokens, logits_processor=[steer], stopping_criteria=[is_over]
        )

    def _free(self, loaded: tuple[Any, SchemaWriter]) -> None:
        # A notebook keeps the last traceback, and with it the network. Two would not fit on its GPU.
        for parameter in loaded[0].parameters():
            parameter.data = parameter.data.new_empty(0)
        empty_cache(self._hardware)
