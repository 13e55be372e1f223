"""Standard output: a command's result, as words or as one JSON value."""

import json
import math
import sys
from dataclasses import dataclass
from typing import Any


@dataclass
class _Mode:
    json: bool = False


mode = _Mode()


def show(value: Any, words: str) -> None:
    # Escaped to ASCII, JSON survives any console's encoding.
    write(json.dumps(value, indent=2) if mode.json else words)


def write(text: str) -> None:
    if text:
        sys.stdout.write(f"{text}\n")
        sys.stdout.flush()


def exit_code(outcome: str) -> int:
    return {"budget": 1, "error": 1, "refused": 2, "interrupted": 130}.get(outcome, 0)


def resume_command(run: object, outcome: str = "", spent_usd: float | None = None) -> str:
    """After a budget stop it suggests a higher cap."""
    cap = math.ceil(200 * spent_usd) / 100 if spent_usd else 1
    return f"mario-llm resume {shell_word(run)}" + (f" --max-cost {cap:g}" if outcome == "budget" else "")


def shell_word(text: object) -> str:
    """Quoted so that a command that we print can be pasted."""
    import shlex
    import subprocess

    return subprocess.list2cmdline([str(text)]) if sys.platform == "win32" else shlex.quote(str(text))
