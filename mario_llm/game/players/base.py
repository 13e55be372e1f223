"""What the episode loop asks of a player, whether a model, a baseline or a file of moves."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from mario_llm.game.emulator import Game, Position, Screen
from mario_llm.game.protocols import Action, Move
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


# § Put the game's facts into the words that prompt templates receive.

FAILURES = {"died": "died", "stuck": "got stuck", "timed_out": "ran out of time"}
_FOOTINGS = {"ground": "on the ground", "air": "in the air", "water": "in the water"}
_SOURCES = {"correction": "The user's correction", "lesson": "Your lesson", "advice": "General advice"}


def motion(position: Position) -> str:
    if position.speed == 0:
        return f"{_FOOTINGS[position.footing]}, not moving sideways"
    way = "right" if position.speed > 0 else "left"
    return f"{_FOOTINGS[position.footing]}, moving {way} at {abs(position.speed):.1f} px a frame"


def move(action: Action, frames: int | None) -> str:
    return f"{action.word} for {frames} frames" if frames else action.word


def move_and_result(step: Step) -> str:
    if step.before.area != step.after.area:
        return f"{move(step.action, step.frames)}: entered a new area"
    across, up = step.after.x - step.before.x, step.after.y - step.before.y
    result = f"went {abs(across)} px {'right' if across > 0 else 'left'}" if across else "got no further"
    if up:
        result += f", {abs(up)} px {'up' if up > 0 else 'down'}"
    return f"{move(step.action, step.frames)}: {result}, ended {_FOOTINGS[step.after.footing]}"


def memory(recalled: Recalled, with_hold: bool) -> str:
    source = "A lesson that was followed and failed" if recalled.failed else _SOURCES[recalled.kind]
    if recalled.ahead is not None:
        source += f", for {recalled.ahead} px further on" if recalled.ahead else ", for here"
    if recalled.action is None:
        return f"{source}: {recalled.text}"
    advised = move(recalled.action, recalled.frames if with_hold else None)
    return f"{source}: {recalled.text} ({'It pressed' if recalled.failed else 'Press'} {advised}.)"


def hint(best: Recalled, with_hold: bool) -> str:
    if best.action is None:
        return best.text
    press = f"press {move(best.action, best.frames if with_hold else None)}."
    return f"{best.text} So {press}" if best.kind == "correction" else press


# § `--scene`: what a picture shows in words, as the eyes of `local/mario` see it.


def open_describer() -> Callable[[bytes], list[str]]:
    """From a PNG to a line for each thing. Raises `UsageError` if the weights are missing or damaged."""
    from mario_llm.llm.mario.eyes import Eyes
    from mario_llm.llm.mario.scene import describe

    eyes = Eyes()
    return lambda png: describe(eyes.look(png))
