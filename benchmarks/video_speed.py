"""Time a 1280x720 video against the bare emulator on the same buttons.

The run is a clear of 1-1 with a new explanation and reason about four times a second.

    python benchmarks/video_speed.py [--stage 1-1] [--repeats 3] [--keep FILE.mp4]
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gym_super_mario_bros
from gym_super_mario_bros.actions import SIMPLE_MOVEMENT
from nes_py.wrappers import JoypadSpace

from mario_llm.core.files import MEGABYTE
from mario_llm.core.run import Run, create_run
from mario_llm.game.emulator import FRAMES_PER_SECOND, Game
from mario_llm.game.protocols import Action
from mario_llm.game.settings import SCORING_VERSION, PlaySettings
from mario_llm.game.stages import parse_stage
from mario_llm.game.steps import Step, read_steps
from mario_llm.report.video.render import render_video
from mario_llm.report.video.story import cut_run

CLEARS = Path(__file__).parents[1] / "tests" / "fixtures" / "clears"
STATES = (
    "Mario stands on the ground",
    "Mario is in mid-air",
    "Small Mario runs at full speed",
    "He has landed",
)
THINGS = ("a Goomba", "a tall green pipe", "a gap in the floor", "a row of bricks", "a Koopa", "a staircase")
AIMS = ("keep my speed up", "clear it with room to spare", "land on top of it", "wait for a safe opening")


def made_up_texts(chance: random.Random, action: Action) -> tuple[str, str]:
    near, far = chance.sample(THINGS, 2)
    explanation = (
        f"{chance.choice(STATES)}, with {near} about {chance.randint(2, 9)} tiles ahead and {far} "
        f"coming into view {chance.randint(90, 200)} pixels behind it."
    )
    return explanation, f"To {chance.choice(AIMS)} as {near} comes closer, {action.word} is the best move."


def record(folder: Path, stage: str) -> Run:
    moves = json.loads((CLEARS / f"{stage}.json").read_text("utf-8"))["moves"]
    settings = PlaySettings(stage=stage, model="benchmark/made-up-text")
    manifest = {"kind": "play", "scoring": SCORING_VERSION, "settings": settings.model_dump()}
    chance = random.Random(0)
    with create_run(folder, "benchmark", manifest, {}) as run, Game(settings.parsed_stage) as game:
        for number, (index, frames) in enumerate(moves, 1):
            action, before, first_frame = Action(index), game.position(), game.frame
            while game.frame - first_frame < frames and not game.ending:
                game.press(action)
            explanation, reason = made_up_texts(chance, action)
            step = Step(
                number=number,
                attempt=1,
                parent=number - 1,
                action=action,
                frames=frames,
                buttons=((action, game.frame - first_frame),),
                explanation=explanation,
                reason=reason,
                before=before,
                after=game.position(),
                best_distance=game.odometer.best_distance,
                best_x=game.odometer.best_x,
                progress=game.progress,
                ending=game.ending,
            )
            run.journal("steps").append(str(number), step.model_dump(mode="json"))
    return Run(folder)


def bare_emulator(stage: str, steps: list[Step]) -> None:
    env = JoypadSpace(gym_super_mario_bros.make(parse_stage(stage).gymnasium_id), SIMPLE_MOVEMENT)
    for step in steps:
        if step.parent == 0:
            env.reset()
        for action, frames in step.buttons:
            for _ in range(frames):
                env.step(int(action))
    env.close()


def wall_and_cpu_seconds(work: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a video against the bare emulator.")
    parser.add_argument("--stage", default="1-1", choices=sorted(p.stem for p in CLEARS.glob("*.json")))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="where to leave the video")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        run = record(Path(scratch) / "run", options.stage)
        steps = read_steps(run)
        out = options.keep or Path(scratch) / "video.mp4"
        bare, video = [], []
        for _ in range(options.repeats):
            bare.append(wall_and_cpu_seconds(lambda: bare_emulator(options.stage, steps)))
            video.append(wall_and_cpu_seconds(lambda: render_video(run, out)))
        megabytes = out.stat().st_size / MEGABYTE

    bare_wall, bare_cpu = map(statistics.median, zip(*bare, strict=True))
    video_wall, video_cpu = map(statistics.median, zip(*video, strict=True))
    played, shown = sum(step.length for step in steps), cut_run(steps, []).frames
    print(f"{options.stage}: {len(steps)} decisions, {played} frames played, {shown} in the video")
    print(f"bare emulator  {bare_wall:6.2f} s  ({bare_cpu:.2f} s of CPU)")
    print(f"video          {video_wall:6.2f} s  ({video_cpu:.2f} s of CPU)")
    print(f"ratio          {video_wall / bare_wall:6.2f}    target 5 or less, on 2 cores")
    print(f"MB a minute    {megabytes * 60 * FRAMES_PER_SECOND / shown:6.2f}    target 12 or less")


if __name__ == "__main__":
    main()
