"""What each resident's thinking took, for each 24 hours since the town began."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from mario_llm.models.caller import LoggedCall, Usage
from mario_llm.store.run import Run
from mario_llm.town.asking import DISCARDED, CallName
from mario_llm.town.clock import DAY, HOUR
from mario_llm.town.history import History


@dataclass(frozen=True, kw_only=True)
class ResidentDay:
    resident: str
    day: int
    hours: float
    """How much of it has been run."""
    calls: int
    requests: int
    """Calls without the second asks."""
    tokens: int
    cost_usd: float | None
    fallbacks: int


def resident_days(run: Run, history: History) -> tuple[ResidentDay, ...]:
    start, names = history.scenario.start, list(history.scenario.person)

    def key(call_id: str) -> tuple[int, str]:
        try:
            name = CallName.of(call_id)
            return (name.minute - start) // DAY, names[name.resident]
        except (ValueError, IndexError):
            raise run.damaged("calls.jsonl", repr(call_id[:40])) from None

    usage: defaultdict[tuple[int, str], Usage] = defaultdict(Usage)
    for call in run.records("calls", LoggedCall):
        usage[key(call.id)].add(call)
    fallbacks = Counter(
        ((minute - start) // DAY, fallback.resident) for minute, fallback in history.fallbacks
    )
    fallbacks.update(key(entry["id"]) for entry in run.entries(DISCARDED))
    # Calls of a tick that was cut short may belong to a day that has not begun.
    days = sorted({*range(max(-((start - history.end) // DAY), 1)), *(day for day, _ in usage)})
    return tuple(
        ResidentDay(
            resident=name,
            day=day + 1,
            hours=round(min(max(history.end - start - day * DAY, 0), DAY) / HOUR, 4),
            calls=(used := usage[day, name]).calls,
            requests=used.calls - used.second_asks,
            tokens=used.input_tokens + used.output_tokens,
            cost_usd=None if used.cost_usd is None else round(used.cost_usd, 8),
            fallbacks=fallbacks[day, name],
        )
        for day in days
        for name in names
    )
