"""Where each resident is on the map, at any moment of a tick."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np

from mario_llm.report.town.map import Point
from mario_llm.report.town.video.ground import Ground
from mario_llm.report.town.video.stage import Box
from mario_llm.town.state import Town

# In radii of a resident's disc: room for an emoji beside it and a name below.
_ELBOW_ROOM = (5.0, 4.0)


class Crowd:
    def __init__(self, ground: Ground, radius: int) -> None:
        self._ground, self._radius = ground, radius
        self._ways: dict[str, list[Point]] = {}
        self._walks: dict[str, tuple[int, int]] = {}

    def follow(self, town: Town) -> None:
        """Call after every tick, shown or not."""
        was_bound_for = {name: way[-1] for name, way in self._ways.items()}
        for name, seat in self._seats(town):
            self._ways[name] = [was_bound_for.get(name, seat), seat]
            self._walks.pop(name, None)
        for name, me in town.residents.items():
            if me.walk and self._walks.get(name) != (times := (me.walk.start, me.walk.end)):
                streets = [*map(self._ground.point, self._ground.map.route(me.walk.origin, me.place))]
                self._ways[name], self._walks[name] = [was_bound_for.get(name, streets[0]), *streets], times

    def where(self, minute: float, settled: float) -> dict[str, Point]:
        """`settled` runs from 0 to 1 while those indoors go to their new spots."""
        spots = {}
        for name, way in self._ways.items():
            start, end = self._walks.get(name, (0, 0))
            spots[name] = _along(way, (minute - start) / (end - start) if end > start else settled)
        return spots

    def _seats(self, town: Town) -> Iterator[tuple[str, Point]]:
        """In the scenario's order, but two who talk stand side by side."""
        group = {name: number for number, name in enumerate(town.scenario.person)}
        group |= {talk.people[1]: group[talk.people[0]] for talk in town.talks}
        rooms = defaultdict(list)
        for name in sorted(group, key=group.__getitem__):
            if (me := town.residents[name]).room is not None:
                rooms[me.place, me.room].append(name)
        for room, names in rooms.items():
            yield from zip(names, self._spots(self._ground.room(*room), len(names)), strict=True)

    def _spots(self, room: Box, count: int) -> Iterator[Point]:
        left, top, right, bottom = room
        width, height = right - left, bottom - top
        across, down = (self._radius * share for share in _ELBOW_ROOM)
        rows = max(
            range(1, count + 1),
            key=lambda n: min(width / math.ceil(count / n) / across, height / n / down, 1),
        )
        columns = math.ceil(count / rows)
        step_x, step_y = min(width / columns, 1.2 * across), min(height / rows, down)
        for seat in range(count):
            row, column = divmod(seat, columns)
            in_row = min(columns, count - row * columns)
            yield (
                (left + right) / 2 + (column - (in_row - 1) / 2) * step_x,
                (top + bottom) / 2 + (row - (rows - 1) / 2) * step_y,
            )


def _along(way: list[Point], share: float) -> Point:
    if share >= 1 or way[0] == way[-1]:
        return way[-1]
    gone = [*accumulate((math.dist(*leg) for leg in pairwise(way)), initial=0.0)]
    x, y = (float(np.interp(share * gone[-1], gone, axis)) for axis in zip(*way, strict=True))
    return x, y
