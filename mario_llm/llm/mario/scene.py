"""The things worth naming in a `Sight`, measured from Mario. The language model and `--scene` get these."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mario_llm.llm.mario.eyes import BLOCK_PIXELS, ROWS, STRIP_PIXELS, STRIPS, TOP, Kind, Sight, Tile
from mario_llm.llm.mario.senses import find_mario

ENEMIES = {
    Kind.GOOMBA: "Goomba",
    Kind.KOOPA: "Koopa",
    Kind.RED_KOOPA: "Koopa",
    Kind.PARATROOPA: "Paratroopa",
    Kind.RED_PARATROOPA: "Paratroopa",
    Kind.BEETLE: "Buzzy Beetle",
    Kind.SHELL: "shell",
    Kind.SPINY: "Spiny",
    Kind.LAKITU: "Lakitu",
    Kind.HAMMER_BRO: "Hammer Bro",
    Kind.HAMMER: "hammer",
    Kind.PLANT: "Piranha Plant",
    Kind.BULLET: "Bullet Bill",
    Kind.FISH: "Cheep Cheep",
    Kind.BLOOPER: "Blooper",
    Kind.LAVA_BUBBLE: "lava bubble",
    Kind.FIREBAR: "fire bar",
    Kind.FLAME: "flame",
    Kind.BOWSER: "Bowser",
}
DANGERS = ("pit", *dict.fromkeys(ENEMIES.values()))
OBSTACLES = ("pipe", "wall", "staircase", "cannon")
NAMES = (*DANGERS, *OBSTACLES, "lift", "spring", "flagpole", "axe")

_BEHIND_PIXELS = 40
_COME_IN_SWARMS = ("fire bar", "hammer")


@dataclass(frozen=True)
class Spot:
    name: str
    ahead: float
    """Pixels from Mario's middle to an enemy's middle, or to the near edge of anything else."""
    up: float = 0
    """Pixels from his feet to an enemy's feet, or to the top of anything else."""
    width: float | None = None
    """Of a pit whose far side is in view, or of a lift."""

    @property
    def blocks(self) -> int:
        return round(self.ahead / BLOCK_PIXELS)


def spots_in(sight: Sight) -> list[Spot]:
    """All that is ahead, and enemies just behind. The nearest come first."""
    (_, x, y), _ = _mario(sight)
    found = [*_terrain(sight, x, y + 8), *(s for s in _things(sight, x, y) if s.ahead > -_BEHIND_PIXELS)]
    found.sort(key=lambda spot: abs(spot.ahead))
    names = [spot.name for spot in found]
    return [s for n, s in enumerate(found) if s.name not in _COME_IN_SWARMS or s.name not in names[:n]]


def worth_naming(sight: Sight) -> list[Spot]:
    """The nearest spot that Mario hasn't passed, and the next. The nearest danger is always one of them."""
    spots = [spot for spot in spots_in(sight) if spot.blocks >= 0]
    dangers = [spot for spot in spots if spot.name in DANGERS]
    return [spots[0], dangers[0]] if dangers and dangers[0] is not spots[0] else spots[:2]


def culprit_in(sight: Sight, failure: str) -> list[Spot]:
    """What Mario died of or got stuck at, in the last picture of an attempt. Empty if nothing shows."""
    (_, x, y), seen = _mario(sight)
    if failure != "died":
        return [s for s in spots_in(sight) if s.name in ("pit", *OBSTACLES) and s.blocks <= 4 and seen][:1]
    if not seen:  # he has fallen out of the picture, unless there is no picture
        return [Spot("pit", 0)] if sight.tiles.any() else []
    enemies = [spot for spot in _things(sight, x, y) if spot.name in DANGERS]
    # Bowser reaches further from his middle than the others.
    return sorted(enemies, key=lambda spot: math.hypot(spot.ahead, spot.up) - 8 * (spot.name == "Bowser"))[:1]


def shows_mario(sight: Sight) -> bool:
    return _mario(sight)[1]


