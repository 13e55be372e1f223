"""`python -m training`: train the policy, the eyes and the language model in turn, and export them."""

import argparse
from pathlib import Path

import torch

from mario_llm.llm.mario import weights
from training import eyes, language, policy
from training.export import export, restore_policy

_STEPS = {"policy": (policy.train, 100), "eyes": (eyes.train, 13), "language": (language.train, 18)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description="Make local/mario from nothing.")
    parser.add_argument("steps", nargs="*", choices=[*_STEPS, "export"], help="All of them unless given.")
    parser.add_argument("--from-shipped", action="store_true", help="Go on from the shipped policy.")
    parser.add_argument("--work", type=Path, default=Path("runs/training"), help="Holds the checkpoints.")
    parser.add_argument("--out", type=Path, default=weights.FOLDER, help="Gets the finished weights.")
    for name, (_, minutes) in _STEPS.items():
        parser.add_argument(f"--{name}-minutes", type=float, default=minutes, help="In all, over every run.")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)  # the steps are small, and two of them can run side by side
    torch.set_flush_denormal(True)
    if given.from_shipped:
        restore_policy(given.work)
    for name in given.steps or [*_STEPS, "export"]:
        if name == "export":
            export(given.work, given.out)
            print(f"The weights are in {given.out}.")
        else:
            _STEPS[name][0](given.work, getattr(given, f"{name}_minutes"))


if __name__ == "__main__":
    main()
