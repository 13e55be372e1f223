"""Put each decision as a run's page shows it, with all that followed it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mario_llm.base.text import counted
from mario_llm.game import wording
from mario_llm.game.steps import Recalled, Step, Taught
from mario_llm.report.pages.calls import Call
from mario_llm.report.pages.figures import reach
from mario_llm.report.pages.texts import Texts

_CALL_ID = re.compile(r"(?P<purpose>step|lesson|reflection)/(?P<step>\d{1,9})\b")
_FRUITLESS = {
    "step": "Asked for the next move, which was not played",
    "lesson": "Asked for a lesson, and stored none",
    "reflection": "Reflected, and stored no advice",
}
_BUTTON_ORDER = ("left", "right", "A", "B")

type Aftermath = dict[str, Any]


def describe_step(step: Step, aftermath: Sequence[Aftermath], texts: Texts) -> dict[str, Any]:
    """Without its empty fields, which most are."""
    fields = {
        "attempt": step.attempt,
        "rewoundTo": step.parent if step.rewound else None,
        "action": step.action.word,
        "hold": counted(step.frames, "frame"),
        "pressed": [
            [[button for button in _BUTTON_ORDER if button in action.buttons], frames]
            for action, frames in step.buttons
        ],
        "sees": step.explanation,
        "reason": step.reason,
        "invalid": step.invalid,
        "way": f"x {step.before.x} → {step.after.x}",
        "motion": texts.add(wording.motion(step.before)),
        "reach": reach(step),
        "ending": step.ending,
        "recalled": [_describe_memory(memory, texts) for memory in step.recalled],
        "calls": list(step.calls),
        "aftermath": list(aftermath),
    }
    return {name: value for name, value in fields.items() if value not in (None, "", [])}


def aftermaths(
    steps: Sequence[Step], taught: Sequence[Taught], calls: Sequence[Call]
) -> dict[int, list[Aftermath]]:
    """What followed each step. Every call that is no step's own is in here, also one that came to nothing."""

    def nearest_step(number: int) -> int:
        return min(max(number, 1), len(steps))

    # The insights of one reflection share its calls.
    stored: dict[tuple[int, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for note in taught:
        stored[nearest_step(note.step), note.kind, note.calls].append(note.text)
    by_step: dict[int, list[Aftermath]] = defaultdict(list)
    for (number, kind, call_ids), notes in stored.items():
        by_step[number].append({"title": f"New {kind}", "kind": kind, "notes": notes, "calls": call_ids})

    used = {call_id for step in steps for call_id in step.calls}
    used |= {call_id for note in taught for call_id in note.calls}
    fruitless: dict[tuple[int, str], list[str]] = defaultdict(list)
    for call in calls:
        if call.id not in used:
            named = _CALL_ID.match(call.id)
            number, title = (
                (int(named["step"]), _FRUITLESS[named["purpose"]]) if named else (1, "Other calls")
            )
            fruitless[nearest_step(number), title].append(call.id)
    for (number, title), unused in fruitless.items():
        by_step[number].append({"title": title, "notes": [], "calls": unused})
    return by_step


def _describe_memory(memory: Recalled, texts: Texts) -> dict[str, Any]:
    place = {None: "matched by meaning", 0: "for here"}.get(memory.ahead, f"for {memory.ahead} px further on")
    facts = [place, "" if memory.action is None else wording.move(memory.action, memory.frames)]
    return {
        "title": f"{'failed ' if memory.failed else ''}{memory.kind} {memory.id}"
        + ("" if memory.shown else " (not in the prompt)"),
        "text": texts.add(memory.text),
        "facts": " · ".join(filter(None, facts)),
        "scores": [f"{name.replace('_', ' ')} {round(score, 2):g}" for name, score in memory.scores.items()],
    }
