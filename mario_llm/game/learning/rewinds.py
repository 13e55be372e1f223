"""Where to go back to after a failure: the farthest checkpoint that has seldom been tried.

All is decided from steps, which may come from the log, and never from the emulator.
"""

from dataclasses import dataclass

from mario_llm.core.run import derive_random
from mario_llm.game.steps import Step
from mario_llm.game.timeline import Mark, Timeline

_CELL_PIXELS = 32
_PIXELS_LOST_PER_TRY = 48
_PATIENCE_DECISIONS = 6
_PUSH_FRAMES = 8
_SCROLL_PIXELS = 16
_NEAR_FORK_PIXELS = 96
_CEILING = 176
_FRONT_PIXELS = 192
_SHARE_OF_THE_FRONT = 0.5
_CHEAPER = 4
"""How many lesser tries weigh as much as a usual one."""


@dataclass
class _Checkpoint:
    mark: Mark
    furthest: int = 0
    """On the way here. The screen never scrolls back, so this bounds how far left Mario can go."""
    least_furthest: int = 0
    tries: float = 0

    @property
    def step(self) -> Step | None:
        return self.mark.trail[-1].step if self.mark.trail else None


class Checkpoints:
    """One checkpoint for each small cell of the stage that Mario has stood or swum in.

    With `is_hasty`, a move that gains nothing is taken back at once. A random walk with as many ways left
    as right needs that, or the clock runs out.
    """

    def __init__(
        self, timeline: Timeline, seed: int, patience_frames: int, is_hasty: bool, scoring: int
    ) -> None:
        self._timeline = timeline
        self._seed = seed
        self._patience_frames = patience_frames
        self._is_hasty = is_hasty
        self._cells: dict[tuple[int, ...], _Checkpoint] = {(): _Checkpoint(timeline.start)}
        self._is_older = scoring < 3
        """An older run goes on by the rules that it began with."""
        self._missed_exit: int | None = None
        """The distance of the exit pipe, once Mario has gone over it."""
        self._maze = _Maze()
        self._decisions_since_new_cell, self._new_cell_frame = 0, timeline.start.frame
        self._furthest, self.gained_nothing = 0, False

    @property
    def stalled(self) -> bool:
        has_had_time = self._timeline.here.frame - self._new_cell_frame >= self._patience_frames
        return has_had_time and self._decisions_since_new_cell >= _PATIENCE_DECISIONS

    def visit(self) -> None:
        """Note where the last step left Mario, alive."""
        trail = self._timeline.here.trail
        step, position = trail[-1].step, trail[-1].step.after
        self._decisions_since_new_cell, self.gained_nothing = self._decisions_since_new_cell + 1, False
        self._furthest = max(self._furthest, position.distance)
        if not self._is_older and position.y >= _CEILING and _is_past_exit(step):
            self._missed_exit = position.distance
        self._maze.progress = max(self._maze.progress, step.best_distance)
        if len(trail) > 1 and all(_is_blocked(moment.step) for moment in trail[-2:]):
            self._decisions_since_new_cell = _PATIENCE_DECISIONS
        elif position.footing != "air":
            place = position.area, position.x // _CELL_PIXELS, position.y // _CELL_PIXELS
            self._keep((*place, step.on_open_pipe, *self._maze.tells_apart(step)), step)

    def rewind(self, step_number: int) -> None:
        chance = derive_random(self._seed, "rewind", step_number)
        self._maze.note(self._timeline.here.trail[-1].step)

        def promise(checkpoint: _Checkpoint) -> float:
            worth, lost_per_try = self._maze.judge(checkpoint.step)
            return worth - lost_per_try * checkpoint.tries + chance.uniform(0, _CELL_PIXELS)

        ranked = sorted(filter(self._leads_on, self._cells.values()), key=promise, reverse=True)
        checkpoint = ranked[0]
        # Where one jump is hard, the many cells behind it would take nearly all the tries.
        if not self._is_older and chance.random() < _SHARE_OF_THE_FRONT:
            worths = [self._maze.judge(it.step)[0] for it in ranked]
            front = max(worths) - _FRONT_PIXELS
            checkpoint = next(it for it, worth in zip(ranked, worths, strict=True) if worth >= front)
        checkpoint.tries += 1 / _CHEAPER if self.gained_nothing else 1
        self._timeline.restore(checkpoint.mark)
        self._decisions_since_new_cell, self._new_cell_frame = 0, checkpoint.mark.frame
        self._furthest, self.gained_nothing = checkpoint.furthest, False

    def _leads_on(self, checkpoint: _Checkpoint) -> bool:
        """A ceiling leads over the exit pipe, and the screen never scrolls back to it."""
        if self._missed_exit is None or (step := checkpoint.step) is None:
            return True
        return step.after.y < _CEILING and step.after.distance != self._missed_exit

    def _keep(self, cell: tuple[int, ...], step: Step) -> None:
        known, frame = self._cells.get(cell), self._timeline.here.frame
        # In a maze the way on may lie to the left, so there a screen that has scrolled less is worth more.
        scrolled = self._furthest - known.least_furthest if known and self._maze.is_unsolved_at(step) else 0
        if known is None or scrolled < -_SCROLL_PIXELS:
            self._cells[cell] = _Checkpoint(self._timeline.mark(), self._furthest, self._furthest)
            if not self._maze.is_wrong(step):
                self._decisions_since_new_cell, self._new_cell_frame = 0, frame
            return
        self.gained_nothing = self._is_hasty and step.after.x <= step.before.x
        # A checkpoint that has been tried may be doomed, and a quicker one leaves more time. One on a pipe
        # stays, so that the moves tried there leave the schema until `down` is among the few that are left.
        is_spent = known.tries >= 1 and not step.on_open_pipe
        if (is_spent or frame < known.mark.frame) and scrolled <= _SCROLL_PIXELS:
            known.mark, known.furthest = self._timeline.mark(), self._furthest
            known.least_furthest = self._furthest - max(scrolled, 0)


