"""From a picture to the embeddings that stand for it in a prompt."""

import hashlib
import math
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from mario_llm.models.embedded.layout import MAX_IMAGE_SIDE, PATCH_SIDE, PATCHES_PER_TOKEN_SIDE, VISION
from mario_llm.models.embedded.session import open_session
from mario_llm.models.embedded.weights import Floats
from mario_llm.models.in_process import decode_png
from mario_llm.models.types import Image

_TOKEN_SIDE = PATCH_SIDE * PATCHES_PER_TOKEN_SIDE
# 260 frames of 512 px for the 500M model, or four times as many of 256 px.
_REMEMBERED_BYTES = 32_000_000


@dataclass(frozen=True)
class Picture:
    """An image in a prompt. Two are equal if their bytes are."""

    digest: bytes
    side: int
    """The side of the square that the encoder sees."""
    png: bytes = field(compare=False, repr=False)

    @classmethod
    def of(cls, image: Image) -> Self:
        longest = max(decode_png(image.png).size)
        side = min(math.ceil(longest / _TOKEN_SIDE) * _TOKEN_SIDE, MAX_IMAGE_SIDE)
        return cls(hashlib.sha256(image.png).digest(), side, image.png)

    @property
    def tokens(self) -> int:
        return (self.side // _TOKEN_SIDE) ** 2


class VisionEncoder:
    """Remembers the latest pictures, since a deterministic game shows the same frames again and again."""

    def __init__(self, folder: Path, threads: int) -> None:
        self._session = open_session(folder / VISION, threads)
        self._remembered: OrderedDict[bytes, NDArray[np.float16]] = OrderedDict()

    def embed(self, picture: Picture) -> Floats:
        if picture.digest not in self._remembered:
            (embeddings,) = self._session.run(None, _inputs(picture))
            # A new picture is rounded too, so that remembering one changes no reply.
            self._remembered[picture.digest] = embeddings.astype(np.float16)
            while sum(entry.nbytes for entry in self._remembered.values()) > _REMEMBERED_BYTES:
                self._remembered.popitem(last=False)
        self._remembered.move_to_end(picture.digest)
        return self._remembered[picture.digest].astype(np.float32)


def _inputs(picture: Picture) -> dict[str, NDArray[Any]]:
    square = decode_png(picture.png).resize((picture.side, picture.side), PIL.Image.Resampling.LANCZOS)
    pixels = np.asarray(square, np.float32) / 127.5 - 1
    across, trained_across = picture.side // PATCH_SIDE, MAX_IMAGE_SIDE // PATCH_SIDE
    patches = pixels.reshape(across, PATCH_SIDE, across, PATCH_SIDE, 3).transpose(0, 2, 4, 1, 3)
    # A smaller square takes its positions evenly from the full grid.
    steps = np.arange(across, dtype=np.int64) * trained_across // across
    positions = steps[:, None] * trained_across + steps
    return {"patches": _in_token_order(patches), "positions": _in_token_order(positions)[..., 0]}


def _in_token_order(grid: NDArray[Any]) -> NDArray[Any]:
    """List the patches of each token together. Attention ignores order, so this is the pixel shuffle."""
    tokens_across = len(grid) // PATCHES_PER_TOKEN_SIDE
    split = grid.reshape(tokens_across, PATCHES_PER_TOKEN_SIDE, tokens_across, PATCHES_PER_TOKEN_SIDE, -1)
    return split.swapaxes(1, 2).reshape(1, len(grid) ** 2, -1)
