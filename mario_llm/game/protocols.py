"""The two protocols: what a player senses, and what a move means."""

from dataclasses import dataclass

MAX_HOLD = 40
CLASSIC_HOLD = 11
HISTORY_MOVES = 4
STUCK_FRAMES = 600
INVALID_HOLD = 11
MAX_INVALID_IN_A_ROW = 3


@dataclass(frozen=True)
class Protocol:
    default_scale: float
    fixed_hold: int | None
    """None if the player chooses the hold. Then an action with A is one whole jump."""
    senses: tuple[str, ...]


PROTOCOLS = {
    "precise": Protocol(2, None, ("frame", "earlier frame", "jump table", "own motion", "history")),
    "classic": Protocol(1, CLASSIC_HOLD, ("frame",)),
}
