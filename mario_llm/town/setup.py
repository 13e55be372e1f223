"""Check all of a new town's inputs and gather them, before any file is written or any call is made."""

import os
import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Notice
from mario_llm.base.prompts import Prompts, chosen_sources
from mario_llm.base.text import is_english
from mario_llm.models.providers import load_providers
from mario_llm.models.specs import EMBEDDED, MARIO, canonical_spec, is_plain_local, is_tiny, runs_here
from mario_llm.store.run import RunWriter, create_run
from mario_llm.town.doubts import doubts
from mario_llm.town.scenario import Scenario
from mario_llm.town.scenario_file import read_scenario, scenario_path
from mario_llm.town.settings import KIND, TownSettings

_EMBEDDED_MODEL = f"{EMBEDDED}/smollm2-1.7b"
_HOSTED_JOBS = 8


@dataclass(frozen=True)
class Setup:
    scenario: Scenario
    settings: TownSettings
    prompts: dict[str, str]

    def create_run(self, out: Path | None) -> AbstractContextManager[RunWriter]:
        manifest = {
            "kind": KIND,
            "id": uuid.uuid4().hex,
            "versions": {"mario-llm": version("mario-llm")},
            "settings": self.settings.model_dump(mode="json"),
            "scenario": self.scenario.model_dump(mode="json"),
        }
        return create_run(out, f"town-{self.scenario.name}", manifest, self.prompts)


def make_setup(
    scenario: str | os.PathLike[str], prompts: Path | None, on_event: Listener, **given: Any
) -> Setup:
    """`given` holds fields of `TownSettings` as the user wrote them, with None for the default."""
    read = read_scenario(scenario_path(scenario))
    model = _town_model(given["model"])
    is_hosted = not runs_here(model) and load_providers()[model.partition("/")[0]].paid
    defaults = {
        "hours": read.hours,
        "jobs": _HOSTED_JOBS if is_hosted else 1,
        "prompt_style": "brief" if is_tiny(model) else "full",
    }
    given = {name: value for name, value in given.items() if value is not None}
    settings = TownSettings.checked(**defaults | given | {"model": model})
    if is_tiny(model) and not is_english(settings.language):
        on_event(Notice(f"So small a model writes poor {settings.language}, and may keep to English."))
    for doubt in doubts(read, settings.minutes):
        on_event(Notice(doubt))
    names = [name for name in Prompts.load().sources if not name.startswith("mario/")]
    return Setup(read, settings, chosen_sources(names, prompts, on_event))


def _town_model(spec: object) -> str:
    if not isinstance(spec, str):
        raise UsageError('A town\'s `model` is a spec such as "local". Your own player only plays Mario.')
    provider = spec.partition("/")[0].strip().lower()
    if provider in ("blind", "moves"):
        raise UsageError(f"A town needs a language model, and {provider}/ only presses Mario's buttons.")
    model = _EMBEDDED_MODEL if is_plain_local(spec) else canonical_spec(spec)
    if model == MARIO:
        raise UsageError(
            f"{MARIO} only plays Mario. For a town give `local`, which is {_EMBEDDED_MODEL} there."
        )
    return model
