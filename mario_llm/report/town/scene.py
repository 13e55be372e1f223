"""The map with its residents, their speech and the changes from outside."""

import math
import os
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw
from PIL.ImageFont import FreeTypeFont

from mario_llm.report.town import map as units
from mario_llm.report.town.map import Point, TownMap
from mario_llm.report.town.story import FRAMES_A_SECOND, Beat, Shot, title_of
from mario_llm.report.video.drawing import (
    BACKGROUND,
    GOLD,
    HEIGHT,
    PALE,
    VIOLET,
    WHITE,
    Canvas,
    Colour,
    blank,
    bold_to_fit,
    typeface,
)
from mario_llm.town.clock import DAY, HOUR, TICK
from mario_llm.town.scenario import Edit, Room, Scenario, names_in
from mario_llm.town.world import Line, Tick, Town

# § Sprites over a backdrop. Only the patches that change from one frame to the next reach the canvas.

# Even, as the canvas needs, and a divisor of the backdrop's sides.
_TILE = 24

type Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""


@dataclass(frozen=True)
class Sprite:
    image: Image.Image
    """Never changed, so that the same image in the same place needs no drawing."""
    x: int
    y: int

    @property
    def box(self) -> Box:
        return self.x, self.y, self.x + self.image.width, self.y + self.image.height

    @property
    def key(self) -> tuple[int, int, int]:
        return id(self.image), self.x, self.y


def overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


