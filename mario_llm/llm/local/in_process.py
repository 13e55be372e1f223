"""What every model inside this process shares: loading, threads, and a reply that keeps to its schema."""

import ctypes
import io
import json
import os
import random
import sys
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL.Image
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from mario_llm.core.errors import UsageError
from mario_llm.core.text import one_line
from mario_llm.llm.types import Image, ModelOptions, NoVision, ProviderError, Reply, Request

type _Logits = NDArray[np.float32]

DEFAULT_MAX_TOKENS = 512
_DEFAULT_TEMPERATURE = 0.7
THREADS_VARIABLE = "MARIO_LLM_THREADS"
# Decoding waits on memory, so more threads than this only add hand-over time.
_MAX_DEFAULT_THREADS = 8
_MAX_THREADS = 256
# One line, spaced as in most of the JSON that the models have read. Fixed spacing is also free to write.
_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@dataclass(frozen=True)
class Sampling:
    seed: int
    temperature: float
    max_tokens: int


@dataclass(frozen=True)
class Written:
    text: str
    tokens: int
    complete: bool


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
        temperatures = (self._options.temperature, request.temperature, _DEFAULT_TEMPERATURE)
        temperature = next(it for it in temperatures if it is not None)
        return Sampling(request.seed, temperature, min(self._options.max_tokens or DEFAULT_MAX_TOKENS, room))


def thread_count() -> int:
    setting = os.environ.get(THREADS_VARIABLE, "").strip()
    if not setting:
        return min(os.process_cpu_count() or 1, _MAX_DEFAULT_THREADS)
    if not (setting.isdecimal() and 1 <= int(setting) <= _MAX_THREADS):
        raise UsageError(f"{THREADS_VARIABLE} is {setting!r}. Set it to a number from 1 to {_MAX_THREADS}.")
    return int(setting)


def return_freed_memory() -> None:
    """glibc keeps hundreds of freed megabytes for itself unless it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def decode_png(png: bytes) -> PIL.Image.Image:
    try:
        return PIL.Image.open(io.BytesIO(png)).convert("RGB")
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise ProviderError(
            "An image in the prompt can't be read. Send a whole PNG file.", "setup"
        ) from error


class Draft:
    """A reply being written. It holds all that the schema forces so far, so it is over or awaits a choice."""

    def __init__(self, matcher: LLMatcher, sampling: Sampling) -> None:
        self.tokens: list[int] = []
        self._matcher = matcher
        self._sampling = sampling
        self._chance = random.Random(sampling.seed)
        self._allowed = np.empty(0, np.intp)
        self._write_forced()

    @property
    def is_over(self) -> bool:
        return self.is_complete or len(self.tokens) >= self._sampling.max_tokens

    @property
    def is_complete(self) -> bool:
        return self._matcher.is_stopped()

    def choose(self, logits: _Logits) -> None:
        """`logits` are those of the token that follows all of `tokens`."""
        choice = _sample(logits[self._allowed], self._sampling.temperature, self._chance)
        self._append([int(self._allowed[choice])])
        self._write_forced()

    def _write_forced(self) -> None:
        while not self.is_over:
            forced = self._matcher.compute_ff_tokens()[: self._sampling.max_tokens - len(self.tokens)]
            if not forced:
                mask = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
                self._allowed = np.flatnonzero(np.unpackbits(mask, bitorder="little"))
                if len(self._allowed) > 1:
                    return
                forced = self._allowed.tolist()
            self._append(forced)
        if self._matcher.is_error():
            problem = one_line(self._matcher.get_error().partition("\n")[0], 150)
            raise ProviderError(f"The model can't follow this schema: {problem}. Simplify it.", "setup")

    def _append(self, tokens: list[int]) -> None:
        self._matcher.consume_tokens(tokens)
        self.tokens += tokens


class SchemaWriter:
    """Samples a reply that meets a JSON schema, and asks the model only where that leaves a choice."""

    def __init__(self, tokenizer_json: str | bytes, vocabulary: int, end_token: int, opening: str) -> None:
        """`opening` is what the model was trained to write between the prompt and its first word."""
        source = _with_special_tokens_hidden(tokenizer_json)
        self._tokenizer = LLTokenizer(source, n_vocab=vocabulary, eos_token=end_token)
        self._opening = opening

    def start(self, schema: dict[str, Any], sampling: Sampling) -> Draft:
        # Left open, an object would let a small model invent fields until the cap.
        closed = {"additionalProperties": False} if "properties" in schema else {}
        body = json.dumps(closed | schema | {"x-guidance": _JSON_STYLE})
        opening = json.dumps(self._opening) if self._opening else ""
        grammar = LLMatcher.grammar_from_lark(f"start: {opening} reply\nreply: %json {body}")
        return Draft(LLMatcher(self._tokenizer, grammar, log_level=0), sampling)

    def finish(self, draft: Draft) -> Written:
        end = self._tokenizer.eos_token
        text = self._tokenizer.decode_str([token for token in draft.tokens if token != end])
        return Written(text.removeprefix(self._opening), len(draft.tokens), draft.is_complete)


def is_markup(text: str, special: bool) -> bool:
    """Whether an added token gives a chat its structure, as `<think>` does and a run of spaces does not."""
    return special or (text.startswith("<") and text.endswith(">"))


def _with_special_tokens_hidden(tokenizer_json: str | bytes) -> str:
    """Rename the special tokens, or llguidance would take `<image>` in a schema's own text for one."""
    tokenizer = json.loads(tokenizer_json)
    model = tokenizer["model"]
    hidden = set()
    for token in tokenizer["added_tokens"]:
        if is_markup(token["content"], token["special"]):
            hidden.add(token["content"])
            name = f"<\0{token['id']}>"
            if isinstance(model["vocab"], dict):
                model["vocab"].pop(token["content"], None)
                model["vocab"][name] = token["id"]
            elif token["id"] < len(model["vocab"]):
                model["vocab"][token["id"]][0] = name
            token["content"] = name
    if "merges" in model:
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        model["merges"] = [pair for pair in pairs if hidden.isdisjoint((*pair, "".join(pair)))]
    return json.dumps(tokenizer)


def _sample(logits: _Logits, temperature: float, chance: random.Random) -> int:
    if temperature <= 0:
        return int(logits.argmax())
    cumulative = np.exp((logits - logits.max()).astype(np.float64) / temperature).cumsum()
    return int(cumulative.searchsorted((1 - chance.random()) * cumulative[-1]))
