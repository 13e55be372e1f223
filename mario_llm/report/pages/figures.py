"""Word the figures of calls and steps. What is unknown is never shown as 0."""

from collections.abc import Iterable

from mario_llm.game.steps import Step


def total[N: (int, float)](values: Iterable[N | None]) -> N | None:
    listed = list(values)
    return None if None in listed else sum(value for value in listed if value is not None)


def price(cost_usd: float | None) -> str:
    if cost_usd is None:
        return "cost unknown"
    if 0 < cost_usd < 0.000001:
        return "under $0.000001"
    # One call often costs a small part of a cent.
    return f"${cost_usd:.6f}".rstrip("0") if 0 < cost_usd < 0.1 else f"${cost_usd:,.2f}"


def tokens(sent: int | None, received: int | None) -> str:
    if sent is None and received is None:
        return "tokens unknown"
    counts = ("unknown" if count is None else f"{count:,}" for count in (sent, received))
    return "{} tokens in, {} out".format(*counts)


def seconds(duration: float) -> str:
    return f"{duration:.2f} s"


def reach(step: Step) -> str:
    return f"x={step.best_x}" if step.progress is None else f"{step.progress:g}%"
