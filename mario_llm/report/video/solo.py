"""The picture of one run: the game, what is laid over it, and the panel."""

import numpy as np

from mario_llm.base.text import counted
from mario_llm.game.steps import Step
from mario_llm.report.video.canvas import Canvas, Pixels, zoomed
from mario_llm.report.video.cards import end_card, laid_over, lesson_card
from mario_llm.report.video.footage import Moment
from mario_llm.report.video.panel import Panel
from mario_llm.report.video.story import Story, outcome_title
from mario_llm.report.video.theme import SKY, VIOLET, Colour, outcome_colour
from mario_llm.report.video.widgets import badge

_ZOOM = 3
_BADGE_TOP = 120
_BADGE_FRAMES = 45


class SoloScene:
    def __init__(self, canvas: Canvas, story: Story) -> None:
        self._canvas, self._story = canvas, story
        steps = [shot.step for shot in story.cut.shots]
        self._attempts = steps[-1].attempt if story.cut.everything else 1
        self._has_rewinds = story.cut.everything and any(step.rewound for step in steps)
        self._has_tally = self._attempts > 1 or self._has_rewinds
        self._panel = Panel(canvas, story, self._has_tally)
        self._deaths = self._rewinds = 0
        self._badge: Pixels | None = None
        self._badge_frames = 0
        self._previous: Moment | None = None

    def show(self, moment: Moment) -> None:
        if moment is not self._previous:
            self._note_events(moment)
            self._show_game(moment)
        if self._has_tally:
            self._panel.tally.show(self._tally(moment.step))
        self._panel.show(moment)
        self._badge_frames -= 1
        self._previous = moment

    def _note_events(self, moment: Moment) -> None:
        previous, step = self._previous, moment.step
        if previous is None or step is not previous.step:
            self._begin(step, previous.step if previous else None)
        elif moment.lesson:
            self._panel.log.add_event(f"NEW {moment.lesson.kind.upper()}", VIOLET, moment.lesson.text)
        elif step.ending and moment.phase == "ending" and previous.phase == "playing":
            self._deaths += step.ending == "died"
            title, colour = outcome_title(step.ending), outcome_colour(step.ending)
            if step is self._story.cut.shots[-1].step:
                self._panel.log.add_event(title, colour)  # the end card is about to say it
            else:
                self._announce(title, colour)

    def _begin(self, step: Step, previous: Step | None) -> None:
        if self._has_rewinds and step.rewound:
            self._rewinds += 1
            self._announce(f"◀◀ REWIND {self._rewinds}", SKY)
        elif previous and step.attempt != previous.attempt:
            self._announce(f"ATTEMPT {step.attempt}", SKY)
        self._panel.log.add_step(step)

    def _announce(self, text: str, colour: Colour) -> None:
        self._panel.log.add_event(text, colour)
        self._badge, self._badge_frames = np.asarray(badge(text, colour)), _BADGE_FRAMES

    def _show_game(self, moment: Moment) -> None:
        if moment.lesson or moment.phase == "over":
            card = lesson_card(moment.lesson) if moment.lesson else end_card(self._story)
            self._canvas.paste(0, 0, laid_over(zoomed(moment.screen, _ZOOM), card))
            return
        self._canvas.paste(0, 0, moment.screen, _ZOOM)
        if self._badge is not None and self._badge_frames > 0:
            left = (moment.screen.shape[1] * _ZOOM - self._badge.shape[1]) // 4 * 2
            self._canvas.paste(left, _BADGE_TOP, self._badge)

    def _tally(self, step: Step) -> str:
        parts = [f"attempt {step.attempt} of {self._attempts}"] if self._attempts > 1 else []
        parts.append(counted(self._deaths, "death"))
        if self._has_rewinds:
            parts.append(counted(self._rewinds, "rewind"))
        return " · ".join(parts)
