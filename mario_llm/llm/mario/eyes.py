"""The encoder: from a picture of any size to a `Sight`."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from mario_llm.llm.local.in_process import decode_png
from mario_llm.llm.mario.weights import open_graph

WIDTH, HEIGHT = 256, 240
BLOCK_PIXELS = 16
ROWS, TOP = 13, 32
"""The terrain has rows one block high, beneath the score."""
STRIPS, STRIP_PIXELS = 128, 2
MOST_THINGS = 32
CELL_PIXELS = 8
_SURE_ENOUGH = 0.4
_SAME_THING_PIXELS = 4

Tile = IntEnum("Tile", "AIR BLOCK PIPE CANNON LIFT FLAG AXE", start=0)
Kind = IntEnum(
    "Kind",
    "NOTHING MARIO BIG_MARIO LIFT_START LIFT_END SPRING GOOMBA KOOPA RED_KOOPA PARATROOPA RED_PARATROOPA "
    "BEETLE SHELL SPINY LAKITU HAMMER_BRO HAMMER PLANT BULLET FISH BLOOPER LAVA_BUBBLE FIREBAR FLAME BOWSER",
    start=0,
)


@dataclass(frozen=True)
class Sight:
    """Both arrays may have a leading axis, for many pictures."""

    tiles: NDArray[np.uint8]
    """A `Tile` for each of ROWS by STRIPS."""
    things: NDArray[np.float32]
    """MOST_THINGS rows of a `Kind`, x and y on the screen. Mario's point is 8 px above his feet."""

    def __getitem__(self, index: int | None) -> "Sight":
        return Sight(self.tiles[index], self.things[index])


class Eyes:
    def __init__(self) -> None:
        self._session = open_graph("eyes.onnx")

    def look(self, png: bytes) -> Sight:
        picture = at_game_size(np.asarray(decode_png(png)))
        (tiles,), (cells,) = self._session.run(None, {"pictures": picture[None]})
        return Sight(tiles.argmax(axis=-1).astype(np.uint8), _things(cells))


def at_game_size(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    method = cv2.INTER_AREA if picture.shape[1] >= WIDTH else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(picture, (WIDTH, HEIGHT), interpolation=method), np.uint8)


def _things(cells: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each cell has scores of the kinds, then the way from its middle to its thing. The surest come first."""
    sureness = 1 - softmax(cells[..., :-2], axis=-1)[..., Kind.NOTHING]
    things, count = np.zeros((MOST_THINGS, 3), np.float32), 0
    for row, column in sorted(np.argwhere(sureness > _SURE_ENOUGH), key=lambda at: -sureness[*at]):
        cell = cells[row, column]
        place = (np.array([column, row]) + 0.5 + cell[-2:] / 2) * CELL_PIXELS
        is_known = (np.abs(things[:count, 1:] - place).max(axis=1) < _SAME_THING_PIXELS).any()
        if count < MOST_THINGS and not is_known:
            things[count] = (1 + cell[1:-2].argmax(), *place)
            count += 1
    return things
