"""Which stored feedback belongs in the prompt for an input (Madaan et al., MemPrompt, arXiv 2201.06009)."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mario_llm.memory.meaning import Reader
from mario_llm.memory.records import MAX_KEY_CHARACTERS, Record, data_json, normalised
from mario_llm.memory.retrieval import best_first
from mario_llm.memory.store import MemoryStore
from mario_llm.memory.wording import Frame, find_swap
from mario_llm.memory.words import is_question, ngrams, overlap, sentences, units

_SHORTLIST = 32
_LEAST_MEANING = 0.35
# A question's wording says what is wanted, whatever it is about.
_EXAMPLES_FOR_A_QUESTION = 1
_EXAMPLES_FOR_A_STATEMENT = 2
# Several words in a blank may be part of the wording, so it takes more keys to show that they are free.
_MORE_EXAMPLES_FOR_PHRASES = 2


@dataclass(frozen=True)
class Match:
    record: Record
    by: Literal["repeat", "wording", "meaning"]
    """Why it passed. Matches come in this order, and then by score."""
    score: float
    words: float
    """The overlap of character n-grams between key and query."""
    meaning: float
    """How well the things in the key are found in the query's best sentence."""


class Gate:
    """Keep one for as long as the store, since it remembers how it read each key. It only reads.

    A key passes by meaning if that score is high enough. It passes by wording if the query differs from it
    in one place only, and enough keys with the same feedback differ just there.
    `synonyms` are groups of single words, for a vocabulary that the embedder doesn't know.
    """

    def __init__(self, store: MemoryStore, *, synonyms: Iterable[Iterable[str]] = ()) -> None:
        self._store = store
        self._synonyms = [tuple(group) for group in synonyms]

    def lookup(
        self, query: str, *, owner: str = "", kinds: Collection[str] | None = None, limit: int = 3
    ) -> list[Match]:
        """The records whose text should join the prompt, best first, and each piece of feedback once."""
        query = query[:MAX_KEY_CHARACTERS]
        candidates = self._shortlist(query, owner, kinds)
        if not candidates:
            return []
        by_wording = self._same_wording(query, candidates)
        meanings = self._meanings(query, candidates)
        matches = []
        for record, key in candidates:
            words, meaning = overlap(ngrams(key), ngrams(query)), meanings[record.id]
            if normalised(key) == normalised(query):
                matches.append(Match(record, "repeat", 1.0, words, meaning))
            elif record.id in by_wording:
                matches.append(Match(record, "wording", words, words, meaning))
            # Where a question's wording is known, sharing its topic with another question means nothing.
            elif meaning >= _LEAST_MEANING and not (by_wording and is_question(query) and is_question(key)):
                matches.append(Match(record, "meaning", meaning, words, meaning))
        matches.sort(key=lambda m: (m.by == "repeat", m.by == "wording", m.score, m.record.id), reverse=True)
        distinct: dict[tuple[str, str], Match] = {}
        for match in matches:
            distinct.setdefault((normalised(match.record.text), data_json(match.record.data)), match)
        return list(distinct.values())[: max(limit, 0)]

    @functools.cached_property
    def _reader(self) -> Reader:
        return Reader(self._store.embedder, self._synonyms)

    def _shortlist(self, query: str, owner: str, kinds: Collection[str] | None) -> list[tuple[Record, str]]:
        """The nearest keys by words, and by the embedding of each sentence."""
        with self._store.index(owner) as index:
            if index.is_empty(kinds) or not query.strip():
                return []
        vectors = self._store.embedder.embed(sentences(query))
        with self._store.index(owner) as index:
            rows = index.rows(kinds)
            ids, keys = index.ids[rows], [index.keys[row] for row in rows]
            rankings = [index.cosines(vector, rows) for vector in vectors]
        if not keys:
            return []
        rankings.append(np.array([overlap(ngrams(key), ngrams(query)) for key in keys], np.float32))
        nearest = {int(ids[place]) for scores in rankings for place in best_first(scores, ids, _SHORTLIST)}
        return [(record, record.key or "") for record in self._store.get_many(sorted(nearest))]

    def _same_wording(self, query: str, candidates: list[tuple[Record, str]]) -> set[int]:
        """The keys that share the longest frame with the query, among frames with a blank."""
        fillings: dict[tuple[Frame, str], set[tuple[str, ...]]] = defaultdict(set)
        swaps = []
        for record, key in candidates:
            swap = find_swap(key, query)
            # Feedback that names the very word is about that word.
            if swap is not None and not _contains(units(record.text), swap.replaced):
                fillings[swap.frame, normalised(record.text)].add(swap.replaced)
                swaps.append((record, key, swap))
        sizes = {}
        for record, key, swap in swaps:
            asks = is_question(key) and is_question(query)
            needed = _EXAMPLES_FOR_A_QUESTION if asks else _EXAMPLES_FOR_A_STATEMENT
            needed += 0 if swap.is_one_word else _MORE_EXAMPLES_FOR_PHRASES
            examples = len(fillings[swap.frame, normalised(record.text)])
            # In "there is a ___ here", the blank is all that the statement says.
            if examples >= needed and (asks or self._reader.read(swap.frame.text).things):
                sizes[record.id] = swap.frame.size
        return {record_id for record_id, size in sizes.items() if size == max(sizes.values())}

    def _meanings(self, query: str, candidates: list[tuple[Record, str]]) -> dict[int, float]:
        read, likeness = self._reader.read, self._reader.likeness
        parts = [read(sentence) for sentence in sentences(query)]
        claimed = self._reader.claimed(parts, (read(key) for _, key in candidates))
        meanings = {}
        for record, key in candidates:
            passages = parts if len(sentences(key)) == 1 else [read(query)]
            meanings[record.id] = max((likeness(read(key), part, claimed) for part in passages), default=0.0)
        return meanings


def _contains(whole: tuple[str, ...], part: tuple[str, ...]) -> bool:
    return any(whole[start : start + len(part)] == part for start in range(len(whole)))
