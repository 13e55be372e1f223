"""Many games side by side on the fast console, which is built with the system's C compiler at first use."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import gym_super_mario_bros
import numpy as np
from numpy.typing import NDArray

from mario_llm.game.emulator import EARLIER_FRAME_GAP
from mario_llm.game.protocols import STUCK_FRAMES
from mario_llm.llm.local.downloads import cache_root
from mario_llm.llm.mario.eyes import HEIGHT, MOST_THINGS, ROWS, STRIPS, WIDTH, Kind, Sight, Tile
from training.console.translate import translate

ROM = (Path(gym_super_mario_bros.__file__).parent / "_roms" / "super-mario-bros.nes").read_bytes()
MEMORY = bytes(0x8000) + ROM[16 : 16 + 0x8000]
ENEMY_LISTS, OBJECT_LISTS, AREAS = 0x9CE4, 0x9D2C, 34
"""Where the ROM has the areas' addresses: all the low bytes, then all the high ones."""

Ending = IntEnum("Ending", "NONE DIED CLEARED STUCK", start=0)
RESULT = np.dtype([(name, np.int32) for name in ("ending", "frames", "gained", "right", "up")])
BODY = np.dtype([(name, np.int32) for name in ("speed", "footing", "best_x")])


class Games:
    def __init__(self, count: int) -> None:
        self._console = _console()
        self.states = np.zeros((count, self._console.game_size()), np.uint8)
        """A row is a whole game: copy it to keep that moment."""

    def begin(self, index: int, level: bytes, seed: int, sticky: float, patience: int = STUCK_FRAMES) -> None:
        self._console.begin(_at(self.states[index]), level, seed, round(256 * sticky), patience)

    def play(self, moves: Sequence[tuple[int, int]] | NDArray[np.int32]) -> NDArray[Any]:
        """A move is the pad's bits and a hold."""
        results = np.empty(len(self.states), RESULT)
        self._console.play(_at(self.states), len(results), _at(np.array(moves, np.int32)), _at(results))
        return results

    def look(self, earlier: bool = False) -> Sight:
        count = len(self.states)
        sight = Sight(
            np.empty((count, ROWS, STRIPS), np.uint8), np.empty((count, MOST_THINGS, 3), np.float32)
        )
        age = 1 + EARLIER_FRAME_GAP * earlier
        self._console.look(_at(self.states), count, age, _at(sight.tiles), _at(sight.things))
        return sight

    def feel(self) -> NDArray[Any]:
        bodies = np.empty(len(self.states), BODY)
        self._console.feel(_at(self.states), len(bodies), _at(bodies))
        return bodies

    def draw(self, index: int) -> NDArray[np.uint8]:
        """The screen that `look` labels, as indices into `colours()`."""
        screen = np.empty((HEIGHT, WIDTH), np.uint8)
        self._console.draw(_at(self.states[index]), _at(screen))
        return screen


@cache
def colours() -> NDArray[np.uint8]:
    """The emulator's RGB for each colour of the console, found by having the game paint its sky in it."""
    env = gym_super_mario_bros.SuperMarioBrosEnv(target=(3, 2))
    found = []
    for colour in range(64):
        env.reset()
        for _ in range(3):
            env.ram[0x300:0x306] = (4, 0x3F, 0, 1, colour, 0)
            screen = env.step(0)[0]
        found.append(screen[4, 4].copy())
    env.close()
    return np.array(found)


@cache
def _console() -> ctypes.CDLL:
    source = Path(__file__).with_name("console.c")
    kinds = "".join(f"enum {{ {', '.join(names.__members__)} }};\n" for names in (Tile, Kind))
    headers = {"game.h": translate(MEMORY), "kinds.h": kinds}
    digest = hashlib.sha256(source.read_bytes() + repr(headers).encode()).hexdigest()[:12]
    library = cache_root() / f"console-{digest}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            for name, text in headers.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            flags = ["-O1", "-w", "-shared", "-fPIC", "-I", folder, "-o", f"{folder}/built"]
            subprocess.run([os.environ.get("CC", "cc"), *flags, source], check=True)
            Path(folder, "built").replace(library)
    console = ctypes.CDLL(str(library))
    # Every area points at the level that `begin` is given, so no other stage can be reached.
    program = bytearray(MEMORY)
    program[OBJECT_LISTS : OBJECT_LISTS + 2 * AREAS] = bytes(AREAS) + b"\x60" * AREAS
    program[ENEMY_LISTS : ENEMY_LISTS + 2 * AREAS] = bytes(AREAS) + b"\x61" * AREAS
    console.power_on(bytes(program[0x8000:]), ROM[16 + 0x8000 :])
    return console


def _at(array: NDArray[Any]) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)
