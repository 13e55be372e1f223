"""A model at the controller: build its prompts, and read its answers."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from mario_llm.base.prompts import Prompts
from mario_llm.base.seeds import derive_random
from mario_llm.game import replies, wording
from mario_llm.game.actions import Action, Move
from mario_llm.game.emulator import Screen, frame_rate
from mario_llm.game.examples import Example
from mario_llm.game.frames import blank_like, to_png
from mario_llm.game.jump_table import describe_jumps
from mario_llm.game.players import Decision, Failure, Lesson, Turn, allowed_actions, least_explored
from mario_llm.game.protocols import HISTORY_MOVES, INVALID_HOLD, MAX_HOLD, PROTOCOLS, STUCK_FRAMES
from mario_llm.game.scene import open_describer
from mario_llm.game.settings import PlaySettings
from mario_llm.game.steps import Recalled
from mario_llm.models.caller import Caller
from mario_llm.models.reply_json import InvalidReply
from mario_llm.models.schemas import Schema, object_of, one_of
from mario_llm.models.types import Image, Message, Request

_TEXT: Schema = {"type": "string"}


class ModelPlayer:
    """Plays with the full prompts, which suit any capable model."""

    def __init__(
        self, settings: PlaySettings, caller: Caller, prompts: Prompts, examples: Sequence[Example]
    ) -> None:
        self._settings = settings
        self._caller = caller
        self._prompts = prompts
        self._fixed_hold = PROTOCOLS[settings.protocol].fixed_hold
        self._describe = open_describer() if settings.scene else None
        self._rules = self._render_rules()
        self._examples = tuple(
            part for number, example in enumerate(examples, 1) for part in self._example(number, example)
        )

    def decide(self, turn: Turn) -> Decision:
        png = self._picture(turn.game.screen()).png
        unshown = frozenset(memory.id for memory in turn.recalled if memory not in self._shown(turn))
        answer = self._caller.ask(
            f"step/{turn.number}", self._turn_request(turn, Image(png)), self._read_turn
        )
        if answer.value is None:
            noop = Move(Action.NOOP, INVALID_HOLD)
            return Decision(noop, "", "", answer.problem, answer.call_ids, png, unshown)
        return Decision(*answer.value, calls=answer.call_ids, png=png, unshown=unshown)

    def learn(self, failure: Failure) -> Lesson | None:
        count = len(failure.chances)
        text = self._prompts.render(
            "mario/lesson",
            failure=wording.FAILURES[failure.kind],
            moves=[
                f"{wording.motion(moment.step.before)}; you pressed {wording.move_and_result(moment.step)}"
                for moment in failure.chances
            ],
            tried=list(
                dict.fromkeys(
                    wording.memory(memory, not self._fixed_hold)
                    for moment in failure.chances
                    for memory in moment.step.recalled
                    if memory.ahead == 0
                )
            ),
            max_hold=0 if self._fixed_hold else MAX_HOLD,
            language=self._settings.language,
        )
        frames = [Image(moment.png) for moment in failure.chances if moment.png] + [
            self._picture(failure.screen)
        ]
        schema = object_of(
            {
                "what_went_wrong": _TEXT,
                "advice": _TEXT,
                "move_to_change": one_of(range(count, 0, -1)),
                "action": replies.action_field(list(Action)),
                "frames": None if self._fixed_hold else {"type": "integer"},
            }
        )
        parts: tuple[str | Image, ...] = (*self._scene("last", frames[-1]), text, *frames)
        request = Request((Message("system", (self._rules,)), Message("user", parts)), schema)

        def read(reply: dict[str, Any]) -> tuple[str, int, Move]:
            index = replies.read_choice(reply, "move_to_change", count) - 1
            return _lesson_text(reply), index, replies.read_move(reply, self._fixed_hold)

        answer = self._caller.ask(f"lesson/{failure.last.number}", request, read)
        if answer.value is None:
            return None
        lesson, index, move = answer.value
        return Lesson(lesson, failure.chances[index].step, move, answer.call_ids)

    def _render_rules(self) -> str:
        stage, language = self._settings.parsed_stage, self._settings.language
        if self._fixed_hold:
            return self._prompts.render("mario/classic_rules", game=stage.game, language=language)
        return self._prompts.render(
            "mario/precise_rules",
            game=stage.game,
            language=language,
            max_hold=MAX_HOLD,
            frames_per_second=frame_rate(stage),
            stuck_seconds=STUCK_FRAMES // frame_rate(stage),
            jump_table=describe_jumps(stage.lost),
        )

    def _example(self, number: int, example: Example) -> tuple[str | Image, ...]:
        move = wording.move(example.move.action, None if self._fixed_hold else example.move.frames)
        text = self._prompts.render("mario/example", number=number, move=move, reason=example.reason)
        frame = Image(example.png)
        return text, *self._scene("next", frame), frame

    def _scene(self, which: str, frame: Image) -> tuple[str, ...]:
        """A part of its own, so that every prompt file works with it and without."""
        if self._describe is None:
            return ()
        text = self._prompts.render("mario/scene", picture=which, things=self._describe(frame.png))
        return (f"\n{text}\n\n",)  # some models join the parts as they are

    def _turn_request(self, turn: Turn, frame: Image) -> Request:
        memories = [wording.memory(memory, not self._fixed_hold) for memory in turn.recalled]
        tried = [
            wording.move(m.action, None if self._fixed_hold else m.frames) for m in dict.fromkeys(turn.tried)
        ]
        parts: tuple[str | Image, ...]
        if self._fixed_hold:
            parts = (self._prompts.render("mario/classic_turn", memories=memories, tried=tried), frame)
        else:
            gap, earlier = turn.game.earlier_screen()
            text = self._prompts.render(
                "mario/precise_turn",
                motion=wording.motion(turn.game.position()),
                history=[wording.move_and_result(moment.step) for moment in turn.trail[-HISTORY_MOVES:]],
                memories=memories,
                tried=tried,
                gap=gap,
            )
            parts = (text, self._picture(earlier), frame)
        schema = object_of(
            {
                "explanation": _TEXT,
                "reason": _TEXT,
                "action": self._action_field(turn),
                "frames": None if self._fixed_hold else {"type": "integer"},
            }
        )
        parts = (*self._examples, *self._scene("present", frame), *parts)
        return Request((Message("system", (self._rules,)), Message("user", parts)), schema)

    def _shown(self, turn: Turn) -> Sequence[Recalled]:
        return turn.recalled

    def _action_field(self, turn: Turn) -> Schema:
        return replies.action_field(allowed_actions(turn, self._fixed_hold is not None))

    def _picture(self, screen: Screen) -> Image:
        return Image(to_png(blank_like(screen) if self._settings.blank else screen, self._settings.scale))

    def _read_turn(self, reply: dict[str, Any]) -> tuple[Move, str, str]:
        move = replies.read_move(reply, self._fixed_hold)
        return move, replies.read_text(reply, "explanation"), replies.read_text(reply, "reason")


class BriefModelPlayer(ModelPlayer):
    """Plays with the brief prompts, for very small models: one frame, few words, and the action first."""

    def learn(self, failure: Failure) -> Lesson | None:
        # Such a model can't tell which move was at fault, so the place is drawn and it says what to do there.
        step = least_explored(failure, derive_random(self._settings.seed, "lesson", failure.last.number))
        tried = {step.action, *(memory.action for memory in step.recalled if memory.failed)}
        language = self._settings.language
        text = self._prompts.render(
            "mario/brief_lesson",
            failure=wording.FAILURES[failure.kind],
            moves=[word for word, _ in groupby(moment.step.action.word for moment in failure.chances)],
            language=language,
        )
        schema = object_of(
            {
                "what_went_wrong": replies.sentence_field(
                    f"Mario {wording.FAILURES[failure.kind]}", 14, language
                ),
                "advice": replies.sentence_field("Next time Mario must", 14, language),
                "action": replies.action_field([action for action in Action if action not in tried]),
                "frames": None if self._fixed_hold else replies.brief_hold_field(),
            }
        )
        frame = self._picture(failure.screen)
        answer = self._caller.ask(
            f"lesson/{failure.last.number}",
            Request((Message("user", (*self._scene("last", frame), text, frame)),), schema),
            lambda reply: (_lesson_text(reply), replies.read_move(reply, self._fixed_hold)),
        )
        return answer.value and Lesson(answer.value[0], step, answer.value[1], answer.call_ids)

    def _render_rules(self) -> str:
        return self._prompts.render("mario/brief_rules", language=self._settings.language)

    def _shown(self, turn: Turn) -> Sequence[Recalled]:
        """The one thing to do now. A small model follows "press X", and ignores "later" and "do not"."""
        current = [memory for memory in turn.recalled if memory.applies_now]
        return sorted(current, key=lambda memory: memory.kind == "advice")[:1]

    def _turn_request(self, turn: Turn, frame: Image) -> Request:
        shown = self._shown(turn)
        text = self._prompts.render(
            "mario/brief_turn",
            hint="".join(wording.hint(m, not self._fixed_hold) for m in shown if m.kind != "advice"),
            advice=[memory.text for memory in shown if memory.kind == "advice"],
            chooses_hold=not self._fixed_hold,
        )
        advised_holds = (memory.frames for memory in turn.recalled if memory.applies_now and memory.frames)
        schema = object_of(
            {
                "action": self._action_field(turn),
                "frames": None if self._fixed_hold else replies.brief_hold_field(advised_holds),
                "explanation": replies.sentence_field("Next to Mario there is", 14, self._settings.language),
                "reason": replies.sentence_field("Mario must", 14, self._settings.language),
            }
        )
        parts = (f"{self._rules}\n", *self._examples, *self._scene("present", frame), text, frame)
        return Request((Message("user", parts),), schema)


def _lesson_text(reply: dict[str, Any]) -> str:
    text = f"{replies.read_text(reply, 'what_went_wrong')} {replies.read_text(reply, 'advice')}".strip()
    if not text:
        raise InvalidReply('"what_went_wrong" and "advice" must each be a sentence')
    return text
