"""How often `compare` is wrong, over simulated comparisons whose truth is known.

    python -m benchmarks.compare_statistics [--comparisons 1000]

Scores go through the code that makes the table's verdicts, with the three baselines present.
"""

import argparse
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mario_llm.comparison.plan import draft_comparison
from mario_llm.comparison.settings import GivenArm, GivenSettings
from mario_llm.comparison.statistics import mean_of
from mario_llm.comparison.summary import find_differences
from mario_llm.core.events import ignore

type Draw = Callable[[np.random.Generator, tuple[int, ...]], NDArray[np.float64]]

# Where Mario tends to end on 1-1: the first Goomba, two pipes, two pits, the stairs and the flag.
_OBSTACLES = (8.0, 18.0, 22.0, 35.0, 44.0, 78.0, 100.0)
_SHARES = (0.25, 0.15, 0.2, 0.15, 0.12, 0.08, 0.05)
SHAPES: dict[str, Draw] = {
    "bell": lambda chance, size: chance.normal(35, 10, size).clip(0, 100),
    "skewed": lambda chance, size: 100 * chance.beta(1.5, 5, size),
    "obstacles": lambda chance, size: chance.choice(_OBSTACLES, size, p=_SHARES),
}
GRIDS = ((1, 5), (1, 10), (3, 5))


def simulate(draw: Draw, stages: int, episodes: int, comparisons: int) -> tuple[float, float, float]:
    """The shares of identical arms called different, of arms 2 SD apart told apart, and of means covered."""
    given = GivenSettings(arms=(GivenArm({"model": "vllm/a"}), GivenArm({"model": "vllm/b"})))
    arms = draft_comparison(given, ignore).comparison.arms
    chance = np.random.default_rng(0)
    population = draw(chance, (1_000_000,))
    false_alarms = found = covered = 0
    for _ in range(comparisons):
        scores = {arm.name: draw(chance, (stages, episodes)).tolist() for arm in arms}
        false_alarms += find_differences(arms, scores)[0].better is not None
        low, high = mean_of(scores["vllm/a"], 0, 100).interval or (0, 0)
        covered += low <= population.mean() <= high
        scores["vllm/b"] = (draw(chance, (stages, episodes)) + 2 * population.std()).tolist()
        found += find_differences(arms, scores)[0].better == "vllm/b"
    return false_alarms / comparisons, found / comparisons, covered / comparisons


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=1000)
    comparisons = parser.parse_args().comparisons
    print("| Scores | Stages | Episodes | Identical arms called different | 2 SD told apart | Mean covered |")
    print("|---|---|---|---|---|---|")
    for name, draw in SHAPES.items():
        for stages, episodes in GRIDS:
            shares = " | ".join(f"{share:.1%}" for share in simulate(draw, stages, episodes, comparisons))
            print(f"| {name} | {stages} | {episodes} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
