"""A clean environment for tests of hosted models."""

import os

HOSTED = ("openai", "anthropic", "gemini", "openrouter")
SERVERS = ("ollama", "llamacpp", "vllm", "lmstudio")
KEY_VARIABLES = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "llamacpp": "LLAMA_API_KEY",
    "vllm": "VLLM_API_KEY",
    "lmstudio": "LM_API_TOKEN",
}
PRICED_MODELS = {
    "openai": "gpt-6-luna",
    "anthropic": "claude-haiku-5-5",
    "gemini": "gemini-3.5-flash-lite",
    "openrouter": "openai/gpt-6-luna",
}


def fake_key(provider):
    return f"sk-secret-of-{provider}-0123456789"


def use_fake_keys(monkeypatch):
    """Hide the developer's own keys and settings, and give each hosted provider a made-up key."""
    prefixes = tuple(f"{name.upper()}_" for name in HOSTED + SERVERS)
    for variable in list(os.environ):
        if variable.startswith(prefixes) or variable in (*KEY_VARIABLES.values(), "MARIO_LLM_PROVIDERS"):
            monkeypatch.delenv(variable)
    for provider in HOSTED:
        monkeypatch.setenv(KEY_VARIABLES[provider], fake_key(provider))
