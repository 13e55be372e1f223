"""Read what became of one episode of a comparison."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from mario_llm.base.errors import UsageError
from mario_llm.base.text import one_line
from mario_llm.bench.layout import Slot
from mario_llm.game.result import AttemptResult, PlayResult, stored_result
from mario_llm.game.runner import is_finished
from mario_llm.game.settings import scoring_of
from mario_llm.game.steps import Step, read_steps
from mario_llm.models.caller import Usage, logged_usage
from mario_llm.store.run import Run

_WHY_MISSING = {
    "budget": "stopped by the spending cap",
    "interrupted": "interrupted",
    "decision_limit": "stopped at an earlier decision limit",
}


@dataclass(frozen=True)
class End:
    """Where and how an attempt ended, or a life in a run with rewinds."""

    step: int
    kind: str
    """An outcome of `play`, such as `died`, `stuck`, `cleared` or `decision_limit`."""
    distance: int
    """Pixels from the start of the stage."""


@dataclass(frozen=True, kw_only=True)
class EpisodeSummary:
    arm: str
    stage: str
    number: int
    seed: int
    directory: str
    """Relative to the comparison, with forward slashes. It holds a play run if `started`."""
    started: bool
    outcome: str
    """An outcome of `play`, or `missing`."""
    missing: str = ""
    """Why it is not scored."""
    progress: float | None = None
    """The mean over its attempts, never the best. None also where the stage's length is unknown."""
    x: float | None = None
    attempts: tuple[AttemptResult, ...] = ()
    ends: tuple[End, ...] = ()
    decisions: int = 0
    deaths: int = 0
    calls: int = 0
    invalid_replies: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    model_seconds: float = 0.0
    cost_usd: float | None = 0.0
    buttons_hash: str = ""
    """Equal for episodes in which the very same buttons were pressed."""

    @property
    def scored(self) -> bool:
        return not self.missing


def finished_result(root: Path, slot: Slot) -> PlayResult | None:
    """None if the episode has yet to be played, in whole or in part."""
    path = root / slot.directory
    result = stored_result(Run(path)) if (path / "result.json").exists() else None
    return result if result is not None and is_finished(result, slot.settings) else None


def read_episode(root: Path, slot: Slot, failure: str = "") -> EpisodeSummary:
    """`failure` is what kept the episode from being played, where its own directory can't say."""
    path = root / slot.directory
    started = (path / "run.json").exists()
    result, usage, steps = None, Usage(), []
    try:
        if started:
            run = Run(path)
            result, steps = stored_result(run), read_steps(run)
            usage = logged_usage(run) if result is None else _usage(result)
            if (scoring := scoring_of(run)) != slot.scoring:
                result, failure = (
                    None,
                    f"scoring version {scoring}, in a comparison of version {slot.scoring}",
                )
    except UsageError as error:
        result, failure = None, str(error)
    final = result if result is not None and is_finished(result, slot.settings) else None
    attempts = final.by_attempt or (_unplayed(final),) if final else ()
    progress = [attempt.progress for attempt in attempts if attempt.progress is not None]
    return EpisodeSummary(
        arm=slot.arm.name,
        stage=slot.stage,
        number=slot.number,
        seed=slot.settings.seed,
        directory=slot.directory,
        started=started,
        outcome=final.outcome if final else "missing",
        missing="" if final else one_line(failure or _why_missing(result, started), 400),
        progress=round(fmean(progress), 2) if progress else None,
        x=round(fmean(attempt.x for attempt in attempts), 1) if attempts else None,
        attempts=attempts,
        ends=_ends(steps, final.outcome) if final else (),
        decisions=len(steps),
        deaths=sum(step.ending == "died" for step in steps),
        calls=usage.calls,
        invalid_replies=usage.invalid_replies,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        model_seconds=usage.seconds,
        cost_usd=usage.cost_usd,
        buttons_hash=hashlib.sha256(repr([step.buttons for step in steps]).encode()).hexdigest()[:16],
    )


def _usage(result: PlayResult) -> Usage:
    tokens = result.input_tokens, result.output_tokens
    return Usage(result.calls, result.invalid_replies, *tokens, result.model_seconds, result.cost_usd)


def _unplayed(result: PlayResult) -> AttemptResult:
    return AttemptResult(outcome=result.outcome, progress=result.progress, x=result.x, decisions=0)


def _why_missing(result: PlayResult | None, started: bool) -> str:
    if result is None:
        return "not finished" if started else "not played yet"
    return _WHY_MISSING.get(result.outcome, result.message or "failed")


def _ends(steps: list[Step], outcome: str) -> tuple[End, ...]:
    unended = "decision_limit" if outcome == "decision_limit" else "moves_ended"
    return tuple(
        End(step.number, step.ending or unended, step.after.distance)
        for step in steps
        if step.ending or step is steps[-1]
    )
