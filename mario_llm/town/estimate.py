"""What a stretch of a town's life is likely to take, worked out with no call."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from mario_llm.base.display import Displayable
from mario_llm.base.text import counted, duration
from mario_llm.models.pricing import Metered, cost_usd
from mario_llm.models.providers import load_providers
from mario_llm.models.specs import public_spec, runs_here
from mario_llm.town.clock import DAY, HOUR, TICK
from mario_llm.town.scenario import Scenario
from mario_llm.town.settings import TownSettings

# Assumptions, which docs/town.md lists.
_WAKING_DAY = range(7 * HOUR, 23 * HOUR)
_CALLS_TO_BEGIN = 3
_CALLS_A_WAKING_HOUR = {"full": 6.2, "brief": 13.0}
_TOKENS_A_CALL = {"full": Metered(750, 200), "brief": Metered(200, 30)}
_SECONDS_A_CALL = 4.0
_SECONDS_A_CALL_HERE = 5.0
_CALLS_IN_TURN_A_TICK = 2.5
_LONG_SECONDS = 3_600


@dataclass(frozen=True, kw_only=True)
class TownEstimate(Displayable):
    scenario: str
    model: str
    residents: int
    hours: float
    calls: int
    tokens: int
    cost_usd: float | None
    """None where the price is unknown."""
    seconds: int
    warnings: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {"run": None, "dry_run": True, **asdict(self)}

    def __str__(self) -> str:
        cost = "an unknown cost" if self.cost_usd is None else f"${self.cost_usd:.2f}"
        return (
            f"{self.scenario} on {self.model}, {counted(self.residents, 'resident')} for {self.hours:g} h: "
            f"about {counted(self.calls, 'call')}, {self.tokens:,} tokens, {cost} "
            f"and {duration(self.seconds)}."
        )


def estimate(scenario: Scenario, settings: TownSettings, now: int, spent_usd: float = 0.0) -> TownEstimate:
    """From the minute `now` to the end of the settings' hours."""
    ticks = range(now, scenario.start + settings.minutes, TICK)
    # Everyone is awake at the start, at whatever hour.
    awake = sum(minute % DAY in _WAKING_DAY or minute < scenario.start + HOUR for minute in ticks)
    each = awake * TICK / HOUR * _CALLS_A_WAKING_HOUR[settings.prompt_style]
    calls = math.ceil(len(scenario.residents) * (each + _CALLS_TO_BEGIN * (now == scenario.start)))
    size = _TOKENS_A_CALL[settings.prompt_style]
    price = _price_usd(settings.model, size)
    cost = None if price is None else round(price * calls, 6)
    in_turn = min(calls, max(calls / settings.jobs, awake * _CALLS_IN_TURN_A_TICK))
    seconds = calls * _SECONDS_A_CALL_HERE if runs_here(settings.model) else in_turn * _SECONDS_A_CALL
    warnings = []
    if seconds >= _LONG_SECONDS:
        warnings.append(f"This will take about {duration(seconds)}. Ctrl-C stops it, and `resume` goes on.")
    if cost is None:
        warnings.append(f"No price is listed for {settings.model}, so --max-cost may not hold for it.")
    elif cost and spent_usd + cost > settings.max_cost:
        warnings.append(
            f"It is likely to cost ${spent_usd + cost:.2f}, "
            f"and will stop at --max-cost ${settings.max_cost:g}."
        )
    return TownEstimate(
        scenario=scenario.name,
        model=public_spec(settings.model),
        residents=len(scenario.residents),
        hours=round(len(ticks) * TICK / HOUR, 4),
        calls=calls,
        tokens=calls * ((size.input_tokens or 0) + (size.output_tokens or 0)),
        cost_usd=cost,
        seconds=math.ceil(seconds),
        warnings=tuple(warnings),
    )


def _price_usd(spec: str, size: Metered) -> float | None:
    provider, _, model = spec.partition("/")
    return 0.0 if runs_here(spec) else cost_usd(load_providers()[provider], [model], size)
