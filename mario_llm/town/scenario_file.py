"""From a bundled name or a user's TOML file to a scenario. See docs/scenarios.md."""

import datetime
import itertools
import math
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from mario_llm.core.errors import UsageError, did_you_mean
from mario_llm.core.files import MEGABYTE, as_path, parse_toml, read_text
from mario_llm.core.text import one_line
from mario_llm.town import scenario
from mario_llm.town.clock import DAY, HOUR, on_tick, parse_time
from mario_llm.town.scenario import IDLE, Edit, Gathering, News, Person, Place, Room, Scenario
from mario_llm.town.settings import MAX_HOURS

# § Read typed values from the tables of a scenario file, and name the line of any that is wrong.

MAX_NAME_CHARACTERS = 60

_HEADER = re.compile(r"\s*\[\[\s*([\w.]+)\s*\]\]")


@dataclass(frozen=True)
class Source:
    """The stretch of the file's lines in which a table is written."""

    file: str
    lines: Sequence[str]
    start: int
    end: int

    def line_with(self, pattern: str) -> int | None:
        search = re.compile(pattern, re.IGNORECASE).search
        numbers = range(self.start, self.end)
        return next((n for n in numbers if search(line := self.lines[n]) and not _is_comment(line)), None)

    def sections(self, key: str) -> list["Source"]:
        """One for each `[[key]]` header."""
        headers = [
            (number, match[1].lower().split("."))
            for number in range(self.start, self.end)
            if (match := _HEADER.match(self.lines[number]))
        ]
        borders = [(number, path[-1]) for number, path in headers if key not in path[:-1]]
        return [
            Source(self.file, self.lines, start, end)
            for (start, name), (end, _) in itertools.pairwise([*borders, (self.end, "")])
            if name == key
        ]


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


