"""What the loop costs beyond the emulator, and how memory grows with a run.

    python benchmarks/loop_cost.py [time] [growth] [local]

`time` and `growth` use two players that answer at once: `blind/random`, and a stand-in for a model that
makes the loop build, encode and log every prompt. Peak memory is read from the system, on Linux and macOS.
"""

import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from video_speed import bare_emulator

import mario_llm
from mario_llm.core.events import ignore
from mario_llm.core.run import Run
from mario_llm.game.plan import make_plan
from mario_llm.game.runner import Hooks, Runner
from mario_llm.game.steps import read_steps
from mario_llm.llm.types import Reply, Request

STAND_IN = "vllm/stand-in"
PLAYERS = ("blind/random", STAND_IN)
TIMED_DECISIONS = 100
REPEATS = 5


class StandIn:
    paid = False

    def complete(self, request: Request) -> Reply:
        chance = random.Random(request.seed)
        move = {"action": chance.randrange(7), "frames": chance.randint(1, 40)}
        text = "Mario stands on the ground, with a pipe three blocks ahead and a Goomba behind it."
        return Reply(json.dumps({"explanation": text, "reason": text, **move}), cost_usd=0.0)


def play(player: str, decisions: int, out: Path) -> None:
    if player == "local":
        mario_llm.play(model="local/smolvlm2-500m", until_clear=True, max_decisions=decisions, out=out)
        return
    plan = make_plan(None, None, ignore, stage="1-1", model=player, attempts=10_000, max_decisions=decisions)
    with plan.create_run(out) as run:
        Runner(run, StandIn() if player == STAND_IN else None, Hooks()).play()


def time_against_emulator(player: str) -> None:
    ratios = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as scratch:
            started = time.perf_counter()
            play(player, TIMED_DECISIONS, Path(scratch))
            loop = time.perf_counter() - started
            steps = read_steps(Run(Path(scratch)))
        started = time.perf_counter()
        bare_emulator("1-1", steps)
        ratios.append(loop / (time.perf_counter() - started))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"{player}: {statistics.median(ratios):.2f} times the bare emulator ({spread}); target 1.15")


def peak_megabytes(player: str, decisions: int) -> float:
    command = [sys.executable, __file__, "child", player, str(decisions)]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def child(player: str, decisions: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        play(player, decisions, Path(scratch))
    unit = 1 if sys.platform == "darwin" else 1024
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)


def main(parts: list[str]) -> None:
    for player in PLAYERS if "time" in parts else ():
        time_against_emulator(player)
    if "growth" in parts:
        short, long = peak_megabytes(STAND_IN, 200), peak_megabytes(STAND_IN, 2000)
        print(f"peak at 2,000 decisions {long:.0f} MB, at 200 {short:.0f} MB: {long / short:.2f}; target 1.2")
    if "local" in parts:
        peak = peak_megabytes("local", 30)
        print(f"SmolVLM2, 30 decisions with lessons, embedder and video: peak {peak:.0f} MB; target 1,200")


if __name__ == "__main__":
    if sys.argv[1:2] == ["child"]:
        child(sys.argv[2], int(sys.argv[3]))
    else:
        main(sys.argv[1:] or ["time", "growth", "local"])
