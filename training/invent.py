"""Endless new levels, built at random from the game's pieces, and the training stages with other enemies.

Two dozen stages are soon learned by heart. A few of these levels can't be cleared, which does no harm.
"""

from contextlib import suppress
from dataclasses import replace
from random import Random

from mario_llm.game.stages import TRAINED
from training.levels import CASTLE, GROUND, UNDERGROUND, Item, Level, read_stage

FLOOR = 11
# Objects. Their low four bits are a length, less one.
LEDGE, BRICKS, STONES, COINS, BRICK_COLUMN, STONE_COLUMN, PIPE = range(0x10, 0x80, 0x10)
CANNON = LEDGE  # the header's style says which
SPRING, USED_BLOCK = 0x0B, 0x0A
TREES, MUSHROOMS, CANNONS = range(3)
FLAGPOLE, FLYING_FISH, BULLETS, CALM = 0x41, 0x48, 0x49, 0x4A
# Enemies
KOOPA, BEETLE, RED_KOOPA, HAMMER_BRO, GOOMBA, LAVA_BUBBLE, HOPPER, RED_FLYER = 0, 2, 3, 5, 6, 12, 14, 15
FLYER, LAKITU, FLAMES, BALANCE, UP_AND_DOWN, SIDEWAYS, FALLING, BOWSER = 16, 17, 21, 36, 37, 40, 41, 45
WALKERS = (GOOMBA, GOOMBA, GOOMBA, KOOPA, KOOPA, RED_KOOPA, BEETLE, HOPPER)
GROUPS, FIREBARS = (0x37, 0x38, 0x3B, 0x3C), (0x1B, 0x1B, 0x1C, 0x1D, 0x1D, 0x1E)
# A castle's ceiling and floor, as the first free row and the floor's row.
HALLS = {2: (1, 11), 3: (3, 11), 4: (4, 11), 5: (8, 11), 6: (1, 8), 7: (3, 8), 8: (4, 8), 9: (1, 7)}
NO_FLOOR = 10

_STAGES = [read_stage(name) for name in TRAINED]


def any_level(chance: Random) -> tuple[str, bytes]:
    """Its family, and the level."""
    family = chance.choices(("stage", "ground", "heights", "castle"), (22, 40, 21, 17))[0]
    while True:
        with suppress(ValueError):  # too long
            return family, bytes(
                _varied(chance) if family == "stage" else getattr(_Builder(chance), family)()
            )


def _varied(chance: Random) -> Level:
    level = chance.choice(_STAGES)
    enemies = [
        Item(max(enemy.column + chance.randint(-2, 2), 18), enemy.row, chance.choice(WALKERS))
        if enemy.code & 0x3F in WALKERS and chance.random() < 0.4
        else enemy
        for enemy in level.enemies
    ]
    return replace(level, enemies=enemies, world=chance.choice((level.world, chance.randint(2, 8))))


