"""Watch, teach and compare vision language models playing Super Mario Bros.

The names in `__all__` are the public API. Every submodule is private, and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mario_llm.api.compare import compare
    from mario_llm.api.compare_result import CompareResult
    from mario_llm.api.interruption import Interrupted
    from mario_llm.api.memory import (
        Note,
        correct,
        memory_export,
        memory_forget,
        memory_import,
        memory_list,
        memory_recall,
    )
    from mario_llm.api.play import play
    from mario_llm.api.resume import resume
    from mario_llm.api.town import (
        town_fork,
        town_init,
        town_interview,
        town_report,
        town_run,
        town_set,
        town_whisper,
    )
    from mario_llm.api.video import video
    from mario_llm.api.view import view
    from mario_llm.base.errors import MarioError, UsageError
    from mario_llm.base.events import Event, Notice, Working
    from mario_llm.bench.estimate import Estimate
    from mario_llm.bench.events import Tally
    from mario_llm.game.events import Frame, Learned, Moved, Started
    from mario_llm.game.learning.corrections import Correction, Pause
    from mario_llm.game.own_player import Observation
    from mario_llm.game.result import PlayResult
    from mario_llm.models.catalog import ProviderInfo, list_models
    from mario_llm.notebook.session import Notebook
    from mario_llm.town.estimate import TownEstimate
    from mario_llm.town.events import TownTicked
    from mario_llm.town.interview import TownAnswer
    from mario_llm.town.measures import TownReport
    from mario_llm.town.result import TownResult

# Loaded on first use, so that importing the package costs nothing.
_HOMES = {
    "api.compare": ("compare",),
    "api.compare_result": ("CompareResult",),
    "api.memory": (
        "Note",
        "correct",
        "memory_export",
        "memory_forget",
        "memory_import",
        "memory_list",
        "memory_recall",
    ),
    "api.interruption": ("Interrupted",),
    "api.play": ("play",),
    "api.town": (
        "town_fork",
        "town_init",
        "town_interview",
        "town_report",
        "town_run",
        "town_set",
        "town_whisper",
    ),
    "api.resume": ("resume",),
    "api.video": ("video",),
    "api.view": ("view",),
    "base.errors": ("MarioError", "UsageError"),
    "base.events": ("Event", "Notice", "Working"),
    "bench.estimate": ("Estimate",),
    "bench.events": ("Tally",),
    "game.events": ("Frame", "Learned", "Moved", "Started"),
    "game.learning.corrections": ("Correction", "Pause"),
    "game.own_player": ("Observation",),
    "game.result": ("PlayResult",),
    "models.catalog": ("ProviderInfo", "list_models"),
    "town.estimate": ("TownEstimate",),
    "town.events": ("TownTicked",),
    "town.interview": ("TownAnswer",),
    "town.measures": ("TownReport",),
    "town.result": ("TownResult",),
    "notebook.session": ("Notebook",),
}

__all__ = [
    "CompareResult",
    "Correction",
    "Estimate",
    "Event",
    "Frame",
    "Interrupted",
    "Learned",
    "MarioError",
    "Moved",
    "Note",
    "Notebook",
    "Notice",
    "Observation",
    "Pause",
    "PlayResult",
    "ProviderInfo",
    "Started",
    "Tally",
    "TownAnswer",
    "TownEstimate",
    "TownReport",
    "TownResult",
    "TownTicked",
    "UsageError",
    "Working",
    "compare",
    "correct",
    "list_models",
    "memory_export",
    "memory_forget",
    "memory_import",
    "memory_list",
    "memory_recall",
    "play",
    "resume",
    "town_fork",
    "town_init",
    "town_interview",
    "town_report",
    "town_run",
    "town_set",
    "town_whisper",
    "video",
    "view",
]


def __getattr__(name: str) -> Any:
    if name == "models":
        return importlib.import_module(f"{__name__}.models")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
