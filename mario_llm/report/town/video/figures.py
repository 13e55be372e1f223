"""The small pictures that stand on the map: residents, tags and speech bubbles."""

from functools import lru_cache

from PIL import Image, ImageDraw

from mario_llm.report.town.map import Point
from mario_llm.report.town.video.ground import MAP_WIDTH
from mario_llm.report.town.video.stage import Sprite
from mario_llm.report.video.text import typeface
from mario_llm.report.video.theme import BACKGROUND, HEIGHT, WHITE, Colour

# Pillow draws shapes with hard edges, so they are drawn large and reduced.
_SMOOTHING = 4
_SMALLEST_WITH_A_LETTER = 7
_TEXT_WIDTH, _MOST_LINES = 400, 6
_PADDING, _TAIL, _EDGE = 12, 14, 6


@lru_cache(maxsize=1024)
def disc(name: str, colour: Colour, radius: int, rim: Colour = WHITE) -> Image.Image:
    side = 2 * radius * _SMOOTHING
    large = Image.new("RGBA", (side, side))
    ImageDraw.Draw(large).ellipse((0, 0, side - 1, side - 1), colour, rim, max(radius * _SMOOTHING // 7, 3))
    image = large.reduce(_SMOOTHING)
    if radius >= _SMALLEST_WITH_A_LETTER:
        face = typeface(round(1.1 * radius), bold=True)
        for letter in face.wrap(name[:1].upper(), 2 * radius, 1):
            face.draw_centred(image, radius - face.line_height // 2, letter, WHITE)
    return image


@lru_cache(maxsize=1024)
def tag(text: str, size: int, width: int, ink: Colour = WHITE, paper: Colour = BACKGROUND) -> Image.Image:
    face = typeface(size, bold=True)
    line = "".join(face.wrap(text, width, 1))
    image = Image.new("RGBA", (round(face.width(line)) + size // 2 + 2, face.line_height))
    ImageDraw.Draw(image).rounded_rectangle((0, 0, image.width - 1, image.height - 1), size // 3, paper)
    face.draw_centred(image, 0, line, ink)
    return image


def centred(image: Image.Image, x: float, y: float) -> Sprite:
    return Sprite(image, round(x - image.width / 2), round(y - image.height / 2))


@lru_cache(maxsize=2)
def _balloon(title: str, text: str, colour: Colour, ink: Colour, paper: Colour) -> Image.Image:
    small, large = typeface(15, bold=True), typeface(20)
    lines = [(small, line, colour) for line in small.wrap(title, _TEXT_WIDTH, 2)]
    lines += ((large, line, ink) for line in large.wrap(text, _TEXT_WIDTH, _MOST_LINES))
    width = round(max(face.width(line) for face, line, _ in lines)) + 2 * _PADDING + 4
    height = sum(face.line_height for face, _, _ in lines) + 2 * _PADDING - 4
    shape = Image.new("RGBA", (width * _SMOOTHING, height * _SMOOTHING))
    box = (0, 0, shape.width - 1, shape.height - 1)
    ImageDraw.Draw(shape).rounded_rectangle(box, _PADDING * _SMOOTHING, paper, colour, 3 * _SMOOTHING)
    image, y = shape.reduce(_SMOOTHING), _PADDING - 2
    for face, line, line_colour in lines:
        face.draw(image, _PADDING + 2, y, line, line_colour)
        y += face.line_height
    return image


@lru_cache(maxsize=4)
def _tail(colour: Colour, points_down: bool) -> Image.Image:
    side = (_TAIL + 2) * _SMOOTHING
    large = Image.new("RGBA", (side, side))
    base, tip = (0, side) if points_down else (side, 0)
    ImageDraw.Draw(large).polygon([(0, base), (side, base), (side // 2, tip)], colour)
    return large.reduce(_SMOOTHING)


def bubble(
    title: str, text: str, at: Point, clearance: tuple[int, int], colours: tuple[Colour, Colour, Colour]
) -> list[Sprite]:
    """Off a point by `clearance`, which is for above and below. Colours are of rim, text and paper."""
    body, (x, y) = _balloon(title, text, *colours), map(round, at)
    left = min(max(x - body.width // 2, _EDGE), MAP_WIDTH - _EDGE - body.width)
    top = y - clearance[0] - _TAIL - body.height
    is_above = top >= _EDGE and y > HEIGHT / 2  # so that it keeps to one side through a conversation
    if not is_above:
        top = min(y + clearance[1] + _TAIL, HEIGHT - _EDGE - body.height)
    tail = _tail(colours[0], is_above)
    tail_top = top + body.height - 2 if is_above else top - _TAIL
    return [Sprite(tail, x - tail.width // 2, tail_top), Sprite(body, left, top)]
