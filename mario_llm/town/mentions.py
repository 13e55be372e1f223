"""Whether a text speaks of a piece of news or of a resident. It goes by words, not by meaning."""

import re
from collections.abc import Callable

from mario_llm.memory.words import folded, is_unspaced
from mario_llm.town.scenario import News


def _word_start(word: str) -> str:
    """Where a script has no spaces, a word may stand anywhere."""
    text = re.escape(" ".join(folded(word).replace("’", "'").split()))
    return text if is_unspaced(word.strip()) else f"(?<![a-z]){text}"


def mentions_news(news: News) -> Callable[[str], bool]:
    """A keyword also matches the start of a word, as `mayor` does `mayoral`."""
    patterns = [
        re.compile("|".join(_word_start(word) for word in keyword.split("|"))) for keyword in news.keywords
    ]

    def mentions(text: str) -> bool:
        plain = folded(text).replace("’", "'")
        return all(pattern.search(plain) for pattern in patterns)

    return mentions


def named_in(names: list[str]) -> Callable[[str], set[str]]:
    """Finds residents by their full name, or by a first name that only one of them has."""
    by_first: dict[str, list[str]] = {}
    for name in names:
        by_first.setdefault(name.split()[0], []).append(name)
    known_as = {first: full[0] for first, full in by_first.items() if len(full) == 1}
    known_as |= {name: name for name in names}
    # Case is kept, so that the verb "will" names nobody.
    longest_first = "|".join(map(re.escape, sorted(known_as, key=len, reverse=True)))
    pattern = re.compile(f"(?<![A-Za-z])(?:{longest_first})(?![A-Za-z])")
    return lambda text: {known_as[found] for found in pattern.findall(text)}
