"""Reflection: from records to insights that cite them (Park et al., arXiv 2304.03442)."""

import itertools
import json
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mario_llm.core.prompts import Prompts
from mario_llm.core.run import Entry, Journal
from mario_llm.core.text import one_line
from mario_llm.llm.caller import Answer, Asks, InvalidReply
from mario_llm.llm.types import Message, Request, object_of, one_of, text_in
from mario_llm.memory.records import Added, Draft, Record, normalised
from mario_llm.memory.retrieval import retrieve
from mario_llm.memory.store import MemoryStore

RATINGS = [str(rating) for rating in range(1, 11)]

_MAX_SENTENCE_CHARACTERS = 400
_BOUNDED_SENTENCE_CHARACTERS = 160
_BOUNDED_CITATIONS = 4
_NUMBERING_CHARACTERS = 6


@dataclass(frozen=True, kw_only=True)
class ReflectionSettings:
    owner: str = ""
    kinds: tuple[str, ...] | None = None
    """What to reflect on; None for all. With `insight_kind` among them, insights can rest on insights."""
    insight_kind: str = "insight"
    threshold: float = 150.0
    recent: int = 100
    questions: int = 3
    """With 0 the recent records are the evidence, and no query is embedded."""
    retrieved: int = 10
    """For each question."""
    insights: int = 5
    max_characters: int = 6_000
    """Of the memories in each prompt."""
    rated: bool = True
    """Ask for each insight's importance. Otherwise it is the mean of its evidence's."""
    bounded: bool = False
    """Limit lengths in the schema. An embedded model needs that, and some providers refuse it."""
    opening: str = ""
    """With `bounded`, the first words of each insight. A small model otherwise copies a memory."""


@dataclass(frozen=True)
class Reflection:
    """What a model made of the records. Nothing is stored until it is committed."""

    now: float
    insights: tuple[Draft, ...] = ()
    shown: tuple[int, ...] = ()
    """The ids of the records that it could cite."""
    newest_id: int = 0
    call_ids: tuple[str, ...] = ()
    problem: str = ""
    """Why a reply could not be used, if one could not."""


