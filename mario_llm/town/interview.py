"""Ask residents a question. The answers are logged beside the town, and nobody remembers being asked."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from mario_llm.core.events import Displayable, DisplayableList, Listener, Working
from mario_llm.core.run import Journal, RunWriter
from mario_llm.llm.budget import INTERVIEW_CALLS, BudgetReached
from mario_llm.llm.types import Model
from mario_llm.town.archive import Archive, apply_edit, edits_by_minute
from mario_llm.town.calls import Context
from mario_llm.town.resident.mind import YES_OR_NO, Mind, read_text, read_yes
from mario_llm.town.settings import TownSettings

INTERVIEWS = "interviews"
INTERVIEW_DISCARDED = "interview_discarded"
MAX_QUESTION_CHARACTERS = 1_000

_MAX_ANSWER_CHARACTERS = 2_000


@dataclass(frozen=True)
class Question:
    resident: str
    text: str
    news: str | None = None
    """The name of the news that it asks about. The resident then also says whether they know of it."""


class LoggedAnswer(BaseModel):
    minute: int
    resident: str
    question: str
    answer: str
    news: str | None = None
    says_they_know: bool | None = None
    memories: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TownAnswer(Displayable):
    resident: str
    time: str
    question: str
    answer: str
    """Empty if the model gave no usable reply."""
    problem: str
    memories: tuple[str, ...]
    """Those that the resident recalled for it."""


def interview(
    run: RunWriter,
    archive: Archive,
    model: Model,
    settings: TownSettings,
    questions: Sequence[Question],
    on_event: Listener,
) -> list[TownAnswer]:
    """A question that was asked at this minute before is answered from the log."""
    context = Context(run, archive, model, settings, on_event, (INTERVIEW_CALLS, INTERVIEW_DISCARDED))
    town, log = archive.town, run.journal(INTERVIEWS)
    # A whisper is heard at once, though only the next tick stores it.
    for edit in edits_by_minute(run, town.scenario).get(town.now, ()):
        apply_edit(town, edit)
    answered = itertools.count(1)

    def ask(question: Question) -> TownAnswer:
        answer = _ask(Mind(context, question.resident), question, log)
        if len(questions) > 1:
            on_event(Working("Interviewing", next(answered), len(questions)))
        return answer

    try:
        with context.workers as workers:
            jobs = [workers.start(ask, question) for question in questions]
            return DisplayableList(job.result() for job in jobs)
    except BudgetReached:
        raise BudgetReached(
            f"Another call could take the town and its interviews past ${settings.max_cost:g}. "
            "Ask again with a higher --max-cost."
        ) from None
    finally:
        context.asker.discard_failures()


def _ask(mind: Mind, question: Question, log: Journal) -> TownAnswer:
    asks_if_known = question.news is not None
    fields = {"answer": mind.fields.prose(3)} | ({"knew": YES_OR_NO} if asks_if_known else {})

    def read(reply: dict[str, Any]) -> tuple[str, bool | None]:
        knows = read_yes(reply, "knew") if asks_if_known else None
        return read_text(reply, "answer", _MAX_ANSWER_CHARACTERS), knows

    memories = mind.recall(question.text, most=5 if mind.settings.is_brief else 12)
    where = {"place": mind.me.place, "activity": mind.me.activity}
    request = mind.request(
        "interview", fields, question=question.text, memories=memories, asks_if_known=asks_if_known, **where
    )
    reply = mind.context.asker.ask(mind.call_name("interview"), request, read)
    text, knows = reply.value or ("", None)
    said: dict[str, Any] = {"resident": mind.name, "question": question.text, "answer": text}
    said["memories"] = tuple(memories)
    if text and reply.call_ids[0] not in log:
        logged = LoggedAnswer(minute=mind.now, news=question.news, says_they_know=knows, **said)
        log.append(reply.call_ids[0], logged.model_dump(mode="json", exclude_none=True))
    time = mind.scenario.calendar.moment(mind.now)
    return TownAnswer(time=time, problem=reply.problem, **said)
