"""What runs on a Dask worker. It takes an episode from the client, and sends back each reply as it comes."""

import pickle
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed import Queue, get_client, get_worker

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Event, ignore
from mario_llm.base.text import one_line
from mario_llm.bench.link import Order, Stopped
from mario_llm.bench.machine import Machine
from mario_llm.bench.mirror import Mirror, apply
from mario_llm.game.own_player import UserPlayers
from mario_llm.game.plan import package_versions
from mario_llm.game.settings import PlaySettings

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
