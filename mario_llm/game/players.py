"""What the episode loop asks of a player, whether a model, a baseline or a file of moves."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from mario_llm.game.actions import Action, Move
from mario_llm.game.emulator import Game, Screen
from mario_llm.game.steps import Recalled, Step

_JUMP_TRIES = 3


@dataclass(frozen=True)
class Moment:
    """A step, with the frame on which it was decided if the player has eyes."""

    step: Step
    png: bytes | None


@dataclass(frozen=True)
class Turn:
    number: int
    index_in_attempt: int
    game: Game
    trail: Sequence[Moment]
    """The last few steps on the way here."""
    recalled: Sequence[Recalled]
    tried: Sequence[Move]
    """Moves that led to a failure from this very state, once for each time."""


@dataclass(frozen=True)
class Decision:
    move: Move
    explanation: str = ""
    reason: str = ""
    invalid: str = ""
    calls: tuple[str, ...] = ()
    png: bytes | None = None
    unshown: frozenset[int] = frozenset()
    """The ids of recalled memories that were left out of the prompt."""


@dataclass(frozen=True)
class Failure:
    kind: Literal["died", "stuck", "timed_out"]
    last: Step
    screen: Screen
    chances: Sequence[Moment]
    """The last steps at which another move could have helped, oldest first. Never empty."""


@dataclass(frozen=True)
class Lesson:
    text: str
    at: Step
    move: Move
    calls: tuple[str, ...] = ()


class Player(Protocol):
    def decide(self, turn: Turn) -> Decision | None:
        """None when the player has no more moves."""

    def learn(self, failure: Failure) -> Lesson | None:
        """Say what to do next time, and where. None if the player can't."""


def allowed_actions(turn: Turn, holds_are_fixed: bool) -> list[Action]:
    """All but those tried here in vain. A jump gets more tries, since its hold changes it so much."""
    advised = {memory.action for memory in turn.recalled if memory.applies_now}
    tries = Counter(move.action for move in turn.tried)
    return [
        action
        for action in Action
        if action in advised or tries[action] < (_JUMP_TRIES if action.jumps and not holds_are_fixed else 1)
    ] or list(Action)


def least_explored(failure: Failure, chance: random.Random) -> Step:
    """Where to put a lesson, for a player that can't tell which move was at fault."""

    def lessons_seen(moment: Moment) -> int:
        return sum(memory.ahead == 0 for memory in moment.step.recalled)

    fewest = min(map(lessons_seen, failure.chances))
    steps = [moment.step for moment in failure.chances if lessons_seen(moment) == fewest]
    # The later a move, the likelier it is to be the cause.
    return chance.choices(steps, [2**place for place in range(len(steps))])[0]
