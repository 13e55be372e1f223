"""`local/NAME`: a small model that runs inside this process."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mario_llm.base.errors import UsageError, did_you_mean
from mario_llm.base.events import Listener, ignore
from mario_llm.models.constrained import SchemaWriter, Written
from mario_llm.models.embedded import layout
from mario_llm.models.embedded.cache import converted_folder
from mario_llm.models.embedded.catalog import EMBEDDED_MODELS
from mario_llm.models.embedded.chat import positions_in
from mario_llm.models.embedded.engine import Engine
from mario_llm.models.embedded.weights import Floats
from mario_llm.models.in_process import InProcessModel
from mario_llm.models.resources import return_freed_memory, thread_count
from mario_llm.models.types import ModelOptions, Request

SOURCE_FILES = ("config.json", "tokenizer.json", "model.safetensors")


class EmbeddedModel(InProcessModel[tuple[Engine, SchemaWriter]]):
    def __init__(self, name: str, options: ModelOptions, on_event: Listener = ignore) -> None:
        if name not in EMBEDDED_MODELS:
            hint = did_you_mean(name, EMBEDDED_MODELS) or f" Choose from {', '.join(EMBEDDED_MODELS)}."
            raise UsageError(f"There is no embedded model {name!r}.{hint}")
        entry = EMBEDDED_MODELS[name]
        super().__init__(f"local/{name}", entry.repo, entry.vision, options)
        self._name = name
        self._on_event = on_event
        self._threads = thread_count()

    def _load(self) -> tuple[Engine, SchemaWriter]:
        folder = model_folder(self._name, self._on_event)
        return_freed_memory()
        engine = Engine(folder, self._vision, self._threads)
        template = engine.template
        tokenizer = (folder / layout.TOKENIZER).read_bytes()
        return engine, SchemaWriter(
            tokenizer, engine.shape.vocabulary, template.end_token, template.reply_opening
        )

    def _write(self, request: Request, loaded: tuple[Engine, SchemaWriter]) -> tuple[int, Written]:
        engine, writer = loaded
        prompt = engine.template.render(request.messages)
        input_tokens = positions_in(prompt)
        sampling = self._sampling(request, input_tokens, engine.shape.context)
        started = False

        def logits_after(tokens: Sequence[int]) -> Floats:
            nonlocal started
            logits = engine.extend(tokens) if started else engine.start([*prompt, *tokens])
            started = True
            return logits

        return input_tokens, writer.write(request.schema, sampling, logits_after)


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
