"""What any layer tells the user while it works. Only the command line prints these."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """The base of all that an `on_event` callback receives. Ignore the kinds you don't know."""


@dataclass(frozen=True)
class Notice(Event):
    """A line worth reading: a warning, a wait, a download about to start."""

    text: str


@dataclass(frozen=True)
class Working(Event):
    """The state of a long task, such as a download. It is over when `done` reaches `total`."""

    task: str
    done: float
    total: float


type Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener of a caller who gave none."""
