"""Render a town as an MP4 or a GIF, a tick at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mario_llm.base.events import Listener, Working, ignore
from mario_llm.report.town.video.pace import END_CARD_FRAMES, FRAMES_A_SECOND, Cut, cut_town
from mario_llm.report.town.video.panel import Panel
from mario_llm.report.town.video.scene import Scene
from mario_llm.report.town.video.story import Story
from mario_llm.report.town.video.wording import end_card
from mario_llm.report.video.canvas import Canvas, Encoding
from mario_llm.report.video.cards import laid_over
from mario_llm.report.video.output import TASK, counting, writing
from mario_llm.report.video.theme import HEIGHT
from mario_llm.store.run import Run
from mario_llm.town.archive import unfold, unfounded

_ENCODING = Encoding(frames_a_second=FRAMES_A_SECOND, rate_factor=28, most_kilobits_a_second=1450)
# A GIF takes many times the bytes for each second in which a crowd moves.
_GIF_SHARE, _CROWD = 0.4, 8


def render_town(run: Run, out: Path, on_event: Listener = ignore) -> Path:
    story = Story.of(run)
    is_heavy = out.suffix.lower() == ".gif" and story.report.residents >= _CROWD
    cut = cut_town(story, _GIF_SHARE if is_heavy else 1)
    with writing(out, _ENCODING) as canvas:
        for _ in zip(counting(cut.frames, on_event), _painting(canvas, run, story, cut), strict=True):
            canvas.add_frame()
    on_event(Working(TASK, cut.frames, cut.frames))
    return out


def _painting(canvas: Canvas, run: Run, story: Story, cut: Cut) -> Iterator[None]:
    """Pauses whenever the canvas holds the next frame."""
    town = unfounded(run)
    scene = Scene(canvas, town)
    panel = Panel(canvas, story, cut.caption, scene.colours, scene.short_names)
    ticks = unfold(run, town)
    scene.follow(next(ticks))
    # A town that is still running may have more ticks by now.
    for shot, tick in zip(cut.shots, ticks, strict=False):
        scene.follow(tick)
        if shot.frames:
            panel.begin(town)
        for frame in range(shot.frames):
            beat = shot.beat_at(frame)
            scene.show(shot, frame, beat)
            panel.show(shot, frame, beat)
            yield
    scene.show(cut.shots[-1], cut.shots[-1].frames - 1, beat=None)
    card = end_card(story, cut.caption)
    canvas.paste(0, 0, laid_over(np.asarray(scene.stage.picture), card, (HEIGHT - card.height) // 2))
    for _ in range(END_CARD_FRAMES):
        panel.show_end()
        yield
