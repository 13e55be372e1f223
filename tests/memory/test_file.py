import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from mario_llm.core.errors import UsageError
from mario_llm.memory.records import Added, Record
from mario_llm.memory.retrieval import retrieve
from mario_llm.memory.store import MemoryStore
from tests.memory.helpers import WordEmbedder, note, texts

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "memory-format-1.db"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def make_memory(path, script=""):
    with MemoryStore(path, embedder=WordEmbedder()) as store:
        store.add_many("add", [note(f"note {number}") for number in range(50)])
    run_sql(path, script)


def damage(path, change):
    make_memory(path)
    path.write_bytes(change(path.read_bytes()))


def leave_foreign_log(path):
    live = path.with_name("live.db")
    with closing(sqlite3.connect(live)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE songs (name)")
        shutil.copy(live, path)
        shutil.copy(f"{live}-wal", f"{path}-wal")


def snapshot(folder):
    return {item.name: item.is_file() and item.read_bytes() for item in folder.iterdir()}


@pytest.mark.parametrize("create", [True, False])
@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda path: path.write_bytes(b"\n"), "not a memory"),
        (lambda path: path.write_bytes(b"notes\n" * 1000), "not a memory"),
        (Path.mkdir, "directory"),
        (lambda path: run_sql(path, "CREATE TABLE records (id)"), "another program"),
        (leave_foreign_log, "another program"),
        (lambda path: damage(path, lambda data: data[: len(data) // 2]), "damaged"),
        (lambda path: damage(path, lambda data: data[:-4096] + b"\xff" * 4096), "damaged"),
        (lambda path: make_memory(path, "PRAGMA user_version = 2"), "format 2.*Upgrade"),
        (lambda path: make_memory(path, "UPDATE memory SET embedder = 'other/model'"), "other/model"),
    ],
)
def test_what_is_no_usable_memory_is_refused_and_untouched(path, make, complaint, create):
    make(path)
    before = snapshot(path.parent)
    with pytest.raises(UsageError, match=complaint) as caught:
        MemoryStore(path, create=create, embedder=WordEmbedder())
    assert "\n" not in str(caught.value)
    assert snapshot(path.parent) == before


def test_a_missing_or_empty_file_becomes_a_memory_only_when_asked(path):
    with pytest.raises(UsageError, match="does not exist"):
        MemoryStore(path, create=False)
    assert not path.exists()
    path.touch()
    with pytest.raises(UsageError, match="empty"):
        MemoryStore(path, create=False)
    with MemoryStore(path) as store:
        assert store.records() == []


def test_damage_inside_a_row_is_named(path):
    make_memory(path, "UPDATE records SET data = '{'; UPDATE vectors SET vector = x'00'")
    with MemoryStore(path, embedder=WordEmbedder()) as store:
        for read in (store.records, lambda: retrieve(store, "note", now=0)):
            with pytest.raises(UsageError, match="damaged"):
                read()


def test_reading_changes_no_byte_and_leaves_one_file(path):
    make_memory(path)
    before = path.read_bytes()
    with MemoryStore(path, embedder=WordEmbedder()) as store:
        store.require_writable()
        assert len(retrieve(store, "note", now=5)) == 10
    assert snapshot(path.parent) == {path.name: before}


def test_a_read_only_file_can_be_listed(path):
    make_memory(path)
    path.chmod(0o444)
    with MemoryStore(path, create=False, embedder=WordEmbedder()) as store:
        assert len(store.records()) == 50
        if not os.access(path, os.W_OK):  # root can write anyway
            with pytest.raises(UsageError, match="read-only"):
                store.require_writable()


def test_forgotten_text_leaves_the_file(store, path):
    store.forget("forget", store.add("add", note("my secret")).id)
    assert b"my secret" not in path.read_bytes()


def test_a_copy_is_independent(path):
    with MemoryStore(embedder=WordEmbedder()) as original:
        original.add("one", note("one"))
        original.copy_to(path)
        with MemoryStore(path, create=False, embedder=WordEmbedder()) as copy:
            copy.add("two", note("two"))
            assert (texts(original.records()), texts(copy.records())) == (["one"], ["one", "two"])
            with pytest.raises(UsageError, match="onto itself"):
                copy.copy_to(path)


def test_format_1_opens_whole(path, embedder):
    shutil.copy(FORMAT_1, path)
    with MemoryStore(path, create=False, embedder=embedder) as store:
        older, newer, placed = store.records(with_superseded=True)
        assert (older.text, older.superseded_by, newer.count) == ("Knock.", newer.id, 2)
        assert placed == Record(
            id=3,
            owner="ana",
            kind="lesson",
            key=None,
            text="ここで待つ",
            topic="hall",
            slot="7",
            importance=8.5,
            created=2.0,
            last_recalled=4.0,
            count=1,
            evidence=(1, 2),
            data={"x": 120},
            superseded_by=None,
        )
        assert store.counter("clock") == 3
        assert store.add("first", note("ignored")) == Added(1, False, ())
        again = note("Knock.", key="a closed door", merge=True)
        assert store.add("again", again) == Added(1, True, (2,))
        assert retrieve(store, "a closed door", now=0)[0].cosine > 0.99
        assert store.add("new", note("new")).id == 5
