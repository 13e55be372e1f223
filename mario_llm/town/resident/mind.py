"""Retrieve, ask and remember: what every job of a resident is done with, and the fields of its replies.

A prompt is built only from the resident's own state and memories. What a mind notes is stored when the
tick ends, so all jobs of a tick read the same memory, in whatever order they run.
"""

import itertools
import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from mario_llm.core.text import is_english, one_line
from mario_llm.llm.caller import InvalidReply
from mario_llm.llm.types import Message, Request, Schema, object_of, one_of, text_in
from mario_llm.memory.records import MAX_TEXT_CHARACTERS, Record
from mario_llm.memory.retrieval import retrieve
from mario_llm.town.calls import CallName, Context
from mario_llm.town.clock import DAY, HOUR, on_tick, parse_time
from mario_llm.town.scenario import matches
from mario_llm.town.world import Fallback, Kind, Memory

PLAIN_EMOJI = "🙂"
YES_OR_NO = one_of(("yes", "no"))

_MEMORY_CHARACTERS = {"full": 1_400, "brief": 520}
_LONGEST_MEMORY = 400
_CHARACTERS_A_MEMORY = 175
_LONGEST_ACTIVITY = 100
_LONGEST_SPEECH = 500
_CANDIDATES = 16
_OFFERED_PLACES = 20
_VOICE_LASTS = 2 * DAY
# For an embedded model. Where one answer is right, chance only does harm.
_TEMPERATURES = {"brief_rate": 0.0, "takeaway": 0.0, "appointment": 0.0, "interview": 0.3, "day": 0.4}
_USUAL_TEMPERATURE = 0.7

_WORD = "[A-Za-z0-9é'$:-]{1,18}"
_ASKING = "What|What's|Who|How|Why|When|Where|Which|Will|Can|Do|Is|Are"
# Left free, a small model asks "When is my exam?" of a neighbour who has one.
_ASKING_YOU = "((What|Who|How|Why|When|Where) (do|did|will|are|would)|Will|Can|Do|Are|Have) you"
DOING, WILL_DO = "I am busy ", "I will be "
# Where all the activities of a reply open alike, a small model writes its first again and again.
IN_TURN = tuple(f"{word} {WILL_DO}" for word in ("First", "Then", "After that", "Next"))
FROM_HOUR = {
    4: "I start the day by ",
    8: "I spend the morning ",
    11: "I spend the lunch hour ",
    13: "I spend the afternoon ",
    17: "I spend the evening ",
}
_OPENINGS = "|".join(("I am ", WILL_DO, *IN_TURN, *FROM_HOUR.values()))
_OPENING = re.compile(rf"^(?:{DOING}(?:with )?(?=[a-z]+ing\b)|{_OPENINGS})")
_MAX_EMOJI_CHARACTERS = 11
# A very small model can't write emoji, and chooses among these words by chance. Older towns let it.
_EMOJI = {
    "working": "💼",
    "eating": "🍽️",
    "drinking": "☕",
    "cooking": "🍳",
    "cleaning": "🧹",
    "washing": "🚿",
    "reading": "📖",
    "writing": "✍️",
    "talking": "💬",
    "shopping": "🛒",
    "walking": "🚶",
    "playing": "🎵",
    "gardening": "🌱",
    "repairing": "🔧",
    "resting": "😌",
}


@dataclass(frozen=True)
class Fields:
    """With `brief`, patterns keep a small model to the point. Some providers refuse them."""

    brief: bool
    language: str
    is_thrifty: bool = True

    def activity(self, opening: str = DOING) -> Schema:
        """Its first words bring a small model to a verb in -ing, and are dropped again."""
        opening = opening if self.is_thrifty or opening == WILL_DO else DOING
        return self._text(f"{opening}[a-z]{{2,14}}( {_WORD}){{0,16}}\\.", 60)

    def question(self) -> Schema:
        return self._text(f"({_ASKING_YOU if self.is_thrifty else _ASKING})(,? {_WORD}){{1,30}}\\?", 80)

    def prose(self, most_sentences: int, opening: str = "") -> Schema:
        """Given its first words, a small model goes on with them and doesn't copy its instructions."""
        rest = f"(,? {_WORD}){{0,36}}[.!?]"
        first = re.sub(r"[^\w ,']", ".", opening) + f" {_WORD}" if opening else _WORD
        return self._text(f"{first}{rest}( {_WORD}{rest}){{0,{most_sentences - 1}}}", 80 * most_sentences)

    def emoji(self) -> dict[str, Schema]:
        if not self.brief:
            return {"emoji": {"type": "string"}}
        return {} if self.is_thrifty else {"emoji": one_of(_EMOJI)}

    def _text(self, english: str, most_characters: int) -> Schema:
        if not self.brief:
            return {"type": "string"}
        if is_english(self.language):
            return {"type": "string", "pattern": f"^{english}$"}
        return {"type": "string", "minLength": 2, "maxLength": most_characters}


