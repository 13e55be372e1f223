"""What a call costs, and how the cap holds."""

import pytest

from mario_llm.llm.budget import BudgetReached
from mario_llm.llm.types import ProviderError
from tests.llm.contract.rig import GOOD, changed, only
from tests.support.loopback import error
from tests.support.providers import HOSTED, SERVERS


class TestCost:
    @pytest.mark.parametrize(
        ("provider", "usage", "tokens", "microdollars"),
        [
            (
                "openai",
                {
                    "prompt_tokens": 1000,
                    "completion_tokens": 300,
                    "prompt_tokens_details": {"cached_tokens": 800},
                },
                (1000, 300),
                200 * 2 + 800 * 0.5 + 300 * 10,
            ),
            (
                "gemini",
                {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1400},
                (1000, 400),
                6000,
            ),
            (
                "anthropic",
                {
                    "input_tokens": 100,
                    "cache_read_input_tokens": 700,
                    "cache_creation_input_tokens": 200,
                    "output_tokens": 50,
                },
                (1000, 50),
                100 * 2 + 700 * 0.5 + 200 * 3 + 50 * 10,
            ),
            ("openrouter", {"prompt_tokens": 9, "completion_tokens": 9, "cost": 0.004}, (9, 9), 4000),
            ("openrouter", {"cost": 0}, (None, None), 0),
            (
                "openrouter",
                {"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}},
                (None, None),
                21_000,
            ),
        ],
    )
    def test_every_kind_of_token_is_billed(
        self, rig, provider, usage, tokens, microdollars, monkeypatch, tmp_path
    ):
        path = tmp_path / "providers.toml"
        path.write_text(f"[{provider}.prices.m]\ninput=2\noutput=10\ncache_read=0.5\ncache_write=3", "utf-8")
        monkeypatch.setenv("MARIO_LLM_PROVIDERS", str(path))
        rig.serve(changed(usage=usage))
        rig.open(model="m")
        rig.ask()
        (logged,) = rig.logged
        assert (logged["input_tokens"], logged["output_tokens"]) == tokens
        assert logged["cost_usd"] == pytest.approx(microdollars / 1e6)

    def test_an_unknown_price_is_not_zero(self, rig, provider):
        for model, response in (("never-heard-of", GOOD), (None, changed(usage=None))):
            rig.serve(response)
            rig.open(model=model)
            assert rig.ask().value == "right"
            assert rig.logged[-1]["cost_usd"] == (None if provider in HOSTED else 0)
        assert any("can't hold" in notice for notice in rig.notices) == (provider in HOSTED)

    @only(*HOSTED)
    def test_the_cap_holds_across_resumes(self, rig):
        rig.ask()
        price = rig.caller.usage.cost_usd
        for cap_in_calls, calls in ((2.5, 2), (2.5, 2), (4, 4)):
            rig.resume(cap_usd=cap_in_calls * price)
            with pytest.raises(BudgetReached, match="--max-cost"):
                for _ in range(9):
                    rig.ask()
            assert len(rig.calls) == calls
            assert rig.caller.usage.cost_usd == pytest.approx(calls * price)

    @only(*SERVERS)
    def test_a_server_needs_no_budget(self, rig):
        rig.open(cap_usd=0)
        assert rig.ask().value == "right"

    def test_a_resumed_run_pays_for_no_finished_call(self, rig):
        rig.serve(GOOD, "Hmm.", error(402, "Out of credit"))
        rig.ask()
        assert isinstance(rig.failure(), ProviderError)
        rig.serve('{"action": "left"}')
        rig.resume()
        assert [rig.ask().value, rig.ask().value] == ["right", "left"]
        (call,) = rig.calls
        assert "Hmm." in call.text
        assert (rig.caller.usage.calls, rig.caller.usage.invalid_replies) == (3, 1)
