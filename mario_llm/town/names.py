"""Find the resident, place or object that a user or a model means."""

import difflib
import re
from collections.abc import Collection, Iterable

from mario_llm.base.errors import UsageError
from mario_llm.base.text import one_line
from mario_llm.memory.records import normalised
from mario_llm.town.scenario import names_in

_LISTED = 6


def spelling(name: str) -> str:
    """The same for names that differ in case, width, spacing or a leading `the`."""
    return normalised(name.replace("’", "'")).removeprefix("the ")


def matches(written: str, choices: Collection[str]) -> list[str]:
    """The choices that are spelled like this or, failing that, that hold its words or levels in order."""
    if written in choices:
        return [written]
    levels = _levels(written)
    if exact := [choice for choice in choices if _unspaced(_levels(choice)) == _unspaced(levels)]:
        return exact
    if by_level := [choice for choice in choices if _ends_in(_levels(choice), levels)]:
        return by_level
    words = _words(written)
    return [choice for choice in choices if words and _holds(_words(choice), words)]


def find(written: str, choices: Collection[str], what: str) -> str:
    """Raises `UsageError` unless exactly one choice is meant."""
    found = matches(written, choices)
    if len(found) == 1:
        return found[0]
    shown = one_line(written, 80)
    if found:
        raise UsageError(f"{shown!r} could be more than one {what}: {_some(found)}. Write it in full.")
    spellings = {part: choice for choice in choices for part in (*_levels(choice)[-1:], spelling(choice))}
    if nearest := difflib.get_close_matches(spelling(shown), list(spellings), n=1):
        raise UsageError(f"There is no {what} {shown!r}. Did you mean {spellings[nearest[0]]!r}?")
    raise UsageError(f"There is no {what} {shown!r}. Choose from: {_some(list(choices)) or 'none'}.")


def held_by(text: str, choices: Iterable[str]) -> list[str]:
    """The choices that a text names in full."""
    words = spelling(text)
    return [choice for choice in choices if spelling(choice) in words]


def _levels(name: str) -> list[str]:
    return [spelling(level) for level in names_in(name.replace(":", ": ").replace("/", ": "))]


def _unspaced(levels: list[str]) -> list[str]:
    return [level.replace(" ", "") for level in levels]


def _words(name: str) -> list[str]:
    return re.findall(r"\w+", " ".join(_levels(name)))


def _ends_in(levels: list[str], wanted: list[str]) -> bool:
    return levels[-1] == wanted[-1] and _holds(levels, wanted)


def _holds(parts: list[str], wanted: list[str]) -> bool:
    remaining = iter(parts)
    return all(part in remaining for part in wanted)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(repr, names[:_LISTED])) + more
