"""Clean, wrap and draw any text that a model may write."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

from PIL import Image, ImageDraw
from PIL.ImageFont import FreeTypeFont

from mario_llm.base.text import one_line
from mario_llm.report.video.fonts import font_files, font_for, load_font
from mario_llm.report.video.theme import Colour

_MAX_CHARACTERS = 600
_REMEMBERED_CHARACTERS = 4096
_MISSING = "\ufffd"
_WIDE = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_OPENERS = "「『（【〈《"
_CLOSERS = "、。，．・：；？！ー…」』）】〉》々ぁぃぅぇぉっゃゅょァィゥェォッャュョ,.!?)"
# A line may break after a space, or around a wide character, but brackets and stops keep to their word.
_WORD = re.compile(f"[{_OPENERS}]*(?:[{_WIDE}]|[^ {_WIDE}]+)[{_CLOSERS}]* ?")
_PART_OF_NAME = re.compile(r"[^/-]*[/-]|[^/-]+")


class Typeface:
    def __init__(self, size: int, files: tuple[Path, ...]) -> None:
        self.size, self._files = size, files
        # Even, as is everything that lands on the video's half-size colour planes.
        self.line_height = 2 * round(size * 0.68)
        self._font = lru_cache(_REMEMBERED_CHARACTERS)(self._find_font)
        self._advance = lru_cache(_REMEMBERED_CHARACTERS)(self._measure)

    def width(self, line: str) -> float:
        return sum(map(self._advance, line))

    def wrap(self, text: str, width: float, max_lines: int) -> list[str]:
        """Printable lines that fit, the last with an ellipsis if there was more."""
        lines: list[str] = []
        for line in self._lines(self._printable(text), width):
            if len(lines) == max_lines:
                while lines[-1] and self.width(lines[-1] + "…") > width:
                    lines[-1] = lines[-1][:-1]
                lines[-1] = lines[-1].rstrip() + "…"
                break
            lines.append(line)
        return lines

    def draw(self, image: Image.Image, x: float, y: int, line: str, colour: Colour) -> float:
        """Draw one printable line with its top at `y`. Returns the x at which it ends."""
        pen = ImageDraw.Draw(image)
        baseline = y + round(self.line_height / 2 + self.size * 0.36)
        for font, characters in groupby(line, self._font):
            run = "".join(characters)
            pen.text((round(x), baseline), run, colour, font, anchor="ls")
            x += self.width(run)
        return x

    def draw_centred(self, image: Image.Image, y: int, line: str, colour: Colour) -> None:
        self.draw(image, (image.width - self.width(line)) / 2, y, line, colour)

    def draw_wrapped(
        self, image: Image.Image, x: int, y: int, text: str, colour: Colour, max_lines: int = 1
    ) -> int:
        """Draw any text from `x` to the image's right edge. Returns the y below it."""
        for line in self.wrap(text, image.width - x, max_lines):
            self.draw(image, x, y, line, colour)
            y += self.line_height
        return y

    def _find_font(self, character: str) -> FreeTypeFont | None:
        path = font_for(character, self._files)
        return None if path is None else load_font(path, self.size)

    def _measure(self, character: str) -> float:
        font = self._font(character)
        return 0 if font is None else font.getlength(character)

    def _printable(self, text: str) -> str:
        kept = []
        for character in unicodedata.normalize("NFC", one_line(text, _MAX_CHARACTERS)):
            if not character.isprintable() or "\ufe00" <= character <= "\ufe0f":
                continue  # the invisible glue of emoji
            if self._font(character) is not None:
                kept.append(character)
            elif character.isalnum():
                kept.append(_MISSING)  # an emoji can go unnoticed, a word must not
        return " ".join("".join(kept).split())

    def _lines(self, text: str, width: float) -> Iterator[str]:
        line, used = "", 0.0
        for word in _WORD.findall(text):
            for piece in self._pieces(word, width):
                if line and used + self.width(piece.rstrip()) > width and piece != " ":
                    yield line.rstrip()
                    line, used = "", 0.0
                line, used = line + piece, used + self.width(piece)
        if line:
            yield line.rstrip()

    def _pieces(self, word: str, width: float) -> Iterator[str]:
        """A word too long for a line breaks as a model's name would, or else anywhere."""
        for part in [word] if self.width(word.rstrip()) <= width else _PART_OF_NAME.findall(word):
            yield from [part] if self.width(part.rstrip()) <= width else part


_shared_typeface = cache(Typeface)


def typeface(size: int, bold: bool = False) -> Typeface:
    return _shared_typeface(size, font_files(bold))


def bold_to_fit(text: str, width: float, largest: int, smallest: int) -> Typeface:
    """The largest bold face that holds the text on one line, or else the smallest."""
    faces = (typeface(size, bold=True) for size in range(largest, smallest, -2))
    fitting = (face for face in faces if len(face.wrap(text, width, 2)) < 2)
    return next(fitting, typeface(smallest, bold=True))
