"""Conversation, turn by turn. Each speaker has only their own memories and what was said aloud."""

from collections.abc import Sequence
from typing import Any

from mario_llm.memory.records import Record, normalised
from mario_llm.models.schemas import one_of
from mario_llm.town.edits import INNER_VOICE
from mario_llm.town.fields import YES_OR_NO, read_text, read_yes
from mario_llm.town.mentions import named_in
from mario_llm.town.mind import Mind
from mario_llm.town.names import held_by
from mario_llm.town.state import Line, Talk

_MOST_LINES = 7
_LINES_A_TICK = 2
_TASKS = ("tell", "ask", "answer", "tell", "part")
_WORTH_TELLING = "News, events and plans worth telling"
_TOLD = " told me: "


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
    return f'{line.speaker}{_TOLD}"{line.text}"'


def _speak(talk: Talk, speaker: Mind, listener: Mind) -> Talk:
    said = (_guided_line if speaker.settings.is_brief else _free_line)(talk, speaker, listener.name)
    # Once a speaker only repeats what was said, nothing is left to say.
    if said is None or any(normalised(said[0]) == normalised(line.text) for line in talk.lines):
        return talk.model_copy(update={"is_over": True})
    text, is_over = said
    line = Line(talk=talk.id, speaker=speaker.name, listener=listener.name, place=speaker.me.place, text=text)
    listener.remember("heard", _heard(line), source=speaker.name, talk=talk.id)
    listener.me.learn_of(*held_by(text, speaker.me.places))
    return talk.model_copy(update={"lines": (*talk.lines, line), "is_over": is_over})


def _free_line(talk: Talk, mind: Mind, listener: str) -> tuple[str, bool] | None:
    """The text, and whether it is the last."""
    number = len(talk.lines) + 1
    may_end = 1 < number < _MOST_LINES

    def read(reply: dict[str, Any]) -> tuple[str, bool]:
        return read_text(reply, "say"), number == _MOST_LINES or (may_end and read_yes(reply, "goodbye"))

    return mind.ask(
        "say",
        {"say": mind.fields.prose(3)} | ({"goodbye": YES_OR_NO} if may_end else {}),
        read,
        listener=listener,
        place=mind.me.place,
        activity=mind.me.using.activity if mind.me.using else "",
        memories=mind.recall(_WORTH_TELLING, _heard(talk.lines[-1]) if talk.lines else listener),
        lines=transcript(talk),
        may_end=may_end,
        is_last=number == _MOST_LINES,
    )


def _guided_line(talk: Talk, mind: Mind, listener: str) -> tuple[str, bool] | None:
    """Left to itself, a small model echoes its partner. So each turn has a task, and sees one line."""
    task = _TASKS[len(talk.lines)]

    def is_news_to_them(record: Record) -> bool:
        """Only what came first hand, since the model's own summaries drift."""
        source = record.data.get("source")
        if record.kind == "heard":
            return source != listener and not record.text.endswith(('?"', '？"'))
        if record.kind == "voice":
            return named_in(list(mind.scenario.person))(record.text) <= {mind.name, listener}
        return record.kind == "identity" or (record.kind == "observation" and source is None)

    memories = []
    if task == "tell":
        memories = mind.recall(_WORTH_TELLING, most=1, wanted=is_news_to_them)
    elif task == "answer":
        memories = mind.recall(talk.lines[0].text, most=2, wanted=is_news_to_them)
    memories = [text.removeprefix(INNER_VOICE) for text in memories]
    topic = {"topic": one_of(memories)} if task == "tell" and memories else {}
    # Without these first words, it passes a neighbour's news off as its own.
    source = memories[0].partition(_TOLD)[0] if topic else ""
    opening = f"{source} told me that" if source in mind.scenario.person else ""
    return mind.ask(
        "brief_say",
        topic | {"say": mind.fields.question() if task == "ask" else mind.fields.prose(2, opening)},
        lambda reply: (read_text(reply, "say").removeprefix(f"{mind.name}: "), task == _TASKS[-1]),
        listener=listener,
        task=task,
        heard=talk.lines[-1].text if talk.lines else "",
        memories=memories,
    )
