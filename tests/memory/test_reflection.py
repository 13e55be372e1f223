import json
from contextlib import contextmanager

import pytest

from mario_llm.core.prompts import Prompts
from mario_llm.core.run import create_run, reopen_run
from mario_llm.llm.budget import Budget
from mario_llm.llm.caller import Caller
from mario_llm.llm.specs import open_model
from mario_llm.llm.types import ModelOptions, Reply
from mario_llm.memory.reflection import ReflectionSettings, Reflector
from tests.memory.helpers import BrokenEmbedder, note, texts

QUESTIONS = {"question_1": "Who drinks coffee", "question_2": "Who works"}
INSIGHT = {"insight_1": "Ben needs coffee to work.", "evidence_1": ["1", "2"], "importance_1": "7"}
SUBJECT = "You are Ana."


class Scripted:
    paid = False

    def __init__(self, *replies):
        self.replies = list(replies)
        self.prompts = []

    def complete(self, request):
        self.prompts.append(request.messages[0].parts[0])
        reply = self.replies.pop(0)
        if isinstance(reply, BaseException):
            raise reply
        return Reply(json.dumps(reply), cost_usd=0)


@pytest.fixture
def reflecting(store, tmp_path):
    """Each use is one sitting of the same run."""
    store.add_many(
        "seed", [note("Ben drinks coffee", importance=2), note("Ben works at night", importance=4)]
    )

    @contextmanager
    def sitting(model, **settings):
        folder, prompts = tmp_path / "run", Prompts.load()
        with reopen_run(folder) if folder.exists() else create_run(folder, "test", {}, {}) as run:
            caller = Caller(model, run, prompts, Budget(1))
            yield Reflector(store, caller, prompts, run.journal("memory"), ReflectionSettings(**settings))

    return sitting


def reflect(reflector, name="r1", **arguments):
    reflection = reflector.think(name, subject=SUBJECT, now=9, **arguments)
    return reflection, reflector.commit(name, reflection)


def test_insights_cite_their_evidence_and_can_rest_on_insights(store, reflecting):
    model = Scripted(QUESTIONS, INSIGHT, QUESTIONS, {"insight_1": "Ben is tired.", "evidence_1": [3]})
    with reflecting(model) as reflector:
        reflect(reflector, language="Japanese")
        reflect(reflector, "r2")
    first, second = store.records(kinds=["insight"])
    assert (first.evidence, first.importance, first.created, second.evidence) == ((1, 2), 7, 9, (first.id,))
    assert store.get(1).last_recalled == 9
    assert all(prompt.startswith(SUBJECT) and "Japanese" in prompt for prompt in model.prompts[:2])


def test_it_is_due_once_enough_importance_has_gathered(store, reflecting):
    with reflecting(Scripted(QUESTIONS, INSIGHT), threshold=7) as reflector:
        assert not reflector.is_due("a")
        store.add("more", note("It rains", importance=1))
        assert reflector.is_due("b")
        reflect(reflector)
        assert [reflector.is_due(name) for name in "abc"] == [False, True, False]


def test_a_resumed_run_repeats_no_call_and_stores_nothing_twice(store, reflecting):
    with reflecting(Scripted(QUESTIONS, KeyboardInterrupt())) as reflector, pytest.raises(KeyboardInterrupt):
        reflect(reflector)
    store.forget("forget", 1)
    store.add("more", note("Cleo drinks coffee"))
    with reflecting(Scripted(INSIGHT)) as reflector:
        first = reflect(reflector)
    with reflecting(Scripted()) as reflector:
        assert reflect(reflector) == first
    assert [(r.evidence, r.count) for r in store.records(kinds=["insight"])] == [((1, 2), 1)]


def test_invented_citations_are_dropped(store, reflecting):
    invented = {"insight_1": "Ben is a spy.", "evidence_1": ["9", "-1", "0"]}
    with reflecting(
        Scripted(invented, invented | {"insight_2": "Ben works.", "evidence_2": "2, 77"})
    ) as reflector:
        reflection, _ = reflect(reflector, questions=["Who works"])
    assert reflection.call_ids == ("r1/insights", "r1/insights/again")
    assert [(r.text, r.evidence) for r in store.records(kinds=["insight"])] == [("Ben works.", (2,))]


def test_garbled_replies_store_nothing_and_say_why(store, reflecting):
    with reflecting(Scripted([], {}, "no", {"insight_1": 5}), threshold=1) as reflector:
        reflection, added = reflect(reflector)
        assert not reflector.is_due("next")
    assert added == []
    assert "insight_1" in reflection.problem


def test_no_records_cost_no_call(reflecting):
    with reflecting(Scripted(), owner="nobody") as reflector:
        reflection, added = reflect(reflector)
    assert (reflection.call_ids, added) == ((), [])


def test_the_cheap_form_thinks_over_records_without_keys_in_one_call(store, reflecting):
    store.add_many("add", [note(f"lesson {n}", key=None, kind="lesson", importance=n) for n in (2, 4)])
    store.embedder = BrokenEmbedder()
    model = Scripted({"insight_1": "Jump early.", "evidence_1": ["1", "2"]})
    with reflecting(model, kinds=("lesson",), rated=False) as reflector:
        (draft,) = reflector.think("r", subject=SUBJECT, now=0, questions=["What works?"]).insights
    assert (draft.key, draft.evidence, draft.importance) == ("Jump early.", (3, 4), 3)


def test_prompts_keep_to_the_budget_and_the_newest_records(store, reflecting):
    store.add_many("add", [note(f"day{n} " + "¤" * 90, created=n) for n in range(50)])
    model = Scripted(QUESTIONS, INSIGHT)
    with reflecting(model, max_characters=500) as reflector:
        reflect(reflector)
    assert all(0 < prompt.count("¤") <= 500 and "day49" in prompt for prompt in model.prompts)


def test_the_smallest_embedded_model_can_reflect(store, reflecting):
    model = open_model("local/smollm2-135m", ModelOptions(temperature=0))
    with reflecting(model, questions=1, insights=1, bounded=True) as reflector:
        reflection, _ = reflect(reflector)
    assert reflection.problem == ""
    (insight,) = store.records(kinds=["insight"])
    assert set(texts(store.get_many(insight.evidence))) <= {"Ben drinks coffee", "Ben works at night"}
    assert insight.evidence
