"""How many calls and tokens the engine spends on each resident-day of Smallville.

    python -m benchmarks.town_calls [--talkative 0.6] [--hours 48]

A scripted server stands in for the model, so this counts the engine's calls and says nothing of behaviour.
It takes 3.5 characters for a token, and counts the reply's schema as input.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import mario_llm
from tests.support.loopback import Loopback
from tests.support.towns import calls_of
from tests.support.townsfolk import Townsfolk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--talkative", type=float, default=0.6, help="the share of chances to talk taken")
    parser.add_argument("--hours", type=float, default=48)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Loopback(Townsfolk(options.talkative)) as server:
        address = server.base_url("vllm")
        mario_llm.town_run(
            "smallville", model="vllm/stand-in", base_url=address, hours=options.hours, out=folder
        )
        report, calls = mario_llm.town_report(folder), calls_of(Path(folder))
    days = report.residents * report.hours / 24
    purposes = Counter(call.purpose for call in calls)
    print(f"{report.residents} residents, {report.hours:g} h, {report.fallbacks} fallbacks")
    print(f"{report.conversations} conversations, {purposes['reflect'] // 2} reflections")
    print(f"Mean resident-day: {report.calls / days:.1f} calls, {report.tokens / days:,.0f} tokens")
    print(
        f"Busiest resident-day: {max(day.calls for day in report.resident_days)} calls, "
        f"{max(day.tokens for day in report.resident_days):,} tokens"
    )
    print(f"Input tokens a call: {sum(call.input_tokens for call in calls) / len(calls):.0f}")
    print(", ".join(f"{purpose} {count / days:.1f}" for purpose, count in purposes.most_common()))


if __name__ == "__main__":
    main()
