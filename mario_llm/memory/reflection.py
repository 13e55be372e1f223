"""Reflection: from records to insights that cite them (Park et al., arXiv 2304.03442)."""

import itertools
import json
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mario_llm.core.errors import UsageError
from mario_llm.core.prompts import Prompts
from mario_llm.core.run import Entry, Journal
from mario_llm.core.text import one_line
from mario_llm.llm.caller import Answer, Asks, InvalidReply
from mario_llm.llm.types import Message, Request, object_of, one_of, text_in
from mario_llm.memory.records import Added, Draft, Record, normalised
from mario_llm.memory.retrieval import DEFAULT_WEIGHTS, Weights, retrieve
from mario_llm.memory.store import MemoryStore

# § The schemas of a reflection's two replies, and how to read them. Fields are numbered to keep them flat.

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


# § Reflection: from records to insights that cite them (Park et al., arXiv 2304.03442).

_NUMBERING_CHARACTERS = 6


@dataclass(frozen=True, kw_only=True)
class ReflectionSettings:
    owner: str = ""
    kinds: tuple[str, ...] | None = None
    """What to reflect on; None for all. With `insight_kind` among them, insights can rest on insights."""
    insight_kind: str = "insight"
    insight_owner: str | None = None
    """`owner` unless given."""
    threshold: float = 150.0
    recent: int = 100
    questions: int = 3
    retrieved: int = 10
    """For each question. With 0 the recent records are the evidence, and no query is embedded."""
    insights: int = 5
    max_characters: int = 6_000
    """Of the memories in each prompt."""
    weights: Weights = DEFAULT_WEIGHTS
    situations: bool = False
    """Ask when each insight applies, and make that its key."""
    rated: bool = True
    """Ask for each insight's importance. Otherwise it is the mean of its evidence's."""
    bounded: bool = False
    """Limit lengths in the schema. An embedded model needs that, and some providers refuse it."""
    opening: str = ""
    """With `bounded`, the first words of each insight. A small model otherwise copies a memory."""

    def __post_init__(self) -> None:
        if min(self.recent, self.insights) < 1 or min(self.questions, self.retrieved) < 0:
            raise UsageError(
                "A reflection needs at least 1 recent record and 1 insight, and no negative count."
            )
        if self.max_characters <= 2 * _NUMBERING_CHARACTERS:
            raise UsageError(f"No memory fits into a reflection of {self.max_characters} characters.")


@dataclass(frozen=True)
class Reflection:
    """What a model made of the records. Nothing is stored until it is committed."""

    now: float
    questions: tuple[str, ...] = ()
    insights: tuple[Draft, ...] = ()
    shown: tuple[int, ...] = ()
    """The ids of the records that it could cite."""
    newest_id: int = 0
    call_ids: tuple[str, ...] = ()
    problem: str = ""
    """Why a reply could not be used, if one could not."""


