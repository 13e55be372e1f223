"""Anthropic's Messages format."""

import base64
import weakref
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any

import anthropic

from mario_llm.core.text import sendable
from mario_llm.llm.remote.adapter import Completion, Feature, RemoteModel
from mario_llm.llm.remote.failures import count_at, dig, http_client, socket_timeouts, text_at
from mario_llm.llm.remote.providers import Endpoint, Metered
from mario_llm.llm.types import Image, Message, ModelOptions, Request


class AnthropicModel(RemoteModel):
    _status_error = anthropic.APIStatusError
    _own_feature = "caching"

    def __init__(self, endpoint: Endpoint, options: ModelOptions) -> None:
        super().__init__(endpoint, options)
        client = anthropic.Anthropic(
            api_key="unused",  # keeps the SDK from looking for one; `http_client` sends the real key
            base_url=endpoint.address,
            max_retries=0,
            timeout=anthropic.Timeout(socket_timeouts(options.timeout)),
            http_client=http_client(anthropic.DefaultHttpxClient, endpoint),
        )
        weakref.finalize(self, client.close)
        self._messages = client.messages.with_streaming_response

    def _format(self, request: Request, features: Collection[Feature]) -> dict[str, Any]:
        system = [block for turn in request.messages if turn.role == "system" for block in _blocks(turn)]
        turns = [turn for turn in request.messages if turn.role != "system"]
        body: dict[str, Any] = {"messages": [{"role": turn.role, "content": _blocks(turn)} for turn in turns]}
        if system:
            body["system"] = system
            if "caching" in features:
                system[-1]["cache_control"] = {"type": "ephemeral"}
        if "schema" in features:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        return body

    def _post(self, body: dict[str, Any]) -> AbstractContextManager[Any]:
        cap = body[self._endpoint.provider.cap_parameter]
        return self._messages.create(
            model=body["model"], messages=body["messages"], max_tokens=cap, extra_body=body
        )

    def _read(self, body: Any) -> Completion | None:
        content, reason = dig(body, "content"), text_at(body, "stop_reason")
        if dig(body, "error") or not (isinstance(content, list) or reason):
            return None
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        text = "".join(text_at(block, "text") for block in blocks if dig(block, "type") == "text")
        metered = _metered(dig(body, "usage"))
        match reason:
            case "max_tokens":
                return Completion(text, "length", metered)
            case "model_context_window_exceeded":
                note = f"A reply filled the model's context. {self._endpoint.provider.context_hint}"
                return Completion(text, "length", metered, (note,))
            # The API says to discard a reply that failed its schema.
            case "refusal" | "schema_enforcement_failed":
                return Completion(text, "refusal", metered)
        return Completion(text, "stop", metered)


def _blocks(message: Message) -> list[dict[str, Any]]:
    # The API refuses a blank text block.
    return [_block(part) for part in message.parts if isinstance(part, Image) or part.strip()]


def _block(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": sendable(part)}
    data = base64.b64encode(part.png).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def _metered(usage: Any) -> Metered:
    uncached = count_at(usage, "input_tokens")
    read = count_at(usage, "cache_read_input_tokens") or 0
    written = count_at(usage, "cache_creation_input_tokens") or 0
    return Metered(
        input_tokens=None if uncached is None else uncached + read + written,
        output_tokens=count_at(usage, "output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
        service_tier=text_at(usage, "service_tier"),
    )
