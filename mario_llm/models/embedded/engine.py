"""A loaded model: from a prompt to the logits of the next token, reusing what the last prompt shared."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mario_llm.models.embedded.chat import ChatTemplate, Item, positions_in
from mario_llm.models.embedded.decoder import Decoder
from mario_llm.models.embedded.layout import EMBEDDINGS
from mario_llm.models.embedded.vision import Picture, VisionEncoder
from mario_llm.models.embedded.weights import EmbeddingTable, Floats

_MIN_CHUNK = 16
_MAX_CHUNK = 64


class Engine:
    """Rounding depends on which positions are computed together. So a prompt is cut into chunks by its
    content alone, and only whole chunks are reused: warm or cold, the same sums are done in the same order.
    """

    def __init__(self, folder: Path, vision: bool, threads: int) -> None:
        self._decoder = Decoder(folder, threads)
        self._vision = VisionEncoder(folder, threads) if vision else None
        self.shape = self._decoder.shape
        self.template = ChatTemplate(folder, vision)
        self._table = EmbeddingTable(folder / EMBEDDINGS, self.shape.width)
        self._cached_chunks: list[list[Item]] = []
        self._length = 0

    def start(self, prompt: Sequence[Item]) -> Floats:
        """The logits of the token that follows `prompt`."""
        *leading, last = self._chunks(prompt)
        pairs = zip(leading, self._cached_chunks, strict=False)
        shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
        del self._cached_chunks[shared:]
        self._length = sum(map(positions_in, self._cached_chunks))
        for chunk in leading[shared:]:
            self._read(chunk, want_logits=False)
            self._cached_chunks.append(chunk)
        return self._read(last, want_logits=True)

    def extend(self, tokens: Sequence[int]) -> Floats:
        """The logits of the token that follows the prompt, all earlier extensions and `tokens`."""
        return self._read(tokens, want_logits=True)

    def _chunks(self, prompt: Sequence[Item]) -> list[list[Item]]:
        """Cut where prompts tend to start differing: before a picture and after a line."""
        chunks: list[list[Item]] = [[]]
        for item in prompt:
            chunk = chunks[-1]
            ends_line = len(chunk) >= _MIN_CHUNK and chunk[-1] == self.template.line_break
            if ends_line or len(chunk) >= _MAX_CHUNK or (chunk and isinstance(item, Picture)):
                chunks.append([])
            chunks[-1].append(item)
        return chunks

    def _read(self, chunk: Sequence[Item], want_logits: bool) -> Floats:
        """A picture can only be the first item of `chunk`."""
        embeddings = self._table.rows([item for item in chunk if isinstance(item, int)])
        if isinstance(chunk[0], Picture):
            assert self._vision is not None
            embeddings = np.concatenate([self._vision.embed(chunk[0]), embeddings])
        logits = self._decoder.run(embeddings, self._length, want_logits)
        self._length += len(embeddings)
        return logits
