"""Show a comparison as it is played, and its tables or its estimate at the end."""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import typer
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable

from mario_llm.api.compare import CompareResult
from mario_llm.cli import options
from mario_llm.cli.display import Display
from mario_llm.cli.options import call_twin
from mario_llm.comparison.estimate import Estimate
from mario_llm.comparison.scheduler import Tally
from mario_llm.core.events import Event, Notice, Working
from mario_llm.core.text import counted, dollars, one_line
from mario_llm.report.tables import (
    Table,
    difference_table,
    estimate_table,
    estimated_time,
    overall_tables,
    stage_tables,
)

_SECONDS_BETWEEN_PLAIN_LINES = 30.0
_UNLIMITED_WIDTH = 1000


class _Progress:
    def __init__(self, display: Display) -> None:
        self.notices: set[str] = set()
        self._display = display
        self._last_line_at = time.monotonic()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.notices.add(event.text)
        if not isinstance(event, Tally):
            self._display(event)
            return
        state = f"{event.done}/{event.total}, {counted(event.calls, 'call')}, {dollars(event.spent_usd)}"
        if is_live := self._display.is_live:
            self._display(Working(state, event.done, event.total))
        if event.ended or (
            not is_live and time.monotonic() - self._last_line_at > _SECONDS_BETWEEN_PLAIN_LINES
        ):
            self._last_line_at = time.monotonic()
            self._display.say(f"[{state}] {event.ended}")


def follow(twin: Callable[..., Any], flags: dict[str, Any]) -> None:
    with Display() as display:
        progress = _Progress(display)
        result = call_twin(twin, flags, on_event=progress)
    if isinstance(result, Estimate):
        options.show(result.to_json(), f"{_drawn(estimate_table(result))}\n\n{estimated_time(result)}")
    else:
        options.show(result.to_json(), _result_words(result))
    for warning in result.warnings:
        if warning not in progress.notices:
            display.say(f"Warning: {warning}", "yellow")
    if isinstance(result, CompareResult) and result.outcome != "finished":
        for line in result.message.splitlines():
            display.say(line)
        command = options.resume_command(result.run, result.outcome, result.cost_usd)
        command += f" --scheduler {options.shell_word(flags['scheduler'])}" if flags["scheduler"] else ""
        missing = counted(result.missing, "episode")
        display.say(f"Missing: {missing}. To go on: {command}")
        raise typer.Exit(options.exit_code(result.outcome))


def _result_words(result: CompareResult) -> str:
    scored = counted(len(result.episodes) - result.missing, "episode")
    files = one_line(f"Run: {result.run} ({', '.join(path.name for path in result.files)})")
    totals = f"{scored} scored, {dollars(result.cost_usd)}\n{files}"
    is_tested = any(difference.p is not None for difference in result.differences)
    # The main tables come last, where they stay on the screen.
    tables = [
        *stage_tables(result),
        *([difference_table(result)] if is_tested else []),
        *overall_tables(result),
    ]
    return "\n\n".join([*map(_drawn, tables), totals])


def _drawn(table: Table) -> str:
    """No figure is ever cut or folded: a table too wide for the terminal continues below."""
    width = Console().width if sys.stdout.isatty() else _UNLIMITED_WIDTH
    lines = [table.columns, *table.rows]
    widths = [max(cell_len(line[column]) for line in lines) + 2 for column in range(len(table.columns))]
    names = list(range(table.naming_columns))
    parts = [[*names]]
    for column in range(len(names), len(widths)):
        if parts[-1] != names and sum(widths[kept] for kept in parts[-1]) + widths[column] > width:
            parts.append([*names])
        parts[-1].append(column)
    return f"{table.title}\n" + "\n\n".join(_part(table, columns, width) for columns in parts)


def _part(table: Table, columns: Sequence[int], width: int) -> str:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        grid.add_column(
            table.columns[column],
            overflow="fold",
            no_wrap=column >= table.naming_columns and table.columns[column] != "Verdict",
        )
    for row in table.rows:
        grid.add_row(*(one_line(row[column]) for column in columns))
    console = Console(width=width, color_system=None, markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        console.print(grid)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())