class Stage:
    """Lies in the canvas's top left corner."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self._backdrop: Image.Image | None = None
        self._sprites: dict[tuple[int, int, int], Sprite] = {}
        self.picture = Image.new("RGB", (0, 0))

    def show(self, backdrop: Image.Image, sprites: Sequence[Sprite]) -> None:
        """Later sprites cover earlier ones."""
        before, self._sprites = self._sprites, {sprite.key: sprite for sprite in sprites}
        changed = [
            (before.get(key) or self._sprites[key]).box for key in before.keys() ^ self._sprites.keys()
        ]
        if backdrop is not self._backdrop:
            self._backdrop, changed = backdrop, [(0, 0, *backdrop.size)]
        if not changed:
            return
        self.picture = backdrop.copy()
        for sprite in sprites:
            mask = sprite.image if sprite.image.mode == "RGBA" else None
            self.picture.paste(sprite.image, (sprite.x, sprite.y), mask)
        for patch in _patches(changed, *backdrop.size):
            self._canvas.paste(patch[0], patch[1], np.asarray(self.picture.crop(patch)))


def _patches(boxes: Sequence[Box], width: int, height: int) -> list[Box]:
    """Few boxes of whole tiles that cover these, since each paste has a fixed cost."""
    tiles = np.zeros((height // _TILE, width // _TILE), np.uint8)
    for box in boxes:
        left, top, right, bottom = (max(edge, 0) // _TILE for edge in box)
        tiles[top : bottom + 1, left : right + 1] = 1
    found = cv2.connectedComponentsWithStats(tiles)[2][1:, :4] * _TILE
    return [(x, y, x + across, y + down) for x, y, across, down in found.tolist()]


# § The map in pixels: streets, places and rooms, by day and by night.

MAP_WIDTH = 912
# Few, because each step costs a GIF a whole frame and its own colours.
FULL_DAYLIGHT = 3

_LARGEST_SCALE, _MOST_STRETCH = 1.7, 1.5
_GRASS, _STREET, _FLOOR, _ROOM_NAME = (132, 178, 112), (206, 202, 192), (240, 224, 190), (128, 106, 80)
_HOME, _PUBLIC, _TREE, _SHADOW = (132, 84, 70), (58, 76, 116), (96, 152, 90), (66, 120, 74)
_MOONLIGHT = np.array([0.26, 0.3, 0.48])
_SMALLEST_TEXT, _LEAST_SCALE_FOR_ROOM_NAMES = 9, 0.4
_TREES = 140


def daylight(minute: int) -> int:
    """From 0 to FULL_DAYLIGHT. Dawn is over at 7:00, and dusk begins at 18:00."""
    share = np.interp(minute % DAY / HOUR, (5.5, 7, 18, 19.5), (0, 1, 1, 0))
    return round(float(share) * FULL_DAYLIGHT)


class Ground:
    def __init__(self, scenario: Scenario) -> None:
        self.map = town = TownMap(scenario)
        self._places = scenario.place
        self._homes = {person.home for person in scenario.residents}
        across, down = MAP_WIDTH / town.width, HEIGHT / town.height
        self.scale = min(across, down, _LARGEST_SCALE)
        # Stretched to fill the picture, since every pixel helps the names.
        self._across, self._down = (min(fit, _MOST_STRETCH * self.scale) for fit in (across, down))
        self._left = (MAP_WIDTH - town.width * self._across) / 2
        self._top = (HEIGHT - town.height * self._down) / 2
        self.backdrops = [self._draw(light) for light in range(FULL_DAYLIGHT + 1)]
        """By daylight."""
        boxes = {name: self.box(place) for name, place in town.places.items()}
        self._lit = {name: Sprite(self.backdrops[-1].crop(box), *box[:2]) for name, box in boxes.items()}

    def point(self, point: Point) -> Point:
        return self._left + point[0] * self._across, self._top + point[1] * self._down

    def box(self, box: units.Box) -> Box:
        left, top = self.point((box.x, box.y))
        right, bottom = self.point((box.x + box.width, box.y + box.height))
        return round(left), round(top), max(round(right), round(left) + 1), max(round(bottom), round(top) + 1)

    def room(self, place: str, room: str) -> Box:
        return self.box(self.map.rooms[place][room])

    def lamps(self, places: Iterable[str]) -> list[Sprite]:
        """These places as by day, to lay over a darker backdrop."""
        return [self._lit[place] for place in places]

    def _draw(self, light: int) -> Image.Image:
        tint = _MOONLIGHT + (1 - _MOONLIGHT) * light / FULL_DAYLIGHT

        def shaded(colour: Colour) -> Colour:
            red, green, blue = (round(part) for part in tint * colour)
            return red, green, blue

        image = blank(MAP_WIDTH, HEIGHT, shaded(_GRASS))
        for tree in self._trees():
            ImageDraw.Draw(image).ellipse(tree, shaded(_TREE), shaded(_SHADOW), 2)
        for place in self.map.places.values():
            image.paste(shaded(_STREET), self.box(place.inset(-0.82 * units.STREET)))
        for name, place in self.map.places.items():
            image.paste(shaded(_GRASS), self.box(place.inset(-0.18 * units.STREET)))
            walls = shaded(_HOME if name in self._homes else _PUBLIC)
            ImageDraw.Draw(image).rounded_rectangle(_inclusive(self.box(place)), round(6 * self.scale), walls)
            x, y = self.map.door(name)
            image.paste(shaded(_STREET), self.box(units.Box(x - 13, y - 5, 26, units.STREET / 2)))
            sign = self.box(place._replace(height=units.SIGN_HEIGHT))
            self._draw_sign(image, sign, name, WHITE if light else PALE)
            for room in self._places[name].rooms:
                image.paste(shaded(_FLOOR), box := self.room(name, room.name))
                self._draw_contents(image, box, room, shaded(_ROOM_NAME))
        return image

    def _trees(self) -> Iterator[Box]:
        """For the ground on which nothing stands."""
        blocks = [self.box(place.inset(-0.9 * units.STREET)) for place in self.map.places.values()]
        chance = random.Random(0)
        for _ in range(_TREES):
            x, y = chance.randrange(MAP_WIDTH), chance.randrange(HEIGHT)
            radius = round(chance.uniform(12, 22) * self.scale)
            tree = (x - radius, y - radius, x + radius, y + radius)
            if not any(overlap(tree, block) for block in blocks):
                yield tree

    def _draw_sign(self, image: Image.Image, box: Box, name: str, colour: Colour) -> None:
        left, top, right, bottom = box
        largest, width = min(round(0.68 * (bottom - top)), 20), right - left - 6
        if largest >= _SMALLEST_TEXT:
            face = bold_to_fit(name, width, largest, max(_SMALLEST_TEXT, largest - 6))
            for line in face.wrap(name, width, 1):
                y = (top + bottom - face.line_height) // 2 + 1
                face.draw(image, (left + right - face.width(line)) / 2, y, line, colour)

    def _draw_contents(self, image: Image.Image, box: Box, room: Room, colour: Colour) -> None:
        """Its name, and in a town small enough its objects."""
        left, top, right, bottom = box
        size, margin = min(max(round(13 * self.scale), _SMALLEST_TEXT), 15), round(4 * self.scale)
        is_roomy, width = size > _SMALLEST_TEXT + 2, right - left - margin - 2
        title, face = typeface(size, bold=is_roomy), typeface(size - 1)
        lines = title.wrap(room.name, width, 2)
        if self.scale < _LEAST_SCALE_FOR_ROOM_NAMES or len(lines) != 1 or bottom - top < title.line_height:
            return
        title.draw(image, left + margin, top + 1, lines[0], colour)
        if is_roomy and bottom - top > 4 * face.line_height:
            for row, line in enumerate(face.wrap(", ".join(room.objects), width, 2), 1):
                face.draw(image, left + margin, top + 2 + row * face.line_height, line, colour)


def _inclusive(box: Box) -> Box:
    return box[0], box[1], box[2] - 1, box[3] - 1


# § Where each resident is on the map, at any moment of a tick.

# In radii of a resident's disc: room for an emoji beside it and a name below.
_ELBOW_ROOM = (5.0, 4.0)


class Crowd:
    def __init__(self, ground: Ground, radius: int) -> None:
        self._ground, self._radius = ground, radius
        self._ways: dict[str, list[Point]] = {}
        self._walks: dict[str, tuple[int, int]] = {}

    def follow(self, town: Town) -> None:
        """Call after every tick, shown or not."""
        was_bound_for = {name: way[-1] for name, way in self._ways.items()}
        for name, seat in self._seats(town):
            self._ways[name] = [was_bound_for.get(name, seat), seat]
            self._walks.pop(name, None)
        for name, me in town.residents.items():
            if me.walk and self._walks.get(name) != (times := (me.walk.start, me.walk.end)):
                streets = [*map(self._ground.point, self._ground.map.route(me.walk.origin, me.place))]
                self._ways[name], self._walks[name] = [was_bound_for.get(name, streets[0]), *streets], times

    def where(self, minute: float, settled: float) -> dict[str, Point]:
        """`settled` runs from 0 to 1 while those indoors go to their new spots."""
        spots = {}
        for name, way in self._ways.items():
            start, end = self._walks.get(name, (0, 0))
            spots[name] = _along(way, (minute - start) / (end - start) if end > start else settled)
        return spots

    def _seats(self, town: Town) -> Iterator[tuple[str, Point]]:
        """In the scenario's order, but two who talk stand side by side."""
        group = {name: number for number, name in enumerate(town.scenario.person)}
        group |= {talk.people[1]: group[talk.people[0]] for talk in town.talks}
        rooms = defaultdict(list)
        for name in sorted(group, key=group.__getitem__):
            if (me := town.residents[name]).room is not None:
                rooms[me.place, me.room].append(name)
        for room, names in rooms.items():
            yield from zip(names, self._spots(self._ground.room(*room), len(names)), strict=True)

    def _spots(self, room: Box, count: int) -> Iterator[Point]:
        left, top, right, bottom = room
        width, height = right - left, bottom - top
        across, down = (self._radius * share for share in _ELBOW_ROOM)
        rows = max(
            range(1, count + 1),
            key=lambda n: min(width / math.ceil(count / n) / across, height / n / down, 1),
        )
        columns = math.ceil(count / rows)
        step_x, step_y = min(width / columns, 1.2 * across), min(height / rows, down)
        for seat in range(count):
            row, column = divmod(seat, columns)
            in_row = min(columns, count - row * columns)
            yield (
                (left + right) / 2 + (column - (in_row - 1) / 2) * step_x,
                (top + bottom) / 2 + (row - (rows - 1) / 2) * step_y,
            )


