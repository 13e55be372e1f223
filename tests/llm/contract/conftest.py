"""A test that takes `rig` runs once for each provider."""

import time
from types import SimpleNamespace

import pytest

from mario_llm.llm import caller as caller_module
from tests.llm.contract.rig import EVERY_PROVIDER, GOOD, Rig
from tests.support.loopback import Loopback, in_turn
from tests.support.providers import use_fake_keys


@pytest.fixture(params=EVERY_PROVIDER)
def provider(request):
    return request.param


@pytest.fixture
def rig(provider, tmp_path, monkeypatch):
    use_fake_keys(monkeypatch)
    with Loopback(in_turn(GOOD)) as server:
        rig = Rig(provider, server, tmp_path / "run")
        clock = SimpleNamespace(sleep=rig.waits.append, perf_counter=time.perf_counter)
        monkeypatch.setattr(caller_module, "time", clock)
        with rig.stack:
            yield rig
