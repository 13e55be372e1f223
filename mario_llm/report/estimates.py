"""A comparison's estimate as a table."""

from mario_llm.base.text import dollars, duration
from mario_llm.bench.estimate import ArmEstimate, Estimate
from mario_llm.report.tables import Table


def estimate_table(estimate: Estimate) -> Table:
    def cost(likely: float | None, most: float | None) -> str:
        return "unknown" if likely is None else f"{dollars(likely)} ({dollars(most)})"

    named: list[tuple[str, ArmEstimate | Estimate]] = [(arm.name, arm) for arm in estimate.arms]
    rows = tuple(
        (
            name,
            str(of.episodes),
            f"{of.calls:,} ({of.calls_if_cleared:,})",
            cost(of.cost_usd, of.cost_usd_if_cleared),
        )
        for name, of in [*named, ("All", estimate)]
    )
    title = "A rough estimate (in brackets: if every attempt goes all the way)"
    return Table(title, ("Arm", "Episodes", "Calls", "Cost"), rows)


def estimated_time(estimate: Estimate) -> str:
    likely, most = duration(estimate.seconds), duration(estimate.seconds_if_cleared)
    return f"Time: about {likely} ({most}). Nothing was called."