def _along(way: list[Point], share: float) -> Point:
    if share >= 1 or way[0] == way[-1]:
        return way[-1]
    gone = [*accumulate((math.dist(*leg) for leg in pairwise(way)), initial=0.0)]
    x, y = (float(np.interp(share * gone[-1], gone, axis)) for axis in zip(*way, strict=True))
    return x, y


# § The small pictures that stand on the map: residents, tags and speech bubbles.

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


# § Emoji in colour, where the system has a font for them. The wheel has none.

# Bitmap fonts load only at a size that they hold.
_SIZES = (109, 96, 160)
_FONTS = (
    "/usr/share/fonts/truetype/noto/NotoColorEmoji.ttf",
    "/usr/share/fonts/noto/NotoColorEmoji.ttf",
    "/usr/share/fonts/google-noto-emoji/NotoColorEmoji.ttf",
    "/usr/share/fonts/google-noto-color-emoji-fonts/NotoColorEmoji.ttf",
    "/System/Library/Fonts/Apple Color Emoji.ttc",
    os.path.expandvars("${WINDIR}/Fonts/seguiemj.ttf"),
)
_NEVER_A_CHARACTER = "\U0010ffff"
_LONGEST_SEQUENCE = 12


@cache
def system_font() -> FreeTypeFont | None:
    for path in filter(Path.is_file, map(Path, _FONTS)):
        for size in _SIZES:
            try:
                return FreeTypeFont(path, size)
            except OSError:
                continue
    return None


