"""Recall among 100,000 records against a bare NumPy product, and an add there against one among 1,000.

The records' vectors are random, since embedding them would take a quarter of an hour. Timed queries and adds
are new sentences, run once with the real embedder and once with their vectors at hand.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mario_llm.memory.embedding import SentenceEmbedder
from mario_llm.memory.records import Draft
from mario_llm.memory.retrieval import retrieve
from mario_llm.memory.store import MemoryStore

FEW = 1_000
BATCH = 5_000


class SwitchedEmbedder(SentenceEmbedder):
    is_real = False
    chance = np.random.default_rng(0)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if self.is_real:
            return super().embed(texts)
        vectors = self.chance.standard_normal((len(texts), self.dimensions), np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def draft(number: int) -> Draft:
    text = f"Resident {number} is having breakfast at the cafe"
    kind = "plan" if number % 10 == 0 else "observation"
    return Draft(kind=kind, key=text, text=text, importance=1 + number % 7, created=number / 100, merge=True)


def fill(store: MemoryStore, size: int) -> None:
    for numbers in itertools.batched(range(size), BATCH, strict=False):
        store.add_many(f"fill/{numbers[0]}", [draft(number) for number in numbers])


def measure(few: MemoryStore, many: MemoryStore, numbers: range) -> dict[str, float]:
    """Median seconds. The cases take turns, so that a busy moment falls on all of them alike."""
    seconds: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timing(case: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        seconds[case].append(time.perf_counter() - started)

    def recall(case: str, number: int, kinds: list[str] | None = None) -> list[int]:
        query = f"Who was at the cafe at {len(seconds)} past {number}, {case[-6:]}?"
        with timing(case):
            return [found.record.id for found in retrieve(many, query, now=number / 100, kinds=kinds)]

    with many.index("") as index:
        vectors = index.vectors[: len(index.keys)].copy()
    for number in numbers:
        with timing("bare product"):
            vectors @ vectors[0]
        ids = recall("recall", number)
        recall("recall of one kind", number, ["observation"])
        many.mark_recalled(f"mark/{number}", ids, number / 100)
        recall("recall after marking", number)
        with timing("add among few"):
            few.add(f"add/{number}", draft(10 * number))
        with timing("add among many"):
            many.add(f"add/{number}", draft(10 * number + 1))
        recall("recall after an add", number)
    return {case: statistics.median(values) for case, values in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=30)
    arguments = parser.parse_args()
    size, rounds = arguments.records, arguments.rounds
    embedder = SwitchedEmbedder()
    with (
        tempfile.TemporaryDirectory() as folder,
        MemoryStore(Path(folder, "few.db"), embedder=embedder) as few,
        MemoryStore(Path(folder, "many.db"), embedder=embedder) as many,
    ):
        fill(few, FEW)
        fill(many, size)
        started = time.perf_counter()
        with MemoryStore(many.path, embedder=embedder) as reopened:
            retrieve(reopened, "cafe", now=0)
        print(f"{size:,} records: opening and the first recall take {time.perf_counter() - started:.2f} s")
        for first, is_real in ((size, False), (size + rounds, True)):
            embedder.is_real = is_real
            medians = measure(few, many, range(first, first + rounds))
            print("With the real embedder" if is_real else "Without embedding")
            for case, median in medians.items():
                base = "add among few" if case.startswith("add") else "bare product"
                print(f"  {case:22} {1000 * median:7.2f} ms  {median / medians[base]:.2f} x {base}")


if __name__ == "__main__":
    main()
