"""A comparison of towns as tables of plain text, and as files."""

from collections.abc import Sequence
from pathlib import Path

from mario_llm.comparison.towns.plan import RepeatsEstimate, TownArmEstimate
from mario_llm.comparison.towns.summary import RepeatsSummary, TownArmSummary, TownMeasure
from mario_llm.core.files import write_bytes
from mario_llm.core.text import counted, dollars, duration
from mario_llm.report.provenance import dates_and_versions
from mario_llm.report.tables import Table, csv_bytes, markdown_of, noted_differences, p_value, spread
from mario_llm.town.measures import CAVEAT

_HEADINGS = {"know": "Know of", "came": "Came to", "invited": "Invited to"}
_USAGE = ("calls", "tokens", "fallbacks", "cost_usd")


def heading(measure: TownMeasure) -> str:
    return f"{_HEADINGS.get(measure.kind, measure.kind.capitalize())} {measure.news or ''}".strip()


def main_table(summary: RepeatsSummary) -> Table:
    rows = [
        _named(summary, arm)
        | {"Repeats": f"{arm.episodes}" + (f" ({arm.missing} missing)" if arm.missing else "")}
        | {heading(it): _mean(arm, it) for it in summary.measures if it.is_tested}
        | {
            "Calls": f"{arm.calls:,}",
            "Tokens": f"{arm.tokens:,}",
            "Fallbacks": f"{arm.fallbacks:,} ({arm.fallback_rate:.1%})",
            "Cost": dollars(arm.cost_usd).removeprefix("cost "),
        }
        for arm in summary.arms
    ]
    pairs = next(it.most for it in summary.measures if it.kind == "ties")
    note = (
        f"Each measure is the mean of the repeats, with its 95% interval. It counts residents "
        f"(of {summary.residents}), or for ties pairs (of {pairs}). Calls, tokens and cost are totals."
    )
    return _table(f"{summary.scenario} after {summary.hours:g} h", rows, note, CAVEAT)


def more_table(summary: RepeatsSummary) -> Table:
    rows = [
        _named(summary, arm) | {heading(it): _mean(arm, it) for it in summary.measures if not it.is_tested}
        for arm in summary.arms
    ]
    return _table("Measures that are not tested", rows)


def _named(summary: RepeatsSummary, arm: TownArmSummary) -> dict[str, str]:
    """An arm's name may be anything, so what must be said beside its figures has a column."""
    has_kind = any(labels(other) for other in summary.arms)
    return {"Arm": arm.name} | ({"Kind": ", ".join(labels(arm)) or "-"} if has_kind else {})


def labels(arm: TownArmSummary) -> tuple[str, ...]:
    without = f"without {' and '.join(arm.without)}"
    return (*([without] if arm.without and without not in arm.name else []), *arm.caveats)


def _table(title: str, rows: Sequence[dict[str, str]], *notes: str) -> Table:
    return Table(title, tuple(rows[0]), tuple(tuple(row.values()) for row in rows), notes=notes)


def _mean(arm: TownArmSummary, measure: TownMeasure) -> str:
    if (mean := arm.measures.get(measure.name)) is None:
        return "-"
    number = f"{{:.{2 if measure.kind == 'density' else 1}f}}"
    return number.format(mean.value) + (
        f" ({number}-{number})".format(*mean.interval) if mean.interval else ""
    )


def difference_table(summary: RepeatsSummary) -> Table:
    headings = {it.name: heading(it) for it in summary.measures}
    cells, notes = noted_differences(summary.differences)
    rows = (
        (test.first, test.second, headings[test.measure], by, p_value(test.p), verdict)
        for test, (by, verdict) in zip(summary.differences, cells, strict=True)
    )
    if (count := len({test.measure for test in summary.differences if test.p is not None})) > 1:
        notes += (f"Each of the {count} measures is tested at 5% by itself, so one may differ by chance.",)
    return Table(
        "Differences", ("Arm", "Against", "Measure", "By (95%)", "p (Holm)", "Verdict"), tuple(rows), 3, notes
    )


def model_table(summary: RepeatsSummary) -> Table:
    rows = (
        (arm.name, arm.model, ", ".join(arm.answered_by) or "not named") for arm in summary.arms if arm.calls
    )
    return Table("Models", ("Arm", "Asked for", "Answered by"), tuple(rows))


def all_tables(summary: RepeatsSummary) -> list[Table]:
    tables = main_table(summary), difference_table(summary), more_table(summary), model_table(summary)
    return [table for table in tables if table.rows]


def estimate_table(estimate: RepeatsEstimate) -> Table:
    named: list[tuple[str, TownArmEstimate | RepeatsEstimate]] = [(arm.name, arm) for arm in estimate.arms]
    rows = tuple(
        (
            name,
            str(of.episodes),
            f"{of.calls:,}",
            f"{of.tokens:,}",
            dollars(of.cost_usd).removeprefix("cost "),
        )
        for name, of in [*named, ("All", estimate)]
    )
    title = f"A rough estimate for {estimate.hours:g} h of {estimate.scenario}"
    return Table(title, ("Arm", "Repeats", "Calls", "Tokens", "Cost"), rows)


def estimated_time(estimate: RepeatsEstimate) -> str:
    return f"Time: about {duration(estimate.seconds)}. Nothing was called."


def provenance(summary: RepeatsSummary) -> list[str]:
    return list(dates_and_versions(summary.run, (repeat.directory for repeat in summary.episodes)))


def to_markdown(summary: RepeatsSummary, plots: Sequence[Path] = ()) -> str:
    opening = f"{counted(summary.episodes_each, 'repeat')} for each arm. Seed: {summary.seed}."
    return markdown_of(opening, provenance(summary), all_tables(summary), summary.warnings, plots)


def write_tables(summary: RepeatsSummary, plots: Sequence[Path] = ()) -> list[Path]:
    """results.md, which shows the `plots` beside it, and the three CSV files."""
    names = [it.name for it in summary.measures]
    of_arm = ("episodes", "missing", "copies", *_USAGE, "fallback_rate")
    of_repeat = ("arm", "number", "seed", "missing", *_USAGE, "directory")
    files = {
        "results.md": to_markdown(summary, plots).encode(),
        "results.csv": csv_bytes(
            (
                "arm",
                "model",
                "without",
                "measure",
                "news",
                "mean",
                "low",
                "high",
                *of_arm,
                "caveats",
                "answered_by",
            ),
            (
                (
                    *(arm.name, arm.model, ", ".join(arm.without), it.kind, it.news),
                    *(*spread(arm.measures.get(it.name)), *(getattr(arm, name) for name in of_arm)),
                    *(", ".join(arm.caveats), ", ".join(arm.answered_by)),
                )
                for arm in summary.arms
                for it in summary.measures
            ),
        ),
        "differences.csv": csv_bytes(
            ("measure", "arm", "against", "by", "by_low", "by_high", "p_holm", "verdict", "note"),
            (
                (t.measure, t.first, t.second, *spread(t.by), t.p, t.verdict, t.note)
                for t in summary.differences
            ),
        ),
        "episodes.csv": csv_bytes(
            (*of_repeat, *names),
            (
                (*(getattr(it, name) for name in of_repeat), *map(it.measures.get, names))
                for it in summary.episodes
            ),
        ),
    }
    for name, data in files.items():
        write_bytes(summary.run / name, data)
    return [summary.run / name for name in files]
