"""What the models that run inside this process share, whichever runtime computes them."""

import io
import threading
from abc import ABC, abstractmethod

import PIL.Image

from mario_llm.models.constrained import Sampling, Written
from mario_llm.models.resources import return_freed_memory
from mario_llm.models.types import Image, ModelOptions, NoVision, ProviderError, Reply, Request

DEFAULT_TEMPERATURE = 0.7
DEFAULT_MAX_TOKENS = 512
_UNREADABLE = (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError)


class InProcessModel[Loaded](ABC):
    """Loads at its first call, and answers one call at a time.

    A reply depends on the request and the options, never on earlier calls.
    """

    paid = False

    def __init__(self, spec: str, reported_id: str, vision: bool, options: ModelOptions) -> None:
        self._spec = spec
        self._reported_id = reported_id
        self._vision = vision
        self._options = options
        self._lock = threading.Lock()
        self._loaded: Loaded | None = None

    def complete(self, request: Request) -> Reply:
        parts = (part for message in request.messages for part in message.parts)
        if not self._vision and any(isinstance(part, Image) for part in parts):
            raise NoVision(
                f"{self._spec} reads only text, not images. Use local/smolvlm2-500m or another that sees."
            )
        with self._lock:
            self._loaded = self._loaded or self._load()
            input_tokens, written = self._write(request, self._loaded)
        return Reply(
            text=written.text,
            finish="stop" if written.complete else "length",
            model=self._reported_id,
            input_tokens=input_tokens,
            output_tokens=written.tokens,
            cost_usd=0.0,
        )

    def load(self) -> None:
        with self._lock:
            self._loaded = self._loaded or self._load()

    def close(self) -> None:
        """Free the model's memory. A later call loads it again."""
        with self._lock:
            if self._loaded is not None:
                self._free(self._loaded)
            self._loaded = None
            return_freed_memory()

    @abstractmethod
    def _load(self) -> Loaded: ...

    @abstractmethod
    def _write(self, request: Request, loaded: Loaded) -> tuple[int, Written]:
        """The number of tokens in the prompt, and the reply."""

    def _free(self, loaded: Loaded) -> None:  # noqa: B027 (only some runtimes need it)
        """Whatever dropping the last reference would leave behind."""

    def _sampling(self, request: Request, input_tokens: int, context: int) -> Sampling:
        room = context - input_tokens
        if room <= 0:
            raise ProviderError(
                f"The prompt has {input_tokens:,} tokens, and {self._spec} holds "
                f"{context:,} with its reply. Shorten the prompt, or use a larger model.",
                "setup",
            )
        wishes = (self._options.temperature, request.temperature, DEFAULT_TEMPERATURE)
        temperature = next(wish for wish in wishes if wish is not None)
        return Sampling(request.seed, temperature, min(self._options.max_tokens or DEFAULT_MAX_TOKENS, room))


def decode_png(png: bytes) -> PIL.Image.Image:
    try:
        return PIL.Image.open(io.BytesIO(png)).convert("RGB")
    except _UNREADABLE as error:
        raise ProviderError(
            "An image in the prompt can't be read. Send a whole PNG file.", "setup"
        ) from error
