"""One tick: perceive, think side by side on a frozen world, then act and remember in a fixed order."""

from collections.abc import Sequence
from concurrent.futures import Future
from copy import copy

from mario_llm.core.run import Journal
from mario_llm.town.archive import Archive, apply_edit
from mario_llm.town.calls import Crew
from mario_llm.town.clock import TICK
from mario_llm.town.resident import act, plan, reflect
from mario_llm.town.resident import act as founding
from mario_llm.town.resident.mind import Faculties, Mind
from mario_llm.town.resident.perceive import Sight, perceive
from mario_llm.town.resident.react import Intent, react
from mario_llm.town.resident.talk import converse, take_away
from mario_llm.town.scenario import Edit, names_in
from mario_llm.town.world import Resident, Talk, Tick, current


class Simulation:
    """Jobs that run at the same time never write a field of a resident that another one reads."""

    def __init__(self, archive: Archive, faculties: Faculties, crew: Crew, reflections: Journal) -> None:
        self.town = archive.town
        self._archive = archive
        self._faculties = faculties
        self._settings = faculties.settings
        self._crew = crew
        self._reflections = reflections
        self._minds: list[Mind] = []

    def found(self) -> None:
        town, scenario = self.town, self.town.scenario
        town.residents = {
            person.name: founding.first_state(scenario, person) for person in scenario.residents
        }
        tick = Tick(minute=town.now, memories=founding.first_memories(scenario) * self._settings.remembers)
        with self._archive.storing(tick) as new_memories:
            for memory in new_memories:
                town.residents[memory.owner].unrated += (memory.id,)
            tick.residents = {name: me.model_dump(mode="json") for name, me in town.residents.items()}

    def tick(self, edits: Sequence[Edit]) -> Tick:
        town, self._minds = self.town, []
        residents_before = {name: copy(me) for name, me in town.residents.items()}
        things_before = dict(town.things)
        self._faculties.asker.begin_tick()

        tick = Tick(minute=town.now, edits=list(edits))
        tick.memories += [memory for edit in edits for memory in apply_edit(town, edit)]
        act.wake_and_arrive(town)
        ending = [talk for talk in town.talks if self._has_ended(talk, edits)]
        going_on = [talk for talk in town.talks if not self._has_ended(talk, edits)]
        sights = perceive(town, _partners(going_on), _partners(ending), self._settings.seed)
        tick.memories += [memory for sight in sights.values() for memory in sight.memories]

        spoken = {talk.id: len(talk.lines) for talk in going_on}
        talks = self._think(sights, ending, going_on)
        tick.lines = [line for talk in talks for line in talk.lines[spoken.get(talk.id, 0) :]]
        tick.talks = town.talks = tuple(talks)
        act.act(town, _partners(talks))

        tick.things = {key: thing for key, thing in town.things.items() if things_before.get(key) != thing}
        self._store(tick, residents_before)
        town.now += TICK
        return tick

    def _think(self, sights: dict[str, Sight], ending: list[Talk], going_on: list[Talk]) -> list[Talk]:
        """Returns the conversations of this tick."""
        crew, busy = self._crew, _partners([*ending, *going_on])
        reacting = {
            name: crew.start(react, self._mind(name), sight)
            for name, sight in sights.items()
            if sight.changes or sight.people
        }
        closing = [
            crew.start(take_away, self._mind(name), talk)
            for talk in ending
            if talk.lines
            for name in talk.people
        ]
        talks = [self._converse(talk) for talk in going_on]
        background = [job for name in sights for job in self._ponder(name)]
        intents = dict(zip(reacting, crew.gather(reacting.values()), strict=True))
        crew.gather(closing)

        begun = self._pair_up(intents, set(busy))
        talks += map(self._converse, begun)
        talking = _partners([*going_on, *begun])
        for name in sights:
            reason = intents.get(name, Intent()).reason_to_change
            if name not in talking and self._needs_plan(name, reason):
                background.append(crew.start(plan.plan, self._mind(name), reason))
        crew.gather(background)
        return crew.gather(talks)

    def _mind(self, name: str) -> Mind:
        self._minds.append(Mind(self._faculties, name, self.town.residents[name], self.town.now))
        return self._minds[-1]

    def _converse(self, talk: Talk) -> Future[Talk]:
        return self._crew.start(converse, talk, [self._mind(name) for name in talk.people])

    def _ponder(self, name: str) -> list[Future[None]]:
        me, town = self.town.residents[name], self.town
        if self._settings.reflects and me.gathered >= town.scenario.reflect_after:
            me.gathered = 0
            return [self._crew.start(reflect.reflect, self._mind(name), self._reflections)]
        if reflect.is_rating_due(me, town.now):
            return [self._crew.start(reflect.rate, self._mind(name))]
        return []

    def _is_let_in(self, name: str) -> bool:
        return self.town.scenario.admits(name, self.town.residents[name].place, self.town.now)

    def _has_ended(self, talk: Talk, edits: Sequence[Edit]) -> bool:
        """Closing time breaks one off, and so does a sudden change in its room."""
        me = self.town.residents[talk.people[0]]
        is_startled = any(names_in(edit.object or "")[:2] == [me.place, me.room] for edit in edits)
        return talk.is_over or is_startled or not all(map(self._is_let_in, talk.people))

    def _needs_plan(self, name: str, reason: str) -> bool:
        me, now = self.town.residents[name], self.town.now
        can_go_on = current(me.steps, now) is not None and self._is_let_in(name) and not reason
        return now < me.bedtime and not can_go_on

    def _pair_up(self, intents: dict[str, Intent], taken: set[str]) -> list[Talk]:
        """Nobody is drawn away from something that they have just decided to deal with."""
        taken |= {name for name, intent in intents.items() if intent.reason_to_change}
        talks = []
        for name, intent in intents.items():
            if intent.talk_to is not None and taken.isdisjoint(people := (name, intent.talk_to)):
                taken.update(people)
                talks.append(Talk(id=f"{self.town.now}-{self._faculties.numbers[name]}", people=people))
        return talks

    def _store(self, tick: Tick, before: dict[str, Resident]) -> None:
        for mind in self._minds:
            tick.memories += mind.memories
            tick.ratings |= mind.ratings
            tick.fallbacks += mind.fallbacks
        tick.recalled = sorted({memory_id for mind in self._minds for memory_id in mind.recalled})
        tick.memories *= self._settings.remembers
        with self._archive.storing(tick) as new_memories:
            for memory in new_memories:
                if memory.importance is None:
                    owner = self.town.residents[memory.owner]
                    reflect.queue_rating(owner, memory.id, tick.minute, self._settings.prompt_style)
            for name, me in self.town.residents.items():
                old = vars(before[name])
                if changed := {field for field, value in vars(me).items() if value != old[field]}:
                    tick.residents[name] = me.model_dump(mode="json", include=changed)


def _partners(talks: Sequence[Talk]) -> dict[str, str]:
    return {one: other for talk in talks for one, other in (talk.people, talk.people[::-1])}
