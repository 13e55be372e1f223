"""A scenario with every name resolved, as a town's manifest stores it. Times are game minutes."""

import datetime
from functools import cached_property

from pydantic import BaseModel, ConfigDict

from mario_llm.town.clock import DAY, Calendar, time_of_day
from mario_llm.town.layout import Cell, lay_out, walking_minutes

IDLE = "idle"
"""The state of an object that was given none."""


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


def address(*names: str) -> str:
    """Of a room or an object in the world tree, such as `Corner Cafe: kitchen: stove`."""
    return ": ".join(names)


def names_in(an_address: str) -> list[str]:
    return an_address.split(": ")


class Room(Frozen):
    name: str
    objects: dict[str, str]
    """Each with its first state."""
    capacity: int | None = None


class Place(Frozen):
    name: str
    rooms: tuple[Room, ...]
    """One enters by the first."""
    opens: int | None = None
    closes: int | None = None

    def is_open(self, minute: int) -> bool:
        if self.opens is None or self.closes is None or self.opens == self.closes:
            return True
        return (minute - self.opens) % DAY < (self.closes - self.opens) % DAY

    @property
    def opening_hours(self) -> str:
        if self.opens is None or self.closes is None:
            return ""
        return f"{time_of_day(self.opens)}-{time_of_day(self.closes)}"

    def room(self, name: str) -> Room:
        return next(room for room in self.rooms if room.name == name)


class Person(Frozen):
    name: str
    about: str
    memories: tuple[str, ...] = ()
    home: str
    bedroom: str
    work: str | None = None
    starts_at: str
    knows: tuple[str, ...]
    """The places that they know of at the start, besides their home and work."""

    @property
    def own_places(self) -> tuple[str, ...]:
        """They know every room of these, and have a key."""
        return (self.home,) if self.work in (None, self.home) else (self.home, str(self.work))


class Gathering(Frozen):
    place: str
    start: int
    end: int


class News(Frozen):
    name: str
    text: str
    known_by: tuple[str, ...]
    keywords: tuple[str, ...]
    """A text mentions the news if it holds them all. `|` separates the spellings of one."""
    question: str
    gathering: Gathering | None = None


class Edit(Frozen):
    """A change from outside the town: an object's new state, or a resident's inner voice."""

    minute: int
    object: str | None = None
    resident: str | None = None
    text: str


class Scenario(Frozen):
    name: str
    date: datetime.date
    start: int
    hours: float
    reflect_after: float
    places: tuple[Place, ...]
    residents: tuple[Person, ...]
    news: tuple[News, ...] = ()
    events: tuple[Edit, ...] = ()

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar(self.date)

    @cached_property
    def place(self) -> dict[str, Place]:
        return {place.name: place for place in self.places}

    @cached_property
    def person(self) -> dict[str, Person]:
        return {person.name: person for person in self.residents}

    @cached_property
    def cells(self) -> dict[str, Cell]:
        return lay_out(list(self.place))

    @cached_property
    def first_states(self) -> dict[str, str]:
        """Of every object, by its address."""
        return {
            address(place.name, room.name, name): state
            for place in self.places
            for room in place.rooms
            for name, state in room.objects.items()
        }

    def walk(self, origin: str, destination: str) -> int:
        """In minutes."""
        return walking_minutes(self.cells[origin], self.cells[destination])

    def admits(self, name: str, place: str, minute: int) -> bool:
        return place in self.person[name].own_places or self.place[place].is_open(minute)
