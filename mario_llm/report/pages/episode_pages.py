"""The pages of a comparison's episodes, which lead back to it."""

from contextlib import suppress

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Notice, Working
from mario_llm.bench.layout import Comparison
from mario_llm.bench.summary import Summary
from mario_llm.report.pages.document import PAGE_FILE
from mario_llm.report.pages.run_page import write_run_page
from mario_llm.store.run import Run

_TASK = "Writing the episodes' pages"
_EPISODE_DEPTH = 4


def write_episode_pages(summary: Summary, on_event: Listener) -> set[str]:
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
