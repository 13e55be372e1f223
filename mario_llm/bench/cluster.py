"""Play episodes on a dask.distributed cluster. The client keeps the files, the cap and the limits."""

import pickle
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Client, Queue

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Notice
from mario_llm.base.text import one_line
from mario_llm.bench import worker
from mario_llm.bench.layout import MAX_JOBS
from mario_llm.bench.link import GRACE_SECONDS, Link
from mario_llm.bench.mirror import Mirror, apply
from mario_llm.game.own_player import UserPlayer, UserPlayers
from mario_llm.game.plan import package_versions
from mario_llm.game.settings import PlaySettings
from mario_llm.store.run import Run

_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 30
_TICK_SECONDS = 1.0
_SILENCE_SECONDS = 15


class Cluster:
    cores = None

    def __init__(self, address: str, players: UserPlayers) -> None:
        self._players = {spec: _pickled(spec, player) for spec, player in players.items()}
        shown = one_line(address, 100)
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(
                f"No Dask scheduler answers at {shown}. Start one with `dask scheduler`, and give its "
                "address, such as tcp://127.0.0.1:8786."
            ) from error
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        except OSError as error:
            self._client.close()
            raise UsageError(f"The scheduler has no worker. Start one with `dask worker {shown}`.") from error
        self.default_jobs = min(MAX_JOBS, max(1, sum(self._client.nthreads().values())))

    def check(self, arms: Sequence[PlaySettings], on_event: Listener) -> None:
        """Keys never leave a machine: each worker needs its own."""
        problems = self._client.run(
            worker.find_problem, list(arms), package_versions(), self._players, on_error="return"
        )
        for address, problem in problems.items():
            if isinstance(problem, ImportError):
                problem = "It lacks mario-llm. Install the same wheel or checkout there."
            if problem:
                raise UsageError(f"The worker {address} can't play: {problem}")

    def play(self, path: Path, link: Link) -> str:
        channel = f"mario-llm-{uuid.uuid4().hex}"
        spec = PlaySettings.of(Run(path)).model
        players = {spec: self._players[spec]} if spec in self._players else {}
        try:
            queues: dict[str, Any] = {channel: Queue(channel, self._client)}
            task = self._client.submit(
                worker.play_episode, channel, package_versions(), players, key=channel, pure=False
            )
            with _ticking(queues[channel]):
                problem = self._serve(queues, task, path, link)
        except (OSError, RuntimeError, CancelledError) as error:
            return f"The cluster failed: {one_line(str(error) or type(error).__name__, 200)}"
        with suppress(Exception):  # the episode is here, whatever becomes of its worker
            task.result(timeout=_TICK_SECONDS)
            for finished in queues.values():
                finished.close()
        return problem

    def _serve(self, queues: dict[str, Any], task: Any, path: Path, link: Link) -> str:
        """Requests come in the queue named as the task, and each try at the task has its own for replies."""
        player, heard = "", time.monotonic()
        while True:
            if not (request := queues[task.key].get(timeout=worker.CLIENT_TIMEOUT_SECONDS)):
                silence = time.monotonic() - heard
                if link.status().kind == "interrupted" and (not player or silence > GRACE_SECONDS + 1):
                    return "interrupted"
                if task.done():
                    return f"The worker failed: {one_line(str(task.exception() or 'it lost touch'), 200)}"
                if silence > _SILENCE_SECONDS and not self._client.nthreads():
                    link.tell(Notice("The cluster has no worker left. Start one, or stop with Ctrl-C."))
                continue
            name, method, arguments, files = pickle.loads(request)
            heard, reply = time.monotonic(), None
            if method == "fetch":
                # A second fetch means that the first worker is lost, with any call that it was making.
                link.lose()
                player, queues[name] = name, Queue(name, self._client)
                reply = Mirror(path).changes()
            elif name == player:
                apply(files, path)
                reply = None if method == "finish" else getattr(link, method)(*arguments)
            queues[name].put(pickle.dumps((name == player, reply)))
            if method == "finish" and name == player:
                return str(arguments[0])

    def close(self) -> None:
        with suppress(OSError, RuntimeError, CancelledError):
            if self._client.status == "running":
                self._client.run(worker.release_models, on_error="ignore")
        self._client.close()


def _pickled(spec: str, player: UserPlayer) -> bytes:
    """cloudpickle, which Dask brings, also carries what is defined in a notebook or a script."""
    try:
        return bytes(cloudpickle.dumps(player))
    except Exception as error:
        raise UsageError(
            f"Your player {spec} can't be sent to the workers ({one_line(str(error), 200)}). "
            "Pass a class that opens what it needs in __init__."
        ) from error


@contextmanager
def _ticking(requests: Any) -> Iterator[None]:
    """Wake the reader with empty messages. The scheduler logs a traceback for each wait that times out."""
    over = threading.Event()

    def tick() -> None:
        with suppress(OSError, RuntimeError, CancelledError):  # the reader meets the same failure
            while not over.wait(_TICK_SECONDS):
                requests.put(b"")

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(_TICK_SECONDS)
