"""`video`."""

from pathlib import Path

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, ignore
from mario_llm.base.paths import PathLike, as_path, optional_path
from mario_llm.report.town.video.render import render_town
from mario_llm.report.video.current import VIDEO_FILE
from mario_llm.report.video.render import render_race, render_video
from mario_llm.store.run import Run
from mario_llm.town.settings import KIND as TOWN


def video(
    *runs: PathLike, out: PathLike | None = None, deaths: bool | None = None, on_event: Listener = ignore
) -> Path:
    """Render a play or a town, or several plays side by side, with no model call. Returns the MP4 or GIF.

    `deaths` shows every step with its deaths and lessons, or only the best unbroken path.
    """
    opened = [Run(as_path(run)) for run in runs] or [Run.latest()]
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
