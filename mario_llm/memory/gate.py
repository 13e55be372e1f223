"""Which stored feedback belongs in the prompt for an input (Madaan et al., MemPrompt, arXiv 2201.06009).

The cosine of two sentences mostly measures their shared frame: "a dog is at the door" is nearer to "a fire
is at the door" than to "I hear a puppy". So each main word of a key must find its counterpart in the input.
benchmarks/situations.py measures this beside a plain threshold.
"""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mario_llm.memory.records import MAX_KEY_CHARACTERS, Record, data_json, normalised, storable
from mario_llm.memory.retrieval import best_first
from mario_llm.memory.store import MemoryStore

_HAN = r"\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_HIRAGANA = r"\u3041-\u309f"
_KATAKANA = r"\u30a1-\u30fa\u30fc"
_THAI_TO_KHMER = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED = _HAN + _HIRAGANA + _KATAKANA + _THAI_TO_KHMER
# \w leaves out the vowel signs of Indic scripts and of Arabic and Hebrew.
_SPACED_LETTER = (
    rf"(?:(?![{_UNSPACED}_])[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff])"
)
_SPACED_WORD = rf"{_SPACED_LETTER}+(?:['’]{_SPACED_LETTER}+)*"
# Japanese marks its words by changes of script, and writes its particles and endings in hiragana.
_WORD = re.compile(rf"[{_HAN}]+|[{_KATAKANA}]+|[{_HIRAGANA}]+|[{_THAI_TO_KHMER}]+|{_SPACED_WORD}")
_UNIT = re.compile(rf"[{_KATAKANA}]+|[{_UNSPACED}]|{_SPACED_WORD}")
_NEEDS_CUTTING = re.compile(rf"[{_HAN}]{{3,}}|[{_THAI_TO_KHMER}]+")
_PARTICLE = re.compile(rf"[{_HIRAGANA}]+")
_ONE_UNSPACED = re.compile(rf"[{_UNSPACED}]")

_QUESTION_END = re.compile(r"(?:[?؟]|すか。?)\s*$")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。।؟\n])|(?<=[!?])(?=[^\x00-\x7f])")
_CLAUSE_END = re.compile(r"[,;:、]|\b(?:but|so|and|while|because)\b")
_ABSENT_AFTER = re.compile(
    r"\b(?:no|without|neither|none of|free of|clear of|kein\w*|ohne|sans|aucune?|pas de|sin|нет|без)\b"
    r"|(?:\bnot|n['’]t)\b(?: see| any| an?\b)|没有|沒有"
)
_ABSENT_BEFORE = re.compile(
    r"(?:[はがもの]|全く|まだ|もう)(?:い|見え|見当たら|見当たり|あり)?(?:な[いくし]|無[いくし]|ません)|なし|없"
)

# The embedder is multilingual, so these few examples of each class stand for it in other languages too.
_GRAMMAR = """the a of is are there it this that to in on at by with and or when if just very so he she they
    you i has be will near close ahead front next before coming approaching here now soon"""
_NONSENSE = "zorb blick fendle quomp vask trelly morfin snook ザルボ ケムリン ドプラ 甲乙"
_LINKS = """an there's him his its from toward towards right way nearby up see seen sight visible comes
    appears stands about no against under bottom 近い 近く 前 目 手前 前方 先 見える 近づく 来る 時
    vor 앞에 있다 가까이"""

_SHORTLIST = 32
_LEAST_MEANING = 0.39
_IS_FILLER = 0.62
_SAME_WORD = 0.8
# The embedder overrates loose likeness with Japanese and Chinese words: by how many of the two are such.
_UNSPACED_DISCOUNTS = (0.0, 0.1, 0.4)
_CONTEXT_SHARE = 1 / 3
_MAIN_WORD_SHARE = 0.6


@dataclass(frozen=True)
class Match:
    record: Record
    by: Literal["repeat", "wording", "meaning"]
    """Why it passed. Matches come in this order, and then by score."""
    words: float
    """The overlap of character trigrams between key and query."""
    meaning: float
    """How well the main words of the key are found in the query's best sentence."""


