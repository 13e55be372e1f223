"""What a run's page says of the run as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from mario_llm.base.text import counted
from mario_llm.game.result import PlayResult, stored_result
from mario_llm.game.settings import PlaySettings, labels
from mario_llm.game.steps import Step
from mario_llm.report.pages.calls import Call
from mario_llm.report.pages.figures import price, reach, seconds, tokens, total
from mario_llm.store.run import Run

# Named one by one, so that no new setting with a path or an address gets published.
_GAME_SETTINGS = ("protocol", "seed", "attempts", "max_decisions", "sticky")
_MODEL_SETTINGS = ("prompt_style", "scale", "language", "effort", "temperature", "max_tokens")
_STOPS = {
    "budget": "The run reached its spending cap.",
    "error": "The run was stopped by a provider's failure.",
    "interrupted": "The run was interrupted.",
}


@dataclass(frozen=True)
class Overview:
    player: str
    stage: str
    labels: tuple[str, ...]
    outcome: str
    """`unfinished` for any run that is not scored."""
    headline: str
    why_unfinished: str
    totals: list[str]
    settings: dict[str, str]


def overview(run: Run, steps: Sequence[Step], calls: Sequence[Call]) -> Overview:
    settings, result = PlaySettings.of(run), stored_result(run)
    outcome = result.outcome if result and result.scored else "unfinished"
    words = "unfinished, not scored" if outcome == "unfinished" else outcome.replace("_", " ")
    best = max(steps, key=lambda step: step.rank, default=None)
    return Overview(
        player=settings.player_name,
        stage=str(settings.parsed_stage),
        labels=labels(run),
        outcome=outcome,
        headline=f"{words} · {reach(best)}" if best else words,
        why_unfinished=_why_unfinished(result),
        totals=_play_totals(steps) + _call_totals(calls, result),
        settings=_settings(run, settings),
    )


def _why_unfinished(result: PlayResult | None) -> str:
    if result is None:
        return "The run was killed, or was still being played when this page was written."
    return "" if result.scored else f"{_STOPS[result.outcome]} {result.message}"


def _play_totals(steps: Sequence[Step]) -> list[str]:
    attempts, rewinds = len({step.attempt for step in steps}), sum(step.rewound for step in steps)
    return [
        *([f"best of {attempts} attempts"] if attempts > 1 else []),
        counted(len(steps), "decision"),
        counted(sum(step.ending == "died" for step in steps), "death"),
        *([counted(rewinds, "rewind")] if rewinds else []),
    ]


def _call_totals(calls: Sequence[Call], result: PlayResult | None) -> list[str]:
    if not calls:
        return ["no calls"]
    replies = [call.reply for call in calls]
    return [
        counted(len(calls), "call") + (f" ({result.invalid_replies} invalid)" if result else ""),
        tokens(total(r.input_tokens for r in replies), total(r.output_tokens for r in replies)),
        f"{seconds(sum(call.seconds for call in calls) / len(calls))} a call",
        price(total(reply.cost_usd for reply in replies)),
    ]


def _settings(run: Run, settings: PlaySettings) -> dict[str, str]:
    names = _GAME_SETTINGS + (_MODEL_SETTINGS if settings.uses_model else ())
    shown = {name.replace("_", " "): getattr(settings, name) for name in names}
    senses, versions = run.manifest.get("senses"), run.manifest.get("versions")
    shown["senses"] = "; ".join(map(str, senses)) if senses and isinstance(senses, list) else None
    shown |= {"started": run.manifest.get("created"), "scoring version": run.manifest.get("scoring")}
    shown |= versions if isinstance(versions, dict) else {}
    return {name: str(value) for name, value in shown.items() if value is not None}
