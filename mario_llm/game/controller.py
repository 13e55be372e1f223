"""Turn a move into the buttons of each frame."""

import itertools
from collections.abc import Callable, Iterator

from mario_llm.base.seeds import derive_random
from mario_llm.game.actions import Action, Move
from mario_llm.game.emulator import Game
from mario_llm.game.protocols import STUCK_FRAMES
from mario_llm.game.settings import SCORING_VERSION

# Longer than any fall, but Mario can bounce on enemies or hang on a vine.
_MAX_JUMP_FRAMES = 150


def held(move: Move) -> Iterator[Action]:
    return itertools.repeat(move.action, move.frames)


def precise(
    game: Game, move: Move, stop_at: int | None = None, scoring: int = SCORING_VERSION
) -> Iterator[Action]:
    """A jump runs to its landing. Any other move ends early when x reaches `stop_at`."""
    if move.action.jumps and game.on_spring and scoring >= 2:
        return itertools.islice(_spring_jump(game, move), _MAX_JUMP_FRAMES)
    if move.action.jumps:
        return _whole_jump(game, move)
    return itertools.takewhile(lambda _: stop_at is None or game.x < stop_at, held(move))


def _whole_jump(game: Game, move: Move) -> Iterator[Action]:
    if game.held.jumps:
        yield move.action.without_jump  # a held A never jumps twice
    left_ground = False
    was_on_spring = game.on_spring
    for frame in range(1, _MAX_JUMP_FRAMES + 1):
        yield move.action if frame <= move.frames else move.action.without_jump
        in_air = game.footing == "air"
        # A spring throws Mario high only if A is pressed afresh, so the player must get a turn on it.
        if game.on_spring and not was_on_spring:
            return
        if not in_air and (left_ground or frame >= move.frames):
            return
        left_ground, was_on_spring = left_ground or in_air, game.on_spring


def _spring_jump(game: Game, move: Move) -> Iterator[Action]:
    # The spring heeds only a fresh press of A, and only from its second phase.
    while game.spring_phase == 1:
        yield move.action.without_jump
    left_ground = False
    for frame in itertools.count(1):
        # A stays down until the throw, since sticky buttons could swallow a short press.
        yield move.action if frame <= move.frames or game.on_spring else move.action.without_jump
        in_air = game.footing == "air"
        if left_ground and (game.on_spring or not in_air):
            return
        left_ground = left_ground or in_air


def sticky(game: Game, actions: Iterator[Action], chance: float, seed: int) -> Iterator[Action]:
    """Buttons that sometimes lag a frame, on the same frames for every player with this seed."""
    for action in actions:
        releases_jump = game.held.jumps and not action.jumps
        sticks = action is not game.held and derive_random(seed, game.frame).random() < chance
        yield game.held if sticks and not releases_jump else action


def is_stuck(game: Game) -> bool:
    return game.odometer.idle_frames >= STUCK_FRAMES


def press_all(
    game: Game, actions: Iterator[Action], can_be_stuck: bool, after_frame: Callable[[Game], None] | None
) -> tuple[tuple[Action, int], ...]:
    """Press until the move or the attempt ends. Returns what was pressed, as runs of frames."""
    pressed = []
    for action in actions:
        game.press(action)
        pressed.append(action)
        if after_frame:
            after_frame(game)
        if game.ending or (can_be_stuck and is_stuck(game)):
            break
    return tuple((action, len(list(frames))) for action, frames in itertools.groupby(pressed))