class Reflector:
    """What it reads goes into `journal`, so a resumed run reflects alike though the store has changed.

    The fields of its replies are numbered, which keeps their schemas flat.
    """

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
        read = self._journal.once(f"{name}/recent", self._read_recent)
        recent = read["records"]
        if not recent:
            return Reflection(now)
        variables: dict[str, Any] = {"subject": subject, "language": language}
        asked: Answer[list[str]] = Answer(list(questions or ()), ())
        if questions is None and self._settings.questions:
            asked = self._ask_questions(name, variables, recent)
        questions = asked.value or []
        gathered = self._journal.once(f"{name}/evidence", lambda: self._gather(questions, recent, now))
        answer = self._ask_insights(name, variables | {"questions": questions}, gathered["records"], now)
        return Reflection(
            now,
            tuple(answer.value or ()),
            tuple(memory["id"] for memory in gathered["records"]),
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
        owner, kinds, limit = self._settings.owner, self._settings.kinds, self._settings.retrieved
        rankings = [
            [
                _as_entry(found.record) | {"question": number, "scores": found.scores()}
                for found in retrieve(self._store, question, now=now, limit=limit, owner=owner, kinds=kinds)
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
        longest = min(_MAX_SENTENCE_CHARACTERS, room - _NUMBERING_CHARACTERS)
        chosen: dict[int, Entry] = {}
        for memory in memories:
            if memory["id"] not in chosen:
                text = one_line(memory["text"], longest)
                room -= len(text) + _NUMBERING_CHARACTERS
                if room < 0:
                    break
                chosen[memory["id"]] = memory | {"text": text}
        return list(chosen.values())

    def _ask_questions(self, name: str, variables: dict[str, Any], recent: list[Entry]) -> Answer[list[str]]:
        fields = {f"question_{n}": self._sentence() for n in range(1, self._settings.questions + 1)}

        def read(reply: dict[str, Any]) -> list[str]:
            questions = [text_in(reply, field, _MAX_SENTENCE_CHARACTERS) for field in fields]
            if not any(questions):
                raise InvalidReply('it has no question in "question_1"')
            return list(dict.fromkeys(filter(None, questions)))

        request = self._request("questions", variables | {"count": len(fields)}, recent[::-1], fields)
        return self._caller.ask(f"{name}/questions", request, read)

    def _ask_insights(
        self, name: str, variables: dict[str, Any], evidence: list[Entry], now: float
    ) -> Answer[list[Draft]]:
        settings = self._settings
        labelled = {str(number): memory for number, memory in enumerate(evidence, 1)}
        bounds = {"minItems": 1, "maxItems": _BOUNDED_CITATIONS} if settings.bounded else {}
        fields = {}
        for n in range(1, settings.insights + 1):
            fields[f"insight_{n}"] = self._sentence(settings.opening)
            fields[f"evidence_{n}"] = {"type": "array", "items": one_of(labelled), **bounds}
            if settings.rated:
                fields[f"importance_{n}"] = one_of(RATINGS)
        # Stored runs and users' own prompts test `situations`, which no reflection asks for.
        variables = variables | {"count": settings.insights, "rated": settings.rated, "situations": False}
        request = self._request("insights", variables, evidence, fields)
        return self._caller.ask(f"{name}/insights", request, lambda reply: self._drafts(reply, labelled, now))

    def _drafts(self, reply: dict[str, Any], labelled: dict[str, Entry], now: float) -> list[Draft]:
        """Citations of memories that were not shown are dropped, and so is an insight left with none."""
        if not isinstance(reply.get("insight_1"), str):
            raise InvalidReply('it has no text in "insight_1"')
        numbers = range(1, self._settings.insights + 1)
        texts = {
            n: text for n in numbers if (text := text_in(reply, f"insight_{n}", _MAX_SENTENCE_CHARACTERS))
        }
        drafts: dict[str, Draft] = {}
        for n, text in texts.items():
            labels = dict.fromkeys(re.findall(r"-?\d+", str(reply.get(f"evidence_{n}"))))
            cited = [labelled[label] for label in labels if label in labelled]
            if not cited or normalised(text) in drafts:
                continue
            rating = str(reply.get(f"importance_{n}")).strip()
            mean = statistics.fmean(memory["importance"] for memory in cited)
            drafts[normalised(text)] = Draft(
                owner=self._settings.owner,
                kind=self._settings.insight_kind,
                key=text,
                text=text,
                importance=float(rating) if rating in RATINGS else mean,
                created=now,
                evidence=tuple(memory["id"] for memory in cited),
                merge=True,
            )
        if texts and not drafts:
            raise InvalidReply(
                f"each insight's evidence must list numbers of memories, from 1 to {len(labelled)}"
            )
        return list(drafts.values())

    def _sentence(self, opening: str = "") -> dict[str, Any]:
        """A bounded one ends at its first stop, since a small model goes on until it is cut in mid-word."""
        words = re.sub(r"[^\w ]", "", opening)
        pattern = f"^{words}[^.?。？]{{4,{_BOUNDED_SENTENCE_CHARACTERS}}}[.?。？]$"
        return {"type": "string"} | ({"pattern": pattern} if self._settings.bounded else {})

    def _request(
        self, step: str, variables: dict[str, Any], shown: list[Entry], fields: dict[str, Any]
    ) -> Request:
        texts = [memory["text"] for memory in shown]
        prompt = self._prompts.render(f"memory/reflect_{step}", memories=texts, **variables)
        return Request((Message("user", (prompt,)),), object_of(fields))


def _as_entry(record: Record) -> Entry:
    return {"id": record.id, "text": record.text, "importance": record.importance, "keyed": bool(record.key)}
