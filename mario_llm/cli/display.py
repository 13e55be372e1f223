"""Standard error while a command works: a live panel in a terminal, and plain lines anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mario_llm.base.events import Event, Notice, Working
from mario_llm.base.text import counted, dollars, one_line
from mario_llm.cli.picture import Picture
from mario_llm.game.events import Frame, Learned, Moved, Started
from mario_llm.game.speed import GameSpeed
from mario_llm.report.wording import heading, learned, move, reach, why

if TYPE_CHECKING:
    from mario_llm.game.emulator import Screen

_PANEL_LINES = 9
_SECONDS_BETWEEN_PLAIN_LINES = 1.0


class Display:
    def __init__(self, watch: bool = False) -> None:
        self.console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self.is_live = self.console.is_terminal and not self.console.is_dumb_terminal
        self.shows_game = watch and self.is_live
        self._heading = ""
        self._heading_is_due = False
        self._moved: Moved | None = None
        self._working: Working | None = None
        self._screen: Screen | None = None
        self._speed = GameSpeed()
        self._last_line_at = 0.0
        self._live: Live | None = None
        if watch and not self.is_live:
            self.say("--watch needs a terminal, so the game is not shown.")

    def __enter__(self) -> Self:
        if self.is_live:
            self._live = Live(
                get_renderable=self._panel,
                console=self.console,
                transient=True,
                refresh_per_second=15 if self.shows_game else 4,
                redirect_stdout=False,
            )
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live is not None:
            self._live.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.__exit__()
        yield
        self.__enter__()

    def say(self, text: str, style: str = "") -> None:
        self.console.print(Text(one_line(text), style), soft_wrap=True)

    def __call__(self, event: Event) -> None:
        match event:
            case Notice():
                self.say(event.text, "yellow")
            case Working():
                self._show_working(event)
            case Started():
                self._heading = f"{heading(event)}, in {event.run}"
                self._heading_is_due = True
            case Moved():
                self._show_move(event)
            case Learned():
                self.say(learned(event), "cyan")
            case Frame():
                self._screen = event.screen
                self._speed.wait_for_next_frame(event.frames_per_second)

    def _show_working(self, working: Working) -> None:
        before, self._working = self._working, working if working.done < working.total else None
        is_news = before is None or before.task != working.task or _tenth(before) != _tenth(working)
        if not self.is_live and is_news:
            self.say(f"{working.task}: {10 * _tenth(working)}%")

    def _show_move(self, moved: Moved) -> None:
        self._moved = moved
        if self._heading_is_due and not self.is_live:
            self.say(self._heading)
        self._heading_is_due = False
        if moved.rewound:
            self.say(f"Step {moved.step}: rewound to an earlier point.", "blue")
        is_due = time.monotonic() - self._last_line_at >= _SECONDS_BETWEEN_PLAIN_LINES
        if not self.is_live and is_due:
            self._last_line_at = time.monotonic()
            self.say(f"{moved.step}. [{reach(moved)}, {dollars(moved.cost_usd)}] {move(moved)}: {why(moved)}")
        if moved.ending:
            ending = moved.ending.replace("_", " ")
            style = "green" if moved.ending == "cleared" else "red"
            self.say(f"Attempt {moved.attempt}, step {moved.step}: {ending} at {reach(moved)}.", style)

    def _panel(self) -> RenderableType:
        moved, working, screen = self._moved, self._working, self._screen
        if working is not None:
            return _bar(working.task, 100 * working.done / working.total)
        rows: list[RenderableType] = [] if screen is None else [Picture(screen, _PANEL_LINES)]
        rows.append(_line(self._heading, "bold"))
        if moved is None:
            return Group(*rows, _line("Waiting for the first move…" if self._heading else "", "dim"))
        counts = f"attempt {moved.attempt}, step {moved.step}, {counted(moved.calls, 'call')}"
        return Group(
            *rows,
            _line(reach(moved)) if moved.progress is None else _bar("Progress", moved.progress),
            _line(f"{counts}, {dollars(moved.cost_usd)}", "dim"),
            _line(f"Sees:    {moved.explanation}" if moved.explanation else ""),
            _line(f"Recalls: {moved.recalled[0]}" if moved.recalled else "", "cyan"),
            _line(f"Reason:  {why(moved)}"),
            _line(f"Presses: {move(moved)}", "bold"),
        )


def _line(text: str, style: str = "") -> Text:
    return Text(one_line(text, 500), style, no_wrap=True, overflow="ellipsis")


def _bar(label: str, percent: float) -> Table:
    row = Table.grid(padding=(0, 1))
    row.add_row(_line(label), ProgressBar(completed=percent, width=40), f"{percent:.1f}%")
    return row


def _tenth(working: Working) -> int:
    return int(10 * working.done / working.total) if working.total else 10
