"""A model server on 127.0.0.1 that speaks both wire formats and does what a test scripts.

    with Loopback(lambda call: reply(call, '{"action": "right"}')) as server:
        play("1-1", model="vllm/m", base_url=server.base_url("vllm"))
    assert server.calls[0].images

The script gets each `Call` in that call's own thread and returns a `Response`: `reply(...)`, `error(...)`
or one made by hand. `in_turn(a, b)` plays scripts, responses or reply texts in order and repeats the last.
"""

import base64
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Call:
    number: int
    """Counts from 1."""
    path: str
    headers: dict[str, str]
    """Names are in lower case."""
    body: dict[str, Any]

    @property
    def is_anthropic(self):
        return self.path.endswith("/messages")

    @property
    def parts(self):
        contents = [self.body.get("system", []), *(turn["content"] for turn in self.body["messages"])]
        lists = ([{"type": "text", "text": item}] if isinstance(item, str) else item for item in contents)
        return [part for parts in lists for part in parts]

    @property
    def text(self):
        """All the prompt's text."""
        return "\n".join(part["text"] for part in self.parts if part["type"] == "text")

    @property
    def images(self):
        """The bytes of each image, in order."""
        return [
            base64.b64decode(
                part["source"]["data"] if self.is_anthropic else part["image_url"]["url"].split(",")[1]
            )
            for part in self.parts
            if part["type"] != "text"
        ]

    @property
    def schema(self):
        if self.is_anthropic:
            return self.body.get("output_config", {}).get("format", {}).get("schema")
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")


@dataclass
class Response:
    body: Any = b""
    """Bytes and strings are sent as they are, anything else as JSON."""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0.0
    """Seconds before the first byte."""
    trickle: float = 0.0
    """Seconds between the bytes of the body."""
    hang_up_after: int | None = None
    """Bytes of the body to send before closing the connection. At 0 not even the headers are sent."""


type Script = Callable[[Call], Response]


def reply(call, text, *, input_tokens=1000, output_tokens=50, model=None, cut=False):
    """A successful reply in the call's format. `text` may be a dict; `cut` says that the cap was reached."""
    text = json.dumps(text, ensure_ascii=False) if isinstance(text, dict) else text
    common = {"id": f"reply-{call.number}", "model": model or call.body["model"]}
    if call.is_anthropic:
        return Response(
            {
                **common,
                "type": "message",
                "role": "assistant",
                "content": [{"type": "text", "text": text}],
                "stop_reason": "max_tokens" if cut else "end_turn",
                "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
            }
        )
    message = {"role": "assistant", "content": text}
    usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
    return Response(
        {
            **common,
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": "length" if cut else "stop"}],
            "usage": {**usage, "total_tokens": input_tokens + output_tokens},
        }
    )


def error(status, message, headers=None, **fields):
    """An error body that suits both formats. `fields` may be `type`, `code` or `param`."""
    return Response({"type": "error", "error": {"message": message, **fields}}, status, headers or {})


def in_turn(*steps):
    def script(call):
        step = steps[min(call.number, len(steps)) - 1]
        if callable(step):
            return step(call)
        return step if isinstance(step, Response) else reply(call, step)

    return script


class Loopback:
    def __init__(self, script: Script | None = None):
        self.script = script or in_turn(error(400, "This test scripted no response."))
        self.calls: list[Call] = []
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.loopback = self
        self.origin = f"http://127.0.0.1:{self._server.server_address[1]}"

    def base_url(self, provider):
        """What --base-url takes for this provider."""
        return self.origin if provider == "anthropic" else f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path, headers, body):
        with self._lock:
            call = Call(len(self.calls) + 1, path, headers, body)
            self.calls.append(call)
        return self.script(call)


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def server_bind(self):
        # HTTPServer's own looks up the host's name, which takes seconds on macOS.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["content-length"])
        data = self.rfile.read(length)
        if len(data) < length:
            return  # the client was killed
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.loopback._answer(self.path, headers, json.loads(data))
        with suppress(OSError):  # the client gave up
            self._send(response, self.server.loopback._closing)

    def _send(self, response, closing):
        if closing.wait(response.delay) or response.hang_up_after == 0:
            return
        body = response.body if isinstance(response.body, bytes | str) else json.dumps(response.body)
        data = body.encode() if isinstance(body, str) else body
        self.send_response(response.status)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(data)), **response.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        data = data[: response.hang_up_after]
        for piece in (bytes([byte]) for byte in data) if response.trickle else [data]:
            self.wfile.write(piece)
            if closing.wait(response.trickle):
                return

    def log_message(self, *arguments):
        """Keeps the tests' output clean."""
