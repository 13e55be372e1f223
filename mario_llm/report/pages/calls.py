"""A run's calls: read them back, and put them as its page shows them."""

import json
from collections.abc import Collection
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, Field

from mario_llm.models.types import Reply
from mario_llm.report.pages.figures import price, seconds, tokens
from mario_llm.report.pages.privacy import without_folders
from mario_llm.report.pages.texts import Texts
from mario_llm.store.run import Run

_FINISHES = {"length": "The output cap cut this reply short.", "refusal": "The model refused to answer."}


class Part(BaseModel):
    text: str = ""
    image: str | None = None


class Message(BaseModel):
    role: str
    parts: list[Part]


class Request(BaseModel):
    messages: list[Message]
    reply_schema: Any = Field(default=None, alias="schema")


class Call(BaseModel):
    id: str
    request: Request
    reply: Reply
    seconds: float


def read_calls(run: Run) -> list[Call]:
    return list(run.records("calls", Call))


def stored_images(run: Run) -> set[str]:
    """A page links to these only, whatever a shared run's log names."""
    return {f"images/{path.name}" for path in run.path.glob("images/*.png") if not path.is_symlink()}


def describe_call(call: Call, texts: Texts, images: Collection[str]) -> dict[str, Any]:
    """Each part becomes the number of its text, the address of its image, or None for a lost image."""

    def shown(part: Part) -> int | str | None:
        if part.image is None:
            return texts.add(part.text)
        return quote(part.image, errors="replace") if part.image in images else None

    reply = call.reply
    facts = [tokens(reply.input_tokens, reply.output_tokens), seconds(call.seconds), price(reply.cost_usd)]
    notes = [_FINISHES.get(reply.finish, ""), *map(without_folders, reply.notes)]
    return {
        "id": call.id,
        "model": texts.add(without_folders(reply.model)),
        "facts": " · ".join(facts),
        "notes": texts.add(" ".join(filter(None, notes))),
        "messages": [[message.role, [*map(shown, message.parts)]] for message in call.request.messages],
        "schema": texts.add(json.dumps(call.request.reply_schema, ensure_ascii=False)),
        "reply": reply.text,
    }
