"""What Mario keeps in a memory: corrections, lessons and advice, placed on a stage or matched by meaning."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer, field_validator

from mario_llm.core.errors import UsageError, did_you_mean, first_problem
from mario_llm.core.files import MEGABYTE, lower_keys, read_json
from mario_llm.core.text import any_case, one_line
from mario_llm.game.emulator import Position
from mario_llm.game.protocols import ACTION_WORDS, MAX_HOLD, Action, parse_action, whole_number
from mario_llm.game.stages import Stage, parse_stage
from mario_llm.memory.records import Draft, Record, checked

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


# § A memory as a JSON file that people can read, edit and share.

EXPORT_VERSION = 1
MAX_IMPORT_BYTES = 50 * MEGABYTE
_VERSION_KEY = "mario_llm_memory"


class _Note(Details):
    id: int | None = None
    kind: Literal["correction", "lesson", "advice"] = "correction"
    text: str
    when: str | None = None
    weight: float | None = Field(default=None, ge=0, le=MAX_WEIGHT)
    count: int = 1
    evidence: tuple[int, ...] = ()

    _any_case = field_validator("kind", mode="before")(any_case)


def exported(records: Sequence[Record]) -> dict[str, Any]:
    """Each note comes after those that it supersedes, so an import ends with the same ones in force."""
    by_id = {record.id: record for record in records}
    depths: dict[int, int] = {}
    for record in records:
        chain = [record]
        while chain[-1].id not in depths and chain[-1].superseded_by in by_id and len(chain) <= len(by_id):
            chain.append(by_id[chain[-1].superseded_by or 0])
        for depth, link in enumerate(reversed(chain), depths.get(chain[-1].id, 0)):
            depths[link.id] = depth
    ordered = sorted(records, key=lambda record: (-depths[record.id], record.id))
    return {_VERSION_KEY: EXPORT_VERSION, "notes": [_as_note(record) for record in ordered]}


def is_replaceable(path: Path) -> bool:
    """Whether the file is empty, or an earlier export."""
    with path.open("rb") as file:
        start = file.read(200).replace(b"\0", b"")  # it may be UTF-16
    return not start.strip() or _VERSION_KEY.encode() in start


def _as_note(record: Record) -> dict[str, Any]:
    note = {"id": record.id, "kind": record.kind, "text": record.text}
    if record.key is not None and (record.kind, record.key) != ("advice", record.text):
        note["when"] = record.key
    note |= record.data | {"weight": record.importance, "count": record.count}
    return note | ({"evidence": list(record.evidence)} if record.evidence else {})


def read_import(path: Path) -> list[tuple[int | None, Draft]]:
    """Every note, with its id in the file, which is what the drafts' evidence refers to."""
    content = read_json(path, "import file", MAX_IMPORT_BYTES)
    fields = lower_keys(content) if isinstance(content, dict) else {"notes": content}
    version = whole_number(fields.get(_VERSION_KEY, EXPORT_VERSION))
    if version is None:
        raise UsageError(f'"{_VERSION_KEY}" in {path} is not a format number. Set it to {EXPORT_VERSION}.')
    if version > EXPORT_VERSION:
        raise UsageError(
            f"{path} is in export format {version}, newer than this release's. Upgrade mario-llm."
        )
    if not isinstance(fields.get("notes"), list):
        raise UsageError(f'{path} has no "notes" list. See what `mario-llm memory export` writes.')
    return [_read_note(note, f"Note {number} of {path}") for number, note in enumerate(fields["notes"], 1)]


def _read_note(fields: object, where: str) -> tuple[int | None, Draft]:
    if not isinstance(fields, dict):
        raise UsageError(f'{where} is not an object. Write {{"text": "...", "when": "..."}}.')
    values = {key: lower_keys(v) if isinstance(v, dict) else v for key, v in lower_keys(fields).items()}
    if unknown := sorted(values.keys() - _Note.model_fields.keys()):
        hint = did_you_mean(unknown[0], _Note.model_fields)
        raise UsageError(f"{where} has the unknown key {one_line(unknown[0], 40)!r}.{hint}")
    try:
        note = _Note.model_validate(values)
        when = one_line(note.when or "") or None
        _check_matching(note.kind, note.place, when)
        details = Details(**{name: getattr(note, name) for name in Details.model_fields})
        unchecked = draft(
            note.kind,
            one_line(note.text),
            details,
            now=0,
            when=when,
            importance=note.weight,
            count=note.count,
        )
        return note.id, checked(replace(unchecked, evidence=note.evidence))
    except ValidationError as error:
        field, problem = first_problem(error)
        raise UsageError(f"{where} has a bad {field}: {problem}.") from None
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None


def _check_matching(kind: str, place: Place | None, when: str | None) -> None:
    if kind == "correction" and (place is None) == (when is None):
        raise UsageError('A correction needs either "when" or "place".')
    if kind == "lesson" and (place is None or when is not None):
        raise UsageError('A lesson needs a "place", and no "when".')
    if kind == "advice" and place is not None:
        raise UsageError('Advice holds everywhere, so it takes no "place".')
