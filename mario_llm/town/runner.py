"""Run a town tick by tick until its hours are over or something stops it, or fork it."""

import shutil
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from mario_llm.core.events import Displayable, Event, Listener, Notice
from mario_llm.core.prompts import Prompts
from mario_llm.core.run import MEMORY_FILE, Run, RunWriter, create_run
from mario_llm.llm.budget import CALLS, INTERVIEW_CALLS, Budget, Stop, StopOutcome, read_charges
from mario_llm.llm.caller import Caller
from mario_llm.llm.specs import public_spec
from mario_llm.llm.types import Model
from mario_llm.memory.embedding import Embedder
from mario_llm.town.archive import EDITS, TICKS, Archive, as_it_stands, edits_by_minute
from mario_llm.town.calls import DISCARDED, REFLECTIONS, Asker, Workers
from mario_llm.town.clock import HOUR
from mario_llm.town.interview import INTERVIEW_DISCARDED, INTERVIEWS
from mario_llm.town.resident.mind import Faculties
from mario_llm.town.settings import TownSettings
from mario_llm.town.simulation import Simulation
from mario_llm.town.world import Tick

type Outcome = Literal["finished"] | StopOutcome

# A file comes before those that are written ahead of it, so even a running town gives a whole copy.
_JOURNALS = (
    TICKS,
    CALLS,
    REFLECTIONS,
    DISCARDED,
    EDITS,
    "changes",
    INTERVIEWS,
    INTERVIEW_CALLS,
    INTERVIEW_DISCARDED,
)


@dataclass(frozen=True, kw_only=True)
class TownResult(Displayable):
    """Figures are totals over the run and its resumes, without interviews."""

    run: Path
    scenario: str
    model: str
    without: tuple[str, ...]
    outcome: Outcome
    message: str
    """Why it stopped early, if it did."""
    residents: int
    hours: float
    """Game hours that have passed."""
    time: str
    """On the town's clock."""
    calls: int
    tokens: int
    fallbacks: int
    """Requests with no usable reply, though asked twice."""
    fallback_rate: float
    """Their share of all requests."""
    cost_usd: float | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"run": str(self.run), "without": list(self.without)}


def stored_result(run: Run) -> TownResult | None:
    """None unless the town ran to its end."""
    try:
        result = TypeAdapter(TownResult).validate_python({**(run.result() or {}), "run": run.path})
    except (ValidationError, TypeError):
        return None
    return result if result.outcome == "finished" else None


@dataclass(frozen=True, kw_only=True)
class TownTicked(Event):
    """Five game minutes are over and stored. The figures are totals over the run."""

    run: Path
    time: str
    hours: float
    total_hours: float
    doings: tuple[tuple[str, str, str], ...]
    """The name, place and activity of each resident who began something."""
    said: tuple[tuple[str, str, str], ...]
    """The speaker, listener and text of each line."""
    calls: int
    fallbacks: int
    cost_usd: float | None


class _Runner:
    def __init__(self, run: RunWriter, model: Model, archive: Archive, on_event: Listener) -> None:
        self._run = run
        self._archive = archive
        self._town = archive.town
        self._on_event = on_event
        self._settings = settings = TownSettings.of(run)
        self._stop = Stop()
        self._workers = Workers(settings.jobs, self._stop)
        budget = Budget(settings.max_cost, read_charges(run), self._stop, payer=CALLS)
        prompts = Prompts(run.prompts())
        self._caller = Caller(model, run, prompts, budget, settings.seed, on_event, limit_flag="--hours")
        self._discarded = run.journal(DISCARDED)
        asker = Asker(self._caller, self._discarded)
        faculties = Faculties(self._town.scenario, settings, archive.store, prompts, asker)
        self._simulation = Simulation(archive, faculties, self._workers, run.journal(REFLECTIONS))

    def run(self) -> TownResult:
        self._run.clear_result()
        with self._stop, self._workers:
            self._live()
        result = self._result()
        self._run.write_result({key: value for key, value in result.to_json().items() if key != "run"})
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

    def _result(self) -> TownResult:
        usage, scenario = self._caller.usage, self._town.scenario
        return TownResult(
            run=self._run.path,
            scenario=scenario.name,
            model=public_spec(self._settings.model),
            without=self._settings.without,
            outcome=self._stop.outcome or "finished",
            message=self._stop.message,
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
        return _Runner(run, model, archive, on_event).run()


def fork(parent: Run, out: Path | None) -> Path:
    """Copy a town, so that two futures can grow from one past. It takes no lock on the parent."""
    town = as_it_stands(parent)
    inherited = {key: value for key, value in parent.manifest.items() if key != "created"}
    origin = {"run": parent.path.resolve().name, "minute": town.now}
    manifest = inherited | {"id": uuid.uuid4().hex, "forked_from": origin}
    result = parent.result()
    # While the parent runs, its index may be half written. The fork then builds its own.
    files = [MEMORY_FILE] * (result is not None) + [f"{journal}.jsonl" for journal in _JOURNALS]
    with create_run(out, f"town-{town.scenario.name}-fork", manifest, parent.prompts()) as child:
        for name in files:
            if (parent.path / name).is_file():
                shutil.copyfile(parent.path / name, child.path / name)
        if result is not None:
            child.write_result(result)
        return child.path
