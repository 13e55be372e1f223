"""What a call cost. An unknown price is None, never 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import genai_prices

from mario_llm.models.providers import Price, Provider

_MILLION = 1_000_000


@dataclass(frozen=True)
class Metered:
    """What a reply says about its own size and cost."""

    input_tokens: int | None
    """Cached ones included."""
    output_tokens: int | None
    """Reasoning included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    service_tier: str = ""
    reported_usd: float | None = None


def cost_usd(provider: Provider, models: Sequence[str], metered: Metered) -> float | None:
    """The provider's own figure, else the user's price, else genai-prices' for the first model it knows."""
    if not provider.paid:
        return 0.0
    if provider.reports_cost and metered.reported_usd is not None:
        return metered.reported_usd
    # No prompt is empty, so 0 input tokens means that the server did not count.
    if not metered.input_tokens or metered.output_tokens is None:
        return None
    cache_read = min(metered.cache_read_tokens, metered.input_tokens)
    usage = genai_prices.Usage(
        input_tokens=metered.input_tokens,
        output_tokens=metered.output_tokens,
        cache_read_tokens=cache_read,
        cache_write_tokens=min(metered.cache_write_tokens, metered.input_tokens - cache_read),
    )
    for model in models:
        if model in provider.prices:
            return _at_price(usage, provider.prices[model])
    listed = (_listed(usage, provider.price_list, model, metered.service_tier) for model in models)
    return next((cost for cost in listed if cost is not None), None)


def load_price_list(provider: Provider) -> None:
    """Loading takes most of a second, which must not count as the first call's latency."""
    if provider.paid and provider.price_list:
        genai_prices.data_snapshot.get_snapshot()


def _at_price(usage: genai_prices.Usage, price: Price) -> float:
    read, written = int(usage.cache_read_tokens), int(usage.cache_write_tokens)
    return (
        (int(usage.input_tokens) - read - written) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + int(usage.output_tokens) * price.output
    ) / _MILLION


def _listed(usage: genai_prices.Usage, price_list: str, model: str, service_tier: str) -> float | None:
    if not price_list or not model:
        return None
    try:
        calculated = genai_prices.calc_price(
            usage,
            model.removeprefix("models/"),  # as Gemini may write it
            provider_id=price_list,
            price_context={"service_tier": service_tier} if service_tier else None,
        )
    except (LookupError, ValueError):
        return None
    # The list also holds models with no price, which come out as 0.
    return float(calculated.total_price) or None
