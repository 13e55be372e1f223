"""Plan just in time: only the level that has run out, and only for now."""

from typing import Any

from mario_llm.models.schemas import one_of
from mario_llm.town import day_plan, schedule
from mario_llm.town.clock import on_tick
from mario_llm.town.fields import read_activity, read_choice, read_number
from mario_llm.town.mind import Mind
from mario_llm.town.state import Part, after, current
from mario_llm.town.steps import plan_steps

_LENGTHS = (15, 30, 60)
_USUAL_LENGTH = 30


def plan(mind: Mind, reason_to_change: str = "") -> None:
    """Afterwards the resident has a step to take here, or a place to walk to."""
    me, now = mind.me, mind.now
    me.appointments = tuple(appointment for appointment in me.appointments if appointment.end > now)
    if me.summary_is_due and mind.settings.remembers:
        day_plan.renew_summary(mind)
    me.summary_is_due = False
    if mind.settings.plans and not me.day:
        day_plan.plan_day(mind)
    intended = current(me.hours, now) or current(me.day, now)
    if reason_to_change or intended is None:
        _choose_next(mind, reason_to_change)
    elif not mind.can_reach(intended.place):
        hours = mind.scenario.place[intended.place].opening_hours
        _choose_next(mind, f"{intended.place} is closed. It is open {hours}.")
    elif current(me.hours, now) is None:
        day_plan.plan_hours(mind, intended)
    hour = current(me.hours, now)
    if hour is not None and hour.place == me.place and current(me.steps, now) is None:
        plan_steps(mind, hour)


def _choose_next(mind: Mind, reason: str) -> None:
    """Something else from now on. The rest of the plan follows it."""
    me, now = mind.me, mind.now
    places = [place for place in dict.fromkeys((me.place, *mind.places())) if mind.can_reach(place)]

    def part(activity: str, place: str, minutes: int) -> Part:
        end = now + mind.scenario.walk(me.place, place) + on_tick(minutes)
        promises = (schedule.with_the_way_there(promise, now).start for promise in me.appointments)
        ends = [end, me.bedtime, *(start for start in promises if start > now)]
        return Part(start=now, end=min(ends), activity=activity, place=place)

    def read(reply: dict[str, Any]) -> Part:
        minutes = read_number(reply, "minutes", _LENGTHS[0], _LENGTHS[-1]) or _USUAL_LENGTH
        return part(read_activity(reply, "activity"), read_choice(reply, "place", places), minutes)

    # Reminded of its plans, a small model keeps to them whatever has happened.
    recalls = not (reason and mind.settings.is_brief)
    chosen = mind.ask(
        "next",
        {
            "activity": mind.fields.activity(is_future=bool(reason)),
            "place": one_of(places),
            "minutes": one_of(_LENGTHS),
        },
        read,
        reason=reason,
        activity=me.activity,
        place=me.place,
        places=[mind.describe(place) for place in places],
        memories=mind.recall(reason or f"What {mind.name} means to do today", most=5) if recalls else [],
    ) or part("passing the time", places[0], _USUAL_LENGTH)
    me.hours, me.steps = (chosen, *after(me.hours, chosen.end)), ()
