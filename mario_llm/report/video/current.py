"""The video that lies in a run's own directory, which may be older than the run's last steps."""

from collections.abc import Sequence
from pathlib import Path

from mario_llm.base.events import Listener
from mario_llm.game.steps import Step, Taught, read_steps, read_taught
from mario_llm.report.video.cut import Cut, cut_run
from mario_llm.report.video.mp4 import read_stamp_and_rate
from mario_llm.report.video.render import render_video
from mario_llm.store.run import Run

VIDEO_FILE = "video.mp4"


def shown_cut(run: Run, steps: Sequence[Step], taught: Sequence[Taught]) -> Cut | None:
    """None unless the run's video shows these very steps, in one cut or the other."""
    # The file's own rate, since older releases rendered both games at 60 frames a second.
    stamp, rate = read_stamp_and_rate(run.path / VIDEO_FILE)
    if not stamp or not rate:
        return None
    cuts = (cut_run(steps, taught, deaths, rate) for deaths in (True, False))
    return next((cut for cut in cuts if cut.stamp == stamp), None)


def current_video(run: Run, on_event: Listener) -> Path:
    """Rendered now, unless it is up to date."""
    path = run.path / VIDEO_FILE
    is_current = shown_cut(run, read_steps(run), read_taught(run)) is not None
    return path if is_current else render_video(run, path, on_event=on_event)
