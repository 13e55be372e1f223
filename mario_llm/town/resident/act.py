"""Act: waking, walking, entering rooms, using objects and falling asleep. No model is asked here."""

from collections import Counter

from mario_llm.town.resident.perceive import knows_state, note_state
from mario_llm.town.resident.plan import departures
from mario_llm.town.scenario import address
from mario_llm.town.world import Resident, Step, Thing, Town, Walk, current, partners, usual_night

type _Occupancy = Counter[tuple[str, str | None]]


def wake_and_arrive(town: Town) -> None:
    for me in town.residents.values():
        if me.asleep_until is not None and me.asleep_until <= town.now:
            me.asleep_until, me.activity, me.summary_is_due = None, "", True
            me.bedtime, me.wakes = usual_night(town.now)
        if me.walk is not None and me.walk.end <= town.now:
            me.walk, me.room, me.activity = None, town.scenario.place[me.place].rooms[0].name, "coming in"
            me.learn_of(me.place)


def act(town: Town) -> None:
    """In the scenario's order, so that of two who want the last place in a room the same one gets it."""
    talking = partners(town.talks)
    occupancy: _Occupancy = Counter((me.place, me.room) for me in town.residents.values())
    for name, me in town.residents.items():
        if me.walk is not None or me.asleep_until is not None:
            continue
        if name in talking:
            me.activity, me.emoji = f"talking with {talking[name]}", "💬"
            continue
        occupancy[me.place, me.room] -= 1
        _follow_plan(town, name, occupancy)
        occupancy[me.place, me.room] += 1


def _follow_plan(town: Town, name: str, occupancy: _Occupancy) -> None:
    me, person, now = town.residents[name], town.scenario.person[name], town.now
    hour = current(me.hours, now) if now < me.bedtime else None
    destination = person.home if hour is None else hour.place
    step = current(me.steps, now) if hour is not None and destination == me.place else None
    if me.using is not None and (step is None or step.start != me.using.start):
        _finish(town, name, me.using)
    if destination != me.place:
        me.walk = Walk(origin=me.place, start=now, end=now + town.scenario.walk(me.place, destination))
        me.place, me.room, me.steps = destination, None, ()
        me.activity, me.emoji = f"walking to {destination}", "🚶"
    elif step is None:
        _fall_asleep(me, person.bedroom, now)
    elif occupancy[me.place, step.room] >= (town.scenario.place[me.place].room(step.room).capacity or 1e9):
        me.room = town.scenario.place[me.place].rooms[0].name
        me.activity, me.emoji = f"waiting for the {step.room}", "⏳"
    else:
        if me.using is None:
            _use(town, name, step)
        me.room, me.activity, me.emoji, me.using = step.room, step.activity, step.emoji, step


def _fall_asleep(me: Resident, bedroom: str, now: int) -> None:
    me.asleep_until = min([me.wakes, *departures(me, now)])
    me.room, me.activity, me.emoji = bedroom, "sleeping", "😴"
    me.day, me.hours, me.steps = (), (), ()


def _use(town: Town, name: str, step: Step) -> None:
    if step.object is None:
        return
    me = town.residents[name]
    where = address(me.place, step.room, step.object)
    thing = town.thing(where)
    # A step that was planned for an idle stove must not undo a fire that they have yet to see.
    if thing.user is None and knows_state(town, me, where):
        town.things[where] = Thing(state=thing.state, user=name, use=step.during or "in use")


def _finish(town: Town, name: str, step: Step) -> None:
    me = town.residents[name]
    me.using = None
    if step.object is None:
        return
    where = address(me.place, step.room, step.object)
    if (thing := town.thing(where)).user == name:
        town.things[where] = Thing(state=step.after or thing.state)
        note_state(town, me, where)
