"""`moves/FILE.json`: a player that presses exactly what a file says."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mario_llm.core.errors import UsageError
from mario_llm.core.files import MEGABYTE, lower_keys, read_json
from mario_llm.core.text import one_line
from mario_llm.game.players.base import Decision, Failure, Turn
from mario_llm.game.protocols import ACTION_WORDS, Move, parse_action, whole_number

MAX_MOVES_BYTES = 5 * MEGABYTE


@dataclass(frozen=True)
class MovesFile:
    moves: list[Move]
    stage: str | None
    """The stage that the file says it was recorded on."""


def read_moves(path: Path) -> MovesFile:
    content = read_json(path, "moves file", MAX_MOVES_BYTES)
    fields = lower_keys(content) if isinstance(content, dict) else {}
    if not isinstance(fields.get("moves"), list):
        raise UsageError(
            f'The moves file {path} has no "moves" list. Write {{"moves": [["right", 30], ...]}}.'
        )
    moves = [_move(pair, f"Move {number} of {path}") for number, pair in enumerate(fields["moves"], 1)]
    stage = fields.get("stage")
    return MovesFile(moves, stage if isinstance(stage, str) else None)


def _move(pair: object, place: str) -> Move:
    if not isinstance(pair, list) or len(pair) != 2:
        raise UsageError(f"{place} is {_shown(pair)}. It must be a pair, [action, frames].")
    action, frames = parse_action(pair[0]), whole_number(pair[1])
    if action is None:
        raise UsageError(f"{place} has the unknown action {_shown(pair[0])}. Use 0 to 6, or: {ACTION_WORDS}.")
    if frames is None or frames < 1:
        raise UsageError(f"{place} has {_shown(pair[1])} frames. Give a whole number from 1.")
    return Move(action, frames)


def _shown(value: object) -> str:
    try:
        return one_line(json.dumps(value, ensure_ascii=False), 40)
    except RecursionError:
        return "a deeply nested list"


class MovesPlayer:
    """Each attempt starts the file afresh. After a rewind it goes on with the next move."""

    def __init__(self, moves: Sequence[Move]) -> None:
        self._moves = moves

    def decide(self, turn: Turn) -> Decision | None:
        return (
            Decision(self._moves[turn.index_in_attempt]) if turn.index_in_attempt < len(self._moves) else None
        )

    def learn(self, failure: Failure) -> None:
        return None
