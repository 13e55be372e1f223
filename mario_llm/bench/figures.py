"""An arm's figures, on one stage or over all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mario_llm.bench.episodes import EpisodeSummary
from mario_llm.bench.statistics import Interval, Mean, Scores, mean_of, share_interval
from mario_llm.game.stages import parse_stage

type Measure = Literal["progress", "x"]


@dataclass(frozen=True, kw_only=True)
class Figures:
    """Scores are of the scored episodes. Calls, tokens and cost also count the missing ones."""

    stage: str | None
    """None for all stages together."""
    episodes: int
    """The scored ones."""
    missing: int
    copies: int
    """Episodes that pressed the very same buttons as an earlier one."""
    progress: Mean | None
    """From 0 to 100, over the stages of known length. None until each of them has a scored episode."""
    x: Mean | None
    """How far Mario got, in pixels."""
    attempts: int
    clears: int
    """The attempts that reached the flag."""
    clear_interval: Interval | None
    """Wilson's 95% interval of the share of episodes with a clear, from 0 to 1."""
    decisions: int
    deaths: int
    calls: int
    invalid_replies: int
    input_tokens: int
    output_tokens: int
    seconds_per_call: float | None
    cost_usd: float | None
    """None where the price is unknown."""
    cost_per_episode_usd: float | None

    def score(self, measure: Measure) -> Mean | None:
        return self.progress if measure == "progress" else self.x


def measured_stages(stages: Sequence[str]) -> list[str]:
    return [stage for stage in stages if parse_stage(stage).length is not None]


def measure_of(stages: Sequence[str]) -> tuple[Measure, list[str]]:
    """What arms are judged by, and on which stages. Pixels are never mixed with percentages."""
    measured = measured_stages(stages)
    return ("progress", measured) if measured else ("x", list(stages))


def scores_of(episodes: Sequence[EpisodeSummary], stages: Sequence[str], measure: Measure) -> Scores:
    by_stage: dict[str, list[float]] = {stage: [] for stage in stages}
    for episode in episodes:
        score = episode.progress if measure == "progress" else episode.x
        if score is not None and episode.stage in by_stage:
            by_stage[episode.stage].append(score)
    return list(by_stage.values())


def figures_of(episodes: Sequence[EpisodeSummary], stage: str | None) -> Figures:
    episodes = [episode for episode in episodes if stage in (None, episode.stage)]
    stages = list(dict.fromkeys(episode.stage for episode in episodes))
    scored = [episode for episode in episodes if episode.scored]
    clears = [sum(attempt.outcome == "cleared" for attempt in episode.attempts) for episode in scored]
    calls, scored_cost = sum(episode.calls for episode in episodes), _cost(scored)
    return Figures(
        stage=stage,
        episodes=len(scored),
        missing=len(episodes) - len(scored),
        copies=len(scored) - len({(episode.stage, episode.buttons_hash) for episode in scored}),
        progress=_mean(scores_of(scored, measured_stages(stages), "progress"), "progress"),
        x=_mean(scores_of(scored, stages, "x"), "x"),
        attempts=sum(len(episode.attempts) for episode in scored),
        clears=sum(clears),
        clear_interval=share_interval(sum(map(bool, clears)), len(scored)) if scored else None,
        decisions=sum(episode.decisions for episode in scored),
        deaths=sum(episode.deaths for episode in scored),
        calls=calls,
        invalid_replies=sum(episode.invalid_replies for episode in episodes),
        input_tokens=sum(episode.input_tokens for episode in episodes),
        output_tokens=sum(episode.output_tokens for episode in episodes),
        seconds_per_call=sum(episode.model_seconds for episode in episodes) / calls if calls else None,
        cost_usd=_cost(episodes),
        cost_per_episode_usd=scored_cost / len(scored) if scored and scored_cost is not None else None,
    )


def learning_curve(episodes: Sequence[EpisodeSummary], stages: Sequence[str]) -> tuple[Mean, ...]:
    """The score of each attempt of a chain, as far as every chain got: those cut short are no fair sample."""
    measure, judged = measure_of(stages)
    chains = [[e.attempts for e in episodes if e.scored and e.stage == stage] for stage in judged]
    length = min(min(map(len, on_stage), default=0) for on_stage in chains)
    points = (
        _mean([[getattr(chain[index], measure) for chain in on_stage] for on_stage in chains], measure)
        for index in range(length)
    )
    return tuple(point for point in points if point is not None)


def _mean(scores: Scores, measure: Measure) -> Mean | None:
    # A mean over the stages that happen to be finished would flatter an arm that lacks a hard one.
    if not scores or not all(scores):
        return None
    return mean_of(scores, 0.0, 100.0) if measure == "progress" else mean_of(scores, 0.0)


def _cost(episodes: Sequence[EpisodeSummary]) -> float | None:
    known = [episode.cost_usd for episode in episodes if episode.cost_usd is not None]
    return round(sum(known, 0.0), 8) if len(known) == len(episodes) else None
