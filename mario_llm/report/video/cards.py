"""Cards laid over the halted game: a lesson, and the outcome."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from mario_llm.game.steps import Taught
from mario_llm.report.video.canvas import Pixels, put
from mario_llm.report.video.story import Story, how_far, outcome_title
from mario_llm.report.video.text import Typeface, bold_to_fit, typeface
from mario_llm.report.video.theme import BACKGROUND, GOLD, PALE, VIOLET, WHITE, Colour, outcome_colour
from mario_llm.report.video.widgets import blank

_WIDTH = 640
TEXT_WIDTH = 576
_PADDING = 28
_BORDER = 4
_GAP = 10
# Below the game's score, and above the ground where Mario most often is.
_TOP = 120

type Paragraph = tuple[str, Colour, Typeface, int]
"""Text, its colour, its face and its most lines."""


def lesson_card(lesson: Taught) -> Image.Image:
    title = (f"★ NEW {lesson.kind.upper()}", VIOLET, typeface(22, bold=True), 1)
    return framed(VIOLET, [title, (lesson.text, WHITE, typeface(28), 9)])


def end_card(story: Story) -> Image.Image:
    title, colour = outcome_title(story.outcome), outcome_colour(story.outcome)
    last, best = story.cut.shots[-1].step, story.best
    reached = story.place
    if story.outcome != "cleared":
        far = how_far(last.progress, last.best_distance)
        reached = f"{far} {'into' if last.progress is None else 'of'} {story.place}"
    if best.rank > last.rank:
        best_end = "cleared" if best.ending == "cleared" else how_far(best.progress, best.best_distance)
        reached += f" (best try: {best_end})"
    return framed(
        colour,
        [
            (title, colour, bold_to_fit(title, TEXT_WIDTH, 64, 32), 1),
            (story.name, WHITE, bold_to_fit(story.name, TEXT_WIDTH, 30, 20), 2),
            (reached, WHITE, typeface(24), 2),
            (story.totals, PALE, typeface(20), 2),
            (" · ".join(story.labels), GOLD, typeface(20, bold=True), 2),
            (story.cut.caption, PALE, typeface(20), 2),
        ],
    )


def laid_over(game: Pixels, card: Image.Image, top: int = _TOP) -> Pixels:
    picture = game // 2
    put(picture, (game.shape[1] - card.width) // 2, top, np.asarray(card))
    return picture


def framed(border: Colour, paragraphs: Sequence[Paragraph]) -> Image.Image:
    wrapped = [(face.wrap(text, TEXT_WIDTH, most), colour, face) for text, colour, face, most in paragraphs]
    wrapped = [paragraph for paragraph in wrapped if paragraph[0]]
    height = sum(len(lines) * face.line_height + _GAP for lines, _, face in wrapped) - _GAP + 2 * _PADDING
    image = blank(_WIDTH, height, border)
    image.paste(BACKGROUND, (_BORDER, _BORDER, _WIDTH - _BORDER, height - _BORDER))
    y = _PADDING
    for lines, colour, face in wrapped:
        for line in lines:
            face.draw_centred(image, y, line, colour)
            y += face.line_height
        y += _GAP
    return image
