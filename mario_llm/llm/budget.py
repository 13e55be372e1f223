"""The spending cap, and what a caller asks of whoever lets its calls through."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from mario_llm.core.errors import MarioError

# Calls in flight may all turn out dearer than any before, so near the cap fewer fly at once.
_IN_FLIGHT_MARGIN = 2.0
# Lets ten calls of $0.10 fit into $1.
_TOLERANCE_USD = 1e-12
_POLL_SECONDS = 0.25


class BudgetReached(MarioError):
    """The next call could pass the cap."""


@dataclass
class Bill:
    """One call on its way."""

    proven: bool = False
    """Whether the model has answered another run with the same settings."""
    pause: Callable[[float], None] | None = None
    """Waits before a retry, where a plain sleep could not be stopped."""
    cost_usd: float | None = None
    """Set by the caller once the reply is logged."""


class Gate(Protocol):
    def charge(self, cost_usd: float) -> None:
        """Count a call that was logged earlier."""

    def admit(self, paid: bool) -> AbstractContextManager[Bill]:
        """Surrounds one call with its retries. It may wait, or raise to refuse."""


@dataclass(frozen=True, eq=False)
class Hold:
    payer: str
    usd: float
    is_guess: bool


class Budget:
    """Stops before the call that would pass the cap, taking it to cost as much as its payer's dearest.

    Threads may share it. Calls in flight count, and only one whose price is a guess flies at a time.
    """

    def __init__(self, cap_usd: float) -> None:
        self.cap_usd = cap_usd
        self.spent_usd = 0.0
        self._dearest_usd: dict[str, float] = {}
        self._holds: set[Hold] = set()
        self._changed = threading.Condition()

    def charge(self, cost_usd: float, payer: str = "") -> None:
        with self._changed:
            self.spent_usd += cost_usd
            self._dearest_usd[payer] = max(self._dearest_usd.get(payer, 0.0), cost_usd)

    def write_off(self, usd: float) -> None:
        """Count a call whose reply was lost, at the price that it was expected to have."""
        with self._changed:
            self.spent_usd += usd

    def reserve(self, payer: str = "", guess_usd: float = 0.0) -> Hold | None:
        """None, after a short wait, while the calls in flight leave no room: ask again."""
        with self._changed:
            is_guess = payer not in self._dearest_usd
            usd = max([guess_usd, *self._dearest_usd.values()]) if is_guess else self._dearest_usd[payer]
            room = self.cap_usd - self.spent_usd
            if room <= 0 or usd > room + _TOLERANCE_USD:
                raise BudgetReached(
                    f"${self.spent_usd:.4f} is spent, and another call could pass the cap of "
                    f"${self.cap_usd:g}. Resume with a higher --max-cost."
                )
            flying = _IN_FLIGHT_MARGIN * sum(hold.usd for hold in self._holds)
            second_guess = is_guess and any(hold.is_guess for hold in self._holds)
            if second_guess or usd + flying > room + _TOLERANCE_USD:
                self._changed.wait(_POLL_SECONDS)
                return None
            hold = Hold(payer, usd, is_guess)
            self._holds.add(hold)
            return hold

    def settle(self, hold: Hold, cost_usd: float | None) -> None:
        """None if no reply came."""
        with self._changed:
            self._holds.remove(hold)
            if cost_usd is not None:
                self.charge(cost_usd, hold.payer)
            self._changed.notify_all()

    @contextmanager
    def admit(self, paid: bool) -> Iterator[Bill]:
        hold, bill = None, Bill()
        while paid and hold is None:
            hold = self.reserve()
        try:
            yield bill
        finally:
            if hold is not None:
                self.settle(hold, bill.cost_usd)
