"""Read a provider's failure: whose fault it is, whether waiting helps, and the way out."""

import json
import math
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, Self

from mario_llm.core.errors import UsageError
from mario_llm.core.files import MEGABYTE
from mario_llm.core.text import one_line
from mario_llm.llm.remote.providers import Endpoint
from mario_llm.llm.types import NoVision, ProviderError

# § One HTTP exchange through an SDK, bounded in time and size.

MAX_BODY_BYTES = 16 * MEGABYTE

_MAX_BODY_DEPTH = 32
_MAX_CONNECT_SECONDS = 10.0
_MAX_SOCKET_SECONDS = 86_400.0
# Windows delivers Ctrl-C only between waits.
_POLL_SECONDS = 0.2
_PROTOCOL_HEADERS = (
    *("host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent"),
    "anthropic-version",
    "x-stainless-raw-response",  # the SDK reads it back to learn that it must not parse the body
)
# By name, because openai 2 raises httpx's errors and openai 3 those of httpx2.
_NOT_CONNECTED = {"ConnectError", "ConnectTimeout", "ProxyError"}


@dataclass(frozen=True)
class Response:
    """Holds no key, even if the server echoed one."""

    status: int
    headers: Mapping[str, str]
    body: Any
    """Plain JSON data, or the text if it is not JSON."""


def http_client[Client](factory: Callable[..., Client], endpoint: Endpoint) -> Client:
    """A client that follows no redirect and drops the headers that an SDK takes from the environment."""
    ours = dict(endpoint.headers)
    if endpoint.key:
        ours["authorization"] = f"Bearer {endpoint.key}"

    def replace_headers(request: Any) -> None:
        for name in set(request.headers).difference(_PROTOCOL_HEADERS):
            del request.headers[name]
        request.headers.update(ours)

    try:
        return factory(
            follow_redirects=False,
            trust_env=not endpoint.is_loopback,  # a proxy can't reach this machine's own servers
            event_hooks={"request": [replace_headers]},
        )
    except (ImportError, ValueError, OSError) as error:
        raise UsageError(
            f"Can't set up a connection ({type(error).__name__}). "
            "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE; a SOCKS proxy needs the socksio package."
        ) from None


def socket_timeouts(seconds: float) -> tuple[float, float, float, float]:
    """Connect, read, write and pool. Connecting gives up first, so that a dead address is named as one."""
    rest = min(seconds, _MAX_SOCKET_SECONDS)
    return min(seconds * 0.9, _MAX_CONNECT_SECONDS), rest, rest, rest


def exchange(
    post: Callable[[], AbstractContextManager[Any]],
    status_error: type[Exception],
    endpoint: Endpoint,
    seconds: float,
) -> Response:
    """Any response, whatever its status. `post` opens the SDK's streaming response.

    An SDK's timeout holds for each read, so a server that trickles bytes would never meet it. The request
    therefore runs in a thread that can be left behind.
    """
    deadline = time.monotonic() + seconds
    future: Future[Response] = Future()

    def work() -> None:
        try:
            future.set_result(_receive(post, status_error, endpoint, deadline))
        except Exception as error:  # noqa: BLE001 (handed to the waiting thread)
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while not future.done() and (left := deadline - time.monotonic()) > 0:
        wait([future], min(left, _POLL_SECONDS))
    error = future.exception() if future.done() else TimeoutError()
    if error is None:
        return future.result()
    # Raised outside any handler, so that the SDK's error, which holds the key, is not chained to it.
    raise _transport_failure(error, endpoint, seconds)


def _receive(
    post: Callable[[], AbstractContextManager[Any]], status_error: Any, endpoint: Endpoint, deadline: float
) -> Response:
    try:
        with post() as stream:
            data = bytearray()
            for chunk in stream.iter_bytes():
                data += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError  # hanging up tells the server to stop
                if len(data) > MAX_BODY_BYTES:
                    limit = f"{MAX_BODY_BYTES // MEGABYTE} MB"
                    raise ProviderError(
                        f"{endpoint.name} sent over {limit}. Check the address.", "unreachable"
                    )
            return _response(stream, bytes(data), endpoint)
    except status_error as error:
        return _response(error.response, error.response.content[:MAX_BODY_BYTES], endpoint)


def _response(source: Any, data: bytes, endpoint: Endpoint) -> Response:
    text = data.decode("utf-8-sig", "replace")
    try:
        body = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        body = text
    headers = {name.lower(): endpoint.without_key(value) for name, value in source.headers.items()}
    return Response(source.status_code, headers, _cleaned(body, endpoint, _MAX_BODY_DEPTH))


def _cleaned(value: Any, endpoint: Endpoint, depth: int) -> Any:
    if isinstance(value, str):
        return endpoint.without_key(value)
    if depth == 0 or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, list):
        return [_cleaned(item, endpoint, depth - 1) for item in value]
    if isinstance(value, dict):
        return {endpoint.without_key(key): _cleaned(item, endpoint, depth - 1) for key, item in value.items()}
    return value


