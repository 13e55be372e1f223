"""The spending cap."""

import threading

from mario_llm.base.errors import MarioError


class BudgetReached(MarioError):
    """The next call could pass the cap."""


class Budget:
    """Stops before the call that would pass the cap, taking it to cost as much as the dearest so far."""

    def __init__(self, cap_usd: float) -> None:
        self.cap_usd = cap_usd
        self.spent_usd = 0.0
        self._dearest_usd = 0.0
        self._lock = threading.Lock()

    def check(self) -> None:
        with self._lock:
            # The tolerance lets ten calls of $0.10 fit into $1.
            if self.spent_usd >= self.cap_usd or self.spent_usd + self._dearest_usd > self.cap_usd + 1e-12:
                raise BudgetReached(
                    f"${self.spent_usd:.4f} is spent, and another call could pass the cap of "
                    f"${self.cap_usd:g}. Resume with a higher --max-cost."
                )

    def charge(self, cost_usd: float) -> None:
        with self._lock:
            self.spent_usd += cost_usd
            self._dearest_usd = max(self._dearest_usd, cost_usd)
