"""The Chat Completions format: OpenAI, Gemini, OpenRouter and the local servers."""

import base64
import weakref
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any

import openai

from mario_llm.core.text import sendable
from mario_llm.llm.remote.adapter import Completion, Feature, RemoteModel
from mario_llm.llm.remote.failures import amount_at, count_at, dig, http_client, socket_timeouts, text_at
from mario_llm.llm.remote.providers import Endpoint, Metered
from mario_llm.llm.types import Image, Message, ModelOptions, Request

_FAILED = ("error", "abort")
_FILTERED = ("content_filter", "safety", "prohibited_content", "recitation")


class OpenAIModel(RemoteModel):
    _status_error = openai.APIStatusError
    _own_feature = "cap name"

    def __init__(self, endpoint: Endpoint, options: ModelOptions) -> None:
        super().__init__(endpoint, options)
        client = openai.OpenAI(
            api_key="unused",  # keeps the SDK from looking for one; `http_client` sends the real key
            base_url=endpoint.address,
            max_retries=0,
            timeout=openai.Timeout(socket_timeouts(options.timeout)),
            http_client=http_client(openai.DefaultHttpxClient, endpoint),
        )
        weakref.finalize(self, client.close)
        self._completions = client.chat.completions.with_streaming_response

    def _format(self, request: Request, features: Collection[Feature]) -> dict[str, Any]:
        body: dict[str, Any] = {"messages": [_message(message) for message in request.messages]}
        if "schema" in features:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def _post(self, body: dict[str, Any]) -> AbstractContextManager[Any]:
        return self._completions.create(model=body["model"], messages=body["messages"], extra_body=body)

    def _read(self, body: Any) -> Completion | None:
        choice = dig(body, "choices", 0)
        reason = text_at(choice, "finish_reason").lower()
        if not isinstance(choice, dict) or choice.get("error") or reason in _FAILED:
            return None
        message = choice.get("message")
        text, refusal = _text(dig(message, "content"))
        refusal = refusal or text_at(message, "refusal")
        if dig(body, "error") and not text.strip():
            return None
        metered = _metered(body)
        if reason in ("length", "max_tokens"):
            return Completion(text, "length", metered)
        if refusal or reason.startswith(_FILTERED) or not isinstance(message, dict):
            return Completion(refusal or text, "refusal", metered)
        if not text.strip():
            text = text_at(message, "reasoning_content") or text_at(message, "reasoning")
        return Completion(text, "stop", metered)


def _message(message: Message) -> dict[str, Any]:
    texts = [sendable(part) for part in message.parts if isinstance(part, str)]
    # Some chat templates take only a string for the system and the assistant.
    if len(texts) == len(message.parts):
        return {"role": message.role, "content": "\n\n".join(texts)}
    return {"role": message.role, "content": [_part(part) for part in message.parts if part != ""]}


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": sendable(part)}
    url = f"data:image/png;base64,{base64.b64encode(part.png).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _text(content: Any) -> tuple[str, str]:
    """The text and the refusal in a message's content, which is a string or a list of parts."""
    if not isinstance(content, list):
        return text_at(content), ""
    texts = (text_at(part, "text") for part in content if dig(part, "type") in ("text", "output_text", None))
    return "".join(texts), "".join(text_at(part, "refusal") for part in content)


def _metered(body: Any) -> Metered:
    usage = dig(body, "usage")
    prompt, completion = count_at(usage, "prompt_tokens"), count_at(usage, "completion_tokens")
    total = count_at(usage, "total_tokens")
    if prompt is not None and total is not None and total >= prompt:
        completion = max(completion or 0, total - prompt)  # Gemini counts thinking only in the total
    cost = amount_at(usage, "cost")
    if cost is not None and dig(usage, "is_byok") is True:
        # With the user's own upstream key, OpenRouter's figure is only its fee.
        upstream = amount_at(usage, "cost_details", "upstream_inference_cost")
        cost = None if upstream is None else cost + upstream
    return Metered(
        input_tokens=prompt,
        output_tokens=completion,
        cache_read_tokens=count_at(usage, "prompt_tokens_details", "cached_tokens") or 0,
        cache_write_tokens=count_at(usage, "prompt_tokens_details", "cache_write_tokens") or 0,
        service_tier=text_at(body, "service_tier"),
        reported_usd=cost,
    )
