"""Few-shot examples: a few frames and moves from a good run."""

from dataclasses import dataclass
from pathlib import Path

from mario_llm.base.errors import UsageError
from mario_llm.game.actions import Action, Move
from mario_llm.game.emulator import Game
from mario_llm.game.frames import to_png
from mario_llm.game.protocols import MAX_HOLD
from mario_llm.game.replay import press_again, walk
from mario_llm.game.settings import PlaySettings
from mario_llm.game.steps import Step, best_path, read_steps
from mario_llm.store.run import Run, image_name

EXAMPLE_COUNT = 3
# The last moves before a failure are its cause.
_STEPS_BEFORE_FAILURE = 2


@dataclass(frozen=True)
class Example:
    png: bytes
    move: Move
    reason: str


def pick_examples(path: Path, scale: float) -> list[Example]:
    """Frames come from a replay, so that any player's run serves, at any scale."""
    run = Run(path)
    steps = best_path(read_steps(run))
    failed = bool(steps) and steps[-1].ending not in (None, "cleared")
    good = [
        step
        for step in (steps[:-_STEPS_BEFORE_FAILURE] if failed else steps)
        if not step.invalid and step.before.footing != "air" and step.after.distance > step.before.distance
    ]
    if not good:
        raise UsageError(f"The run {path} has no good move to show. Give --examples a run that got further.")
    chosen = _varied(good)
    examples = []
    with Game(PlaySettings.of(run).parsed_stage) as game:
        for step in walk(game, steps):
            if step.number in chosen:
                move = Move(step.action, min(step.frames, MAX_HOLD))
                examples.append(Example(to_png(game.screen(), scale), move, step.reason))
            if len(examples) == len(chosen):
                break
            for _ in press_again(game, step):
                pass
    return examples


def _varied(steps: list[Step]) -> set[int]:
    """From each part of the way the move that gained most, preferring an action not yet shown."""
    chosen: list[Step] = []
    for part in range(EXAMPLE_COUNT):
        candidates = steps[part * len(steps) // EXAMPLE_COUNT : (part + 1) * len(steps) // EXAMPLE_COUNT]
        shown = {step.action for step in chosen}
        if candidates:
            chosen.append(
                max(candidates, key=lambda s: (s.action not in shown, s.after.distance - s.before.distance))
            )
    return {step.number for step in chosen}


def describe_examples(examples: list[Example]) -> list[dict[str, object]]:
    """For the manifest. The run keeps its own copies, so it outlives the run that they came from."""
    return [
        {"image": image_name(e.png), "action": e.move.action, "frames": e.move.frames, "reason": e.reason}
        for e in examples
    ]


def stored_examples(run: Run) -> list[Example]:
    return [
        Example(run.image(entry["image"]), Move(Action(entry["action"]), entry["frames"]), entry["reason"])
        for entry in run.manifest.get("examples", ())
    ]
