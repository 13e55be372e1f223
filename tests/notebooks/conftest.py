import pytest

from tests.comparison.helpers import for_a_dime
from tests.support.loopback import Loopback
from tests.support.providers import use_fake_keys


@pytest.fixture(autouse=True)
def _keyless(monkeypatch, tmp_path):
    use_fake_keys(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / ".ipython"))


@pytest.fixture
def server(_keyless, monkeypatch, tmp_path):
    """It stands in for `openai/m`, at a dime a call."""
    with Loopback(for_a_dime) as server:
        table = (
            f'[openai]\naddress = "{server.base_url("openai")}"\nprices.m = {{ input = 1.0, output = 1.0 }}'
        )
        (tmp_path / "providers.toml").write_text(table, encoding="utf-8")
        monkeypatch.setenv("MARIO_LLM_PROVIDERS", str(tmp_path / "providers.toml"))
        yield server
