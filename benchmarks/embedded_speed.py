"""Time a decision of `local` against transformers and llama-server, in turn and on the same threads.

A decision is one new 512 px frame and exactly 40 output tokens. `local` and llama-server keep the prompt's
opening text cached, as they do in a game. `local` also writes JSON, whose first few tokens are forced.
"""

import argparse
import base64
import json
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from embedded_common import QUESTION, RULES, Reference, game_frames, messages_for
from to_gguf import gguf_paths, write_gguf

from mario_llm.llm.local.embedded import EmbeddedModel
from mario_llm.llm.local.in_process import THREADS_VARIABLE, thread_count
from mario_llm.llm.types import ModelOptions, Request

MODEL = "smolvlm2-500m"
OUTPUT_TOKENS = 40
# The string can't end within the cap, so every reply has the full length.
SCHEMA = {
    "type": "object",
    "properties": {"scene": {"type": "string", "minLength": 1000}},
    "required": ["scene"],
}
STARTUP_SECONDS = 120
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Contender:
    name: str
    decide: Callable[[bytes], tuple[int, int]]
    """From a frame to the counts of input and output tokens."""
    target: float | None = None
    needs_warm_up: bool = True
    seconds: list[float] = field(default_factory=list)
    input_tokens: int = 0

    def measure(self, png: bytes) -> None:
        started = time.perf_counter()
        self.input_tokens, output_tokens = self.decide(png)
        self.seconds.append(time.perf_counter() - started)
        if output_tokens != OUTPUT_TOKENS:
            raise SystemExit(f"{self.name} wrote {output_tokens} tokens, not {OUTPUT_TOKENS}.")


def main() -> None:
    options = parse_options()
    os.environ[THREADS_VARIABLE] = str(options.threads)
    embedded = EmbeddedModel(MODEL, ModelOptions(max_tokens=OUTPUT_TOKENS, temperature=0))
    with_torch = partial(decide_with_transformers, Reference(MODEL, options.threads))
    warm_up, *frames = game_frames(options.repetitions + 1)
    with llama_server(options.llama_server, options.gguf, options.threads) as address:
        contenders = [
            Contender("local", partial(decide_embedded, embedded)),
            Contender("transformers, no image splitting", partial(with_torch, False), target=3),
            # The one before warms the same model up.
            Contender("transformers as it comes", partial(with_torch, True), target=12, needs_warm_up=False),
            Contender("llama-server, Q8_0", partial(decide_with_server, address), target=1),
        ]
        for contender in contenders:
            if contender.needs_warm_up:
                contender.decide(warm_up)
        for png in frames:
            for contender in contenders:
                contender.measure(png)
    report(contenders, options.threads)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--threads", type=int, default=thread_count())
    parser.add_argument("--llama-server", default="llama-server", help="the program (default: from PATH)")
    default_folder = Path(tempfile.gettempdir()) / "gguf"
    parser.add_argument("--gguf", type=Path, default=default_folder, help="a folder, filled if need be")
    options = parser.parse_args()
    if shutil.which(options.llama_server) is None:
        parser.error(f"{options.llama_server} was not found. Install llama.cpp, or give --llama-server.")
    return options


def decide_embedded(model: EmbeddedModel, png: bytes) -> tuple[int, int]:
    reply = model.complete(Request(messages_for(png), SCHEMA))
    return reply.input_tokens or 0, reply.output_tokens or 0


def decide_with_transformers(reference: Reference, split_image: bool, png: bytes) -> tuple[int, int]:
    inputs = reference.inputs(png, split_image)
    return inputs["input_ids"].shape[1], len(reference.generate(inputs, OUTPUT_TOKENS).logits)


def decide_with_server(address: str, png: bytes) -> tuple[int, int]:
    picture = {"url": f"data:image/png;base64,{base64.b64encode(png).decode()}"}
    content = [
        {"type": "text", "text": RULES},
        {"type": "image_url", "image_url": picture},
        {"type": "text", "text": QUESTION},
    ]
    body = {
        "messages": [{"role": "user", "content": content}],
        "max_tokens": OUTPUT_TOKENS,
        "temperature": 0,
        "ignore_eos": True,
    }
    request = urllib.request.Request(
        f"{address}/v1/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with LOOPBACK.open(request) as response:
        usage = json.load(response)["usage"]
    return usage["prompt_tokens"], usage["completion_tokens"]


@contextmanager
def llama_server(program: str, folder: Path, threads: int) -> Iterator[str]:
    """Yield the address of a server of our own."""
    text, projector = gguf_paths(MODEL, folder)
    if not (text.exists() and projector.exists()):
        write_gguf(MODEL, folder)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -t {threads} -c 2048 -np 1 -fa off --no-warmup".split()
    command = [program, "-m", str(text), "--mmproj", str(projector), *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            address = f"http://127.0.0.1:{port}"
            deadline = time.monotonic() + STARTUP_SECONDS
            while not is_ready(address):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"The server did not start. To see why, run: {' '.join(command)}")
                time.sleep(0.2)
            yield address
        finally:
            server.kill()


def is_ready(address: str) -> bool:
    try:
        with LOOPBACK.open(f"{address}/health", timeout=5):
            return True
    except OSError:
        return False


def report(contenders: list[Contender], threads: int) -> None:
    ours = statistics.median(contenders[0].seconds)
    print(f"{MODEL}, {threads} threads, {OUTPUT_TOKENS} output tokens, {len(contenders[0].seconds)} frames")
    print(f"{'':34}{'input tokens':>13}{'median s':>10}{'range s':>14}{'x local':>9}  target")
    for contender in contenders:
        median = statistics.median(contender.seconds)
        spread = f"{min(contender.seconds):.2f}-{max(contender.seconds):.2f}"
        line = f"{contender.name:34}{contender.input_tokens:13}{median:10.2f}{spread:>14}{median / ours:9.2f}"
        if contender.target is not None:
            line += f"  {contender.target:g}, {'met' if median / ours > contender.target else 'MISSED'}"
        print(line)


if __name__ == "__main__":
    main()
