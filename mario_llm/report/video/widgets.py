"""The small pictures that panels are made of."""

from collections.abc import Sequence
from functools import cache

from PIL import Image, ImageDraw

from mario_llm.game.actions import Action
from mario_llm.report.video.text import typeface
from mario_llm.report.video.theme import (
    BACKGROUND,
    GOLD,
    GREEN,
    MUTED,
    PALE,
    RED,
    SKY,
    SURFACE,
    WHITE,
    Colour,
)

CONTROLLER_SIZE = (168, 72)
BAR_HEIGHT = 12
# Pillow draws shapes with hard edges, so they are drawn large and reduced.
_SMOOTHING = 4


def blank(width: int, height: int, colour: Colour = BACKGROUND) -> Image.Image:
    return Image.new("RGB", (width, height), colour)


def draw_labels(image: Image.Image, y: int, labels: Sequence[str], size: int) -> int:
    """Chips, on as many rows as they need: none is ever cut. Returns the y below them."""
    face = typeface(size, bold=True)
    height, padding, gap = face.line_height + 2, size // 2, 4
    x = 0
    for label in labels:
        width = round(face.width(label)) + 2 * padding
        if x and x + width > image.width:
            x, y = 0, y + height + gap
        colour = SKY if label == "zero-shot" else GOLD
        ImageDraw.Draw(image).rounded_rectangle((x, y, x + width - 1, y + height - 1), 4, colour)
        face.draw(image, x + padding, y + 1, label, BACKGROUND)
        x += width + gap + 2
    return y + height + gap


def draw_heading(image: Image.Image, y: int, heading: str) -> int:
    face = typeface(13, bold=True)
    end = face.draw(image, 0, y, heading, MUTED)
    image.paste(SURFACE, (round(end) + 12, y + 8, image.width, y + 10))
    return y + face.line_height + 6


def line_of_text(width: int, size: int, bold: bool, text: str, colour: Colour) -> Image.Image:
    face = typeface(size, bold)
    image = blank(width, face.line_height)
    face.draw_wrapped(image, 0, 0, text, colour)
    return image


def progress_bar(width: int, progress: float) -> Image.Image:
    image = blank(width, BAR_HEIGHT, SURFACE)
    image.paste(GREEN if progress == 100 else GOLD, (0, 0, int(width * progress / 100), BAR_HEIGHT))
    return image


def badge(text: str, colour: Colour) -> Image.Image:
    face = typeface(28, bold=True)
    image = blank(2 * round(face.width(text) / 2) + 48, face.line_height + 16, colour)
    image.paste(BACKGROUND, (4, 4, image.width - 4, image.height - 4))
    face.draw_centred(image, 8, text, colour)
    return image


@cache
def controller(pressed: Action) -> Image.Image:
    width, height = CONTROLLER_SIZE
    large = blank(width * _SMOOTHING, height * _SMOOTHING)
    pen = ImageDraw.Draw(large)

    def shape(box: tuple[int, int, int, int], radius: int, colour: Colour) -> None:
        pen.rounded_rectangle([edge * _SMOOTHING for edge in box], radius * _SMOOTHING, colour)

    shape((0, 0, width, height), 8, PALE)
    shape((4, 4, width - 4, height - 4), 5, BACKGROUND)
    idle = (72, 78, 108)
    shape((29, 12, 45, 60), 2, idle)
    shape((13, 28, 61, 44), 2, idle)
    for button, left in (("left", 13), ("right", 44)):
        if button in pressed.buttons:
            shape((left, 28, left + 17, 44), 2, WHITE)
    shape((68, 33, 82, 39), 3, idle)
    round_buttons = {"B": 89, "A": 125}
    for button, left in round_buttons.items():
        shape((left, 20, left + 32, 52), 16, RED if button in pressed.buttons else SURFACE)
    image = large.reduce(_SMOOTHING)
    face = typeface(16, bold=True)
    for button, left in round_buttons.items():
        colour = WHITE if button in pressed.buttons else MUTED
        face.draw(image, left + 16 - face.width(button) / 2, 25, button, colour)
    return image
