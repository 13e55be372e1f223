"""Retrieval by recency, importance and relevance (Park et al., arXiv 2304.03442)."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mario_llm.memory.records import Record, checked_number
from mario_llm.memory.store import MemoryStore

# What is left of recency after one unit of the caller's clock.
_DECAY = 0.995


@dataclass(frozen=True)
class Retrieved:
    """Each part is scaled from 0 to 1 over the candidates, and is 0.5 where they are all equal."""

    record: Record
    score: float
    recency: float
    importance: float
    relevance: float
    cosine: float
    """Relevance before scaling."""

    def scores(self) -> dict[str, float]:
        """For a log."""
        return {name: round(value, 4) for name, value in vars(self).items() if name != "record"}


def retrieve(
    store: MemoryStore,
    query: str,
    *,
    now: float,
    limit: int = 10,
    owner: str = "",
    kinds: Collection[str] | None = None,
) -> list[Retrieved]:
    """The owner's best current records that have a key; of two equals, the newer. It only reads."""
    now = checked_number("time", now)
    with store.index(owner) as index:
        if limit <= 0 or not len(index.rows(kinds)):
            return []
    (vector,) = store.embedder.embed([query])
    with store.index(owner) as index:
        rows = index.rows(kinds)
        if not len(rows):
            return []
        cosines = index.cosines(vector, rows)
        times = index.last_recalled.take(rows)
        np.minimum(times, now, out=times)
        # Scaling cancels a common factor, so count from the freshest: old memories then don't all round to 0.
        times -= times.max()
        times *= -math.log(_DECAY)
        recency = _scaled(np.exp(times, out=times))
        importance = _scaled(index.importance.take(rows))
        relevance = _scaled(cosines.copy())
        scores = recency + importance
        scores += relevance
        ids = index.ids.take(rows)
        best = best_first(scores, ids, limit)
        records = store.get_many(ids[best].tolist())
    parts = (scores, recency, importance, relevance, cosines)
    return [
        Retrieved(record, *(float(part[place]) for part in parts))
        for record, place in zip(records, best, strict=True)
    ]


def best_first(scores: NDArray[np.floating[Any]], ids: NDArray[np.int64], limit: int) -> NDArray[np.intp]:
    """The places of the highest scores. Ids break ties, so that every process finds the same order."""
    cut = max(len(scores) - limit, 0)
    places = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
    return places[np.lexsort((ids[places], scores[places]))[::-1][:limit]]


def _scaled(values: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """In place: among many records, each new array costs as much as the sums in it."""
    low, high = values.min(), values.max()
    # Equal vectors can differ in the last bits of their products, which must not be blown up to 0 and 1.
    if high - low <= 8 * np.finfo(values.dtype).eps:
        values.fill(0.5)
    else:
        values -= low
        values /= high - low
    return values
