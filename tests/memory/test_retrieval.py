import pytest
from hypothesis import given
from hypothesis import strategies as st

from mario_llm.memory.retrieval import retrieve
from mario_llm.memory.store import MemoryStore
from tests.memory.helpers import WordEmbedder, note

ROWS = st.tuples(st.sampled_from(["red", "red apple", "blue sky"]), st.integers(1, 10), st.integers(0, 100))


def scaled(values):
    low, high = min(values), max(values)
    return [(value - low) / (high - low) if high > low else 0.5 for value in values]


@given(st.lists(ROWS, min_size=1, max_size=12))
def test_scores_are_the_papers(rows):
    embedder = WordEmbedder()
    parts = (
        scaled([0.995 ** (100 - created) for _, _, created in rows]),
        scaled([importance for _, importance, _ in rows]),
        scaled((embedder.embed([text for text, _, _ in rows]) @ embedder.embed(["red"])[0]).tolist()),
    )
    expected = [sum(row) for row in zip(*parts, strict=True)]
    with MemoryStore(embedder=embedder) as store:
        store.add_many("add", [note(text, importance=rating, created=time) for text, rating, time in rows])
        found = retrieve(store, "red", now=100, limit=5)
    assert [one.score for one in found] == pytest.approx(sorted(expected, reverse=True)[:5], abs=1e-5)
    for one in found:
        own = [part[one.record.id - 1] for part in parts]
        assert [one.recency, one.importance, one.relevance] == pytest.approx(own, abs=1e-5)


def test_equal_records_come_newest_first(store):
    assert retrieve(store, "same", now=0) == []
    store.add_many("add", [note("all the same")] * 9)
    found = retrieve(store, "same", now=0, limit=2)
    assert [(one.record.id, one.scores()["score"]) for one in found] == [(9, 1.5), (8, 1.5)]


def test_recency_still_tells_very_old_records_apart(store):
    store.add_many("add", [note("a", created=5), note("a", created=0)])
    assert [one.recency for one in retrieve(store, "a", now=1e9)] == [1, 0]


def test_only_the_owners_records_of_the_kinds_asked_for(store):
    store.add_many("add", [note("a")] * 20 + [note("a", kind="plan"), note("a", kind="plan", owner="ben")])
    assert [one.record.id for one in retrieve(store, "a", now=0, kinds=["plan"])] == [21]
    assert [one.record.id for one in retrieve(store, "a", now=0, owner="ben")] == [22]
    assert retrieve(store, "a", now=0, kinds=[]) == []
