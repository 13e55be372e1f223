"""All that a video says about a town besides its ticks, read before the first frame."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

from mario_llm.base.errors import UsageError
from mario_llm.store.run import Run
from mario_llm.town.history import History
from mario_llm.town.measures import TownReport, measure
from mario_llm.town.mentions import mentions_news
from mario_llm.town.result import stored_result
from mario_llm.town.state import Tick, Town

type Bustle = Literal["asleep", "awake", "walking"]
"""The most that anyone is."""


@dataclass
class Outline(History):
    """A history that keeps only the memories of news, since the others would grow to fill the memory."""

    bustle: dict[int, Bustle] = field(default_factory=dict)
    """By the minute of each tick."""

    @cached_property
    def _news_tests(self) -> list[Callable[[str], bool]]:
        return [mentions_news(news) for news in self.scenario.news]

    def is_news(self, text: str) -> bool:
        return any(mentions(text) for mentions in self._news_tests)

    def add(self, tick: Tick, town: Town) -> None:
        kept = [memory for memory in tick.memories if self.is_news(memory.text)]
        super().add(tick.model_copy(update={"memories": kept, "ratings": {}}), town)
        if town.now > tick.minute:
            awake = [me for me in town.residents.values() if me.asleep_until is None]
            is_walking = any(me.walk for me in awake)
            self.bustle[tick.minute] = "walking" if is_walking else "awake" if awake else "asleep"


@dataclass(frozen=True)
class Story:
    outline: Outline
    report: TownReport
    is_finished: bool

    @classmethod
    def of(cls, run: Run) -> Self:
        is_finished = stored_result(run) is not None  # first, since the town may end while it is read
        outline = Outline.read(run)
        if not outline.bustle:
            raise UsageError(f"No time has passed yet in the town {run.path}. `mario-llm resume` it first.")
        return cls(outline, measure(run, outline), is_finished)

    @property
    def labels(self) -> tuple[str, ...]:
        """What a viewer must know to judge it, the ablations first."""
        report = self.report
        labels = [f"without {faculty}" for faculty in report.without]
        labels.append(f"{report.fallback_rate:.1%} fallbacks")
        if report.edits:
            labels.append(f"{report.edits:,} change{'s' * (report.edits > 1)} from outside")
        return (*labels, *(() if self.is_finished else ("unfinished",)))