class Reflector:
    """What it reads goes into `journal`, so a resumed run reflects alike though the store has changed."""

    def __init__(
        self,
        store: MemoryStore,
        caller: Asks,
        prompts: Prompts,
        journal: Journal,
        settings: ReflectionSettings,
    ) -> None:
        self._store = store
        self._caller = caller
        self._prompts = prompts
        self._journal = journal
        self._settings = settings
        self._mark = f"reflected/{json.dumps([settings.owner, settings.insight_kind])}"

    def is_due(self, name: str) -> bool:
        """Whether the importance of the records since the last reflection has reached the threshold."""

        def gather() -> Entry:
            fresh = self._store.records(
                owner=self._settings.owner,
                kinds=self._settings.kinds,
                after_id=self._store.counter(self._mark),
            )
            return {"gathered": sum(r.importance for r in fresh if r.kind != self._settings.insight_kind)}

        return bool(self._journal.once(f"{name}/due", gather)["gathered"] >= self._settings.threshold)

    def think(
        self,
        name: str,
        *,
        subject: str,
        now: float,
        language: str = "English",
        questions: Sequence[str] | None = None,
    ) -> Reflection:
        """Ask the model, and change nothing. `name` starts the ids of its calls and journal entries.

        `subject` opens each prompt. Given `questions` save a call.
        """
        settings = self._settings
        read = self._journal.once(f"{name}/recent", self._read_recent)
        if not read["records"]:
            return Reflection(now)
        asked: Answer[list[str]] = Answer(list(questions or ()), ())
        if questions is None and settings.questions:
            texts = [memory["text"] for memory in reversed(read["records"])]
            prompt = {
                "subject": subject,
                "language": language,
                "count": settings.questions,
                "memories": texts,
            }
            asked = self._caller.ask(
                f"{name}/questions",
                self._request("questions", prompt, questions_schema(settings.questions, settings.bounded)),
                lambda reply: read_questions(reply, settings.questions),
            )
        questions = asked.value or []
        gathered = self._journal.once(
            f"{name}/evidence", lambda: self._gather(questions, read["records"], now)
        )
        evidence = gathered["records"]
        answer = self._conclude(name, subject, language, questions, evidence)
        return Reflection(
            now,
            tuple(questions),
            tuple(self._draft(conclusion, evidence, now) for conclusion in answer.value or ()),
            tuple(memory["id"] for memory in evidence),
            read["newest_id"],
            asked.call_ids + answer.call_ids,
            answer.problem or asked.problem,
        )

    def commit(self, operation: str, reflection: Reflection) -> list[Added]:
        """Store the insights. Even a failed reflection starts the count anew, so it isn't paid for again."""
        added = self._store.add_many(f"{operation}/insights", reflection.insights)
        self._store.mark_recalled(f"{operation}/recalled", reflection.shown, reflection.now)
        self._store.advance_to(f"{operation}/mark", self._mark, reflection.newest_id)
        return added

    def _read_recent(self) -> Entry:
        settings = self._settings
        stored = self._store.records(owner=settings.owner, kinds=settings.kinds, last=settings.recent)
        newest_first = map(_as_entry, reversed(stored))
        return {"records": self._fitting(newest_first), "newest_id": stored[-1].id if stored else 0}

    def _gather(self, questions: Sequence[str], recent: list[Entry], now: float) -> Entry:
        settings = self._settings
        rankings = [
            [
                _as_entry(found.record) | {"question": number, "scores": found.scores()}
                for found in retrieve(
                    self._store,
                    question,
                    now=now,
                    limit=settings.retrieved,
                    owner=settings.owner,
                    kinds=settings.kinds,
                    weights=settings.weights,
                )
            ]
            for number, question in enumerate(questions, 1)
        ]
        # Retrieval can't find a record that has no key.
        rankings.append([memory for memory in recent if not (memory["keyed"] and any(rankings))])
        in_turns = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*rankings)))
        return {"records": sorted(self._fitting(in_turns), key=lambda memory: memory["id"])}

    def _fitting(self, memories: Iterable[Entry]) -> list[Entry]:
        """The first ones that fit the budget, each once."""
        room = self._settings.max_characters
        longest = min(MAX_SENTENCE_CHARACTERS, room - _NUMBERING_CHARACTERS)
        chosen: dict[int, Entry] = {}
        for memory in memories:
            if memory["id"] not in chosen:
                text = one_line(memory["text"], longest)
                room -= len(text) + _NUMBERING_CHARACTERS
                if room < 0:
                    break
                chosen[memory["id"]] = memory | {"text": text}
        return list(chosen.values())

    def _conclude(
        self, name: str, subject: str, language: str, questions: Sequence[str], evidence: list[Entry]
    ) -> Answer[list[Conclusion]]:
        settings = self._settings
        prompt = {
            "subject": subject,
            "language": language,
            "count": settings.insights,
            "questions": questions,
            "memories": [memory["text"] for memory in evidence],
            "situations": settings.situations,
            "rated": settings.rated,
        }
        schema = insights_schema(
            settings.insights,
            len(evidence),
            settings.situations,
            settings.rated,
            settings.bounded,
            settings.opening,
        )
        return self._caller.ask(
            f"{name}/insights",
            self._request("insights", prompt, schema),
            lambda reply: read_insights(reply, settings.insights, len(evidence)),
        )

    def _request(self, step: str, variables: dict[str, Any], schema: dict[str, Any]) -> Request:
        return Request(
            (Message("user", (self._prompts.render(f"memory/reflect_{step}", **variables),)),), schema
        )

    def _draft(self, conclusion: Conclusion, evidence: list[Entry], now: float) -> Draft:
        settings = self._settings
        cited = [evidence[place] for place in conclusion.cited]
        return Draft(
            owner=settings.owner if settings.insight_owner is None else settings.insight_owner,
            kind=settings.insight_kind,
            key=conclusion.situation or conclusion.text,
            text=conclusion.text,
            importance=conclusion.rating or statistics.fmean(memory["importance"] for memory in cited),
            created=now,
            evidence=tuple(memory["id"] for memory in cited),
            merge=True,
        )


def _as_entry(record: Record) -> Entry:
    return {"id": record.id, "text": record.text, "importance": record.importance, "keyed": bool(record.key)}