def _transport_failure(error: BaseException, endpoint: Endpoint, seconds: float) -> BaseException:
    if isinstance(error, ProviderError):
        return error
    chain = list(_causes(error))
    kinds = {kind.__name__ for cause in chain for kind in type(cause).__mro__}
    detail = one_line(endpoint.without_key(str(chain[-1])), 120).rstrip(".") or type(chain[-1]).__name__
    if kinds & _NOT_CONNECTED:
        message = (
            f"Can't reach {endpoint.name} at {endpoint.address} ({detail}). {endpoint.provider.start_hint}"
        )
        return ProviderError(message, "unreachable")
    if kinds & {"TimeoutError", "TimeoutException"}:
        message = f"{endpoint.spec} timed out after {seconds:g} s. Raise --timeout, or lower --effort."
        return ProviderError(message, "timeout")
    if kinds & {"APIConnectionError", "RequestError", "OSError"}:
        return ProviderError(f"The connection to {endpoint.name} broke ({detail}).", "transient")
    return error


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    if error.__cause__ is not None:
        yield from _causes(error.__cause__)


# § Read a server's JSON, which may have any shape.


def dig(value: Any, *path: str | int) -> Any:
    """What lies at the path, or None."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *path: str | int) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def amount_at(value: Any, *path: str | int) -> float | None:
    found = dig(value, *path)
    return float(found) if type(found) in (int, float) and 0 <= found < 1e12 else None


def count_at(value: Any, *path: str | int) -> int | None:
    found = amount_at(value, *path)
    return None if found is None else int(found)


# § Read a provider's failure: whose fault it is, whether waiting helps, and the way out.

_MAX_SCANNED_CHARACTERS = 20_000
_MAX_QUOTED_CHARACTERS = 200

# Gemini words a per-minute limit as "exceeded your current quota" too, so that phrase proves nothing.
_QUOTA = re.compile(
    r"insufficient_quota|spend_limit|usage_limit_exceeded|billing_(error|hard_limit|not_active)"
    r"|credit.balance|api usage limits|key limit exceeded|models-per-day|quotaid\W+[\w-]*perday"
)
_KEY = re.compile(r"api.key.(is.)?(not.valid|invalid|expired)|(invalid|incorrect|valid).(x-)?api.key")
_CONTEXT = re.compile(
    r"context.(length|size|window|limit)|prompt is too long|maximum model length|max_model_len"
    r"|input token count.{0,40}exceeds"
)
_NO_VISION = re.compile(
    r"(not|n't|no endpoints found that) (support|accept)s? (\w+ )?(image|vision|multi.?modal)"
    r"|(image|vision|multi.?modal).{0,40}(not (supported|enabled)|unsupported|only supported)"
    r"|unsupported.{0,30}image_url|unknown variant .image_url|not a (multi.?modal|vision)|mmproj"
    r"|required for image input|at most 0 image|text.only"
)
_NO_MODEL = re.compile(
    r"model_not_found|not a valid model|(invalid|unknown|no such) model|no models? (are )?loaded"
    r"|no endpoints found for|\bmodels?\b.{0,120}(not found|not exist|no longer available|deprecated)"
    r"|\"model: "
)
_HTML = re.compile(r"\s*<")
_BODY_DELAY = re.compile(r"(?:retrydelay\W+|(?:try again|retry) in )((?:[\d.]{1,20}(?:ms|s|m|h))+)\b")
_UNIT_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
# For an error that came with HTTP 200 and has no numeric code.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


@dataclass(frozen=True)
class Failure:
    """A response that holds no reply."""

    endpoint: Endpoint
    response: Response
    status: int
    """The one inside the body, if the response itself claims success."""
    message: str
    parameter: str
    evidence: str
    """The whole error in lower case, for matching."""

    @classmethod
    def read(cls, response: Response, endpoint: Endpoint) -> Self:
        body = dig(response.body, 0) or response.body
        error = dig(body, "error") or dig(body, "choices", 0, "error")
        status = _inner_status(error) if error and response.status < 300 else response.status
        error = error or body
        message = _message(error)
        # A web page may talk of keys, models and credit without meaning this call.
        evidence = "" if _HTML.match(message) else json.dumps(error, ensure_ascii=False)
        evidence = evidence[:_MAX_SCANNED_CHARACTERS].lower()
        return cls(endpoint, response, status, message, text_at(error, "param"), evidence)

    @property
    def quote(self) -> str:
        said = "an HTML page" if _HTML.match(self.message) else one_line(self.message, _MAX_QUOTED_CHARACTERS)
        return f"HTTP {self.response.status}: {said.rstrip('.') or 'an empty body'}"

    @property
    def may_blame_a_parameter(self) -> bool:
        is_other = any(pattern.search(self.evidence) for pattern in (_QUOTA, _KEY, _CONTEXT))
        return self.status in (400, 422) and bool(self.evidence) and not is_other

    @property
    def found_no_route(self) -> bool:
        """OpenRouter's answer when no route takes all the parameters. It does not say which one."""
        return self.status == 404 and "requested parameters" in self.evidence

    def as_error(self) -> ProviderError:
        name, provider = self.endpoint.name, self.endpoint.provider
        if self.status == 402 or _QUOTA.search(self.evidence):
            way_out = "Add credit, raise the limit or wait for it to reset, then resume."
            return ProviderError(f"The {name} quota is used up ({self.quote}). {way_out}", "quota")
        if self.status == 429:
            return self._passing(f"{name} is limiting the rate of calls")
        if self.status == 401 or _KEY.search(self.evidence):
            variable = provider.key_variable or "a key_variable (see docs/models.md)"
            cause = "refused the key" if self.endpoint.key else "wants a key"
            return ProviderError(f"{name} {cause} ({self.quote}). Set {variable} to a valid key.", "key")
        if _HTML.match(self.message) and self.status < 300:
            # It may also be a gateway's passing page, if the server has answered before.
            return ProviderError(str(self._wrong_address()), "unreachable")
        # Local servers report these two with HTTP 500.
        if self.status >= 400 and _NO_VISION.search(self.evidence):
            return NoVision(f"{self.endpoint.spec} can't see images ({self.quote}). {provider.vision_hint}")
        if self.status == 413 or (self.status >= 400 and _CONTEXT.search(self.evidence)):
            way_out = f"{provider.context_hint} Or lower --max-tokens or --scale."
            return self._setup(f"The request is too long for {self.endpoint.spec}", way_out)
        if "unexpected endpoint" in self.evidence:  # LM Studio, with HTTP 200
            return self._wrong_address()
        if self.status < 300:
            return self._passing(f"{name} sent something that is not a reply")
        if self.status in (408, 409, 425) or (self.status >= 500 and self.status != 501):
            return self._passing(f"{name} failed")
        return self._refusal()

    def _refusal(self) -> ProviderError:
        endpoint = self.endpoint
        if self.status < 400:
            target = one_line(self.response.headers.get("location", "another address"), 120)
            message = f"{endpoint.address} redirects to {target}, and a key never follows a redirect."
            return ProviderError(f"{message} Give the final address with --base-url.", "setup")
        if _NO_MODEL.search(self.evidence):
            cause = f"{endpoint.name} has no model {endpoint.model!r}"
            return self._setup(cause, endpoint.provider.model_hint)
        if self.status in (404, 405, 501):
            return self._wrong_address()
        if self.status == 403:
            way_out = f"Check that {endpoint.provider.key_variable or 'your account'} may use this model."
        elif re.search(r"max_\w*tokens", self.evidence):
            way_out = "Change --max-tokens."
        else:
            way_out = "Check the model and its options, or choose another model."
        return self._setup(f"{endpoint.spec} refused the request", way_out)

    def _wrong_address(self) -> ProviderError:
        endpoint = self.endpoint
        way_out = f"Check the model's name and --base-url, which is written like {endpoint.provider.address}"
        return self._setup(f"{endpoint.address} does not answer as {endpoint.name} does", way_out)

    def _setup(self, cause: str, way_out: str) -> ProviderError:
        return ProviderError(f"{cause} ({self.quote}). {way_out}", "setup")

    def _passing(self, cause: str) -> ProviderError:
        return ProviderError(f"{cause} ({self.quote}).", "transient", self._retry_after())

    def _retry_after(self) -> float | None:
        headers = self.response.headers
        after = headers.get("retry-after", "")
        in_body = _BODY_DELAY.search(self.evidence)
        waits = (
            _number(headers.get("retry-after-ms", "")) / 1000,
            _number(after),
            _seconds_until(after),
            _duration(in_body[1]) if in_body else math.nan,
        )
        return next((round(wait, 3) for wait in waits if 0 <= wait < math.inf), None)


def _inner_status(error: Any) -> int:
    code = count_at(error, "code") or _number(text_at(error, "code"))
    if 400 <= code < 600:
        return int(code)
    return _STATUS_OF_TYPE.get(text_at(error, "code")) or _STATUS_OF_TYPE.get(text_at(error, "type"), 500)


def _message(error: Any) -> str:
    if isinstance(error, str):
        return error[:_MAX_SCANNED_CHARACTERS]
    said = text_at(error, "message") or text_at(error, "detail") or json.dumps(error, ensure_ascii=False)
    # OpenRouter wraps what the model's own provider said.
    return f"{said} {text_at(error, 'metadata', 'raw')}".strip()[:_MAX_SCANNED_CHARACTERS]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _duration(text: str) -> float:
    """Seconds in a span such as `1m2.5s`."""
    return sum(
        _number(amount) * _UNIT_SECONDS[unit] for amount, unit in re.findall(r"([\d.]+)(ms|s|m|h)", text)
    )


def _seconds_until(http_date: str) -> float:
    try:
        moment = parsedate_to_datetime(http_date)
    except (ValueError, OverflowError):
        return math.nan
    return max(0, math.ceil(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()))
