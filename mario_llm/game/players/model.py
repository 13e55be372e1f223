"""A model at the controller: build its prompts, and read its answers."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from mario_llm.core.errors import UsageError
from mario_llm.core.prompts import Prompts
from mario_llm.core.run import Run, derive_random, image_name
from mario_llm.core.text import is_english, one_line
from mario_llm.game.emulator import Game, Screen, blank_like, frame_rate, to_png
from mario_llm.game.players import base as wording
from mario_llm.game.players.base import (
    Decision,
    Failure,
    Lesson,
    Turn,
    allowed_actions,
    least_explored,
    open_describer,
)
from mario_llm.game.protocols import (
    ACTION_WORDS,
    HISTORY_MOVES,
    INVALID_HOLD,
    MAX_HOLD,
    PROTOCOLS,
    STUCK_FRAMES,
    Action,
    Move,
    parse_action,
    whole_number,
)
from mario_llm.game.settings import PlaySettings
from mario_llm.game.steps import Recalled, Step, best_path, press_again, read_steps, walk
from mario_llm.llm.caller import Caller, InvalidReply
from mario_llm.llm.types import Image, Message, Request, Schema, object_of, one_of

# § The JSON schemas that a model must answer in, and the reading of its answers.

MAX_TEXT_CHARACTERS = 1500
# A small model does better with a few holds than with any number.
BRIEF_HOLDS = (20, 32, 8)


def action_field(actions: Sequence[Action]) -> Schema:
    return one_of(action.word for action in actions)


def brief_hold_field(advised: Iterable[int] = ()) -> Schema:
    return {"type": "integer", "enum": list(dict.fromkeys((*BRIEF_HOLDS, *advised)))}


def sentence_field(opening: str, most_words: int, language: str) -> Schema:
    """Given its first words, a small model goes on with them and doesn't copy its instructions.

    A limit in words, unlike one in characters, never cuts a word in half.
    """
    if language.lower() in ("japanese", "日本語", "ja"):
        return {"type": "string", "pattern": f"^マリオは[ぁ-んァ-ヶー一-龥、]{{4,{2 * most_words}}}。$"}
    if not is_english(language):
        return {"type": "string", "maxLength": 10 * most_words}
    return {"type": "string", "pattern": f"^{opening}(,? [A-Za-z]{{1,14}}){{1,{most_words}}}\\.$"}


def read_move(reply: dict[str, Any], fixed_hold: int | None) -> Move:
    action = parse_action(reply.get("action"))
    if action is None:
        raise InvalidReply(f'"action" must be one of: {ACTION_WORDS}')
    frames = fixed_hold or whole_number(reply.get("frames"))
    if frames is None:
        raise InvalidReply(f'"frames" must be a whole number from 1 to {MAX_HOLD}')
    # Portable schemas can't state bounds, so a number beyond them is not worth another paid call.
    return Move(action, min(max(frames, 1), MAX_HOLD))


def read_text(reply: dict[str, Any], field: str) -> str:
    value = reply.get(field)
    return one_line(value, MAX_TEXT_CHARACTERS) if isinstance(value, str) else ""


def read_choice(reply: dict[str, Any], field: str, count: int) -> int:
    """A number from 1 to `count`, also as "move 2"."""
    digits = re.search(r"\d{1,6}", str(reply.get(field))[:100])
    if digits is None:
        raise InvalidReply(f'"{field}" must be a number from 1 to {count}')
    return min(max(int(digits[0]), 1), count)


# § How high and far Mario jumps, as measured by benchmarks/measure_jumps.py.

TABLE_FILE = Path(__file__).with_name("jump_table.json")
LANDING_HEIGHTS = (0, 32, 64, -32, -64)


def describe_jumps(lost_levels: bool) -> str:
    rows = json.loads(TABLE_FILE.read_text(encoding="utf-8"))["lost_levels" if lost_levels else "original"]
    landings = [f"{abs(y)} {'higher' if y > 0 else 'lower'}" if y else "level" for y in LANDING_HEIGHTS]
    lines = [" | ".join(["start speed", "action", "frames", "peak", *landings])]
    for row in rows:
        cells = [row["speed"], row["action"], row["frames"], row["peak"], *row["lengths"]]
        lines.append(" | ".join("-" if cell is None else str(cell) for cell in cells))
    return "\n".join(lines)


# § Few-shot examples: a few frames and moves from a good run.

EXAMPLE_COUNT = 3
# The last moves before a failure are its cause.
_STEPS_BEFORE_FAILURE = 2


@dataclass(frozen=True)
class Example:
    png: bytes
    move: Move
    reason: str


def pick_examples(path: Path, scale: float) -> list[Example]:
    """Frames come from a replay, so that any player's run serves, at any scale."""
    run = Run(path)
    steps = best_path(read_steps(run))
    failed = bool(steps) and steps[-1].ending not in (None, "cleared")
    good = [
        step
        for step in (steps[:-_STEPS_BEFORE_FAILURE] if failed else steps)
        if not step.invalid and step.before.footing != "air" and step.after.distance > step.before.distance
    ]
    if not good:
        raise UsageError(f"The run {path} has no good move to show. Give --examples a run that got further.")
    chosen = _varied(good)
    examples = []
    with Game(PlaySettings.of(run).parsed_stage) as game:
        for step in walk(game, steps):
            if step.number in chosen:
                move = Move(step.action, min(step.frames, MAX_HOLD))
                examples.append(Example(to_png(game.screen(), scale), move, step.reason))
            if len(examples) == len(chosen):
                break
            for _ in press_again(game, step):
                pass
    return examples


