"""All that a comparison has shown, derived from its directory. Tables, plots and pages start here."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mario_llm.base.text import counted
from mario_llm.bench.episodes import EpisodeSummary, read_episode
from mario_llm.bench.figures import Figures, Measure, figures_of, learning_curve, measure_of, scores_of
from mario_llm.bench.layout import CONTENDERS, Arm, Comparison, Role
from mario_llm.bench.statistics import MIN_EPISODES, Interval, Mean, episodes_needed
from mario_llm.bench.verdicts import Difference, find_differences, rival_pairs, standing_of
from mario_llm.game.settings import SCORING_VERSION
from mario_llm.game.stages import TRAINED, VALIDATION
from mario_llm.models.specs import MARIO
from mario_llm.store.run import Run

FAILURES_JOURNAL = "failures"


@dataclass(frozen=True, kw_only=True)
class ArmSummary:
    name: str
    """Distinct within the comparison."""
    model: str
    protocol: str
    role: Role
    league: str
    """Such as `single attempts`. Arms of different leagues are never tested or ranked together."""
    labels: tuple[str, ...]
    """What must be said beside the score, such as `zero-shot` or `blank picture`."""
    stage_labels: tuple[tuple[str, ...], ...]
    """The same for each of `stages`. They differ where the model was trained on some."""
    rank: int | None
    """1 more than the number of rivals shown to be better. None with no rival or too few episodes."""
    beats_blind: bool | None
    verdict: str
    overall: Figures
    stages: tuple[Figures, ...]
    curve: tuple[Mean, ...]
    """The score of each attempt of a chain. Empty for single attempts."""

    @property
    def episodes(self) -> int:
        return self.overall.episodes

    @property
    def progress_mean(self) -> float | None:
        return None if self.overall.progress is None else round(self.overall.progress.value, 2)

    @property
    def progress_interval(self) -> Interval | None:
        interval = None if self.overall.progress is None else self.overall.progress.interval
        return interval and (round(interval[0], 2), round(interval[1], 2))

    @property
    def clears(self) -> int:
        return self.overall.clears

    @property
    def cost_usd(self) -> float | None:
        return self.overall.cost_usd


@dataclass(frozen=True, kw_only=True)
class Summary:
    run: Path
    stages: tuple[str, ...]
    episodes_each: int
    """Planned for each arm on each stage."""
    seed: int
    measure: Measure
    """What arms are judged by: `progress`, or `x` if no stage's length is known."""
    arms: tuple[ArmSummary, ...]
    """League by league, in the order in which they were given."""
    differences: tuple[Difference, ...]
    episodes: tuple[EpisodeSummary, ...]
    """Every planned one, by arm, stage and number."""
    warnings: tuple[str, ...]

    @property
    def missing(self) -> int:
        return sum(arm.overall.missing for arm in self.arms)

    @property
    def cost_usd(self) -> float | None:
        known = [arm.cost_usd for arm in self.arms if arm.cost_usd is not None]
        return round(sum(known), 8) if len(known) == len(self.arms) else None