class _Builder:
    """Lays pieces from left to right. `at` is the next free column, and `top` the row last stood on."""

    def __init__(self, chance: Random) -> None:
        self.chance = chance
        self.at, self.top = 0, FLOOR
        self.danger = chance.uniform(0.25, 0.9)
        self.level = Level(GROUND, chance.randint(2, 8), chance.randint(1, 4), (0, 0))

    def ground(self) -> Level:
        below = self.maybe(0.12)
        style = self.pick(TREES, CANNONS, CANNONS)
        self.start(style, UNDERGROUND if below else GROUND, terrain=1 + below)
        pieces = [self.flat, self.pipe, self.pit, self.stairs, self.shelves, self.column]
        rare = [self.spring, self.pillars, self.brothers, self.bridge, self.scenery]
        weights = [self.chance.uniform(1, 5) for _ in pieces] + [self.chance.uniform(0, 0.8) for _ in rare]
        pieces, weights = [*pieces, *rare, self.cannon], [*weights, self.roll(1, 5) * (style == CANNONS)]
        if self.maybe(0.18):
            self.enemy(self.roll(18, 50), 2, LAKITU)
        elif self.maybe(0.06):
            self.put(self.roll(18, 60), 13, BULLETS)
        self.at = self.roll(13, 20)
        while self.at < 125:
            self.chance.choices(pieces, weights)[0]()
            self.run_up(self.pick(0, 1, 2, 2, 3, 3, 4, 5, 6, 8))
        return self.finish()

    def heights(self) -> Level:
        self.start(self.pick(TREES, TREES, MUSHROOMS), GROUND, terrain=1)
        self.put(15, 14, self.level.header[1] & 0x30)
        if self.maybe(0.15):
            self.put(self.roll(18, 60), 13, self.pick(BULLETS, FLYING_FISH))
        self.at, room = 16, 8
        while self.at < 115:
            if self.maybe(0.38):
                self.lifts()
                room = 3
            room = self.ledge(room)
        self.at += self.roll(1, 3)
        self.put(self.at - 1, 14, self.level.header[1] & 0x30 | 1)
        self.at += 4
        return self.finish()

    def castle(self) -> Level:
        self.level.area_type, self.level.header = CASTLE, (0x40 | 0x18 | self.pick(3, 3, 0), 7)
        for step in range(3):
            self.put(0, 5 + step, STONES | 2 + step)
        self.at, self.top, hall = self.roll(11, 16), 8, 7
        flames_from = self.roll(30, 110)
        self.enemy(flames_from, self.roll(6, 8), FLAMES)
        while self.at < 90:
            if self.maybe(0.45):
                self.lava(HALLS[hall][0])
            # A low passage must not open beneath the floor that leads to it.
            hall = self.pick(*(h for h, (free, top) in HALLS.items() if free <= self.top - 2))
            self.hall(hall, self.roll(3, 12))
        self.hall(7, 6 + (-self.at - 6) % 16)
        self.put(self.at - 1, 14, NO_FLOOR)
        for column, row, code in ((0, 13, 0x44), (12, 13, 0x43), (12, 14, 9), (13, 13, 0x42), (13, 14, 11)):
            self.put(self.at + column, row, code)
        self.enemy(self.at + 7, 8, BOWSER)
        if self.maybe(0.6):
            self.enemy(self.at + 10, 6, SIDEWAYS)
        if self.maybe(0.3):
            self.enemy(self.at + self.roll(2, 5), 11, LAVA_BUBBLE)
        if self.maybe(0.4):
            self.put(self.at + self.roll(0, 8), self.roll(3, 4), BRICKS | self.roll(1, 5))
        return self.level

    def start(self, style: int, area_type: int, terrain: int) -> None:
        colours = self.pick(0, 0, 0, 0, 3, 4, 4, 5, 5, 6, 7) if area_type == GROUND else 0
        self.level.area_type = area_type
        self.level.header = (0x50 | colours, style << 6 | self.roll(0, 3) << 4 | terrain)
        if area_type == GROUND and self.maybe(0.7):
            self.put(0, 15, self.pick(0x20, 0x26))

    def finish(self) -> Level:
        if self.maybe(0.7):
            self.put(self.at, 15, 0x30 | (steps := self.roll(3, 8)))
            self.at += steps + 1
        self.put(self.at + 8, 13, FLAGPOLE)
        self.put(self.at + 12, 15, self.pick(0x20, 0x26))
        return self.level

    def run_up(self, length: int) -> None:
        if length > 1 and self.maybe(self.danger / 2):
            self.enemy(self.at + self.roll(0, length - 1), FLOOR, self.pick(*WALKERS))
        self.at += length

    def flat(self) -> None:
        self.at += self.roll(4, 9)
        for _ in range(self.roll(1, 2)):
            self.enemy(self.at + self.roll(-2, 3), FLOOR, self.pick(*WALKERS, *GROUPS))

    def pipe(self) -> None:
        height = self.pick(2, 2, 3, 3, 4, 4)
        self.put(self.at, FLOOR - height, PIPE | height - 1)
        self.at += 2

    def pit(self, widths: tuple[int, ...] = (1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6)) -> None:
        width = self.pick(*widths)
        self.put(self.at, 12, self.pick(0, 0, 0, 0x50) | width - 1)
        if self.maybe(0.2):
            self.put(self.at + self.roll(0, width), self.pick(3, 6, 7, 7), BRICKS | self.roll(0, 3))
        self.at += width + (width > 3)

    def stairs(self) -> None:
        height = self.roll(2, 6)
        self.steps([*range(1, height + 1), *[height] * self.roll(0, 2)])
        if self.maybe(self.danger / 2):
            self.enemy(self.at - 1, FLOOR - height, self.pick(*WALKERS))
        if self.maybe(0.5):
            self.pit((1, 2, 2, 3, 4))
        elif height <= 4:
            self.at += self.roll(0, 3)
        if self.maybe(0.5):
            self.steps(list(range(min(height, 4), 0, -1)))

    def steps(self, heights: list[int]) -> None:
        for height in heights:
            self.put(self.at, FLOOR - height, STONE_COLUMN | height - 1)
            self.at += 1

    def column(self) -> None:
        height = self.roll(1, 4)
        for _ in range(self.pick(1, 1, 2, 3)):
            self.put(self.at, FLOOR - height, self.pick(STONE_COLUMN, BRICK_COLUMN) | height - 1)
            self.at += 1

    def pillars(self) -> None:
        for _ in range(self.roll(2, 4)):
            self.pit((1, 2, 2, 3))
            self.pipe() if self.maybe(0.4) else self.steps([self.roll(1, 4)] * self.roll(1, 2))

    def shelves(self) -> None:
        """What follows may stand beneath them."""
        length = self.roll(1, 8)
        for row in self.pick((7,), (7,), (7, 3), (3,), (self.roll(5, 8),)):
            column = self.at + self.roll(0, 2)
            self.put(column, row, self.pick(BRICKS, BRICKS, BRICKS, STONES, COINS) | length - 1)
            if self.maybe(0.5):
                self.put(column + self.roll(0, length), row, self.pick(0, 1, 1, 1, 2, 4, 6, 7))
            if length > 2 and self.maybe(self.danger / 3):
                self.enemy(column + length - 1, row, self.pick(*WALKERS))
        self.run_up(self.roll(length // 2, length + 3))

    def brothers(self) -> None:
        if self.maybe(0.6):
            for row in (3, 7):
                self.put(self.at + 2, row, BRICKS | self.roll(4, 7))
            self.enemy(self.at + self.roll(3, 6), self.pick(3, 7), HAMMER_BRO)
        self.enemy(self.at + self.roll(4, 8), FLOOR, HAMMER_BRO)
        self.at += 10

    def cannon(self) -> None:
        top = FLOOR
        for _ in range(self.pick(1, 1, 1, 2)):
            top -= (height := self.roll(1, 3 if top == FLOOR else 4 - FLOOR + top))
            self.put(self.at, top, CANNON | height - 1)
        self.at += 1

    def spring(self) -> None:
        self.put(self.at + 2, 9, SPRING)
        self.at += self.roll(3, 5)
        self.steps([self.roll(4, 9)] * self.roll(1, 2)) if self.maybe(0.7) else self.pit((5, 6, 7))

    def bridge(self) -> None:
        length = self.roll(3, 10)
        self.steps([1, 2, 3])
        self.put(self.at, 12, 0x30 | length - 1)
        self.put(self.at, 12, 0x50 | length - 1)
        self.at += length
        self.enemy(self.at - 1, 8, self.pick(*WALKERS))
        self.steps([3])

    def scenery(self) -> None:
        """A castle wall behind the way, which looks solid and isn't."""
        self.put(self.at, 14, 0x42)
        self.put(self.at + self.roll(4, 14), 14, 0x40)

    def ledge(self, room: int) -> int:
        """`room` is the run-up before it. Returns its own."""
        top = min(max(self.top + self.roll(-4, 5), 3), FLOOR)
        rise = self.top - top
        self.at += self.roll(0 if rise else 1, min(max(3 + room // 2 - max(rise, 0), 2), 6))
        length = self.pick(3, 3, 3, 4, 4, 5, 5, 6, 7, 9, 12)
        self.put(self.at, top, LEDGE | length - 1)
        if self.maybe(0.3):
            self.put(self.at + self.roll(0, 2), top - self.roll(1, 3), COINS | self.roll(0, 2))
        if length > 4 and top > 6 and self.maybe(0.35):
            self.put(self.at + self.roll(1, length - 3), top - self.roll(3, 5), LEDGE | self.roll(2, 4))
        if length > 3 and self.maybe(self.danger * 0.6):
            self.enemy(self.at + length - 1, top, self.pick(RED_KOOPA, RED_KOOPA, *WALKERS[2:]))
        elif self.maybe(self.danger / 5):
            self.enemy(self.at + length + 1, max(top - self.roll(1, 4), 2), self.pick(RED_FLYER, FLYER))
        self.at, self.top = self.at + length, top
        return length

    def lifts(self) -> None:
        for _ in range(self.pick(1, 1, 2, 2, 3)):
            kind = self.pick(SIDEWAYS, SIDEWAYS, SIDEWAYS, BALANCE, BALANCE, FALLING, UP_AND_DOWN, 38, 39)
            self.at += self.roll(1, 3) + 2 * (kind == SIDEWAYS)
            self.top = min(max(self.top + self.roll(-2, 3), 3), 9)
            if kind == BALANCE:
                span, self.top = self.roll(3, 7), min(self.top, 7)
                other = min(max(self.top + self.roll(-2, 4), 3), 8)
                self.put(self.at + 1, 12, 0x10 | span)
                for column, top in ((self.at, self.top), (self.at + span, other)):
                    self.put(column + 1, 15, 0x10 | top - 2)
                    self.enemy(column, top + 2, BALANCE)
                self.at, self.top = self.at + span, other
            else:
                self.enemy(self.at, self.pick(6, 12, 13) if kind == UP_AND_DOWN else self.top + 2, kind)
                self.top = self.top if kind in (SIDEWAYS, FALLING) else self.roll(6, 9)
            self.at += 2

    def hall(self, hall: int, length: int) -> None:
        free, self.top = HALLS[hall]
        self.put(self.at - 1, 14, hall)
        for column in range(self.at + self.roll(0, 3), self.at + length, self.roll(4, 9)):
            if self.maybe(self.danger):
                row = self.pick(self.top, self.top, self.top - 1, max(self.top - 4, free), free)
                self.firebar(column, self.top if self.top - free < 4 else row)
            elif self.top - free > 5 and self.maybe(0.4):
                self.put(column, self.top - 4, self.pick(0, 1, 2, STONES | self.roll(1, 4)))
        self.at += length

    def firebar(self, column: int, row: int) -> None:
        self.put(column, row, USED_BLOCK)
        self.enemy(column, row + 2, 0x1F if self.maybe(0.03) else self.pick(*FIREBARS))

    def lava(self, free: int) -> None:
        islands = self.pick(0, 0, 1, 1, 2, 3) if free < 8 else 0
        self.put(self.at - 1, 14, NO_FLOOR)
        for island in range(islands + 1):
            width = self.pick(2, 2, 3, 3, 4)
            if self.maybe(self.danger * 0.7):
                self.enemy(self.at + self.roll(0, width - 1), 11, LAVA_BUBBLE)
            self.at += width
            if island == islands:
                break
            length, self.top = self.roll(1, 4), min(max(self.top + self.roll(-2, 2), 6), 10)
            if self.maybe(0.2):
                self.put(self.at, 15, 0)
                self.enemy(self.at - 1, 10, self.pick(0x2B, 0x2C))
                length = 1
            else:
                self.put(self.at, self.top, STONES | length - 1)
                if length > 2 and self.maybe(self.danger / 2):
                    self.firebar(self.at + 1, self.top)
            self.at += length

    def put(self, column: int, row: int, code: int) -> None:
        self.level.objects.append(Item(column, row, code))

    def enemy(self, column: int, row: int, code: int) -> None:
        self.level.enemies.append(Item(max(column, 17), row, code))

    def roll(self, low: int, high: int) -> int:
        return self.chance.randint(low, high)

    def maybe(self, share: float) -> bool:
        return self.chance.random() < share

    def pick[T](self, *options: T) -> T:
        return self.chance.choice(options)
