"""The log of decisions. The newest slides in at the top, and the rest stay to be read."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from mario_llm.game.steps import Recalled, Step
from mario_llm.report.video.canvas import Canvas
from mario_llm.report.video.text import typeface
from mario_llm.report.video.theme import BACKGROUND, GOLD, MUTED, RED, VIOLET, WHITE, Colour
from mario_llm.report.video.widgets import blank

_INDENT = 14
_GAP = 12
_FADE_HEIGHT = 40
_MAX_HIDDEN = 240
# Steady, small and even: the encoder then finds the same text again and spends no bits on it.
_SLIDE_ROWS = 12

type Paragraph = tuple[str, Colour, int, int]
"""Text, its colour, its size and its most lines."""


class Log:
    def __init__(self, canvas: Canvas, x: int, y: int, width: int, height: int) -> None:
        self._canvas, self._x, self._y, self._width, self._height = canvas, x, y, width, height
        self._tape = np.array(blank(width, height + _MAX_HIDDEN))
        self._hidden = 0
        """Rows at the top of the tape that have yet to slide into view."""
        self._fade = np.linspace(1, 0, _FADE_HEIGHT, dtype=np.float32)[:, None, None]
        self._faded_to = (1 - self._fade) * np.asarray(blank(width, _FADE_HEIGHT)) + 0.5

    def add_step(self, step: Step) -> None:
        shown = [memory for memory in step.recalled if memory.shown]
        paragraphs: list[Paragraph] = [
            (_mention(memory), VIOLET, 16, 2 if len(shown) == 1 else 1) for memory in shown[:2]
        ]
        if step.invalid:
            self.add("INVALID REPLY", RED, f"#{step.number}", [(step.invalid, RED, 18, 2), *paragraphs])
        else:
            note = f"{step.frames} frames · #{step.number}"
            self.add(step.action.word.upper(), GOLD, note, [(step.reason, WHITE, 18, 3), *paragraphs])

    def add_event(self, title: str, colour: Colour, text: str = "") -> None:
        self.add(title, colour, "", [(text, colour, 16, 3)])

    def scroll(self) -> None:
        """Call once a frame."""
        if not self._hidden:
            return
        speed = _SLIDE_ROWS * (2 if self._hidden > _MAX_HIDDEN // 2 else 1)
        self._hidden = max(0, self._hidden - speed)
        view = self._tape[self._hidden : self._hidden + self._height]
        bottom = (view[-_FADE_HEIGHT:] * self._fade + self._faded_to).astype(np.uint8)
        self._canvas.paste(self._x, self._y, view[:-_FADE_HEIGHT])
        self._canvas.paste(self._x, self._y + self._height - _FADE_HEIGHT, bottom)

    def add(self, title: str, colour: Colour, note: str, paragraphs: Sequence[Paragraph]) -> None:
        entry = np.asarray(self._draw(title, colour, note, paragraphs))
        self._tape = np.concatenate((entry, self._tape[: -len(entry)]))
        self._hidden = min(_MAX_HIDDEN, self._hidden + len(entry))

    def _draw(self, title: str, colour: Colour, note: str, paragraphs: Sequence[Paragraph]) -> Image.Image:
        image = Image.new("RGB", (self._width, _MAX_HIDDEN), BACKGROUND)
        y = typeface(15, bold=True).draw_wrapped(image, _INDENT, 0, title, colour)
        small = typeface(14)
        small.draw(image, self._width - small.width(note), 0, note, MUTED)
        for text, text_colour, size, max_lines in paragraphs:
            y = typeface(size).draw_wrapped(image, _INDENT, y, text, text_colour, max_lines)
        image.paste(colour, (0, 2, 4, y))
        return image.crop((0, 0, self._width, y + _GAP))


def _mention(memory: Recalled) -> str:
    return f"★ {'failed ' if memory.failed else ''}{memory.kind}: {memory.text}"
