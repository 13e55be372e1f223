"""What a resident has heard and may pass on.

Among all memories it is seldom recalled, since their own plans and sights are newer and many more.
"""

from mario_llm.memory.records import Record
from mario_llm.memory.retrieval import retrieve
from mario_llm.town.clock import DAY, HOUR
from mario_llm.town.resident.mind import Mind
from mario_llm.town.scenario import held_by
from mario_llm.town.world import Talk

WORTH_TELLING = "News, events and plans worth telling"
TRIVIAL = 1

_CANDIDATES = 32
_RECENT_LINES = 100
_FRESH_FOR = 2 * DAY
_SAME_NEWS = 0.65


def hearsay(mind: Mind, talk: Talk, listener: str) -> Record | None:
    """The best of what others have told them since they last talked with the listener."""
    store, hour = mind.store, mind.now / HOUR
    # An older town that nobody has visited goes on with the requests that it began with.
    if not (mind.is_thrifty or personas(mind)):
        return None
    recent = store.records(owner=mind.name, kinds=["heard"], last=_RECENT_LINES)
    met = (it.id for it in recent if it.data.get("source") == listener and it.topic != talk.id)
    since = max(met, default=0)

    def is_news(record: Record) -> bool:
        is_fresh = record.id > since and hour - record.created < _FRESH_FOR / HOUR
        return is_fresh and record.data.get("source") != listener and is_worth_passing_on(mind, record)

    found = retrieve(store, WORTH_TELLING, now=hour, limit=_CANDIDATES, owner=mind.name, kinds=["heard"])
    return next(filter(is_news, (it.record for it in found)), None)


def outweighs(mind: Mind, heard: Record) -> bool:
    """A small model tells one thing in a conversation. Their own news keeps that place, if it is greater."""
    if heard.data.get("source") in personas(mind):
        return heard.importance > TRIVIAL
    own = retrieve(
        mind.store, WORTH_TELLING, now=mind.now / HOUR, limit=1, owner=mind.name, kinds=["identity"]
    )
    return all(heard.importance >= it.record.importance for it in own)


def is_their_own(mind: Mind, heard: Record, talk: Talk) -> bool:
    """A small model would pass on rumours of either of the two, and what it has just been told."""
    if not mind.is_thrifty:
        return False
    news, *opening = mind.store.embedder.embed([heard.text, *(line.text for line in talk.lines[:1])])
    return any(held_by(heard.text, talk.people)) or any(news @ said >= _SAME_NEWS for said in opening)


def personas(mind: Mind) -> set[str]:
    return {visit.persona for visit in mind.context.archive.visits}


def is_worth_passing_on(mind: Mind, heard: Record) -> bool:
    """A small model tells whatever it is given, even another's "That sounds good"."""
    is_small_talk = mind.is_thrifty and mind.settings.is_brief and heard.importance <= TRIVIAL
    return not (is_small_talk or heard.text.endswith(('?"', '？"')))
