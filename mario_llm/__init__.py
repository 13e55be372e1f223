"""Watch, teach and compare vision language models playing Super Mario Bros.

The names in `__all__` are the public API. Every submodule is private, and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mario_llm.api.compare import CompareResult, compare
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
    from mario_llm.api.runs import resume, video, view
    from mario_llm.api.town import (
        town_fork,
        town_init,
        town_interview,
        town_report,
        town_run,
        town_set,
        town_whisper,
    )
    from mario_llm.comparison.estimate import Estimate
    from mario_llm.comparison.scheduler import Tally
    from mario_llm.core.errors import MarioError, UsageError
    from mario_llm.core.events import Event, Notice, Working
    from mario_llm.game.learning.corrections import Correction, Pause
    from mario_llm.game.players.own import Observation
    from mario_llm.game.result import Frame, Learned, Moved, PlayResult, Started
    from mario_llm.llm.specs import ProviderInfo, list_models
    from mario_llm.notebook.session import Notebook
    from mario_llm.town.interview import TownAnswer
    from mario_llm.town.measures.summary import TownReport
    from mario_llm.town.runner import TownResult, TownTicked
    from mario_llm.town.setup import TownEstimate

# Loaded on first use, so that importing the package costs nothing.
_HOMES = {
    "api.compare": ("compare", "CompareResult"),
    "api.interruption": ("Interrupted",),
    "api.memory": (
        "Note",
        "correct",
        "memory_export",
        "memory_forget",
        "memory_import",
        "memory_list",
        "memory_recall",
    ),
    "api.play": ("play",),
    "api.runs": ("resume", "video", "view"),
    "api.town": (
        "town_fork",
        "town_init",
        "town_interview",
        "town_report",
        "town_run",
        "town_set",
        "town_whisper",
    ),
    "comparison.estimate": ("Estimate",),
    "comparison.scheduler": ("Tally",),
    "core.errors": ("MarioError", "UsageError"),
    "core.events": ("Event", "Notice", "Working"),
    "game.learning.corrections": ("Correction", "Pause"),
    "game.players.own": ("Observation",),
    "game.result": ("Frame", "Learned", "Moved", "Started", "PlayResult"),
    "llm.specs": ("ProviderInfo", "list_models"),
    "notebook.session": ("Notebook",),
    "town.interview": ("TownAnswer",),
    "town.measures.summary": ("TownReport",),
    "town.runner": ("TownTicked", "TownResult"),
    "town.setup": ("TownEstimate",),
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
        name = "list_models"
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
