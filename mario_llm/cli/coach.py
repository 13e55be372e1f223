"""`--coach` in a terminal."""

import queue
import re
import sys
import threading
from contextlib import suppress

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Event
from mario_llm.cli.display import Display
from mario_llm.cli.picture import Picture
from mario_llm.game.events import Started
from mario_llm.game.learning.corrections import Correction, Pause, correction_draft
from mario_llm.game.wording import FAILURES

_ANSWER = re.compile(
    r"(?:(?P<step>\d{1,9})\s*[:：])?(?P<text>.*?)(?:=>(?P<action>\D*)(?P<frames>\d{1,9})?\s*)?"
)
_HOW = (
    'Type a correction, or Enter to go on. "{step}: ..." picks its step, and "... => jump right 30" its move.'
)


class TerminalCoach:
    """Reads whole lines, which works alike in every terminal, with an IME, and from a pipe."""

    def __init__(self, display: Display) -> None:
        self.pause = threading.Event()
        self._display = display
        self._is_asking = False
        self._lines: queue.Queue[str | None] = queue.Queue()

    def on_event(self, event: Event) -> None:
        if isinstance(event, Started) and "coached" in event.labels:
            threading.Thread(target=self._read_lines, daemon=True).start()
            self._display.say("Press Enter at any time to pause and correct the last moves.", "yellow")
        self._display(event)

    def __call__(self, pause: Pause) -> Correction | None:
        display = self._display
        self._is_asking = True
        with display.paused():
            if display.console.is_terminal:
                display.console.print(Picture(pause.screen, 2 * len(pause.steps) + 6))
            display.say(f"Mario {FAILURES[pause.ending]}." if pause.ending else "Paused.", "bold")
            for step in pause.steps:
                display.say(f"Step {step.step}: {step.move}", "bold")
                if step.explanation or step.reason:
                    display.say(f"Saw: {step.explanation or '-'} Reason: {step.reason or '-'}")
            answer = self._ask([step.step for step in pause.steps])
        self._is_asking = False
        return answer

    def _ask(self, steps: list[int]) -> Correction | None:
        self._display.say(_HOW.format(step=steps[0]), "yellow")
        while line := self._next_line().strip():
            try:
                return _parse(line, steps)
            except UsageError as error:
                self._display.say(f"{error} Try again.", "red")
        return None

    def _next_line(self) -> str:
        while True:
            # On Windows an endless wait can't be interrupted.
            with suppress(queue.Empty):
                line = self._lines.get(timeout=0.2)
                if line is None:
                    self._lines.put(None)
                return line or ""

    def _read_lines(self) -> None:
        # Unbuffered, because a thread that waits in a buffered read can crash Python as it exits.
        with suppress(OSError, AttributeError, ValueError):
            source = sys.stdin.buffer.raw  # type: ignore[union-attr]
            while line := source.readline():
                if self._is_asking or not source.isatty():
                    self._lines.put(line.decode("utf-8-sig", "replace"))
                else:
                    self.pause.set()
        self._lines.put(None)


def _parse(line: str, steps: list[int]) -> Correction:
    parts = _ANSWER.fullmatch(line)
    if parts is None:
        raise UsageError("The correction must be one line.")
    step, frames = (int(parts[name]) if parts[name] else None for name in ("step", "frames"))
    if step is not None and step not in steps:
        raise UsageError(f"Choose among the steps {', '.join(map(str, steps))}.")
    action = (parts["action"] or "").strip().removesuffix(" for") or None
    correction = Correction(parts["text"].strip(), step, action, frames)
    correction_draft(correction.text, action, frames)
    return correction
