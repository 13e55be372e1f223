"""Talk: who begins a conversation, its turns, its end, and what each keeps of it.

Each speaker has only their own memories and what was said aloud.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mario_llm.llm.caller import InvalidReply
from mario_llm.llm.types import one_of
from mario_llm.memory.records import Record, normalised
from mario_llm.town.archive import INNER_VOICE
from mario_llm.town.clock import DAY, HOUR, on_tick, spoken_time, starts_only, time_of_day, times_in
from mario_llm.town.resident.hearsay import (
    TRIVIAL,
    WORTH_TELLING,
    hearsay,
    is_their_own,
    is_worth_passing_on,
    outweighs,
    personas,
)
from mario_llm.town.resident.mind import (
    WILL_DO,
    YES_OR_NO,
    Mind,
    read_activity,
    read_choice,
    read_number,
    read_text,
    read_time,
    read_yes,
)
from mario_llm.town.resident.perceive import unexpired
from mario_llm.town.resident.plan import add_appointment
from mario_llm.town.resident.react import Intent
from mario_llm.town.scenario import Edit, held_by, named_in, names_in
from mario_llm.town.world import Line, Part, Talk, Town

_MOST_LINES = 7
_LINES_A_TICK = 2
_TASKS = ("tell", "ask", "answer", "tell", "part")
_TOLD = " told me: "
_I_HEAR = "I hear that"
_REST_AFTER_TALK = 20
_TALK_AGAIN_AFTER = 3 * HOUR
_DAYS_AHEAD = 7
_LENGTHS = (30, 60, 120, 180)
_MOST_APPOINTMENTS = 10


class _Said(NamedTuple):
    text: str
    is_last: bool
    importance: float | None = None
    """To the listener, where that needs no rating."""


def pair_up(town: Town, intents: Mapping[str, Intent]) -> list[Talk]:
    """Nobody is drawn away from something that they have just decided to deal with."""
    taken = {name for name, intent in intents.items() if intent.reason_to_change}
    talks = []
    for name, intent in intents.items():
        if intent.talk_to is not None and taken.isdisjoint(people := (name, intent.talk_to)):
            taken.update(people)
            talks.append(Talk(id=f"{town.now}-{town.scenario.numbers[name]}", people=people))
    return talks


def end_talks(town: Town, edits: Sequence[Edit]) -> list[Talk]:
    """Take out those that are over. Closing time breaks one off, and so does a sudden change in its room."""
    ended = []
    for talk in town.talks:
        me = town.residents[talk.people[0]]
        is_startled = any(names_in(edit.object or "")[:2] == [me.place, me.room] for edit in edits)
        if talk.is_over or is_startled or not all(map(town.admits, talk.people)):
            ended.append(talk)
    town.talks = tuple(talk for talk in town.talks if talk not in ended)
    return ended


def converse(talk: Talk, minds: Sequence[Mind]) -> Talk:
    """One tick's share: the opening, or a line from each. `minds` are those of `talk.people`."""
    for _ in range(_LINES_A_TICK if talk.lines else 1):
        turn = len(talk.lines) % 2
        talk = _speak(talk, minds[turn], minds[1 - turn])
        if talk.is_over:
            break
    return talk


def _transcript(talk: Talk) -> list[dict[str, str]]:
    return [{"speaker": line.speaker, "text": line.text} for line in talk.lines]


def _heard(line: Line) -> str:
    return f'{line.speaker}{_TOLD}"{line.text}"'


def _speak(talk: Talk, speaker: Mind, listener: Mind) -> Talk:
    said = (_guided_line if speaker.settings.is_brief else _free_line)(talk, speaker, listener.name)
    # Once a speaker only repeats what was said, nothing is left to say.
    if said is None or any(normalised(said.text) == normalised(line.text) for line in talk.lines):
        return talk.model_copy(update={"is_over": True})
    text, is_over, importance = said
    line = Line(talk=talk.id, speaker=speaker.name, listener=listener.name, place=speaker.me.place, text=text)
    listener.remember("heard", _heard(line), source=speaker.name, talk=talk.id, importance=importance)
    listener.me.learn_of(*held_by(text, speaker.me.places))
    return talk.model_copy(update={"lines": (*talk.lines, line), "is_over": is_over})