@dataclass(frozen=True)
class _Word:
    text: str
    absent: bool
    """Said not to be there, as in "no rain"."""


class Gate:
    """Keep one for as long as the store, since it remembers how it read each key. It only reads.

    `synonyms` are groups of single words that mean the same as each other, and not what other groups mean.
    `names` are those of someone who is in every situation, and so tells none from another.
    """

    def __init__(
        self, store: MemoryStore, *, synonyms: Iterable[Iterable[str]] = (), names: Iterable[str] = ()
    ) -> None:
        self._store = store
        self._groups = {folded(word): number for number, group in enumerate(synonyms) for word in group}
        self._names = tuple(map(folded, names))
        self._vector = functools.lru_cache(maxsize=4_096)(self._embed)
        self._words = functools.lru_cache(maxsize=1_024)(self._read)

    def lookup(
        self, query: str, *, owner: str = "", kinds: Collection[str] | None = None, limit: int = 3
    ) -> list[Match]:
        """The records whose text should join the prompt, best first, and each piece of feedback once."""
        query = query[:MAX_KEY_CHARACTERS]
        candidates = self._shortlist(query, owner, kinds)
        by_wording = {record.id for record, key in candidates if _asks_alike(key, query, record.text)}
        matches = []
        for record, key in candidates:
            parts = sentences(query) if len(sentences(key)) == 1 else [query]
            meaning = max((self._meaning(key, part) for part in parts), default=0.0)
            if normalised(key) == normalised(query):
                matches.append(Match(record, "repeat", overlap(key, query), meaning))
            elif record.id in by_wording:
                matches.append(Match(record, "wording", overlap(key, query), meaning))
            # Where a question's wording is known, sharing its topic with another question means nothing.
            elif meaning >= _LEAST_MEANING and not (by_wording and _is_question(key)):
                matches.append(Match(record, "meaning", overlap(key, query), meaning))
        distinct: dict[tuple[str, str], Match] = {}
        for match in sorted(matches, key=_rank, reverse=True):
            distinct.setdefault((normalised(match.record.text), data_json(match.record.data)), match)
        return list(distinct.values())[: max(limit, 0)]

    def _shortlist(self, query: str, owner: str, kinds: Collection[str] | None) -> list[tuple[Record, str]]:
        """The nearest keys by spelling, and by the embedding of each sentence."""
        with self._store.index(owner) as index:
            if not len(index.rows(kinds)) or not query.strip():
                return []
        vectors = self._store.embedder.embed(sentences(query))
        with self._store.index(owner) as index:
            rows = index.rows(kinds)
            ids, keys = index.ids[rows], [index.keys[row] for row in rows]
            rankings = [index.cosines(vector, rows) for vector in vectors]
        if not keys:
            return []
        rankings.append(np.array([overlap(key, query) for key in keys], np.float32))
        nearest = {int(ids[place]) for scores in rankings for place in best_first(scores, ids, _SHORTLIST)}
        return [(record, record.key or "") for record in self._store.get_many(sorted(nearest))]

    def _meaning(self, key: str, text: str) -> float:
        """From 0 to 1: the score of the key's main word that the text speaks of least."""
        words = self._words(key)
        if not words:
            cosine = self._cosine(key, text)
            return cosine if cosine >= _SAME_WORD else 0.0
        # The caller's own words are what a key is about. Beside them "in the ground" is mere scenery.
        main = [word for word in words if word.text in self._groups]
        if not main:
            most = max(self._cosine(word.text, key) for word in words)
            main = [w for w in words if self._cosine(w.text, key) >= min(most, _MAIN_WORD_SHARE * most)]
        return max(0.0, min(self._presence(word, text) for word in main))

    def _presence(self, word: _Word, text: str) -> float:
        others = self._words(text)
        best = max([0.0, *(self._alike(word.text, it.text) for it in others if it.absent == word.absent)])
        # A text that names another of the caller's things gets no benefit of the doubt.
        if best < _SAME_WORD and word.text in self._groups and any(it.text in self._groups for it in others):
            best = 0.0
        return (1 - _CONTEXT_SHARE) * best + _CONTEXT_SHARE * self._cosine(word.text, text)

    def _alike(self, first: str, second: str) -> float:
        if first in self._groups and second in self._groups:
            return float(self._groups[first] == self._groups[second])
        if (cosine := self._cosine(first, second)) >= _SAME_WORD:
            return cosine
        return cosine - _UNSPACED_DISCOUNTS[is_unspaced(first) + is_unspaced(second)]

    def _read(self, text: str) -> list[_Word]:
        """The words of a text that are not fillers."""
        words = [
            _Word(piece, absent)
            for part, absent in _phrases(text)
            for run in _WORD.findall(part)
            if not _PARTICLE.fullmatch(run)
            for piece in (self._store.embedder.pieces(run) if _NEEDS_CUTTING.fullmatch(run) else [run])
            if not piece.startswith(self._names)
        ]
        fillers = np.array([self._vector(filler) for filler in f"{_GRAMMAR} {_LINKS}".split()])
        return [
            w for w in words if w.text in self._groups or max(fillers @ self._vector(w.text)) < _IS_FILLER
        ]

    def _cosine(self, first: str, second: str) -> float:
        return float(self._vector(first) @ self._vector(second))

    def _embed(self, text: str) -> NDArray[np.float32]:
        (vector,) = self._store.embedder.embed([text])
        vector = vector - self._empty_directions @ vector @ self._empty_directions
        return np.asarray(vector / np.linalg.norm(vector))

    @functools.cached_property
    def _empty_directions(self) -> NDArray[np.float32]:
        """Grammar and unknown words crowd along two directions, which make any two of them look alike."""
        vectors = self._store.embedder.embed(f"{_GRAMMAR} {_NONSENSE}".split())
        return np.linalg.svd(vectors, full_matrices=False).Vh[:2]


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", storable(text)).lower()


