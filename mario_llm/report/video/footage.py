"""Replay a cut on the emulator, one moment for each frame of the video."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Literal

from mario_llm.game.actions import Action
from mario_llm.game.emulator import Game, Screen
from mario_llm.game.replay import press_again, walk
from mario_llm.game.stages import Stage
from mario_llm.game.steps import Step, Taught
from mario_llm.report.video.cut import END_CARD_FRAMES, Cut, Shot

type Phase = Literal["playing", "ending", "lesson", "over"]


@dataclass(frozen=True, eq=False)
class Moment:
    """While the game stands still, the very same object is given again."""

    phase: Phase
    screen: Screen
    step: Step
    pressed: Action
    progress: float | None
    distance: int
    lesson: Taught | None = None


def moments(stage: Stage, cut: Cut) -> Generator[Moment]:
    with Game(stage) as game:
        for shot, _ in zip(cut.shots, walk(game, [shot.step for shot in cut.shots]), strict=True):
            yield from _shot(game, shot)
        yield from repeat(_now(game, "over", cut.shots[-1].step), END_CARD_FRAMES)


def _shot(game: Game, shot: Shot) -> Iterator[Moment]:
    for pressed in press_again(game, shot.step):
        yield _now(game, "playing", shot.step, pressed)
    if shot.aftermath:
        ending = _now(game, "ending", shot.step)
        if game.ending:
            yield from (replace(ending, screen=screen) for screen in game.aftermath(shot.aftermath))
        else:
            # Mario is alive, and to run on would show frames that were never played.
            yield from repeat(ending, shot.aftermath)
    for lesson, frames in shot.lessons:
        yield from repeat(replace(_now(game, "lesson", shot.step), lesson=lesson), frames)


def _now(game: Game, phase: Phase, step: Step, pressed: Action = Action.NOOP) -> Moment:
    return Moment(phase, game.screen(), step, pressed, game.progress, game.odometer.best_distance)
