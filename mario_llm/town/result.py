"""How a town stands after a run or a resume."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from mario_llm.base.display import Displayable
from mario_llm.store.run import Run, RunWriter

type Outcome = Literal["finished", "budget", "error", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class TownResult(Displayable):
    """Figures are totals over the run and its resumes, without interviews."""

    run: Path
    scenario: str
    model: str
    without: tuple[str, ...]
    outcome: Outcome
    message: str
    """Why it stopped early, if it did."""
    residents: int
    hours: float
    """Game hours that have passed."""
    time: str
    """On the town's clock."""
    calls: int
    tokens: int
    fallbacks: int
    """Requests with no usable reply, though asked twice."""
    fallback_rate: float
    """Their share of all requests."""
    cost_usd: float | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"run": str(self.run), "without": list(self.without)}


def store_result(run: RunWriter, result: TownResult) -> None:
    run.write_result({key: value for key, value in result.to_json().items() if key != "run"})


def stored_result(run: Run) -> TownResult | None:
    """None unless the town ran to its end."""
    try:
        result = TypeAdapter(TownResult).validate_python({**(run.result() or {}), "run": run.path})
    except (ValidationError, TypeError):
        return None
    return result if result.outcome == "finished" else None
