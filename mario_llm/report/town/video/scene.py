"""The map with its residents, their speech and the changes from outside."""

from collections import Counter
from collections.abc import Iterator

from PIL import ImageColor

from mario_llm.report.town.map import Point
from mario_llm.report.town.video.crowd import Crowd
from mario_llm.report.town.video.emoji import emoji
from mario_llm.report.town.video.figures import bubble, centred, disc, tag
from mario_llm.report.town.video.ground import FULL_DAYLIGHT, Ground, daylight
from mario_llm.report.town.video.pace import FRAMES_A_SECOND, Beat, Shot
from mario_llm.report.town.video.stage import Box, Sprite, Stage, overlap
from mario_llm.report.town.video.wording import title_of
from mario_llm.report.video.canvas import Canvas
from mario_llm.report.video.theme import BACKGROUND, GOLD, VIOLET, WHITE, Colour
from mario_llm.town.clock import TICK
from mario_llm.town.scenario import Edit, names_in
from mario_llm.town.state import Line, Tick, Town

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