def summarise(run: Run) -> Summary:
    """Works on a comparison in any state, also while it is being played."""
    comparison = Comparison.of(run)
    grid = comparison.settings
    failures = {
        entry.get("episode"): str(entry.get("message", "")) for entry in run.entries(FAILURES_JOURNAL)
    }
    leagues = [arm.league for arm in comparison.arms]
    arms = sorted(comparison.arms, key=lambda arm: leagues.index(arm.league))
    played: dict[str, list[EpisodeSummary]] = {arm.name: [] for arm in arms}
    for slot in sorted(comparison.slots(), key=lambda slot: grid.stages.index(slot.stage)):
        played[slot.arm.name].append(read_episode(run.path, slot, failures.get(slot.directory, "")))
    measure, judged = measure_of(grid.stages)
    scores = {name: scores_of(episodes, judged, measure) for name, episodes in played.items()}
    differences = find_differences(arms, scores)

    def summary_of(arm: Arm) -> ArmSummary:
        episodes, standing = played[arm.name], standing_of(arm, arms, scores[arm.name], differences)
        return ArmSummary(
            name=arm.name,
            model=arm.settings.player_name,
            protocol=arm.settings.protocol,
            role=arm.role,
            league=arm.league,
            labels=arm.labels,
            stage_labels=tuple(arm.settings.labels("few-shot" in arm.labels, [s]) for s in grid.stages),
            rank=standing.rank,
            beats_blind=standing.beats_blind,
            verdict=standing.verdict,
            overall=figures_of(episodes, None),
            stages=tuple(figures_of(episodes, stage) for stage in grid.stages),
            curve=learning_curve(episodes, grid.stages) if arm.settings.attempts > 1 else (),
        )

    summaries = tuple(map(summary_of, arms))
    return Summary(
        run=run.path,
        stages=grid.stages,
        episodes_each=grid.episodes,
        seed=grid.seed,
        measure=measure,
        arms=summaries,
        differences=tuple(differences),
        episodes=tuple(episode for episodes in played.values() for episode in episodes),
        warnings=(
            *grid_warnings(comparison),
            *_copies(arms, summaries),
            *_cut_short(played),
            *_changes(run),
        ),
    )


def grid_warnings(comparison: Comparison) -> Iterator[str]:
    """What is known before any episode is played."""
    grid, arms = comparison.settings, comparison.arms
    measure, judged = measure_of(grid.stages)
    models, controls = (sum(arm.role in roles for arm in arms) for roles in (CONTENDERS, ("control",)))
    needed = episodes_needed(len(judged), max(len(rival_pairs(arms)), models, controls))
    if grid.episodes < needed:
        cause = f"any difference: with fewer than {MIN_EPISODES} episodes there is no ranking"
        if grid.episodes >= MIN_EPISODES:
            cause = "any difference between so many arms"
        yield f"The grid is too small to show {cause}. Use --episodes {needed} or more."
    if comparison.scoring < SCORING_VERSION:
        yield (
            f"All episodes follow scoring version {comparison.scoring}, with which this comparison began. "
            f"Don't compare its scores with those of new runs, which follow version {SCORING_VERSION}."
        )
    if measure == "x":
        yield "The length of these stages is unknown, so scores are in pixels (x), not percent."
    elif unknown := [stage for stage in grid.stages if stage not in judged]:
        yield f"The length of {', '.join(unknown)} is unknown: shown as x, and in no mean or test."
    known = [stage for stage in grid.stages if stage in TRAINED + VALIDATION]
    if known and any(arm.settings.model == MARIO for arm in arms):
        yield f"{MARIO} was trained or tuned on {', '.join(known)}. For a fair test use --stage held-out."
    if any(arm.settings.until_clear for arm in arms):
        yield "With rewinds even the blind reach the flag. Judge those arms by their decisions and deaths."


def _copies(arms: Sequence[Arm], summaries: Sequence[ArmSummary]) -> Iterator[str]:
    # An added baseline such as blind/run is expected to repeat itself.
    for arm, summary in zip(arms, summaries, strict=True):
        if (arm.chosen or arm.role == "control") and summary.overall.copies:
            yield (
                f"{summary.overall.copies} of the {summary.episodes} episodes of {arm.name} are copies of "
                "another, button for button, so its interval may be too narrow."
            )


def _cut_short(played: Mapping[str, Sequence[EpisodeSummary]]) -> Iterator[str]:
    outcomes = Counter(episode.outcome for episodes in played.values() for episode in episodes)
    if cut := outcomes["decision_limit"]:
        yield f"The decision limit ended {counted(cut, 'episode')}, scored as far as Mario had got."


def _changes(run: Run) -> Iterator[str]:
    changed = {name for entry in run.entries("changes") for name in entry} & {"max_tokens", "base_url"}
    for name in sorted(changed):
        yield f"--{name.replace('_', '-')} was changed by a resume, so not every episode was played with it."
