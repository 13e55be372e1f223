"""`local/NAME`: a small model that runs inside this process."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mario_llm.base.errors import UsageError, did_you_mean
from mario_llm.base.events import Listener, ignore
from mario_llm.models.embedded import layout
from mario_llm.models.embedded.cache import converted_folder
from mario_llm.models.embedded.catalog import EMBEDDED_MODELS
from mario_llm.models.embedded.chat import positions_in
from mario_llm.models.embedded.constrained import Sampling, SchemaWriter
from mario_llm.models.embedded.engine import Engine
from mario_llm.models.embedded.session import return_freed_memory, thread_count
from mario_llm.models.embedded.weights import Floats
from mario_llm.models.types import Image, ModelOptions, ProviderError, Reply, Request

DEFAULT_TEMPERATURE = 0.7
DEFAULT_MAX_TOKENS = 512
SOURCE_FILES = ("config.json", "tokenizer.json", "model.safetensors")


class EmbeddedModel:
    """Loads at its first call. A reply depends on the request and the options, never on earlier calls."""

    paid = False

    def __init__(self, name: str, options: ModelOptions, on_event: Listener = ignore) -> None:
        if name not in EMBEDDED_MODELS:
            hint = did_you_mean(name, EMBEDDED_MODELS) or f" Choose from {', '.join(EMBEDDED_MODELS)}."
            raise UsageError(f"There is no embedded model {name!r}.{hint}")
        self._name = name
        self._vision = EMBEDDED_MODELS[name].vision
        self._options = options
        self._on_event = on_event
        self._threads = thread_count()
        self._lock = threading.Lock()
        self._loaded: tuple[Engine, SchemaWriter] | None = None

    def complete(self, request: Request) -> Reply:
        parts = (part for message in request.messages for part in message.parts)
        if not self._vision and any(isinstance(part, Image) for part in parts):
            seeing = " or ".join(f"local/{name}" for name, entry in EMBEDDED_MODELS.items() if entry.vision)
            raise ProviderError(f"local/{self._name} reads only text, not images. Use {seeing}.", "setup")
        with self._lock:
            self._loaded = self._loaded or self._load()
            return self._reply(request, *self._loaded)

    def load(self) -> None:
        with self._lock:
            self._loaded = self._loaded or self._load()

    def close(self) -> None:
        """Free the model's memory. A later call loads it again."""
        with self._lock:
            self._loaded = None
            return_freed_memory()

    def _load(self) -> tuple[Engine, SchemaWriter]:
        folder = model_folder(self._name, self._on_event)
        return_freed_memory()
        engine = Engine(folder, self._vision, self._threads)
        template = engine.template
        return engine, SchemaWriter(
            folder, engine.shape.vocabulary, template.end_token, template.reply_opening
        )

    def _reply(self, request: Request, engine: Engine, writer: SchemaWriter) -> Reply:
        prompt = engine.template.render(request.messages)
        input_tokens = positions_in(prompt)
        room = engine.shape.context - input_tokens
        if room <= 0:
            raise ProviderError(
                f"The prompt has {input_tokens:,} tokens, and local/{self._name} holds "
                f"{engine.shape.context:,} with its reply. Shorten the prompt, or use a larger model.",
                "setup",
            )
        started = False

        def logits_after(tokens: Sequence[int]) -> Floats:
            nonlocal started
            logits = engine.extend(tokens) if started else engine.start([*prompt, *tokens])
            started = True
            return logits

        temperature = DEFAULT_TEMPERATURE if self._options.temperature is None else self._options.temperature
        max_tokens = min(self._options.max_tokens or DEFAULT_MAX_TOKENS, room)
        written = writer.write(request.schema, Sampling(request.seed, temperature, max_tokens), logits_after)
        return Reply(
            text=written.text,
            finish="stop" if written.complete else "length",
            model=EMBEDDED_MODELS[self._name].repo,
            input_tokens=input_tokens,
            output_tokens=written.tokens,
            cost_usd=0.0,
        )


def model_folder(name: str, on_event: Listener = ignore) -> Path:
    """The converted model, downloaded and built now if this is its first use."""
    entry = EMBEDDED_MODELS[name]
    return converted_folder(
        entry.repo, SOURCE_FILES, entry.download_bytes, _convert, layout.VERSION, on_event
    )


def _convert(sources: Mapping[str, Path], folder: Path, report: Callable[[float], None]) -> None:
    # Imported here, because only a conversion needs the onnx package and its memory.
    from mario_llm.models.embedded.convert import convert

    convert(sources, folder, report)
