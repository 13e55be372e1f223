"""Reflect: rate new memories in batches, and draw insights from them once enough importance has gathered."""

from collections.abc import Sequence
from typing import Any

from mario_llm.core.run import Journal
from mario_llm.core.text import is_english, one_line
from mario_llm.llm.caller import InvalidReply
from mario_llm.llm.types import one_of
from mario_llm.memory.reflection import RATINGS, ReflectionSettings, Reflector
from mario_llm.town.clock import HOUR
from mario_llm.town.resident.mind import Mind, read_choice, read_number
from mario_llm.town.world import Resident

_BATCH = 12
_RATE_WITHIN = {"full": HOUR, "brief": 15}
_RATED_CHARACTERS = 300
_WORDS = {"trivial": 1, "minor": 3, "notable": 6, "major": 9}
_BRIEF_QUESTION = "What do I think of my neighbours?"
"""A small model's own questions only ask for a detail."""
_BRIEF_REFLECTION: dict[str, Any] = {
    "insights": 1,
    "retrieved": 6,
    "max_characters": 800,
    "rated": False,
    "bounded": True,
}


def queue_rating(me: Resident, memory_id: int, now: int, prompt_style: str) -> None:
    if not me.unrated:
        me.rate_by = now + _RATE_WITHIN[prompt_style]
    me.unrated += (memory_id,)


def reflect(mind: Mind, journal: Journal) -> None:
    me = mind.me
    if mind.settings.reflects and me.gathered >= mind.scenario.reflect_after:
        me.gathered = 0
        _draw_insights(mind, journal)
    elif len(me.unrated) >= _BATCH or (me.unrated and mind.now >= me.rate_by):
        _rate(mind)


def _rate(mind: Mind) -> None:
    """A memory that gets no rating keeps the middling one that it was stored with."""
    me = mind.me
    records = mind.store.get_many(me.unrated[:_BATCH])
    me.unrated = me.unrated[_BATCH:]
    texts = [one_line(record.text, _RATED_CHARACTERS) for record in records]
    ratings = [_rate_in_a_word(mind, t) for t in texts] if mind.settings.is_brief else _rate_all(mind, texts)
    for record, rating in zip(records, ratings, strict=False):
        if rating is not None:
            mind.ratings[record.id] = rating
            me.gathered += 0 if record.kind == "identity" else rating


def _draw_insights(mind: Mind, journal: Journal) -> None:
    context, language = mind.context, mind.settings.language
    tuning = _BRIEF_REFLECTION | {"opening": "I think that " if is_english(language) else ""}
    settings = ReflectionSettings(
        owner=mind.name,
        insight_kind="reflection",
        **(tuning if mind.settings.is_brief else {"max_characters": 5_000}),
    )
    reflector = Reflector(mind.store, context.asker, context.prompts, journal, settings)
    reflection = reflector.think(
        mind.call_name("reflect"),
        subject=mind.identity(),
        now=mind.now / HOUR,
        language=language,
        questions=[_BRIEF_QUESTION] if mind.settings.is_brief else None,
    )
    for insight in reflection.insights:
        mind.remember("reflection", insight.text, importance=insight.importance, evidence=insight.evidence)
    mind.recalled += reflection.shown
    if reflection.problem:
        mind.fall_back("reflect", reflection.problem)


def _rate_all(mind: Mind, texts: list[str]) -> Sequence[int | None]:
    keys = [f"rating_{number}" for number in range(1, len(texts) + 1)]

    def read(reply: dict[str, Any]) -> list[int | None]:
        ratings = [read_number(reply, key, 1, 10) for key in keys]
        if None in ratings:
            raise InvalidReply(f'"{keys[ratings.index(None)]}" must be a number from "1" to "10"')
        return ratings

    return mind.ask("rate", dict.fromkeys(keys, one_of(RATINGS)), read, memories=texts) or []


def _rate_in_a_word(mind: Mind, text: str) -> int | None:
    """Given a list, a small model just counts upwards, and given numbers it says 10."""
    return mind.ask(
        "brief_rate",
        {"importance": one_of(_WORDS)},
        lambda reply: _WORDS[read_choice(reply, "importance", _WORDS)],
        memory=text,
    )
