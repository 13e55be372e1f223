"""Which stored feedback belongs in the prompt for an input (Madaan et al., MemPrompt, arXiv 2201.06009)."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mario_llm.memory.embedding import Embedder
from mario_llm.memory.records import MAX_KEY_CHARACTERS, Record, data_json, normalised, storable
from mario_llm.memory.retrieval import best_first
from mario_llm.memory.store import MemoryStore

# § Cut text in any script into sentences and words, and compare spellings by character n-grams.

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
# Japanese marks its words by changes of script: a stem in kanji, perhaps two joined, then an ending in
# hiragana, unless the hiragana start with a particle.
_ENDING = rf"(?![がをにのはでともへやだ]|から|まで)[{_HIRAGANA}]+"
_KANJI_WORD = rf"[{_HAN}]+(?:[とら]?し[{_HAN}]+)?(?:{_ENDING})?"
_WORD = re.compile(rf"{_KANJI_WORD}|[{_KATAKANA}]+|[{_HIRAGANA}]+|[{_THAI_TO_KHMER}]+|{_SPACED_WORD}")
_UNIT = re.compile(rf"[{_KATAKANA}]+|[{_UNSPACED}]|{_SPACED_WORD}")
_NEEDS_CUTTING = re.compile(rf"[{_HAN}]{{3,}}|[{_THAI_TO_KHMER}]+")
_ONE_UNSPACED = re.compile(rf"[{_UNSPACED}]")
_ONLY_HIRAGANA = re.compile(rf"[{_HIRAGANA}]+")
_CACHED_TEXTS = 4_096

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


@dataclass(frozen=True)
class Word:
    text: str
    absent: bool
    """Said not to be there, as in "no rain"."""


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", storable(text)).lower()


def sentences(text: str) -> list[str]:
    parts = _SENTENCE_END.split(unicodedata.normalize("NFKC", storable(text)))
    return [part.strip() for part in parts if _WORD.search(part)]


def words(sentence: str, pieces: Callable[[str], list[str]]) -> list[Word]:
    """`pieces` cuts the runs of letters that nothing else divides, as in Chinese and Thai."""
    found = []
    for clause in _CLAUSE_END.split(folded(sentence)):
        after, before = _ABSENT_AFTER.search(clause), _ABSENT_BEFORE.search(clause)
        for start, text in _cut(clause, pieces):
            absent = bool(after and start >= after.start()) or bool(before and start < before.end())
            found.append(Word(text, absent))
    return list(dict.fromkeys(found))


def units(text: str) -> tuple[str, ...]:
    """Words, or single characters where a script has no spaces. They never depend on their neighbours."""
    return tuple(_UNIT.findall(folded(text)))


def joined(some_units: tuple[str, ...]) -> str:
    return "".join(unit if _ONE_UNSPACED.fullmatch(unit) else f" {unit} " for unit in some_units)


def count_words(text: str) -> int:
    """A run of Chinese or Thai counts as one."""
    return len(_WORD.findall(text))


def is_unspaced(word: str) -> bool:
    return bool(_ONE_UNSPACED.match(word))


def is_particle(word: str) -> bool:
    return bool(_ONLY_HIRAGANA.fullmatch(word))


def is_question(text: str) -> bool:
    return bool(_QUESTION_END.search(folded(text)))


@functools.lru_cache(maxsize=_CACHED_TEXTS)
def ngrams(text: str) -> frozenset[str]:
    """Character trigrams of each word. A character of an unspaced script is a word here."""
    padded = [f" {unit} " for unit in units(text)]
    return frozenset(word[start : start + 3] for word in padded for start in range(len(word) - 2))


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    """Dice's coefficient, from 0 to 1."""
    return 2 * len(first & second) / (len(first) + len(second)) if first and second else 0.0


def _cut(clause: str, pieces: Callable[[str], list[str]]) -> Iterator[tuple[int, str]]:
    for match in _WORD.finditer(clause):
        for text in pieces(match[0]) if _NEEDS_CUTTING.fullmatch(match[0]) else [match[0]]:
            yield match.start(), text


