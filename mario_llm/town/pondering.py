"""Work on the memory itself: rate new memories in batches, and reflect once enough has gathered."""

from collections.abc import Sequence
from typing import Any

from mario_llm.base.text import is_english, one_line
from mario_llm.memory.reflection import ReflectionSettings, Reflector
from mario_llm.memory.reflection_replies import RATINGS
from mario_llm.models.reply_json import InvalidReply
from mario_llm.models.schemas import Schema, one_of
from mario_llm.store.journal import Journal
from mario_llm.town.clock import HOUR
from mario_llm.town.fields import read_number
from mario_llm.town.mind import Mind
from mario_llm.town.state import Resident

_BATCH = {"full": 12, "brief": 6}
_RATE_WITHIN = HOUR
_RATED_CHARACTERS = {"full": 300, "brief": 160}
_BRIEF_REFLECTION: dict[str, Any] = {
    "questions": 1,
    "insights": 1,
    "retrieved": 6,
    "max_characters": 800,
    "rated": False,
    "bounded": True,
}


def queue_rating(me: Resident, memory_id: int, now: int) -> None:
    if not me.unrated:
        me.rate_by = now + _RATE_WITHIN
    me.unrated += (memory_id,)


def is_rating_due(me: Resident, now: int, prompt_style: str) -> bool:
    return len(me.unrated) >= _BATCH[prompt_style] or (bool(me.unrated) and now >= me.rate_by)


def rate(mind: Mind) -> None:
    """A memory that gets no rating keeps the middling one that it was stored with."""
    me, batch = mind.me, _BATCH[mind.settings.prompt_style]
    records = mind.faculties.store.get_many(me.unrated[:batch])
    me.unrated = me.unrated[batch:]
    keys = [f"rating_{number}" for number in range(1, len(records) + 1)]
    texts = [one_line(record.text, _RATED_CHARACTERS[mind.settings.prompt_style]) for record in records]
    fields: dict[str, Schema] = {}
    for number, (key, text) in enumerate(zip(keys, texts, strict=True), 1):
        # A small model loses count in a list, so it is made to write each memory before its rating.
        fields |= {f"memory_{number}": one_of([text])} if mind.settings.is_brief else {}
        fields[key] = one_of(RATINGS)
    ratings = mind.ask("rate", fields, lambda reply: _read_ratings(reply, keys), memories=texts)
    for record, rating in zip(records, ratings or (), strict=False):
        mind.ratings[record.id] = rating
        me.gathered += 0 if record.kind == "identity" else rating


def reflect(mind: Mind, journal: Journal) -> None:
    faculties, language = mind.faculties, mind.settings.language
    tuning = _BRIEF_REFLECTION | {"opening": "I " if is_english(language) else ""}
    settings = ReflectionSettings(
        owner=mind.name,
        insight_kind="reflection",
        **(tuning if mind.settings.is_brief else {"max_characters": 5_000}),
    )
    reflector = Reflector(faculties.store, faculties.asker.caller, faculties.prompts, journal, settings)
    name = str(mind.call_name("reflect"))
    reflection = reflector.think(name, subject=mind.identity(), now=mind.now / HOUR, language=language)
    for insight in reflection.insights:
        mind.remember("reflection", insight.text, importance=insight.importance, evidence=insight.evidence)
    mind.recalled += reflection.shown
    if reflection.problem:
        mind.fall_back("reflect", reflection.problem)


def _read_ratings(reply: dict[str, Any], keys: Sequence[str]) -> list[int]:
    ratings = [read_number(reply, key, 1, 10) for key in keys]
    if None in ratings:
        raise InvalidReply(f'"{keys[ratings.index(None)]}" must be a number from "1" to "10"')
    return [rating for rating in ratings if rating is not None]