class Table:
    """Keys may be in any letter case. A getter without a default requires its key."""

    def __init__(self, values: dict[str, Any], keys: Collection[str], label: str, source: Source) -> None:
        self._label = label
        self._source = source
        self._values: dict[str, Any] = {}
        for written, value in values.items():
            key = re.sub("[- ]", "_", written.strip().lower())
            if key in self._values:
                self.refuse(key, f"{key} is given twice. Remove one.")
            if key not in keys:
                hint = did_you_mean(key[:80], keys) or f" It takes: {', '.join(keys)}."
                self.refuse(key, f"{one_line(written, 60)!r} is no key here.{hint}")
            self._values[key] = value

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def refuse(self, key: str, problem: str) -> NoReturn:
        spelled = re.escape(key[:80]).replace("_", "[-_ ]")
        line = self._source.line_with(rf"(^|[\s{{,\"'\[]){spelled}[\"']?\s*(=|\]\])")
        number = 1 + (self._source.start if line is None else line)
        place = f", line {number}" if line is not None or self._label else ""
        raise UsageError(f"{self._source.file}{place}{self._label and f' ({self._label})'}: {problem}")

    def text(self, key: str, limit: int, default: str | None = None) -> str:
        return self._text(key, self._get(key, default), limit) if key in self or default is None else default

    def name(self) -> str:
        name = self.text("name", MAX_NAME_CHARACTERS)
        if ":" in name or not any(map(str.isalnum, name)):
            self.refuse("name", f"{name!r} can't be a name. Use letters, and no colon.")
        return name

    def texts(self, key: str, limit: int, most: int) -> list[str]:
        return [self._text(key, value, limit) for value in self._list(key, most)]

    def choice(self, key: str, choices: Collection[str], what: str, default: str | None = None) -> str:
        return self._find(key, self.text(key, 200, default), choices, what)

    def choices(self, key: str, choices: Collection[str], what: str) -> tuple[str, ...]:
        found = (self._find(key, text, choices, what) for text in self.texts(key, 200, len(choices) + 100))
        return tuple(dict.fromkeys(found))

    def number(self, key: str, least: float, most: float, default: float | None = None) -> float:
        value = self._get(key, default)
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not least <= number <= most:
            self.refuse(key, f"{key} must be a number from {least:g} to {most:g}, not {_shown(value)}.")
        return number

    def whole(self, key: str, least: int, most: int, default: int | None = None) -> int:
        number = self.number(key, least, most, default)
        if not number.is_integer():
            self.refuse(key, f"{key} must be a whole number, not {number:g}.")
        return int(number)

    def time(self, key: str, default: str | None = None) -> int:
        """The minute of the day, on the nearest tick."""
        value = self._get(key, default)
        # As a number, 7.30 and 7.5 can't be told apart from what they might mean.
        minute = None if isinstance(value, float) else parse_time(value)
        if minute is None:
            self.refuse(key, f'{key} = {_shown(value)} is no time of day. Write it like "7am" or "19:30".')
        return on_tick(minute) % DAY

    def date(self, key: str, default: datetime.date) -> datetime.date:
        value = self._get(key, default)
        try:
            date = datetime.date.fromisoformat(str(value).strip()[:10])
        except ValueError:
            date = datetime.date.max
        if date.year >= datetime.MAXYEAR - 1:
            self.refuse(key, f"{key} = {_shown(value)} is no date. Write it like 2023-02-13.")
        return date

    def tables[T](
        self, key: str, what: str, keys: Collection[str], most: int, read: Callable[["Table"], T]
    ) -> list[T]:
        """A plain name stands for a table with only that name. Two of one name are refused."""
        entries = self._list(key, most)
        sections = self._source.sections(key)
        results, taken = [], set()
        for number, entry in enumerate(entries):
            values = {"name": entry} if isinstance(entry, str) else entry
            if not isinstance(values, dict):
                self.refuse(key, f"each {what} must be a table, not {_shown(entry)}.")
            name = next((str(v) for k, v in values.items() if k.lower() == "name"), "")
            label = f"{what} {one_line(name, MAX_NAME_CHARACTERS)!r}" if name else f"{what} {number + 1}"
            source = sections[number] if len(sections) == len(entries) else self._inline(name, len(entries))
            table = Table(values, keys, ", ".join(filter(None, (self._label, label))), source)
            results.append(read(table))
            if name and scenario.spelling(name) in taken:
                table.refuse("name", f"another {what} has this name. Give each its own.")
            taken.add(scenario.spelling(name))
        return results

    def _inline(self, name: str, siblings: int) -> Source:
        source = self._source
        # Searching for each of very many entries would take quadratic time.
        is_cheap = name and siblings * (source.end - source.start) < 100_000
        line = source.line_with(f"[\"']{re.escape(name[:MAX_NAME_CHARACTERS])}") if is_cheap else None
        return source if line is None else Source(source.file, source.lines, line, source.end)

    def _get(self, key: str, default: object) -> Any:
        if key not in self and default is None:
            self.refuse(key, f"{key} is missing. Add a line `{key} = ...`.")
        return self._values.get(key, default)

    def _list(self, key: str, most: int) -> list[Any]:
        value = self._values.get(key, [])
        values = value if isinstance(value, list) else [value]
        if len(values) > most:
            self.refuse(key, f"{key} has {len(values):,} entries, over the limit of {most:,}.")
        return values

    def _text(self, key: str, value: object, limit: int) -> str:
        if not isinstance(value, str):
            self.refuse(key, f"{key} must be text in quotes, not {_shown(value)}.")
        text = one_line(value)
        if not text:
            self.refuse(key, f"{key} is empty. Write something in it.")
        if len(text) > limit:
            self.refuse(key, f"{key} has {len(text):,} characters, over the limit of {limit:,}.")
        return text

    def _find(self, key: str, text: str, choices: Collection[str], what: str) -> str:
        try:
            return scenario.find(text, choices, what)
        except UsageError as error:
            self.refuse(key, f"{key} is wrong. {error}")


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    return one_line(repr(value) if isinstance(value, str) else str(value), 60)


# § From a bundled name or a user's TOML file to a scenario. See docs/scenarios.md.

DEFAULT_SCENARIO = "cafe"
MAX_FILE_BYTES = 5 * MEGABYTE
MAX_PLACES = 2_000
MAX_RESIDENTS = 1_000
MAX_TEXT_CHARACTERS = 400
MAX_STATE_CHARACTERS = 100

