"""All that a video says about one run, read from its directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, get_args

from mario_llm.base.errors import UsageError
from mario_llm.base.text import counted
from mario_llm.game.emulator import frame_rate
from mario_llm.game.settings import PlaySettings, labels
from mario_llm.game.stages import Stage
from mario_llm.game.steps import Ending, Step, read_steps, read_taught
from mario_llm.report.video.cut import Cut, cut_run
from mario_llm.store.run import Run

_OUTCOME_TITLES = {
    "cleared": "CLEARED!",
    "died": "DIED",
    "timed_out": "TIME UP",
    "stuck": "STUCK",
    "invalid_replies": "INVALID REPLIES",
    "moves_ended": "OUT OF MOVES",
    "decision_limit": "DECISION LIMIT",
    "budget": "OUT OF BUDGET",
    "error": "STOPPED BY AN ERROR",
    "interrupted": "INTERRUPTED",
}


@dataclass(frozen=True)
class Story:
    name: str
    sees: bool
    stage: Stage
    protocol: str
    labels: tuple[str, ...]
    cut: Cut
    outcome: str
    """Of the last step shown."""
    best: Step
    totals: str
    """Over the whole run, whatever is shown of it."""

    @classmethod
    def of(cls, run: Run, deaths: bool | None) -> Self:
        settings = PlaySettings.of(run)
        steps = read_steps(run)
        if not steps:
            raise UsageError(f"The run {run.path} has no moves to show yet. `mario-llm resume` it first.")
        cut = cut_run(steps, read_taught(run), deaths, frame_rate(settings.parsed_stage))
        return cls(
            name=settings.player_name,
            sees=settings.sees,
            stage=settings.parsed_stage,
            protocol=settings.protocol,
            labels=labels(run),
            cut=cut,
            outcome=cut.shots[-1].step.ending or _why_stopped(run),
            best=max(steps, key=lambda step: step.rank),
            totals=_totals(steps),
        )

    @property
    def place(self) -> str:
        stage = self.stage
        return f"{'Lost Levels' if stage.lost else 'World'} {stage.world}-{stage.level}"


def outcome_title(outcome: str) -> str:
    return _OUTCOME_TITLES.get(outcome, "UNFINISHED")


def how_far(progress: float | None, distance: int) -> str:
    # Rounded down, since only a clear may read 100%.
    return f"{distance:,} px" if progress is None else f"{int(progress)}%"


def _why_stopped(run: Run) -> str:
    result = run.result()
    outcome = result.get("outcome") if isinstance(result, dict) else None
    # An ending in the result is another attempt's, and must not be pinned on the one shown.
    return outcome if isinstance(outcome, str) and outcome not in get_args(Ending.__value__) else "unfinished"


def _totals(steps: Sequence[Step]) -> str:
    counts = {
        "decision": len(steps),
        "attempt": steps[-1].attempt if steps[-1].attempt > 1 else 0,
        "death": sum(step.ending == "died" for step in steps),
        "rewind": sum(step.rewound for step in steps),
    }
    return " · ".join(counted(number, noun) for noun, number in counts.items() if number)
