"""Whether a text speaks of the things that a key speaks of.

The cosine of two sentences mostly measures their shared frame: "a dog is at the door" is nearer to "a fire
is at the door" than to "I hear a puppy". So each thing in the key must find its own counterpart in the text.
"""

import functools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mario_llm.memory.embedding import Embedder
from mario_llm.memory.words import Word, folded, is_particle, is_unspaced, ngrams, overlap, sentences, words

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
