"""The finest plan: an hour in steps of some minutes, each with its room and object, made on the spot."""

import itertools
import math
from typing import Any

from mario_llm.models.reply_json import InvalidReply
from mario_llm.models.schemas import Schema, one_of, text_in
from mario_llm.town.clock import TICK, time_of_day
from mario_llm.town.fields import PLAIN_EMOJI, read_activity, read_choice, read_emoji, read_number
from mario_llm.town.mind import Mind
from mario_llm.town.scenario import IDLE, address, names_in
from mario_llm.town.schedule import scaled_borders
from mario_llm.town.state import Part, Step

_MINUTES_A_STEP = {"full": 12, "brief": 15}
_LENGTHS = (5, 10, 15)
_MOST_STEPS = 7
_OFFERED_SPOTS = 24
_MAX_STATE_CHARACTERS = 60
_TEXT = {"type": "string"}
_BRIEF_ENDINGS = {"unchanged": "", "back to normal": IDLE}
"""Asked for a state in its own words, a small model writes the name of the spot."""


def plan_steps(mind: Mind, hour: Part) -> None:
    me, fields, is_brief = mind.me, mind.fields, mind.settings.is_brief
    minutes = hour.end - mind.now
    count = min(math.ceil(minutes / _MINUTES_A_STEP[mind.settings.prompt_style]), _MOST_STEPS)
    count = count if mind.settings.plans else 1
    spots = _spots(mind)
    states = [f"{spot} is {state}" for spot, state in spots.items() if state != IDLE]
    asks_after = not is_brief or any(address(me.place, spot) in me.seen for spot in spots)
    of_a_step: dict[str, Schema | None] = {
        "step": fields.activity(),
        "minutes": None if is_brief else one_of(_LENGTHS),
        "spot": one_of(spots),
        "emoji": fields.emoji(),
        "during": None if is_brief else _TEXT,
        "after": (one_of(_BRIEF_ENDINGS) if is_brief else _TEXT) if asks_after else None,
    }
    steps = mind.ask(
        "steps",
        {f"{key}_{n}": kind for n in range(1, count + 1) for key, kind in of_a_step.items() if kind},
        lambda reply: _read_steps(reply, count, list(spots), mind.now, hour.end),
        activity=hour.activity,
        place=me.place,
        minutes=minutes,
        count=count,
        spots=list(spots),
        states=states,
        asks_after=asks_after,
        memories=[] if is_brief else mind.recall(hour.activity, most=4),
    )
    if steps is None:
        room = mind.scenario.place[me.place].rooms[0].name
        me.steps = (Step(start=mind.now, end=hour.end, activity=hour.activity, emoji=PLAIN_EMOJI, room=room),)
        return
    me.steps = steps
    when = f"{mind.scenario.calendar.weekday(mind.now)} {time_of_day(mind.now)}"
    doings = ", ".join(step.activity for step in steps)
    mind.remember("plan" if mind.settings.plans else "action", f"{when}, at {me.place}: {doings}.")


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


def _read_steps(
    reply: dict[str, Any], count: int, spots: list[str], start: int, end: int
) -> tuple[Step, ...]:
    written = [number for number in range(1, count + 1) if text_in(reply, f"step_{number}", 10)]
    if not written:
        raise InvalidReply('it has no text in "step_1"')
    lengths = [read_number(reply, f"minutes_{n}", TICK, _LENGTHS[-1]) or _LENGTHS[-1] for n in written]
    steps = []
    for n, (begins, ends) in zip(
        written, itertools.pairwise(scaled_borders(lengths, start, end)), strict=True
    ):
        room, *thing = names_in(read_choice(reply, f"spot_{n}", spots))
        steps.append(
            Step(
                start=begins,
                end=ends,
                activity=read_activity(reply, f"step_{n}"),
                emoji=read_emoji(reply, f"emoji_{n}"),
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
