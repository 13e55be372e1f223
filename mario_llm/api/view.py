"""`view`."""

from pathlib import Path

from mario_llm.api.arguments import open_run
from mario_llm.base.events import Listener, ignore
from mario_llm.base.paths import PathLike
from mario_llm.bench import layout
from mario_llm.report.pages.browser import open_in_browser
from mario_llm.report.pages.episode_pages import place_in_comparison
from mario_llm.report.pages.run_page import write_run_page
from mario_llm.report.pages.video_track import render_if_missing
from mario_llm.report.town.page.town_page import write_town_page
from mario_llm.town import settings as town_settings


def view(run: PathLike | None = None, *, no_open: bool = False, on_event: Listener = ignore) -> Path:
    """Write `index.html` in a run, comparison or town, the latest unless one is named, and return its path.

    The page is opened if there is a browser. No model is called.
    """
    opened = open_run(run)
    if opened.manifest.get("kind") == layout.KIND:
        # Only a comparison needs matplotlib, which is slow to load.
        from mario_llm.report.pages.comparison_page import write_comparison_page

        page = write_comparison_page(opened, on_event)
    elif opened.manifest.get("kind") == town_settings.KIND:
        page = write_town_page(opened)
    else:
        render_if_missing(opened, on_event)
        page = write_run_page(opened, place_in_comparison(opened))
    if not no_open:
        open_in_browser(page)
    return page
