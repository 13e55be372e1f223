"""A comparison's tables as Markdown and CSV."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mario_llm.base.files import write_bytes
from mario_llm.base.text import one_line
from mario_llm.bench.statistics import Mean
from mario_llm.bench.summary import Summary
from mario_llm.report.spreadsheet import csv_bytes
from mario_llm.report.tables import Table, difference_table, kind_of, overall_tables, stage_tables

_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]|~$#!]")
_EPISODE_COLUMNS = (
    *(
        "arm",
        "stage",
        "number",
        "seed",
        "outcome",
        "missing",
        "progress",
        "x",
        "decisions",
        "deaths",
        "calls",
    ),
    *("invalid_replies", "input_tokens", "output_tokens", "model_seconds", "cost_usd", "directory"),
)
_FIGURE_COLUMNS = (
    *(
        "episodes",
        "missing",
        "copies",
        "attempts",
        "clears",
        "decisions",
        "deaths",
        "calls",
        "invalid_replies",
    ),
    *("input_tokens", "output_tokens", "seconds_per_call", "cost_usd", "cost_per_episode_usd"),
)


def all_tables(summary: Summary) -> list[Table]:
    tables = [*overall_tables(summary), difference_table(summary), *stage_tables(summary)]
    return [table for table in tables if table.rows]


def write_tables(summary: Summary, folder: Path, plots: Sequence[Path] = ()) -> list[Path]:
    """results.md, which shows the `plots` in the same folder, and the three CSV files."""
    files = {
        "results.md": to_markdown(summary, plots).encode(),
        "results.csv": _results_csv(summary),
        "differences.csv": csv_bytes(
            ("question", "arm", "against", "by", "by_low", "by_high", "p_holm", "verdict"),
            ((t.question, t.first, t.second, *_spread(t.by), t.p, t.verdict) for t in summary.differences),
        ),
        "episodes.csv": csv_bytes(
            _EPISODE_COLUMNS, ([getattr(e, name) for name in _EPISODE_COLUMNS] for e in summary.episodes)
        ),
    }
    for name, data in files.items():
        write_bytes(folder / name, data)
    return [folder / name for name in files]


def to_markdown(summary: Summary, plots: Sequence[Path] = ()) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_escaped, cells))} |"

    blocks = [
        "# Comparison",
        f"Episodes for each arm on each stage: {summary.episodes_each}. Seed: {summary.seed}.",
    ]
    for table in all_tables(summary):
        rows = [line(table.columns), "|---" * len(table.columns) + "|", *map(line, table.rows)]
        blocks += [f"## {_escaped(table.title)}", "\n".join(rows)]
    if summary.warnings:
        blocks += ["## Warnings", "\n".join(f"- {_escaped(warning)}" for warning in summary.warnings)]
    if plots:
        blocks += ["## Plots", *(f"![{plot.stem}]({plot.name})" for plot in plots)]
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    entities = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", entities)


def _results_csv(summary: Summary) -> bytes:
    columns = (
        *("arm", "model", "kind", "league", "stage", "progress_mean", "progress_low", "progress_high"),
        *(
            "x_mean",
            "x_low",
            "x_high",
            "clear_share_low",
            "clear_share_high",
            *_FIGURE_COLUMNS,
            "rank",
            "verdict",
        ),
    )
    rows = (
        (
            *(arm.name, arm.model, ", ".join(kind_of(arm, stage)), arm.league, figures.stage or "all"),
            *(*_spread(figures.progress), *_spread(figures.x), *(figures.clear_interval or (None, None))),
            *(getattr(figures, name) for name in _FIGURE_COLUMNS),
            *((None, None) if figures.stage else (arm.rank, arm.verdict)),
        )
        for arm in summary.arms
        for stage, figures in ((None, arm.overall), *enumerate(arm.stages))
    )
    return csv_bytes(columns, rows)


def _spread(mean: Mean | None) -> tuple[float | None, ...]:
    return (None, None, None) if mean is None else (mean.value, *(mean.interval or (None, None)))
