"""A cell's output while it works: one panel, drawn again as events come."""

import base64
import time
import warnings
from collections import deque
from collections.abc import Collection
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Self

from mario_llm.api.runs import view
from mario_llm.comparison.scheduler import Tally
from mario_llm.core.errors import UsageError
from mario_llm.core.events import Event, Listener, Notice, Working, ignore
from mario_llm.core.files import MEGABYTE
from mario_llm.core.text import counted, dollars, one_line
from mario_llm.game.emulator import GameSpeed, to_png
from mario_llm.game.result import Frame, Learned, Moved, Started
from mario_llm.report.tables import Table
from mario_llm.report.town.sheets import headline, report_lines
from mario_llm.report.wording import heading, learned, move, reach, why
from mario_llm.town.interview import TownAnswer
from mario_llm.town.measures.summary import TownReport
from mario_llm.town.runner import TownResult, TownTicked
from mario_llm.town.setup import TownEstimate

if TYPE_CHECKING:
    from mario_llm.game.emulator import Screen


# § Pieces of HTML for a cell's output. They take plain text, and inherit the notebook's colours.

MAX_INLINE_BYTES = 20 * MEGABYTE
"""A notebook keeps its outputs in its own file, and stalls on a large one."""

_STYLES = {
    "plain": "",
    "title": "font-weight:bold",
    "item": "padding-left:1.5em",
    "quiet": "opacity:.7",
    "warning": "border-left:3px solid #d98200;padding-left:.5em",
    "memory": "border-left:3px solid #1a9fb0;padding-left:.5em",
}
_CELL = 'style="text-align:left;vertical-align:top;padding:.2em .6em"'


def output(*pieces: str) -> str:
    # Without these classes, Jupyter sets all between two dollar signs as a formula.
    return f'<div class="mario-llm tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


def line(text: str, style: str = "plain") -> str:
    shown = f'<div style="margin:.3em 0;overflow-wrap:anywhere;{_STYLES[style]}">{_escaped(text)}</div>'
    return shown if text else ""


def bar(label: str, done: float, total: float) -> str:
    return f'<div><progress value="{done:f}" max="{total or 1:f}"></progress> {_escaped(label)}</div>'


def table(cells: Table) -> str:
    def row(tag: str, texts: tuple[str, ...]) -> str:
        return f"<tr>{''.join(f'<{tag} {_CELL}>{_escaped(text)}</{tag}>' for text in texts)}</tr>"

    body = "".join(row("td", texts) for texts in cells.rows)
    grid = f'<table style="margin:0 0 .6em;table-layout:auto"><thead>{row("th", cells.columns)}</thead>'
    return (
        f'{line(cells.title, "title")}<div style="overflow-x:auto">{grid}<tbody>{body}</tbody></table></div>'
    )


def folded(label: str, *pieces: str) -> str:
    summary = f'<summary style="cursor:pointer;display:list-item">{_escaped(label)}</summary>'
    return f"<details>{summary}{''.join(pieces)}</details>"


def picture(png: bytes, label: str, style: str = "width:800px;max-width:100%") -> str:
    return f'<img alt="{_escaped(label)}" style="{style}" src="{_data("image/png", png)}">'


def video(path: Path, name: str) -> str:
    """The link borrows the player's copy of the file."""
    if path.stat().st_size > MAX_INLINE_BYTES:
        return line(f"The video is too large to show here: {path}", "warning")
    source = _data("video/mp4", path.read_bytes())
    link = f'download="{_escaped(name)}" onclick="this.href=this.parentNode.firstChild.src"'
    return (
        f'<div><video controls playsinline style="display:block;width:800px;max-width:100%" src="{source}">'
        f'</video><a href="#" {link}>Download the video</a></div>'
    )


def page(path: Path, label: str) -> str:
    """A self-contained page, by value: Colab serves no file to a frame. It can't reach the notebook."""
    if path.stat().st_size > MAX_INLINE_BYTES:
        return line(f"The page is too large to show here: {path}", "warning")
    return (
        f'<iframe title="{_escaped(label)}" sandbox="allow-scripts" style="width:100%;height:720px;border:0" '
        f'srcdoc="{escape(path.read_text(encoding="utf-8"))}"></iframe>'
    )


