"""How an episode, wherever it is played, asks the one supervisor for leave to call its model."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, Protocol

from mario_llm.base.errors import MarioError, UsageError
from mario_llm.base.events import Event
from mario_llm.models.budget import Bill, BudgetReached
from mario_llm.models.types import Model, ProviderError, Reply, Request

GRACE_SECONDS = 3.0
"""How long after Ctrl-C a call in flight may still deliver its reply, which is paid for either way."""
POLL_SECONDS = 0.25


class Stopped(KeyboardInterrupt):
    """Ctrl-C, as it reaches an episode in another thread or on another machine."""


@dataclass(frozen=True)
class Order:
    kind: Literal["go", "wait", "interrupted", "budget", "error"]
    message: str = ""
    proven: bool = False
    """Whether the arm has had a reply."""

    def obey(self) -> None:
        if self.kind == "interrupted":
            raise Stopped
        if self.kind == "budget":
            raise BudgetReached(self.message)
        if self.kind == "error":
            raise ProviderError(self.message, "transient")


class Link(Protocol):
    """After a `go` from `admit` comes one of `settle`, `fail` and `lose`."""

    def status(self) -> Order: ...

    def admit(self, paid: bool) -> Order: ...

    def settle(self, cost_usd: float) -> None:
        """The reply is in the log."""

    def fail(self, kind: str, message: str) -> None:
        """`kind` is a `ProviderError`'s."""

    def lose(self) -> None:
        """The call may have been billed, and its reply is gone."""

    def tell(self, event: Event) -> None: ...


def stop_if_interrupted(link: Link) -> None:
    if link.status().kind == "interrupted":
        raise Stopped


class LinkGate:
    def __init__(self, link: Link) -> None:
        self._link = link

    def charge(self, cost_usd: float) -> None:
        """The supervisor's ledger holds the earlier calls already."""

    @contextmanager
    def admit(self, paid: bool) -> Iterator[Bill]:
        while (order := self._link.admit(paid)).kind == "wait":
            pass
        order.obey()
        bill = Bill(order.proven, self._pause)
        try:
            yield bill
        except MarioError as error:
            failure = error if isinstance(error, ProviderError) else error.__cause__
            other = "setup" if isinstance(error, UsageError) else "transient"
            self._link.fail(failure.kind if isinstance(failure, ProviderError) else other, str(error))
            raise
        except BaseException:
            self._link.lose()
            raise
        self._link.settle(bill.cost_usd or 0.0)

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SECONDS))
            self._link.status().obey()


class Abandonable:
    """A server's model whose call can be left behind on Ctrl-C, since no thread can be killed."""

    def __init__(self, model: Model, link: Link) -> None:
        self.paid = model.paid
        self._model = model
        self._link = link

    def complete(self, request: Request) -> Reply:
        reply: Future[Reply] = Future()
        threading.Thread(target=self._call, args=(request, reply), daemon=True).start()
        while not wait([reply], POLL_SECONDS).done:
            if self._link.status().kind == "interrupted" and not wait([reply], GRACE_SECONDS).done:
                raise Stopped
        return reply.result()

    def _call(self, request: Request, reply: Future[Reply]) -> None:
        try:
            reply.set_result(self._model.complete(request))
        except BaseException as error:  # noqa: BLE001 (raised again in the episode's thread)
            reply.set_exception(error)
