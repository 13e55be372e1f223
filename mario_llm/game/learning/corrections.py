"""The user's corrections, which outrank all that a model has taught itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mario_llm.base.errors import UsageError
from mario_llm.base.text import one_line
from mario_llm.game.actions import ACTION_WORDS, parse_action
from mario_llm.game.emulator import Screen
from mario_llm.game.learning.notes import Details, Place, draft
from mario_llm.game.learning.recall import CLOCK
from mario_llm.game.protocols import MAX_HOLD
from mario_llm.memory.records import Change, Draft, checked
from mario_llm.memory.store import MemoryStore


@dataclass(frozen=True)
class Correction:
    """What a coach answers."""

    text: str
    step: int | None = None
    """Where it belongs: one of the pause's steps, and the last of them unless given."""
    action: str | None = None
    frames: int | None = None


@dataclass(frozen=True)
class PausedStep:
    step: int
    explanation: str
    reason: str
    move: str


@dataclass(frozen=True)
class Pause:
    """What a coach is shown."""

    ending: str | None
    """`died`, `stuck` or `timed_out`; None if the coach asked for the pause."""
    screen: Screen
    steps: tuple[PausedStep, ...]
    """The last chances to act, oldest first."""


type Coach = Callable[[Pause], Correction | None]


def correction_draft(
    text: str,
    action: str | int | None,
    frames: int | None,
    place: Place | None = None,
    when: str | None = None,
) -> Draft:
    """Checks everything, so that a bad correction is refused before any file is touched."""
    if not one_line(text):
        raise UsageError('The correction is empty. Say what Mario should do, such as "jump earlier here".')
    if when is not None and not one_line(when):
        raise UsageError('--when is empty. Describe the situation, such as "a pit is just ahead".')
    if action is not None and parse_action(action) is None:
        raise UsageError(f"Unknown action {one_line(str(action), 40)!r}. The actions are: {ACTION_WORDS}.")
    if frames is not None and not 1 <= frames <= MAX_HOLD:
        raise UsageError(f"--frames must be from 1 to {MAX_HOLD}, not {frames}.")
    details = Details(place=place, action=parse_action(action), frames=frames)
    return checked(draft("correction", one_line(text), details, now=0, when=when and one_line(when)))


def store_correction(store: MemoryStore, operation: str, correction: Draft) -> int:
    added = store.add(operation, replace(correction, created=store.counter(CLOCK)))
    if added.repeated:
        # The same words may come with another move.
        store.update(f"{operation}/move", added.id, lambda _: Change(data=correction.data))
    return added.id
