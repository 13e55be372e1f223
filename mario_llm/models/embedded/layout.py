"""What a converted chat model's folder holds."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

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
