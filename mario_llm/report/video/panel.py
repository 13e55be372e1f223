"""The column beside the game: who plays, how far, which buttons, and why."""

from functools import partial

import numpy as np
from PIL import Image

from mario_llm.report.video.canvas import Canvas, Slot
from mario_llm.report.video.footage import Moment
from mario_llm.report.video.log import Log
from mario_llm.report.video.story import Story, how_far
from mario_llm.report.video.text import bold_to_fit, typeface
from mario_llm.report.video.theme import HEIGHT, MUTED, PALE, WHITE, WIDTH
from mario_llm.report.video.widgets import (
    CONTROLLER_SIZE,
    blank,
    controller,
    draw_heading,
    draw_labels,
    line_of_text,
    progress_bar,
)

_LEFT = 792
_WIDTH = WIDTH - _LEFT - 24
_EXPLANATION_SIZE, _EXPLANATION_LINES = 18, 4


class Panel:
    def __init__(self, canvas: Canvas, story: Story, has_tally: bool) -> None:
        fixed = blank(_WIDTH, HEIGHT)
        y = _draw_header(fixed, story)

        self.tally = Slot(canvas, _LEFT, y, partial(line_of_text, _WIDTH, 17, False, colour=WHITE))
        y += 32 if has_tally else 6

        pad_width, pad_height = CONTROLLER_SIZE
        bar_width = _WIDTH - pad_width - 24
        self._far = Slot(canvas, _LEFT, y - 2, partial(line_of_text, bar_width, 40, True, colour=WHITE))
        self._bar = Slot(canvas, _LEFT, y + 58, partial(progress_bar, bar_width))
        self._controller = Slot(canvas, _LEFT + _WIDTH - pad_width, y, controller)
        y += pad_height + 14

        self._explanation = None
        if story.sees and any(shot.step.explanation for shot in story.cut.shots):
            y = draw_heading(fixed, y, "WHAT IT SEES")
            self._explanation = Slot(canvas, _LEFT, y, _explanation)
            y += _EXPLANATION_LINES * typeface(_EXPLANATION_SIZE).line_height + 8
        has_reasons = any(shot.step.reason for shot in story.cut.shots)
        y = draw_heading(fixed, y, "WHAT IT DOES, AND WHY" if has_reasons else "MOVES")
        self.log = Log(canvas, _LEFT, y, _WIDTH, HEIGHT - y)
        canvas.paste(_LEFT, 0, np.asarray(fixed))

    def show(self, moment: Moment) -> None:
        self._far.show(how_far(moment.progress, moment.distance))
        if moment.progress is not None:
            self._bar.show(moment.progress)
        self._controller.show(moment.pressed)
        if self._explanation:
            self._explanation.show(moment.step.explanation)
        self.log.scroll()


def _draw_header(image: Image.Image, story: Story) -> int:
    y = bold_to_fit(story.name, _WIDTH, 32, 20).draw_wrapped(image, 0, 14, story.name, WHITE, 2)
    face = typeface(17)
    face.draw(image, _WIDTH - face.width("mario-llm"), y, "mario-llm", MUTED)
    y = face.draw_wrapped(image, 0, y, f"{story.place} · {story.protocol} protocol", PALE)
    y = draw_labels(image, y + 8, story.labels, 15) + 2
    return face.draw_wrapped(image, 0, y, story.cut.caption, WHITE, 2)


def _explanation(text: str) -> Image.Image:
    face = typeface(_EXPLANATION_SIZE)
    image = blank(_WIDTH, _EXPLANATION_LINES * face.line_height)
    face.draw_wrapped(image, 0, 0, text, PALE, _EXPLANATION_LINES)
    return image
