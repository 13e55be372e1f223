"""How often a placed correction reaches the prompt at its place, and how often anywhere else.

Corrections are placed along one blind run. Then stand-in players with other gaits cross the stage, with
rewinds so that they get far, and the logged prompts are searched for the corrections' texts.
"""

import json
import random
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import mario_llm
from mario_llm.core.events import ignore
from mario_llm.core.run import Run
from mario_llm.game.plan import make_plan
from mario_llm.game.runner import Hooks, Runner
from mario_llm.game.steps import Step, best_path, path_to, read_steps
from mario_llm.llm.types import Reply, Request

STAGE, OTHER_STAGE = "1-1", "4-1"
FAR_PIXELS = 200
SPACING_PIXELS = 130
DECISIONS = 100
GAITS = {
    "walking": (["right", "right", "jump right"], range(8, 41)),
    "running": (["run right", "run right", "run jump right"], range(8, 41)),
    "leaping": (["run jump right"], range(28, 41)),
}
SETUPS = (("precise", "full"), ("precise", "brief"), ("classic", "full"))


@dataclass
class StandIn:
    """Ignores what it is told, and writes no lesson."""

    gait: str
    paid: bool = False

    def complete(self, request: Request) -> Reply:
        chance, (actions, holds) = random.Random(request.seed), GAITS[self.gait]
        return Reply(
            json.dumps({"action": chance.choice(actions), "frames": chance.choice(holds)}), cost_usd=0
        )


def place_corrections(folder: Path) -> list[mario_llm.Note]:
    source = mario_llm.play(
        STAGE, model="blind/random", until_clear=True, out=folder / "source", no_video=True
    )
    notes: list[mario_llm.Note] = []
    for step in best_path(read_steps(Run(source.run))):
        if step.before.x >= (notes[-1].x or 0 if notes else 0) + SPACING_PIXELS:
            text = f"Correction <{step.number}>."
            notes.append(
                mario_llm.correct(text, memory=folder / "memory.db", run=source.run, step=step.number)
            )
    return notes


def cross(
    folder: Path, stage: str, gait: str, protocol: str, style: str
) -> tuple[list[Step], dict[int, str]]:
    """The steps, and the prompt of each."""
    name = f"{stage}-{gait}-{protocol}-{style}"
    memory = shutil.copy(folder / "memory.db", folder / f"{name}.db")
    settings = {"protocol": protocol, "prompt_style": style, "until_clear": True, "max_decisions": DECISIONS}
    plan = make_plan(None, None, ignore, stage=stage, model="vllm/stand-in", memory=str(memory), **settings)
    with plan.create_run(folder / name) as run:
        Runner(run, StandIn(gait), Hooks()).play()
    prompts = {entry["id"]: json.dumps(entry["request"]) for entry in run.entries("calls")}
    steps = read_steps(run)
    return steps, {step.number: prompts[step.calls[0]] for step in steps}


def count_passes(
    steps: list[Step], prompts: dict[int, str], note: mario_llm.Note, counts: Counter[str]
) -> None:
    """A pass is a move across the place after which Mario decided again."""
    x = note.x or 0
    for following in steps:
        way = path_to(steps, following.number)
        if len(way) > 1 and way[-2].before.x < x <= way[-2].after.x:
            near = [step for step in way if abs(step.before.x - x) <= FAR_PIXELS]
            counts["passes"] += 1
            counts["shown"] += any(note.text in prompts[step.number] for step in near)
            counts["in time"] += any(note.text in prompts[s.number] for s in near if s.before.x <= x + 8)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        notes = place_corrections(Path(scratch))
        print(f"{len(notes)} corrections on {STAGE}")
        for protocol, style in SETUPS:
            counts: Counter[str] = Counter()
            for stage, gait in [*((STAGE, gait) for gait in GAITS), (OTHER_STAGE, "running")]:
                steps, prompts = cross(Path(scratch), stage, gait, protocol, style)
                for note in notes if stage == STAGE else ():
                    count_passes(steps, prompts, note, counts)
                for step in steps:
                    far = [n for n in notes if stage != STAGE or abs(step.before.x - (n.x or 0)) > FAR_PIXELS]
                    counts["decisions"] += 1
                    counts["stray"] += any(note.text in prompts[step.number] for note in far)
            print(
                f"{protocol}, {style} prompts: shown on {counts['shown']} of {counts['passes']} passes "
                f"({counts['in time']} before or at the place); a far one in {counts['stray']} of "
                f"{counts['decisions']} decisions",
                flush=True,
            )


if __name__ == "__main__":
    main()
