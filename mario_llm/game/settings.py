"""The resolved settings of a play run, as stored in its manifest."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, field_validator

from mario_llm.core.errors import UsageError
from mario_llm.core.run import Run
from mario_llm.core.text import any_case, counted
from mario_llm.game.protocols import PROTOCOLS
from mario_llm.game.stages import TRAINED, VALIDATION, Stage, parse_stage
from mario_llm.llm.settings import CallSettings
from mario_llm.llm.specs import MARIO, public_spec

SCORING_VERSION = 2
"""Rises with any change to the protocols, progress or outcomes that makes scores incomparable."""
OWN_PREFIX = "own/"
NO_MODEL_PREFIXES = ("blind/", "moves/", OWN_PREFIX)


class PlaySettings(CallSettings):
    stage: str
    protocol: Literal[*PROTOCOLS] = "precise"  # type: ignore[valid-type]
    prompt_style: Literal["full", "brief"] = "full"
    scale: float = Field(default=2, ge=0.05, le=8)
    max_decisions: int | None = Field(default=None, ge=1)
    video: bool = True
    memory: str | None = None
    attempts: int = Field(default=1, ge=1)
    until_clear: bool = False
    coach: bool = False
    scene: bool = False
    sticky: float = Field(default=0, ge=0, lt=1)
    """The chance that a frame repeats the buttons of the one before. Only `compare` sets this and `blank`."""
    blank: bool = False
    """Send a grey picture in place of each frame."""

    _any_case = field_validator("protocol", "prompt_style", mode="before")(any_case)

    @classmethod
    def of(cls, run: Run) -> Self:
        require_play(run)
        scoring_of(run)
        return super().of(run)

    @property
    def parsed_stage(self) -> Stage:
        return parse_stage(self.stage)

    @property
    def uses_model(self) -> bool:
        return not self.model.startswith(NO_MODEL_PREFIXES)

    @property
    def is_own(self) -> bool:
        """Whether the user's own code plays."""
        return self.model.startswith(OWN_PREFIX)

    @property
    def sees(self) -> bool:
        return self.uses_model or self.is_own

    @property
    def learns(self) -> bool:
        return self.memory is not None or self.until_clear

    @property
    def reflects(self) -> bool:
        """Whether lessons are turned into general advice."""
        return self.learns and self.uses_model and self.model != MARIO

    @property
    def player_name(self) -> str:
        """The spec, without the folders of a moves file or a model."""
        if self.model.startswith("moves/"):
            return "moves/" + self.model.replace("\\", "/").rpartition("/")[2]
        return public_spec(self.model)

    def labels(self, few_shot: bool, stages: Sequence[str] = ()) -> tuple[str, ...]:
        """All that must be said beside a score, wherever it is shown. `stages` are those of a mean."""
        has_lessons = self.memory is not None if self.is_own else self.learns  # it writes none itself
        applies = {
            "own player": self.is_own,
            "blind baseline": self.model.startswith("blind/"),
            "recorded moves": self.model.startswith("moves/"),
            "with rewinds": self.until_clear,
            "with lessons": has_lessons and not self.model.startswith("moves/"),
            "with scene text": self.scene,
            "blank picture": self.blank,
            "coached": self.coach,
            "few-shot": few_shot and self.uses_model,
        }
        own = tuple(label for label, holds in applies.items() if holds)
        return training_labels(self.model, stages or [self.stage]) + own or ("zero-shot",)


def training_labels(model: str, stages: Sequence[str]) -> tuple[str, ...]:
    """How far a model knew these stages before it played them."""
    if model != MARIO:
        return ()
    trained, validation = (sum(stage in known for stage in stages) for known in (TRAINED, VALIDATION))
    if len(stages) == 1:
        words = "trained on this stage", "validation stage"
    else:
        words = f"trained on {trained} of {len(stages)} stages", counted(validation, "validation stage")
    return tuple(label for label, count in zip(words, (trained, validation), strict=True) if count)


def require_play(run: Run) -> None:
    if run.kind == "compare":
        raise UsageError(f"{run.path} is a comparison. Name one of its plays, in episodes/ARM/STAGE/N.")
    if run.kind != "play":
        raise UsageError(f"{run.path} is not a run of `play`.")


def scoring_of(run: Run) -> int:
    """The version that the run began with, and keeps. One that this release lacks is refused."""
    scoring = run.manifest.get("scoring", 1)
    if not isinstance(scoring, int):
        raise UsageError(f"run.json in {run.path} is damaged at scoring: it must be a whole number.")
    if scoring > SCORING_VERSION:
        raise UsageError(
            f"{run.path} is scored by version {scoring}, newer than this release's "
            f"{SCORING_VERSION}. Upgrade mario-llm."
        )
    return scoring


def labels(run: Run) -> tuple[str, ...]:
    return PlaySettings.of(run).labels(few_shot=bool(run.manifest.get("examples")))
