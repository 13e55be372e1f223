"""Plan: the day in a few parts, a part by the hour, and an hour in steps. Each is made when it is due."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from mario_llm.core.files import lower_keys
from mario_llm.llm.caller import InvalidReply
from mario_llm.llm.types import Schema, object_of, one_of, text_in
from mario_llm.town.clock import DAY, HOUR, TICK, next_time, on_tick, parse_time, time_of_day
from mario_llm.town.resident.mind import (
    DOING,
    FROM_HOUR,
    IN_TURN,
    PLAIN_EMOJI,
    WILL_DO,
    Mind,
    read_activity,
    read_choice,
    read_emoji,
    read_number,
    read_text,
    read_time,
)
from mario_llm.town.scenario import IDLE, address, names_in
from mario_llm.town.world import MAX_SUMMARY_CHARACTERS, Part, Resident, Step, after, before, current

_PARTS = 8
_BRIEF_WINDOWS = (1, 6, 12, 18, 26)
"""In half hours from now."""
_HOURS_AT_ONCE = 4
_HALF_HOUR = 30
_LATEST_BEDTIME = 3 * HOUR
_BEDTIMES_SPAN = 7 * HOUR
_WAKING_TIMES = range(4 * HOUR, 11 * HOUR + 1, _HALF_HOUR)
_RECENT_PAST = 4 * HOUR
_TIME_TO_GET_THERE = 15
_SHORTEST_LAST_HOUR, _THRIFTY_LAST_HOUR = 20, 35
_LENGTHS = (15, 30, 60)
_USUAL_LENGTH = 30
_USUAL_PART = 2 * HOUR

_MINUTES_A_STEP = {"full": 12, "brief": 15}
_STEP_LENGTHS = (5, 10, 15)
_MOST_STEPS = 7
_OFFERED_SPOTS = 24
_MAX_STATE_CHARACTERS = 60
_ROUTINE_IMPORTANCE = 1
_TEXT = {"type": "string"}
_BRIEF_ENDINGS = {"unchanged": "", "back to normal": IDLE}
"""Asked for a state in its own words, a small model writes the name of the spot."""


def plan(mind: Mind, reason_to_change: str) -> None:
    """Before bedtime, it leaves the resident a step to take here, or a place to walk to."""
    me, now = mind.me, mind.now
    can_go_on = current(me.steps, now) and mind.can_reach(me.place) and not reason_to_change
    if can_go_on or now >= me.bedtime:
        return
    me.appointments = tuple(appointment for appointment in me.appointments if appointment.end > now)
    if me.summary_is_due and mind.settings.remembers:
        _renew_summary(mind)
    me.summary_is_due = False
    if mind.settings.plans and not me.day:
        _plan_day(mind)
    intended = current(me.hours, now) or current(me.day, now)
    if reason_to_change or intended is None:
        _choose_next(mind, reason_to_change)
    elif not mind.can_reach(intended.place):
        hours = mind.scenario.place[intended.place].opening_hours
        # It would hardly be open a quarter of an hour later.
        wait = min(HOUR, intended.end - now) if mind.is_thrifty else 0
        _choose_next(mind, f"{intended.place} is closed. It is open {hours}.", wait)
    elif current(me.hours, now) is None:
        _plan_hours(mind, intended)
    hour = current(me.hours, now)
    if hour is not None and hour.place == me.place and current(me.steps, now) is None:
        _plan_steps(mind, hour, is_routine=not reason_to_change)


def add_appointment(mind: Mind, appointment: Part) -> None:
    """Work an appointment of today into the plan, whatever else was planned for that time."""
    me = mind.me
    if me.day and appointment.start < next_time(_LATEST_BEDTIME, mind.now + 1):
        part = _with_the_way_there(appointment, mind.now)
        me.day = spliced(me.day, part)
        me.bedtime = max(me.bedtime, part.end)
        me.cut_plans(part.start)


def departures(me: Resident, now: int) -> list[int]:
    """When they must set out for each appointment that is still to come."""
    return [_with_the_way_there(each, now).start for each in me.appointments if each.start > now]


def _renew_summary(mind: Mind) -> None:
    memories = mind.recall(f"What matters most to {mind.name}", "Recent plans, news and feelings", most=10)
    summary = mind.ask(
        "summary",
        {"summary": mind.fields.prose(4, "I am")},
        lambda reply: read_text(reply, "summary", MAX_SUMMARY_CHARACTERS),
        memories=memories,
    )
    mind.summary = mind.me.summary = summary or mind.summary


def _plan_day(mind: Mind) -> None:
    me, calendar, places = mind.me, mind.scenario.calendar, mind.places()
    latest = next_time(_LATEST_BEDTIME, mind.now + 1)
    bedtimes = [time for time in range(latest - _BEDTIMES_SPAN, latest + 1, _HALF_HOUR) if time > mind.now]
    promised = [appointment for appointment in me.appointments if appointment.start < latest]
    fields: dict[str, Schema] = {}
    # Every half hour for every part would be some 300 choices, which servers may refuse.
    lists_times = mind.settings.is_brief or mind.context.request_version == 1
    for number, starts in enumerate(_start_times(mind, latest), 1):
        fields[f"start_{number}"] = one_of(map(time_of_day, starts)) if lists_times or number == 1 else _TEXT
        fields[f"activity_{number}"] = mind.fields.activity(_opening_at(starts[len(starts) // 2]))
        fields[f"place_{number}"] = one_of(places)
    count = len(fields) // 3
    fields["bedtime"] = one_of(map(time_of_day, bedtimes))
    fields["wake_up"] = one_of(map(time_of_day, _WAKING_TIMES))
    day = mind.ask(
        "day",
        fields,
        lambda reply: _read_day(reply, count, places, mind.now, bedtimes, lists_times),
        count=count,
        place=me.place,
        work=mind.person.work or "",
        places=[mind.describe(place) for place in places],
        appointments=[f"{time_of_day(part.start)}, {part.place}: {part.activity}" for part in promised],
        memories=mind.recall(f"Plans and events for {calendar.day(mind.now)}", "Daily habits and work"),
    )
    if day is None:
        me.day = (Part(start=mind.now, end=me.bedtime, activity="passing the time", place=me.place),)
    else:
        me.day, me.bedtime, me.wakes = day
    for appointment in promised:
        add_appointment(mind, appointment)
    if day is not None:
        outline = "; ".join(f"{time_of_day(p.start)} {p.activity} ({p.place})" for p in me.day)
        mind.remember("plan", f"My plan for {calendar.day(mind.now)}: {outline}.")


def _opening_at(minute: int) -> str:
    begun = [hour for hour in FROM_HOUR if hour * HOUR <= minute % DAY]
    return FROM_HOUR[max(begun or FROM_HOUR)]


def _start_times(mind: Mind, latest: int) -> list[list[int]]:
    """The choices for each part. A small model keeps no order, so each of its parts has a window."""
    later = list(range(mind.now - mind.now % _HALF_HOUR + _HALF_HOUR, latest, _HALF_HOUR))
    if not mind.settings.is_brief:
        return [[mind.now], *[later] * min(_PARTS - 1, len(later))]
    return [
        [mind.now],
        *filter(None, (later[start:end] for start, end in itertools.pairwise(_BRIEF_WINDOWS))),
    ]


def _read_day(
    reply: dict[str, Any], count: int, places: list[str], now: int, bedtimes: list[int], lists_times: bool
) -> tuple[tuple[Part, ...], int, int]:
    """Its parts, the bedtime and the next waking."""

    def moment(number: int) -> int:
        field = f"start_{number}"
        # Left to write its own, a small model counts on past 24:00. Such a part follows the one before.
        if not lists_times and parse_time(reply.get(field)) is None:
            return now if number == 1 else moment(number - 1) + _USUAL_PART
        return now - _RECENT_PAST + (read_time(reply, field) - now + _RECENT_PAST) % DAY

    parts = [
        Part(
            start=moment(number),
            end=0,
            activity=read_activity(reply, f"activity_{number}"),
            place=read_choice(reply, f"place_{number}", places),
        )
        for number in range(1, count + 1)
        if text_in(reply, f"activity_{number}", 10)
    ]
    if not parts:
        raise InvalidReply('it has no text in "activity_1"')
    # Noon before the night is the middle of the wrong answers on either side.
    wanted = next_time(read_time(reply, "bedtime"), bedtimes[-1] - 15 * HOUR)
    bedtime = min(max(wanted, bedtimes[0]), bedtimes[-1])
    waking = min(max(read_time(reply, "wake_up"), _WAKING_TIMES[0]), _WAKING_TIMES[-1])
    return in_order(parts, now, bedtime), bedtime, next_time(waking, bedtime)


def _plan_hours(mind: Mind, part: Part) -> None:
    """The rest of this part of the day, or its next few hours."""
    most_hours = 2 if mind.settings.is_brief else _HOURS_AT_ONCE
    shortest = _THRIFTY_LAST_HOUR if mind.is_thrifty else _SHORTEST_LAST_HOUR
    borders = _hour_borders(mind.now, part.end, shortest)[: most_hours + 1]
    spans = list(itertools.pairwise(borders))
    keys = [f"hour_{number}" for number in range(1, len(spans) + 1)]
    activities = None
    if len(spans) > 1:
        activities = mind.ask(
            "hours",
            dict(zip(keys, map(mind.fields.activity, IN_TURN), strict=False)),
            lambda reply: [read_activity(reply, key) for key in keys],
            activity=part.activity,
            place=part.place,
            hours=[f"{time_of_day(start)}-{time_of_day(end)}" for start, end in spans],
            memories=[] if mind.settings.is_brief else mind.recall(part.activity, most=4),
        )
    mind.me.hours = tuple(
        Part(start=start, end=end, activity=activity, place=part.place)
        for (start, end), activity in zip(spans, activities or itertools.repeat(part.activity), strict=False)
    )


def _choose_next(mind: Mind, reason: str, least_minutes: int = 0) -> None:
    """Something else from now on. The rest of the plan follows it."""
    me, now = mind.me, mind.now
    places = [place for place in dict.fromkeys((me.place, *mind.places())) if mind.can_reach(place)]

    def part(activity: str, place: str, minutes: int) -> Part:
        end = now + mind.scenario.walk(me.place, place) + on_tick(max(minutes, least_minutes))
        ends = [end, me.bedtime, *(start for start in departures(me, now) if start > now)]
        return Part(start=now, end=min(ends), activity=activity, place=place)

    def read(reply: dict[str, Any]) -> Part:
        minutes = read_number(reply, "minutes", _LENGTHS[0], _LENGTHS[-1]) or _USUAL_LENGTH
        return part(read_activity(reply, "activity"), read_choice(reply, "place", places), minutes)

    # Reminded of its plans, a small model keeps to them whatever has happened.
    recalls = not (reason and mind.settings.is_brief)
    chosen = mind.ask(
        "next",
        {
            "activity": mind.fields.activity(WILL_DO if reason else DOING),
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


def _plan_steps(mind: Mind, hour: Part, is_routine: bool) -> None:
    me, fields, is_brief = mind.me, mind.fields, mind.settings.is_brief
    minutes = hour.end - mind.now
    count = min(math.ceil(minutes / _MINUTES_A_STEP[mind.settings.prompt_style]), _MOST_STEPS)
    count = count if mind.settings.plans else 1
    spots = _spots(mind)
    states = [f"{spot} is {state}" for spot, state in spots.items() if state != IDLE]
    asks_after = not is_brief or any(address(me.place, spot) in me.seen for spot in spots)
    of_a_step: dict[str, Schema | None] = {
        "step": fields.activity(),
        "minutes": None if is_brief else one_of(_STEP_LENGTHS),
        "spot": one_of(spots),
        **fields.emoji(),
        "during": None if is_brief else _TEXT,
        "after": (one_of(_BRIEF_ENDINGS) if is_brief else _TEXT) if asks_after else None,
    }
    # The routine was planned from memories already, by the day and by the hour.
    recalls = not (is_brief or (mind.is_thrifty and is_routine and mind.settings.plans))
    numbered = {f"{key}_{n}": kind for n in range(1, count + 1) for key, kind in of_a_step.items() if kind}
    for n in range(1, count + 1):
        numbered[f"step_{n}"] = fields.activity(IN_TURN[min(n, len(IN_TURN)) - 1])
    # A list names each choice once. A small model needs the fixed count, and pays nothing for a schema.
    listed = {"steps": {"type": "array", "items": object_of(of_a_step), "minItems": 1}}
    steps = mind.ask(
        "steps",
        listed if mind.is_thrifty and not is_brief else numbered,
        lambda reply: _read_steps(mind, _numbered(reply), count, list(spots), hour.end),
        activity=hour.activity,
        place=me.place,
        minutes=minutes,
        count=count,
        spots=list(spots),
        states=states,
        asks_after=asks_after,
        memories=mind.recall(hour.activity, most=4) if recalls else [],
    )
    if steps is None:
        room = mind.scenario.place[me.place].rooms[0].name
        me.steps = (Step(start=mind.now, end=hour.end, activity=hour.activity, emoji=PLAIN_EMOJI, room=room),)
        return
    me.steps = steps
    when = f"{mind.scenario.calendar.weekday(mind.now)} {time_of_day(mind.now)}"
    doings = ", ".join(step.activity for step in steps)
    mind.remember(
        "plan" if mind.settings.plans else "action",
        f"{when}, at {me.place}: {doings}.",
        importance=_ROUTINE_IMPORTANCE if is_routine and mind.is_thrifty else None,
    )


def _spots(mind: Mind) -> dict[str, str]:
    """The rooms of this place, and the objects of those that they have been in, as they last saw them."""
    me = mind.me
    spots = {}
    for room in mind.scenario.place[me.place].rooms:
        spots[room.name] = IDLE
        if room.name in me.rooms.get(me.place, ()):
            for name, first_state in room.objects.items():
                spots[address(room.name, name)] = me.seen.get(address(me.place, room.name, name), first_state)
    changed_first = sorted(spots, key=lambda spot: address(me.place, spot) not in me.seen)
    offered = set(changed_first[:_OFFERED_SPOTS])
    return {spot: state for spot, state in spots.items() if spot in offered}


def _numbered(reply: dict[str, Any]) -> dict[str, Any]:
    """A list of steps as the fields step_1, spot_1 and so on, which a reply may also have to begin with."""
    listed = reply.get("steps")
    steps = [lower_keys(it) for it in listed if isinstance(it, dict)] if isinstance(listed, list) else []
    return reply | {f"{key}_{n}": value for n, step in enumerate(steps, 1) for key, value in step.items()}


def _read_steps(
    mind: Mind, reply: dict[str, Any], count: int, spots: list[str], end: int
) -> tuple[Step, ...]:
    written = [number for number in range(1, count + 1) if text_in(reply, f"step_{number}", 10)]
    if not written:
        raise InvalidReply('it has no text in "step_1"')
    lengths = [
        read_number(reply, f"minutes_{n}", TICK, _STEP_LENGTHS[-1]) or _STEP_LENGTHS[-1] for n in written
    ]
    steps = []
    for n, (begins, ends) in zip(
        written, itertools.pairwise(scaled_borders(lengths, mind.now, end)), strict=True
    ):
        room, *thing = names_in(read_choice(reply, f"spot_{n}", spots))
        activity = read_activity(reply, f"step_{n}")
        steps.append(
            Step(
                start=begins,
                end=ends,
                activity=activity,
                emoji=read_emoji(reply, f"emoji_{n}") if mind.fields.emoji() else mind.emoji_for(activity),
                room=room,
                object=thing[0] if thing else None,
                during=text_in(reply, f"during_{n}", _MAX_STATE_CHARACTERS) if thing else "",
                after=_read_ending(reply, f"after_{n}") if thing else "",
            )
        )
    return tuple(steps)


def _read_ending(reply: dict[str, Any], field: str) -> str:
    state = text_in(reply, field, _MAX_STATE_CHARACTERS)
    return _BRIEF_ENDINGS.get(state.lower(), state)


# A model's times seldom add up. These make a plan cover its stretch with no gap and no overlap.


def in_order(parts: Sequence[Part], start: int, end: int) -> tuple[Part, ...]:
    """Only the parts' starts count. Each lasts until the next, and the first begins at `start`."""
    ordered = sorted(parts, key=lambda part: part.start)
    by_start = {max(part.start, start): part for part in ordered if part.start < end} or {start: ordered[0]}
    borders = itertools.pairwise([start, *list(by_start)[1:], end])
    return tuple(
        part.model_copy(update={"start": begins, "end": ends})
        for part, (begins, ends) in zip(by_start.values(), borders, strict=True)
    )


def spliced(parts: Sequence[Part], new: Part) -> tuple[Part, ...]:
    """With `new` in place of whatever it overlaps. A part that ended before it is drawn out to meet it."""
    earlier = before(parts, new.start)
    if earlier:
        earlier = (*earlier[:-1], earlier[-1].model_copy(update={"end": new.start}))
    return (*earlier, new, *after(parts, new.end))


def _with_the_way_there(appointment: Part, now: int) -> Part:
    return appointment.model_copy(update={"start": max(appointment.start - _TIME_TO_GET_THERE, now)})


def _hour_borders(start: int, end: int, shortest: int) -> list[int]:
    """A short rest joins the hour before it."""
    return [start, *range(start + HOUR, end - shortest + 1, HOUR), end]


def scaled_borders(lengths: Sequence[int], start: int, end: int) -> list[int]:
    """For spans of these relative lengths, each at least a tick long. There must be room for them."""
    borders = [start]
    for number, done in enumerate(itertools.accumulate(lengths), 1):
        wanted = start + on_tick((end - start) * done / sum(lengths))
        borders.append(min(max(wanted, borders[-1] + TICK), end - (len(lengths) - number) * TICK))
    return borders
