"""Check all of a play's inputs and gather them, before any file is written or any call is made."""

import uuid
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mario_llm.core.errors import UsageError
from mario_llm.core.events import Listener, Notice
from mario_llm.core.prompts import chosen_sources
from mario_llm.core.run import RunWriter, create_run
from mario_llm.core.text import is_english
from mario_llm.game.players import kind_of, player_name, reflects
from mario_llm.game.players.base import open_describer
from mario_llm.game.players.model import Example, describe_examples, pick_examples
from mario_llm.game.players.moves_file import MOVES
from mario_llm.game.protocols import PROTOCOLS, Move
from mario_llm.game.settings import SCORING_VERSION, PlaySettings
from mario_llm.game.stages import ALL_STAGES, canonical_stage
from mario_llm.llm.specs import GENERALIST, MARIO, is_plain_local, is_tiny

UNTIL_CLEAR_DECISIONS = {"simple": 3000, "full": 6000}
"""For each stage."""
_LIVES = 3
_LEAST_SHARP_SCALE = 0.5
_PACKAGES = ("mario-llm", "gym-super-mario-bros", "nes-py", "gymnasium")


@dataclass(frozen=True)
class Plan:
    settings: PlaySettings
    prompts: dict[str, str]
    examples: list[Example]
    moves: list[Move]
    scoring: int = SCORING_VERSION

    def create_run(self, out: Path | None) -> AbstractContextManager[RunWriter]:
        settings = self.settings
        manifest = {
            "kind": "play",
            "id": uuid.uuid4().hex,
            "scoring": self.scoring,
            "versions": package_versions(),
            "settings": settings.model_dump(),
            "senses": self._senses(),
            "examples": describe_examples(self.examples),
            "moves": [[move.action, move.frames] for move in self.moves],
        }
        label = f"{settings.stage}-{player_name(settings.model).removesuffix('.json')}"
        return create_run(out, label, manifest, self.prompts, tuple(example.png for example in self.examples))

    def _senses(self) -> list[str]:
        kind = kind_of(self.settings.model)
        senses = list(PROTOCOLS[self.settings.protocol].senses) if kind.sees else []
        if not kind.calls_model:
            senses = [sense for sense in senses if sense != "jump table"]  # which is part of the prompt
        elif self.settings.prompt_style == "brief":
            senses = senses[:1]
        if self.settings.scene:
            senses.append("scene text, made from the frame")
        return senses + (["memory, looked up by position"] if self.settings.learns else [])


@cache
def package_versions() -> dict[str, str]:
    """Of all that a score depends on."""
    return {package: version(package) for package in _PACKAGES}


def canonical_player(spec: str) -> str:
    return kind_of(spec).canonical(spec)


