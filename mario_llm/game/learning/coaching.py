"""`--coach`: pause after a failure or on request, and take a correction."""

import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from mario_llm.base.errors import UsageError
from mario_llm.game import wording
from mario_llm.game.emulator import Game
from mario_llm.game.learning.corrections import Coach, Correction, Pause, PausedStep, correction_draft
from mario_llm.game.learning.notes import Place
from mario_llm.game.steps import Step
from mario_llm.memory.records import Draft
from mario_llm.store.journal import Journal


@dataclass
class Coaching:
    """Answers are logged, so a resumed run takes them from the log and asks nothing twice."""

    game: Game
    journal: Journal
    coach: Coach | None
    pause_requested: threading.Event | None
    logged_steps: int

    def after(self, last: Step, chances: Sequence[Step]) -> Draft | None:
        entry_id = f"coach/{last.number}"
        if entry_id not in self.journal:
            requested = self.pause_requested is not None and self.pause_requested.is_set()
            failed = last.ending in wording.FAILURES
            if self.coach is None or last.number < self.logged_steps or not (requested or failed):
                return None
            steps = tuple(
                PausedStep(step.number, step.explanation, step.reason, wording.move_and_result(step))
                for step in chances
            )
            answer = self.coach(Pause(last.ending if failed else None, self.game.screen(), steps))
            if self.pause_requested is not None:
                self.pause_requested.clear()
            if answer is not None:
                self._draft(answer, chances)  # a bad answer must not get into the log
            self.journal.append(entry_id, {"correction": answer and asdict(answer)})
        logged = (self.journal.get(entry_id) or {}).get("correction")
        return self._draft(Correction(**logged), chances) if logged else None

    def _draft(self, correction: Correction, chances: Sequence[Step]) -> Draft:
        by_number = {step.number: step for step in chances}
        step = by_number.get(correction.step or chances[-1].number)
        if step is None:
            raise UsageError(f"The coach chose step {correction.step}, which is not among {list(by_number)}.")
        place = Place.at(self.game.stage, step.before)
        return correction_draft(correction.text, correction.action, correction.frames, place)
