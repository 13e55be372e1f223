"""A result as the output of a cell."""

from collections.abc import Sequence
from functools import singledispatch

from mario_llm.api.compare import CompareResult
from mario_llm.api.memory import Note
from mario_llm.comparison.estimate import Estimate
from mario_llm.core.errors import UsageError
from mario_llm.core.run import Run
from mario_llm.core.text import counted, dollars
from mario_llm.game.players.base import move
from mario_llm.game.result import PlayResult
from mario_llm.game.steps import Step, read_steps
from mario_llm.notebook import live
from mario_llm.notebook import live as town
from mario_llm.notebook.live import line
from mario_llm.notebook.session import Notebook
from mario_llm.report import wording
from mario_llm.report.tables import (
    Table,
    difference_table,
    estimate_table,
    estimated_time,
    overall_tables,
    stage_tables,
)
from mario_llm.town.interview import TownAnswer
from mario_llm.town.measures.summary import TownReport
from mario_llm.town.runner import TownResult
from mario_llm.town.setup import TownEstimate

_MOST_STEPS = 40


def as_html(result: object) -> str:
    try:
        return live.output(*_pieces(result))
    except (OSError, UsageError) as error:
        return live.output(line(repr(result)), line(f"Its files can't be read: {error}", "warning"))


@singledispatch
def _pieces(result: object) -> list[str]:
    return [line(repr(result))]


_pieces.register(TownResult, town.result)
_pieces.register(TownEstimate, town.estimate)
_pieces.register(TownAnswer, town.answer)
_pieces.register(TownReport, town.report)


@_pieces.register
def _notebook(notebook: Notebook) -> list[str]:
    return [
        line(f"Spent: {dollars(notebook.spent_usd)} of {dollars(notebook.budget)}, over all cells."),
        line(f"Runs and memory are kept in {notebook.folder}", "quiet"),
    ]


@_pieces.register
def _play(result: PlayResult) -> list[str]:
    steps = read_steps(Run(result.run))[: result.decisions]
    return [
        line(wording.headline(result), "title"),
        line(wording.totals(result)),
        line(result.message, "warning"),
        *(line(text, "memory") for text in _corrections_used(steps)),
        live.video(result.video, f"{result.run.resolve().name}.mp4") if result.video else "",
        live.folded("The last steps", live.table(_step_table(steps[-_MOST_STEPS:]))) if steps else "",
        line(f"Run: {result.run}", "quiet"),
    ]


def _corrections_used(steps: Sequence[Step]) -> list[str]:
    first: dict[str, Step] = {}
    for step in steps:
        for memory in step.recalled:
            if memory.kind == "correction" and memory.shown and memory.applies_now:
                first.setdefault(memory.text, step)
    return [
        f"At step {step.number} it was told “{text}”, and pressed {move(step.action, step.frames)}."
        for text, step in first.items()
    ]


def _step_table(steps: Sequence[Step]) -> Table:
    rows = tuple(
        (
            str(step.number),
            f"{step.before.x} to {step.after.x}",
            move(step.action, step.frames),
            wording.why(step),
            (step.ending or "").replace("_", " "),
        )
        for step in steps
    )
    return Table("", ("Step", "x", "Move", "Reason", "Ending"), rows)


@_pieces.register
def _comparison(result: CompareResult) -> list[str]:
    plots = [live.picture(file.read_bytes(), file.stem) for file in result.files if file.suffix == ".png"]
    details = [live.table(it) for it in (difference_table(result), *stage_tables(result)) if it.rows]
    missing = f"Missing, and not scored: {counted(result.missing, 'episode')}." if result.missing else ""
    return [
        *map(live.table, overall_tables(result)),
        *(line(text, "warning") for text in (missing, *result.message.splitlines(), *result.warnings)),
        *plots[:1],
        live.folded("More tables and plots", *details, *plots[1:]) if details or plots[1:] else "",
        line(f"Run: {result.run}, {dollars(result.cost_usd)}", "quiet"),
    ]


@_pieces.register
def _estimate(result: Estimate) -> list[str]:
    warnings = (line(text, "warning") for text in result.warnings)
    return [live.table(estimate_table(result)), line(estimated_time(result)), *warnings]


@_pieces.register
def _note(note: Note) -> list[str]:
    return _pieces([note])


@_pieces.register(list)
def _list(items: list[object]) -> list[str]:
    notes = [item for item in items if isinstance(item, Note)]
    if not notes:
        return [piece for item in items for piece in _pieces(item)] or [line("None.", "quiet")]
    rows = tuple(
        (
            str(note.id),
            note.kind + (f", superseded by {note.superseded_by}" if note.superseded_by else ""),
            f"{note.stage}, x={note.x}" if note.stage else note.when or "anywhere",
            note.text,
            " ".join(filter(None, (note.action, f"for {note.frames} frames" if note.frames else ""))),
            f"{note.weight:g}",
        )
        for note in notes
    )
    return [live.table(Table("", ("Id", "Kind", "Where", "Text", "Move", "Weight"), rows))]
