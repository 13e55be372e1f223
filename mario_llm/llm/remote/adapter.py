"""What the adapters share: optional parameters and their fallback, failures, cost and notes."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

from mario_llm.llm.remote.failures import Failure, exchange, text_at
from mario_llm.llm.remote.providers import Endpoint, Metered, cost_usd, load_price_list
from mario_llm.llm.types import ModelOptions, Reply, Request

DEFAULT_MAX_TOKENS = 4096

type Feature = Literal["effort", "temperature", "schema", "caching", "cap name"]

# How servers name each optional part of a request when they refuse it, in the order of giving them up.
_MENTIONS: dict[Feature, re.Pattern[str]] = {
    "effort": re.compile(r"effort|reasoning(?! model)|thinking(?! model)|\bthink\b|output_config(?!\.)"),
    "temperature": re.compile(r"temperature"),
    "schema": re.compile(
        r"(response|output)[_ ]format|schema|structured.output|json mode|grammar|output_config(?!\.effort)"
    ),
    "caching": re.compile(r"cache_control|prompt caching"),
    "cap name": re.compile(r"max_(completion_)?tokens"),
}
# A cap that is merely too large must not be mistaken for one with the wrong name.
_UNKNOWN_PARAMETER = re.compile(
    r"unsupported|not supported|unknown|unrecognized|unexpected|not permitted|not allowed|forbidden|instead"
)
_OTHER_CAP_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# Prose comes to about four characters a token.
_MAX_CHARACTERS_PER_TOKEN = 6
# Ollama cuts a prompt to its context or to half of it, and keeps a few tokens more.
_CUT_LENGTHS = {2**power + kept for power in range(11, 18) for kept in (-1, 0, 1, 2)}


@dataclass(frozen=True)
class Completion:
    text: str
    finish: Literal["stop", "length", "refusal"]
    metered: Metered
    notes: tuple[str, ...] = ()


class RemoteModel(ABC):
    """A model behind an HTTP API. Threads may share it."""

    _status_error: ClassVar[type[Exception]]
    _own_feature: ClassVar[Feature]
    """The optional part that only this wire format has."""

    def __init__(self, endpoint: Endpoint, options: ModelOptions) -> None:
        self._endpoint = endpoint
        self._options = options
        provider = endpoint.provider
        self._effort = options.effort or provider.default_effort
        self._wanted: dict[Feature, bool] = {
            "effort": bool(self._effort),
            "temperature": options.temperature is not None,
            "schema": provider.send_schema,
            self._own_feature: True,
        }
        self._dropped: dict[Feature, str] = {}
        self._lock = threading.Lock()
        load_price_list(provider)

    @property
    def paid(self) -> bool:
        return self._endpoint.provider.paid

    def complete(self, request: Request) -> Reply:
        """A refused parameter is given up for good and the request sent again, since a refusal is free."""
        while True:
            with self._lock:
                dropped = dict(self._dropped)
            features = [name for name, wanted in self._wanted.items() if wanted and name not in dropped]
            post = partial(self._post, self._body(request, features))
            response = exchange(post, self._status_error, self._endpoint, self._options.timeout)
            if response.status < 300 and (completion := self._read(response.body)):
                return self._reply(request, response.body, completion, dropped.values())
            failure = Failure.read(response, self._endpoint)
            blamed = self._blamed(failure, features)
            if blamed is None:
                raise failure.as_error()
            with self._lock:
                self._dropped.setdefault(blamed, self._drop_note(blamed, failure))

    @abstractmethod
    def _format(self, request: Request, features: Collection[Feature]) -> dict[str, Any]:
        """The messages and the schema, as this wire format has them."""

    @abstractmethod
    def _post(self, body: dict[str, Any]) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def _read(self, body: Any) -> Completion | None:
        """None if the body is not a model's reply."""

    def _body(self, request: Request, features: Collection[Feature]) -> dict[str, Any]:
        provider = self._endpoint.provider
        body = {
            "model": self._endpoint.model,
            self._cap_parameter(features): self._options.max_tokens or DEFAULT_MAX_TOKENS,
            **self._format(request, features),
        }
        if "temperature" in features:
            body["temperature"] = self._options.temperature
        if "effort" in features:
            effort: Any = self._effort
            for key in reversed(provider.effort_parameter.split(".")):
                effort = {key: effort}
            body = _merged(body, effort)
        return _merged(provider.extra_body, body)

    def _cap_parameter(self, features: Collection[Feature]) -> str:
        name = self._endpoint.provider.cap_parameter
        is_renamed = "cap name" in self._wanted and "cap name" not in features
        return _OTHER_CAP_NAME.get(name, "max_tokens") if is_renamed else name

    def _blamed(self, failure: Failure, features: list[Feature]) -> Feature | None:
        if failure.found_no_route:
            return next((feature for feature in features if feature != self._own_feature), None)
        if not failure.may_blame_a_parameter:
            return None
        # A model's name may hold a word such as "thinking".
        model = re.escape(self._endpoint.model.lower())
        said = re.sub(rf"(?<!\w){model}(?!\w)", "", f"{failure.parameter} {failure.message}".lower())
        # The first one named, since some servers go on to echo the whole request.
        places = {
            feature: found.start()
            for feature in features
            if (found := _MENTIONS[feature].search(said))
            and (feature != "cap name" or _UNKNOWN_PARAMETER.search(said))
        }
        return min(places, key=places.__getitem__, default=None)

    def _drop_note(self, feature: Feature, failure: Failure) -> str:
        change = {
            "effort": f"effort {self._effort!r} is dropped",
            "temperature": f"temperature {self._options.temperature} is dropped",
            "schema": "the reply's schema is dropped",
            "caching": "prompt caching is dropped",
            "cap name": f"{self._endpoint.provider.cap_parameter} is sent as {self._cap_parameter(())}",
        }[feature]
        return f"{self._endpoint.spec} refused a parameter, so {change} ({failure.quote})."

    def _reply(self, request: Request, body: Any, completion: Completion, drops: Collection[str]) -> Reply:
        provider, metered = self._endpoint.provider, completion.metered
        reported_model = text_at(body, "model")
        notes = [*drops, *completion.notes]
        if provider.cuts_long_prompts and _looks_cut(request, metered.input_tokens):
            notes.append(
                f"{self._endpoint.name} seems to have cut the prompt to fit its context, which looks like "
                f"bad play. {provider.context_hint}"
            )
        return Reply(
            # Joining blocks can put an echoed key together again.
            text=self._endpoint.without_key(completion.text),
            finish=completion.finish,
            model=reported_model,
            input_tokens=metered.input_tokens,
            output_tokens=metered.output_tokens,
            cost_usd=cost_usd(provider, (reported_model, self._endpoint.model), metered),
            raw=body,
            notes=notes,
        )


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_nest = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_nest else value
    return merged


def _looks_cut(request: Request, input_tokens: int | None) -> bool:
    if not input_tokens:
        return False
    texts = (part for message in request.messages for part in message.parts if isinstance(part, str))
    characters = sum(len(" ".join(text.split())) for text in texts)
    return input_tokens in _CUT_LENGTHS or input_tokens * _MAX_CHARACTERS_PER_TOKEN < characters
