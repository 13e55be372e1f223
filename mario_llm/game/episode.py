"""The episode loop, and the controller that turns each move into buttons and scores it."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from mario_llm.core.run import derive_random, derive_seed
from mario_llm.game.emulator import Game, Still
from mario_llm.game.learning.learner import Learner
from mario_llm.game.learning.rewinds import Checkpoints
from mario_llm.game.person import Person
from mario_llm.game.players.base import FAILURES, Decision, Moment, Player, Turn
from mario_llm.game.players.blind import is_random_search
from mario_llm.game.players.human import move_of
from mario_llm.game.protocols import MAX_INVALID_IN_A_ROW, STUCK_FRAMES, Action, Move, Protocol
from mario_llm.game.settings import PlaySettings
from mario_llm.game.steps import Ending, Step, diverged
from mario_llm.game.timeline import Timeline
from mario_llm.llm.budget import Stopped
from mario_llm.llm.specs import MARIO

# The least frames before a rewind: one fall of local/mario can take ten steps.
_PATIENCE_FOR_SHORT_MOVES = 200
# Longer than any fall, but Mario can bounce on enemies or hang on a vine.
_MAX_JUMP_FRAMES = 150

type Buttons = tuple[tuple[Action, int], ...]


class _DecisionLimit(Stopped):
    outcome = "decision_limit"


@dataclass
class Attempt:
    """From the start to the end of a stage, or of the whole game. Its steps are numbered from `first`."""

    settings: PlaySettings
    timeline: Timeline
    controller: "Controller"
    player: Player
    learner: Learner | None
    person: Person
    first: int

    def play(self, limit: int | None) -> Iterator[Step]:
        timeline = self.timeline
        timeline.begin()
        checkpoints = self._new_checkpoints()
        rewound = is_over = False
        for number in itertools.count(self.first):
            if went_back := self.person.go_back(number, self.controller.attempt, is_over):
                rewound, checkpoints = False, self._new_checkpoints()
            elif is_over:
                return
            if limit is not None and number > limit:
                raise _DecisionLimit
            take_step = self._logged_step if self._can_skip(number) else self._new_step
            if (step := take_step(number, rewound, went_back)) is None:
                return
            yield step
            if checkpoints and not step.ending:
                checkpoints.visit()
            stalled = checkpoints is not None and checkpoints.stalled and not step.by
            in_vain = checkpoints is not None and checkpoints.gained_nothing and not step.by
            if self.learner and not step.by:  # a person's moves are theirs to judge
                self.learner.review(timeline.here.trail, stalled)
            ending = step.final_ending
            is_over = ending in ("cleared", "invalid_replies") or bool(ending and not checkpoints)
            rewound = not is_over and not step.next_stage and (bool(ending) or stalled or in_vain)
            if checkpoints and rewound:
                checkpoints.rewind(number)
            elif step.next_stage:
                timeline.go_on()
                checkpoints = self._new_checkpoints()

    def _new_step(self, number: int, rewound: bool, went_back: bool) -> Step | None:
        """Recall, decide and press. None if the player has no more moves."""
        game, trail = self.timeline.game, self.timeline.here.trail
        decision = self.person.decide(number)
        recalled, tried = self.person.told(), tuple[Move, ...]()
        if self.learner and not decision:
            recalled, tried = self.learner.recall(number, self.controller.attempt, trail, rewound)
        turn = Turn(number, number - self.first, game, trail, recalled, tried, self.timeline.start.step)
        rewound = rewound or went_back
        moment = self._play(turn, decision, rewound) if decision else self._play_turn(turn, rewound)
        if moment is None:
            return None
        self.timeline.add(moment)
        return moment.step

    def _play_turn(self, turn: Turn, rewound: bool) -> Moment | None:
        """The game waits for the player. In `real_time.py` it doesn't."""
        decision = self.player.decide(turn)
        return self._play(turn, decision, rewound) if decision else None

    def _play(self, turn: Turn, decision: Decision, rewound: bool) -> Moment:
        self.person.watch(turn, decision)
        return Moment(self.controller.play(turn, decision, rewound), decision.png)

    def _logged_step(self, number: int, rewound: bool, went_back: bool) -> Step | None:
        """How a run resumes: all that follows from a step is worked out again, from its record."""
        step = self.timeline.logged(number)
        if step.attempt > self.controller.attempt:
            return None  # the player had no more moves
        if (step.attempt, step.rewound) != (self.controller.attempt, rewound or went_back):
            raise diverged(number)
        self.person.told()
        self.controller.count(step.invalid)
        if self.learner and not step.by:
            self.learner.skip(step)
        self.timeline.skip(step)
        return step

    def _can_skip(self, number: int) -> bool:
        if number > self.timeline.logged_steps:
            return False
        step = self.timeline.logged(number)
        return bool(step.by) or self.player.can_skip(step)

    def _new_checkpoints(self) -> Checkpoints | None:
        settings = self.settings
        patience = _PATIENCE_FOR_SHORT_MOVES if settings.model == MARIO else 0
        rules = patience, is_random_search(settings), self.controller.game.stage.scoring
        return Checkpoints(self.timeline, settings.seed, *rules) if settings.until_clear else None


