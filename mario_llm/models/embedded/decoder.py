"""Run the decoder graph over a KV cache that grows with the prompt."""

import math
from pathlib import Path

import numpy as np
import onnxruntime

from mario_llm.models.embedded.layout import DECODER, DecoderShape
from mario_llm.models.embedded.session import open_session
from mario_llm.models.embedded.weights import Floats

_CAPACITY_STEP = 256


class Decoder:
    def __init__(self, folder: Path, threads: int) -> None:
        self.shape = DecoderShape.read(folder)
        # With more threads than heads, attention splits its sums, and rounding would depend on the threads.
        self._session = open_session(folder / DECODER, min(threads, self.shape.heads))
        self._binding = self._session.io_binding()
        empty = np.zeros((1, self.shape.kv_heads, 0, self.shape.head_width), np.float32)
        self._caches: dict[str, Floats] = dict.fromkeys(self.shape.kv_names, empty)
        self._capacity = 0

    def run(self, embeddings: Floats, start: int, want_logits: bool) -> Floats:
        """Read `embeddings` from position `start` on, and forget whatever came later.

        Returns the logits of the next token, or an empty array if they are not wanted.
        """
        length = start + len(embeddings)
        if length > self._capacity:
            self._grow(math.ceil(length / _CAPACITY_STEP) * _CAPACITY_STEP)
        inputs = {
            "embeddings": embeddings[None],
            "wanted": np.array([len(embeddings) - 1] if want_logits else [], np.int64),
            "last_position": np.array([length - 1], np.int32),
            "length": np.array(length, np.int32),
        }
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        logits = np.empty((1, int(want_logits), self.shape.vocabulary), np.float32)
        self._binding.bind_ortvalue_output("logits", onnxruntime.OrtValue.ortvalue_from_numpy(logits))
        self._session.run_with_iobinding(self._binding)
        return logits.ravel()

    def _grow(self, capacity: int) -> None:
        # Should this be interrupted, the next run comes here again.
        self._capacity = 0
        for name, old in self._caches.items():
            cache = np.zeros((1, self.shape.kv_heads, capacity, self.shape.head_width), np.float32)
            cache[:, :, : old.shape[2]] = old[:, :, :capacity]
            # Input and output share one buffer, so the graph appends to the cache and copies nothing.
            shared = onnxruntime.OrtValue.ortvalue_from_numpy(cache)
            self._binding.bind_ortvalue_input(name, shared)
            self._binding.bind_ortvalue_output(f"new_{name}", shared)
            self._caches[name] = cache
        self._capacity = capacity