def _free_line(talk: Talk, mind: Mind, listener: str) -> _Said | None:
    number = len(talk.lines) + 1
    may_end = 1 < number < _MOST_LINES

    def read(reply: dict[str, Any]) -> _Said:
        text = read_text(reply, "say")
        return _Said(text, number == _MOST_LINES or (may_end and read_yes(reply, "goodbye")))

    def is_not_in_view(record: Record) -> bool:
        return not (mind.is_thrifty and record.topic == talk.id)

    cue = _heard(talk.lines[-1]) if talk.lines else listener
    heard = hearsay(mind, talk, listener)
    return mind.ask(
        "say",
        {"say": mind.fields.prose(3)} | ({"goodbye": YES_OR_NO} if may_end else {}),
        read,
        listener=listener,
        place=mind.me.place,
        activity=mind.me.using.activity if mind.me.using else "",
        memories=mind.recall(WORTH_TELLING, cue, wanted=is_not_in_view, first=heard),
        lines=_transcript(talk),
        may_end=may_end,
        is_last=number == _MOST_LINES,
    )


def _guided_line(talk: Talk, mind: Mind, listener: str) -> _Said | None:
    """Left to itself, a small model echoes its partner. So each turn has a task, and sees little else."""
    task = _TASKS[len(talk.lines)]
    known = _to_go_by(talk, mind, listener, task)
    is_news = task == "tell" and bool(known)
    if mind.is_thrifty:
        known = [_unchained(mind, _in_first_person(mind.name, it)) for it in known] or _intention(mind, task)
    topic = {"topic": one_of(known)} if task == "tell" and known else {}
    opening = _credit(mind, known[0]) if topic else _parting(mind, listener) if task == "part" else ""

    def read(reply: dict[str, Any]) -> _Said:
        text = read_text(reply, "say").removeprefix(f"{mind.name}: ")
        return _Said(text, task == _TASKS[-1], TRIVIAL if mind.is_thrifty and not is_news else None)

    return mind.ask(
        "brief_say",
        topic | {"say": mind.fields.question() if task == "ask" else mind.fields.prose(2, opening)},
        read,
        listener=listener,
        task=task,
        said=talk.lines[-2].text if task == "answer" else "",
        heard=talk.lines[-1].text if talk.lines else "",
        memories=known,
    )


def _to_go_by(talk: Talk, mind: Mind, listener: str, task: str) -> list[str]:
    def is_news_to_them(record: Record) -> bool:
        """Only what came first hand, since the model's own summaries drift."""
        source = record.data.get("source")
        if record.kind == "heard":
            is_echo = task == "tell" and is_their_own(mind, record, talk)
            return source != listener and is_worth_passing_on(mind, record) and not is_echo
        if record.kind == "voice":  # loosely, as ever, since this shapes a stored town's prompts
            return named_in(mind.scenario, loosely=True)(record.text) <= {mind.name, listener}
        return record.kind == "identity" or (record.kind == "observation" and source is None)

    memories = []
    if task == "tell":
        heard = hearsay(mind, talk, listener)
        first = heard if heard and outweighs(mind, heard) else None
        memories = mind.recall(WORTH_TELLING, most=1, wanted=is_news_to_them, first=first)
    elif task == "answer":
        memories = mind.recall(talk.lines[0].text, most=2, wanted=is_news_to_them)
    return [text.removeprefix(INNER_VOICE) for text in memories]


def _credit(mind: Mind, memory: str) -> str:
    """Without these first words, a small model passes a neighbour's news off as its own."""
    if memory.startswith(_I_HEAR):
        return _I_HEAR
    source = memory.partition(_TOLD)[0]
    if source in mind.scenario.person:
        return f"{source} told me that"
    return f"{source[:1].upper()}{source[1:]} told me that" if source in personas(mind) else ""


