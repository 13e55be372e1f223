"""What the episode loop asks of a player, whether a model, a baseline or a file of moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from mario_llm.game.actions import Action, Move
from mario_llm.game.emulator import Game, Screen
from mario_llm.game.steps import Recalled, Step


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
    fatal: Sequence[Move]
    """Moves that ended an earlier try from this very state."""


@dataclass(frozen=True)
class Decision:
    move: Move
    explanation: str = ""
    reason: str = ""
    invalid: str = ""
    calls: tuple[str, ...] = ()
    png: bytes | None = None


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
    """All but those known to be fatal here. A jump gets a second try, since its hold changes it so much."""
    advised = {memory.action for memory in turn.recalled if memory.applies_now}

    def is_fatal(action: Action) -> bool:
        holds = {move.frames for move in turn.fatal if move.action is action}
        return len(holds) >= (2 if action.jumps and not holds_are_fixed else 1)

    return [action for action in Action if action in advised or not is_fatal(action)] or list(Action)
