"""A comparison as tables of plain text, for a terminal, a notebook, a page or a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from mario_llm.bench.figures import Figures
from mario_llm.bench.summary import ArmSummary, Summary

_QUESTIONS = {"models": "", "blind": " (strongest baseline)", "control": ""}


@dataclass(frozen=True)
class Table:
    """Plain text, which whoever shows it must escape."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    naming_columns: int = 1
    """How many of the first columns it takes to tell the rows apart."""


def overall_tables(summary: Summary) -> list[Table]:
    """One for each league, since arms of different leagues are not to be compared."""
    return [
        _figures_table(f"{league.capitalize()} on {', '.join(summary.stages)}", arms, None)
        for league, arms in leagues(summary).items()
    ]


def stage_tables(summary: Summary) -> list[Table]:
    """Empty for a single stage, which the overall tables show."""
    return [
        _figures_table(f"{league.capitalize()} on {stage}", arms, index)
        for league, arms in leagues(summary).items()
        for index, stage in enumerate(summary.stages)
        if len(summary.stages) > 1
    ]


def difference_table(summary: Summary) -> Table:
    unit = "points" if summary.measure == "progress" else "px"
    rows = (
        (
            test.first,
            test.second + _QUESTIONS[test.question],
            f"{test.by.value:+.1f}"
            + (" ({:+.1f} to {:+.1f})".format(*test.by.interval) if test.by.interval else ""),
            "-" if test.p is None else "<0.001" if test.p < 0.001 else f"{test.p:.3f}",
            test.verdict,
        )
        for test in summary.differences
    )
    return Table(
        "Differences", ("Arm", "Against", f"By, in {unit} (95%)", "p (Holm)", "Verdict"), tuple(rows), 2
    )


def leagues(summary: Summary) -> dict[str, list[ArmSummary]]:
    grouped: dict[str, list[ArmSummary]] = {}
    for arm in summary.arms:
        grouped.setdefault(arm.league, []).append(arm)
    return grouped


def _figures_table(title: str, arms: Sequence[ArmSummary], stage: int | None) -> Table:
    rows = []
    for arm in arms:
        figures = arm.overall if stage is None else arm.stages[stage]
        cells = {"Arm": arm.name, "Kind": ", ".join(kind_of(arm, stage)), "Rank": str(arm.rank or "-")}
        cells |= _cells(figures, rewinds="with rewinds" in arm.labels) | {"Verdict": arm.verdict}
        if stage is not None:
            del cells["Rank"], cells["Verdict"]
            if all(other.stage_labels[stage] == other.labels for other in arms):
                del cells["Kind"]
        elif not any(other.rank for other in arms):
            del cells["Rank"]
        rows.append(cells)
    return Table(title, tuple(rows[0]), tuple(tuple(cells.values()) for cells in rows))


def kind_of(arm: ArmSummary, stage: int | None) -> tuple[str, ...]:
    """On the stage of this index, or over all."""
    labels = arm.labels if stage is None else arm.stage_labels[stage]
    return labels if arm.protocol == "precise" else (*labels, arm.protocol)


def _cells(figures: Figures, rewinds: bool) -> dict[str, str]:
    played = max(figures.episodes, 1)
    effort = {
        "Decisions each": f"{figures.decisions / played:.0f}",
        "Deaths each": f"{figures.deaths / played:.1f}",
    }
    return {
        "Episodes": f"{figures.episodes}" + (f" ({figures.missing} missing)" if figures.missing else ""),
        "Progress (95%)": _score(figures),
        "Clears": f"{figures.clears}/{figures.attempts}",
        **(effort if rewinds else {}),
        "Invalid": f"{figures.invalid_replies}/{figures.calls}" if figures.calls else "-",
        "Tokens": f"{figures.input_tokens + figures.output_tokens:,}" if figures.calls else "-",
        "Cost": "unknown"
        if figures.cost_usd is None
        else f"${figures.cost_usd:.{4 if 0 < figures.cost_usd < 1 else 2}f}",
        "s/call": "-" if figures.seconds_per_call is None else f"{figures.seconds_per_call:.2f}",
    }


def _score(figures: Figures) -> str:
    if mean := figures.progress:
        return f"{mean.value:.1f}%" + (" ({:.1f}-{:.1f})".format(*mean.interval) if mean.interval else "")
    if mean := figures.x:
        return f"x={mean.value:.0f}" + (" ({:.0f}-{:.0f})".format(*mean.interval) if mean.interval else "")
    return "-"