def _parting(mind: Mind, listener: str) -> str:
    """Unless it begins by addressing them, it speaks of its listener as of someone else."""
    return f"Well, {listener.split()[0]}," if mind.is_thrifty else ""


def _unchained(mind: Mind, memory: str) -> str:
    """At each remove it would add another "told me that", and lose track of who is meant."""
    quote = memory.partition(_TOLD)[2].strip('"')
    if quote.startswith(_I_HEAR):
        return quote
    source, told, news = quote.partition(" told me that ")
    tellers = {name.lower() for name in (*mind.scenario.person, *personas(mind))}
    return f"{_I_HEAR} {source} says {news}" if told and source.lower() in tellers else memory


def _in_first_person(name: str, text: str) -> str:
    """Given its own name, a small model speaks of itself as of a neighbour."""
    return text.replace(f"{name} is ", "I am ").replace(f"{name} has ", "I have ")


def _intention(mind: Mind, task: str) -> list[str]:
    """Asked about its day with nothing to go by, a small model invents a whole one, even at breakfast."""
    later = [part for part in mind.me.day if part.start > mind.now]
    if task == "tell" and later:
        where = "" if later[0].place.lower() in later[0].activity.lower() else f" at {later[0].place}"
        return [f"Later today I will be {later[0].activity}{where}."]
    return []


def sum_up(mind: Mind, talk: Talk) -> None:
    """Remember what came of a conversation, and any meeting that was agreed."""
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
        lines=_transcript(talk),
        may_agree=may_agree,
    )
    if kept is not None:
        heard = tuple(record.id for record in mind.store.records(owner=mind.name, topic=talk.id))
        mind.remember("conversation", kept[0], evidence=heard, source=partner, talk=talk.id)
        if kept[1]:
            _make_appointment(mind, talk, partner, heard)


def _make_appointment(mind: Mind, talk: Talk, partner: str, heard: tuple[int, ...]) -> None:
    me, now, calendar, places = mind.me, mind.now, mind.scenario.calendar, _places(mind, talk)
    midnights = range(now - now % DAY, now - now % DAY + _DAYS_AHEAD * DAY, DAY)
    nicknames = dict(zip(midnights, ("today, ", "tomorrow, "), strict=False))
    days = {nicknames.get(midnight, "") + calendar.day(midnight): midnight for midnight in midnights}
    if mind.is_thrifty and mind.settings.is_brief:
        said = " ".join(line.text for line in talk.lines)
        named = {day: it for day, it in days.items() if calendar.is_named(it, now, said)}
        days = named or days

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
            "activity": mind.fields.activity(WILL_DO),
            "place": one_of(places),
            "day": one_of(days),
            "time": one_of(_times(mind, talk)),
            "minutes": one_of(_LENGTHS),
        },
        read,
        partner=partner,
        lines=_transcript(talk),
        places=places,
        days=list(days),
    )
    if appointment is None:
        return
    # The newer promise wins where two clash.
    others = [a for a in me.appointments if a.end <= appointment.start or appointment.end <= a.start]
    me.appointments = tuple(sorted([*others[: _MOST_APPOINTMENTS - 1], appointment], key=lambda a: a.start))
    add_appointment(mind, appointment)
    when = f"{calendar.moment(appointment.start)}, at {appointment.place}"
    text = f"I agreed with {partner} on this: {appointment.activity}, {when}."
    mind.remember("plan", text, evidence=heard, source=partner, talk=talk.id)


def _times(mind: Mind, talk: Talk) -> list[str]:
    """A small model agrees to anything and picks at random, so it is offered only what was named aloud."""
    if mind.settings.is_brief:
        texts = (starts_only(line.text) if mind.is_thrifty else line.text for line in talk.lines)
        return [spoken_time(minute) for text in texts for minute in times_in(text)]
    return [time_of_day(minute) for minute in range(0, DAY, 30)]


def _places(mind: Mind, talk: Talk) -> list[str]:
    if mind.settings.is_brief:
        named = (place for line in talk.lines for place in held_by(line.text, mind.places()))
        return list(dict.fromkeys(named)) or [mind.me.place]
    return mind.places()
