"""Cut text in any script into sentences and words, and compare spellings by character n-grams."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mario_llm.memory.records import storable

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
