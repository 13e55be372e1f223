"""What a play run tells its `on_event` callback."""

from dataclasses import dataclass
from pathlib import Path

from mario_llm.base.events import Event
from mario_llm.game.emulator import FRAMES_PER_SECOND, Screen


@dataclass(frozen=True)
class Started(Event):
    run: Path
    stage: str
    model: str
    labels: tuple[str, ...]
    """Such as `zero-shot`, `blind baseline` or `with rewinds`."""


@dataclass(frozen=True)
class Moved(Event):
    """A decision was played. The counts are totals over the run."""

    step: int
    attempt: int
    rewound: bool
    action: str
    frames: int
    explanation: str
    reason: str
    invalid: str
    """What was wrong with the replies, if NOOP was pressed for want of a valid one."""
    recalled: tuple[str, ...]
    progress: float | None
    x: int
    ending: str | None
    calls: int
    cost_usd: float | None


@dataclass(frozen=True)
class Learned(Event):
    kind: str
    """`lesson`, `advice` or `correction`."""
    text: str


@dataclass(frozen=True)
class Frame(Event):
    """One frame of the game, 240 rows of 256 RGB pixels. Sent only with `watch`."""

    screen: Screen
    frames_per_second: int = FRAMES_PER_SECOND
