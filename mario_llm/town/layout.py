"""The map: places stand on a grid of streets, in the order of the scenario file."""

import math
from collections.abc import Sequence

from mario_llm.town.clock import TICK

_MINUTES_A_BLOCK = 2
_LONGEST_WALK = 30

type Cell = tuple[int, int]
"""A column and a row."""


def lay_out(places: Sequence[str]) -> dict[str, Cell]:
    columns = math.ceil(math.sqrt(len(places)))
    return {name: (number % columns, number // columns) for number, name in enumerate(places)}


def walking_minutes(origin: Cell, destination: Cell) -> int:
    blocks = abs(origin[0] - destination[0]) + abs(origin[1] - destination[1])
    return min(math.ceil(blocks * _MINUTES_A_BLOCK / TICK) * TICK, _LONGEST_WALK)
