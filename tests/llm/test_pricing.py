from dataclasses import replace

import pytest

from mario_llm.llm.remote.providers import Metered, Price, cost_usd, load_providers
from tests.support.providers import HOSTED, PRICED_MODELS, use_fake_keys

CALL = Metered(input_tokens=10_000, output_tokens=1000)


@pytest.fixture
def providers(monkeypatch):
    use_fake_keys(monkeypatch)
    return load_providers()


@pytest.mark.parametrize("name", HOSTED)
def test_suggested_models_have_a_price(providers, name):
    assert all(cost_usd(providers[name], [model], CALL) > 0 for model in providers[name].suggested)


@pytest.mark.parametrize("name", HOSTED)
def test_cached_tokens_cost_less(providers, name):
    plain, cached = (
        cost_usd(providers[name], [PRICED_MODELS[name]], replace(CALL, cache_read_tokens=count))
        for count in (0, 99_999)
    )
    assert 0 < cached < plain


def test_a_listed_price(providers):
    metered = Metered(10_000, 1000, cache_read_tokens=7000, cache_write_tokens=2000)
    microdollars = 1000 * 1 + 7000 * 0.1 + 2000 * 1.25 + 1000 * 5
    assert cost_usd(providers["anthropic"], ["claude-haiku-4-5"], metered) == pytest.approx(
        microdollars / 1e6
    )


def test_the_service_tier_changes_the_price(providers):
    flex, default = (
        cost_usd(providers["openai"], ["gpt-6-luna"], replace(CALL, service_tier=tier))
        for tier in ("flex", "default")
    )
    assert 0 < flex < default


def test_the_reported_model_is_priced_before_the_one_asked_for(providers):
    def cost(*models):
        return cost_usd(providers["openai"], models, CALL)

    assert cost("gpt-6-sol", "gpt-6-luna") == cost("gpt-6-sol") != cost("gpt-6-luna")
    assert cost("unheard-of", "gpt-6-luna") == cost("gpt-6-luna")


def test_the_users_price_beats_the_list_and_may_be_zero(providers):
    free = providers["openai"].model_copy(update={"prices": {"alias": Price(input=0, output=0)}})
    assert cost_usd(free, ["gpt-6-luna", "alias"], CALL) == 0


@pytest.mark.parametrize(
    "metered", [Metered(None, None), Metered(0, 0), Metered(100, None), Metered(None, 5)]
)
def test_missing_usage_is_an_unknown_cost(providers, metered):
    assert cost_usd(providers["openai"], ["gpt-6-luna"], metered) is None
    assert cost_usd(providers["ollama"], ["gpt-6-luna"], metered) == 0


def test_a_model_listed_without_a_price_is_unknown(providers):
    assert cost_usd(providers["gemini"], ["gemma-3"], CALL) is None
