"""Hold the emulator to the game's own speed while someone watches."""

import time

from mario_llm.game.emulator import FRAMES_PER_SECOND


class GameSpeed:
    def __init__(self) -> None:
        self._next_frame_at = 0.0

    def wait_for_next_frame(self) -> None:
        self._next_frame_at = max(self._next_frame_at + 1 / FRAMES_PER_SECOND, time.monotonic())
        time.sleep(max(0.0, self._next_frame_at - time.monotonic()))
