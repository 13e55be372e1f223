"""Sample a reply that meets a JSON schema, and ask the model only where the schema leaves a choice."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer

from mario_llm.base.text import one_line
from mario_llm.models.embedded.layout import TOKENIZER
from mario_llm.models.embedded.weights import Floats
from mario_llm.models.types import ProviderError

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


class SchemaWriter:
    def __init__(self, folder: Path, vocabulary: int, end_token: int, opening: str) -> None:
        source = _with_special_tokens_hidden(folder / TOKENIZER)
        self._tokenizer = LLTokenizer(source, n_vocab=vocabulary, eos_token=end_token)
        self._opening = opening

    def write(
        self, schema: dict[str, Any], sampling: Sampling, logits_after: Callable[[Sequence[int]], Floats]
    ) -> Written:
        """`logits_after` gets the tokens written since its last call."""
        matcher = self._matcher(schema)
        chance = random.Random(sampling.seed)
        tokens: list[int] = []
        read = 0
        while not matcher.is_stopped() and len(tokens) < sampling.max_tokens:
            following = matcher.compute_ff_tokens()[: sampling.max_tokens - len(tokens)]
            if not following:
                mask = np.frombuffer(matcher.compute_bitmask(), np.uint8)
                allowed = np.flatnonzero(np.unpackbits(mask, bitorder="little"))
                choice = 0
                if len(allowed) > 1:
                    choice = _sample(logits_after(tokens[read:])[allowed], sampling.temperature, chance)
                    read = len(tokens)
                following = allowed[choice : choice + 1].tolist()
            matcher.consume_tokens(following)
            tokens += following
        if matcher.is_error():
            problem = one_line(matcher.get_error().partition("\n")[0], 150)
            raise ProviderError(
                f"The embedded model can't follow this schema: {problem}. Simplify it.", "setup"
            )
        text = self._tokenizer.decode_str([token for token in tokens if token != self._tokenizer.eos_token])
        return Written(text.removeprefix(self._opening), len(tokens), matcher.is_stopped())

    def _matcher(self, schema: dict[str, Any]) -> LLMatcher:
        # Left open, an object would let a small model invent fields until the cap.
        closed = {"additionalProperties": False} if "properties" in schema else {}
        body = json.dumps(closed | schema | {"x-guidance": _JSON_STYLE})
        opening = json.dumps(self._opening) if self._opening else ""
        grammar = LLMatcher.grammar_from_lark(f"start: {opening} reply\nreply: %json {body}")
        return LLMatcher(self._tokenizer, grammar, log_level=0)


def _with_special_tokens_hidden(path: Path) -> str:
    """Rename the special tokens, or llguidance would take `<image>` in a schema's own text for one."""
    tokenizer = json.loads(path.read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    for token in tokenizer["added_tokens"]:
        vocabulary.pop(token["content"], None)
        token["content"] = f"<\0{token['id']}>"
        vocabulary[token["content"]] = token["id"]
    return json.dumps(tokenizer)


def _sample(logits: Floats, temperature: float, chance: random.Random) -> int:
    if temperature <= 0:
        return int(logits.argmax())
    cumulative = np.exp((logits - logits.max()).astype(np.float64) / temperature).cumsum()
    return int(cumulative.searchsorted((1 - chance.random()) * cumulative[-1]))