_BUNDLED = Path(__file__).with_name("scenarios")
_MAX_ABOUT_CHARACTERS = 4_000
_MOST_IN_A_PLACE = 50
_MOST_ENTRIES = 1_000
_KNOWN_BY_DEFAULT = 16
_FIRST_DAY = datetime.date(2023, 2, 13)
_BARE_TIME = re.compile(
    r"^([ \t]*(?:start|opens|closes|at|until)[ \t]*=[ \t]*)"
    r"(\d{1,2}(?:[:.]\d\d(?: ?[ap]m)?| ?[ap]m))(?=[ \t]*(?:#|$))",
    re.IGNORECASE | re.MULTILINE,
)
_TOP_KEYS = ("name", "date", "start", "hours", "reflect_after", "places", "residents", "news", "events")
_PLACE_KEYS = ("name", "opens", "closes", "rooms")
_RESIDENT_KEYS = ("name", "about", "memories", "home", "bedroom", "work", "starts_at", "knows")
_NEWS_KEYS = ("name", "text", "known_by", "keywords", "question", "place", "day", "at", "until")
_EVENT_KEYS = ("day", "at", "object", "state", "resident", "whisper")


def scenario_path(given: str | os.PathLike[str]) -> Path:
    """A file of that name wins over a bundled scenario."""
    bundled = {path.stem: path for path in sorted(_BUNDLED.glob("*.toml"))}
    path = as_path(given)
    if path.is_file():
        return path
    if (name := str(given).strip().lower().replace("é", "e")) in bundled:
        return bundled[name]
    if path.suffix or len(path.parts) > 1:
        return path
    hint = did_you_mean(name, bundled) or f" Give {', '.join(bundled)} or a TOML file."
    raise UsageError(f"There is no scenario {str(given)[:100]!r}.{hint}")


def read_source(path: Path) -> str:
    return read_text(path, "scenario", MAX_FILE_BYTES)


def read_scenario(path: Path) -> Scenario:
    text = _BARE_TIME.sub(r'\1"\2"', read_source(path))
    lines = text.split("\n")
    top = Table(parse_toml(text, path), _TOP_KEYS, "", Source(str(path), lines, 0, len(lines)))
    places = {place.name: place for place in top.tables("places", "place", _PLACE_KEYS, MAX_PLACES, _place)}
    _require_some(top, "places", places)
    people = top.tables("residents", "resident", _RESIDENT_KEYS, MAX_RESIDENTS, lambda t: _person(t, places))
    _require_some(top, "residents", people)
    private = {person.home for person in people} - {name for name in places if places[name].opening_hours}
    public = [name for name in places if name not in private]
    town = Scenario(
        name=top.text("name", MAX_NAME_CHARACTERS, path.stem[:MAX_NAME_CHARACTERS]),
        date=top.date("date", _FIRST_DAY),
        start=top.time("start", "7:00"),
        hours=top.number("hours", 0.05, MAX_HOURS, 2),
        reflect_after=top.number("reflect_after", 10, 100_000, 150),
        places=tuple(places.values()),
        residents=tuple(people),
    )
    residents = tuple(_knowing_the_streets(person, public, town) for person in people)
    news = top.tables("news", "news", _NEWS_KEYS, 50, lambda table: _news(table, town))
    events = top.tables("events", "event", _EVENT_KEYS, _MOST_ENTRIES, lambda table: _event(table, town))
    return town.model_copy(update={"residents": residents, "news": tuple(news), "events": tuple(events)})


def _require_some(top: Table, key: str, found: Collection[object]) -> None:
    if not found:
        top.refuse(key, f"it has no [[{key}]]. `mario-llm town init` writes a scenario to start from.")


