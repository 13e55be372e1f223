"""From a bundled name or a user's TOML file to a scenario. See docs/scenarios.md."""

import datetime
import os
import re
from collections.abc import Collection
from pathlib import Path

from mario_llm.base.errors import UsageError, did_you_mean
from mario_llm.base.files import MEGABYTE, parse_toml, read_text
from mario_llm.base.paths import as_path
from mario_llm.town.clock import DAY, HOUR
from mario_llm.town.layout import Cell, lay_out
from mario_llm.town.scenario import IDLE, Edit, Gathering, News, Person, Place, Room, Scenario
from mario_llm.town.settings import MAX_HOURS
from mario_llm.town.tables import MAX_NAME_CHARACTERS, Source, Table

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
    cells = lay_out(list(places))
    private = {person.home for person in people} - {name for name in places if places[name].opening_hours}
    public = [name for name in places if name not in private]
    town = Scenario(
        name=top.text("name", MAX_NAME_CHARACTERS, path.stem[:MAX_NAME_CHARACTERS]),
        date=top.date("date", _FIRST_DAY),
        start=top.time("start", "7:00"),
        hours=top.number("hours", 0.05, MAX_HOURS, 2),
        reflect_after=top.number("reflect_after", 10, 100_000, 150),
        places=tuple(places.values()),
        residents=tuple(_knowing_the_streets(person, public, cells) for person in people),
    )
    news = top.tables("news", "news", _NEWS_KEYS, 50, lambda table: _news(table, town))
    events = top.tables("events", "event", _EVENT_KEYS, _MOST_ENTRIES, lambda table: _event(table, town))
    return town.model_copy(update={"news": tuple(news), "events": tuple(events)})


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


def _knowing_the_streets(person: Person, public: list[str], cells: dict[str, Cell]) -> Person:
    """Unless the file says otherwise, one knows of the public places nearest to home."""
    if person.knows:
        return person
    column, row = cells[person.home]
    nearest = sorted(public, key=lambda name: abs(cells[name][0] - column) + abs(cells[name][1] - row))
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
