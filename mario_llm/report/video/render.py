"""Render a run, or a race of runs, as an MP4 or a GIF."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Working, ignore
from mario_llm.base.files import replacing
from mario_llm.report.video.canvas import Canvas
from mario_llm.report.video.footage import moments
from mario_llm.report.video.gif import open_gif
from mario_llm.report.video.mp4 import open_mp4
from mario_llm.report.video.race import MAX_RUNS, lay_out_lanes
from mario_llm.report.video.solo import SoloScene
from mario_llm.report.video.story import Story
from mario_llm.report.video.theme import HEIGHT, WIDTH
from mario_llm.report.video.widgets import blank
from mario_llm.store.run import Run

_TASK = "Rendering the video"
_FRAMES_BETWEEN_EVENTS = 30
_MAX_FOLDER_CHARACTERS = 20


def render_video(run: Run, out: Path, deaths: bool | None = None, on_event: Listener = ignore) -> Path:
    """Write the run to `out`, an .mp4 or a .gif. `cut_run` says what `deaths` shows."""
    story = Story.of(run, deaths)
    with (
        _writing(out, games=1, stamp=story.cut.stamp) as canvas,
        closing(moments(story.stage, story.cut)) as footage,
    ):
        scene = SoloScene(canvas, story)
        for _, moment in zip(_counting(story.cut.frames, on_event), footage, strict=True):
            scene.show(moment)
            canvas.add_frame()
    on_event(Working(_TASK, story.cut.frames, story.cut.frames))
    return out


def render_race(runs: Sequence[Run], out: Path, on_event: Listener = ignore) -> Path:
    """Write the best paths of the runs side by side. Those that end early hold their last frame."""
    if not 2 <= len(runs) <= MAX_RUNS:
        raise UsageError(f"A race takes 2 to {MAX_RUNS} runs, not {len(runs)}.")
    stories = _told_apart([Story.of(run, deaths=False) for run in runs], runs)
    frames = max(story.cut.frames for story in stories)
    with _writing(out, games=len(runs)) as canvas, ExitStack() as stack:
        lanes = lay_out_lanes(canvas, stories)
        footages = [stack.enter_context(closing(moments(story.stage, story.cut))) for story in stories]
        # Entered last, so that no thread is still inside an emulator when that is closed.
        pool = stack.enter_context(ThreadPoolExecutor(min(len(runs), os.process_cpu_count() or 1)))
        for _ in _counting(frames, on_event):
            for lane, moment in zip(lanes, pool.map(lambda it: next(it, None), footages), strict=True):
                if moment is not None:
                    lane.show(moment)
            canvas.add_frame()
    on_event(Working(_TASK, frames, frames))
    return out


def _told_apart(stories: Sequence[Story], runs: Sequence[Run]) -> list[Story]:
    """Runs of one player get their folders' names, or if those are alike or long, their lanes' numbers."""
    names, folders = [story.name for story in stories], [run.path.resolve().name for run in runs]
    is_telling = len(set(folders)) == len(runs) and max(map(len, folders)) <= _MAX_FOLDER_CHARACTERS
    return [
        replace(story, name=f"{story.name} ({folder if is_telling else f'run {lane}'})")
        if names.count(story.name) > 1
        else story
        for lane, (story, folder) in enumerate(zip(stories, folders, strict=True), 1)
    ]


def _counting(frames: int, on_event: Listener) -> Iterator[int]:
    for frame in range(frames):
        if frame % _FRAMES_BETWEEN_EVENTS == 0:
            on_event(Working(_TASK, frame, frames))
        yield frame


@contextmanager
def _writing(out: Path, games: int, stamp: str = "") -> Iterator[Canvas]:
    suffix = out.suffix.lower()
    if suffix not in (".mp4", ".gif"):
        raise UsageError(f"Can't write a video as {out}. Give --out a name that ends in .mp4 or .gif.")
    try:
        if out.is_dir():
            raise UsageError(f"{out} is a directory. Give --out the name of a file.")
        if not out.parent.exists():
            out.parent.mkdir(parents=True)
        with replacing(out) as scratch:
            scratch.touch()  # FFmpeg opens its file only when it has frames to write
            opening = open_mp4(scratch, games, stamp) if suffix == ".mp4" else open_gif(scratch, games)
            with opening as canvas:
                canvas.paste(0, 0, np.asarray(blank(WIDTH, HEIGHT)))
                yield canvas
    except OSError as error:
        raise UsageError(f"Can't write {out}: {error.strerror or error}. Choose another --out.") from error
