"""A memory as a JSON file that people can read, edit and share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator

from mario_llm.base.errors import UsageError, did_you_mean, first_problem
from mario_llm.base.files import MEGABYTE, lower_keys, read_json
from mario_llm.base.text import any_case, one_line
from mario_llm.game.actions import whole_number
from mario_llm.game.learning.notes import MAX_WEIGHT, Details, Place, draft
from mario_llm.memory.records import Draft, Record, checked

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
