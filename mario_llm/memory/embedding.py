"""Texts as vectors, in about 50 languages. Nothing is loaded or downloaded until the first text."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from mario_llm.base.events import Listener, ignore
from mario_llm.memory.records import MAX_TEXT_CHARACTERS, storable

if TYPE_CHECKING:
    from mario_llm.memory.encoder import Encoder

_CACHED_TEXTS = 8_192


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Written into a memory file, which then refuses any other."""

    @property
    def dimensions(self) -> int: ...

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row of length 1 for each text."""

    def pieces(self, text: str) -> list[str]:
        """The text cut into the model's units, which stand in for words where a script has no spaces."""


class SentenceEmbedder:
    """Threads and memories may share one. It reads the first 128 tokens of a text."""

    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    dimensions = 384

    def __init__(self, on_event: Listener = ignore) -> None:
        self._on_event = on_event
        self._encoder: Encoder | None = None
        self._recent: OrderedDict[str, NDArray[np.float32]] = OrderedDict()
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for row, text in enumerate(texts):
            vectors[row] = self._vector(storable(text[:MAX_TEXT_CHARACTERS]))
        return vectors

    def pieces(self, text: str) -> list[str]:
        with self._lock:
            return self._loaded().pieces(storable(text))

    def _vector(self, text: str) -> NDArray[np.float32]:
        # One text at a time, so that a vector never depends on the texts that came with it.
        with self._lock:
            if text not in self._recent:
                self._recent[text] = self._loaded().encode(text)
                if len(self._recent) > _CACHED_TEXTS:
                    self._recent.popitem(last=False)
            self._recent.move_to_end(text)
            return self._recent[text]

    def _loaded(self) -> "Encoder":
        if self._encoder is None:
            # Importing onnxruntime takes time and memory that a run without keys should not pay.
            from mario_llm.memory.encoder import Encoder

            self._encoder = Encoder(self.name, self._on_event)
        return self._encoder
