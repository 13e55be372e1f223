"""The schemas of a reflection's two replies, and how to read them. Fields are numbered to keep them flat."""

import re
from dataclasses import dataclass
from typing import Any

from mario_llm.memory.records import normalised
from mario_llm.models.reply_json import InvalidReply
from mario_llm.models.schemas import object_of, one_of, text_in

MAX_SENTENCE_CHARACTERS = 400
_BOUNDED_SENTENCE_CHARACTERS = 160
_BOUNDED_CITATIONS = 4
RATINGS = [str(rating) for rating in range(1, 11)]


@dataclass(frozen=True)
class Conclusion:
    text: str
    situation: str
    cited: tuple[int, ...]
    """Places in the prompt's list of memories, from 0."""
    rating: float | None


def questions_schema(count: int, bounded: bool) -> dict[str, Any]:
    return object_of({f"question_{n}": _sentence(bounded) for n in range(1, count + 1)})


def read_questions(reply: dict[str, Any], count: int) -> list[str]:
    questions = [_text(reply, f"question_{n}") for n in range(1, count + 1)]
    if not any(questions):
        raise InvalidReply('it has no question in "question_1"')
    return list(dict.fromkeys(filter(None, questions)))


def insights_schema(
    count: int, memories: int, situations: bool, rated: bool, bounded: bool, opening: str
) -> dict[str, Any]:
    citations = {"type": "array", "items": one_of(_labels(memories))}
    fields = {
        "when": _sentence(bounded) if situations else None,
        "insight": _sentence(bounded, opening),
        "evidence": citations | ({"minItems": 1, "maxItems": _BOUNDED_CITATIONS} if bounded else {}),
        "importance": one_of(RATINGS) if rated else None,
    }
    return object_of({f"{name}_{n}": kind for n in range(1, count + 1) for name, kind in fields.items()})


def read_insights(reply: dict[str, Any], count: int, memories: int) -> list[Conclusion]:
    """Citations of memories that were not shown are dropped, and so is a conclusion left with none."""
    if not isinstance(reply.get("insight_1"), str):
        raise InvalidReply('it has no text in "insight_1"')
    labels = _labels(memories)
    written = [n for n in range(1, count + 1) if _text(reply, f"insight_{n}")]
    conclusions: dict[str, Conclusion] = {}
    for n in written:
        numbers = dict.fromkeys(re.findall(r"-?\d+", str(reply.get(f"evidence_{n}"))))
        cited = tuple(labels.index(number) for number in numbers if number in labels)
        text, rating = _text(reply, f"insight_{n}"), str(reply.get(f"importance_{n}")).strip()
        if cited:
            importance = float(rating) if rating in RATINGS else None
            conclusions.setdefault(
                normalised(text), Conclusion(text, _text(reply, f"when_{n}"), cited, importance)
            )
    if written and not conclusions:
        raise InvalidReply(f"each insight's evidence must list numbers of memories, from 1 to {memories}")
    return list(conclusions.values())


def _labels(memories: int) -> list[str]:
    return [str(number) for number in range(1, memories + 1)]


def _text(reply: dict[str, Any], field: str) -> str:
    return text_in(reply, field, MAX_SENTENCE_CHARACTERS)


def _sentence(bounded: bool, opening: str = "") -> dict[str, Any]:
    """A bounded one ends at its first stop, since a small model goes on until it is cut in mid-word."""
    words = re.sub(r"[^\w ]", "", opening)
    pattern = f"^{words}[^.?。？]{{4,{_BOUNDED_SENTENCE_CHARACTERS}}}[.?。？]$"
    return {"type": "string"} | ({"pattern": pattern} if bounded else {})
