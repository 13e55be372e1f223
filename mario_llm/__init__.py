"""Watch, teach and compare vision language models playing Super Mario Bros.

The names in `__all__` are the public API. Every submodule is private, and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mario_llm.api.compare import compare
    from mario_llm.api.comparison import CompareResult
    from mario_llm.api.memory import (
        Note,
        correct,
        memory_export,
        memory_forget,
        memory_import,
        memory_list,
        memory_recall,
    )
    from mario_llm.api.play import Interrupted, play
    from mario_llm.api.resume import resume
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

# Loaded on first use, so that importing the package costs nothing.
_HOMES = {
    "api.compare": ("compare",),
    "api.comparison": ("CompareResult",),
    "api.memory": (
        "Note",
        "correct",
        "memory_export",
        "memory_forget",
        "memory_import",
        "memory_list",
        "memory_recall",
    ),
    "api.play": ("Interrupted", "play"),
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
