"""Teach the policy to play, by PPO (Schulman et al., arXiv 1707.06347) on what perfect eyes would see."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mario_llm.game.stages import START_X, VALIDATION, parse_stage
from mario_llm.llm.mario.senses import MOVES, TERRAIN_WIDTH, THING_WIDTH, Senses
from training.arena import Arena
from training.console.games import Ending
from training.course import Course, fast_math
from training.invent import any_level
from training.levels import read_stage

_GAMES, _TURNS, _BATCH = 512, 64, 4096
_KEPT_PER_FRAME, _TRACE = 0.997, 0.88
_PIXELS_PER_POINT, _CLEAR, _PER_DECISION = 400, 2.0, 0.008
_CLIP, _VALUE_WEIGHT = 0.2, 0.5
VALUE_SCALE = 2.0
_OUTCOMES = 4


class Policy(nn.Module):
    """Scores each move, and says how well things stand."""

    def __init__(self, width: int = 512, thing_width: int = 256) -> None:
        super().__init__()
        self.thing = nn.Sequential(
            nn.Linear(THING_WIDTH, thing_width), nn.ReLU(), nn.Linear(thing_width, thing_width), nn.ReLU()
        )
        self.terrain = nn.Linear(TERRAIN_WIDTH, width)
        self.things = nn.Linear(thing_width, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(2)
        )
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, len(MOVES) + 1)
        # Foretelling where a move ends teaches the game's physics far sooner than rewards do.
        self.outcome_head = nn.Linear(width, len(MOVES) * _OUTCOMES)
        for head in (self.head, self.outcome_head):
            nn.init.normal_(head.weight, std=0.002)

    def forward(self, terrain: Tensor, things: Tensor, owners: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self.verdict(self.hidden(terrain, things, owners))

    def hidden(self, terrain: Tensor, things: Tensor, owners: Tensor | None) -> Tensor:
        """Without `owners`, all the things belong to one game."""
        each = self.thing(things)
        if owners is None:
            pooled = each.sum(0, keepdim=True)
        else:
            pooled = each.new_zeros(len(terrain) + 1, each.shape[1]).index_add_(0, owners, each)[:-1]
        hidden = self.terrain(terrain).relu() + self.things(pooled)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.norm(hidden)

    def verdict(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        output = self.head(hidden).float()
        return output[:, :-1].log_softmax(-1), VALUE_SCALE * output[:, -1]

    def judge(self, senses: Senses) -> tuple[Tensor, Tensor]:
        with torch.no_grad(), fast_math():
            return self(*_padded(*_tensors(senses)))


@dataclass
class _Rollout:
    terrain: Tensor
    things: Tensor
    owners: Tensor
    moves: Tensor
    scores: Tensor
    advantages: Tensor
    returns: Tensor
    outcomes: Tensor


def train(folder: Path, minutes: float) -> None:
    policy = Policy()
    course = Course(folder, "policy", minutes, policy, rate=1.5e-3)
    arena = Arena(_GAMES, any_level, course.steps, retries=4, patience=400)
    while course.goes_on():
        # A timid beginner would never get far enough to learn, so caution comes with time.
        death = 1 + 4 * min(course.share / 0.4, 1)
        entropy = 0.02 - 0.016 * course.share
        rollout = _play(policy, arena, death)
        for batch in torch.randperm(len(rollout.moves)).split(_BATCH):
            course.step(_loss(policy, rollout, batch, entropy))
        if course.report_is_due():
            clears = {name: _share_cleared(scores) for name, scores in sorted(arena.scores.items())}
            progress = validate(policy)
            course.report(
                f"{course.steps * _BATCH / 1e6:.1f}M decisions; clears {_listed(clears)}; "
                f"validation progress {_listed(progress)}"
            )


def validate(policy: Policy, temperature: float = 0.3, episodes: int = 48) -> dict[str, float]:
    progress = {}
    for name in VALIDATION:
        arena = Arena(episodes, partial(Random.choice, seq=[(name, bytes(read_stage(name)))]), seed=0)
        reached: dict[int, float] = {}
        while len(reached) < episodes:
            results = arena.play(sample(policy.judge(arena.senses())[0] / temperature).numpy())
            for game in np.flatnonzero(results["ending"]).tolist():
                way = arena.games.feel()["best_x"][game] - START_X
                cleared = results["ending"][game] == Ending.CLEARED
                reached.setdefault(game, (parse_stage(name).progress(way, cleared) or 0) / 100)
            arena.go_on(results)
        progress[name] = float(np.mean(list(reached.values())))
    return progress


def sample(scores: Tensor) -> Tensor:
    return (scores - torch.empty_like(scores).exponential_().log()).argmax(-1)


def _play(policy: Policy, arena: Arena, death: float) -> _Rollout:
    seen, moves, scores, values, rewards, kept, outcomes = [], [], [], [], [], [], []
    for turn in range(_TURNS):
        senses = arena.senses()
        terrain, things, owners = _tensors(senses)
        seen.append((terrain, things, owners + turn * _GAMES))
        with torch.no_grad(), fast_math():
            score, value = policy(*_padded(terrain, things, owners))
        move = sample(score)
        results = arena.play(move.numpy())
        arena.go_on(results)
        ending = results["ending"]
        final = np.select([ending == Ending.CLEARED, ending != Ending.NONE], [_CLEAR, -death])
        way = (results["right"] / 32, results["up"].clip(-96, 96) / 32, results["frames"] / 16)
        outcomes.append(torch.tensor(np.stack([ending == Ending.DIED, *way], axis=1)).float())
        moves.append(move)
        scores.append(score.gather(1, move[:, None])[:, 0])
        values.append(value)
        rewards.append(torch.tensor(results["gained"] / _PIXELS_PER_POINT + final - _PER_DECISION).float())
        kept.append(torch.tensor(_KEPT_PER_FRAME ** results["frames"] * (ending == Ending.NONE)).float())
    values.append(policy.judge(arena.senses())[1])
    advantages = [torch.zeros(_GAMES)]
    for turn in reversed(range(_TURNS)):
        surprise = rewards[turn] + kept[turn] * values[turn + 1] - values[turn]
        advantages.append(surprise + kept[turn] * _TRACE * advantages[-1])
    advantage = torch.cat(advantages[:0:-1])
    terrain, things, owners = map(torch.cat, zip(*seen, strict=True))
    returns = advantage + torch.cat(values[:-1])
    advantage = (advantage - advantage.mean()) / advantage.std()
    return _Rollout(
        terrain, things, owners, torch.cat(moves), torch.cat(scores), advantage, returns, torch.cat(outcomes)
    )


def _loss(policy: Policy, rollout: _Rollout, batch: Tensor, entropy_weight: float) -> Tensor:
    place = torch.full((len(rollout.moves),), -1).index_put_((batch,), torch.arange(len(batch)))[
        rollout.owners
    ]
    with fast_math():
        hidden = policy.hidden(
            *_padded(rollout.terrain[batch], rollout.things[place >= 0], place[place >= 0])
        )
        scores, values = policy.verdict(hidden)
        foretold = policy.outcome_head(hidden).view(len(batch), -1, _OUTCOMES)
    foretold, outcomes = (
        foretold[torch.arange(len(batch)), rollout.moves[batch]].float(),
        rollout.outcomes[batch],
    )
    missed = 2 * functional.binary_cross_entropy_with_logits(foretold[:, 0] - 3, outcomes[:, 0])
    missed += 2 * functional.smooth_l1_loss(foretold[:, 1:], outcomes[:, 1:], beta=0.25)
    ratio = (scores.gather(1, rollout.moves[batch, None])[:, 0] - rollout.scores[batch]).exp()
    advantage = rollout.advantages[batch]
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantage)
    entropy = -(scores.exp() * scores).sum(-1)
    error = ((values - rollout.returns[batch]) / VALUE_SCALE) ** 2
    return (_VALUE_WEIGHT * error - gain - entropy_weight * entropy).mean() + missed


def _tensors(senses: Senses) -> tuple[Tensor, Tensor, Tensor]:
    with fast_math() as precision:
        terrain, things = (torch.from_numpy(part).to(precision) for part in (senses.terrain, senses.things))
    return terrain, things, torch.from_numpy(senses.owners)


def _padded(terrain: Tensor, things: Tensor, owners: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """torch compiles a matrix product for each new shape, so spare things go to a spare game."""
    spare = -len(things) % max(len(terrain) // 4, 64)
    things = functional.pad(things, (0, 0, 0, spare))
    return terrain, things, functional.pad(owners, (0, spare), value=len(terrain))


def _share_cleared(scores: Iterable[tuple[int, int]]) -> float:
    return float(np.mean([ending == Ending.CLEARED for ending, _ in scores]))


def _listed(shares: dict[str, float]) -> str:
    return ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
