"""Ask residents a question. The answers are logged beside the town, and nobody remembers being asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from mario_llm.core.events import Displayable, DisplayableList, Listener, Working
from mario_llm.core.prompts import Prompts
from mario_llm.core.run import RunWriter
from mario_llm.llm.budget import INTERVIEW_CALLS, Budget, BudgetReached, Stop, read_charges
from mario_llm.llm.caller import Caller
from mario_llm.llm.types import Model, Schema
from mario_llm.town.archive import Archive, apply_edit, edits_by_minute
from mario_llm.town.calls import Asker, Workers
from mario_llm.town.resident.mind import YES_OR_NO, Faculties, Mind, read_text, read_yes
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
    town, prompts = archive.town, Prompts(run.prompts())
    # A whisper is heard at once, though only the next tick stores it.
    for edit in edits_by_minute(run, town.scenario).get(town.now, ()):
        apply_edit(town, edit)
    stop = Stop()
    # A town and its interviews share one cap.
    budget = Budget(settings.max_cost, read_charges(run), stop, payer=INTERVIEW_CALLS)
    caller = Caller(
        model, run, prompts, budget, settings.seed, on_event, journal=INTERVIEW_CALLS, limit_flag="--hours"
    )
    asker = Asker(caller, run.journal(INTERVIEW_DISCARDED))
    faculties = Faculties(town.scenario, settings, archive.store, prompts, asker)
    log = run.journal(INTERVIEWS)
    answered: list[Question] = []

    def ask(question: Question) -> TownAnswer:
        mind = Mind(faculties, question.resident, town.residents[question.resident], town.now)
        call_id, logged, problem = _ask(mind, question)
        if logged.answer and call_id not in log:
            log.append(call_id, logged.model_dump(mode="json", exclude_none=True))
        answered.append(question)
        if len(questions) > 1:
            on_event(Working("Interviewing", len(answered), len(questions)))
        return TownAnswer(
            resident=question.resident,
            time=town.scenario.calendar.moment(town.now),
            question=question.text,
            answer=logged.answer,
            problem=problem,
            memories=logged.memories,
        )

    try:
        with Workers(settings.jobs, stop) as workers:
            return DisplayableList(workers.gather([workers.start(ask, question) for question in questions]))
    except BudgetReached:
        raise BudgetReached(
            f"Another call could take the town and its interviews past ${settings.max_cost:g}. "
            "Ask again with a higher --max-cost."
        ) from None
    finally:
        asker.discard_failures()


def _ask(mind: Mind, question: Question) -> tuple[str, LoggedAnswer, str]:
    """The call's id, the answer, and the problem if there is none."""
    asks_if_known = question.news is not None
    fields: dict[str, Schema] = {"answer": mind.fields.prose(3)}

    def read(reply: dict[str, Any]) -> tuple[str, bool | None]:
        knows = read_yes(reply, "knew") if asks_if_known else None
        return read_text(reply, "answer", _MAX_ANSWER_CHARACTERS), knows

    memories = mind.recall(question.text, most=5 if mind.settings.is_brief else 12)
    request = mind.request(
        "interview",
        fields | ({"knew": YES_OR_NO} if asks_if_known else {}),
        {
            "question": question.text,
            "place": mind.me.place,
            "activity": mind.me.activity,
            "memories": memories,
            "asks_if_known": asks_if_known,
        },
    )
    reply = mind.faculties.asker.ask(mind.call_name("interview"), request, read)
    text, knows = reply.value or ("", None)
    logged = LoggedAnswer(
        minute=mind.now,
        resident=mind.name,
        question=question.text,
        answer=text,
        news=question.news,
        says_they_know=knows,
        memories=tuple(memories),
    )
    return reply.call_ids[0], logged, reply.problem