# § Whether a text speaks of the things that a key speaks of.
# The cosine of two sentences mostly measures their shared frame: "a dog is at the door" is nearer to "a fire
# is at the door" than to "I hear a puppy". So each thing in the key must find its counterpart in the text.

type Vectors = NDArray[np.float32]

# The embedder is multilingual, so these few examples of each class stand for it in other languages too.
_GRAMMAR = """the a of is are there it this that to in on at by with and or when if just very so he she they
    you i has be will near close ahead front next before coming approaching here now soon"""
_NONSENSE = "zorb blick fendle quomp vask trelly morfin snook ザルボ ケムリン ドプラ 甲乙"
_LINKS = """an there's him his its from toward towards right way nearby up see seen sight visible comes
    appears stands about no against under bottom 近い 近く 前 目 手前 前方 先 見える 近づく 来る 時"""
_NAMES = "john maria marco anna david carlos paolo peter laura ali ivan kenji ジョン マリア マルコ"

# Grammar and unknown words crowd along a few directions, which make any two of them look alike.
_EMPTY_DIRECTIONS = 2
_IS_FILLER = 0.62
_IS_NAME = 0.55
_SAME_WORD = 0.8
_SAME_SPELLING = 0.7
# The embedder overrates loose likeness with Japanese and Chinese words: by how many of the two are such.
_UNSPACED_DISCOUNTS = (0.0, 0.1, 0.4)
_CONTEXT_SHARE = 1 / 3
_MAIN_WORD_SHARE = 0.6
_LEAST_WEIGHT = 0.05


@dataclass(frozen=True)
class Passage:
    vector: Vectors
    things: tuple[Word, ...]
    names: tuple[Word, ...]
    """Who is there matters less than what: a text often leaves it out, or says "he"."""


