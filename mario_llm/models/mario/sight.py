"""What the eyes make of one picture: the terrain in strips, and things as points."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT = 256, 240
BLOCK_PIXELS = 16
ROWS, TOP = 13, 32
"""The terrain has rows one block high, beneath the score."""
STRIPS, STRIP_PIXELS = 128, 2
MOST_THINGS = 32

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
