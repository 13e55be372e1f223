"""Play episodes on a dask.distributed cluster. The client keeps the files, the cap and the limits."""

import hashlib
import os
import pickle
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Client, Queue, get_client, get_worker

from mario_llm.comparison.grid import MAX_JOBS
from mario_llm.comparison.supervisor import GRACE_SECONDS, Link, Order, Stopped
from mario_llm.comparison.worker import Machine
from mario_llm.core.errors import UsageError
from mario_llm.core.events import Event, Listener, Notice, ignore
from mario_llm.core.files import write_bytes
from mario_llm.core.run import Run
from mario_llm.core.text import one_line
from mario_llm.game.plan import package_versions
from mario_llm.game.players.own import UserPlayer, UserPlayers
from mario_llm.game.settings import PlaySettings

# § Keep a copy of an episode's directory on a machine that shares no disk with it.


@dataclass(frozen=True)
class Change:
    name: str
    data: bytes | None
    """None if the file is gone."""
    offset: int = 0
    """Where in a journal the data goes."""


class Mirror:
    """The sender's side. It sends each image and each line of a journal once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lengths: dict[str, int] = {}
        self._digests: dict[str, bytes] = {}
        self._images: set[str] = set()

    def changes(self) -> list[Change]:
        """In an order that leaves a resumable run wherever it is cut off."""
        names = {
            (Path(parent).relative_to(self._folder) / name).as_posix()
            for parent, _, files in os.walk(self._folder)
            for name in files
            if not name.startswith(".")
        }
        changed = [self._change(name) for name in sorted(names - self._images, key=_precedence)]
        gone = sorted(self._digests.keys() - names)
        for name in gone:
            del self._digests[name]
        return [change for change in changed if change] + [Change(name, None) for name in gone]

    def _change(self, name: str) -> Change | None:
        offset = self._lengths.get(name, 0)
        with (self._folder / name).open("rb") as file:
            file.seek(offset)
            data = file.read()
        if name.startswith("images/"):
            self._images.add(name)
            return Change(name, data)
        if name.endswith(".jsonl"):
            lines = data[: data.rfind(b"\n") + 1]
            self._lengths[name] = offset + len(lines)
            return Change(name, lines, offset) if lines else None
        digest, known = hashlib.sha256(data).digest(), self._digests.get(name)
        self._digests[name] = digest
        return None if digest == known else Change(name, data)


def _precedence(name: str) -> tuple[int, str]:
    """What a file refers to comes before it, and the memory after the log of what was recalled from it."""
    if name.startswith("images/"):
        return 0, name
    return {"calls.jsonl": 1, "memory.jsonl": 2, "result.json": 4}.get(name, 3), name


def apply(changes: Sequence[Change], folder: Path) -> None:
    for change in changes:
        path = folder / change.name
        if change.data is None:
            path.unlink(missing_ok=True)
        elif change.offset:
            with path.open("ab") as file:
                file.truncate(change.offset)
                file.write(change.data)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, change.data)


# § What runs on a Dask worker. It takes an episode from the client, and sends back each reply as it comes.

CLIENT_TIMEOUT_SECONDS = 30

_MACHINE = Machine()


def find_problem(arms: Sequence[PlaySettings], versions: dict[str, str], players: Mapping[str, bytes]) -> str:
    """Why this worker can't play these arms as the client would, or nothing."""
    for package, version in package_versions().items():
        if versions.get(package) != version:
            return f"It has {package} {version}, and this machine {versions.get(package)}. Install the same."
    try:
        _MACHINE.check(arms, ignore)
        _unpickled(players)
    except UsageError as error:
        return str(error)
    return ""


def _unpickled(players: Mapping[str, bytes]) -> UserPlayers:
    try:
        return {spec: pickle.loads(pickled) for spec, pickled in players.items()}
    except Exception as error:
        raise UsageError(
            f"It can't load your player ({one_line(str(error), 200)}). Install what that imports there."
        ) from error


def release_models() -> None:
    _MACHINE.close()


def play_episode(channel: str, versions: dict[str, str], players: Mapping[str, bytes]) -> None:
    """Dask runs this again if a worker is lost, so the directory is asked for and is not an argument."""
    with (
        tempfile.TemporaryDirectory(dir=get_worker().local_directory) as scratch,
        suppress(Stopped),
    ):
        link = _QueueLink(channel, Path(scratch))
        link.fetch()
        problem = find_problem((), versions, players)
        link.finish(problem or _MACHINE.play(Path(scratch), link, _unpickled(players)))


class _QueueLink:
    def __init__(self, channel: str, folder: Path) -> None:
        client: Any = get_client()
        self._name = f"{channel}-{uuid.uuid4().hex}"
        self._requests: Any = Queue(channel, client)
        self._replies: Any = Queue(self._name, client)
        self._folder = folder
        self._mirror = Mirror(folder)
        self._is_cut = False

    def fetch(self) -> None:
        apply(self._ask("fetch"), self._folder)
        self._mirror.changes()  # the client has these

    def finish(self, problem: str) -> None:
        self._ask("finish", problem, with_files=True)
        self._replies.close()
        self._requests.close()

    def status(self) -> Order:
        order: Order = self._ask("status")
        return order

    def admit(self, paid: bool) -> Order:
        order: Order = self._ask("admit", paid)
        return order

    def settle(self, cost_usd: float) -> None:
        self._ask("settle", cost_usd, with_files=True)

    def fail(self, kind: str, message: str) -> None:
        self._ask("fail", kind, message)

    def lose(self) -> None:
        self._ask("lose")

    def tell(self, event: Event) -> None:
        self._ask("tell", event)

    def _ask(self, method: str, *arguments: object, with_files: bool = False) -> Any:
        """Without its client an episode stops, since nobody would count or keep its calls."""
        if not self._is_cut:
            files = self._mirror.changes() if with_files else []
            with suppress(OSError):  # which a timeout is too
                self._requests.put(pickle.dumps((self._name, method, arguments, files)))
                is_current, reply = pickle.loads(self._replies.get(timeout=CLIENT_TIMEOUT_SECONDS))
                if is_current:
                    return reply
        self._is_cut = True
        raise Stopped


# § Play episodes on a dask.distributed cluster. The client keeps the files, the cap and the limits.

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
            find_problem, list(arms), package_versions(), self._players, on_error="return"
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
                play_episode, channel, package_versions(), players, key=channel, pure=False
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
            if not (request := queues[task.key].get(timeout=CLIENT_TIMEOUT_SECONDS)):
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
                self._client.run(release_models, on_error="ignore")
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
