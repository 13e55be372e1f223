"""Run a town tick by tick until its hours are over or something stops it."""

from mario_llm.base.events import Listener, Notice
from mario_llm.base.prompts import Prompts
from mario_llm.memory.embedding import Embedder
from mario_llm.models.budget import BudgetReached
from mario_llm.models.caller import Caller
from mario_llm.models.specs import public_spec
from mario_llm.models.types import Model, ProviderError
from mario_llm.store.run import RunWriter
from mario_llm.town.archive import Archive
from mario_llm.town.asking import DISCARDED, REFLECTIONS, Asker, Garbled
from mario_llm.town.clock import HOUR
from mario_llm.town.crew import Crew
from mario_llm.town.edits import edits_by_minute
from mario_llm.town.events import TownTicked
from mario_llm.town.interview import INTERVIEW_CALLS, budget_after
from mario_llm.town.mind import Faculties
from mario_llm.town.result import Outcome, TownResult, store_result
from mario_llm.town.settings import TownSettings
from mario_llm.town.simulation import Simulation
from mario_llm.town.state import Tick


class Runner:
    def __init__(self, run: RunWriter, model: Model, archive: Archive, on_event: Listener) -> None:
        self._run = run
        self._archive = archive
        self._town = archive.town
        self._on_event = on_event
        self._settings = settings = TownSettings.of(run)
        self._crew = Crew(settings.jobs, budget_after(run, INTERVIEW_CALLS, settings.max_cost))
        prompts = Prompts(run.prompts())
        self._caller = Caller(model, run, prompts, self._crew, settings.seed, on_event, limit_flag="--hours")
        self._discarded = run.journal(DISCARDED)
        asker = Asker(self._caller, self._discarded)
        faculties = Faculties(self._town.scenario, settings, archive.store, prompts, asker)
        self._simulation = Simulation(archive, faculties, self._crew, run.journal(REFLECTIONS))

    def run(self) -> TownResult:
        outcome: Outcome = "finished"
        message = ""
        self._run.clear_result()
        try:
            with self._crew:
                self._live()
        except BudgetReached as error:
            outcome, message = "budget", str(error)
        except (ProviderError, Garbled) as error:
            outcome, message = "error", str(error)
        except KeyboardInterrupt:
            outcome = "interrupted"
        result = self._result(outcome, message)
        store_result(self._run, result)
        return result

    def _live(self) -> None:
        town, scenario = self._town, self._town.scenario
        edits = edits_by_minute(self._run, scenario)
        if not self._archive.is_founded:
            self._simulation.found()
        try:
            while town.now < scenario.start + self._settings.minutes:
                self._on_event(self._ticked(self._simulation.tick(edits.get(town.now, ()))))
        except KeyboardInterrupt:
            if self._settings.jobs > 1:
                self._on_event(
                    Notice("Stopping once the calls in flight are answered, so that none is lost.")
                )
            raise

    @property
    def _hours(self) -> float:
        return round((self._town.now - self._town.scenario.start) / HOUR, 4)

    @property
    def _fallbacks(self) -> int:
        return self._archive.fallbacks + len(self._discarded)

    def _ticked(self, tick: Tick) -> TownTicked:
        began = (name for name, changes in tick.residents.items() if "activity" in changes)
        residents = self._town.residents
        return TownTicked(
            run=self._run.path,
            time=self._town.scenario.calendar.short(tick.minute),
            hours=self._hours,
            total_hours=self._settings.minutes / HOUR,
            doings=tuple((name, residents[name].place, residents[name].activity) for name in began),
            said=tuple((line.speaker, line.listener, line.text) for line in tick.lines),
            calls=self._caller.usage.calls,
            fallbacks=self._fallbacks,
            cost_usd=self._caller.usage.cost_usd,
        )

    def _result(self, outcome: Outcome, message: str) -> TownResult:
        usage, scenario = self._caller.usage, self._town.scenario
        return TownResult(
            run=self._run.path,
            scenario=scenario.name,
            model=public_spec(self._settings.model),
            without=self._settings.without,
            outcome=outcome,
            message=message,
            residents=len(scenario.residents),
            hours=self._hours,
            time=scenario.calendar.moment(self._town.now),
            calls=usage.calls,
            tokens=usage.input_tokens + usage.output_tokens,
            fallbacks=self._fallbacks,
            fallback_rate=round(self._fallbacks / max(usage.calls - usage.second_asks, 1), 4),
            cost_usd=None if usage.cost_usd is None else round(usage.cost_usd, 8),
        )


def run_town(run: RunWriter, model: Model, embedder: Embedder, on_event: Listener) -> TownResult:
    with Archive(run, embedder, on_event) as archive:
        return Runner(run, model, archive, on_event).run()
