"""A frame of the game in a terminal, two pixels to a character."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
from rich.color import Color
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style

from mario_llm.game.emulator import Screen

_FEWEST_ROWS = 12


@dataclass(frozen=True)
class Picture:
    screen: Screen
    lines_to_spare: int

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        height, width = self.screen.shape[:2]
        rows = max(_FEWEST_ROWS, console.height - self.lines_to_spare)
        columns = min(width, options.max_width, 2 * rows * width // height)
        size = (columns, max(2, columns * height // width // 2 * 2))
        pixels = cv2.resize(self.screen, size, interpolation=cv2.INTER_AREA).tolist()
        for upper, lower in zip(pixels[::2], pixels[1::2], strict=True):
            for (top, bottom), run in itertools.groupby(zip(upper, lower, strict=True)):
                yield Segment("▀" * len(list(run)), _style(tuple(top), tuple(bottom)))
            yield Segment.line()


@functools.lru_cache(maxsize=4096)
def _style(top: tuple[int, int, int], bottom: tuple[int, int, int]) -> Style:
    return Style(color=Color.from_rgb(*top), bgcolor=Color.from_rgb(*bottom))
