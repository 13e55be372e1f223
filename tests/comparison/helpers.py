"""Shortcuts for comparing stand-in models."""

import json

import mario_llm
from tests.support.loopback import reply
from tests.support.mario import by_picture, steps_of

DIME = 0.1


def compare_with(server, out, **arguments):
    defaults = {"model": "vllm/m", "episodes": 2, "max_decisions": 3}
    return mario_llm.compare(base_url=server.base_url("vllm"), out=out, **defaults | arguments)


def for_a_dime(call):
    """At the prices that `use_paid_provider` sets."""
    text = by_picture(call).body["choices"][0]["message"]["content"]
    return reply(call, text, input_tokens=100_000, output_tokens=0)


def use_paid_provider(monkeypatch, folder):
    prices = "".join(f"[openai.prices.{name}]\ninput = 1.0\noutput = 1.0\n" for name in "abm")
    (folder / "providers.toml").write_text(prices, encoding="utf-8")
    monkeypatch.setenv("MARIO_LLM_PROVIDERS", str(folder / "providers.toml"))


def all_moves(result):
    return {episode.directory: steps_of(result.run / episode.directory) for episode in result.episodes}


def write_arms(path, *arms, **top):
    def lines(table):
        return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items())

    path.write_text(lines(top) + "".join(f"[[arms]]\n{lines(arm)}" for arm in arms), encoding="utf-8")
    return path
