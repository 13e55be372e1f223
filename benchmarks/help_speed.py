"""How long `mario-llm --help` takes, beside a Python that does nothing. The target is half a second.

python benchmarks/help_speed.py
"""

import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

ROUNDS = 15


def seconds(*command: str | Path) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> None:
    command = Path(sysconfig.get_path("scripts"), "mario-llm")
    rounds = [(seconds(command, "--help"), seconds(sys.executable, "-c", "")) for _ in range(ROUNDS)]
    helps, bare = zip(*rounds, strict=True)
    median = statistics.median(helps)
    print(f"--help: median {median:.2f} s and at most {max(helps):.2f} s of {ROUNDS} runs; target 0.5")
    print(f"That is {median / statistics.median(bare):.0f} times the start of a bare Python")


if __name__ == "__main__":
    main()
