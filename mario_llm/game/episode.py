"""The episode loop."""

from collections.abc import Callable, Iterator

from mario_llm.base.seeds import derive_seed
from mario_llm.game import controller
from mario_llm.game.emulator import Game
from mario_llm.game.learning.learner import Learner, Recollection
from mario_llm.game.players import Decision, Moment, Player, Turn
from mario_llm.game.protocols import MAX_INVALID_IN_A_ROW, PROTOCOLS
from mario_llm.game.rewinds import Checkpoints
from mario_llm.game.settings import SCORING_VERSION, PlaySettings
from mario_llm.game.steps import Ending, Step

_TRAIL_STEPS = 8
# Steps in the trail, and the least frames before a rewind, for a player whose single fall can take ten steps.
_FOR_SHORT_MOVES = (24, 200)


class DecisionLimit(Exception):
    """The run has made all the decisions that it may."""


class Episodes:
    """Plays a run's attempts. Given the same replies it plays them the same, which is how a run resumes."""

    def __init__(
        self,
        settings: PlaySettings,
        game: Game,
        player: Player,
        learner: Learner | None = None,
        after_frame: Callable[[Game], None] | None = None,
        scoring: int = SCORING_VERSION,
    ) -> None:
        self._settings = settings
        self._scoring = scoring
        self._game = game
        self._player = player
        self._learner = learner
        self._after_frame = after_frame
        self._presses_exactly = settings.model.startswith("moves/")
        self._whole_jumps = PROTOCOLS[settings.protocol].fixed_hold is None and not self._presses_exactly
        self._decisions = 0
        self._invalid_in_a_row = 0

    def steps(self, limit: int | None) -> Iterator[Step]:
        for attempt in range(1, self._settings.attempts + 1):
            yield from self._attempt(attempt, limit)

    def _attempt(self, attempt: int, limit: int | None) -> Iterator[Step]:
        game, learner, first = self._game, self._learner, self._decisions
        game.restore(game.start)
        self._invalid_in_a_row = 0
        settings = self._settings
        kept, patience = _FOR_SHORT_MOVES if settings.makes_short_moves else (_TRAIL_STEPS, 0)
        checkpoints = Checkpoints(game, settings.seed, patience) if settings.until_clear else None
        trail: tuple[Moment, ...] = ()
        rewound = False
        while True:
            if limit is not None and self._decisions >= limit:
                raise DecisionLimit
            number = self._decisions + 1
            memories = learner.recall(number, attempt, trail, rewound) if learner else Recollection()
            turn = Turn(number, self._decisions - first, game, trail, memories.recalled, memories.tried)
            decision = self._player.decide(turn)
            if decision is None:
                return
            step = self._play(turn, decision, attempt, rewound, memories.stop_at)
            trail = (*trail[1 - kept :], Moment(step, decision.png))
            yield step
            if checkpoints and not step.ending:
                checkpoints.visit(trail)
            stalled = checkpoints is not None and checkpoints.stalled
            if learner:
                learner.review(trail, stalled)
            if step.ending in ("cleared", "invalid_replies") or (step.ending and not checkpoints):
                return
            rewound = bool(step.ending) or stalled
            if checkpoints and rewound:
                trail = checkpoints.rewind(number)

    def _play(self, turn: Turn, decision: Decision, attempt: int, rewound: bool, stop_at: int | None) -> Step:
        game, move = self._game, decision.move
        before = game.position()
        whole_jumps = self._whole_jumps and not decision.invalid
        actions = (
            controller.precise(game, move, stop_at, self._scoring) if whole_jumps else controller.held(move)
        )
        if self._settings.sticky and not self._presses_exactly:
            seed = derive_seed(self._settings.seed, "sticky", attempt)
            actions = controller.sticky(game, actions, self._settings.sticky, seed)
        buttons = controller.press_all(game, actions, not self._presses_exactly, self._after_frame)
        self._decisions += 1
        self._invalid_in_a_row = self._invalid_in_a_row + 1 if decision.invalid else 0
        return Step(
            number=turn.number,
            attempt=attempt,
            parent=turn.trail[-1].step.number if turn.trail else 0,
            rewound=rewound,
            action=move.action,
            frames=move.frames,
            buttons=buttons,
            explanation=decision.explanation,
            reason=decision.reason,
            invalid=decision.invalid,
            calls=decision.calls,
            recalled=tuple(
                memory.model_copy(update={"shown": memory.id not in decision.unshown})
                for memory in turn.recalled
            ),
            before=before,
            after=game.position(),
            best_distance=game.odometer.best_distance,
            best_x=game.odometer.best_x,
            progress=game.progress,
            ending=self._ending(),
        )

    def _ending(self) -> Ending | None:
        if self._game.ending:
            return self._game.ending
        if self._invalid_in_a_row >= MAX_INVALID_IN_A_ROW:
            return "invalid_replies"
        return "stuck" if not self._presses_exactly and controller.is_stuck(self._game) else None