class _Maze:
    """What loops have shown. A fork goes by the progress that is held at it."""

    def __init__(self) -> None:
        self.progress = 0
        """The best of any step."""
        self._wrong_heights: dict[int, set[int]] = {}
        self._most_coins = 0

    def note(self, last: Step) -> None:
        # The game judges a corridor by its height, and sends Mario back from any if he is in the air.
        if last.ending == "looped" and last.after.footing != "air":
            self._wrong_heights.setdefault(last.best_distance, set()).add(last.after.y)

    def is_unsolved_at(self, step: Step) -> bool:
        return _past_fork(step) > 0 and step.best_distance in self._wrong_heights

    def is_wrong(self, step: Step) -> bool:
        return self.is_unsolved_at(step) and step.after.y in self._wrong_heights[step.best_distance]

    def tells_apart(self, step: Step) -> tuple[int, ...]:
        """One place is another cell on a way that does not count yet, or after a hidden block's coin."""
        if _past_fork(step) <= 0:
            return ()
        self._most_coins = max(self._most_coins, step.coins)
        return step.best_distance, step.coins * bool(self._wrong_heights)

    def judge(self, step: Step | None) -> tuple[float, float]:
        """How far a checkpoint counts, and how much less for each try."""
        distance, cost = step.after.distance if step else 0, float(_PIXELS_LOST_PER_TRY)
        if step and _past_fork(step) > 0 and step.best_distance < self.progress:
            distance = step.best_distance  # a side room, or a fork, that Mario has since got past
        if self.progress not in self._wrong_heights:
            return distance, cost
        # Look for another way: near the fork, on a pipe, at another height, and where a block has come out.
        if step and step.on_open_pipe and distance > self.progress:
            return distance, cost / _CHEAPER
        if not step or self.is_wrong(step) or distance <= self.progress:
            cost *= 1 + ((distance - self.progress) / _NEAR_FORK_PIXELS) ** 2
            distance = min(distance, self.progress)
        return distance, cost * (_CHEAPER if (step.coins if step else 0) < self._most_coins else 1)


def _past_fork(step: Step) -> int:
    """How much of Mario's way does not count yet. A side room's doesn't either."""
    return step.after.distance - step.best_distance


def _is_past_exit(step: Step) -> bool:
    """Only there does Mario move without a change in his distance."""
    before, after = step.before, step.after
    return before.x != after.x and (before.area, before.distance) == (after.area, after.distance)


def _is_blocked(step: Step) -> bool:
    """Whether Mario pushed against a wall."""
    pushed = "right" in step.action.buttons and step.length >= _PUSH_FRAMES
    return pushed and abs(step.after.x - step.before.x) <= 1 and step.after.y == step.before.y
