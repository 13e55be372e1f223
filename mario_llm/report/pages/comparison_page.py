"""The page of a comparison: its tables and plots, and the way down to each episode."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mario_llm.base.events import Listener
from mario_llm.base.text import counted
from mario_llm.bench.episodes import EpisodeSummary
from mario_llm.bench.summary import summarise
from mario_llm.report.pages.document import PAGE_FILE, write_page
from mario_llm.report.pages.episode_pages import write_episode_pages
from mario_llm.report.pages.figures import price
from mario_llm.report.plots import write_plots
from mario_llm.report.tables import difference_table, overall_tables, stage_tables
from mario_llm.store.run import Run


@dataclass(frozen=True)
class Tile:
    """One episode in the grid."""

    number: int
    outcome: str
    score: str
    words: str
    link: str | None


def write_comparison_page(run: Run, on_event: Listener) -> Path:
    summary = summarise(run)
    with_page = write_episode_pages(summary, on_event)
    tiles: dict[tuple[str, str], list[Tile]] = defaultdict(list)
    reasons: dict[str, int] = defaultdict(int)
    for episode in summary.episodes:
        tiles[episode.arm, episode.stage].append(_tile(episode, with_page))
        if episode.missing:
            reasons[episode.missing] += 1
    return write_page(
        run.path,
        "comparison.html",
        ["comparison.css"],
        [],
        summary=summary,
        totals=[
            counted(len(summary.arms), "arm"),
            f"{counted(summary.episodes_each, 'episode')} each on each stage",
            f"seed {summary.seed}",
            price(summary.cost_usd),
        ],
        anchors={arm.name: f"arm-{number}" for number, arm in enumerate(summary.arms, 1)},
        overall=overall_tables(summary),
        differences=difference_table(summary),
        by_stage=stage_tables(summary),
        plots=write_plots(summary, run.path),
        tiles=tiles,
        reasons=reasons,
    )


def _tile(episode: EpisodeSummary, with_page: Collection[str]) -> Tile:
    # The last decision is the one that ended the episode.
    link = f"{episode.directory}/{PAGE_FILE}#step={episode.decisions}"
    score = "–"
    if episode.scored:
        score = f"x={episode.x:g}" if episode.progress is None else f"{episode.progress:g}%"
    attempts = len(episode.attempts)
    words = f"mean of {attempts}" if attempts > 1 else episode.outcome.replace("_", " ")
    return Tile(
        episode.number, episode.outcome, score, words, link if episode.directory in with_page else None
    )
