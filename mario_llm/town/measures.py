"""All that is measured on a town."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mario_llm.base.display import Displayable
from mario_llm.models.caller import logged_usage
from mario_llm.models.specs import public_spec
from mario_llm.store.run import Run
from mario_llm.town.history import History
from mario_llm.town.interview import INTERVIEW_CALLS
from mario_llm.town.spending import ResidentDay, resident_days
from mario_llm.town.spread import Spread, spreads
from mario_llm.town.ties import Density, Tie, density_by_hour, ties

CAVEAT = "Residents are a language model's fiction. However believable, they are no sample of real people."


@dataclass(frozen=True, kw_only=True)
class TownReport(Displayable):
    run: Path
    scenario: str
    model: str
    without: tuple[str, ...]
    edits: int
    """Whispers and changes of objects, by the user or the scenario."""
    residents: int
    hours: float
    conversations: int
    news: tuple[Spread, ...]
    ties: tuple[Tie, ...]
    density: tuple[Density, ...]
    resident_days: tuple[ResidentDay, ...]
    calls: int
    tokens: int
    fallbacks: int
    fallback_rate: float
    cost_usd: float | None
    interview_calls: int
    interview_cost_usd: float | None
    files: tuple[Path, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"run": str(self.run), "files": list(map(str, self.files))}


def measure(run: Run, history: History) -> TownReport:
    found, days = ties(history), resident_days(run, history)
    interviews = logged_usage(run, INTERVIEW_CALLS)
    costs = [day.cost_usd for day in days]
    fallbacks = sum(day.fallbacks for day in days)
    return TownReport(
        run=run.path,
        scenario=history.scenario.name,
        model=public_spec(history.settings.model),
        without=history.settings.without,
        edits=len(history.edits),
        residents=len(history.scenario.residents),
        hours=history.hours,
        conversations=sum(tie.conversations for tie in found),
        news=spreads(history),
        ties=found,
        density=density_by_hour(history, found),
        resident_days=days,
        calls=sum(day.calls for day in days),
        tokens=sum(day.tokens for day in days),
        fallbacks=fallbacks,
        fallback_rate=round(fallbacks / max(sum(day.requests for day in days), 1), 4),
        cost_usd=None if None in costs else round(sum(cost or 0.0 for cost in costs), 8),
        interview_calls=interviews.calls,
        interview_cost_usd=interviews.cost_usd,
    )
