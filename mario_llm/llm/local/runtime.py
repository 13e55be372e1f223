"""Run a converted model on onnxruntime: its folder, its weights and its decoder."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray

type Floats = NDArray[np.float32]

# What a converted chat model's folder holds.
VERSION = 2
DECODER = "decoder.onnx"
VISION = "vision.onnx"
EMBEDDINGS = "embeddings.f16"
TOKENIZER = "tokenizer.json"
_SHAPE = "shape.json"

# Both SmolVLMs have the same vision encoder, which turns each 4x4 square of patches into one token.
MAX_IMAGE_SIDE = 512
PATCH_SIDE = 16
PATCHES_PER_TOKEN_SIDE = 4

_STORAGE_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_LENGTH_BYTES = 8
_FATAL_ERRORS_ONLY = 4
_CAPACITY_STEP = 256


@dataclass(frozen=True)
class DecoderShape:
    layers: int
    width: int
    heads: int
    kv_heads: int
    vocabulary: int
    context: int

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    @property
    def kv_names(self) -> list[str]:
        return [f"{kind}{layer}" for layer in range(self.layers) for kind in ("keys", "values")]

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / _SHAPE).read_bytes()))

    def write(self, folder: Path) -> None:
        (folder / _SHAPE).write_text(json.dumps(asdict(self)), encoding="utf-8")


class Weights:
    """A safetensors file, read one tensor at a time in float32. Mapping it would count as memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            header_bytes = int.from_bytes(file.read(_LENGTH_BYTES), "little")
            if not 0 < header_bytes < path.stat().st_size:
                raise ValueError(f"{path.name} is not a safetensors file")
            self._header = json.loads(file.read(header_bytes))
        self._data_start = _LENGTH_BYTES + header_bytes

    def __contains__(self, name: str) -> bool:
        return name in self._header

    def __getitem__(self, name: str) -> Floats:
        entry = self._header[name]
        stored = np.fromfile(
            self._path,
            dtype=_STORAGE_TYPES[entry["dtype"]],
            count=math.prod(entry["shape"]),
            offset=self._data_start + entry["data_offsets"][0],
        ).reshape(entry["shape"])
        if entry["dtype"] == "BF16":
            # A bfloat16 is the upper half of a float32.
            return np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
        return stored.astype(np.float32, copy=False)


class EmbeddingTable:
    """A float16 matrix that stays on disk, since a prompt needs only a few of its rows."""

    def __init__(self, path: Path, width: int) -> None:
        self._path = path
        self._width = width

    @staticmethod
    def write(path: Path, matrix: Floats) -> None:
        with path.open("wb") as file:
            file.write(matrix.astype("<f2").data)

    def rows(self, indices: Sequence[int]) -> Floats:
        rows = np.empty((len(indices), self._width), "<f2")
        with self._path.open("rb", buffering=0) as file:
            for row, index in zip(rows, indices, strict=True):
                file.seek(index * row.nbytes)
                file.readinto(row)
        return rows.astype(np.float32)


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ERRORS_ONLY
    # A thread that spins while it waits takes the core from the thread that it waits for.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory plan is kept for every input shape, and prompts come in all lengths.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class Decoder:
    """Runs the decoder graph over a KV cache that grows with the prompt."""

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
