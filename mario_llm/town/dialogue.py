"""Conversation, turn by turn. Each speaker has only their own memories and what was said aloud."""

from collections.abc import Sequence
from typing import Any

from mario_llm.memory.records import normalised
from mario_llm.town.fields import YES_OR_NO, read_text, read_yes
from mario_llm.town.mind import Mind
from mario_llm.town.names import spelling
from mario_llm.town.state import Line, Talk

_MOST_LINES = 7
_LINES_A_TICK = 2
_FEWEST_LINES = {"full": 2, "brief": 5}


def converse(talk: Talk, minds: Sequence[Mind]) -> Talk:
    """One tick's share: the opening, or a line from each. `minds` are those of `talk.people`."""
    for _ in range(_LINES_A_TICK if talk.lines else 1):
        turn = len(talk.lines) % 2
        talk = _speak(talk, minds[turn], minds[1 - turn])
        if talk.is_over:
            break
    return talk


def transcript(talk: Talk) -> list[dict[str, str]]:
    return [{"speaker": line.speaker, "text": line.text} for line in talk.lines]


def _heard(line: Line) -> str:
    return f'{line.speaker} told me: "{line.text}"'


def _speak(talk: Talk, speaker: Mind, listener: Mind) -> Talk:
    number = len(talk.lines) + 1
    may_end = _FEWEST_LINES[speaker.settings.prompt_style] <= number < _MOST_LINES

    def read(reply: dict[str, Any]) -> tuple[str, bool]:
        return read_text(reply, "say"), number == _MOST_LINES or (may_end and read_yes(reply, "goodbye"))

    topic = _heard(talk.lines[-1]) if talk.lines else listener.name
    said = speaker.ask(
        "say",
        {"say": speaker.fields.prose(2)} | ({"goodbye": YES_OR_NO} if may_end else {}),
        read,
        listener=listener.name,
        place=speaker.me.place,
        activity=_doing(speaker),
        memories=speaker.recall(
            "News and plans worth telling", topic, most=4 if speaker.settings.is_brief else 8
        ),
        lines=transcript(talk),
        may_end=may_end,
        is_last=number == _MOST_LINES,
    )
    # Once a speaker only repeats what was said, nothing is left to say.
    if said is None or any(normalised(said[0]) == normalised(line.text) for line in talk.lines):
        return talk.model_copy(update={"is_over": True})
    text, is_over = said
    line = Line(talk=talk.id, speaker=speaker.name, listener=listener.name, place=speaker.me.place, text=text)
    listener.remember("heard", _heard(line), source=speaker.name, talk=talk.id)
    words = spelling(text)
    listener.me.learn_of(*(place for place in speaker.me.places if spelling(place) in words))
    return talk.model_copy(update={"lines": (*talk.lines, line), "is_over": is_over})


def _doing(mind: Mind) -> str:
    return mind.me.using.activity if mind.me.using else ""
