"""What Mario keeps in a memory: corrections, lessons and advice, placed on a stage or matched by meaning."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer, field_validator

from mario_llm.base.errors import UsageError, first_problem
from mario_llm.game.actions import ACTION_WORDS, Action, parse_action
from mario_llm.game.emulator import Position
from mario_llm.game.protocols import MAX_HOLD
from mario_llm.game.stages import Stage, parse_stage
from mario_llm.memory.records import Draft, Record

OWNER = "mario"
MAX_WEIGHT = 10.0
FIRST_WEIGHT = 5.0

type Kind = Literal["correction", "lesson", "advice"]


class Place(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    stage: str
    area: int = Field(ge=0, le=0xFFFF)
    x: int = Field(ge=-0x8000, le=0x7FFF)
    y: int = Field(default=0, ge=-0x8000, le=0x7FFF)

    @classmethod
    def at(cls, stage: Stage, position: Position) -> Self:
        return cls(stage=str(stage), area=position.area, x=position.x, y=position.y)

    @field_validator("stage")
    @classmethod
    def _one_spelling(cls, name: str) -> str:
        try:
            return str(parse_stage(name))
        except UsageError as error:
            raise ValueError(str(error).rstrip(".")) from None


class Details(BaseModel):
    """A record's `data`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    place: Place | None = None
    action: Action | None = None
    frames: int | None = Field(default=None, ge=1, le=MAX_HOLD)
    danger_x: int | None = None
    """Where the failure was that a lesson is meant to avoid."""
    by: str | None = None
    """The player that wrote a lesson."""

    @classmethod
    def of(cls, record: Record) -> Self:
        try:
            return cls.model_validate(record.data)
        except ValidationError as error:
            field, problem = first_problem(error)
            raise UsageError(
                f"Memory record {record.id} is damaged at {field}: {problem}. Forget it."
            ) from error

    @field_validator("action", mode="before")
    @classmethod
    def _any_name(cls, name: Any) -> Action | None:
        action = None if name is None else parse_action(name)
        if name is not None and action is None:
            raise ValueError(f"The actions are: {ACTION_WORDS}")
        return action

    @field_serializer("action")
    def _as_word(self, action: Action | None) -> str | None:
        return None if action is None else action.word

    @property
    def slot(self) -> str | None:
        return f"{self.place.area}/{self.place.x}/{self.place.y}" if self.place else None


def draft(
    kind: Kind,
    text: str,
    details: Details,
    *,
    now: float,
    when: str | None = None,
    importance: float | None = None,
    count: int = 1,
) -> Draft:
    """A placed note is found by its position and has no key: embeddings can't tell one pit from the next."""
    slot = details.slot
    if kind == "lesson":
        # Lessons for other moves at the same place compete by weight, and don't supersede each other.
        slot = f"{slot}/{details.action}/{details.frames}"
    return Draft(
        owner=OWNER,
        kind=kind,
        text=text,
        key=None if details.place else when or text,
        topic=details.place.stage if details.place else None,
        slot=slot,
        importance=importance
        if importance is not None
        else MAX_WEIGHT
        if kind == "correction"
        else FIRST_WEIGHT,
        created=now,
        count=count,
        data=details.model_dump(mode="json", exclude_none=True),
        merge=True,
        supersede=kind != "advice",
    )
