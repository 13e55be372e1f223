"""The broad strokes: who a resident now is, their day in a few parts, and a part by the hour."""

import itertools
from dataclasses import dataclass
from typing import Any

from mario_llm.models.reply_json import InvalidReply
from mario_llm.models.schemas import Schema, one_of, text_in
from mario_llm.town import schedule
from mario_llm.town.clock import DAY, HOUR, next_time, time_of_day
from mario_llm.town.fields import read_activity, read_choice, read_text, read_time
from mario_llm.town.mind import Mind
from mario_llm.town.state import Part

MAX_SUMMARY_CHARACTERS = 900

_PARTS = 8
_BRIEF_WINDOWS = (1, 6, 12, 18, 26)
"""In half hours from now."""
_HOURS_AT_ONCE = 4
_HALF_HOUR = 30
_LATEST_BEDTIME = 3 * HOUR
_BEDTIMES_SPAN = 7 * HOUR
_WAKING_TIMES = range(4 * HOUR, 11 * HOUR + 1, _HALF_HOUR)
_RECENT_PAST = 4 * HOUR


@dataclass(frozen=True)
class _Day:
    parts: tuple[Part, ...]
    bedtime: int
    wakes: int


def renew_summary(mind: Mind) -> None:
    memories = mind.recall(f"What matters most to {mind.name}", "Recent plans, news and feelings", most=10)
    summary = mind.ask(
        "summary",
        {"summary": mind.fields.prose(4, "I am")},
        lambda reply: read_text(reply, "summary", MAX_SUMMARY_CHARACTERS),
        memories=memories,
    )
    mind.summary = mind.me.summary = summary or mind.summary


def plan_day(mind: Mind) -> None:
    me, calendar, places = mind.me, mind.scenario.calendar, mind.places()
    latest = next_time(_LATEST_BEDTIME, mind.now + 1)
    bedtimes = [time for time in range(latest - _BEDTIMES_SPAN, latest + 1, _HALF_HOUR) if time > mind.now]
    promised = [appointment for appointment in me.appointments if appointment.start < latest]
    fields: dict[str, Schema] = {}
    for number, starts in enumerate(_start_times(mind, latest), 1):
        fields[f"start_{number}"] = one_of(map(time_of_day, starts))
        fields[f"activity_{number}"] = mind.fields.activity()
        fields[f"place_{number}"] = one_of(places)
    count = len(fields) // 3
    fields["bedtime"] = one_of(map(time_of_day, bedtimes))
    fields["wake_up"] = one_of(map(time_of_day, _WAKING_TIMES))
    day = mind.ask(
        "day",
        fields,
        lambda reply: _read_day(reply, count, places, mind.now, bedtimes),
        count=count,
        place=me.place,
        places=[mind.describe(place) for place in places],
        appointments=[f"{time_of_day(part.start)}, {part.place}: {part.activity}" for part in promised],
        memories=mind.recall(f"Plans and events for {calendar.day(mind.now)}", "Daily habits and work"),
    )
    if day is None:
        me.day = (Part(start=mind.now, end=me.bedtime, activity="passing the time", place=me.place),)
    else:
        me.day, me.bedtime, me.wakes = day.parts, day.bedtime, day.wakes
    for appointment in promised:
        keep(mind, appointment)
    if day is not None:
        outline = "; ".join(f"{time_of_day(p.start)} {p.activity} ({p.place})" for p in me.day)
        mind.remember("plan", f"My plan for {calendar.day(mind.now)}: {outline}.")


def keep(mind: Mind, appointment: Part) -> None:
    """Work an appointment of today into the plan, whatever else was planned for that time."""
    me = mind.me
    if me.day and appointment.start < next_time(_LATEST_BEDTIME, mind.now + 1):
        part = schedule.with_the_way_there(appointment, mind.now)
        me.day = schedule.spliced(me.day, part)
        me.bedtime = max(me.bedtime, part.end)
        me.cut_plans(part.start)


def plan_hours(mind: Mind, part: Part) -> None:
    """The rest of this part of the day, or its next few hours."""
    borders = schedule.hour_borders(mind.now, part.end, 2 if mind.settings.is_brief else _HOURS_AT_ONCE)
    spans = list(itertools.pairwise(borders))
    keys = [f"hour_{number}" for number in range(1, len(spans) + 1)]
    activities = None
    if len(spans) > 1:
        activities = mind.ask(
            "hours",
            dict.fromkeys(keys, mind.fields.activity()),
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


def _start_times(mind: Mind, latest: int) -> list[list[int]]:
    """The choices for each part. A small model keeps no order, so each of its parts has a window."""
    later = list(range(mind.now - mind.now % _HALF_HOUR + _HALF_HOUR, latest, _HALF_HOUR))
    if not mind.settings.is_brief:
        return [[mind.now], *[later] * min(_PARTS - 1, len(later))]
    return [
        [mind.now],
        *filter(None, (later[start:end] for start, end in itertools.pairwise(_BRIEF_WINDOWS))),
    ]


def _read_day(reply: dict[str, Any], count: int, places: list[str], now: int, bedtimes: list[int]) -> _Day:
    def moment(field: str) -> int:
        return now - _RECENT_PAST + (read_time(reply, field) - now + _RECENT_PAST) % DAY

    parts = [
        Part(
            start=moment(f"start_{number}"),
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
    return _Day(schedule.in_order(parts, now, bedtime), bedtime, next_time(waking, bedtime))
