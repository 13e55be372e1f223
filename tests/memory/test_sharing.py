import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mario_llm.memory.records import Change
from mario_llm.memory.retrieval import retrieve
from mario_llm.memory.store import MemoryStore
from tests.memory.helpers import WordEmbedder, advice, note

ROUNDS = 10
OPENING = """
import sys
from pathlib import Path
from mario_llm.memory.store import MemoryStore
from tests.memory.helpers import WordEmbedder, note
def open_store():
    return MemoryStore(Path(sys.argv[1]), embedder=WordEmbedder())
"""
WRITER = """
from tests.memory.test_sharing import work
print(flush=True)
sys.stdin.read()
work(open_store(), sys.argv[2])
"""
# The batch outgrows SQLite's page cache, so part of it is in the file when the process stops to be killed.
HALTING_WRITER = """
from mario_llm.memory import store
add = store.add_draft
def halting(connection, revision, draft, vector):
    if draft.text == "last":
        print(flush=True)
        sys.stdin.read()
    return add(connection, revision, draft, vector)
store.add_draft = halting
open_store().add_many("batch", [note("x" * 2000)] * 1500 + [note("last")])
"""


def start(script, *arguments):
    command = [sys.executable, "-c", OPENING + script, *map(str, arguments)]
    root = Path(__file__).parents[2]
    return subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def work(store, name):
    for number in range(ROUNDS):
        shared = store.add(f"{name}/{number}/shared", note("shared", merge=True, importance=0))
        store.update(f"{name}/{number}/update", shared.id, lambda old: Change(old.importance + 1))
        store.add(f"{name}/{number}/advice", advice(f"{name} {number}"))
        store.advance(f"everyone/{number}", "clock")
        assert len(retrieve(store, "door", now=0)) == 2


def assert_nothing_lost(store, workers):
    shared, _ = store.records()
    assert shared.count == shared.importance == workers * ROUNDS
    assert len(store.records(with_superseded=True)) == 1 + workers * ROUNDS
    assert store.counter("clock") == ROUNDS


def test_processes_create_and_write_one_file_together(path):
    processes = [start(WRITER, path, name) for name in "abc"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert process.wait(60) == 0
    with MemoryStore(path, embedder=WordEmbedder()) as store:
        assert_nothing_lost(store, 3)


def test_threads_share_one_store(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: work(store, name), "abcd"))
    assert_nothing_lost(store, 4)


def test_a_kill_in_the_middle_of_a_write_leaves_none_of_it(store, path):
    store.add("kept", note("kept"))
    store.close()
    before = path.read_bytes()
    with start(HALTING_WRITER, path) as process:
        process.stdout.readline()
        process.kill()
        process.wait()
    assert path.stat().st_size > len(before)
    with MemoryStore(path, create=False, embedder=WordEmbedder()) as reopened:
        assert path.read_bytes() == before
        assert reopened.add("batch", note("again")).id == 2
    assert list(path.parent.iterdir()) == [path]


def test_recall_notices_every_change_by_another_connection(store, path):
    def best():
        return retrieve(store, "same", now=10, limit=1)[0].record.id

    store.add_many("add", [note("same"), note("same")])
    assert best() == 2
    with MemoryStore(path, embedder=WordEmbedder()) as other:
        other.mark_recalled("mark", [1], 10)
        assert best() == 1
        other.add("third", note("same", created=10))
        assert best() == 3
        other.update("update", 1, lambda old: Change(9))
        assert best() == 1
        other.forget("forget", 1)
        assert best() == 3
