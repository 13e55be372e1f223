"""Baselines that never see the screen. With a memory they guess lessons at random, and follow them."""

import random

from mario_llm.core.errors import UsageError, did_you_mean
from mario_llm.core.run import derive_random
from mario_llm.game.players.base import (
    FAILURES,
    Decision,
    Failure,
    Lesson,
    Turn,
    allowed_actions,
    least_explored,
)
from mario_llm.game.protocols import MAX_HOLD, Action, Move, Protocol

BLIND_SPECS = ("blind/random", "blind/run", "blind/hop")

_RUN = Move(Action.RUN_RIGHT, 20)
_HOP = (Move(Action.RUN_JUMP_RIGHT, 22), Move(Action.RUN_RIGHT, 11))
# The same rhythm in steps of 11 frames.
_CLASSIC_HOP = (Action.RUN_JUMP_RIGHT, Action.RUN_JUMP_RIGHT, Action.RUN_RIGHT)


def canonical_blind_spec(spec: str) -> str:
    if spec.lower() not in BLIND_SPECS:
        hint = did_you_mean(spec, BLIND_SPECS)
        raise UsageError(f"Unknown baseline {spec[:60]!r}.{hint} There are {', '.join(BLIND_SPECS)}.")
    return spec.lower()


class BlindPlayer:
    def __init__(self, spec: str, protocol: Protocol, seed: int) -> None:
        self._spec = spec
        self._fixed_hold = protocol.fixed_hold
        self._seed = seed

    def decide(self, turn: Turn) -> Decision:
        for memory in turn.recalled:
            if memory.applies_now and memory.action is not None:
                move = Move(memory.action, self._fixed_hold or memory.frames or _RUN.frames)
                return Decision(move, reason=f"Follows a {memory.kind}.")
        habit, actions = self._habit(turn), allowed_actions(turn, self._fixed_hold is not None)
        if habit is not None and habit.action in actions:
            return Decision(habit)
        return Decision(self._any_move(actions, derive_random(self._seed, "move", turn.number)))

    def learn(self, failure: Failure) -> Lesson:
        chance = derive_random(self._seed, "lesson", failure.last.number)
        step = least_explored(failure, chance)
        # Another hold makes another jump, but running for longer mends nothing.
        others = [a for a in Action if a is not step.action or (a.jumps and not self._fixed_hold)]
        move = self._any_move(others, chance)
        return Lesson(f"Mario {FAILURES[failure.kind]} after here. A blind guess: {move}.", step, move)

    def _habit(self, turn: Turn) -> Move | None:
        if self._spec == "blind/run":
            return Move(_RUN.action, self._fixed_hold or _RUN.frames)
        if self._spec == "blind/hop" and self._fixed_hold:
            return Move(_CLASSIC_HOP[turn.index_in_attempt % len(_CLASSIC_HOP)], self._fixed_hold)
        return _HOP[turn.index_in_attempt % len(_HOP)] if self._spec == "blind/hop" else None

    def _any_move(self, actions: list[Action], chance: random.Random) -> Move:
        return Move(chance.choice(actions), self._fixed_hold or chance.randint(1, MAX_HOLD))
