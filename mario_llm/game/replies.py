"""The JSON schemas that a model must answer in, and the reading of its answers."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from mario_llm.base.text import is_english, one_line
from mario_llm.game.actions import ACTION_WORDS, Action, Move, parse_action, whole_number
from mario_llm.game.protocols import MAX_HOLD
from mario_llm.models.reply_json import InvalidReply
from mario_llm.models.schemas import Schema, one_of

MAX_TEXT_CHARACTERS = 1500
# A small model does better with a few holds than with any number.
BRIEF_HOLDS = (20, 32, 8)


def action_field(actions: Sequence[Action]) -> Schema:
    return one_of(action.word for action in actions)


def brief_hold_field(advised: Iterable[int] = ()) -> Schema:
    return {"type": "integer", "enum": list(dict.fromkeys((*BRIEF_HOLDS, *advised)))}


def sentence_field(opening: str, most_words: int, language: str) -> Schema:
    """Given its first words, a small model goes on with them and doesn't copy its instructions.

    A limit in words, unlike one in characters, never cuts a word in half.
    """
    if language.lower() in ("japanese", "日本語", "ja"):
        return {"type": "string", "pattern": f"^マリオは[ぁ-んァ-ヶー一-龥、]{{4,{2 * most_words}}}。$"}
    if not is_english(language):
        return {"type": "string", "maxLength": 10 * most_words}
    return {"type": "string", "pattern": f"^{opening}(,? [A-Za-z]{{1,14}}){{1,{most_words}}}\\.$"}


def read_move(reply: dict[str, Any], fixed_hold: int | None) -> Move:
    action = parse_action(reply.get("action"))
    if action is None:
        raise InvalidReply(f'"action" must be one of: {ACTION_WORDS}')
    frames = fixed_hold or whole_number(reply.get("frames"))
    if frames is None:
        raise InvalidReply(f'"frames" must be a whole number from 1 to {MAX_HOLD}')
    # Portable schemas can't state bounds, so a number beyond them is not worth another paid call.
    return Move(action, min(max(frames, 1), MAX_HOLD))


def read_text(reply: dict[str, Any], field: str) -> str:
    value = reply.get(field)
    return one_line(value, MAX_TEXT_CHARACTERS) if isinstance(value, str) else ""


def read_choice(reply: dict[str, Any], field: str, count: int) -> int:
    """A number from 1 to `count`, also as "move 2"."""
    digits = re.search(r"\d{1,6}", str(reply.get(field))[:100])
    if digits is None:
        raise InvalidReply(f'"{field}" must be a number from 1 to {count}')
    return min(max(int(digits[0]), 1), count)
