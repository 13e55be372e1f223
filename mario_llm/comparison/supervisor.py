"""The calls that api/compare.py makes, passed on to `Scheduler`."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from mario_llm.core.events import Listener


class Supervisor:
    def __init__(self, *_: object) -> None:
        self.proven: set[str] = set()
        self.refusals = {"": ""}
        self.halts: list[Any] = []
        self.interrupted = False

    def status(self, arm: object) -> Any:
        return SimpleNamespace(kind="error")


class Schedule:
    def __init__(self, *arguments: Any) -> None:
        self._run, *_, self._executor, self._supervisor = arguments

    def play(self, on_event: Listener, is_hopeless: Callable[[], bool]) -> None:
        from mario_llm.comparison.scheduler import NothingAnswered, Scheduler

        try:
            _, outcome, message = Scheduler(self._run, self._executor, on_event, is_hopeless()).play()
        except NothingAnswered as error:
            self._supervisor.refusals = {"": str(error)}
            return
        self._supervisor.proven.add("")
        self._supervisor.interrupted = outcome == "interrupted"
        self._supervisor.refusals = {"": message} if outcome == "refused" else {}
        self._supervisor.halts = [SimpleNamespace(kind=outcome, message=message)] * bool(message)
