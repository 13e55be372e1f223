"""The fields of a resident's replies, and how to read them."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from mario_llm.base.text import is_english, one_line
from mario_llm.models.reply_json import InvalidReply
from mario_llm.models.schemas import Schema, one_of, text_in
from mario_llm.town import names
from mario_llm.town.clock import on_tick, parse_time

MAX_ACTIVITY_CHARACTERS = 100
MAX_SPEECH_CHARACTERS = 500
PLAIN_EMOJI = "🙂"
YES_OR_NO = one_of(("yes", "no"))

_WORD = "[A-Za-z0-9é'$:-]{1,18}"
_ASKING = "What|What's|Who|How|Why|When|Where|Which|Will|Can|Do|Is|Are"
_DOING, _WILL_DO = "I am busy ", "I will be "
_OPENING = re.compile(rf"^(?:{_DOING}(?:with )?(?=[a-z]+ing\b)|I am |{_WILL_DO})")
_MAX_EMOJI_CHARACTERS = 11
# A very small model can't write emoji, but it can choose a word.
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

    def activity(self, is_future: bool = False) -> Schema:
        """Its first words bring a small model to a verb in -ing, and are dropped again."""
        return self._text(f"{_WILL_DO if is_future else _DOING}[a-z]{{2,14}}( {_WORD}){{0,16}}\\.", 60)

    def question(self) -> Schema:
        return self._text(f"({_ASKING})(,? {_WORD}){{1,30}}\\?", 80)

    def prose(self, most_sentences: int, opening: str = "") -> Schema:
        """Given its first words, a small model goes on with them and doesn't copy its instructions."""
        rest = f"(,? {_WORD}){{0,36}}[.!?]"
        first = re.sub(r"[^\w ,']", ".", opening) + f" {_WORD}" if opening else _WORD
        return self._text(f"{first}{rest}( {_WORD}{rest}){{0,{most_sentences - 1}}}", 80 * most_sentences)

    def emoji(self) -> Schema:
        return one_of(_EMOJI) if self.brief else {"type": "string"}

    def _text(self, english: str, most_characters: int) -> Schema:
        if not self.brief:
            return {"type": "string"}
        if is_english(self.language):
            return {"type": "string", "pattern": f"^{english}$"}
        return {"type": "string", "minLength": 2, "maxLength": most_characters}


def read_text(reply: dict[str, Any], field: str, limit: int = MAX_SPEECH_CHARACTERS) -> str:
    if text := text_in(reply, field, limit):
        return text
    raise InvalidReply(f'it has no text in "{field}"')


def read_activity(reply: dict[str, Any], field: str) -> str:
    return _OPENING.sub("", read_text(reply, field, MAX_ACTIVITY_CHARACTERS)).rstrip(".。")


def read_choice(reply: dict[str, Any], field: str, choices: Collection[str]) -> str:
    """Another spelling of a choice, or a part of only one, is taken for it."""
    value = reply.get(field)
    found = names.matches(one_line(value, 200), choices) if isinstance(value, str) else []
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
