"""Games that never end: after a failure Mario goes back a little, or on to another level."""

from collections import defaultdict, deque
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mario_llm.game.emulator import EARLIER_FRAME_GAP, PAD
from mario_llm.game.protocols import STUCK_FRAMES, Action
from mario_llm.llm.mario.eyes import Kind, Sight
from mario_llm.llm.mario.senses import ACTIONS, MOVES, Body, Senses, sense
from training.console.games import Ending, Games

_PADS = {action.word: PAD[action] for action in Action}
_PAD_MOVES = np.array([(_PADS[action], hold) for action, hold in MOVES], np.int32)
_ACTION_OF_MOVE = np.array([ACTIONS.index(action) for action, _ in MOVES])
_CHECKPOINTS, _CHECKPOINT_EVERY = 4, 4


class Arena:
    """`levels` gives a name to score under, and a level. Only first tries are scored."""

    def __init__(
        self,
        count: int,
        levels: Callable[[Random], tuple[str, bytes]],
        seed: int,
        retries: int = 0,
        patience: int = STUCK_FRAMES,
    ) -> None:
        self.games = Games(count)
        self.scores: dict[str, deque[tuple[int, int]]] = defaultdict(lambda: deque(maxlen=1000))
        """The latest endings and furthest x."""
        self._levels, self._most_retries, self._patience = levels, retries, patience
        self._chance, self._noise = Random(seed), np.random.default_rng(seed)
        self._names, self._retries = [""] * count, [0] * count
        self._last_action, self._last_way = np.zeros(count, np.intp), np.zeros((count, 2), np.float32)
        self._checkpoints = np.zeros((_CHECKPOINTS, *self.games.states.shape), np.uint8)
        self._turns = 0
        for index in range(count):
            self._begin(index)

    def body(self) -> Body:
        felt = self.games.feel()
        # A lesson is written from single pictures, so the policy must make do with one now and then.
        gap = EARLIER_FRAME_GAP * (self._noise.random(len(felt)) > 0.02 * bool(self._most_retries))
        speed = (felt["speed"] / 16).round(1).astype(np.float32)
        return Body(speed, felt["footing"], gap, self._last_action.copy(), self._last_way.copy())

    def senses(self) -> Senses:
        now, earlier, body = (
            self._misread(self.games.look()),
            self._misread(self.games.look(True)),
            self.body(),
        )
        earlier.things[body.gap == 0] = now.things[body.gap == 0]
        return sense(now, earlier, body)

    def play(self, moves: NDArray[np.intp]) -> NDArray[Any]:
        """`moves` are indices into MOVES. Call `go_on` next."""
        if self._most_retries and self._turns % _CHECKPOINT_EVERY == 0:
            self._checkpoints[self._turns // _CHECKPOINT_EVERY % _CHECKPOINTS] = self.games.states
        self._turns += 1
        results = self.games.play(_PAD_MOVES[moves])
        self._last_action[:] = _ACTION_OF_MOVE[moves]
        self._last_way[:, 0], self._last_way[:, 1] = results["right"], results["up"]
        return results

    def go_on(self, results: NDArray[Any]) -> None:
        best_x = self.games.feel()["best_x"]
        for index in np.flatnonzero(results["ending"]).tolist():
            ending = results["ending"][index]
            if not self._retries[index]:
                self.scores[self._names[index]].append((ending, best_x[index]))
            self._last_action[index], self._last_way[index] = -1, 0
            if ending == Ending.DIED and self._retries[index] < self._most_retries:
                self._retries[index] += 1
                self.games.states[index] = self._checkpoints[self._chance.randrange(_CHECKPOINTS), index]
            else:
                self._begin(index)

    def _begin(self, index: int) -> None:
        self._names[index], level = self._levels(self._chance)
        self._retries[index], self._last_action[index] = 0, -1
        sticky = 0.25 if self._chance.random() < 0.75 else 0
        self.games.begin(index, level, self._chance.getrandbits(31), sticky, self._patience)
        self._checkpoints[:, index] = self.games.states[index]

    def _misread(self, sight: Sight) -> Sight:
        """Errors like those of the eyes: a pixel off, and now and then a thing missed."""
        there = np.nonzero(sight.things[..., 0])
        things = sight.things[there]
        things[:, 1:] += 0.4 * self._noise.standard_normal((len(things), 2), np.float32)
        things[(self._noise.random(len(things)) < 0.01) & (things[:, 0] > Kind.BIG_MARIO), 0] = Kind.NOTHING
        sight.things[there] = things
        return sight
