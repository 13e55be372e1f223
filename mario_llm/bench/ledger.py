"""Read a comparison's ledger, which holds each paid call before and after it is made."""

from dataclasses import dataclass

from mario_llm.base.errors import UsageError
from mario_llm.store.run import Run

LEDGER = "spending"


@dataclass(frozen=True)
class PaidCall:
    arm: str
    """Its folder."""
    usd: float
    is_lost: bool
    """Whether its reply never came, so that the price is the expected one."""


def paid_calls(run: Run) -> list[PaidCall]:
    settled: list[PaidCall] = []
    lost: dict[str, PaidCall] = {}
    try:
        for entry in run.entries(LEDGER):
            if "settles" not in entry:
                lost[entry["id"]] = PaidCall(entry["arm"], float(entry["expected_usd"]), is_lost=True)
                continue
            del lost[entry["settles"]]
            if entry["cost_usd"] is not None:
                settled.append(PaidCall(entry["arm"], float(entry["cost_usd"]), is_lost=False))
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{run.path / LEDGER}.jsonl is damaged. Restore it from a copy.") from error
    return [*settled, *lost.values()]
