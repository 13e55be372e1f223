"""The town before its first tick: where everyone stands, what they know, and their first memories."""

from mario_llm.base.text import one_line
from mario_llm.memory.words import sentences
from mario_llm.town.acting import usual_night
from mario_llm.town.day_plan import MAX_SUMMARY_CHARACTERS
from mario_llm.town.scenario import Person, Scenario
from mario_llm.town.state import Memory, Resident

_LONGEST_MEMORY = 1_000


def first_state(scenario: Scenario, person: Person) -> Resident:
    bedtime, wakes = usual_night(scenario.start)
    venues = (
        news.gathering.place for news in scenario.news if news.gathering and person.name in news.known_by
    )
    return Resident(
        place=person.starts_at,
        room=scenario.place[person.starts_at].rooms[0].name,
        summary=one_line(person.about, MAX_SUMMARY_CHARACTERS),
        bedtime=bedtime,
        wakes=wakes,
        places=tuple(dict.fromkeys((*person.own_places, *venues, *person.knows))),
        rooms={name: tuple(room.name for room in scenario.place[name].rooms) for name in person.own_places},
    )


def first_texts(scenario: Scenario, person: Person) -> list[str]:
    about = [one_line(sentence, _LONGEST_MEMORY) for sentence in sentences(person.about)]
    return [*about, *person.memories, *(news.text for news in scenario.news if person.name in news.known_by)]


def first_memories(scenario: Scenario) -> list[Memory]:
    return [
        Memory(owner=person.name, kind="identity", text=text)
        for person in scenario.residents
        for text in first_texts(scenario, person)
    ]
