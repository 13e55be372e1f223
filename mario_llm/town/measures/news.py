"""Who knows a piece of news, through whom, and who made it up."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from mario_llm.town.history import History
from mario_llm.town.interview import LoggedAnswer
from mario_llm.town.scenario import News, mentions_news
from mario_llm.town.world import Line, Memory

type How = Literal["from the start", "told", "saw", "whisper"]

_FROM_OUTSIDE: dict[str, How] = {"observation": "saw", "voice": "whisper"}


@dataclass(frozen=True, kw_only=True)
class Knower:
    resident: str
    minute: int
    time: str
    how: How
    through: str | None
    evidence: str
    """The words by which they know."""


@dataclass(frozen=True, kw_only=True)
class Invention:
    """The first time that a resident spoke or thought of the news with no source for it."""

    resident: str
    minute: int
    time: str
    where: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Attendance:
    place: str
    time: str
    state: Literal["to come", "under way", "over"]
    invited: tuple[str, ...]
    """Those who were told of it in a conversation before it ended."""
    accepted: tuple[str, ...]
    """Those of them who made an appointment for its place and time."""
    came: tuple[str, ...]
    """All who were there during it, for whatever reason."""


@dataclass(frozen=True, kw_only=True)
class Spread:
    name: str
    knowers: tuple[Knower, ...]
    invented: tuple[Invention, ...]
    asked: tuple[str, ...]
    """Those who were asked about it by `town report --ask`."""
    say_they_know: tuple[str, ...]
    attendance: Attendance | None


def spreads(history: History) -> tuple[Spread, ...]:
    return tuple(_Tracer(history, news).trace() for news in history.scenario.news)


class _Tracer:
    """Knowing takes an unbroken chain to a true source. To repeat another's invention is neither."""

    def __init__(self, history: History, news: News) -> None:
        self._history = history
        self._news = news
        self._calendar = history.scenario.calendar
        self._mentions = mentions_news(news)
        self._knowers: dict[str, Knower] = {}
        self._invented: dict[str, Invention] = {}
        self._has_source: set[str] = set()
        self._told_at: dict[str, int] = {}
        self._said: defaultdict[tuple[str, str], str] = defaultdict(str)
        self._says_known: dict[str, bool] = {}

    def trace(self) -> Spread:
        history, scenario = self._history, self._history.scenario
        for person in scenario.residents:
            first = next(filter(self._mentions, scenario.first_memories(person)), None)
            if first is not None or person.name in self._news.known_by:
                self._learn(person.name, scenario.start, "from the start", None, first or self._news.text)
        # Within a minute: an interview comes before the tick, and in it seeing, then speaking, then thinking.
        happenings: list[list[tuple[int, LoggedAnswer | Memory | Line]]] = [
            [(answer.minute, answer) for answer in history.answers],
            [(minute, memory) for minute, memory in history.memories if memory.kind in _FROM_OUTSIDE],
            [*history.lines],
            [
                (minute, m)
                for minute, m in history.memories
                if m.kind not in (*_FROM_OUTSIDE, "identity", "heard")
            ],
        ]
        for minute, happening in heapq.merge(*happenings, key=lambda pair: pair[0]):
            match happening:
                case LoggedAnswer():
                    self._answer(happening)
                case Line():
                    self._hear(minute, happening)
                case Memory():
                    self._remember(minute, happening)
        return Spread(
            name=self._news.name,
            knowers=tuple(self._knowers.values()),
            invented=tuple(self._invented.values()),
            asked=tuple(name for name in scenario.person if name in self._says_known),
            say_they_know=tuple(name for name in scenario.person if self._says_known.get(name)),
            attendance=self._attendance(),
        )

    def _answer(self, answer: LoggedAnswer) -> None:
        if answer.news == self._news.name:
            is_claim = self._says_known[answer.resident] = bool(answer.says_they_know)
        else:
            # A denial repeats the words of its question.
            is_claim = self._mentions(answer.answer) and not self._mentions(answer.question)
        # The interview hears a whisper that only the next tick stores.
        edits = (*self._history.edits, *self._history.waiting_edits)
        voices = (e.text for e in edits if e.resident == answer.resident and e.minute <= answer.minute)
        if is_claim and not any(map(self._mentions, voices)):
            self._claim(answer.resident, answer.minute, "interview", answer.answer)

    def _hear(self, minute: int, line: Line) -> None:
        if self._mentions(line.text):
            self._claim(line.speaker, minute, "conversation", line.text)
        self._said[line.talk, line.speaker] += f" {line.text}"
        if self._mentions(said := self._said[line.talk, line.speaker].strip()):
            self._has_source.add(line.listener)
            if line.speaker in self._knowers:
                self._told_at.setdefault(line.listener, minute)
                if self._history.settings.remembers:
                    evidence = line.text if self._mentions(line.text) else said
                    self._learn(line.listener, minute, "told", line.speaker, evidence)

    def _remember(self, minute: int, memory: Memory) -> None:
        if not self._mentions(memory.text):
            return
        if memory.kind not in _FROM_OUTSIDE:
            self._claim(memory.owner, minute, memory.kind, memory.text)
        elif memory.source is None or memory.source in self._knowers:
            self._learn(memory.owner, minute, _FROM_OUTSIDE[memory.kind], memory.source, memory.text)
        else:
            self._has_source.add(memory.owner)

    def _learn(self, name: str, minute: int, how: How, through: str | None, evidence: str) -> None:
        self._has_source.add(name)
        time = self._calendar.short(minute)
        knower = Knower(resident=name, minute=minute, time=time, how=how, through=through, evidence=evidence)
        earlier = self._knowers.get(name)
        # Who walks in on it and is told in the same tick knows it from the telling.
        if earlier is None or (earlier.minute, earlier.how, how) == (minute, "saw", "told"):
            self._knowers[name] = knower

    def _claim(self, name: str, minute: int, where: str, text: str) -> None:
        if name not in self._has_source:
            invention = Invention(
                resident=name, minute=minute, time=self._calendar.short(minute), where=where, text=text
            )
            self._invented.setdefault(name, invention)

    def _attendance(self) -> Attendance | None:
        history, event = self._history, self._news.gathering
        if event is None:
            return None
        hosts = {name for name, knower in self._knowers.items() if knower.how == "from the start"}
        guests = [name for name in history.scenario.person if name not in hosts]

        def has_accepted(name: str) -> bool:
            promises = history.appointments[name]
            return any(
                p.place == event.place and p.start < event.end and event.start < p.end for p in promises
            )

        invited = tuple(name for name in guests if self._told_at.get(name, event.end) < event.end)
        return Attendance(
            place=event.place,
            time=self._calendar.moment(event.start),
            state="to come"
            if history.end <= event.start
            else "under way"
            if history.end < event.end
            else "over",
            invited=invited,
            accepted=tuple(filter(has_accepted, invited)),
            came=tuple(name for name in history.scenario.person if name in history.present[self._news.name]),
        )
