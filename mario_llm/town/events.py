"""What a town tells its listener while it runs."""

from dataclasses import dataclass
from pathlib import Path

from mario_llm.base.events import Event


@dataclass(frozen=True, kw_only=True)
class TownTicked(Event):
    """Five game minutes are over and stored. The figures are totals over the run."""

    run: Path
    time: str
    hours: float
    total_hours: float
    doings: tuple[tuple[str, str, str], ...]
    """The name, place and activity of each resident who began something."""
    said: tuple[tuple[str, str, str], ...]
    """The speaker, listener and text of each line."""
    calls: int
    fallbacks: int
    cost_usd: float | None
