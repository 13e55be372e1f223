"""Bring the arguments of the public functions into one shape."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mario_llm.core.files import PathLike, as_path
from mario_llm.core.run import RUNS_FOLDER, Run
from mario_llm.game.players.own import UserPlayer


def listed(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def listed_models(given: str | UserPlayer | Sequence[str | UserPlayer] | None) -> list[str | UserPlayer]:
    if isinstance(given, str) or callable(given) or not isinstance(given, Iterable | None):
        return [given]
    return list(given or ())


def given_only(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def open_run(run: PathLike | None, folder: Path = RUNS_FOLDER) -> Run:
    """The latest in `folder` unless one is named."""
    return Run.latest(folder) if run is None else Run(as_path(run))