@dataclass
class Controller:
    """The rules of one attempt."""

    game: Game
    protocol: Protocol
    exact: bool = False
    """No whole jumps, no sticky buttons, and never `stuck` or `looped`."""
    sticky: float = 0
    seed: int = 0
    attempt: int = 1
    after_frame: Callable[[Game], None] | None = None
    whole_game: bool = False
    rewinds: bool = False
    """Whether a failure is undone, and so costs no life."""
    _invalid_in_a_row: int = 0

    def play(self, turn: Turn, decision: Decision, rewound: bool = False) -> Step:
        turn = replace(turn, game=Still(turn.game))
        return self.score(turn, decision, self.press(turn, decision), rewound)

    def press(
        self, turn: Turn, decision: Decision, pace: Callable[[Iterator[Action]], Iterator[Action]] = iter
    ) -> Buttons:
        game, move = self.game, decision.move
        # The player gets a turn at the next remembered place, which in real time may be passed already.
        places = (max(turn.game.x + note.ahead, game.x + 1) for note in turn.recalled if note.ahead)
        is_plain = self.exact or self.protocol.fixed_hold or decision.invalid
        actions = held(move) if is_plain else precise(game, move, min(places, default=None), self._is_full)
        if self.sticky and not self.exact:
            actions = sticky(game, actions, self.sticky, derive_seed(self.seed, "sticky", self.attempt))
        return press_all(game, decision.buttons or pace(actions), self._can_fail(decision), self.after_frame)

    def hold(self, action: Action) -> bool:
        """One frame between two moves. Whether that ends the step."""
        press_all(self.game, iter([action]), False, self.after_frame)
        return bool(self.game.ending or _going_nowhere(self.game))

    def score(self, turn: Turn, decision: Decision, buttons: Buttons, rewound: bool) -> Step:
        """Once the `buttons` are pressed. The turn's game is a `Still` from before them."""
        game, move, then = self.game, decision.move, turn.game
        standing: dict[str, Any] = (
            {"stage": str(game.stage), "lives": then.lives, "size": then.size} if self.whole_game else {}
        )
        if decision.buttons:
            move, game.odometer.idle_frames = move_of(buttons), 0  # a person is never stuck
        self.count(decision.invalid)
        ending = game.ending or self._ending(self._can_fail(decision))
        return Step(
            number=turn.number,
            attempt=self.attempt,
            parent=turn.trail[-1].step.number if turn.trail else turn.life_began_after,
            rewound=rewound,
            action=move.action,
            frames=move.frames,
            buttons=buttons,
            by="human" if decision.buttons else None,
            explanation=decision.explanation,
            reason=decision.reason,
            invalid=decision.invalid,
            calls=decision.calls,
            recalled=tuple(
                n.model_copy(update={"shown": n.id not in decision.unshown}) for n in turn.recalled
            ),
            before=then.position(),
            after=game.position(),
            best_distance=game.odometer.best_distance,
            best_x=game.odometer.best_x,
            progress=game.progress,
            ending=ending,
            coins=game.coins if self._is_full else 0,
            on_open_pipe=self._is_full and game.on_open_pipe,
            next_stage=self._next_stage(ending) if self.whole_game else "",
            **standing,
        )

    def count(self, invalid: str) -> None:
        self._invalid_in_a_row = self._invalid_in_a_row + 1 if invalid else 0

    @property
    def _is_full(self) -> bool:
        return Action.DOWN in self.protocol.actions

    def _can_fail(self, decision: Decision) -> bool:
        return not (self.exact or decision.buttons)

    def _next_stage(self, ending: Ending | None) -> str:
        """Being stuck or looping costs a life, as it would once the clock ran out."""
        if ending in FAILURES:
            return str(self.game.stage) if self.game.lives > 1 and not self.rewinds else ""
        return str(self.game.next_stage or "")

    def _ending(self, can_fail: bool) -> Ending | None:
        if self._invalid_in_a_row >= MAX_INVALID_IN_A_ROW:
            return "invalid_replies"
        return _going_nowhere(self.game) if can_fail else None


