"""The picture of a race: a lane for each run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from mario_llm.report.video.canvas import Canvas, Slot
from mario_llm.report.video.footage import Moment
from mario_llm.report.video.story import Story, how_far, outcome_title
from mario_llm.report.video.text import Typeface, bold_to_fit, typeface
from mario_llm.report.video.theme import HEIGHT, PALE, WHITE, WIDTH, Colour, outcome_colour
from mario_llm.report.video.widgets import BAR_HEIGHT, blank, draw_labels, progress_bar

MAX_RUNS = 9


@dataclass(frozen=True)
class _Grid:
    columns: int
    zoom: float
    text_size: int
    lane: tuple[int, int]
    caption: tuple[int, int, int, int]
    """Its x, y, width and height within the lane."""


def _grid(runs: int) -> _Grid:
    if runs == 2:
        return _Grid(2, 2, 18, (512, 680), (0, 492, 512, 188))
    if runs == 3:
        return _Grid(3, 1.5, 16, (384, 560), (0, 372, 384, 188))
    if runs == 4:
        return _Grid(2, 1.5, 16, (640, 360), (398, 14, 228, 332))
    return _Grid(3, 1, 12, (426, 240), (264, 6, 154, 228))


def lay_out_lanes(canvas: Canvas, stories: Sequence[Story]) -> list["Lane"]:
    grid = _grid(len(stories))
    rows = -(-len(stories) // grid.columns)
    xs = _spread(grid.columns, grid.lane[0], WIDTH)
    ys = _spread(rows, grid.lane[1], HEIGHT)
    return [
        Lane(canvas, story, grid, xs[index % grid.columns], ys[index // grid.columns])
        for index, story in enumerate(stories)
    ]


def _spread(count: int, size: int, room: int) -> list[int]:
    gap = (room - count * size) / (count + 1)
    return [int(gap + index * (size + gap)) // 2 * 2 for index in range(count)]


class Lane:
    def __init__(self, canvas: Canvas, story: Story, grid: _Grid, x: int, y: int) -> None:
        self._canvas, self._story, self._zoom, self._x, self._y = canvas, story, grid.zoom, x, y
        left, top, width, height = grid.caption
        left, top, size = x + left, y + top, grid.text_size

        self._bar = Slot(canvas, left, top, partial(progress_bar, width))
        status_face = typeface(size * 3 // 2, bold=True)
        self._status = Slot(canvas, left, top + BAR_HEIGHT + 4, partial(_status, width, status_face))
        used = BAR_HEIGHT + 4 + status_face.line_height
        canvas.paste(left, top + used, np.asarray(_introduction(story, size, width, height - used)))
        self._previous: Moment | None = None

    def show(self, moment: Moment) -> None:
        if moment is self._previous:
            return
        self._previous = moment
        outcome = self._story.outcome
        is_out = moment.phase == "over" and outcome != "cleared"
        self._canvas.paste(self._x, self._y, moment.screen // 2 if is_out else moment.screen, self._zoom)
        if moment.progress is not None:
            self._bar.show(moment.progress)
        far = how_far(moment.progress, moment.distance)
        if moment.phase == "playing":
            self._status.show(far, WHITE)
        else:
            self._status.show(f"{far} · {outcome_title(outcome)}", outcome_colour(outcome))


def _status(width: int, largest: Typeface, text: str, colour: Colour) -> Image.Image:
    image = blank(width, largest.line_height)
    face = bold_to_fit(text, width, largest.size, 8)
    face.draw_wrapped(image, 0, (largest.line_height - face.line_height) // 2, text, colour)
    return image


def _introduction(story: Story, size: int, width: int, height: int) -> Image.Image:
    image, face = blank(width, height), typeface(size)
    y = bold_to_fit(story.name, width, size * 4 // 3, size).draw_wrapped(image, 0, 0, story.name, WHITE, 3)
    y = draw_labels(image, y + 4, story.labels, size - 2)
    y = face.draw_wrapped(image, 0, y, story.cut.caption, WHITE, 3)
    face.draw_wrapped(image, 0, y, f"{story.place} · {story.protocol}", PALE)
    return image
