"""Bring the arguments of the public functions into one shape."""

from collections.abc import Iterable, Sequence
from typing import Any

from mario_llm.core.run import open_run as open_run
from mario_llm.game.players.own import UserPlayer


def listed(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def listed_models(given: str | UserPlayer | Sequence[str | UserPlayer] | None) -> list[str | UserPlayer]:
    if isinstance(given, str) or callable(given) or not isinstance(given, Iterable | None):
        return [given]
    return list(given or ())


def given_only(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
