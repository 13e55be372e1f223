"""What a comparison tells its `on_event` callback, always in the thread that called it."""

from dataclasses import dataclass

from mario_llm.base.events import Event


@dataclass(frozen=True)
class Tally(Event):
    """The state of a comparison, sent as it changes."""

    done: int
    total: int
    """The episodes that this call has to play."""
    calls: int
    spent_usd: float
    """Over all resumes."""
    ended: str = ""
    """A line on the episode that has just ended, if one has."""
