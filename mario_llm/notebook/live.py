"""A cell's output while it works: one panel, drawn again as events come."""

import time
import warnings
from collections import deque
from collections.abc import Collection
from typing import TYPE_CHECKING, Self

from mario_llm.base.events import Event, Listener, Notice, Working, ignore
from mario_llm.base.text import counted, dollars
from mario_llm.bench.events import Tally
from mario_llm.game.events import Frame, Learned, Moved, Started
from mario_llm.game.frames import to_png
from mario_llm.game.speed import GameSpeed
from mario_llm.notebook import markup, town
from mario_llm.notebook.markup import line
from mario_llm.report.wording import heading, learned, move, reach, why
from mario_llm.town.events import TownTicked

if TYPE_CHECKING:
    from mario_llm.game.emulator import Screen

_SECONDS_BETWEEN_DRAWS = 0.1
_LOG_LINES = 10


class LivePanel:
    """A listener. When the work ends, only its notices stay."""

    def __init__(self, also: Listener = ignore) -> None:
        from IPython.display import DisplayHandle

        self._also = also
        self._handle = DisplayHandle()
        self._notices: list[str] = []
        self._heading = self._task = self._state = ""
        self._log: deque[str] = deque(maxlen=_LOG_LINES)
        self._screen: Screen | None = None
        self._speed = GameSpeed()
        self._drawn_at = 0.0

    def __enter__(self) -> Self:
        # Downloads import tqdm, which asks for widgets that this panel doesn't need.
        warnings.filterwarnings("ignore", "IProgress not found")
        self._handle.display({"text/html": markup.output(line("Starting…", "quiet"))}, raw=True)
        return self

    def __exit__(self, *error: object) -> None:
        self._show()

    def leave_out(self, said: Collection[str]) -> None:
        """Notices that the result is about to repeat."""
        self._notices = [text for text in self._notices if text not in said]

    def __call__(self, event: Event) -> None:
        match event:
            case Notice():
                self._notices.append(event.text)
            case Working():
                self._task = (
                    markup.bar(event.task, event.done, event.total) if event.done < event.total else ""
                )
            case Started():
                self._heading = line(heading(event), "title")
                self._state = line("Waiting for the first move…", "quiet")
            case Moved():
                self._state = _move_state(event)
            case Learned():
                self._log.append(line(learned(event), "memory"))
            case Frame():
                self._screen = event.screen
                self._speed.wait_for_next_frame(event.frames_per_second)
            case Tally():
                counts = f"{event.done} of {event.total} episodes, {counted(event.calls, 'call')}"
                self._state = markup.bar(f"{counts}, {dollars(event.spent_usd)}", event.done, event.total)
                self._log.extend([line(event.ended)] if event.ended else [])
            case TownTicked():
                self._state = town.clock(event)
                self._log.extend(town.happenings(event))
        is_stream = isinstance(event, Frame) or (isinstance(event, Working) and self._task)
        if not is_stream or time.monotonic() - self._drawn_at >= _SECONDS_BETWEEN_DRAWS:
            self._draw()
        self._also(event)

    def _draw(self) -> None:
        self._drawn_at = time.monotonic()
        screen = ""
        if self._screen is not None:
            size = "width:384px;height:360px;image-rendering:pixelated"
            screen = markup.picture(to_png(self._screen, 1.0), "The game", size)
        words = (
            f'<div style="flex:1 1 20em">{self._heading}{self._state}{"".join(self._log)}{self._task}</div>'
        )
        self._show(f'<div style="display:flex;flex-wrap:wrap;gap:1em">{screen}{words}</div>')

    def _show(self, *pieces: str) -> None:
        notices = (line(text, "quiet") for text in self._notices)
        self._handle.update({"text/html": markup.output(*notices, *pieces)}, raw=True)


def _move_state(moved: Moved) -> str:
    counts = f"{reach(moved)}, attempt {moved.attempt}, step {moved.step}, {dollars(moved.cost_usd)}"
    return "".join(
        [
            line(counts) if moved.progress is None else markup.bar(counts, moved.progress, 100),
            line(f"Sees: {moved.explanation}" if moved.explanation else ""),
            *(line(f"Recalls: {text}", "memory") for text in moved.recalled[:1]),
            line(f"Reason: {why(moved)}"),
            line(f"Presses: {move(moved)}", "title"),
            line((moved.ending or "").replace("_", " ").capitalize(), "warning"),
        ]
    )
