"""How much faster `--jobs 16` is than `--jobs 1` against a slow server, and whether the results agree.

    python -m benchmarks.compare_jobs [--decisions 5] [--seconds 2]

The time is that of `mario_llm.compare`, with its baselines, tables and plots. Starting Python and importing
take the same few seconds for any number of jobs, and are shown apart.
"""

import argparse
import os
import platform
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import mario_llm
from tests.support.loopback import Call, Loopback, Response
from tests.support.mario import by_picture, steps_of

JOBS = 16


def timed(address: str, out: Path, **arguments: int) -> tuple[float, mario_llm.CompareResult]:
    started = time.perf_counter()
    result = mario_llm.compare(model="vllm/stand-in", base_url=address, out=out, **arguments)
    assert isinstance(result, mario_llm.CompareResult)
    return time.perf_counter() - started, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=5, help="in each episode")
    parser.add_argument("--seconds", type=float, default=2.0, help="that the server takes for a call")
    options = parser.parse_args()

    def slow(call: Call) -> Response:
        return replace(by_picture(call), delay=options.seconds)

    print(f"{platform.platform()}, {os.process_cpu_count()} cores")
    with tempfile.TemporaryDirectory() as scratch, Loopback(by_picture) as server:
        address, folder = server.base_url("vllm"), Path(scratch)
        start_up, _ = timed(address, folder / "warm-up", episodes=1, max_decisions=1)
        print(f"Imports and a first tiny comparison: {start_up:.1f} s")
        server.script = slow
        seconds, moves = {}, {}
        for jobs in (JOBS, 1):
            cpu_before = time.process_time()
            seconds[jobs], result = timed(
                address, folder / str(jobs), episodes=JOBS, max_decisions=options.decisions, jobs=jobs
            )
            cpu = time.process_time() - cpu_before
            moves[jobs] = [steps_of(result.run / episode.directory) for episode in result.episodes]
            calls = sum(episode.calls for episode in result.episodes)
            work = f"{calls} calls in {len(result.episodes)} episodes"
            print(f"--jobs {jobs}: {seconds[jobs]:.1f} s ({cpu:.0f} s of CPU) for {work}")
    print(f"{seconds[1] / seconds[JOBS]:.1f} times faster")
    print(f"With start-up counted in both: {(seconds[1] + start_up) / (seconds[JOBS] + start_up):.1f} times")
    print("The same moves in every episode" if moves[1] == moves[JOBS] else "THE RESULTS DIFFER")


if __name__ == "__main__":
    main()
