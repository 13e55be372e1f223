"""What RAM says is around Mario, to check local/mario's words against. Its training has other code."""

import math
from dataclasses import dataclass

from mario_llm.game.emulator import Game

ENEMIES = {
    **dict.fromkeys((0, 1, 3), "Koopa"),
    **dict.fromkeys((9, 14, 15, 16), "Paratroopa"),
    **dict.fromkeys((8, 0x33), "Bullet Bill"),
    **dict.fromkeys((10, 11, 20), "Cheep Cheep"),
    **{2: "Buzzy Beetle", 5: "Hammer Bro", 6: "Goomba", 7: "Blooper", 12: "lava bubble"},
    **{13: "Piranha Plant", 17: "Lakitu", 18: "Spiny", 21: "flame", 45: "Bowser"},
}
DANGERS = {*ENEMIES.values(), "shell", "hammer", "fire bar", "pit"}
TILES = {
    **dict.fromkeys(range(0x10, 0x16), "pipe"),
    **dict.fromkeys((0x64, 0x65, 0x66), "cannon"),
    **{0x24: "flagpole", 0x25: "flagpole", 0xC5: "axe"},
}
NOT_SOLID = {0, 0x24, 0x25, 0x26, 0x5F, 0x60, 0xC2, 0xC3, 0xC5}
# Their balls, which are 8 px apart.
FIRE_BARS = {0x1B: 6, 0x1C: 6, 0x1D: 6, 0x1E: 6, 0x1F: 12}


@dataclass(frozen=True)
class Fact:
    name: str
    right: float
    """Pixels from Mario's middle: to an enemy's middle, or to the near edge of terrain."""
    down: float = 0
    size: float = 8


def facts(game: Game) -> list[Fact]:
    """All that is on the screen."""
    ram = bytes(game._ram)
    x, y, left = game.x + 8, (ram[0xB5] - 1) * 256 + ram[0xCE] + 24, ram[0x71A] * 256 + ram[0x71C]
    things = [
        Fact(name, at_x - x, at_y - y, size)
        for name, at_x, at_y, size in _things(ram)
        if -8 <= at_x - left < 264 and 0 <= at_y < 240
    ]
    return things + _terrain(ram, x, y + 8, left)


def cause_of_death(game: Game) -> str | None:
    if game._ram[0xB5] > 1:
        return "pit"
    enemies = [fact for fact in facts(game) if fact.name in DANGERS - {"pit"}]
    nearest = min(enemies, key=lambda fact: math.hypot(fact.right, fact.down) - fact.size, default=None)
    return nearest and nearest.name


def _things(ram: bytes) -> list[tuple[str, float, float, float]]:
    found = []
    for slot in (slot for slot in range(6) if 0 < ram[0x0F + slot] < 128):
        kind, state = ram[0x16 + slot], ram[0x1E + slot]
        x, y = ram[0x6E + slot] * 256 + ram[0x87 + slot], (ram[0xB6 + slot] - 1) * 256 + ram[0xCF + slot]
        is_flat = state & 0x1F >= 2 or state & 0x80
        if kind in FIRE_BARS:
            turn = 2 * math.pi * ram[0xA0 + slot] / 32
            for reach in range(0, 8 * FIRE_BARS[kind], 8):
                found.append(("fire bar", x + 4 + reach * math.sin(turn), y + 4 - reach * math.cos(turn), 4))
        elif 0x24 <= kind <= 0x2C or kind == 0x32:
            found.append(("spring", x + 8, y, 8) if kind == 0x32 else ("lift", x, y, 8))
        elif kind not in ENEMIES or state & 0x20 or (kind == 6 and is_flat):
            continue
        elif kind == 13 and ram[0xCF + slot] + 2 >= ram[0x434 + slot]:
            continue  # inside its pipe
        else:
            name = "shell" if kind <= 3 and is_flat else ENEMIES[kind]
            across, down, size = {21: (12, 4, 8), 45: (16, 16, 16)}.get(kind, (8, 16, 8))
            found.append((name, x + across, y + down, size))
    for slot in (slot for slot in range(9) if ram[0x2A + slot] & 0x80):
        x, y = ram[0x7A + slot] * 256 + ram[0x93 + slot], (ram[0xC2 + slot] - 1) * 256 + ram[0xDB + slot]
        found.append(("hammer", x + 8, y + 8, 4))
    return found


def _terrain(ram: bytes, x: int, feet: int, left: int) -> list[Fact]:
    floor = min(max(round((feet - 32) / 16), 1), 12)
    found, before = [], set()
    for column in range(x // 16, (left + 255) // 16 + 1):
        tiles = [ram[0x500 + column // 16 % 2 * 0xD0 + 16 * row + column % 16] for row in range(13)]
        names = {TILES[tile] for tile in tiles if tile in TILES}
        if NOT_SOLID.issuperset(tiles[floor:]):
            names.add("pit")
        if tiles[floor - 1] not in NOT_SOLID and tiles[floor - 1] not in TILES:
            names.add("wall")
        found += [Fact(name, max(16 * column - x, 0)) for name in names - before]
        before = names
    return found
