import re
import subprocess
import sys
import traceback

import pytest

from mario_llm.core.errors import UsageError
from mario_llm.llm.remote.providers import load_providers
from mario_llm.llm.specs import canonical_spec, list_models, open_model
from mario_llm.llm.types import ModelOptions
from tests.support.loopback import Loopback
from tests.support.providers import HOSTED, KEY_VARIABLES, SERVERS, use_fake_keys


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    use_fake_keys(monkeypatch)


@pytest.mark.parametrize(
    ("spec", "canonical"),
    [
        ("local", "local/mario"),
        (" Local/SmolVLM-256M ", "local/smolvlm-256m"),
        ("OpenAI/Any-Model", "openai/Any-Model"),
        ("openrouter/qwen/qwen3-vl:free", "openrouter/qwen/qwen3-vl:free"),
    ],
)
def test_canonical_spec(spec, canonical):
    assert canonical_spec(spec) == canonical


@pytest.mark.parametrize(
    ("spec", "hint"),
    [
        ("gpt-6-luna", "'openai/gpt-6-luna'"),
        ("claude-haiku-5-5", "'anthropic/claude-haiku-5-5'"),
        ("google/gemini-3.5-flash", "'gemini/gemini-3.5-flash'"),
        ("openai:gpt-6-luna", "'openai/gpt-6-luna'"),
        ("qwen3-vl:4b", "'ollama/qwen3-vl:4b'"),
        ("smolvlm-256m", "'local/smolvlm-256m'"),
        ("random", "'blind/random'"),
        ("opnai/gpt-6-luna", "Did you mean 'openai'"),
        ("llama.cpp/x", "Did you mean 'llamacpp'"),
        ("mario", "'local/mario'"),
        ("local/maria", "Did you mean 'mario'"),
        ("locl", "Did you mean 'local'"),
        ("local/smolvlm-500m", "Did you mean 'smolvlm2-500m'"),
        ("openai", "openai/gpt-6-luna"),
        ("ollama/a\nb", "names no model"),
        ("", "blind/random|run|hop or moves/FILE.json"),
    ],
)
def test_a_bad_spec_gets_a_hint(spec, hint):
    with pytest.raises(UsageError, match=re.escape(hint)) as caught:
        canonical_spec(spec)
    assert len(str(caught.value).splitlines()) <= 2


def test_checking_a_spec_loads_nothing_heavy():
    program = """
import sys
from mario_llm.llm import specs
specs.canonical_spec("openai/m"), specs.canonical_spec("local"), specs.list_models()
heavy = {"openai", "anthropic", "genai_prices", "huggingface_hub", "onnxruntime", "numpy"}
print(sorted(heavy & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize("provider", HOSTED)
@pytest.mark.parametrize("key", ["", " \n", "sk-secret\nmore", "sk-secret…", "Bearer sk-secret"])
def test_a_missing_or_illegal_key_is_named_but_not_shown(provider, key, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLES[provider], key)
    with pytest.raises(UsageError, match=KEY_VARIABLES[provider]) as caught:
        open_model(f"{provider}/m", ModelOptions())
    assert "sk-secret" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "address",
    [
        *("", "localhost:8000", "ftp://localhost", "http://", "http://[::1", "http://local host"),
        *("http://localhost:port", "http://localhost:99999", "http://a..localhost", "http://127.0.0.999"),
        *("http://me:secret@localhost", "http://localhost/v1?key=secret", "http://localhost/\nv1"),
    ],
)
def test_a_malformed_address_is_refused(address):
    with pytest.raises(UsageError, match="--base-url") as caught:
        open_model("vllm/m", ModelOptions(base_url=address))
    assert "secret" not in str(caught.value)


def test_opening_makes_no_call():
    with Loopback() as server:
        for provider in HOSTED + SERVERS:
            open_model(f"{provider}/m", ModelOptions(base_url=server.base_url(provider)))
    assert server.calls == []


def test_local_is_refused_before_any_download():
    with pytest.raises(UsageError, match="takes no --base-url"):
        open_model("local", ModelOptions(base_url="http://localhost"))
    with pytest.raises(UsageError, match=r"text-only.*local/smolvlm2-500m.*--scene"):
        open_model("local/smollm2-135m", ModelOptions(), needs_vision=True)


def test_the_list_says_which_keys_are_set(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", " ")
    listed = list_models()
    assert [info.provider for info in listed] == ["local", "hf", *HOSTED, *SERVERS]
    assert [info.provider for info in listed if info.key_set] == [it for it in HOSTED if it != "gemini"]
    assert all(canonical_spec(spec) == spec for info in listed for spec in info.suggested)
    assert "secret" not in repr(listed)


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        ("[openai", "not valid TOML"),
        ("[openai]\naddress = “x”", "Use straight quotes"),
        ("address = 'x'", "must stand under"),
        ("[openai]\nadress = 'x'", "Did you mean 'address'"),
        ("[opnai]\ndefault_effort = ''", "Did you mean 'openai'"),
        ("[blind]\naddress = 'x'", "can't name a provider"),
        ("[openai]\npaid = 'perhaps'", "line 2: openai.paid is wrong"),
        ("[openai]\nkey_variable = 'sk-secret'", "openai.key_variable is wrong"),
        ("[openai]\nextra_body = { day = 2026-01-01 }", "openai.extra_body.day is wrong"),
        ("[openai.prices.m]\ninput = 1\nouput = 2", "Did you mean 'output'"),
        ("[openai.prices.m]\ninput = -1\noutput = 2", "openai.prices.m.input is wrong"),
        ("[openai.prices.m]\ninput = inf\noutput = 2", "openai.prices.m.input is wrong"),
        ("[openai.prices.gpt-6.5]\ninput = 1\noutput = 2", "quote a model name"),
        (None, "does not exist"),
    ],
)
def test_a_broken_providers_file(content, hint, tmp_path, monkeypatch):
    path = tmp_path / "providers.toml"
    if content is not None:
        path.write_text(content, "utf-8")
    monkeypatch.setenv("MARIO_LLM_PROVIDERS", str(path))
    with pytest.raises(UsageError, match=hint) as caught:
        load_providers()
    assert str(path) in str(caught.value)
    assert "secret" not in str(caught.value)
