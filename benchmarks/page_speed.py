"""Time a run's page at 2,000 decisions against 200: to write it, to open it, and to step through it.

The runs are made up, with the full prompts and two small frames for each decision, and have no video.
It needs Chromium, on PATH or in MARIO_LLM_CHROMIUM.

    python benchmarks/page_speed.py
"""

import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from mario_llm.core.files import MEGABYTE
from mario_llm.core.prompts import Prompts
from mario_llm.core.run import Run, RunWriter, create_run
from mario_llm.game.emulator import Position, to_png
from mario_llm.game.players.base import describe_motion, describe_result
from mario_llm.game.players.model import describe_jumps
from mario_llm.game.protocols import MAX_HOLD, Action
from mario_llm.game.settings import SCORING_VERSION, PlaySettings
from mario_llm.game.steps import Step
from mario_llm.llm.types import Reply
from mario_llm.report.pages.run_page import write_run_page

SIZES = (200, 2000)
REPEATS = 5
DEATH_EVERY = 15
# Reading a height makes the browser lay the page out, so that is timed too.
TIME_STEPS = """() => {
  const started = performance.now();
  for (let i = 0; i < 80; i++) {
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
    document.getElementById("detail").scrollHeight;
  }
  return (performance.now() - started) / 80;
}"""


def made_up_steps(count: int) -> list[Step]:
    chance, steps = random.Random(0), list[Step]()
    for number in range(1, count + 1):
        rewound = number > 1 and number % DEATH_EVERY == 1
        parent = number - (DEATH_EVERY - 1 if rewound else 1)
        before = steps[parent - 1].after if parent else Position(0, 40, 0, 0, 0.0, "ground")
        gain, action, hold = chance.randint(0, 20), Action(chance.randint(1, 4)), chance.randint(4, MAX_HOLD)
        after = replace(before, x=before.x + gain, distance=before.distance + gain, speed=gain / 7)
        step = Step(
            number=number,
            attempt=1,
            parent=parent,
            rewound=rewound,
            action=action,
            frames=hold,
            buttons=((action, hold),),
            explanation=f"Mario is on the ground, with a pipe {chance.randint(9, 200)} pixels ahead of him.",
            reason=f"To clear it with room to spare, {action.word} for {hold} frames is the best move.",
            calls=(f"step/{number}",),
            before=before,
            after=after,
            best_distance=after.distance,
            best_x=after.x,
            progress=min(99.9, round(after.distance / 31.21, 1)),
            ending=None if number % DEATH_EVERY else "died",
        )
        steps.append(step)
    return steps


def log_steps(run: RunWriter, steps: list[Step]) -> None:
    prompts, noise = Prompts.load(), np.random.default_rng(0)
    rules = prompts.render(
        "mario/precise_rules",
        game="Super Mario Bros.",
        language="English",
        max_hold=MAX_HOLD,
        jump_table=describe_jumps(False),
    )
    for index, step in enumerate(steps):
        history = [describe_result(earlier) for earlier in steps[max(0, index - 4) : index]]
        turn = prompts.render(
            "mario/precise_turn",
            motion=describe_motion(step.before),
            history=history,
            memories=[],
            tried=[],
            gap=4,
        )
        screens = (np.full((240, 256, 3), noise.integers(256, size=3), np.uint8) for _ in range(2))
        frames = [{"image": run.put_image(to_png(screen, 0.25))} for screen in screens]
        messages = [
            {"role": "system", "parts": [{"text": rules}]},
            {"role": "user", "parts": [{"text": turn}, *frames]},
        ]
        text = step.model_dump_json(include={"explanation", "reason", "action", "frames"})
        reply = Reply(text, input_tokens=1500, output_tokens=60, cost_usd=0.0004)
        call = {"request": {"messages": messages, "schema": {}}, "reply": asdict(reply), "seconds": 1.5}
        run.journal("calls").append(step.calls[0], call)
        run.journal("steps").append(step.calls[0], step.model_dump(mode="json"))


def make_run(folder: Path, count: int) -> Run:
    settings = PlaySettings(stage="1-1", model="vllm/made-up", until_clear=True)
    manifest = {"kind": "play", "scoring": SCORING_VERSION, "settings": settings.model_dump()}
    with create_run(folder, "benchmark", manifest, {}) as run:
        log_steps(run, made_up_steps(count))
    return Run(folder)


def measure(browser: Browser, run: Run, count: int) -> dict[str, float]:
    started = time.perf_counter()
    file = write_run_page(run)
    written = time.perf_counter() - started
    with browser.new_context(viewport={"width": 1366, "height": 720}) as context:
        page = context.new_page()
        started = time.perf_counter()
        page.goto(f"{file.as_uri()}#step={count // 2}")
        opened = time.perf_counter() - started
        return {
            "writing, ms a decision": 1000 * written / count,
            "opening, ms": 1000 * opened,
            "one step by arrow key, ms": page.evaluate(TIME_STEPS),
            "elements in the page": page.locator("*").count(),
            "index.html, MB": file.stat().st_size / MEGABYTE,
        }


def main() -> None:
    chromium = os.environ.get("MARIO_LLM_CHROMIUM") or shutil.which("chromium")
    if chromium is None:
        sys.exit("No chromium is on PATH. Install it, or set MARIO_LLM_CHROMIUM.")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        runs = {count: make_run(Path(folder) / str(count), count) for count in SIZES}
        # In turn, so that a busy machine slows both sizes alike.
        rounds = [{count: measure(browser, runs[count], count) for count in SIZES} for _ in range(REPEATS)]
    print(f"{f'median of {REPEATS}':28}{SIZES[0]:>10,}{SIZES[1]:>10,}{'ratio':>10}")
    for name in rounds[0][SIZES[0]]:
        small, large = (statistics.median(figures[count][name] for figures in rounds) for count in SIZES)
        print(f"{name:28}{small:10.2f}{large:10.2f}{large / small:10.2f}")


if __name__ == "__main__":
    main()