def sentences(text: str) -> list[str]:
    parts = _SENTENCE_END.split(unicodedata.normalize("NFKC", storable(text)))
    return [part.strip() for part in parts if _WORD.search(part)]


def is_unspaced(word: str) -> bool:
    return bool(_ONE_UNSPACED.match(word))


def overlap(first: str, second: str) -> float:
    """Dice's coefficient of their character trigrams, from 0 to 1."""
    one, other = _trigrams(first), _trigrams(second)
    return 2 * len(one & other) / (len(one) + len(other)) if one and other else 0.0


@functools.lru_cache(maxsize=4_096)
def _trigrams(text: str) -> frozenset[str]:
    """Those of each word. A character of an unspaced script is a word here."""
    padded = [f" {unit} " for unit in _UNIT.findall(folded(text))]
    return frozenset(word[start : start + 3] for word in padded for start in range(len(word) - 2))


def _phrases(text: str) -> Iterator[tuple[str, bool]]:
    """The parts of each clause, and whether a negation covers them."""
    for sentence in sentences(text):
        for clause in _CLAUSE_END.split(folded(sentence)):
            if negation := _ABSENT_AFTER.search(clause):
                yield from ((clause[: negation.start()], False), (clause[negation.start() :], True))
            elif negation := _ABSENT_BEFORE.search(clause):
                yield from ((clause[: negation.end()], True), (clause[negation.end() :], False))
            else:
                yield clause, False


def _is_question(text: str) -> bool:
    return bool(_QUESTION_END.search(folded(text)))


def _asks_alike(key: str, query: str, feedback: str) -> bool:
    """Whether two questions differ in one word. Their wording says what is wanted, whatever it is about."""
    old, new = _WORD.findall(folded(key)), _WORD.findall(folded(query))
    if not (_is_question(key) and _is_question(query) and len(old) == len(new) > 1):
        return False
    replaced = [word for word, other in zip(old, new, strict=True) if word != other]
    # Feedback that names the very word is about that word.
    return len(replaced) == 1 and replaced[0] not in _WORD.findall(folded(feedback))


def _rank(match: Match) -> tuple[bool, bool, float, int]:
    score = match.meaning if match.by == "meaning" else match.words
    return match.by == "repeat", match.by == "wording", score, match.record.id
