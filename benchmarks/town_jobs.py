"""How much faster a town is with `--jobs 16` than with `--jobs 1`, and whether it is the same town.

python -m benchmarks.town_jobs [--hours 4] [--seconds 1]
"""

import argparse
import tempfile
import time
from pathlib import Path

import mario_llm
from tests.support.loopback import Loopback
from tests.support.towns import life_of
from tests.support.townsfolk import Townsfolk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=4)
    parser.add_argument("--seconds", type=float, default=1, help="that the server takes for a call")
    options = parser.parse_args()
    seconds, lives = {}, set()
    with tempfile.TemporaryDirectory() as folder, Loopback(Townsfolk(delay=options.seconds)) as server:
        given = {"model": "vllm/stand-in", "base_url": server.base_url("vllm"), "hours": options.hours}
        # The faster run goes first, so that it is the one that pays for the imports.
        for jobs in (16, 1):
            out, started = Path(folder, str(jobs)), time.perf_counter()
            result = mario_llm.town_run("smallville", jobs=jobs, out=out, **given)
            seconds[jobs] = time.perf_counter() - started
            lives.add(life_of(out))
            print(f"--jobs {jobs}: {result.calls} calls in {seconds[jobs]:.1f} s", flush=True)
    towns = "the same" if len(lives) == 1 else "DIFFERENT"
    print(f"{seconds[1] / seconds[16]:.2f} times faster; the towns are {towns}")


if __name__ == "__main__":
    main()
