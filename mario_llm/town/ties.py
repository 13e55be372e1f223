"""Who is acquainted with whom, and since when."""

import bisect
import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass

from mario_llm.town.clock import HOUR
from mario_llm.town.founding import first_texts
from mario_llm.town.history import History
from mario_llm.town.mentions import named_in


@dataclass(frozen=True, kw_only=True)
class Tie:
    people: tuple[str, str]
    minute: int
    from_the_start: bool
    """They share a home, or the first memories of each name the other. Otherwise they have talked."""
    conversations: int
    lines: int


@dataclass(frozen=True, kw_only=True)
class Density:
    minute: int
    time: str
    ties: int
    density: float
    """The share of all pairs that are acquainted."""


def ties(history: History) -> tuple[Tie, ...]:
    """In the order in which they came about."""
    first = _first_ties(history)
    since = dict.fromkeys(sorted(first), history.scenario.start)
    talks: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for minute, line in history.lines:
        pair = _pair(line.speaker, line.listener)
        since.setdefault(pair, minute)
        talks[pair][line.talk] += 1
    return tuple(
        Tie(
            people=pair,
            minute=minute,
            from_the_start=pair in first,
            conversations=len(talks[pair]),
            lines=talks[pair].total(),
        )
        for pair, minute in since.items()
    )


def density_by_hour(history: History, found: tuple[Tie, ...]) -> tuple[Density, ...]:
    people = len(history.scenario.residents)
    pairs = max(people * (people - 1) // 2, 1)
    # A tie that was made during a tick counts from its end.
    minutes = [tie.minute + (not tie.from_the_start) for tie in found]
    return tuple(
        Density(
            minute=minute,
            time=history.scenario.calendar.short(minute),
            ties=(count := bisect.bisect_right(minutes, minute)),
            density=round(count / pairs, 4),
        )
        for minute in (*range(history.scenario.start, history.end, HOUR), history.end)
    )


def _first_ties(history: History) -> set[tuple[str, str]]:
    scenario = history.scenario
    find = named_in(list(scenario.person))
    named = {person.name: find("\n".join(first_texts(scenario, person))) for person in scenario.residents}
    homes = defaultdict(list)
    for person in scenario.residents:
        homes[person.home].append(person.name)
    mutual = {_pair(one, other) for one in named for other in named[one] - {one} if one in named[other]}
    return mutual | {_pair(*pair) for mates in homes.values() for pair in itertools.combinations(mates, 2)}


def _pair(one: str, other: str) -> tuple[str, str]:
    return (one, other) if one < other else (other, one)
