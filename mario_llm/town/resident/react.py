"""React to something new: go on, talk to someone, or change the plan."""

from dataclasses import dataclass

from mario_llm.llm.types import one_of
from mario_llm.town.resident.mind import Mind, read_choice
from mario_llm.town.resident.perceive import Sight, unexpired

_GO_ON, _CHANGE = "go on", "change plan"
_CONSIDER_AGAIN_AFTER = 45
_LOOK_UP_AGAIN_AFTER = 20


@dataclass(frozen=True)
class Intent:
    talk_to: str | None = None
    reason_to_change: str = ""


def react(mind: Mind, sight: Sight) -> Intent:
    if not (sight.changes or sight.people):
        return Intent()
    me, now = mind.me, mind.now
    seen = [*sight.changes, *(f"{name} is here, {activity}." for name, activity in sight.people.items())]
    intents = {f"talk to {name}": Intent(talk_to=name) for name in sight.people}
    # A small model chooses nearly by chance, and would drop its plan at the sight of any neighbour.
    if sight.changes or not mind.settings.is_brief:
        intents[_CHANGE] = Intent(reason_to_change=" ".join(sight.changes or seen))
    intents[_GO_ON] = Intent()
    reason = {} if mind.settings.is_brief else {"reason": mind.fields.prose(1)}
    choice = mind.ask(
        "react",
        reason | {"choice": one_of(intents)},
        lambda reply: read_choice(reply, "choice", intents),
        activity=me.activity,
        place=me.place,
        seen=seen,
        choices=list(intents),
        memories=mind.recall(*sight.changes, *sight.people, most=3 if mind.settings.is_brief else 6),
    )
    if sight.people:
        me.passed = unexpired(me.passed, now) | dict.fromkeys(sight.people, now + _CONSIDER_AGAIN_AFTER)
        me.looks_up_at = now + _LOOK_UP_AGAIN_AFTER
    return intents[choice or _GO_ON]
