"""The page of a comparison: its tables and plots, and the way down to each episode."""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from mario_llm.comparison.grid import Comparison, EpisodeSummary
from mario_llm.comparison.summary import Summary, summarise
from mario_llm.core.errors import UsageError
from mario_llm.core.events import Listener, Notice, Working
from mario_llm.core.run import Run
from mario_llm.core.text import counted
from mario_llm.report.pages.document import PAGE_FILE, price, write_page
from mario_llm.report.pages.run_page import write_run_page
from mario_llm.report.plots import write_plots
from mario_llm.report.tables import difference_table, overall_tables, stage_tables
from mario_llm.report.wording import score

_TASK = "Writing the episodes' pages"
_EPISODE_DEPTH = 4


def _write_episode_pages(summary: Summary, on_event: Listener) -> set[str]:
    """Returns the directories that got a page. No video is rendered, since so many would take too long."""
    started = [episode for episode in summary.episodes if episode.started]
    root, written = summary.run.resolve(), set()
    for done, episode in enumerate(started, 1):
        folder = summary.run / episode.directory
        try:
            if not folder.resolve().is_relative_to(root):
                raise UsageError("It is a link that leads out of the comparison.")
            write_run_page(Run(folder), _caption(episode.arm, episode.number))
            written.add(episode.directory)
        except UsageError as error:
            on_event(Notice(f"{episode.directory} has no page. {error}"))
        on_event(Working(_TASK, done, len(started)))
    return written


def place_in_comparison(run: Run) -> str | None:
    """For a run that is viewed by itself, and lies in a comparison that has a page."""
    folder = run.path.resolve()
    if len(folder.parents) < _EPISODE_DEPTH or not (folder.parents[_EPISODE_DEPTH - 1] / PAGE_FILE).exists():
        return None
    root = folder.parents[_EPISODE_DEPTH - 1]
    with suppress(UsageError):
        for slot in Comparison.of(Run(root)).slots():
            if root / slot.directory == folder:
                return _caption(slot.arm.name, slot.number)
    return None


def _caption(arm: str, number: int) -> str:
    return f"Episode {number} of {arm}"


def write_comparison_page(run: Run, on_event: Listener) -> Path:
    summary = summarise(run)
    with_page = _write_episode_pages(summary, on_event)
    tiles = defaultdict(list)
    reasons = Counter(episode.missing for episode in summary.episodes if episode.missing)
    for episode in summary.episodes:
        tiles[episode.arm, episode.stage].append(_tile(episode, episode.directory in with_page))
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


def _tile(episode: EpisodeSummary, has_page: bool) -> dict[str, object]:
    attempts = len(episode.attempts)
    return {
        "number": episode.number,
        "outcome": episode.outcome,
        "score": "–" if episode.x is None else score(episode.progress, episode.x),
        "words": f"mean of {attempts}" if attempts > 1 else episode.outcome.replace("_", " "),
        # The last decision is the one that ended the episode.
        "link": has_page and f"{episode.directory}/{PAGE_FILE}#step={episode.decisions}",
    }
