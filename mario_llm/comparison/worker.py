"""Play episodes in this process, on models that they share."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Protocol

from mario_llm.comparison.grid import is_remote
from mario_llm.comparison.supervisor import Abandonable, Link, LinkGate, stop_if_interrupted
from mario_llm.core.errors import UsageError
from mario_llm.core.events import Event, Listener, Notice, Working, ignore
from mario_llm.core.run import reopen_run
from mario_llm.game.emulator import Game
from mario_llm.game.players.own import UserPlayer, UserPlayers
from mario_llm.game.runner import Audience, Runner
from mario_llm.game.settings import PlaySettings
from mario_llm.game.stages import Stage
from mario_llm.llm.specs import open_model
from mario_llm.llm.types import InProcess, Model, ModelOptions
from mario_llm.memory.embedding import SentenceEmbedder

# § Emulators that episodes pass on to each other, since starting one costs as much as ten moves.

_MAX_IDLE = 32


class Consoles:
    def __init__(self) -> None:
        self._idle: list[tuple[tuple[Stage, bool], Game]] = []
        self._lock = threading.Lock()

    @contextmanager
    def borrow(self, stage: Stage, keep_earlier_frames: bool) -> Iterator[Game]:
        """In whatever state it was left: every attempt begins by restoring the start."""
        kind = stage, keep_earlier_frames
        with self._lock:
            place = next((place for place, idle in enumerate(self._idle) if idle[0] == kind), None)
            game = None if place is None else self._idle.pop(place)[1]
        game = game or Game(*kind)
        try:
            yield game
        finally:
            with self._lock:
                self._idle.append((kind, game))
            self.close(keep=_MAX_IDLE)

    def close(self, keep: int = 0) -> None:
        with self._lock:
            while len(self._idle) > keep:
                self._idle.pop(0)[1].__exit__()


# § Play episodes in this process, on models that they share.

type _Key = tuple[str, ModelOptions]


class Venue(Protocol):
    """Where episodes are played: this machine, or a cluster."""

    @property
    def default_jobs(self) -> int: ...

    @property
    def cores(self) -> int | None:
        """Those that episodes with no server must share. None where they are spread over machines."""

    def check(self, arms: Sequence[PlaySettings], on_event: Listener) -> None:
        """Raise `UsageError` for a model that can't be opened, as for want of its key."""

    def play(self, path: Path, link: Link) -> str:
        """Returns what kept the episode from a result, or nothing."""

    def close(self) -> None: ...


class Machine:
    """A server's model stays open. Of the others one is loaded at a time, and one episode plays on it."""

    default_jobs = 1

    def __init__(self, players: UserPlayers | None = None) -> None:
        self._players = players or {}
        self._players_in_use: dict[str, threading.Lock] = {}
        self.cores = os.process_cpu_count() or 1
        self._remote: dict[_Key, Model] = {}
        self._loaded: tuple[_Key, Model] | None = None
        self._consoles = Consoles()
        self._opening = threading.Lock()
        self._in_use = threading.Lock()
        self._thread = threading.local()
        self._embedder = SentenceEmbedder(self._tell)

    def check(self, arms: Sequence[PlaySettings], on_event: Listener) -> None:
        self._thread.listener = on_event
        for settings in arms:
            if is_remote(settings.model):
                self._remote_model(settings)

    def play(self, path: Path, link: Link, players: UserPlayers | None = None) -> str:
        """A worker's `players` come with each episode."""

        def on_event(event: Event) -> None:
            if isinstance(event, Notice | Working):
                link.tell(event)
                stop_if_interrupted(link)  # a download has no other chance to stop

        self._thread.listener = on_event
        audience = Audience(on_event, after_step=lambda: stop_if_interrupted(link))
        try:
            with reopen_run(path) as run:
                settings, games = PlaySettings.of(run), self._consoles.borrow
                own = (players or self._players).get(settings.model)
                with self._model(settings, link) as model, self._sole_use(settings.model, own):
                    Runner(run, model, audience, LinkGate(link), self._embedder, games, own).play()
        except UsageError as error:
            return str(error)
        except KeyboardInterrupt:
            return "interrupted"
        return ""

    def close(self) -> None:
        self._remote.clear()
        self._consoles.close()
        self._embedder = SentenceEmbedder(self._tell)
        if self._in_use.acquire(blocking=False):
            self._unload()
            self._in_use.release()

    @contextmanager
    def _model(self, settings: PlaySettings, link: Link) -> Iterator[Model | None]:
        if not settings.uses_model:
            yield None
        elif is_remote(settings.model):
            yield Abandonable(self._remote_model(settings), link)
        else:
            # Held for the whole episode, so that no call's latency includes a wait for another's.
            with self._in_use:
                key = settings.model, settings.model_options
                if self._loaded is None or self._loaded[0] != key:
                    self._unload()
                    self._loaded = key, open_model(*key, self._tell, needs_vision=not settings.scene)
                yield self._loaded[1]

    def _sole_use(self, spec: str, own: UserPlayer | None) -> AbstractContextManager[object]:
        """A function or an instance may keep state, so it plays one episode at a time."""
        if own is None or isinstance(own, type):
            return nullcontext()
        return self._players_in_use.setdefault(spec, threading.Lock())

    def _remote_model(self, settings: PlaySettings) -> Model:
        key = settings.model, settings.model_options
        with self._opening:
            if key not in self._remote:
                self._remote[key] = open_model(*key, self._tell)
            return self._remote[key]

    def _unload(self) -> None:
        loaded, self._loaded = self._loaded, None
        if loaded is not None and isinstance(loaded[1], InProcess):
            loaded[1].close()

    def _tell(self, event: Event) -> None:
        """What is shared speaks through the episode that is using it."""
        getattr(self._thread, "listener", ignore)(event)
