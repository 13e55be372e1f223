"""Where to go back to after a failure: the farthest checkpoint that has seldom been tried."""

from dataclasses import dataclass

from mario_llm.core.run import derive_random
from mario_llm.game.emulator import Game, Snapshot
from mario_llm.game.players.base import Moment
from mario_llm.game.steps import Step

_CELL_PIXELS = 32
_PIXELS_LOST_PER_TRY = 48
_PATIENCE_DECISIONS = 6
_PUSH_FRAMES = 8


@dataclass
class _Checkpoint:
    snapshot: Snapshot
    trail: tuple[Moment, ...]
    tries: int = 0


class Checkpoints:
    """One checkpoint for each small cell of the stage that Mario has stood or swum in."""

    def __init__(self, game: Game, seed: int, patience_frames: int = 0) -> None:
        self._game = game
        self._seed = seed
        self._patience_frames = patience_frames
        self._new_cell_frame = 0
        self._cells: dict[tuple[int, int, int], _Checkpoint] = {(-1, 0, 0): _Checkpoint(game.start, ())}
        self._decisions_since_new_cell = 0

    @property
    def stalled(self) -> bool:
        has_had_time = self._game.frame - self._new_cell_frame >= self._patience_frames
        return has_had_time and self._decisions_since_new_cell >= _PATIENCE_DECISIONS

    def visit(self, trail: tuple[Moment, ...]) -> None:
        """Note where the last step of the trail left Mario, alive."""
        self._decisions_since_new_cell += 1
        if len(trail) > 1 and all(_is_blocked(moment.step) for moment in trail[-2:]):
            self._decisions_since_new_cell = _PATIENCE_DECISIONS
            return
        position = trail[-1].step.after
        if position.footing == "air":
            return
        cell = (position.area, position.x // _CELL_PIXELS, position.y // _CELL_PIXELS)
        known = self._cells.get(cell)
        if known is None:
            self._decisions_since_new_cell, self._new_cell_frame = 0, self._game.frame
            self._cells[cell] = _Checkpoint(self._game.snapshot(), trail)
        elif known.tries or self._game.frame < known.snapshot.frame:
            # A checkpoint that has been tried may be doomed, and a quicker one leaves more time.
            known.snapshot, known.trail = self._game.snapshot(), trail

    def rewind(self, step_number: int) -> tuple[Moment, ...]:
        """Restore the game, and return the trail that led there."""
        chance = derive_random(self._seed, "rewind", step_number)

        def promise(checkpoint: _Checkpoint) -> float:
            lost = _PIXELS_LOST_PER_TRY * checkpoint.tries
            return checkpoint.snapshot.odometer.distance - lost + chance.uniform(0, _CELL_PIXELS)

        checkpoint = max(self._cells.values(), key=promise)
        checkpoint.tries += 1
        self._game.restore(checkpoint.snapshot)
        self._decisions_since_new_cell, self._new_cell_frame = 0, self._game.frame
        return checkpoint.trail


def _is_blocked(step: Step) -> bool:
    """Whether Mario pushed against a wall."""
    pushed = "right" in step.action.buttons and step.length >= _PUSH_FRAMES
    return pushed and abs(step.after.x - step.before.x) <= 1 and step.after.y == step.before.y
