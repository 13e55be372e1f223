"""Name the arms, and add the controls and baselines that they need."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mario_llm.base.errors import UsageError
from mario_llm.base.text import one_line
from mario_llm.bench.inputs import Inputs
from mario_llm.bench.layout import MAX_ARMS, STICKY, Arm, Grid, Role
from mario_llm.game.blind import BLIND_SPECS
from mario_llm.game.plan import UNTIL_CLEAR_DECISIONS
from mario_llm.game.settings import PlaySettings
from mario_llm.store.run import MEMORY_FILE

_MAX_NAME_CHARACTERS = 120
_ROLES: dict[str, Role] = {"blind": "baseline", "own": "own"}


@dataclass(frozen=True)
class Entrant:
    """An arm that has no place in a comparison yet."""

    settings: PlaySettings
    inputs: Inputs
    traits: dict[str, str]
    name: str | None = None


def rule_traits(settings: PlaySettings) -> dict[str, str]:
    words = {
        "protocol": "classic" if settings.protocol == "classic" else "",
        "until_clear": "with rewinds" if settings.until_clear else "",
        "attempts": f"{settings.attempts} attempts" if settings.attempts > 1 else "",
        "memory": "memory" if settings.memory else "",
        "scene": "scene text" if settings.scene else "",
    }
    return {trait: word for trait, word in words.items() if word}


class Lineup:
    """Arms that are already there keep their names and folders."""

    def __init__(self, grid: Grid, arms: Sequence[Arm] = ()) -> None:
        self.arms = list(arms)
        self.new_inputs: dict[str, Inputs] = {}
        self._grid = grid

    def enter(self, entrants: Sequence[Entrant]) -> None:
        given = [one_line(entrant.name).casefold() for entrant in entrants if entrant.name is not None]
        for name in given:
            if not 0 < len(name) <= _MAX_NAME_CHARACTERS or given.count(name) > 1:
                raise UsageError(
                    f"{name[:60]!r} can't name an arm. Give each its own name of 1 to "
                    f"{_MAX_NAME_CHARACTERS} characters."
                )
        baselines = self._missing_baselines(entrants)
        everyone: list[Arm | Entrant] = [*self.arms, *entrants, *baselines]
        for entrant in entrants:
            role = _ROLES.get(entrant.settings.model.partition("/")[0], "model")
            arm = self._add(entrant, entrant.name or _name(entrant, everyone), role, chosen=True)
            for what, control in self._controls(entrant, everyone).items():
                stem = arm.name if entrant.name or control.settings.blank else _name(control, everyone)
                self._add(control, f"{stem} ({what})", "control", control_of=arm.name)
        for baseline in baselines:
            self._add(baseline, _name(baseline, everyone), "baseline")
        if len(self.arms) > MAX_ARMS:
            raise UsageError(
                f"With controls and baselines that makes {len(self.arms)} arms, and the limit is {MAX_ARMS}."
            )

    def _controls(self, entrant: Entrant, everyone: Sequence[Arm | Entrant]) -> dict[str, Entrant]:
        settings, controls = entrant.settings, {}
        if self._grid.blank_control and settings.sees:
            controls["blank picture"] = replace(entrant, settings=settings.model_copy(update={"blank": True}))
        if self._grid.memory_control and settings.memory and not settings.until_clear:
            forgetful = settings.model_copy(update={"memory": None})
            traits = {trait: word for trait, word in entrant.traits.items() if trait != "memory"}
            if not any((other.settings, other.traits) == (forgetful, traits) for other in everyone):
                controls["no memory"] = Entrant(forgetful, replace(entrant.inputs, memory=None), traits)
        return controls

    def _missing_baselines(self, entrants: Sequence[Entrant]) -> list[Entrant]:
        """The blind play by each arm's rules, lessons included, since those help them too."""
        present: list[Arm | Entrant] = [*(arm for arm in self.arms if arm.role == "baseline"), *entrants]
        known = {_rules(player.settings, player.settings.model) for player in present}
        missing = []
        for settings, spec in itertools.product((entrant.settings for entrant in entrants), BLIND_SPECS):
            if _rules(settings, spec) not in known:
                known.add(_rules(settings, spec))
                blind = PlaySettings(
                    stage=settings.stage,
                    model=spec,
                    protocol=settings.protocol,
                    attempts=settings.attempts,
                    until_clear=settings.until_clear,
                    max_decisions=UNTIL_CLEAR_DECISIONS if settings.until_clear else None,
                    memory=MEMORY_FILE if settings.memory and not settings.until_clear else None,
                    sticky=STICKY,
                )
                missing.append(Entrant(blind, Inputs(), rule_traits(blind)))
        return missing

    def _add(
        self, entrant: Entrant, name: str, role: Role, chosen: bool = False, control_of: str | None = None
    ) -> Arm:
        name, taken = one_line(name), {arm.name for arm in self.arms}
        names = (name if number == 1 else f"{name} #{number}" for number in itertools.count(1))
        name = next(name for name in names if name not in taken)
        slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
        arm = Arm(
            name=name,
            folder=f"{len(self.arms) + 1:02}-{slug or 'arm'}",
            role=role,
            chosen=chosen,
            control_of=control_of,
            labels=entrant.settings.labels(bool(entrant.inputs.examples), self._grid.stages),
            traits=entrant.traits,
            settings=entrant.settings,
        )
        self.arms.append(arm)
        self.new_inputs[arm.folder] = entrant.inputs
        return arm


def _rules(settings: PlaySettings, spec: str) -> tuple[object, ...]:
    return spec, settings.protocol, settings.attempts, settings.until_clear, settings.learns


def _name(entrant: Entrant, everyone: Sequence[Arm | Entrant]) -> str:
    """The model, with what sets this arm apart from the model's other arms."""
    model = entrant.settings.player_name
    kin = [other.traits for other in everyone if other.settings.player_name == model]
    apart = [word for trait, word in entrant.traits.items() if any(k.get(trait) != word for k in kin)]
    return f"{model} ({', '.join(apart)})" if apart else model