def read_text(reply: dict[str, Any], field: str, limit: int = _LONGEST_SPEECH) -> str:
    if text := text_in(reply, field, limit):
        return text
    raise InvalidReply(f'it has no text in "{field}"')


def read_activity(reply: dict[str, Any], field: str) -> str:
    return _OPENING.sub("", read_text(reply, field, _LONGEST_ACTIVITY)).rstrip(".。")


def read_choice(reply: dict[str, Any], field: str, choices: Collection[str]) -> str:
    """Another spelling of a choice, or a part of only one, is taken for it."""
    value = reply.get(field)
    found = matches(one_line(value, 200), choices) if isinstance(value, str) else []
    if len(found) != 1:
        raise InvalidReply(f'"{field}" must be one of: {", ".join(choices)}')
    return found[0]


def read_yes(reply: dict[str, Any], field: str) -> bool:
    value = reply.get(field)
    return value if isinstance(value, bool) else read_choice(reply, field, ("yes", "no")) == "yes"


def read_time(reply: dict[str, Any], field: str) -> int:
    minute = parse_time(reply.get(field))
    if minute is None:
        raise InvalidReply(f'"{field}" must be a time such as "14:30"')
    return on_tick(minute)


def read_number(reply: dict[str, Any], field: str, least: int, most: int) -> int | None:
    """A whole number, brought into the range."""
    match = re.match(r"\s*(\d{1,6})", str(reply.get(field)))
    return min(max(int(match[1]), least), most) if match else None


def read_emoji(reply: dict[str, Any], field: str) -> str:
    text = one_line(str(reply.get(field)), 100)
    is_emoji = text and unicodedata.category(text[0]) == "So" and len(text) <= _MAX_EMOJI_CHARACTERS
    return text if is_emoji and not any(map(str.isalnum, text)) else _EMOJI.get(text, PLAIN_EMOJI)


class Mind:
    """One resident during one job."""

    def __init__(self, context: Context, name: str) -> None:
        self.context, self.settings, self.store = context, context.settings, context.archive.store
        self.scenario, self.now = context.town.scenario, context.town.now
        self.name, self.person, self.me = name, self.scenario.person[name], context.town.residents[name]
        # An older town goes on with the requests that it began with.
        self.is_thrifty = context.request_version >= 3
        self.fields = Fields(self.settings.is_brief, self.settings.language, self.is_thrifty)
        # Another job of this tick may rewrite the resident's own.
        self.summary = self.me.summary
        self.memories: list[Memory] = []
        self.recalled: list[int] = []
        self.ratings: dict[int, float] = {}
        self.fallbacks: list[Fallback] = []

    def recall(
        self,
        *queries: str,
        most: int = 8,
        wanted: Callable[[Record], bool] = lambda _: True,
        first: Record | None = None,
    ) -> list[str]:
        """The best memories for the queries in turn, as many as fit the budget, oldest first.

        `first` takes a place before them all.
        """
        room, hour = _MEMORY_CHARACTERS[self.settings.prompt_style], self.now / HOUR
        if self.is_thrifty:
            room = min(room, max(most, 3) * _CHARACTERS_A_MEMORY)
        rankings = [retrieve(self.store, it, now=hour, limit=_CANDIDATES, owner=self.name) for it in queries]
        chosen: dict[int, str] = {}
        found = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*rankings)))
        for record in filter(None, (first, *(it.record for it in found))):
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
        request = self.request(purpose, fields, **variables)
        answer = self.context.asker.ask(self.call_name(purpose), request, read)
        if answer.value is None:
            self.fall_back(purpose, answer.problem)
        return answer.value

    def request(self, purpose: str, fields: dict[str, Schema], /, **variables: Any) -> Request:
        question = self._render(purpose, now=self.scenario.calendar.moment(self.now), **variables)
        # Half of a small model's calls are ratings. With no persona, all of them share their examples.
        is_impersonal = self.is_thrifty and purpose == "brief_rate"
        system = () if is_impersonal else (Message("system", (self.identity(),)),)
        temperature = _TEMPERATURES.get(purpose, _USUAL_TEMPERATURE)
        return Request((*system, Message("user", (question,))), object_of(fields), temperature=temperature)

    def identity(self) -> str:
        voices = [voice.text for voice in self.me.voices if self.now < voice.minute + _VOICE_LASTS]
        return self._render("resident", summary=self.summary, voices=voices)

    def call_name(self, purpose: str) -> str:
        return str(CallName(self.now, self.scenario.numbers[self.name], purpose))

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

    def emoji_for(self, activity: str) -> str:
        meant, *words = self.store.embedder.embed([activity, *_EMOJI])
        return max(zip((word @ meant for word in words), _EMOJI.values(), strict=True))[1]

    def can_reach(self, place: str) -> bool:
        """Whether they would be let in if they set out now."""
        return self.scenario.admits(self.name, place, self.now + self.scenario.walk(self.me.place, place))

    def _render(self, prompt: str, /, **variables: Any) -> str:
        common = {"name": self.name, "language": self.settings.language, "brief": self.settings.is_brief}
        return self.context.prompts.render(f"town/{prompt}", **common, **variables)
