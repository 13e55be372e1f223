"""Threads that think side by side, and all stop asking as soon as one of them fails."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self

from mario_llm.models.budget import Bill, Budget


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
