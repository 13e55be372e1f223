"""The engine's own time for each resident-hour, as a town grows and as it ages.

    python -m benchmarks.town_scale [--hours 6] [--days 10]

The large town is ten Smallvilles on one map. A scripted stand-in answers in this process, and its time is
taken off. All else counts: prompts, retrieval, embedding, SQLite and the logs. It is measured twice, since
embedding, which is the same for any town, is most of it and would hide the growth of the rest.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

import mario_llm
from mario_llm.api import town as api
from mario_llm.memory.embedding import SentenceEmbedder
from mario_llm.town.scenario_file import read_scenario, scenario_path
from tests.support.townsfolk import InProcessTownsfolk


class TimedEmbedder(SentenceEmbedder):
    seconds = 0.0

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        started = time.perf_counter()
        vectors = super().embed(texts)
        self.seconds += time.perf_counter() - started
        return vectors


def smallvilles(copies: int) -> str:
    path = scenario_path("smallville")
    town, (head, body) = read_scenario(path), path.read_text(encoding="utf-8").split("[[places]]", 1)
    names = re.compile("|".join(map(re.escape, [*town.person, *town.place])))
    others = (names.sub(rf"\g<0> {number}", body) for number in range(2, copies + 1))
    return "[[places]]".join([head, body, *others])


def costs(scenario: str, hours: float, period: float) -> list[tuple[float, float]]:
    """For each period, milliseconds a resident-hour: in all, and without embedding."""
    model, embedder = InProcessTownsfolk(keeps_prompts=False), TimedEmbedder()
    embedder.embed(["loads it"])
    marks = []

    def mark(event: object = None) -> None:
        if event is None or (isinstance(event, mario_llm.TownTicked) and event.hours % period == 0):
            engine = time.perf_counter() - model.seconds
            marks.append(np.array([engine, engine - embedder.seconds]))

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(api, "open_model", lambda *_: model),
        patch.object(api, "SentenceEmbedder", lambda _: embedder),
    ):
        path = Path(folder, "town.toml")
        path.write_text(scenario, encoding="utf-8")
        mark()
        result = mario_llm.town_run(
            path, model="vllm/stand-in", hours=hours, out=Path(folder, "run"), on_event=mark
        )
    calls = result.calls / result.residents / hours
    print(f"{result.residents} residents, {hours:g} h: {calls:.2f} calls a resident-hour")
    return [tuple(1000 * spent / (result.residents * period)) for spent in np.diff(marks, axis=0)]


def show(what: str, before: tuple[float, float], after: tuple[float, float]) -> None:
    for name, one, other in zip(("in all", "without embedding"), before, after, strict=True):
        print(f"{what}, {name}: {other / one:.2f} times ({other:.1f} ms against {one:.1f})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=6, help="of the two sizes")
    parser.add_argument("--days", type=int, default=10)
    options = parser.parse_args()
    costs(smallvilles(1), 0.25, 0.25)  # imports and first uses
    small, large = (costs(smallvilles(copies), options.hours, options.hours)[0] for copies in (1, 10))
    show("250 residents against 25", small, large)
    days = costs(smallvilles(1), 24 * options.days, 24)
    show(f"Day {options.days} against day 1", days[0], days[-1])


if __name__ == "__main__":
    main()
