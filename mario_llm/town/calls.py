"""Make the residents' calls side by side, and stop them all when one fails."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from mario_llm.core.errors import MarioError
from mario_llm.core.files import json_bytes
from mario_llm.core.run import Journal
from mario_llm.llm.budget import Bill, Budget
from mario_llm.llm.caller import Answer, Caller
from mario_llm.llm.types import Request

# § Name a resident's calls, and stop the town when reply after reply is of no use.

DISCARDED = "discarded"
REFLECTIONS = "reflections"
MAX_FALLBACKS_IN_A_ROW = 5


class Garbled(MarioError):
    """The town would go on by its fallbacks alone."""


@dataclass(frozen=True)
class CallName:
    """The start of a call's id."""

    minute: int
    resident: int
    """Their place in the scenario, from 0."""
    purpose: str

    def __str__(self) -> str:
        return f"{self.minute}/{self.resident}/{self.purpose}"

    @classmethod
    def of(cls, call_id: str) -> Self:
        minute, resident, purpose, *_ = call_id.split("/")
        return cls(int(minute), int(resident), purpose)


class Asker:
    """An id ends in a digest of its request, so a logged reply never answers a prompt that has changed."""

    def __init__(self, caller: Caller, discarded: Journal) -> None:
        self._caller = caller
        self._discarded = discarded
        self._failed_this_tick: dict[str, str] = {}
        self._in_a_row = 0
        self._reason_to_stop = ""
        self._lock = threading.Lock()

    def begin_tick(self) -> None:
        self._failed_this_tick.clear()

    def ask[T](self, name: str, request: Request, parse: Callable[[dict[str, Any]], T], /) -> Answer[T]:
        content = json_bytes([[message.parts for message in request.messages], request.schema])
        call_id = f"{name}/{hashlib.sha256(content).hexdigest()[:8]}"
        while call_id in self._discarded:
            call_id += "+"
        try:
            answer = self._caller.ask(call_id, request, parse)
        except Exception:
            if self._reason_to_stop and self._caller.has_logged(call_id):
                self._note(call_id, "its second ask was called off")
            raise
        self._note(call_id, answer.problem if answer.value is None else "")
        if self._reason_to_stop:
            raise Garbled(self._reason_to_stop)
        return answer

    def _note(self, call_id: str, problem: str) -> None:
        with self._lock:
            self._in_a_row = self._in_a_row + 1 if problem else 0
            if problem:
                self._failed_this_tick[call_id] = problem
            if self._in_a_row >= MAX_FALLBACKS_IN_A_ROW and not self._reason_to_stop:
                self._reason_to_stop = (
                    f"The model gave no usable reply to {MAX_FALLBACKS_IN_A_ROW} requests in a row, each "
                    f"asked twice. The last problem: {problem}."
                )
            if self._reason_to_stop:
                self.discard_failures()

    def discard_failures(self) -> None:
        """So that a resumed town asks anew, and does not read the same replies from its log."""
        for call_id, problem in self._failed_this_tick.items():
            self._discarded.append(call_id, {"problem": problem})
        self._failed_this_tick.clear()


# § Threads that think side by side, and all stop asking as soon as one of them fails.


class _CalledOff(Exception):
    """Another job failed, or the user interrupted."""


class Crew:
    """It is also the gate of its jobs' calls. With one job, all runs in the caller's thread."""

    def __init__(self, jobs: int, budget: Budget) -> None:
        self._pool = ThreadPoolExecutor(jobs, "town") if jobs > 1 else None
        self._budget = budget
        self._stopping = threading.Event()
        self._failures: list[BaseException] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Waits for the calls in flight: they are paid for, so their replies must reach the log."""
        self._stopping.set()
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def start[T, **P](self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if self._pool is not None:
            return self._pool.submit(self._watched, lambda: job(*args, **kwargs))
        done: Future[T] = Future()
        done.set_result(job(*args, **kwargs))
        return done

    def gather[T](self, futures: Iterable[Future[T]]) -> list[T]:
        try:
            return [future.result() for future in futures]
        except _CalledOff:
            raise self._failures[0] from None

    def charge(self, cost_usd: float) -> None:
        self._budget.charge(cost_usd)

    @contextmanager
    def admit(self, paid: bool) -> Iterator[Bill]:
        with self._budget.admit(paid) as bill:
            self._pause(0)
            bill.pause = self._pause
            try:
                yield bill
            except BaseException as failure:
                # Before the budget lets the next call through to meet the same failure.
                self._stop_for(failure)
                raise

    def _pause(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise _CalledOff

    def _watched[T](self, job: Callable[[], T]) -> T:
        try:
            return job()
        except BaseException as failure:
            self._stop_for(failure)
            raise

    def _stop_for(self, failure: BaseException) -> None:
        self._failures.append(failure)
        self._stopping.set()
