"""The one place that decides whether a call may be made: the cap, failed providers and Ctrl-C."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from mario_llm.comparison.grid import Arm
from mario_llm.core.errors import MarioError, UsageError
from mario_llm.core.events import Event, Notice
from mario_llm.core.run import Run, RunWriter
from mario_llm.llm.budget import Bill, Budget, BudgetReached, Hold
from mario_llm.llm.types import REFUSALS, Model, ProviderError, Reply, Request

# § How an episode, wherever it is played, asks the one supervisor for leave to call its model.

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


# § Read a comparison's ledger, which holds each paid call before and after it is made.

LEDGER = "spending"


@dataclass(frozen=True)
class PaidCall:
    arm: str
    """Its folder."""
    usd: float
    is_lost: bool
    """Whether its reply never came, so that the price is the expected one."""


def paid_calls(run: Run) -> list[PaidCall]:
    settled: list[PaidCall] = []
    lost: dict[str, PaidCall] = {}
    try:
        for entry in run.entries(LEDGER):
            if "settles" not in entry:
                lost[entry["id"]] = PaidCall(entry["arm"], float(entry["expected_usd"]), is_lost=True)
                continue
            del lost[entry["settles"]]
            if entry["cost_usd"] is not None:
                settled.append(PaidCall(entry["arm"], float(entry["cost_usd"]), is_lost=False))
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{run.path / LEDGER}.jsonl is damaged. Restore it from a copy.") from error
    return [*settled, *lost.values()]


# § The one place that decides whether a call may be made: the cap, failed providers and Ctrl-C.

_FAILURES_IN_A_ROW = 3


class Supervisor:
    """Each paid call is in the ledger before it is made, so the cap also counts those lost to a kill."""

    def __init__(self, run: RunWriter, cap_usd: float, guesses_usd: Mapping[str, float | None]) -> None:
        """`guesses_usd` has the likely price of a call for each paid arm, by its folder."""
        self.events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self.budget = Budget(cap_usd)
        self.interrupted = False
        self.calls = 0
        self.proven: set[str] = set()
        self.refusals: dict[str, str] = {}
        """By folder, for arms that can't work as they are set up."""
        self._guesses_usd = guesses_usd
        self._ledger = run.journal(LEDGER)
        self._halts: dict[object, Order] = {}
        self._failures: Counter[str] = Counter()
        self._said: set[str] = set()
        self._lock = threading.RLock()
        for call in paid_calls(run):
            if call.is_lost:
                self.budget.write_off(call.usd)
            else:
                self.budget.charge(call.usd, call.arm)

    def status(self, arm: Arm) -> Order:
        if self.interrupted:
            return Order("interrupted")
        reasons = (arm.folder, _server(arm), *(["budget"] if arm.folder in self._guesses_usd else []))
        order = next((self._halts[reason] for reason in reasons if reason in self._halts), Order("go"))
        return replace(order, proven=arm.folder in self.proven)

    def reserve(self, arm: Arm) -> tuple[Hold, str] | None:
        """None if the arm has to wait, or to stop."""
        try:
            hold = self.budget.reserve(arm.folder, self._guesses_usd.get(arm.folder) or 0.0)
        except BudgetReached as error:
            # The cheap arms stop too, so that all have played about as much.
            self._halt("budget", Order("budget", str(error)))
            return None
        if hold is None:
            return None
        if self.status(arm).kind != "go":
            self.budget.settle(hold, None)
            return None
        return hold, self._ledger.append_next("call", {"arm": arm.folder, "expected_usd": hold.usd})

    def release(self, hold: Hold, entry_id: str, cost_usd: float | None) -> None:
        self._ledger.append(f"{entry_id}/end", {"settles": entry_id, "arm": hold.payer, "cost_usd": cost_usd})
        self.budget.settle(hold, cost_usd)

    def note_reply(self, arm: Arm) -> None:
        with self._lock:
            self.calls += 1
            self.proven.add(arm.folder)
            self._failures[arm.folder] = 0

    def note_failure(self, arm: Arm, kind: str, message: str) -> None:
        with self._lock:
            self._failures[arm.folder] += 1
            is_refused = kind in REFUSALS and arm.folder not in self.proven
            if is_refused:
                self.refusals.setdefault(arm.folder, message)
            if kind in ("key", "quota", "unreachable"):
                self._halt(_server(arm), Order("error", message))
            elif is_refused or self._failures[arm.folder] >= _FAILURES_IN_A_ROW:
                self._halt(arm.folder, Order("error", message))

    def tell(self, arm: Arm, event: Event) -> None:
        if isinstance(event, Notice):
            event = Notice(f"{arm.name}: {event.text}")
            with self._lock:
                if event.text in self._said:
                    return
                self._said.add(event.text)
        self.events.put(event)

    @property
    def halts(self) -> list[Order]:
        with self._lock:
            return list(self._halts.values())

    def _halt(self, reason: object, order: Order) -> None:
        with self._lock:
            self._halts.setdefault(reason, order)


def _server(arm: Arm) -> tuple[str, str | None]:
    return arm.provider, arm.settings.base_url


class DirectLink:
    """One episode's link to the supervisor, in the supervisor's process."""

    def __init__(self, supervisor: Supervisor, arm: Arm) -> None:
        self._supervisor = supervisor
        self._arm = arm
        self._held: tuple[Hold, str] | None = None

    def status(self) -> Order:
        return self._supervisor.status(self._arm)

    def admit(self, paid: bool) -> Order:
        order = self.status()
        if order.kind != "go" or not paid:
            return order
        self._held = self._supervisor.reserve(self._arm)
        return Order("go", proven=self.status().proven) if self._held else Order("wait")

    def settle(self, cost_usd: float) -> None:
        self._supervisor.note_reply(self._arm)
        self._release(cost_usd)

    def fail(self, kind: str, message: str) -> None:
        # Noted first, so that the calls waiting for this one's price see the failure.
        self._supervisor.note_failure(self._arm, kind, message)
        if kind == "timeout":
            self.lose()
        self._release(None)

    def lose(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            self._supervisor.budget.write_off(held[0].usd)
            self._supervisor.budget.settle(held[0], None)

    def tell(self, event: Event) -> None:
        self._supervisor.tell(self._arm, event)

    def _release(self, cost_usd: float | None) -> None:
        held, self._held = self._held, None
        if held is not None:
            self._supervisor.release(*held, cost_usd)
