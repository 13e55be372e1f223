import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mario_llm.core.errors import UsageError
from mario_llm.memory.records import MAX_DATA_BYTES, MAX_KEY_CHARACTERS, MAX_TEXT_CHARACTERS, Added, Change
from mario_llm.memory.retrieval import retrieve
from mario_llm.memory.store import MemoryStore
from tests.memory.helpers import BrokenEmbedder, WordEmbedder, advice, note, texts


def test_every_write_applies_once_and_repeats_its_result(store):
    def writes():
        return [
            store.add("a", advice("knock")),
            store.add_many("b", [advice("ring"), advice("ring")]),
            store.update("c", 1, lambda old: Change(old.importance + 1, {"n": old.data.get("n", 0) + 1})),
            store.mark_recalled("d", [1], 7),
            store.forget("e", 2),
            store.advance("f", "clock"),
            store.advance_to("g", "clock", 5),
        ]

    expected = [Added(1, False, ()), [Added(2, False, (1,)), Added(2, True, ())], True, None, (1,), 1, 5]
    assert writes() == writes() == expected
    (record,) = store.records(with_superseded=True)
    assert (record.count, record.importance, record.data, record.last_recalled) == (1, 6, {"n": 1}, 7)
    assert store.counter("clock") == 5


def test_an_operation_id_serves_one_kind_of_write(store):
    store.advance("same", "clock")
    with pytest.raises(ValueError, match="was used for advance"):
        store.add("same", note("x"))


def test_ids_are_never_reused(store):
    store.forget("forget", store.add("one", note("one")).id)
    assert store.add("two", note("two")).id == 2
    assert store.get(1) is store.get(10**30) is None
    assert not store.update("update", 1, lambda old: Change(1))
    with pytest.raises(UsageError, match="no record 1"):
        store.forget("again", 1)


@pytest.mark.parametrize(
    ("other", "repeated"),
    [
        ({"key": " A  ＤOOR. ", "text": "Knock!"}, True),
        ({"owner": "ben"}, False),
        ({"kind": "plan"}, False),
        ({"topic": "home"}, False),
        ({"slot": "back"}, False),
        ({"key": "a gate"}, False),
    ],
)
def test_repeats_and_superseding_stay_within_their_scope(store, other, repeated):
    store.add("first", advice("knock"))
    assert store.add("second", advice(**{"text": "knock", **other})).repeated is repeated
    assert [record.count for record in store.records()] == ([2] if repeated else [1, 1])


def test_nothing_is_merged_or_superseded_unasked_or_without_key_and_slot(store):
    store.add_many("add", [note("a"), note("a"), advice("b", key=None), advice("c", key=None)])
    assert texts(store.records()) == ["a", "a", "b", "c"]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("xy"), st.sampled_from("abcd")), max_size=25))
def test_advice_for_one_key_behaves_as_a_stack(steps):
    stacks, ids = {"x": [], "y": []}, {}
    with MemoryStore(embedder=WordEmbedder()) as store:
        for number, (forgets, key, text) in enumerate(steps):
            stack = stacks[key]
            was_known, was_current = text in stack, stack[-1:] == [text]
            if was_known:
                stack.remove(text)
            if forgets and was_known:
                back = store.forget(str(number), ids[key, text])
                assert back == tuple(ids[key, older] for older in stack[-1:] if was_current)
            else:
                added = store.add(str(number), advice(text, key=key))
                assert added.repeated == was_known
                ids[key, text] = added.id
                stack.append(text)
            current = {ids[name, held[-1]] for name, held in stacks.items() if held}
            assert {record.id for record in store.records()} == current
            assert {found.record.id for found in retrieve(store, "x", now=0)} == current
            assert len(store.records(with_superseded=True)) == sum(map(len, stacks.values()))


def test_records_without_a_key_never_need_the_embedder():
    with MemoryStore(embedder=BrokenEmbedder()) as store:
        placed = [("wait", "1", "here"), ("go", "1", "here"), ("go", "1", "there"), ("go", "2", "here")]
        store.add_many(
            "add", [advice(text, key=None, topic=topic, slot=slot) for text, topic, slot in placed]
        )
        assert [record.id for record in store.records(topic="1")] == [2, 3]
        assert [record.id for record in store.records(last=2)] == [3, 4]
        assert retrieve(store, "go", now=0) == []


def test_a_failure_leaves_nothing_and_the_operation_can_be_tried_again(store):
    store.embedder = BrokenEmbedder()
    with pytest.raises(RuntimeError):
        store.add_many("add", [note("a", key=None), note("b")])
    store.embedder = WordEmbedder()
    assert store.records() == []
    store.add_many("add", [note("a")])
    with pytest.raises(ZeroDivisionError):
        store.update("update", 1, lambda old: Change(1 / 0))
    assert store.update("update", 1, lambda old: Change(2))
    assert store.get(1).importance == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"text": " \x00\n"},
        {"text": "x" * (MAX_TEXT_CHARACTERS + 1)},
        {"key": ""},
        {"key": "x" * (MAX_KEY_CHARACTERS + 1)},
        {"importance": math.nan},
        {"created": math.inf},
        {"count": 0},
        {"data": {"x": math.nan}},
        {"data": {"x": "x" * MAX_DATA_BYTES}},
    ],
)
def test_one_bad_draft_refuses_the_batch_and_leaves_the_file_alone(store, path, fields):
    before = path.read_bytes()
    with pytest.raises(UsageError):
        store.add_many("add", [note("fine"), note(**{"text": "bad", "key": "bad", **fields})])
    assert path.read_bytes() == before


def test_nul_and_lone_surrogates_are_stored_harmlessly(store):
    odd = "a\x00b\ud800"
    store.add(odd, note(odd, owner=odd, topic=odd, data={"raw": odd}))
    (record,) = store.records(owner=odd, topic=odd)
    assert (record.text, record.data) == ("a\ufffdb\ufffd", {"raw": odd})
    assert retrieve(store, odd, now=0, owner=odd)[0].record == record