class Reader:
    """`synonyms` are groups of words that mean the same as each other, and not what other groups mean."""

    def __init__(self, embedder: Embedder, synonyms: Iterable[Iterable[str]]) -> None:
        self._embedder = embedder
        self._groups = {folded(word): number for number, group in enumerate(synonyms) for word in group}
        empty = embedder.embed(f"{_GRAMMAR} {_NONSENSE}".split())
        self._empty_directions = np.linalg.svd(empty, full_matrices=False)[2][:_EMPTY_DIRECTIONS]
        self._fillers = self._vectors(f"{_GRAMMAR} {_LINKS}".split())
        self._names = self._vectors(_NAMES.split())
        self._vector = functools.lru_cache(maxsize=4_096)(lambda text: self._vectors([text])[0])
        self.read = functools.lru_cache(maxsize=1_024)(self._read)

    def claimed(self, texts: Iterable[Passage], keys: Iterable[Passage]) -> set[Word]:
        """The words of the texts that some key names outright."""
        named = list({word for key in keys for word in key.things})
        return {word for text in texts for word in text.things if self._is_among(word, named)}

    def likeness(self, key: Passage, text: Passage, claimed: Collection[Word]) -> float:
        """From 0 to 1. A `claimed` word of the text is no loose match for another word."""
        wanted = key.things or key.names
        if not wanted:
            cosine = float(key.vector @ text.vector)
            return cosine if cosine >= _SAME_WORD else 0.0
        if self._lacks(text.names, key.names) and self._lacks(key.names, text.names):
            return 0.0
        vectors = np.array([self._vector(word.text) for word in wanted])
        alike = np.array(
            [self._counterpart(word, text, claimed, loosely=bool(key.things)) for word in wanted]
        )
        scores = (1 - _CONTEXT_SHARE) * alike + _CONTEXT_SHARE * (vectors @ text.vector)
        weights = np.maximum(vectors @ key.vector, _LEAST_WEIGHT)
        # The caller's own words are what a key is about. Beside them "in the ground" is mere scenery.
        known = np.array([word.text in self._groups for word in wanted])
        weights[known] = weights.max()
        weakest_main = scores[known if known.any() else weights >= _MAIN_WORD_SHARE * weights.max()].min()
        return max(0.0, float(min(np.average(scores, weights=weights**2), weakest_main)))

    def _counterpart(self, word: Word, text: Passage, claimed: Collection[Word], loosely: bool) -> float:
        best = 0.0
        if word.text in self._groups and any(other.text in self._groups for other in text.things):
            loosely = False
        for other in text.things + text.names:
            alike = self._alike(word, other) if other.absent == word.absent else 0.0
            if alike >= _SAME_WORD or (loosely and other in text.things and other not in claimed):
                best = max(best, alike)
        return best

    def _lacks(self, names: Sequence[Word], wanted: Sequence[Word]) -> bool:
        """Whether a wanted name is missing where others are given. Across scripts names can't be compared."""
        for name in wanted:
            comparable = [other for other in names if other.text.isascii() == name.text.isascii()]
            if comparable and not self._is_among(name, comparable):
                return True
        return False

    def _is_among(self, word: Word, others: Sequence[Word]) -> bool:
        return any(self._alike(word, other) >= _SAME_WORD for other in others)

    def _alike(self, first: Word, second: Word) -> float:
        if first.text in self._groups and second.text in self._groups:
            return float(self._groups[first.text] == self._groups[second.text])
        spelling = overlap(ngrams(first.text), ngrams(second.text))
        if spelling >= _SAME_SPELLING:
            return 1.0
        cosine = float(self._vector(first.text) @ self._vector(second.text))
        if spelling or cosine >= _SAME_WORD:
            return cosine
        return cosine - _UNSPACED_DISCOUNTS[is_unspaced(first.text) + is_unspaced(second.text)]

    def _read(self, text: str) -> Passage:
        things: list[Word] = []
        names: list[Word] = []
        for word in (word for sentence in sentences(text) for word in words(sentence, self._embedder.pieces)):
            if word.text in self._groups:
                things.append(word)
            elif not is_particle(word.text) and (self._fillers @ self._vector(word.text)).max() < _IS_FILLER:
                (names if (self._names @ self._vector(word.text)).max() >= _IS_NAME else things).append(word)
        return Passage(self._vector(text), tuple(things), tuple(names))

    def _vectors(self, texts: Sequence[str]) -> Vectors:
        vectors = self._embedder.embed(texts)
        vectors = vectors - vectors @ self._empty_directions.T @ self._empty_directions
        unit: Vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return unit


# § Whether a text is a key with something else filled in at one place.

_LONGEST_FILLING_WORDS = 4


@dataclass(frozen=True)
class Frame:
    """What two texts share before and after the one place where they differ."""

    before: tuple[str, ...]
    after: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.before) + len(self.after)

    @property
    def text(self) -> str:
        return f"{joined(self.before)} {joined(self.after)}"


@dataclass(frozen=True)
class Swap:
    frame: Frame
    replaced: tuple[str, ...]
    """What the key has in that place."""
    is_one_word: bool


def find_swap(key: str, text: str) -> Swap | None:
    old, new = units(key), units(text)
    before = _shared_start(old, new)
    after = _shared_start(old[len(before) :][::-1], new[len(before) :][::-1])[::-1]
    old, new = (side[len(before) : len(side) - len(after)] for side in (old, new))
    # A unit in common would mean that they differ in two places.
    if not (before or after) or not old or not new or set(old) & set(new):
        return None
    length = max(count_words(joined(old)), count_words(joined(new)))
    return Swap(Frame(before, after), old, length == 1) if length <= _LONGEST_FILLING_WORDS else None


def _shared_start(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    differing = (n for n, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return first[: next(differing, min(len(first), len(second)))]


# § Which stored feedback belongs in the prompt for an input (Madaan et al., MemPrompt, arXiv 2201.06009).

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