def _going_nowhere(game: Game) -> Ending | None:
    """The endings that are ours, where the game itself would go on."""
    return (
        "looped" if game.odometer.looped else "stuck" if game.odometer.idle_frames >= STUCK_FRAMES else None
    )


def press_all(
    game: Game, actions: Iterator[Action], can_be_stuck: bool, after_frame: Callable[[Game], None] | None
) -> Buttons:
    """Press until the move or the attempt ends. Returns what was pressed, as runs of frames."""
    pressed = []
    for action in actions:
        game.press(action)
        pressed.append(action)
        if after_frame:
            after_frame(game)
        if game.ending or (can_be_stuck and _going_nowhere(game)):
            break
    return tuple((action, len(list(frames))) for action, frames in itertools.groupby(pressed))


def held(move: Move) -> Iterator[Action]:
    return itertools.repeat(move.action, move.frames)


def precise(game: Game, move: Move, stop_at: int | None = None, climbs: bool = False) -> Iterator[Action]:
    """A jump runs to its landing, or to a vine if Mario `climbs`. Any other move ends at `stop_at`."""
    if move.action.jumps and game.on_spring and game.stage.scoring >= 2:
        return itertools.islice(_spring_jump(game, move), _MAX_JUMP_FRAMES)
    if move.action.jumps:
        jump, was_on_vine = _whole_jump(game, move), game.on_vine
        return itertools.takewhile(lambda _: was_on_vine or not game.on_vine, jump) if climbs else jump
    return itertools.takewhile(lambda _: stop_at is None or game.x < stop_at, held(move))


def _whole_jump(game: Game, move: Move) -> Iterator[Action]:
    if game.held.jumps:
        yield move.action.without_jump  # a held A never jumps twice
    left_ground = False
    was_on_spring = game.on_spring
    for frame in range(1, _MAX_JUMP_FRAMES + 1):
        yield move.action if frame <= move.frames else move.action.without_jump
        in_air = game.footing == "air"
        # A spring throws Mario high only if A is pressed afresh, so the player must get a turn on it.
        if game.on_spring and not was_on_spring:
            return
        if not in_air and (left_ground or frame >= move.frames):
            return
        left_ground, was_on_spring = left_ground or in_air, game.on_spring


def _spring_jump(game: Game, move: Move) -> Iterator[Action]:
    # The spring heeds only a fresh press of A, and only from its second phase.
    while game.spring_phase == 1:
        yield move.action.without_jump
    left_ground = False
    for frame in itertools.count(1):
        # A stays down until the throw, since sticky buttons could swallow a short press.
        yield move.action if frame <= move.frames or game.on_spring else move.action.without_jump
        in_air = game.footing == "air"
        if left_ground and (game.on_spring or not in_air):
            return
        left_ground = left_ground or in_air


def sticky(game: Game, actions: Iterator[Action], chance: float, seed: int) -> Iterator[Action]:
    """Buttons that sometimes lag a frame, on the same frames for every player with this seed."""
    for action in actions:
        releases_jump = game.held.jumps and not action.jumps
        sticks = action is not game.held and derive_random(seed, game.frame).random() < chance
        yield game.held if sticks and not releases_jump else action
