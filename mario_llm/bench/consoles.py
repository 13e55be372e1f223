"""Emulators that episodes pass on to each other, since starting one costs as much as ten moves."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mario_llm.game.emulator import Game
from mario_llm.game.stages import Stage

_MAX_IDLE = 32


class Consoles:
    def __init__(self) -> None:
        self._idle: list[tuple[tuple[Stage, bool], Game]] = []
        self._lock = threading.Lock()

    @contextmanager
    def borrow(self, stage: Stage, keep_earlier_frames: bool) -> Iterator[Game]:
        """In whatever state it was left: every attempt begins by restoring the start."""
        kind = stage, keep_earlier_frames
        with self._lock:
            place = next((place for place, idle in enumerate(self._idle) if idle[0] == kind), None)
            game = None if place is None else self._idle.pop(place)[1]
        game = game or Game(*kind)
        try:
            yield game
        finally:
            with self._lock:
                self._idle.append((kind, game))
            self.close(keep=_MAX_IDLE)

    def close(self, keep: int = 0) -> None:
        with self._lock:
            while len(self._idle) > keep:
                self._idle.pop(0)[1].__exit__()
