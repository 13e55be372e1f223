"""The video of a run's page, and the time at which it shows each step."""

from collections.abc import Sequence
from typing import Any

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Notice
from mario_llm.game.emulator import frame_rate
from mario_llm.game.settings import PlaySettings
from mario_llm.game.steps import Step, Taught, read_steps, read_taught
from mario_llm.report.video.current import VIDEO_FILE, shown_cut
from mario_llm.report.video.cut import cut_run
from mario_llm.report.video.render import render_video
from mario_llm.store.run import Run, reopen_run

_LONGEST_RENDERED_MINUTES = 4


def video_track(run: Run, steps: Sequence[Step], taught: Sequence[Taught]) -> dict[str, Any] | None:
    cut = shown_cut(run, steps, taught)
    if cut is None:
        return None
    return {
        "file": VIDEO_FILE,
        "caption": cut.caption,
        "rate": cut.rate,
        "steps": [shot.step.number for shot in cut.shots],
        "starts": [shot.start for shot in cut.shots],
    }


def render_if_missing(run: Run, on_event: Listener) -> None:
    """Leaves alone any file that is there. The page does without a video that can't be had soon."""
    steps, taught, path = read_steps(run), read_taught(run), run.path / VIDEO_FILE
    if not steps or video_track(run, steps, taught):
        return
    rate = frame_rate(PlaySettings.of(run).parsed_stage)
    if path.exists():
        problem = f"{path} is not a video of this run as it stands. `mario-llm video` replaces it."
    elif cut_run(steps, taught, rate=rate).frames > _LONGEST_RENDERED_MINUTES * 60 * rate:
        problem = f"It would last over {_LONGEST_RENDERED_MINUTES} minutes. `mario-llm video` renders it."
    else:
        try:
            # Under the run's lock: a play that is still going on renders its own video.
            with reopen_run(run.path):
                render_video(run, path, on_event=on_event)
            return
        except UsageError as error:
            problem = str(error)
    on_event(Notice(f"The page has no video. {problem}"))