def _place(table: Table) -> Place:
    rooms = table.tables("rooms", "room", ("name", "objects", "capacity"), _MOST_IN_A_PLACE, _room)
    if rooms and rooms[0].capacity is not None:
        table.refuse("rooms", "everyone enters by the first room, so it can have no capacity.")
    has_hours = "opens" in table or "closes" in table
    return Place(
        name=table.name(),
        rooms=tuple(rooms) or (Room(name="main room", objects={}),),
        opens=table.time("opens") if has_hours else None,
        closes=table.time("closes") if has_hours else None,
    )


def _room(table: Table) -> Room:
    def read_object(entry: Table) -> tuple[str, str]:
        return entry.name(), entry.text("state", MAX_STATE_CHARACTERS, IDLE)

    return Room(
        name=table.name(),
        objects=dict(table.tables("objects", "object", ("name", "state"), _MOST_IN_A_PLACE, read_object)),
        capacity=table.whole("capacity", 1, MAX_RESIDENTS) if "capacity" in table else None,
    )


def _person(table: Table, places: dict[str, Place]) -> Person:
    if table.name().casefold() == "all":
        table.refuse("name", "`town interview` takes 'all' for everyone. Choose another name.")
    home = table.choice("home", places, "place")
    rooms = [room.name for room in places[home].rooms if room.capacity is None]
    work = table.choice("work", places, "place") if "work" in table else None
    starts_at = table.choice("starts_at", places, "place", home)
    return Person(
        name=table.name(),
        about=table.text("about", _MAX_ABOUT_CHARACTERS),
        memories=tuple(table.texts("memories", MAX_TEXT_CHARACTERS, _MOST_ENTRIES)),
        home=home,
        bedroom=table.choice("bedroom", rooms, "room without a capacity in their home", rooms[-1]),
        work=work,
        starts_at=starts_at,
        knows=(starts_at, *table.choices("knows", places, "place")) if "knows" in table else (),
    )


def _knowing_the_streets(person: Person, public: list[str], town: Scenario) -> Person:
    """Unless the file says otherwise, one knows of the public places nearest to home."""
    if person.knows:
        return person
    nearest = sorted(public, key=lambda name: town.blocks(person.home, name))
    return person.model_copy(update={"knows": (person.starts_at, *nearest[:_KNOWN_BY_DEFAULT])})


def _moment(table: Table, town: Scenario) -> int:
    minute = (table.whole("day", 1, MAX_HOURS // 24, 1) - 1) * DAY + table.time("at")
    if minute < town.start:
        table.refuse("at", "this is before the town starts. Choose a later time, or add `day = 2`.")
    return minute


def _news(table: Table, town: Scenario) -> News:
    name, gathering = table.name(), None
    if any(key in table for key in ("place", "day", "at", "until")):
        start = _moment(table, town)
        length = (table.time("until") - start) % DAY if "until" in table else 2 * HOUR
        if not 0 < length <= DAY / 2:
            table.refuse("until", "until must come after at, by 12 hours at most.")
        gathering = Gathering(
            place=table.choice("place", town.place, "place"), start=start, end=start + length
        )
    keywords = table.texts("keywords", MAX_TEXT_CHARACTERS, 20) or [name]
    if not all(any(map(str.isalnum, word)) for keyword in keywords for word in keyword.split("|")):
        table.refuse("keywords", "a keyword has no letters. Put one on each side of every |.")
    return News(
        name=name,
        text=table.text("text", MAX_TEXT_CHARACTERS),
        known_by=table.choices("known_by", town.person, "resident"),
        keywords=tuple(keywords),
        question=table.text("question", MAX_TEXT_CHARACTERS, f"Have you heard any news about this: {name}?"),
        gathering=gathering,
    )


def _event(table: Table, town: Scenario) -> Edit:
    minute = _moment(table, town)
    is_whisper = "resident" in table or "whisper" in table
    if is_whisper == ("object" in table or "state" in table):
        table.refuse("at", "an event has either object and state, or resident and whisper.")
    if is_whisper:
        resident = table.choice("resident", town.person, "resident")
        return Edit(minute=minute, resident=resident, text=table.text("whisper", MAX_TEXT_CHARACTERS))
    thing = table.choice("object", town.first_states, "object")
    return Edit(minute=minute, object=thing, text=table.text("state", MAX_STATE_CHARACTERS))
