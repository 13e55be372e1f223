"""What a comparison's directory holds: its arms, its grid, and where each episode lies."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from mario_llm.base.errors import UsageError, bad_flag, first_problem
from mario_llm.base.seeds import derive_seed
from mario_llm.base.text import one_line
from mario_llm.game.settings import NO_MODEL_PREFIXES, SCORING_VERSION, PlaySettings, scoring_of
from mario_llm.game.stages import ALL_STAGES, HELD_OUT, parse_stage
from mario_llm.models.specs import runs_here
from mario_llm.store.run import MEMORY_FILE, Run

KIND = "compare"
STICKY = 0.25
MAX_ARMS = 64
MAX_EPISODES = 1000
MAX_JOBS = 256
_STAGE_SETS = {"all": ALL_STAGES, "heldout": HELD_OUT}

type Role = Literal["model", "own", "control", "baseline"]
CONTENDERS = ("model", "own")


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Arm(_Record):
    """A model with its settings. Each episode sets its own stage and seed in them."""

    name: str
    folder: str = Field(pattern=r"^[a-z0-9][a-z0-9-]*$")
    role: Role
    chosen: bool
    """Whether the user named it. Controls and baselines are otherwise added."""
    control_of: str | None = None
    labels: tuple[str, ...]
    traits: dict[str, str] = {}
    """The settings in words, from which names are made."""
    settings: PlaySettings

    @field_validator("name")
    @classmethod
    def _printable(cls, name: str) -> str:
        return one_line(name)

    @field_validator("settings")
    @classmethod
    def _own_memory_only(cls, settings: PlaySettings) -> PlaySettings:
        # Comparisons are shared, and one must not write to a file outside itself.
        if settings.memory not in (None, MEMORY_FILE):
            raise ValueError(f"its memory must be {MEMORY_FILE}")
        return settings

    @property
    def provider(self) -> str:
        return self.settings.model.partition("/")[0]

    @property
    def is_remote(self) -> bool:
        return is_remote(self.settings.model)

    @property
    def league(self) -> str:
        """Arms are tested and ranked only against others of their league, and against the blind."""
        return self.contest + (" (with scene text)" if self.settings.scene else "")

    @property
    def contest(self) -> str:
        """What an episode is."""
        attempts = self.settings.attempts
        if self.settings.until_clear:
            return "with rewinds" + (f", {attempts} attempts" if attempts > 1 else "")
        return f"chains of {attempts} attempts" if attempts > 1 else "single attempts"


def is_remote(spec: str) -> bool:
    return not (runs_here(spec) or spec.startswith(NO_MODEL_PREFIXES))


class Grid(_Record):
    """The settings that hold for every arm. Each field is named as its flag."""

    stages: tuple[str, ...] = Field(default=("1-1",), min_length=1)
    episodes: int = Field(default=5, ge=1, le=MAX_EPISODES)
    seed: int = 0
    max_cost: float = Field(default=1, ge=0)
    max_decisions: int | None = Field(default=None, ge=1)
    jobs: int | None = Field(default=None, ge=1, le=MAX_JOBS)
    limits: dict[str, Annotated[int, Field(ge=1)]] = {}
    blank_control: bool = False
    memory_control: bool = True
    video: bool = False

    @field_validator("stages")
    @classmethod
    def _canonical(cls, stages: tuple[str, ...]) -> tuple[str, ...]:
        names = (name for listed in stages for name in listed.split(","))
        sets = (_STAGE_SETS.get(re.sub(r"[-_\s]", "", name.lower()), (name,)) for name in names)
        return tuple(dict.fromkeys(str(parse_stage(name)) for members in sets for name in members))

    @classmethod
    def checked(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            raise bad_flag(error, values, stages="stage", limits="limit") from None


@dataclass(frozen=True)
class Slot:
    """One episode's place in the grid."""

    arm: Arm
    stage: str
    number: int
    settings: PlaySettings
    scoring: int

    @property
    def directory(self) -> str:
        return f"episodes/{self.arm.folder}/{self.stage.replace(':', '-')}/{self.number}"


class Comparison(_Record):
    """The fields of run.json that are a comparison's own."""

    settings: Grid
    arms: tuple[Arm, ...] = Field(min_length=1, max_length=MAX_ARMS)
    shared: dict[str, Any] = {}
    """The arm settings given for all arms, which a model added later gets too."""
    scoring: int = SCORING_VERSION
    """That of every episode, however late it is added."""

    @classmethod
    def of(cls, run: Run) -> Self:
        if run.manifest.get("kind") != KIND:
            raise UsageError(f"{run.path} is not a run of `compare`.")
        fields = {name: run.manifest.get(name) for name in cls.model_fields} | {"scoring": scoring_of(run)}
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            field, problem = first_problem(error)
            raise UsageError(f"run.json in {run.path} is damaged at {field}: {problem}.") from error

    def slots(self) -> Iterator[Slot]:
        """Interleaved, and with the first place taken in turn, so that a stop falls on all arms alike."""
        grid, turn = self.settings, 0
        for number in range(1, grid.episodes + 1):
            for stage in grid.stages:
                own = {
                    "stage": stage,
                    "seed": derive_seed(grid.seed, "episode", stage, number),
                    "max_cost": grid.max_cost,
                    "video": grid.video,
                } | ({"max_decisions": grid.max_decisions} if grid.max_decisions else {})
                for arm in self.arms[turn:] + self.arms[:turn]:
                    yield Slot(arm, stage, number, arm.settings.model_copy(update=own), self.scoring)
                turn = (turn + 1) % len(self.arms)
