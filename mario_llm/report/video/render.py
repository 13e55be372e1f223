"""Render a run, or a race of runs, as an MP4 or a GIF."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import repeat
from pathlib import Path

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Notice, Working, ignore
from mario_llm.game.settings import scoring_of
from mario_llm.report.video.canvas import Encoding
from mario_llm.report.video.footage import Moment, moments
from mario_llm.report.video.output import TASK, counting, writing
from mario_llm.report.video.race import MAX_RUNS, lay_out_lanes
from mario_llm.report.video.solo import SoloScene
from mario_llm.report.video.story import Story
from mario_llm.store.run import Run

# Keeps the busiest stage under 12 MB a minute.
_KILOBITS_A_SECOND_FOR_A_GAME = 1450
_MAX_FOLDER_CHARACTERS = 20


def render_video(run: Run, out: Path, deaths: bool | None = None, on_event: Listener = ignore) -> Path:
    """Write the run to `out`, an .mp4 or a .gif. `cut_run` says what `deaths` shows."""
    story = Story.of(run, deaths)
    with (
        writing(out, _encoding(story.cut.rate, games=1), stamp=story.cut.stamp) as canvas,
        closing(moments(story.stage, story.cut)) as footage,
    ):
        scene = SoloScene(canvas, story)
        for _, moment in zip(counting(story.cut.frames, on_event), footage, strict=True):
            scene.show(moment)
            canvas.add_frame()
    on_event(Working(TASK, story.cut.frames, story.cut.frames))
    return out


def render_race(runs: Sequence[Run], out: Path, on_event: Listener = ignore) -> Path:
    """Write the best paths of the runs side by side. Those that end early hold their last frame."""
    if not 2 <= len(runs) <= MAX_RUNS:
        raise UsageError(f"A race takes 2 to {MAX_RUNS} runs, not {len(runs)}.")
    stories = _told_apart([Story.of(run, deaths=False) for run in runs], runs)
    stories = _with_versions(stories, runs, on_event)
    rate = max(story.cut.rate for story in stories)
    frames = max(story.cut.frames * rate // story.cut.rate for story in stories)
    with writing(out, _encoding(rate, games=len(runs))) as canvas, ExitStack() as stack:
        lanes = lay_out_lanes(canvas, stories)
        footages = [stack.enter_context(closing(moments(story.stage, story.cut))) for story in stories]
        paced = [_paced(it, story.cut.rate, rate) for it, story in zip(footages, stories, strict=True)]
        # Entered last, so that no thread is still inside an emulator when that is closed.
        pool = stack.enter_context(ThreadPoolExecutor(min(len(runs), os.process_cpu_count() or 1)))
        for _ in counting(frames, on_event):
            for lane, moment in zip(lanes, pool.map(lambda it: next(it, None), paced), strict=True):
                if moment is not None:
                    lane.show(moment)
            canvas.add_frame()
    on_event(Working(TASK, frames, frames))
    return out


def _paced(footage: Iterator[Moment], own_rate: int, rate: int) -> Iterator[Moment]:
    """Beside a faster game, some frames are shown twice, so that each keeps its true speed."""
    for frame, moment in enumerate(footage):
        yield from repeat(moment, (frame + 1) * rate // own_rate - frame * rate // own_rate)


def _with_versions(stories: list[Story], runs: Sequence[Run], on_event: Listener) -> list[Story]:
    """Runs that were played by different rules say so, on every frame."""
    versions = [scoring_of(run) for run in runs]
    if len(set(versions)) == 1:
        return stories
    on_event(Notice("These runs differ in scoring version, so the race is not like for like."))
    return [
        replace(story, labels=(*story.labels, f"scoring v{version}"))
        for story, version in zip(stories, versions, strict=True)
    ]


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


def _encoding(rate: int, games: int) -> Encoding:
    return Encoding(
        frames_a_second=rate,
        # Without the tools made for camera footage, this looks as x264's default does.
        rate_factor=32,
        most_kilobits_a_second=_KILOBITS_A_SECOND_FOR_A_GAME * games,
        # Two thirds turn a lone game's 3x into an exact 2x. A race's games are small already.
        gif_zoom=2 / 3 if games == 1 else 1,
    )
