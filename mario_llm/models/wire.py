"""One HTTP exchange through an SDK, bounded in time and size."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from mario_llm.base.errors import UsageError
from mario_llm.base.files import MEGABYTE
from mario_llm.base.text import one_line
from mario_llm.models.endpoint import Endpoint
from mario_llm.models.types import ProviderError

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
