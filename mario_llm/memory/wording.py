"""Whether a text is a key with something else filled in at one place."""

from dataclasses import dataclass

from mario_llm.memory.words import count_words, joined, units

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
