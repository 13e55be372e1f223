"""Residents and objects through time. A track lists `[minute, value]` only where the value changes."""

from collections import defaultdict
from typing import Any

from mario_llm.report.pages.texts import Texts
from mario_llm.store.run import Run
from mario_llm.town.archive import unfold, unfounded
from mario_llm.town.founding import first_state
from mario_llm.town.history import History
from mario_llm.town.scenario import Scenario
from mario_llm.town.state import Part, Resident, Step, Tick, Town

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
        for address, thing in tick.things.items():
            user = self.people.get(thing.user or "")
            state = (self._texts.add(thing.state), user, self._texts.add(thing.use))
            _extend(self.things[address], tick.minute, state)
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
