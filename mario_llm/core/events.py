"""How any layer reaches the user, without knowing what shows it: events, and results in a notebook."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch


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


def without_repeats(on_event: Listener) -> Listener:
    """Passes each notice on only once."""
    said: set[Notice] = set()

    def listener(event: Event) -> None:
        if isinstance(event, Notice):
            if event in said:
                return
            said.add(event)
        on_event(event)

    return listener


@singledispatch
def as_html(result: object, *more: object) -> str | None:
    """The API registers each kind of result that it returns. For None, Jupyter shows the `repr`."""
    return None


class Displayable:
    def _repr_html_(self) -> str | None:
        return as_html(self)


class DisplayableList[T](list[T], Displayable):
    """A plain list of results of one kind, which a notebook shows together."""
