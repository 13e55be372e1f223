"""How well `--when` advice comes back for Mario situations in other words, in English and Japanese.

The situations in situations.toml are model-written and model-labelled.
"""

import argparse
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mario_llm.game.learning.recall import SYNONYMS
from mario_llm.memory.embedding import SentenceEmbedder
from mario_llm.memory.gate import Gate
from mario_llm.memory.records import Draft
from mario_llm.memory.store import MemoryStore

type Labelled = tuple[str, str]
"""A situation's name, and a text about it."""


@dataclass(frozen=True)
class Pair:
    key: Labelled
    query: Labelled
    recalled: bool

    @property
    def is_due(self) -> bool:
        return self.key[0] == self.query[0]

    @property
    def languages(self) -> str:
        names = {"English" if text.isascii() else "Japanese" for _, text in (self.key, self.query)}
        return names.pop() if len(names) == 1 else "across"


def try_keys(
    keys: Sequence[Labelled],
    queries: Sequence[Labelled],
    embedder: SentenceEmbedder,
    synonyms: Iterable[Iterable[str]],
) -> list[Pair]:
    with MemoryStore(embedder=embedder) as store:
        drafts = [Draft(kind="advice", key=key, text=f"Advice {n}") for n, (_, key) in enumerate(keys)]
        store.add_many("add", drafts)
        gate = Gate(store, synonyms=synonyms)
        pairs = []
        for query in queries:
            recalled = {match.record.key for match in gate.lookup(query[1], limit=len(keys))}
            pairs += [Pair(key, query, key[1] in recalled) for key in keys]
        return pairs


def share(flags: Iterable[bool]) -> str:
    values = list(flags)
    return f"{sum(values)}/{len(values)} ({sum(values) / len(values):.1%})"


def report(title: str, pairs: list[Pair]) -> None:
    print(f"  {title}, by pair of key and query")
    for languages in ("English", "Japanese", "across", "all"):
        chosen = [pair for pair in pairs if languages in (pair.languages, "all")]
        right = share(pair.recalled for pair in chosen if pair.is_due)
        print(f"    {languages:9} right {right:17} wrong {share(p.recalled for p in chosen if not p.is_due)}")
    for other in ("enemy", "pipe"):
        chosen = [pair for pair in pairs if (pair.key[0], pair.query[0]) == ("pit", other)]
        print(f"    pit advice for {other}: {share(pair.recalled for pair in chosen)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=("tuning", "held_out", "unseen"), default="unseen")
    parser.add_argument(
        "--no-vocabulary", action="store_true", help="the core alone, without the game's words"
    )
    parser.add_argument("--errors", action="store_true", help="list the mistakes made with one record alone")
    arguments = parser.parse_args()
    situations = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))[arguments.set]
    keys, queries = (
        [(name, text) for name, texts in situations.items() for text in texts.get(field, [])]
        for field in ("keys", "queries")
    )
    embedder, synonyms = SentenceEmbedder(), () if arguments.no_vocabulary else SYNONYMS
    print(f"{arguments.set}: {len(keys)} keys and {len(queries)} queries, model-labelled")
    alone = [pair for key in keys for pair in try_keys([key], queries, embedder, synonyms)]
    report("One record alone", alone)
    together = try_keys(keys, queries, embedder, synonyms)
    report("All stored together", together)
    helped = {pair.query for pair in together if pair.recalled and pair.is_due}
    misled = {pair.query for pair in together if pair.recalled and not pair.is_due}
    print(f"    queries with some right advice: {share(q in helped for q in queries if q[0] != 'none')}")
    print(f"    queries with some wrong advice: {share(query in misled for query in queries)}")
    if arguments.errors:
        for pair in alone:
            if pair.recalled != pair.is_due:
                print("wrong " if pair.recalled else "missed", pair.key[1], "|", pair.query[1])


if __name__ == "__main__":
    main()