def emoji(text: str, size: int) -> Image.Image | None:
    """A square with a clear background. None if there is no font, or the text is no emoji of it."""
    font = system_font()
    return None if font is None or not text else _drawn(font, text[:_LONGEST_SEQUENCE], size)


@lru_cache(maxsize=512)
def _drawn(font: FreeTypeFont, text: str, size: int) -> Image.Image | None:
    first = _glyph(font, text[0])
    if text[0].isascii() or first is None or first == _glyph(font, _NEVER_A_CHARACTER):
        return None
    # Several emoji, or a sequence that this font or Pillow can't join, are cut to the first.
    is_one = font.getlength(text) <= 1.2 * font.getlength(text[0])
    picture = (_glyph(font, text) if is_one else None) or first
    side = max(picture.size)
    square = picture.crop(
        (x := (picture.width - side) // 2, y := (picture.height - side) // 2, x + side, y + side)
    )
    return square.resize((size, size), Image.Resampling.LANCZOS)


def _glyph(font: FreeTypeFont, text: str) -> Image.Image | None:
    side = 2 * round(font.size)
    image = Image.new("RGBA", (side, side))
    ImageDraw.Draw(image).text((side // 2, side // 2), text, font=font, anchor="mm", embedded_color=True)
    return image.crop(box) if (box := image.getbbox()) else None


# § The map with its residents, their speech and the changes from outside.

_SETTLING_FRAMES = FRAMES_A_SECOND // 2
_SMALLEST_WITH_A_NAME = 7


class Scene:
    def __init__(self, canvas: Canvas, town: Town) -> None:
        self._town = town
        self._ground = ground = Ground(town.scenario)
        self._radius = min(max(round(19 * ground.scale), 4), 22)
        self._text_size = min(max(self._radius, 10), 15)
        self._crowd = Crowd(ground, self._radius)
        self._set_states: dict[str, str] = {}
        self._fixtures: list[Sprite] = []
        self.stage = Stage(canvas)
        self.colours = {name: _rgb(colour) for name, colour in ground.map.colours.items()}
        self.short_names = _short_names(list(town.scenario.person))

    def follow(self, tick: Tick) -> None:
        """Call after every tick, shown or not."""
        town = self._town
        self._crowd.follow(town)
        states = self._set_states | {edit.object: edit.text for edit in tick.edits if edit.object}
        self._set_states = {where: text for where, text in states.items() if town.thing(where).state == text}
        up = (me.place for me in town.residents.values() if me.walk is None and me.asleep_until is None)
        lamps = self._ground.lamps(dict.fromkeys(up)) if daylight(tick.minute) < FULL_DAYLIGHT else []
        self._fixtures = [*lamps, *self._set_objects()]

    def show(self, shot: Shot, frame: int, beat: Beat | None) -> None:
        settled = (frame + 1) / min(shot.frames, _SETTLING_FRAMES)
        spots = self._crowd.where(shot.minute + TICK * (frame + 1) / shot.frames, settled)
        featured = _people_in(beat.what) if beat else ()
        sprites = [*self._fixtures]
        for name in (*(name for name in spots if name not in featured), *featured):
            sprites += self._figure(name, spots[name], name in featured)
        sprites += self._names(spots, featured)
        if beat:
            sprites += self._bubble(beat.what, spots)
        self.stage.show(self._ground.backdrops[daylight(shot.minute)], sprites)

    def _figure(self, name: str, spot: Point, is_featured: bool) -> Iterator[Sprite]:
        (x, y), radius = spot, self._radius
        yield centred(
            disc(name, self.colours[name], radius + 2 * is_featured, GOLD if is_featured else WHITE), x, y
        )
        if radius >= _SMALLEST_WITH_A_NAME and (
            picture := emoji(self._town.residents[name].emoji, round(1.45 * radius))
        ):
            yield centred(picture, x + 1.6 * radius, y - 0.45 * radius)

    def _names(self, spots: dict[str, Point], featured: tuple[str, ...]) -> Iterator[Sprite]:
        """In a crowd, those that fit."""
        taken: list[Box] = []
        others = spots if self._radius >= _SMALLEST_WITH_A_NAME else ()
        for name in dict.fromkeys((*featured, *others)):
            image, (x, y) = tag(self.short_names[name], self._text_size, 8 * self._text_size), spots[name]
            sprite = centred(image, x, y + self._radius + image.height / 2)
            box = sprite.box
            if not any(overlap(box, other) for other in taken):
                taken.append(box)
                yield sprite

    def _set_objects(self) -> Iterator[Sprite]:
        """Each stays marked for as long as it keeps the state that it was given."""
        stacked: Counter[Box] = Counter()
        for where, state in self._set_states.items():
            place, room, name = names_in(where)
            left, _, right, bottom = box = self._ground.room(place, room)
            image = tag(f"{name}: {state}", self._text_size, 14 * self._text_size, BACKGROUND, VIOLET)
            stacked[box] += 1
            yield centred(image, (left + right) / 2, bottom - (stacked[box] - 0.5) * (image.height + 2))

    def _bubble(self, what: Line | Edit, spots: dict[str, Point]) -> list[Sprite]:
        clearance = (self._radius + 4, self._radius + 2 * self._text_size)
        if isinstance(what, Line):
            colours = (self.colours[what.speaker], BACKGROUND, WHITE)
            return bubble(title_of(what), what.text, spots[what.speaker], clearance, colours)
        if what.resident is not None:
            at = spots[what.resident]
        else:
            left, top, right, bottom = self._ground.room(*names_in(str(what.object))[:2])
            at, clearance = ((left + right) / 2, bottom), (bottom - top, 0)
        return bubble(title_of(what), what.text, at, clearance, (VIOLET, WHITE, BACKGROUND))


def _people_in(what: Line | Edit) -> tuple[str, ...]:
    if isinstance(what, Line):
        return what.speaker, what.listener
    return () if what.resident is None else (what.resident,)


def _short_names(names: list[str]) -> dict[str, str]:
    """A first name, where only one resident has it."""
    firsts = Counter(name.split()[0] for name in names)
    return {name: first if firsts[first := name.split()[0]] == 1 else name for name in names}


def _rgb(colour: str) -> Colour:
    red, green, blue = ImageColor.getrgb(colour)[:3]
    return red, green, blue
