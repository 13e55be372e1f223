"""Where things stand on a town's map, in map units with y downwards. The page and the video both draw it."""

import colorsys
import math
from typing import NamedTuple

from mario_llm.town.scenario import Place, Scenario

PLACE_WIDTH = 240
PLACE_HEIGHT = 170
SIGN_HEIGHT = 28
"""The band at the top of a place that is left free for its name."""
STREET = 44
"""The gap between two places, and the margin around the town. A street runs down its middle."""

_WALL = 4
_ROOMS_A_ROW = 4
_FIRST_ROOM_SHARE = 0.55
_GOLDEN_TURN = 0.381966

type Point = tuple[float, float]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def inset(self, margin: float) -> "Box":
        margin = min(margin, self.width / 4, self.height / 4)
        return Box(self.x + margin, self.y + margin, self.width - 2 * margin, self.height - 2 * margin)


class TownMap:
    def __init__(self, scenario: Scenario) -> None:
        self.places = {
            name: Box(
                STREET + column * (PLACE_WIDTH + STREET),
                STREET + row * (PLACE_HEIGHT + STREET),
                PLACE_WIDTH,
                PLACE_HEIGHT,
            )
            for name, (column, row) in scenario.cells.items()
        }
        self.rooms = {place.name: _rooms(place, self.places[place.name]) for place in scenario.places}
        """By place and then by room."""
        self.colours = {person.name: _colour(number) for number, person in enumerate(scenario.residents)}
        """By resident, as `#rrggbb`. White text is legible on each."""
        self.width = max(box.x for box in self.places.values()) + PLACE_WIDTH + STREET
        self.height = max(box.y for box in self.places.values()) + PLACE_HEIGHT + STREET

    def door(self, place: str) -> Point:
        """In the middle of its lower wall, where it opens into the first room."""
        box = self.places[place]
        return box.x + box.width / 2, box.y + box.height

    def route(self, origin: str, destination: str) -> list[Point]:
        """The corners of the way from door to door, along the middle of the streets."""
        (x, y), (to_x, to_y) = self.door(origin), self.door(destination)
        street, to_street = y + STREET / 2, to_y + STREET / 2
        avenue = x + math.copysign((PLACE_WIDTH + STREET) / 2, to_x - x)
        turns = [] if y == to_y else [(avenue, street), (avenue, to_street)]
        return [(x, y), (x, street), *turns, (to_x, to_street), (to_x, to_y)]


def _rooms(place: Place, box: Box) -> dict[str, Box]:
    """The first room lies along the door, and the others in rows behind it."""
    floor = Box(box.x, box.y + SIGN_HEIGHT, box.width, box.height - SIGN_HEIGHT).inset(_WALL / 2)
    first, *others = (room.name for room in place.rooms)
    row_count = math.ceil(len(others) / _ROOMS_A_ROW)
    behind = floor.height * (1 - _FIRST_ROOM_SHARE ** min(row_count, 1.5))
    boxes = {first: Box(floor.x, floor.y + behind, floor.width, floor.height - behind)}
    for row in range(row_count):
        names = others[len(others) * row // row_count : len(others) * (row + 1) // row_count]
        width, height = floor.width / len(names), behind / row_count
        for column, name in enumerate(names):
            boxes[name] = Box(floor.x + column * width, floor.y + row * height, width, height)
    return {name: room.inset(_WALL / 2) for name, room in boxes.items()}


def _colour(number: int) -> str:
    """Neighbours in the scenario, who often share a home, get hues that lie far apart."""
    hue = (0.02 + number * _GOLDEN_TURN) % 1
    is_bright = 0.09 < hue < 0.55  # yellow to cyan
    lightness = (0.33 if is_bright else 0.48) - 0.05 * (number % 3 == 2)
    return "#" + "".join(f"{round(255 * part):02x}" for part in colorsys.hls_to_rgb(hue, lightness, 0.62))
