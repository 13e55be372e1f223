"""The map in pixels: streets, places and rooms, by day and by night."""

import random
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image, ImageDraw

from mario_llm.report.town import map as units
from mario_llm.report.town.map import Point, TownMap
from mario_llm.report.town.video.stage import Box, Sprite, overlap
from mario_llm.report.video.text import bold_to_fit, typeface
from mario_llm.report.video.theme import HEIGHT, PALE, WHITE, Colour
from mario_llm.report.video.widgets import blank
from mario_llm.town.clock import DAY, HOUR
from mario_llm.town.scenario import Room, Scenario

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
