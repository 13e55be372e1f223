"""A decision of local/mario against one of SmolVLM2-500M, each with its own prompts, in real play.

python -m benchmarks.mario_speed
"""

import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import mario_llm
from mario_llm.core.run import Run
from mario_llm.game.emulator import FRAMES_PER_SECOND
from mario_llm.llm.budget import LoggedCall
from mario_llm.llm.mario import model

STAGE = "3-2"


def call_seconds(spec: str, out: Path, **arguments: Any) -> list[float]:
    mario_llm.play(STAGE, model=spec, out=out, **arguments)
    return [call.seconds for call in Run(out).records("calls", LoggedCall) if call.id.startswith("step/")]


def main() -> None:
    began, ready = [], []

    def noting(times: list[float], function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: (times.append(time.perf_counter()), function(*arguments))[1]

    with tempfile.TemporaryDirectory() as folder:
        # The move is known from the moment when the words are begun.
        with (
            patch.object(model.MarioModel, "complete", noting(began, model.MarioModel.complete)),
            patch.object(model.LanguageModel, "write", noting(ready, model.LanguageModel.write)),
        ):
            ours = call_seconds("local/mario", Path(folder, "ours"), until_clear=True, max_decisions=100)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        theirs = call_seconds(
            "local/smolvlm2-500m", Path(folder, "theirs"), attempts=3, max_decisions=8, video=False
        )
    moves = [(end - start) * FRAMES_PER_SECOND for start, end in zip(began, ready, strict=True)]
    one, other = median(ours), median(theirs)
    print(f"A decision: {one:.3f} s against {other:.2f} s, {one / other:.3f} times")
    print(f"The move alone, in frames: median {median(moves):.2f}, at most {max(moves):.2f}, of {len(moves)}")
    print(f"Peak memory of local/mario's run with its video: {peak:.0f} MB")


if __name__ == "__main__":
    main()
