"""Sprites over a backdrop. Only the patches that change from one frame to the next reach the canvas."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from mario_llm.report.video.canvas import Canvas

# Even, as the canvas needs, and a divisor of the backdrop's sides.
_TILE = 24

type Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Sprite:
    image: Image.Image
    """Never changed, so that the same image in the same place needs no drawing."""
    x: int
    y: int

    @property
    def box(self) -> Box:
        return self.x, self.y, self.x + self.image.width, self.y + self.image.height

    @property
    def key(self) -> tuple[int, int, int]:
        return id(self.image), self.x, self.y


def overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


class Stage:
    """Lies in the canvas's top left corner."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self._backdrop: Image.Image | None = None
        self._sprites: dict[tuple[int, int, int], Sprite] = {}
        self.picture = Image.new("RGB", (0, 0))

    def show(self, backdrop: Image.Image, sprites: Sequence[Sprite]) -> None:
        """Later sprites cover earlier ones."""
        before, self._sprites = self._sprites, {sprite.key: sprite for sprite in sprites}
        changed = [
            (before.get(key) or self._sprites[key]).box for key in before.keys() ^ self._sprites.keys()
        ]
        if backdrop is not self._backdrop:
            self._backdrop, changed = backdrop, [(0, 0, *backdrop.size)]
        if not changed:
            return
        self.picture = backdrop.copy()
        for sprite in sprites:
            mask = sprite.image if sprite.image.mode == "RGBA" else None
            self.picture.paste(sprite.image, (sprite.x, sprite.y), mask)
        for patch in _patches(changed, *backdrop.size):
            self._canvas.paste(patch[0], patch[1], np.asarray(self.picture.crop(patch)))


def _patches(boxes: Sequence[Box], width: int, height: int) -> list[Box]:
    """Few boxes of whole tiles that cover these, since each paste has a fixed cost."""
    tiles = np.zeros((height // _TILE, width // _TILE), np.uint8)
    for box in boxes:
        left, top, right, bottom = (max(edge, 0) // _TILE for edge in box)
        tiles[top : bottom + 1, left : right + 1] = 1
    found = cv2.connectedComponentsWithStats(tiles)[2][1:, :4] * _TILE
    return [(x, y, x + across, y + down) for x, y, across, down in found.tolist()]
