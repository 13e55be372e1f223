"""Which arms are tested against which, and what may be said of each.

Three questions are asked: which model is better, does a model beat the blind, and does it beat its own
control. Holm's correction runs over the tests of each question.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mario_llm.bench.layout import CONTENDERS, Arm
from mario_llm.bench.statistics import ALPHA, MIN_EPISODES, Mean, Scores, difference_of, holm, permutation_p

type Question = Literal["models", "blind", "control"]

NOT_DISTINGUISHABLE = "not distinguishable"
TOO_FEW = "too few episodes"


@dataclass(frozen=True)
class Difference:
    question: Question
    first: str
    second: str
    """For `blind`, the strongest baseline."""
    by: Mean
    """The first's score less the second's. The interval has no correction."""
    p: float | None
    """After Holm's correction. None with too few episodes."""

    @property
    def better(self) -> str | None:
        if self.p is None or self.p > ALPHA:
            return None
        return self.first if self.by.value > 0 else self.second

    @property
    def verdict(self) -> str:
        if self.better is None:
            return TOO_FEW if self.p is None else NOT_DISTINGUISHABLE
        return "better" if self.better == self.first else "worse"


@dataclass(frozen=True)
class Standing:
    rank: int | None
    beats_blind: bool | None
    verdict: str


def rival_pairs(arms: Sequence[Arm]) -> list[tuple[Arm, Arm]]:
    chosen = [arm for arm in arms if arm.chosen]
    return [(one, other) for one, other in itertools.combinations(chosen, 2) if one.league == other.league]


def find_differences(arms: Sequence[Arm], scores: Mapping[str, Scores]) -> list[Difference]:
    """`scores` are by the arm's name. An arm with a stage still unplayed is left out."""
    played = {arm.name for arm in arms if all(scores[arm.name])}
    best_first = sorted(
        (arm for arm in arms if arm.name in played), key=lambda arm: -_level(scores[arm.name])
    )
    rivals = [_test("models", one.name, other.name, scores) for one, other in rival_pairs(best_first)]
    blind = [
        _against_blind(arm.name, names, scores)
        for arm in arms
        if arm.role in CONTENDERS and (names := _baselines_of(arm, arms)) and played >= {arm.name, *names}
    ]
    controls = [
        _test("control", arm.control_of, arm.name, scores)
        for arm in arms
        if arm.control_of is not None and played >= {arm.name, arm.control_of}
    ]
    return [difference for family in (rivals, blind, controls) for difference in _corrected(family)]


def _level(scores: Scores) -> float:
    return sum(sum(stage) / len(stage) for stage in scores)


def _test(question: Question, first: str, second: str, scores: Mapping[str, Scores]) -> Difference:
    ours, theirs = scores[first], scores[second]
    p = permutation_p(ours, theirs) if _is_enough(ours) and _is_enough(theirs) else None
    return Difference(question, first, second, difference_of(ours, theirs), p)


def _is_enough(scores: Scores) -> bool:
    return all(len(stage) >= MIN_EPISODES for stage in scores)


def _baselines_of(arm: Arm, arms: Sequence[Arm]) -> list[str]:
    def rules(player: Arm) -> tuple[str, str, bool]:
        return player.contest, player.settings.protocol, player.settings.learns

    return [other.name for other in arms if other.role == "baseline" and rules(other) == rules(arm)]


def _against_blind(name: str, baselines: Sequence[str], scores: Mapping[str, Scores]) -> Difference:
    tests = [_test("blind", name, baseline, scores) for baseline in baselines]
    strongest = min(tests, key=lambda test: test.by.value)
    p_values = [test.p for test in tests if test.p is not None]
    if strongest.p is None or len(p_values) < len(tests):
        return replace(strongest, p=None)
    # To win it must beat them all. To lose to the one picked for being strongest, it gets the doubt.
    p = max(p_values) if strongest.by.value > 0 else min(1.0, strongest.p * len(tests))
    return replace(strongest, p=p)


def _corrected(family: Sequence[Difference]) -> list[Difference]:
    adjusted = iter(holm([difference.p for difference in family if difference.p is not None]))
    return [replace(test, p=None if test.p is None else next(adjusted)) for test in family]


def standing_of(arm: Arm, arms: Sequence[Arm], scores: Scores, differences: Sequence[Difference]) -> Standing:
    if not any(scores):
        return Standing(None, None, "no scored episode")
    own = [test for test in differences if arm.name in (test.first, test.second)]
    rivals = [test for test in own if test.question == "models" and test.p is not None]
    rank = 1 + sum(test.better not in (None, arm.name) for test in rivals) if rivals else None
    said = [] if arm.role in CONTENDERS else ["blind baseline" if arm.role == "baseline" else "control"]
    if arm.chosen and not _is_enough(scores):
        said.append(f"{TOO_FEW} to rank")
    if alike := [t.second if t.first == arm.name else t.first for t in rivals if t.better is None]:
        others = " or ".join(alike) if len(alike) <= 2 else f"{len(alike)} other arms"
        said.append(f"{NOT_DISTINGUISHABLE} from {others}")
    beats_blind = None
    for test in (test for test in own if test.first == arm.name):
        if test.question == "blind" and (test.p is not None or test.by.value <= 0):
            beats_blind = test.better == arm.name
            said.append("beats the blind" if beats_blind else "does not beat the blind")
        elif test.question == "control" and test.p is not None:
            relation = f"{test.verdict} {'from' if test.better is None else 'than'}"
            is_blank = any(other.name == test.second and other.settings.blank for other in arms)
            said.append(f"{relation} its {'blank-picture' if is_blank else 'no-memory'} control")
    return Standing(rank, beats_blind, "; ".join(said))
