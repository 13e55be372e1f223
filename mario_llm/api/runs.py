"""What works on a run of any kind: `resume`, `video` and `view`."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mario_llm.api.arguments import given_only, listed, listed_models, open_run
from mario_llm.api.play import resume_play
from mario_llm.comparison import grid as layout
from mario_llm.core.errors import UsageError
from mario_llm.core.events import Listener, ignore
from mario_llm.core.files import PathLike, as_path, optional_path
from mario_llm.core.run import Run, reopen_run
from mario_llm.game.learning.corrections import Coach
from mario_llm.game.players.own import UserPlayer
from mario_llm.game.result import PlayResult
from mario_llm.game.runner import Audience
from mario_llm.report.pages.comparison_page import place_in_comparison
from mario_llm.report.pages.document import open_in_browser
from mario_llm.report.pages.run_page import render_if_missing, write_run_page
from mario_llm.report.town.page import write_town_page
from mario_llm.report.town.video import render_town
from mario_llm.report.video.render import VIDEO_FILE, render_race, render_video
from mario_llm.town import settings
from mario_llm.town.settings import KIND as TOWN

if TYPE_CHECKING:
    from mario_llm.api.compare import CompareResult
    from mario_llm.town.runner import TownResult


# § `resume`, of any kind of run.


def resume(
    run: PathLike | None = None,
    *,
    max_decisions: int | None = None,
    max_cost: float | None = None,
    max_tokens: int | None = None,
    timeout: float | None = None,
    base_url: str | Sequence[str] | None = None,
    episodes: int | None = None,
    model: str | UserPlayer | Sequence[str | UserPlayer] | None = None,
    hours: float | None = None,
    jobs: int | None = None,
    limit: Mapping[str, int] | None = None,
    scheduler: str | None = None,
    video: bool = True,
    no_video: bool = False,
    coach: Coach | None = None,
    pause: threading.Event | None = None,
    watch: bool = False,
    on_event: Listener = ignore,
) -> "PlayResult | CompareResult | TownResult":
    """Go on with a run, the latest unless one is named. No logged call is made again.

    `episodes` (the new total), `model`, `jobs`, `limit` and `scheduler` are for a comparison.
    A town takes `jobs` too, and `hours`, by which it runs so much further than it stands.
    A run of your own player needs that player again, as `model`.
    """
    totals = given_only(max_decisions=max_decisions, max_cost=max_cost)
    for_each_call = given_only(max_tokens=max_tokens, timeout=timeout)
    addresses, models, wants_video = listed(base_url), listed_models(model), video and not no_video
    path = open_run(run).path
    _refuse_episode(path)
    with reopen_run(path) as writer:
        kind = writer.manifest.get("kind")
        if hours is not None and kind != "town":
            raise UsageError(f"--hours is for a town, and {writer.path} is not one.")
        if kind == "compare":
            from mario_llm.api.compare import resume_comparison

            grid = totals | given_only(episodes=episodes, jobs=jobs, limits=limit)
            return resume_comparison(
                writer, grid, for_each_call, models, addresses, scheduler, wants_video, on_event
            )
        for flag in given_only(episodes=episodes, limit=limit, scheduler=scheduler):
            raise UsageError(f"--{flag} is for a comparison, and {writer.path} is not one.")
        if len(addresses) > 1:
            raise UsageError(f"A {kind} has one address. Give --base-url once.")
        changes = totals | for_each_call | given_only(base_url=addresses[0] if addresses else None)
        if kind == "town":
            from mario_llm.api.town import resume_town

            for flag in given_only(max_decisions=max_decisions, model=models or None):
                raise UsageError(f"--{flag.replace('_', '-')} is not for a town, and {writer.path} is one.")
            return resume_town(writer, changes | given_only(hours=hours, jobs=jobs), on_event)
        if jobs is not None:
            raise UsageError(f"--jobs is for a comparison or a town, and {writer.path} is neither.")
        return resume_play(writer, changes, models, Audience(on_event, watch, coach, pause), wants_video)


def _refuse_episode(path: Path) -> None:
    """Played on under limits of its own, it would bend its comparison's figures."""
    above = path.resolve().parents
    if len(above) > 3 and above[2].name == "episodes" and (above[3] / "run.json").exists():
        raise UsageError(f"{path} is one episode of a comparison. Resume the whole of it: {above[3]}")


# § `video`.


def video(
    *runs: PathLike, out: PathLike | None = None, deaths: bool | None = None, on_event: Listener = ignore
) -> Path:
    """Render a play or a town, or several plays side by side, with no model call. Returns the MP4 or GIF.

    `deaths` shows every step with its deaths and lessons, or only the best unbroken path.
    """
    opened = [Run(as_path(run)) for run in runs] or [open_run(None)]
    target = optional_path(out)
    if town := next((run for run in opened if run.manifest.get("kind") == TOWN), None):
        if len(opened) > 1:
            raise UsageError(f"{town.path} is a town, and only plays can race. Name it alone.")
        if deaths is not None:
            flag = "--deaths" if deaths else "--no-deaths"
            raise UsageError(f"{town.path} is a town, and {flag} is for plays. Leave it out.")
        return render_town(town, target or town.path / VIDEO_FILE, on_event)
    if len(opened) == 1:
        return render_video(opened[0], target or opened[0].path / VIDEO_FILE, deaths, on_event)
    if deaths:
        raise UsageError("A race shows each run's best path only. Leave out --deaths, or name one run.")
    return render_race(opened, target or opened[0].path / "race.mp4", on_event)


# § `view`.


def view(run: PathLike | None = None, *, no_open: bool = False, on_event: Listener = ignore) -> Path:
    """Write `index.html` in a run, comparison or town, the latest unless one is named, and return its path.

    The page is opened if there is a browser. No model is called.
    """
    opened = open_run(run)
    if opened.manifest.get("kind") == layout.KIND:
        # Only a comparison needs matplotlib, which is slow to load.
        from mario_llm.report.pages.comparison_page import write_comparison_page

        page = write_comparison_page(opened, on_event)
    elif opened.manifest.get("kind") == settings.KIND:
        page = write_town_page(opened)
    else:
        render_if_missing(opened, on_event)
        page = write_run_page(opened, place_in_comparison(opened))
    if not no_open:
        open_in_browser(page)
    return page
