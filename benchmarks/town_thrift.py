"""Whether thrifty requests lose any news, ties or guests, against those of `request_version` 2.

    python -m benchmarks.town_thrift [--seeds 100] [--calm]

A scripted stand-in plays a village of ten for eight hours, so this shows what the engine carries and says
nothing of a model's behaviour. The stand-in can pass on only what its prompt holds. It rates news highly,
keeps it from a conversation and accepts the invitation. With --calm it does all that by dice.
"""

import argparse
import math
import re
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mario_llm
from mario_llm.api import town as api
from mario_llm.comparison.statistics import Mean, difference_of, mean_of
from mario_llm.town.calls import REQUEST_VERSION
from mario_llm.town.measures.topics import shared_embedder
from mario_llm.town.setup import Setup, make_setup
from tests.support.townsfolk import InProcessTownsfolk, Townsfolk

_NAMES = ("Ada", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ivy", "Jo")
_HAUNTS = ["Cafe", "Square", "Park"]
_NEWS = re.compile(r"[^.\"\n:]*(?:party|mayor|concert)[^.\"\n]*\.")
_VILLAGE = "\n".join(
    [
        'start = "9:00"\nhours = 8',
        *(f'[[places]]\nname = "{place}"' for place in [*_HAUNTS, *(f"{name} House" for name in _NAMES)]),
        *(
            f'[[residents]]\nname = "{name} Reed"\nabout = "{name} Reed likes company."\n'
            f'home = "{name} House"\nknows = {_HAUNTS}'
            for name in _NAMES
        ),
        '[[news]]\nname = "party"\ntext = "Ada Reed gives a party at the Cafe today at 4 pm."',
        'known_by = "Ada"\nplace = "Cafe"\nat = "4pm"\nuntil = "5pm"',
        '[[news]]\nname = "mayor"\ntext = "Bo Reed is running for mayor."\nknown_by = "Bo"',
        '[[news]]\nname = "concert"\ntext = "Cy Reed gives a concert next month."\nknown_by = "Cy"',
    ]
)


def _rate(prompt: str, draft: dict[str, str]) -> dict[str, str]:
    memories = re.findall(r"^(\d+)\. (.*)", prompt, re.MULTILINE)
    return draft | {f"rating_{number}": "8" for number, text in memories if _NEWS.search(text)}


def _takeaway(prompt: str, draft: dict[str, str]) -> dict[str, str]:
    news = "".join(dict.fromkeys(_NEWS.findall(prompt))).strip()
    return {"takeaway": news or draft["takeaway"], "agreed": "yes" if "party" in news else "no"}


def _appointment(prompt: str, draft: dict[str, str]) -> dict[str, str]:
    return draft | {"place": "Cafe", "day": "today", "time": "16:00", "minutes": "120"}


def measure(request_version: int, stand_in: Townsfolk) -> dict[str, float]:
    def setup(*args: Any, **kwargs: Any) -> Setup:
        return replace(make_setup(*args, **kwargs), request_version=request_version)

    model = InProcessTownsfolk(stand_in)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(api, "make_setup", setup),
        patch.object(api, "open_model", lambda *_: model),
        patch.object(api, "SentenceEmbedder", shared_embedder),
    ):
        scenario = Path(folder, "village.toml")
        scenario.write_text(_VILLAGE, encoding="utf-8")
        result = mario_llm.town_run(scenario, model="vllm/m", seed=stand_in.seed, out=Path(folder, "run"))
        report = mario_llm.town_report(result.run)
    guests = report.news[0].attendance
    return {
        "know each piece of news": statistics.fmean(len(news.knowers) for news in report.news),
        "density of ties": report.density[-1].density,
        "invited": len(guests.invited),
        "invited and came": len(set(guests.invited) & set(guests.came)),
        "conversations": report.conversations,
        "reflections": sum(purpose == "insights" for purpose, _ in model.prompts),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--calm", action="store_true")
    options = parser.parse_args()
    heeds = {} if options.calm else {"rate": _rate, "takeaway": _takeaway, "appointment": _appointment}
    older, today = (
        [measure(version, Townsfolk(seed=seed, **heeds)) for seed in range(options.seeds)]
        for version in (2, REQUEST_VERSION)
    )
    print("| Mean (95% interval) | Version 2 | Today's | Difference |\n|---|---|---|---|")
    for name in today[0]:
        before, now = ([[run[name] for run in runs]] for runs in (older, today))
        means = mean_of(before, 0.0), mean_of(now, 0.0), difference_of(now, before)
        print(f"| {name} | {' | '.join(map(_written, means))} |")


def _written(mean: Mean) -> str:
    low, high = mean.interval or (math.nan, math.nan)
    return f"{mean.value:.2f} ({low:.2f} to {high:.2f})"


if __name__ == "__main__":
    main()
