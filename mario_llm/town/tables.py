"""Read typed values from the tables of a scenario file, and name the line of any that is wrong."""

import datetime
import itertools
import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from mario_llm.base.errors import UsageError, did_you_mean
from mario_llm.base.text import one_line
from mario_llm.town import names
from mario_llm.town.clock import DAY, on_tick, parse_time

MAX_NAME_CHARACTERS = 60

_HEADER = re.compile(r"\s*\[\[\s*([\w.]+)\s*\]\]")


@dataclass(frozen=True)
class Source:
    """The stretch of the file's lines in which a table is written."""

    file: str
    lines: Sequence[str]
    start: int
    end: int

    def line_with(self, pattern: str) -> int | None:
        search = re.compile(pattern, re.IGNORECASE).search
        numbers = range(self.start, self.end)
        return next((n for n in numbers if search(line := self.lines[n]) and not _is_comment(line)), None)

    def sections(self, key: str) -> list["Source"]:
        """One for each `[[key]]` header."""
        headers = [
            (number, match[1].lower().split("."))
            for number in range(self.start, self.end)
            if (match := _HEADER.match(self.lines[number]))
        ]
        borders = [(number, path[-1]) for number, path in headers if key not in path[:-1]]
        return [
            Source(self.file, self.lines, start, end)
            for (start, name), (end, _) in itertools.pairwise([*borders, (self.end, "")])
            if name == key
        ]


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


class Table:
    """Keys may be in any letter case. A getter without a default requires its key."""

    def __init__(self, values: dict[str, Any], keys: Collection[str], label: str, source: Source) -> None:
        self._label = label
        self._source = source
        self._values: dict[str, Any] = {}
        for written, value in values.items():
            key = re.sub("[- ]", "_", written.strip().lower())
            if key in self._values:
                self.refuse(key, f"{key} is given twice. Remove one.")
            if key not in keys:
                hint = did_you_mean(key[:80], keys) or f" It takes: {', '.join(keys)}."
                self.refuse(key, f"{one_line(written, 60)!r} is no key here.{hint}")
            self._values[key] = value

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def refuse(self, key: str, problem: str) -> NoReturn:
        spelled = re.escape(key[:80]).replace("_", "[-_ ]")
        line = self._source.line_with(rf"(^|[\s{{,\"'\[]){spelled}[\"']?\s*(=|\]\])")
        number = 1 + (self._source.start if line is None else line)
        place = f", line {number}" if line is not None or self._label else ""
        raise UsageError(f"{self._source.file}{place}{self._label and f' ({self._label})'}: {problem}")

    def text(self, key: str, limit: int, default: str | None = None) -> str:
        return self._text(key, self._get(key, default), limit) if key in self or default is None else default

    def name(self) -> str:
        name = self.text("name", MAX_NAME_CHARACTERS)
        if ":" in name or not any(map(str.isalnum, name)):
            self.refuse("name", f"{name!r} can't be a name. Use letters, and no colon.")
        return name

    def texts(self, key: str, limit: int, most: int) -> list[str]:
        return [self._text(key, value, limit) for value in self._list(key, most)]

    def choice(self, key: str, choices: Collection[str], what: str, default: str | None = None) -> str:
        return self._find(key, self.text(key, 200, default), choices, what)

    def choices(self, key: str, choices: Collection[str], what: str) -> tuple[str, ...]:
        found = (self._find(key, text, choices, what) for text in self.texts(key, 200, len(choices) + 100))
        return tuple(dict.fromkeys(found))

    def number(self, key: str, least: float, most: float, default: float | None = None) -> float:
        value = self._get(key, default)
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not least <= number <= most:
            self.refuse(key, f"{key} must be a number from {least:g} to {most:g}, not {_shown(value)}.")
        return number

    def whole(self, key: str, least: int, most: int, default: int | None = None) -> int:
        number = self.number(key, least, most, default)
        if not number.is_integer():
            self.refuse(key, f"{key} must be a whole number, not {number:g}.")
        return int(number)

    def time(self, key: str, default: str | None = None) -> int:
        """The minute of the day, on the nearest tick."""
        value = self._get(key, default)
        # As a number, 7.30 and 7.5 can't be told apart from what they might mean.
        minute = None if isinstance(value, float) else parse_time(value)
        if minute is None:
            self.refuse(key, f'{key} = {_shown(value)} is no time of day. Write it like "7am" or "19:30".')
        return on_tick(minute) % DAY

    def date(self, key: str, default: datetime.date) -> datetime.date:
        value = self._get(key, default)
        try:
            date = datetime.date.fromisoformat(str(value).strip()[:10])
        except ValueError:
            date = datetime.date.max
        if date.year >= datetime.MAXYEAR - 1:
            self.refuse(key, f"{key} = {_shown(value)} is no date. Write it like 2023-02-13.")
        return date

    def tables[T](
        self, key: str, what: str, keys: Collection[str], most: int, read: Callable[["Table"], T]
    ) -> list[T]:
        """A plain name stands for a table with only that name. Two of one name are refused."""
        entries = self._list(key, most)
        sections = self._source.sections(key)
        results, taken = [], set()
        for number, entry in enumerate(entries):
            values = {"name": entry} if isinstance(entry, str) else entry
            if not isinstance(values, dict):
                self.refuse(key, f"each {what} must be a table, not {_shown(entry)}.")
            name = next((str(v) for k, v in values.items() if k.lower() == "name"), "")
            label = f"{what} {one_line(name, MAX_NAME_CHARACTERS)!r}" if name else f"{what} {number + 1}"
            source = sections[number] if len(sections) == len(entries) else self._inline(name, len(entries))
            table = Table(values, keys, ", ".join(filter(None, (self._label, label))), source)
            results.append(read(table))
            if name and names.spelling(name) in taken:
                table.refuse("name", f"another {what} has this name. Give each its own.")
            taken.add(names.spelling(name))
        return results

    def _inline(self, name: str, siblings: int) -> Source:
        source = self._source
        # Searching for each of very many entries would take quadratic time.
        is_cheap = name and siblings * (source.end - source.start) < 100_000
        line = source.line_with(f"[\"']{re.escape(name[:MAX_NAME_CHARACTERS])}") if is_cheap else None
        return source if line is None else Source(source.file, source.lines, line, source.end)

    def _get(self, key: str, default: object) -> Any:
        if key not in self and default is None:
            self.refuse(key, f"{key} is missing. Add a line `{key} = ...`.")
        return self._values.get(key, default)

    def _list(self, key: str, most: int) -> list[Any]:
        value = self._values.get(key, [])
        values = value if isinstance(value, list) else [value]
        if len(values) > most:
            self.refuse(key, f"{key} has {len(values):,} entries, over the limit of {most:,}.")
        return values

    def _text(self, key: str, value: object, limit: int) -> str:
        if not isinstance(value, str):
            self.refuse(key, f"{key} must be text in quotes, not {_shown(value)}.")
        text = one_line(value)
        if not text:
            self.refuse(key, f"{key} is empty. Write something in it.")
        if len(text) > limit:
            self.refuse(key, f"{key} has {len(text):,} characters, over the limit of {limit:,}.")
        return text

    def _find(self, key: str, text: str, choices: Collection[str], what: str) -> str:
        try:
            return names.find(text, choices, what)
        except UsageError as error:
            self.refuse(key, f"{key} is wrong. {error}")


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    return one_line(repr(value) if isinstance(value, str) else str(value), 60)
