"""Levels in the game's own format: the stages that may be used, read from the ROM, and written back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mario_llm.game.stages import TRAINED, VALIDATION, Stage, parse_stage
from training.console.games import AREAS, ENEMY_LISTS, MEMORY, OBJECT_LISTS

WATER, GROUND, UNDERGROUND, CASTLE = range(4)
LIST_BYTES = 256
_WORLDS, _AREA_POINTERS = 0x9CB4, 0x9CBC
_MAZE_LOOP = (13, 0x4B)


class Item(NamedTuple):
    """An object or an enemy. An object's row says how to read its code, from row 12 on."""

    column: int
    row: int
    code: int


@dataclass
class Level:
    area_type: int
    world: int
    number: int
    """With the world it sets the game's hard mode, and whether Bowser throws hammers."""
    header: tuple[int, int]
    objects: list[Item] = field(default_factory=list)
    enemies: list[Item] = field(default_factory=list)

    def __bytes__(self) -> bytes:
        objects = bytes(self.header) + _packed(self.objects, 13) + b"\xfd"
        enemies = _packed(self.enemies, 15) + b"\xff"
        if max(len(objects), len(enemies)) > LIST_BYTES:
            raise ValueError("The level is too long for the game.")
        facts = bytes((self.area_type, self.world - 1, self.number - 1, 0))
        return objects.ljust(LIST_BYTES, b"\0") + enemies.ljust(LIST_BYTES, b"\0") + facts


def read_stage(name: str) -> Level:
    """The only way from the ROM's stages into training. A maze loses its loops."""
    if name not in TRAINED + VALIDATION:
        raise ValueError(f"{name} is kept out of training.")
    stage = parse_stage(name)
    area_type, index = divmod(MEMORY[_area_pointer(stage)] & 0x7F, 32)
    objects, enemies = (_address(table, area_type, index) for table in (OBJECT_LISTS, ENEMY_LISTS))
    return Level(
        area_type,
        stage.world,
        stage.level,
        (MEMORY[objects], MEMORY[objects + 1]),
        [item for item in _unpacked(objects + 2, 0xFD, 13) if item[1:] != _MAZE_LOOP],
        _unpacked(enemies, 0xFF, 15),
    )


def _area_pointer(stage: Stage) -> int:
    has_intro = stage.level > 1 and Stage(stage.world, 2).first_area_length is not None
    return _AREA_POINTERS + MEMORY[_WORLDS + stage.world - 1] + stage.level - 1 + has_intro


def _address(table: int, area_type: int, index: int) -> int:
    entry = table + MEMORY[table - 4 + area_type] + index
    return MEMORY[entry] | MEMORY[entry + AREAS] << 8


def _unpacked(at: int, end: int, page_row: int) -> list[Item]:
    items, page = [], 0
    while MEMORY[at] != end:
        (column, row), (turns_page, code) = divmod(MEMORY[at], 16), divmod(MEMORY[at + 1], 128)
        page += turns_page
        is_exit = (page_row, row) == (15, 14)  # where a pipe leads, in three bytes among the enemies
        if row == page_row and code < 0x40:
            page = code
        elif not is_exit:
            items.append(Item(16 * page + column, row, code))
        at += 2 + is_exit
    return items


def _packed(items: list[Item], page_row: int) -> bytes:
    packed, page = bytearray(), 0
    for item in sorted(items, key=lambda item: item.column):
        skipped = item.column // 16 - page
        page += skipped
        if skipped > 1:
            packed += bytes((page_row, page))
        packed += bytes((item.column % 16 << 4 | item.row, (skipped == 1) << 7 | item.code))
    return bytes(packed)
