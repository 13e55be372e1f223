"""The pieces of a reply's schema that every provider takes, and how to read them back."""

from collections.abc import Iterable, Mapping
from typing import Any

from mario_llm.base.text import one_line

type Schema = dict[str, Any]


def object_of(fields: Mapping[str, Schema | None]) -> Schema:
    """Flat, all required and nothing extra. A field that is None is left out."""
    properties = {name: field for name, field in fields.items() if field is not None}
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def one_of(choices: Iterable[object]) -> Schema:
    return {"type": "string", "enum": list(dict.fromkeys(map(str, choices)))}


def text_in(reply: dict[str, Any], field: str, limit: int) -> str:
    """On one line. Empty if the field is missing or holds no word."""
    value = reply.get(field)
    text = one_line(value, limit) if isinstance(value, str) else ""
    return text if any(map(str.isalpha, text)) else ""