def _varied(steps: list[Step]) -> set[int]:
    """From each part of the way the move that gained most, preferring an action not yet shown."""
    chosen: list[Step] = []
    for part in range(EXAMPLE_COUNT):
        candidates = steps[part * len(steps) // EXAMPLE_COUNT : (part + 1) * len(steps) // EXAMPLE_COUNT]
        shown = {step.action for step in chosen}
        if candidates:
            chosen.append(
                max(candidates, key=lambda s: (s.action not in shown, s.after.distance - s.before.distance))
            )
    return {step.number for step in chosen}


def describe_examples(examples: list[Example]) -> list[dict[str, object]]:
    """For the manifest. The run keeps its own copies, so it outlives the run that they came from."""
    return [
        {"image": image_name(e.png), "action": e.move.action, "frames": e.move.frames, "reason": e.reason}
        for e in examples
    ]


def stored_examples(run: Run) -> list[Example]:
    return [
        Example(run.image(entry["image"]), Move(Action(entry["action"]), entry["frames"]), entry["reason"])
        for entry in run.manifest.get("examples", ())
    ]


# § A model at the controller: build its prompts, and read its answers.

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
                "action": action_field(list(Action)),
                "frames": None if self._fixed_hold else {"type": "integer"},
            }
        )
        parts: tuple[str | Image, ...] = (*self._scene("last", frames[-1]), text, *frames)
        request = Request((Message("system", (self._rules,)), Message("user", parts)), schema)

        def read(reply: dict[str, Any]) -> tuple[str, int, Move]:
            index = read_choice(reply, "move_to_change", count) - 1
            return _lesson_text(reply), index, read_move(reply, self._fixed_hold)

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
        return action_field(allowed_actions(turn, self._fixed_hold is not None))

    def _picture(self, screen: Screen) -> Image:
        return Image(to_png(blank_like(screen) if self._settings.blank else screen, self._settings.scale))

    def _read_turn(self, reply: dict[str, Any]) -> tuple[Move, str, str]:
        move = read_move(reply, self._fixed_hold)
        return move, read_text(reply, "explanation"), read_text(reply, "reason")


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
                "what_went_wrong": sentence_field(f"Mario {wording.FAILURES[failure.kind]}", 14, language),
                "advice": sentence_field("Next time Mario must", 14, language),
                "action": action_field([action for action in Action if action not in tried]),
                "frames": None if self._fixed_hold else brief_hold_field(),
            }
        )
        frame = self._picture(failure.screen)
        answer = self._caller.ask(
            f"lesson/{failure.last.number}",
            Request((Message("user", (*self._scene("last", frame), text, frame)),), schema),
            lambda reply: (_lesson_text(reply), read_move(reply, self._fixed_hold)),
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
                "frames": None if self._fixed_hold else brief_hold_field(advised_holds),
                "explanation": sentence_field("Next to Mario there is", 14, self._settings.language),
                "reason": sentence_field("Mario must", 14, self._settings.language),
            }
        )
        parts = (f"{self._rules}\n", *self._examples, *self._scene("present", frame), text, frame)
        return Request((Message("user", parts),), schema)


def _lesson_text(reply: dict[str, Any]) -> str:
    text = f"{read_text(reply, 'what_went_wrong')} {read_text(reply, 'advice')}".strip()
    if not text:
        raise InvalidReply('"what_went_wrong" and "advice" must each be a sentence')
    return text
