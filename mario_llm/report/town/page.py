"""The page of a town."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from mario_llm.core.run import Run
from mario_llm.core.text import counted, dollars
from mario_llm.report.pages.document import Texts, script_json, write_page
from mario_llm.report.town.map import SIGN_HEIGHT, STREET, Box, TownMap
from mario_llm.town.archive import unfold, unfounded
from mario_llm.town.clock import DAY, TICK
from mario_llm.town.history import History
from mario_llm.town.measures.news import Spread
from mario_llm.town.measures.summary import CAVEAT, TownReport, measure
from mario_llm.town.resident.act import first_state
from mario_llm.town.scenario import Place, Scenario, address
from mario_llm.town.world import Memory, Part, Resident, Step, Tick, Town

# § Residents and objects through time. A track lists `[minute, value]` only where the value changes.

_PLANS = ("day", "hours", "steps", "appointments")

type _Track = list[tuple[int, Any]]


class Tracks:
    """Residents and places are given by their number in the scenario, and texts by theirs in `texts`."""

    def __init__(self, scenario: Scenario, texts: Texts) -> None:
        self.people = {name: number for number, name in enumerate(scenario.person)}
        self.places = {name: number for number, name in enumerate(scenario.place)}
        self.residents: dict[str, defaultdict[str, _Track]] = {n: defaultdict(list) for n in self.people}
        self.things: defaultdict[str, _Track] = defaultdict(list)
        self.spans: dict[tuple[int, ...], int] = {}
        """The parts of all plans, each once."""
        self.walks: dict[tuple[str, str], int] = {}
        self.all_asleep: _Track = []
        self.rated_at: dict[int, int] = {}
        self.repeats: defaultdict[int, list[int]] = defaultdict(list)
        """By memory, each minute at which it was stored."""
        self._texts = texts
        # A town that was stopped at once has not even stored its founding.
        for person in scenario.residents:
            me = first_state(scenario, person)
            self._add_resident(scenario.start, person.name, me, vars(me))

    def follow(self, run: Run, history: History) -> None:
        town = unfounded(run)
        for tick in unfold(run, town):
            if town.now > history.end:
                break  # it is still running, and has gone on since its history was read
            self._add(tick, town)

    def _add(self, tick: Tick, town: Town) -> None:
        for name, changed in tick.residents.items():
            self._add_resident(tick.minute, name, town.residents[name], changed)
        for where, thing in tick.things.items():
            user = self.people.get(thing.user or "")
            state = (self._texts.add(thing.state), user, self._texts.add(thing.use))
            _extend(self.things[where], tick.minute, state)
        for memory in tick.memories:
            self.repeats[memory.id].append(tick.minute)
        self.rated_at |= dict.fromkeys(tick.ratings, tick.minute)
        is_night = all(me.asleep_until is not None for me in town.residents.values())
        _extend(self.all_asleep, tick.minute, is_night)

    def _add_resident(self, minute: int, name: str, me: Resident, changed: dict[str, Any]) -> None:
        tracks, text = self.residents[name], self._texts.add
        _extend(tracks["where"], minute, self._where(me))
        _extend(tracks["doing"], minute, (text(me.activity), text(me.emoji)))
        _extend(tracks["asleep"], minute, me.asleep_until is not None)
        _extend(tracks["summary"], minute, text(me.summary))
        for plan in _PLANS:
            if plan in changed:
                _extend(tracks[plan], minute, [self._span(span) for span in getattr(me, plan)])

    def _where(self, me: Resident) -> tuple[int, ...]:
        """A place and a room, or a destination, a route and the times of the walk."""
        if me.walk is None:
            return self.places[me.place], self._texts.add(me.room or "")
        route = self.walks.setdefault((me.walk.origin, me.place), len(self.walks))
        return self.places[me.place], route, me.walk.start, me.walk.end

    def _span(self, span: Part | Step) -> int:
        if isinstance(span, Step):
            words = [span.activity, ": ".join(filter(None, (span.room, span.object))), span.emoji]
        else:
            words = [span.activity, span.place]
        return self.spans.setdefault((span.start, span.end, *map(self._texts.add, words)), len(self.spans))


def _extend(track: _Track, minute: int, value: Any) -> None:
    if track and track[-1][0] == minute:
        track.pop()
    if not track or track[-1][1] != value:
        track.append((minute, value))


# § All that the page's script is given. `scripts/town/data.js` reads it.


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


# § Write the page, and word what it says of the town as a whole.

# They share one scope, in this order.
_SCRIPTS = (
    *("data", "parts", "clock", "timeline"),
    *("ground", "camera", "seats", "figures", "bubbles"),
    *("plans", "memories", "panel", "transcript", "news", "ties", "main"),
)
# A stored message may name a server, so it stays out.
_STOPS = {
    "budget": "The town reached its spending cap.",
    "error": "The town was stopped by its model's failures.",
    "interrupted": "The town was interrupted.",
}
_NO_RESULT = "The town was killed, or was still running when this page was written."


def write_town_page(run: Run) -> Path:
    outcome = (run.result() or {}).get("outcome")
    history = History.read(run)
    report = measure(run, history)
    waiting = len(history.waiting_edits)
    return write_page(
        run.path,
        "town.html",
        ["town.css", "town_map.css"],
        ["dom.js", *(f"town/{name}.js" for name in _SCRIPTS)],
        report=report,
        origin=_origin(run, history),
        totals=_totals(report),
        why_unfinished="" if outcome == "finished" else _STOPS.get(str(outcome), _NO_RESULT),
        waiting=counted(waiting, "change") if waiting else "",
        caveat=CAVEAT,
        data=script_json(page_data(run, history, report)),
    )


def _origin(run: Run, history: History) -> str:
    match run.manifest.get("forked_from"):
        case {"run": str(parent), "minute": int(minute)}:
            return f"forked from {parent} at {history.scenario.calendar.short(minute)}"
    return ""


def _totals(report: TownReport) -> list[str]:
    return [
        counted(report.residents, "resident"),
        f"{round(report.hours, 2):g} h",
        counted(report.conversations, "conversation"),
        *([f"{counted(report.edits, 'change')} from outside"] if report.edits else []),
        counted(report.calls, "call"),
        counted(report.tokens, "token"),
        dollars(report.cost_usd),
        f"{counted(report.fallbacks, 'fallback')} ({report.fallback_rate:.1%})",
    ]