def _escaped(text: str) -> str:
    return escape(one_line(text))


def _data(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


# § A town in a cell: its clock and talk while it runs, its replay, interviews and report.


def clock(tick: TownTicked) -> str:
    figures = f"{tick.time}, {counted(tick.calls, 'call')}, {dollars(tick.cost_usd)}"
    return bar(figures, tick.hours, tick.total_hours)


def happenings(tick: TownTicked) -> list[str]:
    return [
        *(line(f"{name}: {activity} ({place})", "quiet") for name, place, activity in tick.doings),
        *(line(f"{speaker} to {listener}: “{text}”") for speaker, listener, text in tick.said),
    ]


def result(town: TownResult) -> list[str]:
    title, totals = headline(town)
    return [
        line(title, "title"),
        line(f"{totals}. It is {town.time}{'' if town.outcome == 'finished' else ', and unfinished'}."),
        line(town.message, "warning"),
        _replay(town) if town.hours else "",
        line(f"Run: {town.run}", "quiet"),
    ]


def _replay(town: TownResult) -> str:
    try:
        return page(view(town.run, no_open=True), "The replay")
    except UsageError as error:
        return line(f"There is no replay: {error}", "warning")


def estimate(likely: TownEstimate) -> list[str]:
    return [line(str(likely)), *(line(text, "warning") for text in likely.warnings)]


def answer(given: TownAnswer) -> list[str]:
    recalled = (line(text, "memory") for text in given.memories)
    return [
        line(f"{given.resident}, {given.time}: {given.question}", "title"),
        line(f"“{given.answer}”") if given.answer else line(f"No usable reply: {given.problem}", "warning"),
        folded(f"What {given.resident} recalled", *recalled) if given.memories else "",
    ]


def report(measured: TownReport) -> list[str]:
    title, totals, *lines, caveat = filter(None, report_lines(measured))
    return [
        line(title, "title"),
        line(totals),
        *(line(text, "item" if text.startswith(" ") else "title") for text in lines),
        line(caveat, "warning"),
        line(f"In {measured.run}: {', '.join(file.name for file in measured.files)}", "quiet"),
    ]


# § A cell's output while it works: one panel, drawn again as events come.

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
        self._handle.display({"text/html": output(line("Starting…", "quiet"))}, raw=True)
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
                self._task = bar(event.task, event.done, event.total) if event.done < event.total else ""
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
                self._state = bar(f"{counts}, {dollars(event.spent_usd)}", event.done, event.total)
                self._log.extend([line(event.ended)] if event.ended else [])
            case TownTicked():
                self._state = clock(event)
                self._log.extend(happenings(event))
        is_stream = isinstance(event, Frame) or (isinstance(event, Working) and self._task)
        if not is_stream or time.monotonic() - self._drawn_at >= _SECONDS_BETWEEN_DRAWS:
            self._draw()
        self._also(event)

    def _draw(self) -> None:
        self._drawn_at = time.monotonic()
        screen = ""
        if self._screen is not None:
            size = "width:384px;height:360px;image-rendering:pixelated"
            screen = picture(to_png(self._screen, 1.0), "The game", size)
        words = (
            f'<div style="flex:1 1 20em">{self._heading}{self._state}{"".join(self._log)}{self._task}</div>'
        )
        self._show(f'<div style="display:flex;flex-wrap:wrap;gap:1em">{screen}{words}</div>')

    def _show(self, *pieces: str) -> None:
        notices = (line(text, "quiet") for text in self._notices)
        self._handle.update({"text/html": output(*notices, *pieces)}, raw=True)


def _move_state(moved: Moved) -> str:
    counts = f"{reach(moved)}, attempt {moved.attempt}, step {moved.step}, {dollars(moved.cost_usd)}"
    return "".join(
        [
            line(counts) if moved.progress is None else bar(counts, moved.progress, 100),
            line(f"Sees: {moved.explanation}" if moved.explanation else ""),
            *(line(f"Recalls: {text}", "memory") for text in moved.recalled[:1]),
            line(f"Reason: {why(moved)}"),
            line(f"Presses: {move(moved)}", "title"),
            line((moved.ending or "").replace("_", " ").capitalize(), "warning"),
        ]
    )
