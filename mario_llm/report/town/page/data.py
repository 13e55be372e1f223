"""All that the page's script is given. `scripts/town/data.js` reads it."""

from collections import defaultdict
from typing import Any

from mario_llm.report.pages.texts import Texts
from mario_llm.report.town.map import SIGN_HEIGHT, STREET, Box, TownMap
from mario_llm.report.town.page.tracks import Tracks
from mario_llm.store.run import Run
from mario_llm.town.clock import DAY, TICK
from mario_llm.town.history import History
from mario_llm.town.measures import TownReport
from mario_llm.town.scenario import Place, address
from mario_llm.town.spread import Spread
from mario_llm.town.state import Memory


def page_data(run: Run, history: History, report: TownReport) -> dict[str, Any]:
    return _PageData(run, history).describe(report)


class _PageData:
    def __init__(self, run: Run, history: History) -> None:
        self._history = history
        self._scenario = history.scenario
        self._last = max(history.end - TICK, history.scenario.start)
        self._map = TownMap(history.scenario)
        self._texts = Texts()
        self._tracks = Tracks(history.scenario, self._texts)
        self._tracks.follow(run, history)
        self._people = self._tracks.people

    def describe(self, report: TownReport) -> dict[str, Any]:
        scenario, tracks, people = self._scenario, self._tracks, self._people
        return {
            "start": scenario.start,
            "last": self._last,
            "tick": TICK,
            "days": [scenario.calendar.day(minute) for minute in range(0, self._last + 9 * DAY, DAY)],
            "without": report.without,
            "map": {
                "width": self._map.width,
                "height": self._map.height,
                "street": STREET,
                "sign": SIGN_HEIGHT,
            },
            "places": [self._place(place) for place in scenario.places],
            "routes": [self._map.route(*walk) for walk in tracks.walks],
            "residents": self._residents(),
            "spans": list(tracks.spans),
            "allAsleep": tracks.all_asleep,
            "talks": self._talks(),
            "edits": [edit.model_dump() for edit in self._history.edits],
            "news": [self._news(spread) for spread in report.news],
            "ties": [(*map(people.get, tie.people), tie.minute, tie.from_the_start) for tie in report.ties],
            **self._texts.to_json(),
        }

    def _place(self, place: Place) -> dict[str, Any]:
        rooms = [
            {
                "name": room.name,
                "box": _rounded(self._map.rooms[place.name][room.name]),
                "things": [
                    (name, self._texts.add(state), self._tracks.things[address(place.name, room.name, name)])
                    for name, state in room.objects.items()
                ],
            }
            for room in place.rooms
        ]
        return {
            "name": place.name,
            "box": self._map.places[place.name],
            "door": self._map.door(place.name),
            "opens": place.opens,
            "closes": place.closes,
            "hours": place.opening_hours,
            "rooms": rooms,
        }

    def _residents(self) -> list[dict[str, Any]]:
        memories = defaultdict(list)
        for minute, memory in self._history.memories:
            memories[memory.owner].append(self._memory(minute, memory))
        return [
            {
                "name": person.name,
                "colour": self._map.colours[person.name],
                "home": self._tracks.places[person.home],
                "work": self._tracks.places.get(person.work or ""),
                "memories": memories[person.name],
                **self._tracks.residents[person.name],
            }
            for person in self._scenario.residents
        ]

    def _memory(self, minute: int, memory: Memory) -> tuple[Any, ...]:
        return (
            minute,
            memory.id,
            self._texts.add(memory.kind),
            self._texts.add(memory.text),
            self._history.importance.get(memory.id),
            self._tracks.rated_at.get(memory.id, minute),
            memory.evidence,
            self._tracks.repeats[memory.id][1:],
        )

    def _talks(self) -> list[dict[str, Any]]:
        talks: dict[str, dict[str, Any]] = {}
        for minute, line in self._history.lines:
            pair = self._people[line.speaker], self._people[line.listener]
            talk = talks.setdefault(
                line.talk, {"people": pair, "place": self._tracks.places[line.place], "lines": []}
            )
            talk["lines"].append((minute, pair[0], self._texts.add(line.text)))
        return list(talks.values())

    def _news(self, spread: Spread) -> dict[str, Any]:
        event = spread.attendance
        news = next(news for news in self._scenario.news if news.name == spread.name)
        knowers = [
            {
                "who": self._people[knower.resident],
                "minute": knower.minute,
                "how": knower.how,
                "through": self._people.get(knower.through or ""),
                "words": knower.evidence,
            }
            for knower in spread.knowers
        ]
        invented = [
            {
                "who": self._people[invention.resident],
                # An interview may come after the last tick.
                "minute": min(invention.minute, self._last),
                "how": "invented",
                "where": invention.where,
                "words": invention.text,
            }
            for invention in spread.invented
        ]
        gathering = None if event is None else vars(event) | {"span": news.gathering and vars(news.gathering)}
        return {
            "name": news.name,
            "text": news.text,
            "knowers": knowers,
            "invented": invented,
            "gathering": gathering,
        }


def _rounded(box: Box) -> list[float]:
    return [round(side, 1) for side in box]
