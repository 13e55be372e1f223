"""After a conversation: what a resident keeps of it, and any meeting that they agreed to."""

from typing import Any

from mario_llm.models.reply_json import InvalidReply
from mario_llm.models.schemas import one_of
from mario_llm.town import day_plan, names
from mario_llm.town.clock import DAY, HOUR, on_tick, spoken_time, time_of_day, times_in
from mario_llm.town.dialogue import transcript
from mario_llm.town.fields import (
    YES_OR_NO,
    read_activity,
    read_choice,
    read_number,
    read_text,
    read_time,
    read_yes,
)
from mario_llm.town.mind import Mind
from mario_llm.town.perception import unexpired
from mario_llm.town.state import Part, Talk

_REST_AFTER_TALK = 20
_TALK_AGAIN_AFTER = 3 * HOUR
_DAYS_AHEAD = 7
_LENGTHS = (30, 60, 120, 180)
_MOST_APPOINTMENTS = 10


def take_away(mind: Mind, talk: Talk) -> None:
    me, (partner,) = mind.me, set(talk.people) - {mind.name}
    me.rests_until = mind.now + _REST_AFTER_TALK
    me.passed = unexpired(me.passed, mind.now) | {partner: mind.now + _TALK_AGAIN_AFTER}
    if not mind.settings.remembers:
        return
    if mind.settings.is_brief:
        # A small model mixes up who said what, so it is shown its partner's lines alone.
        talk = talk.model_copy(update={"lines": tuple(it for it in talk.lines if it.speaker == partner)})
        if not talk.lines:
            return
    may_agree = mind.settings.plans and bool(_times(mind, talk))

    def read(reply: dict[str, Any]) -> tuple[str, bool]:
        return read_text(reply, "takeaway"), may_agree and read_yes(reply, "agreed")

    kept = mind.ask(
        "takeaway",
        {"takeaway": mind.fields.prose(1, f"{partner} told me")}
        | ({"agreed": YES_OR_NO} if may_agree else {}),
        read,
        partner=partner,
        lines=transcript(talk),
        may_agree=may_agree,
    )
    if kept is not None:
        heard = tuple(record.id for record in mind.faculties.store.records(owner=mind.name, topic=talk.id))
        mind.remember("conversation", kept[0], evidence=heard, source=partner, talk=talk.id)
        if kept[1]:
            _make_appointment(mind, talk, partner, heard)


def _make_appointment(mind: Mind, talk: Talk, partner: str, heard: tuple[int, ...]) -> None:
    me, now, calendar, places = mind.me, mind.now, mind.scenario.calendar, _places(mind, talk)
    midnights = range(now - now % DAY, now - now % DAY + _DAYS_AHEAD * DAY, DAY)
    nicknames = dict(zip(midnights, ("today, ", "tomorrow, "), strict=False))
    days = {nicknames.get(midnight, "") + calendar.day(midnight): midnight for midnight in midnights}

    def read(reply: dict[str, Any]) -> Part:
        start = days[read_choice(reply, "day", days)] + read_time(reply, "time")
        end = start + on_tick(read_number(reply, "minutes", _LENGTHS[0], _LENGTHS[-1]) or HOUR)
        if end <= now:
            raise InvalidReply(f"that time is over, since it is now {calendar.moment(now)}")
        place = read_choice(reply, "place", places)
        return Part(start=max(start, now), end=end, activity=read_activity(reply, "activity"), place=place)

    appointment = mind.ask(
        "appointment",
        {
            "activity": mind.fields.activity(is_future=True),
            "place": one_of(places),
            "day": one_of(days),
            "time": one_of(_times(mind, talk)),
            "minutes": one_of(_LENGTHS),
        },
        read,
        partner=partner,
        lines=transcript(talk),
        places=places,
        days=list(days),
    )
    if appointment is None:
        return
    # The newer promise wins where two clash.
    others = [a for a in me.appointments if a.end <= appointment.start or appointment.end <= a.start]
    me.appointments = tuple(sorted([*others[: _MOST_APPOINTMENTS - 1], appointment], key=lambda a: a.start))
    day_plan.keep(mind, appointment)
    when = f"{calendar.moment(appointment.start)}, at {appointment.place}"
    text = f"I agreed with {partner} on this: {appointment.activity}, {when}."
    mind.remember("plan", text, evidence=heard, source=partner, talk=talk.id)


def _times(mind: Mind, talk: Talk) -> list[str]:
    """A small model agrees to anything and picks at random, so it is offered only what was named aloud."""
    if mind.settings.is_brief:
        return [spoken_time(minute) for line in talk.lines for minute in times_in(line.text)]
    return [time_of_day(minute) for minute in range(0, DAY, 30)]


def _places(mind: Mind, talk: Talk) -> list[str]:
    if mind.settings.is_brief:
        named = (place for line in talk.lines for place in names.held_by(line.text, mind.places()))
        return list(dict.fromkeys(named)) or [mind.me.place]
    return mind.places()