def describe(sight: Sight) -> list[str]:
    """A line for each spot, in the pixels that the prompts' jump table uses."""
    if not shows_mario(sight):
        return ["Mario is out of view."]
    return [_line(spot) for spot in spots_in(sight)] or ["Nothing is ahead of Mario."]


def _line(spot: Spot) -> str:
    facts = [f"{abs(spot.ahead):.0f} px {'ahead' if spot.ahead >= 0 else 'behind'}"]
    if abs(spot.up) >= BLOCK_PIXELS / 2:
        way = f"{abs(spot.up):.0f} px {'above' if spot.up > 0 else 'below'} Mario's feet"
        facts.append(way if spot.name in DANGERS else f"its top {way}")
    if spot.width:
        facts.append(f"{spot.width:.0f} px wide")
    return f"{spot.name}: {', '.join(facts)}"


def _mario(sight: Sight) -> tuple[list[float], bool]:
    rows, seen = find_mario(sight[None])
    return rows[0].tolist(), bool(seen[0])


def _things(sight: Sight, x: float, y: float) -> Iterator[Spot]:
    things = sight.things.tolist()
    for kind, at_x, at_y in things:
        if kind in ENEMIES:
            yield Spot(ENEMIES[kind], at_x - x, y - at_y)
        elif kind == Kind.SPRING and at_x > x - BLOCK_PIXELS:
            yield Spot("spring", at_x - x, y - at_y + 24)
        elif kind == Kind.LIFT_START and at_x > x:
            ends = [
                end for k, end, level in things if k == Kind.LIFT_END and end > at_x and abs(level - at_y) < 3
            ]
            yield Spot("lift", at_x - 4 - x, y + 12 - at_y, min(ends) - at_x + 8 if ends else None)


def _terrain(sight: Sight, x: float, feet: float) -> Iterator[Spot]:
    here = min(max(int(x / STRIP_PIXELS), 0), STRIPS - 1)
    tiles = sight.tiles[:, here:]
    floor = min(max(round((feet - TOP) / BLOCK_PIXELS), 1), ROWS - 1)
    solid = np.isin(tiles, (Tile.BLOCK, Tile.PIPE, Tile.CANNON))

    def spot(name: str, strip: int, row: int, strips: int | None = None) -> Spot:
        return Spot(
            name, strip * STRIP_PIXELS, feet - TOP - row * BLOCK_PIXELS, strips and strips * STRIP_PIXELS
        )

    def top(strip: int) -> int:
        """Of what stands in Mario's way there."""
        free = np.flatnonzero(~solid[: floor - 1, min(strip, len(solid[0]) - 1)])
        return int(free[-1]) + 1 if len(free) else 0

    for start, end in _runs(~solid[floor:].any(axis=0)):
        yield spot("pit", start, floor, end - start if end < STRIPS - here else None)
    for name, tile in (
        ("pipe", Tile.PIPE),
        ("cannon", Tile.CANNON),
        ("flagpole", Tile.FLAG),
        ("axe", Tile.AXE),
    ):
        for start, end in _runs((tiles == tile).any(axis=0)):
            if start:  # or he is on it
                yield spot(name, start, int((tiles[:, (start + end) // 2] == tile).argmax()))
    # Blocks that hang in the air at his height are no wall, and the flagpole's foot is not worth a word.
    walls = (tiles[floor - 1] == Tile.BLOCK) & solid[floor] & ~(tiles == Tile.FLAG).any(axis=0)
    for start, _ in _runs(walls)[:1]:
        first, second = top(start + 2), top(start + 10)
        yield spot("staircase" if first == floor - 1 and second == first - 1 else "wall", start, first)


def _runs(strips: np.ndarray) -> list[tuple[int, int]]:
    """Where each run of true strips starts and ends. Very short ones are slips of the eyes."""
    edges = np.flatnonzero(np.diff(strips, prepend=False, append=False)).reshape(-1, 2)
    return [(start, end) for start, end in edges.tolist() if end - start >= 3]