def make_plan(
    prompts: Path | None,
    examples: Path | None,
    on_event: Listener,
    copied: Collection[str] = (),
    *,
    agent: str | None = None,
    **given: Any,
) -> Plan:
    """`given` holds fields of `PlaySettings` as the user wrote them, with None for the default.

    `copied` names `prompts` or `examples` where the caller will put its own copies of those into the plan.
    `agent` is the spec of one that has come over MCP, in place of a model. Nobody else can name one.
    """
    given = {name: value for name, value in given.items() if value is not None}
    model = agent or canonical_player(given["model"])
    may_be_another = not agent and is_plain_local(given["model"])
    given |= {"stage": canonical_stage(given["stage"]), "model": model}
    asked = PlaySettings.checked(**given)
    obstacle = model == MARIO and _beyond_mario(
        asked, bool(prompts) or "prompts" in copied, bool(examples) or "examples" in copied
    )
    if obstacle and not may_be_another:
        raise UsageError(f"{MARIO} can't play with {obstacle}. Leave that out, or use {GENERALIST}.")
    if obstacle:
        given["model"] = model = GENERALIST
    kind = kind_of(model)
    if asked.scene and not kind.sees:
        on_event(Notice(f"{player_name(model)} never sees the screen, so --scene is ignored."))
        given["scene"] = False
    _check_whole_game(asked, on_event)
    stages = len(ALL_STAGES) if asked.is_whole_game else 1
    defaults = {
        "scale": PROTOCOLS[asked.protocol].default_scale,
        "prompt_style": "brief" if is_tiny(model) else "full",
        "max_decisions": UNTIL_CLEAR_DECISIONS[asked.controller] * stages
        if given.get("until_clear")
        else None,
        "lives": _LIVES if asked.is_whole_game else None,
    }
    settings = PlaySettings.checked(**defaults | given)
    if settings.coach and not settings.learns:
        raise UsageError("--coach needs a memory for its corrections. Add --memory FILE.")
    if settings.real_time and kind is MOVES:
        raise UsageError("A moves file is pressed frame for frame, and never late. Leave out --real-time.")
    if settings.base_url is not None and not kind.calls_model:
        raise UsageError(f"{player_name(model)} calls no server, so it takes no --base-url.")
    if not kind.calls_model and (unused := _for_models_only(settings, prompts)):
        on_event(Notice(f"{player_name(model)} asks no model, so it ignores {', '.join(unused)}."))
    if settings.scene:
        open_describer()  # for its check of the weights
    plan = Plan(
        settings,
        _prompts(settings, prompts, bool(examples) or "examples" in copied, on_event),
        pick_examples(examples, settings.scale, settings.rules.actions) if examples else [],
        kind.read_moves(settings, on_event),
    )
    if obstacle:
        on_event(Notice(f"`local` is {GENERALIST} here, since {MARIO} can't play with {obstacle}."))
    if model.startswith("local/") and not is_english(settings.language):
        on_event(Notice(f"The embedded models know only English well: expect poor {settings.language}."))
    if model == MARIO and settings.scale < _LEAST_SHARP_SCALE:
        on_event(Notice(f"Below --scale {_LEAST_SHARP_SCALE}, {MARIO} misses much of what is on the screen."))
    if model == MARIO and settings.scene:
        on_event(Notice(f"{MARIO} reads no scene text: it looks with the eyes that write it."))
    return plan


def _for_models_only(settings: PlaySettings, prompts: Path | None) -> list[str]:
    names = ("language", "effort", "temperature", "max_tokens")
    given = [name for name in names if getattr(settings, name) != PlaySettings.model_fields[name].default]
    return [f"--{name.replace('_', '-')}" for name in given + ["prompts"] * bool(prompts)]


def _check_whole_game(asked: PlaySettings, on_event: Listener) -> None:
    if asked.lives is not None and not asked.is_whole_game:
        raise UsageError(
            f"--lives is for the whole game, `play all`. To play {asked.stage} several times, use --attempts."
        )
    if asked.is_whole_game and asked.until_clear and asked.lives is not None:
        on_event(Notice("--until-clear undoes each failure, so none of the --lives is ever lost."))
    if asked.is_whole_game and asked.until_clear and asked.controller == "simple":
        on_event(Notice("The last castle needs `down`: to reach the princess, play with --controller full."))


def _beyond_mario(settings: PlaySettings, has_prompts: bool, has_examples: bool) -> str:
    """The flag, if any, that asks for more than it reads: the bundled, full `precise` prompts in English."""
    flags = {
        f"--language {settings.language}": not is_english(settings.language),
        f"--protocol {settings.protocol}": settings.protocol != "precise",
        f"--prompt-style {settings.prompt_style}": settings.prompt_style != "full",
        "--prompts": has_prompts,
        "--examples": has_examples,
    }
    return next((flag for flag, is_given in flags.items() if is_given), "")


def _prompts(
    settings: PlaySettings, overrides: Path | None, has_examples: bool, on_event: Listener
) -> dict[str, str]:
    """The prompts that a run with these settings can use."""
    family = "brief" if settings.prompt_style == "brief" else settings.protocol
    names = [f"mario/{family}_rules", f"mario/{family}_turn", "mario/example", "models/ask_again"]
    if settings.controller == "full" and family != "brief":
        names.append("mario/controller_rules")
    if settings.learns and kind_of(settings.model).writes_lessons:
        names.append("mario/brief_lesson" if family == "brief" else "mario/lesson")
    if reflects(settings):
        names += ["mario/advice_subject", "memory/reflect_insights"]
    if settings.scene:
        names.append("mario/scene")
    if settings.real_time:
        names.append("mario/real_time")
    idle = () if has_examples else ("mario/example",)
    return chosen_sources(names if kind_of(settings.model).calls_model else [], overrides, on_event, idle)
