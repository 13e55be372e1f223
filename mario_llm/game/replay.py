"""Play recorded buttons again. The emulator is deterministic, so this needs no model."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from mario_llm.base.errors import UsageError
from mario_llm.game.actions import Action
from mario_llm.game.emulator import Game, Snapshot
from mario_llm.game.steps import Step


def walk(game: Game, steps: Sequence[Step]) -> Iterator[Step]:
    """Yield each step with the game as it was just before it; the caller then runs `press_again`.

    `steps` is in the order of play, and holds the parent of each of its steps.
    """
    returns = Counter(
        step.parent for before, step in itertools.pairwise(steps) if step.parent != before.number
    )
    snapshots: dict[int, Snapshot] = {0: game.start}
    game.restore(game.start)
    current = 0
    for step in steps:
        if step.parent != current:
            game.restore(snapshots[step.parent])
            returns[step.parent] -= 1
            if not returns[step.parent]:
                del snapshots[step.parent]
        yield step
        current = step.number
        if returns[current]:
            snapshots[current] = game.snapshot()


def press_again(game: Game, step: Step) -> Iterator[Action]:
    """Run the step's frames, yielding what was pressed after each."""
    for action, frames in step.buttons:
        for _ in range(frames):
            if game.ending:
                raise diverged(step.number)
            game.press(action)
            yield action
    if game.position() != step.after:
        raise diverged(step.number)


def diverged(number: int) -> UsageError:
    return UsageError(
        f"Step {number} no longer plays as it was recorded. "
        "The run was edited, or made with other versions than these: see its run.json."
    )
