"""Make the manual's examples cheap: one loopback server answers for every model, and each run is short."""

from contextlib import contextmanager
from dataclasses import replace

import mario_llm
from mario_llm.api import compare
from mario_llm.api import runs as view
from mario_llm.llm import specs
from mario_llm.llm.types import ModelOptions
from mario_llm.report import plots
from tests.support.loopback import Loopback, reply
from tests.support.mario import move
from tests.support.townsfolk import Townsfolk

MOST_DECISIONS = 5
MOST_HOURS = 0.1


@contextmanager
def cut_short(monkeypatch):
    """Specs, flags and files are still checked by the real code."""
    with Loopback(_answer) as server:
        real_endpoint = specs.find_endpoint

        def endpoint(name, provider, model, address):
            real_endpoint(name, provider, model, address)
            return real_endpoint(name, provider, model, server.base_url(provider.wire_format))

        def in_place_of_weights(*arguments, **options):
            return specs.open_model("vllm/m", ModelOptions())

        monkeypatch.setattr(specs, "find_endpoint", endpoint)
        monkeypatch.setattr(specs, "_open_embedded", in_place_of_weights)
        monkeypatch.setattr(specs, "_open_hf", in_place_of_weights)
        monkeypatch.setattr(view, "open_in_browser", lambda page: None)
        monkeypatch.setattr(view, "render_if_missing", lambda run, on_event: None)
        monkeypatch.setattr(plots, "write_plots", lambda summary, folder: [])
        _shorten_runs(monkeypatch)
        yield


def _shorten_runs(monkeypatch):
    def limit(name, **most):
        real = getattr(mario_llm, name)

        def short(*arguments, **flags):
            for flag, top in most.items():
                if flags.get(flag) or name != "resume":
                    flags[flag] = min(flags.get(flag) or top, top)
            return real(*arguments, **flags | ({} if name == "town_run" else {"no_video": True}))

        monkeypatch.setattr(mario_llm, name, short)

    limit("play", max_decisions=MOST_DECISIONS)
    limit("resume", max_decisions=MOST_DECISIONS + 1, episodes=1, hours=MOST_HOURS)
    limit("town_run", hours=MOST_HOURS)
    real_draft = compare.draft_comparison

    def draft(wishes, on_event):
        stages = real_draft(wishes, on_event).comparison.settings.stages
        grid = wishes.grid | {"stages": stages[:1], "episodes": 1, "max_decisions": 1, "video": False}
        return real_draft(replace(wishes, grid=grid), on_event)

    monkeypatch.setattr(compare, "draft_comparison", draft)


def _answer(call):
    if not call.images:
        return Townsfolk()(call)
    return reply(call, move() | {"what_went_wrong": "He fell.", "advice": "Jump.", "move_to_change": "1"})
