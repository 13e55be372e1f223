"""Hold the emulator to the game's own speed while someone watches."""

import time


class GameSpeed:
    def __init__(self) -> None:
        self._next_frame_at = 0.0

    def wait_for_next_frame(self, frames_per_second: int) -> None:
        self._next_frame_at = max(self._next_frame_at + 1 / frames_per_second, time.monotonic())
        time.sleep(max(0.0, self._next_frame_at - time.monotonic()))
