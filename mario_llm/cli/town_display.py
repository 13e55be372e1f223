"""Standard error while a town runs: all that is said, and a bar for its clock."""

from mario_llm.base.events import Event, Working
from mario_llm.base.text import counted, dollars
from mario_llm.cli.display import Display
from mario_llm.town.events import TownTicked

_MOST_DOINGS = 5
"""In a larger town they would drown the speech."""


class TownDisplay(Display):
    def __init__(self) -> None:
        super().__init__()
        self._is_crowded = False
        self._has_named_run = False

    def __call__(self, event: Event) -> None:
        if not isinstance(event, TownTicked):
            super().__call__(event)
            return
        if not self._has_named_run:
            self._has_named_run = True
            self.say(f"Writing to {event.run}", "dim")
        self._is_crowded |= len(event.doings) > _MOST_DOINGS
        for name, place, activity in () if self._is_crowded else event.doings:
            where = "" if activity.endswith(place) else f" ({place})"
            self.say(f"{event.time}  {name}: {activity}{where}", "dim")
        for speaker, listener, text in event.said:
            self.say(f'{event.time}  {speaker} to {listener}: "{text}"', "cyan")
        calls, fallbacks = counted(event.calls, "call"), counted(event.fallbacks, "fallback")
        spent = f"{calls}, {fallbacks}, {dollars(event.cost_usd)}"
        if self.is_live:
            super().__call__(Working(f"{event.time}, {spent}", event.hours, event.total_hours))
        elif event.hours.is_integer():
            self.say(f"{event.hours:g} of {event.total_hours:g} h: {spent}")
