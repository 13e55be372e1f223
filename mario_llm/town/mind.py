"""A resident's means to think during one job of one tick: recall, ask and take note.

A prompt is built only from the resident's own state and memories. What a mind notes is stored when the
tick ends, so all jobs of a tick read the same memory, in whatever order they run.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mario_llm.base.prompts import Prompts
from mario_llm.base.text import one_line
from mario_llm.memory.records import MAX_TEXT_CHARACTERS, Record
from mario_llm.memory.retrieval import retrieve
from mario_llm.memory.store import MemoryStore
from mario_llm.models.schemas import Schema, object_of
from mario_llm.models.types import Message, Request
from mario_llm.town.asking import Asker, CallName
from mario_llm.town.clock import DAY, HOUR
from mario_llm.town.fields import Fields
from mario_llm.town.scenario import Scenario
from mario_llm.town.settings import TownSettings
from mario_llm.town.state import Fallback, Kind, Memory, Resident

_MEMORY_CHARACTERS = {"full": 1_400, "brief": 520}
_LONGEST_MEMORY = 400
_CANDIDATES = 16
_OFFERED_PLACES = 20
_VOICE_LASTS = 2 * DAY
# For an embedded model. Where one answer is right, chance only does harm.
_TEMPERATURES = {"brief_rate": 0.0, "takeaway": 0.0, "appointment": 0.0, "interview": 0.3, "day": 0.4}
_USUAL_TEMPERATURE = 0.7


@dataclass(frozen=True)
class Faculties:
    """What all the minds of a town think with."""

    scenario: Scenario
    settings: TownSettings
    store: MemoryStore
    prompts: Prompts
    asker: Asker

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.scenario.person)}


class Mind:
    def __init__(self, faculties: Faculties, name: str, me: Resident, now: int) -> None:
        self.faculties = faculties
        self.scenario = faculties.scenario
        self.settings = faculties.settings
        self.fields = Fields(self.settings.is_brief, self.settings.language)
        self.name = name
        self.person = self.scenario.person[name]
        self.me = me
        self.now = now
        # Another job of this tick may rewrite the resident's own.
        self.summary = me.summary
        self.memories: list[Memory] = []
        self.recalled: list[int] = []
        self.ratings: dict[int, float] = {}
        self.fallbacks: list[Fallback] = []

    def recall(
        self, *queries: str, most: int = 8, wanted: Callable[[Record], bool] = lambda _: True
    ) -> list[str]:
        """The best memories for the queries in turn, as many as fit the budget, oldest first."""
        store, room = self.faculties.store, _MEMORY_CHARACTERS[self.settings.prompt_style]
        rankings = [
            retrieve(store, query, now=self.now / HOUR, limit=_CANDIDATES, owner=self.name)
            for query in queries
        ]
        chosen: dict[int, str] = {}
        for found in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*rankings))):
            record = found.record
            text = one_line(record.text, _LONGEST_MEMORY)
            if record.kind != "identity" and not self.settings.is_brief:
                text = f"({self.scenario.calendar.short(round(record.created * HOUR))}) {text}"
            if record.id in chosen or record.text in self.summary or len(text) > room or not wanted(record):
                continue
            chosen[record.id] = text
            room -= len(text)
            if len(chosen) == most:
                break
        self.recalled += chosen
        return [chosen[record_id] for record_id in sorted(chosen)]

    def remember(self, kind: Kind, text: str, **details: Any) -> None:
        self.memories.append(
            Memory(owner=self.name, kind=kind, text=one_line(text, MAX_TEXT_CHARACTERS), **details)
        )

    def ask[T](
        self,
        purpose: str,
        fields: dict[str, Schema],
        read: Callable[[dict[str, Any]], T],
        /,
        **variables: Any,
    ) -> T | None:
        """Render the prompt `town/PURPOSE` and ask. None, counted as a fallback, if no reply is of use."""
        request = self.request(purpose, fields, variables)
        answer = self.faculties.asker.ask(self.call_name(purpose), request, read)
        if answer.value is None:
            self.fall_back(purpose, answer.problem)
        return answer.value

    def request(self, purpose: str, fields: dict[str, Schema], variables: dict[str, Any]) -> Request:
        common = {
            "name": self.name,
            "now": self.scenario.calendar.moment(self.now),
            "language": self.settings.language,
            "brief": self.settings.is_brief,
        }
        question = self.faculties.prompts.render(f"town/{purpose}", **common, **variables)
        messages = (Message("system", (self.identity(),)), Message("user", (question,)))
        return Request(
            messages, object_of(fields), temperature=_TEMPERATURES.get(purpose, _USUAL_TEMPERATURE)
        )

    def identity(self) -> str:
        voices = [voice.text for voice in self.me.voices if self.now < voice.minute + _VOICE_LASTS]
        return self.faculties.prompts.render(
            "town/resident",
            name=self.name,
            summary=self.summary,
            voices=voices,
            language=self.settings.language,
            brief=self.settings.is_brief,
        )

    def call_name(self, purpose: str) -> str:
        return str(CallName(self.now, self.faculties.numbers[self.name], purpose))

    def fall_back(self, purpose: str, problem: str) -> None:
        self.fallbacks.append(Fallback(resident=self.name, call=purpose, problem=problem))

    def places(self) -> list[str]:
        """Those that a prompt offers."""
        promised = (appointment.place for appointment in self.me.appointments)
        return list(dict.fromkeys((*self.person.own_places, *promised, *self.me.places)))[:_OFFERED_PLACES]

    def describe(self, place: str) -> str:
        role = "your home" if place == self.person.home else "your work" if place == self.person.work else ""
        hours = self.scenario.place[place].opening_hours
        notes = ", ".join(filter(None, (role, hours and f"open {hours}")))
        return f"{place} ({notes})" if notes else place

    def can_reach(self, place: str) -> bool:
        """Whether they would be let in if they set out now."""
        return self.scenario.admits(self.name, place, self.now + self.scenario.walk(self.me.place, place))
