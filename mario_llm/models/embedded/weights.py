"""Read weights from disk a piece at a time. Nothing is mapped, so only what is in use counts as memory."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]

_STORAGE_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_LENGTH_BYTES = 8


class Weights:
    """A safetensors file. `weights[name]` is that tensor in float32."""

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
